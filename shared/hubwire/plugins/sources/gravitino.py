import logging
from collections.abc import Iterator
from functools import partial

from pydantic import Field

from hubwire.catalog.merging import keep_existing
from hubwire.catalog.view import AT_ONCE
from hubwire.clients.gravitino import Ref, UnknowableError
from hubwire.model.catalog import Proposal
from hubwire.model.errors import PermanentError, TransientError
from hubwire.model.parallel import chunks, in_order
from hubwire.model.settings import HttpUrl, OneOrMore
from hubwire.model.source import Attempt, SyncError
from hubwire.plugins.gravitino.aspects import Found
from hubwire.plugins.gravitino.mirror import Mirror
from hubwire.plugins.gravitino.places import PLATFORM, Note, Places
from hubwire.plugins.gravitino.reader import Reader
from hubwire.plugins.gravitino.settings import GravitinoSettings
from hubwire.plugins.sources.selection import Listed, Outage, Surroundings, require_within_limit

log = logging.getLogger("hubwire")

_PLATFORM_INFO = {
    "name": "gravitino",
    "displayName": "Gravitino",
    "type": "OTHERS",
    "datasetNameDelimiter": ".",
}


class GravitinoSource:
    """Reconcile DataHub with Gravitino, so that what lost events left undone is done."""

    compares_all = True
    """The action writes the same entities, so what this sync last sent says nothing of them."""

    class Config(GravitinoSettings):
        url: HttpUrl = Field(description="Gravitino's REST address.")
        # Of another server's metalake, this one would confirm that it does not exist.
        metalakes: OneOrMore = Field(min_length=1)

    def __init__(self, config: Config, attempt: Attempt, surroundings: Surroundings) -> None:
        self.writers = min(config.concurrency, 4)
        self._settings = config
        self._attempt = attempt
        self._surroundings = surroundings
        client = config.client(surroundings.http, surroundings.redactor)
        self._reader = Reader(config, client, partial(attempt.call, "Gravitino"))
        self._places = Places(config)
        self._roots = [Ref("metalake", (name,)) for name in config.metalakes]
        self._outage = Outage("Gravitino")
        self._loaded: set[str] = set()
        self._names: set[str] = set()
        """Of what was loaded, in lower case."""
        self._failed = False

    def test_connection(self) -> None:
        for root in self._roots:
            if not self._reader.exists(root):
                self._attempt.problem(f"Gravitino has no metalake {root}.")
        for name in self._settings.catalogs:
            places = [root.child("catalog", name.removeprefix(f"{root}.")) for root in self._roots]
            if not any(map(self._reader.exists, places)):
                self._attempt.problem(f"Gravitino has no catalog {name} in these metalakes.")

    def preview(self) -> list[Listed]:
        self.test_connection()
        return [
            Listed(str(ref.parent), ref.names[-1], self._places.is_mirrored(ref))
            for ref in self._reader.walk(self._roots)
            if len(ref.names) == 4
        ]

    def read(self) -> Iterator[list[Proposal]]:
        attempt, mirror = self._attempt, Mirror(self._places, self._surroundings.datahub())
        listed = list(filter(self._places.is_mirrored, self._reader.walk(self._roots)))
        if self._reader.unlisted:
            attempt.count("unconfirmed", len(self._reader.unlisted))
        require_within_limit(attempt, sum(len(ref.names) == 4 for ref in listed))
        yield [Proposal(PLATFORM, "dataPlatformInfo", _PLATFORM_INFO, merge=keep_existing, from_source=False)]
        loaded = in_order(self._load, listed, self._settings.concurrency)
        for some in chunks(filter(None, loaded), AT_ONCE):
            for found, earlier, proposals in attempt.call("DataHub", partial(mirror.updates, some)):
                self._count(found, earlier)
                yield proposals
        if not self._failed:
            yield from self._removals(mirror)

    def gone(self, urns: list[str]) -> list[str]:
        """`read` proposes the removals: DataHub, and not this sync's memory, knows all that was mirrored."""
        return []

    def removal_cap(self) -> float | None:
        return None

    def close(self, *, succeeded: bool) -> None:
        """It keeps no state of its own."""

    def _load(self, ref: Ref) -> Found | None:
        try:
            found = self._reader.load(ref)
        except UnknowableError as error:
            self._unconfirmed(ref, error)
            self._loaded.add(self._places.urn(ref))
            return None
        except (TransientError, PermanentError) as error:
            self._failed = True
            self._attempt.problem(f"{ref} cannot be read: {error}")
            self._outage.note(error)
            return None
        self._outage.note(None)
        if found is None:
            return None
        self._loaded.add(self._places.urn(found.ref))
        self._names.add(str(found.ref).lower())
        if self._attempt.admits(str(ref), len(found.fields or [])):
            return found
        self._failed = True
        return None

    def _count(self, found: Found, earlier: Note) -> None:
        if len(found.ref.names) == 4:
            self._attempt.count("tables")
            self._attempt.count("columns", len(found.fields or []))
        if found.note(earlier) != earlier:
            self._drift("outdated" if earlier and not earlier.get("dropped") else "missing", found.ref)

    def _removals(self, mirror: Mirror) -> list[list[Proposal]]:
        """Listings leave out what the caller may not see, so each object is asked for by name."""
        unseen = self._attempt.call("DataHub", partial(mirror.below, self._roots, besides=self._loaded))
        for root in self._roots:
            if self._places.urn(root) not in self._loaded and root not in unseen:
                raise SyncError(f"Gravitino has no metalake {root}. Remove it from `metalakes`.")
        verdicts = in_order(
            lambda ref: self._is_gone(ref, str(ref).lower() in self._names),
            unseen,
            self._settings.concurrency,
        )
        gone = [ref for ref, is_gone in zip(unseen, verdicts, strict=True) if is_gone]
        removals = mirror.removals(gone)
        for ref in gone:
            self._drift("removed", ref)
        return removals

    def _is_gone(self, ref: Ref, has_twin: bool) -> bool:
        """An event's subject is spelt as its caller typed it, which may have left a twin of a real object."""
        try:
            return not (self._reader.exists_as_spelt(ref) if has_twin else self._reader.exists(ref))
        except UnknowableError as error:
            self._unconfirmed(ref, error)
            return False

    def _unconfirmed(self, ref: Ref, error: UnknowableError) -> None:
        self._attempt.count("unconfirmed")
        log.warning("%s is left as it is. %s", ref, error)

    def _drift(self, how: str, ref: Ref) -> None:
        self._attempt.count(how)
        log.info("Drift: the %s %s was %s.", ref.kind, ref, "gone" if how == "removed" else how)
