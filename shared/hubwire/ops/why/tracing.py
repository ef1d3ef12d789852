"""What became of an event in one pipeline.

Receipts, letters and an alert's records say what happened. A filtered event leaves none, and neither does a
delivery by most actions. Then today's file is tried, and the answer says what it is inferred from.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from hubwire.config.models import SOLE_ACTION
from hubwire.core.outcome import Outcome
from hubwire.core.period import whole_second
from hubwire.ops.status import OperatedPipeline
from hubwire.ops.why.alerts import Announced, Suppressed, effect_of
from hubwire.ops.why.events import PastEvent
from hubwire.ops.why.evidence import Evidence, FailureEntry
from hubwire.ops.why.reevaluation import Reevaluator, Stop
from hubwire.pipeline.alerts.machine import FIRING, Change
from hubwire.pipeline.alerts.recipients import identity, open_before
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.receipts import LIFETIME
from hubwire.pipeline.routing import id_of_delivery
from hubwire.sources.history import topics_of, why_not_rereadable


@dataclass(frozen=True)
class TracedOutcome:
    pipeline: str
    action: str | None
    """None for what holds for all actions."""
    item: str | None
    outcome: str
    reason: str | None = None
    at: str | None = None
    inferred_from: str | None = None
    """None for what a record shows, or what an unchanged file decides by itself."""
    letter: str | None = None
    """The id that `hubwire dlq` takes."""
    file_changed: str | None = None
    """A sentence, if the file that was tried may not be the one that handled the event."""


class _Path(NamedTuple):
    """One path that an event takes by today's file: to an action's item, or to a stop."""

    action: PlannedAction | None = None
    item: Any = None
    stop: Stop | Suppressed | None = None
    announced: Announced | None = None

    @property
    def change(self) -> Change | None:
        return self.announced.change if self.announced else None


class Tracer:
    def __init__(
        self, target: OperatedPipeline, plan: Plan, evidence: Evidence, was_read: Mapping[str, bool | None]
    ) -> None:
        self._target = target
        self._plan = plan
        self._evidence = evidence
        self._was_read = was_read
        self._reevaluator = Reevaluator(plan, target.stores.state, target.clock)

    def trace(self, past: PastEvent) -> list[TracedOutcome]:
        prepared = self._reevaluator.prepare(past.record, past.schema)
        event_id = past.id if isinstance(prepared, Stop) else prepared.id
        paths = [_Path(stop=prepared)] if isinstance(prepared, Stop) else self._paths(past, prepared)
        letters = self._evidence.letters_of(past, [path.change for path in paths if path.change])
        earlier = self._delivered_otherwise(event_id, paths)
        if paths[0].action is None and (letters or earlier):
            # An earlier file let it through, so what stops it today speaks only for the other actions.
            paths = [paths[0]._replace(action=action) for action in self._plan.actions]
        outcomes = [*(outcome_of_letter(self._plan, letter) for letter in letters), *earlier.values()]
        ids = [_id_of(path, event_id) for path in paths]
        receipts = self._evidence.receipts.times(filter(None, ids))
        for path, name in zip(paths, ids, strict=True):
            has_letter = any(_covers(letter, path) for letter in letters)
            if known := self._recorded(path, name, receipts, has_letter=has_letter):
                outcomes.append(known)
            elif not (has_letter or (path.stop and path.action and path.action.name in earlier)):
                outcomes.append(self._inferred(past, path, {event_id, name}))
        changed = self._evidence.file_changed(past.time)
        return [replace(traced, file_changed=changed) for traced in outcomes]

    def _delivered_otherwise(self, event_id: str, paths: list[_Path]) -> dict[str, TracedOutcome]:
        """By action, the receipts for plain deliveries that today's file would not make."""
        plain = {path.action.name for path in paths if path.action and path == _Path(path.action)}
        others = {
            id_of_delivery(event_id, None, action, None): action
            for action in self._plan.actions
            if action.name not in plain
        }
        return {
            others[name].name: self._traced(_Path(others[name]), "delivered", at=at)
            for name, at in self._evidence.receipts.times(others).items()
        }

    def _paths(self, past: PastEvent, item: BatchItem) -> list[_Path]:
        topic = past.record.get("topic")
        if not why_not_rereadable(self._plan) and topic not in topics_of(self._plan):
            return [_Path(stop=Stop("filtered", f"The pipeline does not read {topic}.", is_certain=True))]
        if not self._plan.alert:
            return [path for action in self._plan.actions for path in self._chosen(item, action)]
        judged = self._reevaluator.judge(item)
        if isinstance(judged, Stop):
            return [_Path(stop=judged)]
        key, verdict = judged
        effect = effect_of(verdict, self._evidence.alerts.get(key))
        if effect is None:
            reason = "The alert has no record of the event. It ignores one that comes after a newer one."
            return [_Path(stop=Stop("unknown", reason))]
        if isinstance(effect, Suppressed):
            return [_Path(stop=effect)]
        assert item.prepared is not None
        item.prepared = item.prepared.replace(meta=item.prepared.meta | {"alert": effect.change}, key=key)
        choose = self._chosen if effect.change["state"] == FIRING else self._told_of_firing
        return [
            path._replace(announced=effect) for action in self._plan.actions for path in choose(item, action)
        ]

    def _chosen(self, item: BatchItem, action: PlannedAction) -> list[_Path]:
        chosen = self._reevaluator.choose(item, action)
        if isinstance(chosen, Stop):
            return [_Path(action, stop=chosen)]
        return [_Path(action, value) for value in chosen]

    def _told_of_firing(self, item: BatchItem, action: PlannedAction) -> list[_Path]:
        """A resolution goes to those that heard of the firing, whatever `when` and `for_each` say."""
        assert item.prepared is not None
        change = item.prepared.meta["alert"]
        paths = [
            _Path(action, told["item"])
            for told in self._recipients(change, action)
            if told["told"] >= change["change"] or open_before(told, change)
        ]
        stop = Stop("skipped", "It resolved the alert, of whose firing the action had not been told.", True)
        return paths or [_Path(action, stop=stop)]

    def _recipients(self, change: Change, action: PlannedAction) -> list[dict[str, Any]]:
        return [told for told in self._evidence.recipients(change["key"]) if told["action"] == action.name]

    def _recorded(
        self, path: _Path, name: str | None, receipts: Mapping[str, float | None], *, has_letter: bool
    ) -> TracedOutcome | None:
        """What a receipt, or an alert's record of its recipients, shows."""
        at, has_receipt = receipts.get(name or ""), name in receipts
        if not (path.announced and path.action):
            return self._traced(path, "delivered", at=at) if has_receipt and not path.stop else None
        change, waited = path.announced
        by_item = {identity(told["item"]): told["told"] for told in self._recipients(change, path.action)}
        last_told = by_item.get(identity(path.item), 0)
        reason = waited or f"It {'fired' if change['state'] == FIRING else 'resolved'} the alert."
        if last_told == change["change"] or (last_told > change["change"] and has_receipt):
            return self._traced(path, "delivered", reason, at)
        if has_receipt:
            return self._traced(
                path, "not_delivered", "The alert was resolved before its firing could be sent."
            )
        if last_told < change["change"] or path.stop or has_letter:
            return None
        return self._traced(path, "delivered", reason, basis="the action having been told of a later change")

    def _inferred(self, past: PastEvent, path: _Path, ids: set[str | None]) -> TracedOutcome:
        stop, stopped = path.stop, self._evidence.marks.stopped
        if isinstance(stop, Suppressed):
            unread = self._unread(past, _Path()) if stop.inferred_from else None
            return unread or self._traced(path, stop.outcome, stop.reason, basis=stop.inferred_from)
        if stopped and stopped["id"] in ids:
            return self._traced(path, "stopped", f"The pipeline was {self._evidence.marks.why_halted}")
        if not path.announced and (unread := self._unread(past, path)):
            return unread
        if stop is None:
            return self._without_record(past, path)
        if stop.outcome == "unknown":
            return self._traced(path, "unknown", stop.reason)
        if self._has_changed(past):
            return self._traced(
                path, "unknown", f"By today's file it is {_worded(stop.outcome)}: {stop.reason}"
            )
        is_certain = stop.is_certain or not (
            self._plan.file.outline.datahub or self._plan.filters or self._plan.transformers
        )
        basis = None if is_certain else "trying the steps again, with the catalog as it is now"
        if self._predates(past):
            basis = basis or "today's file"
        return self._traced(path, stop.outcome, stop.reason, basis=basis)

    def _unread(self, past: PastEvent, path: _Path) -> TracedOutcome | None:
        marks, was_read, basis = self._evidence.marks, self._was_read.get(past.id), None
        halted_at = marks.stopped["at"] if marks.stopped else marks.paused_at
        if was_read is None and halted_at and datetime.fromisoformat(halted_at).timestamp() < past.time:
            was_read, basis = False, "the times of the event and of the halt"
        # It will never read a topic that its filters rule out.
        if was_read is not False or past.record.get("topic") not in topics_of(self._plan):
            return None
        if not self._target.enabled:
            reason = "The pipeline is disabled."
        elif marks.why_halted:
            reason = f"The pipeline was {marks.why_halted.rstrip('.')}."
        else:
            reason = "The pipeline has not come to it: it lags, or is not running."
        if path.stop and path.stop.outcome != "unknown":
            reason += f" By today's file it will be {_worded(path.stop.outcome)}: {path.stop.reason}"
        return self._traced(path, "not_read", reason, basis=basis)

    def _without_record(self, past: PastEvent, path: _Path) -> TracedOutcome:
        """Today's file delivers the event, and nothing shows that it was delivered or that it failed."""
        assert path.action is not None
        keeps_record = bool(path.announced) or (
            path.action.plugin.spec.send_once and past.time > self._target.clock.now() - LIFETIME
        )
        parked = self._maybe_parked(path.action)
        if keeps_record:
            basis = "there being no record of a delivery, and no dead letter"
            if parked and (path.announced or self._was_read.get(past.id)):
                return self._traced(
                    path, "parked", parked, basis=f"{basis}, while the retry queue is not empty"
                )
            if parked or not (path.announced or self._was_read.get(past.id)):
                reason = "It has not been delivered or dead-lettered, and may be unread or parked."
                return self._traced(path, "not_delivered", f"{reason} {parked or ''}".rstrip())
            return self._traced(path, "not_delivered", self._why_missed(past), basis=basis)
        doubts = {
            "The file has changed": self._has_changed(past),
            "Whether the pipeline has read it is not known": not self._was_read.get(past.id),
            "The pipeline may have started after it": self._predates(past),
            f"It may be parked. {(parked or '').rstrip('.')}": parked,
        }
        no_receipt = (
            "its receipt would have expired"
            if path.action.plugin.spec.send_once
            else "the action keeps no receipt"
        )
        if doubt := next((text for text, holds in doubts.items() if holds), None):
            return self._traced(path, "unknown", f"Today's file delivers it, but {no_receipt}. {doubt}.")
        basis = "the pipeline's position, its file, and there being no parked or dead letter"
        return self._traced(path, "delivered", f"{no_receipt.capitalize()}.", basis=basis)

    def _why_missed(self, past: PastEvent) -> str:
        if self._has_changed(past):
            cause = "The earlier file may have filtered it."
        elif self._predates(past):
            cause = "The pipeline may have started after it."
        else:
            cause = "The catalog may have differed then, or its dead letter was dropped."
        return f"Today's file delivers it. {cause} `hubwire replay` sends what was missed."

    def _maybe_parked(self, action: PlannedAction) -> str | None:
        if not (depth := self._evidence.unseen_parked):
            return None
        causes = self._evidence.parked_causes
        own = [cause for cause in causes if cause.action in (None, action.name)]
        if causes and not own:
            return None
        latest = f" The latest cause is {own[0].error_type}: {own[0].message}" if own else ""
        return f"The retry queue holds {depth:,}.{latest}"

    def _predates(self, past: PastEvent) -> bool:
        """Whether it is older than every event that the pipeline is known to have read."""
        return past.time < self._evidence.versions.oldest

    def _has_changed(self, past: PastEvent) -> bool:
        return self._evidence.file_changed(past.time) is not None

    def _traced(
        self,
        path: _Path,
        outcome: str,
        reason: str | None = None,
        at: float | None = None,
        basis: str | None = None,
    ) -> TracedOutcome:
        action, time = path.action.label if path.action else None, whole_second(at) if at else None
        return TracedOutcome(self._target.name, action, item_name(path.item), outcome, reason, time, basis)


