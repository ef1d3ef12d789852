"""The one writer of rules, propagation, syncs and mirrors: read, decide, store the intent, write, settle."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from hubwire.catalog.facts import is_shared
from hubwire.catalog.ledger import Ledger
from hubwire.catalog.planning import EditPlanner, EntityEdit, FactChange, gives_entity
from hubwire.catalog.policy import REMOVED, WriteMode, is_sent
from hubwire.catalog.record import OwnershipRecord, WriterRole
from hubwire.catalog.view import CatalogView, Place, edited_aspects, existence_aspects
from hubwire.catalog.wants import Goal, Want
from hubwire.clients.datahub import MAX_BYTES, MAX_PROPOSALS, DataHubClient
from hubwire.clients.datahub_errors import is_conflict, is_refusal
from hubwire.core import jsonio
from hubwire.core.aspects import Proposal, ProposalKind, Stored, Write
from hubwire.core.deadline import current_clock
from hubwire.core.errors import HubwireError, PermanentError, TransientError

__all__ = ["CapReachedError", "CatalogWriter", "FactChange", "Goal", "WriteOptions", "batches"]

T = TypeVar("T")
WritePlan = Callable[[CatalogView], Iterable[Want]]
Faults = dict[str, str]
"""Why entities were not written, by URN."""

_ROUNDS = 8
_FAULTS_SHOWN = 5


class CapReachedError(HubwireError):
    """The run has changed as many entities as it may, and more are left."""


@dataclass(frozen=True)
class WriteOptions:
    mode: WriteMode = "events"
    """Values that an undo removed are added again only in `backfill` mode, which syncs use too."""
    dry_run: bool = False
    max_entities: float = math.inf
    """How many entities one writer may change."""
    report: Callable[[list[FactChange]], None] = lambda _: None
    """Receives each entity's changed facts, once they are written."""
    on_write: Callable[[Write, Stored | None], None] = lambda _write, _stored: None
    """Receives each write and the value that it replaced, once it is confirmed."""


