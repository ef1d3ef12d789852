"""The `gravitino` sync source."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from pydantic import Field

from hubwire.catalog.facts import keep_existing
from hubwire.catalog.ledger import AT_ONCE
from hubwire.core.aspects import Proposal, platform_info
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.parallel import chunks
from hubwire.core.settings import HttpUrl, OneOrMore
from hubwire.core.sync_run import SyncError
from hubwire.integrations.gravitino.api import Gravitino
from hubwire.integrations.gravitino.aspects import GravitinoObject
from hubwire.integrations.gravitino.client import ForbiddenError, Ref, UnknowableError
from hubwire.integrations.gravitino.mirror import Mirror
from hubwire.integrations.gravitino.notes import PLATFORM, Note, upgraded
from hubwire.integrations.gravitino.reader import GravitinoReader
from hubwire.integrations.gravitino.settings import GravitinoSettings
from hubwire.integrations.gravitino.urns import UrnMapper
from hubwire.integrations.tables import ListedTable, Outage, require_within_limit
from hubwire.plugins.privileges import EntityWrite, creates_platform
from hubwire.plugins.services import PluginServices

log = logging.getLogger("hubwire")

T = TypeVar("T")

_PLATFORM_INFO = platform_info("gravitino", "Gravitino", "OTHERS")


class GravitinoSource:
    """Reconcile DataHub with Gravitino, so that what lost events left undone is done."""

    ApiSettings = Gravitino
    databases = ()
    """The console offers no choice of databases: metalakes and catalogs are typed in."""
    compares_all = True
    """The action writes the same entities, so every run compares with DataHub, not with the last run."""

    class Config(GravitinoSettings):
        url: HttpUrl = Field(description="Gravitino's REST address.")
        # Required, or a run would remove the metalakes that were mirrored from another server.
        metalakes: OneOrMore = Field(min_length=1)

        def datahub_writes(self) -> list[EntityWrite]:
            return [*super().datahub_writes(), creates_platform(PLATFORM)]

    def __init__(self, config: Config, services: PluginServices) -> None:
        self.writers = min(config.concurrency, 4)
        self._settings = config
        self._run = services.run
        self._services = services
        client = config.client(services.http, services.redactor)
        call = partial(services.run.call, "Gravitino", credentials="its `token`, `username` or `oauth2`")
        self._reader = GravitinoReader(config, client, call)
        self._urns = UrnMapper(config)
        self._roots = [Ref("metalake", (name,)) for name in config.metalakes]
        self._outages: dict[Ref, Outage] = {}
        self._down: set[Ref] = set()
        """Catalogs that failed so often that the rest of this run skips them."""
        self._loaded: set[str] = set()
        self._names: set[str] = set()
        """The names of the loaded objects, in lower case."""
        self._failed: set[Ref] = set()
        """Catalogs in which something could not be read, so that nothing is removed from them."""

    def test_connection(self) -> None:
        for root in self._roots:
            if not self._has_metalake(root):
                self._run.problem(f"Gravitino has no metalake {root}.", "source.metalakes")
        for name in self._settings.catalogs:
            candidates = [root.child("catalog", name.removeprefix(f"{root}.")) for root in self._roots]
            if not any(map(self._reader.exists, candidates)):
                self._run.problem(f"Gravitino has no catalog {name} in these metalakes.", "source.catalogs")

    def preview(self) -> list[ListedTable]:
        self.test_connection()
        return [
            ListedTable(str(ref.parent), ref.names[-1], self._urns.is_mirrored(ref))
            for ref in self._reader.walk(self._roots, self._children)
            if len(ref.names) == 4
        ]

    def read(self) -> Iterator[list[Proposal]]:
        run, mirror = self._run, Mirror(self._urns, self._services.datahub_client())
        roots = list(filter(self._has_metalake, self._roots))
        listed = list(filter(self._urns.is_mirrored, self._reader.walk(roots, self._children)))
        if self._reader.unlisted:
            run.count("unconfirmed", len(self._reader.unlisted))
        require_within_limit(run, sum(len(ref.names) == 4 for ref in listed))
        yield [Proposal(PLATFORM, "dataPlatformInfo", _PLATFORM_INFO, merge=keep_existing, from_source=False)]
        loaded = self._reader.map(partial(self._isolated, self._load), listed)
        for chunk in chunks(filter(None, loaded), AT_ONCE):
            for entry, previous, proposals in run.call("DataHub", partial(mirror.updates, chunk)):
                self._count(entry, previous)
                yield proposals
        yield from self._removals(mirror)

    gone = None
    """`read` proposes the removals, because only DataHub knows what the action has mirrored."""

    def _has_metalake(self, root: Ref) -> bool:
        """With authorization on, a metalake that does not exist gives 403, as one without this user does."""
        try:
            return self._reader.exists(root)
        except ForbiddenError as error:
            message = f"Gravitino has no metalake {root}, or it lacks this user. {error}"
            raise SyncError(message, setting="source.metalakes") from None

    def _isolated(self, read: Callable[[Ref], T], ref: Ref) -> T | None:
        """A failure within a catalog is a problem of the run, and leaves the other catalogs alone."""
        if ref.kind == "metalake":
            return read(ref)
        catalog = ref.catalog
        if catalog in self._down:
            return None
        outage = self._outages.setdefault(catalog, Outage(f"The catalog {catalog}"))
        try:
            result = read(ref)
        except (TransientError, PermanentError) as error:
            self._failed.add(catalog)
            self._run.problem(f"The {ref.kind} {ref} cannot be read: {error}")
            try:
                outage.note(error)
            except SyncError as outage_error:
                self._down.add(catalog)
                self._run.problem(str(outage_error))
            return None
        outage.note(None)
        return result

    def _children(self, parent: Ref) -> list[Ref]:
        return self._isolated(self._reader.children, parent) or []

    def _load(self, ref: Ref) -> GravitinoObject | None:
        try:
            entry = self._reader.load(ref)
        except UnknowableError as error:
            self._unconfirmed(ref, error)
            self._loaded.add(self._urns.urn(ref))
            return None
        if entry is None:
            return None
        self._loaded.add(self._urns.urn(entry.ref))
        self._names.add(str(entry.ref).lower())
        if self._run.admits(str(ref), len(entry.fields or [])):
            return entry
        self._failed.add(ref.catalog)
        return None

    def _count(self, entry: GravitinoObject, previous: Note) -> None:
        if len(entry.ref.names) == 4:
            self._run.count_table(self._urns.urn(entry.ref), len(entry.fields or []))
        if self._settings.mapping_of(entry.ref):
            return
        if not previous or previous.get("dropped"):
            self._drift("missing", entry.ref)
        elif not entry.digests.items() <= upgraded(previous).get("digests", {}).items():
            self._drift("outdated", entry.ref)

    def _removals(self, mirror: Mirror) -> list[list[Proposal]]:
        """Listings leave out what the caller may not see, so each object is asked for by name."""
        unseen = self._run.call("DataHub", partial(mirror.descendants, self._roots, excluding=self._loaded))
        for root in self._roots:
            if self._urns.urn(root) not in self._loaded and root not in unseen:
                raise SyncError(f"Gravitino has no metalake {root}. Remove it from `metalakes`.")
        unseen = [ref for ref in unseen if ref.catalog not in self._failed]
        confirmations = self._reader.map(partial(self._isolated, self._is_gone), unseen)
        gone = [ref for ref, is_gone in zip(unseen, confirmations, strict=True) if is_gone]
        gone = [ref for ref in gone if ref.catalog not in self._failed]
        removals = mirror.removals(gone)
        for ref in gone:
            self._drift("removed", ref)
        return removals

    def _is_gone(self, ref: Ref) -> bool:
        """An event spells a name as the caller typed it, which may have created a duplicate entity."""
        exists = self._reader.exists_as_spelt if str(ref).lower() in self._names else self._reader.exists
        try:
            return not exists(ref) or self._reader.is_unsplit(ref)
        except UnknowableError as error:
            self._unconfirmed(ref, error)
            return False

    def _unconfirmed(self, ref: Ref, error: UnknowableError) -> None:
        self._run.count("unconfirmed")
        log.warning("%s is left as it is. %s", ref, error)

    def _drift(self, drift: str, ref: Ref) -> None:
        self._run.count(drift)
        log.info("Drift: the %s %s was %s.", ref.kind, ref, "gone" if drift == "removed" else drift)