def outcome_of_letter(plan: Plan, letter: FailureEntry) -> TracedOutcome:
    stored, failure = letter.stored, letter.stored.failure
    labels = {action.name: action.label for action in plan.actions}
    return TracedOutcome(
        plan.file.name,
        labels.get(stored.action or SOLE_ACTION, stored.action),
        item_name(stored.item),
        letter.outcome.value,
        f"{failure.stage}: {failure.error_type}: {failure.message}",
        whole_second(stored.failed_at),
        letter=stored.id if letter.outcome is Outcome.DEAD_LETTERED else None,
    )


def item_name(item: Any) -> str | None:
    return None if item is None else str(item.get("urn", item) if isinstance(item, dict) else item)


def _id_of(path: _Path, event_id: str) -> str | None:
    """None for a change that `for` brought about, whose id does not come from the event's."""
    if path.action is None or (path.announced and path.announced.waited):
        return None
    return id_of_delivery(event_id, path.change, path.action, path.item)


def _covers(letter: FailureEntry, path: _Path) -> bool:
    stored = letter.stored
    if path.action is None:
        return True
    if stored.action is None:
        return path.action.name not in (stored.finished or ())
    is_same_item = stored.item is None or path.stop or identity(stored.item) == identity(path.item)
    return stored.action == path.action.name and bool(is_same_item)


def _worded(outcome: str) -> str:
    return "no change of the alert" if outcome == "no_change" else outcome