@dataclass
class CatalogWriter:
    datahub: DataHubClient
    ledger: Ledger
    run_id: str
    options: WriteOptions = field(default_factory=WriteOptions)
    max_rewrites: int | None = None
    throttle: Callable[[int], None] = lambda _: None
    """Is called with the number of aspects about to be written, and may wait or raise."""
    _changed_entities: int = field(default=0, init=False)

    def settle(self, plan: WritePlan) -> None:
        """Plan and write, and after a conflict read and plan again. A refusal is raised after the rest."""
        for _ in range(_ROUNDS):
            faults: Faults = {}
            conflicts, capped = self._attempt(plan, faults)
            if conflicts:
                continue
            if faults:
                raise PermanentError(" ".join(list(faults.values())[:_FAULTS_SHOWN]))
            if capped:
                raise CapReachedError("The cap on changes is reached.")
            return
        raise TransientError(
            f"Others changed the same entities {_ROUNDS} times while they were being edited."
        )

    def publish(self, proposals: list[Proposal], full: bool = True) -> Faults:
        """Write a source's proposals. Unless `full`, those that it has sent before are skipped."""
        faults: Faults = {}
        for wave in _waves(item for item in proposals if item.kind is not ProposalKind.TIME_SERIES):
            due = [item for item in wave if item.urn not in faults]
            for _ in range(_ROUNDS):
                conflicts, _ = self._attempt(partial(self._due, due, full), faults)
                if not (due := [item for item in due if item.urn in conflicts]):
                    break
            for urn in conflicts:
                faults[urn] = f"DataHub refused {urn}: {conflicts[urn]}"
        # Time series go last. DataHub would store them first, and give a new entity default aspects, on
        # which our "must not exist" conditions would then fail.
        points: dict[str, EntityEdit] = {}
        for item in proposals:
            if item.kind is ProposalKind.TIME_SERIES and item.urn not in faults:
                edit = points.setdefault(item.urn, EntityEdit(OwnershipRecord(item.urn), is_new=False))
                edit.writes.append((Write(item.urn, item.aspect, item.value), None))
        for batch in _sized(points.values(), _values):
            faults |= self._commit(batch, faults)
        return faults

    def undo(self, urns: list[str]) -> None:
        """Take back the writer's values, and soft-delete what it created and no other source has."""
        writer = self.ledger.author.name

        def goals(view: CatalogView) -> Iterator[Goal]:
            view.load_records(urns)
            view.load({urn: sorted(view.aspects(urn)) for urn in urns})
            for urn in urns:
                record = view.record(urn)
                stored = [name for name in view.aspects(urn) if view.stored(urn, name)]
                others = (role for name, role in record.writers.items() if name != writer)
                hides = bool(stored) and record.creator == writer and WriterRole.SOURCE not in others
                for aspect in sorted(stored):
                    if not (hides and aspect == "status"):
                        yield Goal(urn, aspect, {}, complete=True)
                if hides:
                    yield Goal(urn, "status", {REMOVED: True}, replaces=False)

        self.settle(goals)
        if not self.options.dry_run:
            records = self.ledger.read(urns)
            self.ledger.mark_gone(
                urn for urn in urns if records[urn].writers.get(writer) == WriterRole.SOURCE
            )

    def _due(self, proposals: list[Proposal], full: bool, view: CatalogView) -> Iterator[Proposal]:
        if full:
            yield from proposals
            return
        view.load_records(dict.fromkeys(item.urn for item in proposals))
        writer = self.ledger.author.name
        for item in proposals:
            record = view.record(item.urn)
            known = record.aspect(item.aspect)
            returns = item.from_source and record.writers.get(writer) != WriterRole.SOURCE
            if returns or known.intents or not is_sent(item, known.sent.get(writer, ())):
                yield item

    def _attempt(self, plan: WritePlan, faults: Faults) -> tuple[Faults, bool]:
        """Return the entities that met a conflict, and whether the cap left any out."""
        view = CatalogView(self.datahub, self.ledger, self.options.mode)
        planned = list(plan(view))
        # All is read in one go, before the proposals' own plans ask for it.
        wants = _loaded(view, planned)
        if any(isinstance(want, Proposal) and want.plan for want in planned):
            wants = _loaded(view, _expanded(view, planned))
        planner = EditPlanner(view, self.run_id, self.max_rewrites)
        edits = [planner.edit(urn, aspects) for urn, aspects in wants.items()]
        faults |= {edit.urn: edit.fault for edit in edits if edit.fault}
        due = [edit for edit in edits if (edit.writes or edit.is_recorded) and not edit.fault]
        allowed = self._within_cap(due)
        conflicts: Faults = {}
        for batch in _sized(allowed, _values):
            conflicts |= self._commit(batch, faults)
        return conflicts, len(allowed) < len(due)

    def _within_cap(self, edits: list[EntityEdit]) -> list[EntityEdit]:
        changing = [edit for edit in edits if edit.changes]
        remaining = self.options.max_entities - self._changed_entities
        if len(changing) <= remaining:
            return edits
        return [edit for edit in edits if not edit.changes] + changing[: int(remaining)]

    def _commit(self, edits: list[EntityEdit], faults: Faults) -> Faults:
        """Write the edits, and return those that met a conflict."""
        if self.options.dry_run:
            if self.ledger.dry_run:
                self.ledger.save([edit.record for edit in edits if edit.is_recorded and not edit.writes])
            self._report(edits)
            return {}
        if count := sum(len(edit.writes) for edit in edits):
            self.throttle(count)
        recorded = [edit for edit in edits if edit.is_recorded]
        self.ledger.enlist(edit.urn for edit in recorded if edit.is_new)
        saved = {
            record.urn: record for record in self.ledger.save([edit.record for edit in recorded]) if record
        }
        conflicts = {
            edit.urn: "Other writers kept changing it." for edit in recorded if edit.urn not in saved
        }
        ready = {edit.urn: edit for edit in edits if edit.writes and edit.urn not in conflicts}
        outcomes: dict[str, bool] = {}

        def settled(record: OwnershipRecord) -> OwnershipRecord:
            intent_id, written = ready[record.urn].intent_id, outcomes[record.urn]
            aspects = {name: old.settled(intent_id, written=written) for name, old in record.aspects.items()}
            return record._replace(aspects=aspects)

        try:
            self._write(list(ready.values()), outcomes, faults, conflicts)
        finally:
            # An intent whose outcome is unknown stays, for the next reader to settle.
            self.ledger.update([saved[urn] for urn in outcomes if urn in saved], settled)
            self._report([ready[urn] for urn, written in outcomes.items() if written])
        return conflicts

    def _write(
        self, edits: list[EntityEdit], outcomes: dict[str, bool], faults: Faults, conflicts: Faults
    ) -> None:
        """All at once, or after a refusal one by one. `outcomes` says whether each was written, if known."""
        if not edits:
            return
        urns = [edit.urn for edit in edits]
        for urn in urns:
            outcomes.pop(urn, None)
        try:
            writes = [write for edit in edits for write, _ in edit.writes]
            self.datahub.write(writes, self.run_id, current_clock().now())
        except PermanentError as error:
            outcomes |= dict.fromkeys(urns, False)
            if not is_refusal(error):
                raise
            if edits[1:]:
                for edit in edits:
                    self._write([edit], outcomes, faults, conflicts)
            elif is_conflict(error):
                conflicts[urns[0]] = str(error)
            else:
                faults[urns[0]] = f"DataHub refused {urns[0]}: {error}"
        except TransientError as error:
            if 400 <= (error.http_status or 0) < 500:
                outcomes |= dict.fromkeys(urns, False)
            raise
        else:
            outcomes |= dict.fromkeys(urns, True)

    def _report(self, edits: list[EntityEdit]) -> None:
        for edit in edits:
            for write, stored in edit.writes:
                self.options.on_write(write, stored)
            if edit.changes:
                self._changed_entities += 1
                self.options.report(edit.changes)


