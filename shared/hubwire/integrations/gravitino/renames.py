"""A renamed object is a new entity in DataHub, so people's edits are copied to it from the old one."""

from collections.abc import Iterator

from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.view import CatalogView, edited_aspects
from hubwire.catalog.wants import Edits, Want
from hubwire.catalog.writer import CatalogWriter
from hubwire.core.aspects import Proposal, entity_type
from hubwire.core.parallel import chunks
from hubwire.integrations.gravitino.aspects import note_update
from hubwire.integrations.gravitino.client import Ref
from hubwire.integrations.gravitino.mirror import Mirror
from hubwire.integrations.gravitino.notes import NOTE, VERSION, Note, claims, upgraded
from hubwire.integrations.gravitino.settings import PROPERTIES


def copy_edits(
    mirror: Mirror, writer: CatalogWriter, moves: dict[Ref, Ref], position: list[int], *, is_gone: bool
) -> bool:
    """Copy from each old name to its new one, once for each event. Return whether there was any edit."""
    allowed = ((old, new) for old, new in moves.items() if mirror.urns.is_own(new))
    mark = {"renamed": position, **({"vacated": True} if is_gone else {})}
    return sum(_copy(mirror, writer, dict(chunk), mark) for chunk in chunks(allowed, AT_ONCE)) > 0


def _copy(mirror: Mirror, writer: CatalogWriter, moves: dict[Ref, Ref], mark: Note) -> int:
    urns = mirror.urns
    notes = {urns.urn(ref): note for ref, note in mirror.notes([*moves, *moves.values()]).items()}
    targets = {urns.urn(old): urns.urn(new) for old, new in moves.items()}
    targets = {old: new for old, new in targets.items() if notes[old].get("renamed", []) < mark["renamed"]}
    edits: list[Want] = []

    def plan(view: CatalogView) -> list[Want]:
        view.load({urn: [*edited_aspects(urn), PROPERTIES[entity_type(urn)]] for urn in targets})
        edits[:] = (edit for old, new in targets.items() for edit in _copies(view, old, new, notes[new]))
        return edits

    outdated = [urn for urn, note in notes.items() if note and note["version"] < VERSION]
    # In this order, so that a retry after any step copies the same edits, and a repeated event none.
    writer.settle(lambda view: [claim for urn in outdated for claim in claims(view, urn, notes[urn])])
    writer.settle(plan)
    writer.settle(lambda _: [note_update(old, mark) for old in targets])
    return len(edits)


def successor(note: Note, candidates: dict[Ref, Note], unmirrored: set[Ref]) -> Ref | None:
    """Recognise a renamed object whose event lacks the new name. None unless exactly one candidate fits.

    Two of three signs must hold: the same creation time, the same state, and not being mirrored before.
    """
    created, state = note.get("created"), upgraded(note).get("digests", {}).get("state")

    def fits(ref: Ref) -> bool:
        other = upgraded(candidates[ref])
        if created and other.get("created") != created:
            return False
        same_state = state is not None and other.get("digests", {}).get("state") == state
        return sum([bool(created), same_state, ref in unmirrored]) >= 2

    fitting = list(filter(fits, candidates))
    return fitting[0] if len(fitting) == 1 else None


def _copies(view: CatalogView, source: str, target: str, target_note: Note) -> Iterator[Want]:
    """Edits already made under the new name win, unless they belong to an object that left that name."""
    is_stale = bool(target_note.get("dropped") and target_note.get("vacated"))
    changes = {}
    if is_stale:
        for edits in _peoples_edits(view, target, target):
            changes[edits.aspect] = {path: None for path, fact in edits.facts.items() if fact is not None}
    for edits in _peoples_edits(view, source, target):
        changes[edits.aspect] = changes.get(edits.aspect, {}) | edits.facts
    if any(changes.values()) and not target_note:
        # The record of an entity that does not exist would not keep a removal.
        yield Proposal(target, "status", {"removed": False})
    yield from (Edits(target, aspect, facts, force=is_stale) for aspect, facts in changes.items() if facts)


def _peoples_edits(view: CatalogView, source: str, target: str) -> Iterator[Edits]:
    yield from view.moved(source, target)
    if entity_type(source) == "dataset":
        aspect = PROPERTIES["dataset"]
        edits = view.peoples_edits(source, aspect).items()
        yield Edits(
            target, aspect, {path: fact for path, fact in edits if path[1:] and path[1] != NOTE and fact}
        )
