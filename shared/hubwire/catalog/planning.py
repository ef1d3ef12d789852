"""Turns the policy's decisions for an entity's aspects into one edit: its writes and its next record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from hubwire.catalog.facts import Path
from hubwire.catalog.policy import Context, Decision, decide
from hubwire.catalog.record import AspectRecord, Intent, Line, OwnershipRecord, WriterRole, version_of
from hubwire.catalog.view import CatalogView
from hubwire.catalog.wants import Want
from hubwire.core.aspects import Proposal, Stored, Write, is_key
from hubwire.core.deadline import current_clock

_REWRITE_WINDOW = 600


@dataclass(frozen=True, slots=True)
class FactChange:
    urn: str
    aspect: str
    path: Path
    before: Any
    after: Any


@dataclass
class EntityEdit:
    record: OwnershipRecord
    """To be stored before the writes. It holds an intent for each written aspect."""
    is_new: bool
    """Whether the record did not name the writer before."""
    is_recorded: bool = False
    """Whether the record differs from the stored one."""
    intent_id: str = ""
    writes: list[tuple[Write, Stored | None]] = field(default_factory=list)
    changes: list[FactChange] = field(default_factory=list)
    fault: str | None = None

    @property
    def urn(self) -> str:
        return self.record.urn


@dataclass(frozen=True)
class EditPlanner:
    view: CatalogView
    run_id: str
    max_rewrites: int | None
    intent_id: str = field(default_factory=lambda: uuid4().hex[:16])
    """A planner makes one edit for each entity, so its edits can share an id."""

    def edit(self, urn: str, wants: Mapping[str, list[Want]]) -> EntityEdit:
        """`wants` are by aspect."""
        view, writer = self.view, self.view.ledger.author.name
        stored = record = view.record(urn)
        edit = EntityEdit(record, is_new=writer not in record.writers, intent_id=self.intent_id)
        from_source = gives_entity(wants)
        # If the entity was deleted, what is known of it does not apply to the new one.
        afresh = from_source and view.is_absent(urn, wants)
        if afresh:
            unsettled = {name: AspectRecord(intents=old.intents) for name, old in record.aspects.items()}
            record = record._replace(aspects=unsettled, creator=writer, created_at=None)
        aspects, now = dict(record.aspects), current_clock().now()
        for name in wants:
            known = record.aspect(name) if afresh else view.aspect_record(urn, name)
            lines = {} if afresh else view.lines(urn, name)
            context = Context(urn, name, view.ledger.author, view.mode, now, view.removals)
            current = view.stored(urn, name)
            decision = decide(context, wants[name], current, AspectRecord(lines, known.sent))
            if (new := self._recorded(edit, context, current, known, decision)) != record.aspect(name):
                aspects[name] = new
        record = record._replace(aspects=aspects)
        if from_source or record != stored:
            role = WriterRole.SOURCE if from_source else record.writers.get(writer, WriterRole.EDITOR)
            record = record._replace(writers={**record.writers, writer: role})
        if not from_source and record != stored and record.created_at is None:
            record = record._replace(created_at=view.created_at(urn))
        edit.record, edit.is_recorded = record, record != stored or record.carried_over
        return edit

    def _recorded(
        self,
        edit: EntityEdit,
        context: Context,
        stored: Stored | None,
        known: AspectRecord,
        decision: Decision,
    ) -> AspectRecord:
        """Add a decision to the edit, and return the aspect's record as it must be before the write."""
        urn, aspect, writer = context.urn, context.aspect, context.author.name
        presumed, version = known.presumed(stored), version_of(stored)
        # What follows from a guess alone is not stored.
        observed = self.view.lines(urn, aspect) if presumed else {}
        lines = {
            path: line
            for path, line in decision.lines.items()
            if line != (observed if path in presumed else known.lines).get(path)
        }
        sent = ("",) if presumed else decision.sent
        edit.writes += [(write, stored) for write in decision.writes]
        for path, value in decision.changes.items():
            edit.changes.append(FactChange(urn, aspect, path, self.view.facts(urn, aspect).get(path), value))
            if self.max_rewrites:
                lines[path] = self._counted(edit, decision.lines[path], context.now)
        if decision.writes and not is_key(aspect):
            intent = Intent(lines, sent, edit.intent_id, writer, version, context.now, self.run_id)
            return AspectRecord(known.lines, known.sent, (*known.intents, intent))
        # No version guards a change of the record alone, so it waits for another writer's write in flight.
        rivals = (intent for intent in known.intents if intent.writer != writer and intent.over == version)
        contested = {path for intent in rivals for path in intent.lines}
        free = {path: line for path, line in lines.items() if line.foreign or path not in contested}
        if decision.writes or len(free) < len(lines):
            sent = ("",)
        is_involved = free or any(sent) or writer in known.sent
        return known.updated(free, {writer: sent}, version) if is_involved else known

    def _counted(self, edit: EntityEdit, line: Line, now: float) -> Line:
        """Count the edit's latest change as a rewrite, and refuse the edit if there are too many."""
        since, count = line.rewrites if line.rewrites[0] > now - _REWRITE_WINDOW else (now, 0)
        if self.max_rewrites and count >= self.max_rewrites:
            change = edit.changes[-1]
            edit.fault = (
                f"{change.aspect} {'.'.join(change.path)} of {change.urn} was rewritten "
                f"{self.max_rewrites:g} times in {_REWRITE_WINDOW // 60} minutes. Does another rule undo "
                "it? If not, raise max_rewrites."
            )
        return line._replace(rewrites=(since, count + 1))


def gives_entity(wants: Mapping[str, list[Want]]) -> bool:
    """Whether a source says that it has the entity."""
    return any(isinstance(want, Proposal) and want.from_source for group in wants.values() for want in group)