def batches(groups: Iterable[list[Proposal]]) -> Iterator[list[Proposal]]:
    """Join groups of proposals into batches that each fit one request."""
    for batch in _sized(filter(None, groups), lambda group: [proposal.value for proposal in group]):
        yield [proposal for group in batch for proposal in group]


def _expanded(view: CatalogView, wants: list[Want]) -> Iterator[Want]:
    """Replace each proposal that has a plan of its own by what that gives."""
    for want in wants:
        if isinstance(want, Proposal) and want.plan:
            yield from want.plan(view, replace(want, plan=None))
        else:
            yield want


def _loaded(view: CatalogView, wants: Iterable[Want]) -> dict[str, dict[str, list[Want]]]:
    """Group the wants by entity and aspect, and read what deciding them needs."""
    grouped: dict[str, dict[str, list[Want]]] = {}
    for want in wants:
        grouped.setdefault(want.urn, {}).setdefault(want.aspect, []).append(want)
    needed = {urn: set(aspects) for urn, aspects in grouped.items()}
    for urn, aspects in grouped.items():
        # A source's entity may be new, or deleted since the last run.
        if edited_aspects(urn) and gives_entity(aspects):
            needed[urn].update(existence_aspects(urn))
    view.load({urn: sorted(aspects) for urn, aspects in needed.items()})
    return grouped


def _waves(proposals: Iterable[Proposal]) -> Iterable[list[Proposal]]:
    """Keep each aspect's proposals in order, when some may be patches that only the server can apply."""
    waves: defaultdict[int, list[Proposal]] = defaultdict(list)
    last: dict[Place, tuple[int, ProposalKind]] = {}
    for proposal in proposals:
        place = proposal.urn, proposal.aspect
        wave, kind = last.get(place, (0, proposal.kind))
        if kind is not proposal.kind and not is_shared(proposal.aspect):
            wave += 1
        last[place] = wave, proposal.kind
        waves[wave].append(proposal)
    return waves.values()


def _values(edit: EntityEdit) -> list[object]:
    return [write.value for write, _ in edit.writes]


def _sized(items: Iterable[T], values_of: Callable[[T], list[object]]) -> Iterator[list[T]]:
    batch: list[T] = []
    count = size = 0
    for item in items:
        values = values_of(item)
        more = len(jsonio.dumps(values))
        if batch and (count + len(values) > MAX_PROPOSALS or size + more > MAX_BYTES):
            yield batch
            batch, count, size = [], 0, 0
        batch.append(item)
        count, size = count + len(values), size + more
    if batch:
        yield batch
