"""Reads the mirrored objects from DataHub, and proposes the writes that bring them up to date."""

from collections.abc import Container, Iterable, Iterator

from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.view import AspectReader, existence_aspects
from hubwire.clients.datahub import DataHubClient
from hubwire.clients.search import Scope, search
from hubwire.core.aspects import Proposal, entity_type, escape_urn_part
from hubwire.core.errors import PermanentError
from hubwire.core.parallel import chunks
from hubwire.integrations.gravitino.aspects import GravitinoObject, proposals_for, removal_of
from hubwire.integrations.gravitino.client import Ref
from hubwire.integrations.gravitino.notes import PLATFORM, Note, note_in
from hubwire.integrations.gravitino.settings import PROPERTIES
from hubwire.integrations.gravitino.urns import UrnMapper

_PAGE = 2000


class Mirror:
    def __init__(self, urns: UrnMapper, datahub: DataHubClient) -> None:
        self.urns = urns
        self.datahub = datahub

    def updates(self, objects: list[GravitinoObject]) -> list[tuple[GravitinoObject, Note, list[Proposal]]]:
        """Return each object with its previous note and its proposals. Mapped datasets are never created."""
        urns, aspects = self.urns, AspectReader(self.datahub)
        objects = [loaded for loaded in objects if urns.is_mirrored(loaded.ref)]
        places = {loaded.ref: urns.note_place(loaded.ref) for loaded in objects}
        mapped = {ref: urns.urn(ref) for ref in places if urns.settings.mapping_of(ref)}
        existence = [(urn, aspect) for urn in mapped.values() for aspect in existence_aspects(urn)]
        aspects.load_places([*places.values(), *existence])
        return [
            (loaded, note := note_in(aspects.value(*places[loaded.ref])), proposals_for(urns, loaded, note))
            for loaded in objects
            if loaded.ref not in mapped or aspects.exists(mapped[loaded.ref])
        ]

    def notes(self, refs: Iterable[Ref]) -> dict[Ref, Note]:
        aspects, places = AspectReader(self.datahub), {ref: self.urns.note_place(ref) for ref in refs}
        aspects.load_places(places.values())
        return {ref: note_in(aspects.value(*place)) for ref, place in places.items()}

    def alive(self, refs: Iterable[Ref]) -> list[Ref]:
        """Those that have an entity of their own, and are not dropped."""
        return list(self._live_notes(refs))

    def known(self, refs: Iterable[Ref]) -> Ref | None:
        """The first ref whose note has exactly its names. Every split of a dotted name has the same URN."""
        notes = self._live_notes(refs)
        return next((ref for ref, note in notes.items() if note["names"] == list(ref.names)), None)

    def descendants(self, roots: list[Ref], *, excluding: Container[str] = ()) -> list[Ref]:
        """The live, unmapped objects at or under `roots`, according to DataHub's search index."""
        prefixes = tuple(f"{PLATFORM},{escape_urn_part(str(root))}" for root in roots)
        candidates = (
            urn
            for urn in self._search()
            if urn not in excluding
            and (entity_type(urn) == "container" or urn.partition("(")[2].startswith(prefixes))
        )
        refs = []
        for chunk in chunks(candidates, AT_ONCE):
            stored = self.datahub.read({urn: [PROPERTIES[entity_type(urn)]] for urn in chunk})
            for (urn, _), aspect in stored.items():
                note = note_in(aspect.value)
                ref = Ref(note["kind"], tuple(note["names"])) if note and not note.get("dropped") else None
                if ref and self.urns.urn(ref) == urn and not {ref, *ref.ancestors}.isdisjoint(roots):
                    refs.append(ref)
        return list(filter(self.urns.is_mirrored, refs))

    def removals(self, refs: Iterable[Ref]) -> list[list[Proposal]]:
        """Propose soft deletes, except for mapped datasets, which belong to another source."""
        settings = self.urns.settings
        own = [ref for ref in dict.fromkeys(refs) if not settings.mapping_of(ref)]
        if len(own) > settings.max_removals:
            raise PermanentError(
                f"{len(own):,} objects are gone from Gravitino, which is over the cap of "
                f"{settings.max_removals:,}, so none was removed. If that is right, raise max_removals."
            )
        # The deepest first: while a parent is alive, a retry still looks under it.
        return [removal_of(self.urns.urn(ref)) for ref in sorted(own, key=lambda ref: -len(ref.ancestors))]

    def _live_notes(self, refs: Iterable[Ref]) -> dict[Ref, Note]:
        notes = self.notes(filter(self.urns.is_own, refs)).items()
        return {ref: note for ref, note in notes if note.get("kind") == ref.kind and not note.get("dropped")}

    def _search(self) -> Iterator[str]:
        scope, after = Scope(list(PROPERTIES), {"platform": [PLATFORM]}), None
        while True:
            urns, after, _ = search(self.datahub, scope, _PAGE, after)
            yield from urns
            if after is None:
                return
