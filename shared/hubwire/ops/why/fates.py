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
from hubwire.ops.why.alerts import Announced, Swallowed, effect_of
from hubwire.ops.why.events import PastEvent
from hubwire.ops.why.evidence import Evidence, Letter
from hubwire.ops.why.rehearsal import Rehearsal, Stop
from hubwire.pipeline.alerts.machine import FIRING, Change
from hubwire.pipeline.alerts.recipients import identity, open_before
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.receipts import LIFETIME
from hubwire.pipeline.routing import id_of_delivery
from hubwire.sources.history import topics_of, why_not_rereadable


@dataclass(frozen=True)
class Fate:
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


class _Leg(NamedTuple):
    """One way that an event takes by today's file: to an action's item, or to a stop."""

    action: PlannedAction | None = None
    item: Any = None
    stop: Stop | Swallowed | None = None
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
        self._rehearsal = Rehearsal(plan, target.stores.state, target.clock)

    def fates(self, past: PastEvent) -> list[Fate]:
        prepared = self._rehearsal.prepare(past.record, past.schema)
        event_id = past.id if isinstance(prepared, Stop) else prepared.id
        legs = [_Leg(stop=prepared)] if isinstance(prepared, Stop) else self._legs(past, prepared)
        letters = self._evidence.letters_of(past, [leg.change for leg in legs if leg.change])
        earlier = self._delivered_otherwise(event_id, legs)
        if legs[0].action is None and (letters or earlier):
            # An earlier file let it through, so what stops it today speaks only for the other actions.
            legs = [legs[0]._replace(action=action) for action in self._plan.actions]
        fates = [*(fate_of_letter(self._plan, letter) for letter in letters), *earlier.values()]
        ids = [_id_of(leg, event_id) for leg in legs]
        receipts = self._evidence.receipts.times(filter(None, ids))
        for leg, name in zip(legs, ids, strict=True):
            has_letter = any(_covers(letter, leg) for letter in letters)
            if known := self._recorded(leg, name, receipts, has_letter=has_letter):
                fates.append(known)
            elif not (has_letter or (leg.stop and leg.action and leg.action.name in earlier)):
                fates.append(self._inferred(past, leg, {event_id, name}))
        changed = self._evidence.file_changed(past.time)
        return [replace(fate, file_changed=changed) for fate in fates]

    def _delivered_otherwise(self, event_id: str, legs: list[_Leg]) -> dict[str, Fate]:
        """By action, the receipts for plain deliveries that today's file would not make."""
        plain = {leg.action.name for leg in legs if leg.action and leg == _Leg(leg.action)}
        others = {
            id_of_delivery(event_id, None, action, None): action
            for action in self._plan.actions
            if action.name not in plain
        }
        return {
            others[name].name: self._fate(_Leg(others[name]), "delivered", at=at)
            for name, at in self._evidence.receipts.times(others).items()
        }

    def _legs(self, past: PastEvent, item: BatchItem) -> list[_Leg]:
        topic = past.record.get("topic")
        if not why_not_rereadable(self._plan) and topic not in topics_of(self._plan):
            return [_Leg(stop=Stop("filtered", f"The pipeline does not read {topic}.", is_certain=True))]
        if not self._plan.alert:
            return [leg for action in self._plan.actions for leg in self._chosen(item, action)]
        judged = self._rehearsal.judge(item)
        if isinstance(judged, Stop):
            return [_Leg(stop=judged)]
        key, verdict = judged
        effect = effect_of(verdict, self._evidence.alerts.get(key))
        if effect is None:
            reason = "The alert has no record of the event. It ignores one that comes after a newer one."
            return [_Leg(stop=Stop("unknown", reason))]
        if isinstance(effect, Swallowed):
            return [_Leg(stop=effect)]
        assert item.prepared is not None
        item.prepared = item.prepared.replace(meta=item.prepared.meta | {"alert": effect.change}, key=key)
        choose = self._chosen if effect.change["state"] == FIRING else self._told_of_firing
        return [
            leg._replace(announced=effect) for action in self._plan.actions for leg in choose(item, action)
        ]

    def _chosen(self, item: BatchItem, action: PlannedAction) -> list[_Leg]:
        chosen = self._rehearsal.choose(item, action)
        if isinstance(chosen, Stop):
            return [_Leg(action, stop=chosen)]
        return [_Leg(action, value) for value in chosen]

    def _told_of_firing(self, item: BatchItem, action: PlannedAction) -> list[_Leg]:
        """A resolution goes to those that heard of the firing, whatever `when` and `for_each` say."""
        assert item.prepared is not None
        change = item.prepared.meta["alert"]
        legs = [
            _Leg(action, told["item"])
            for told in self._recipients(change, action)
            if told["told"] >= change["change"] or open_before(told, change)
        ]
        stop = Stop("skipped", "It resolved the alert, of whose firing the action had not been told.", True)
        return legs or [_Leg(action, stop=stop)]

    def _recipients(self, change: Change, action: PlannedAction) -> list[dict[str, Any]]:
        return [told for told in self._evidence.recipients(change["key"]) if told["action"] == action.name]

    def _recorded(
        self, leg: _Leg, name: str | None, receipts: Mapping[str, float | None], *, has_letter: bool
    ) -> Fate | None:
        """What a receipt, or an alert's record of its recipients, shows."""
        at, has_receipt = receipts.get(name or ""), name in receipts
        if not (leg.announced and leg.action):
            return self._fate(leg, "delivered", at=at) if has_receipt and not leg.stop else None
        change, waited = leg.announced
        by_item = {identity(told["item"]): told["told"] for told in self._recipients(change, leg.action)}
        last_told = by_item.get(identity(leg.item), 0)
        reason = waited or f"It {'fired' if change['state'] == FIRING else 'resolved'} the alert."
        if last_told == change["change"] or (last_told > change["change"] and has_receipt):
            return self._fate(leg, "delivered", reason, at)
        if has_receipt:
            return self._fate(leg, "not_delivered", "The alert was resolved before its firing could be sent.")
        if last_told < change["change"] or leg.stop or has_letter:
            return None
        return self._fate(leg, "delivered", reason, basis="the action having been told of a later change")

    def _inferred(self, past: PastEvent, leg: _Leg, ids: set[str | None]) -> Fate:
        stop, stopped = leg.stop, self._evidence.marks.stopped
        if isinstance(stop, Swallowed):
            unread = self._unread(past, _Leg()) if stop.inferred_from else None
            return unread or self._fate(leg, stop.outcome, stop.reason, basis=stop.inferred_from)
        if stopped and stopped["id"] in ids:
            return self._fate(leg, "stopped", f"The pipeline was {self._evidence.marks.why_halted}")
        if not leg.announced and (unread := self._unread(past, leg)):
            return unread
        if stop is None:
            return self._without_record(past, leg)
        if stop.outcome == "unknown":
            return self._fate(leg, "unknown", stop.reason)
        if self._has_changed(past):
            return self._fate(leg, "unknown", f"By today's file it is {_worded(stop.outcome)}: {stop.reason}")
        is_certain = stop.is_certain or not (
            self._plan.file.outline.datahub or self._plan.filters or self._plan.transformers
        )
        basis = None if is_certain else "trying the steps again, with the catalog as it is now"
        if self._predates(past):
            basis = basis or "today's file"
        return self._fate(leg, stop.outcome, stop.reason, basis=basis)

    def _unread(self, past: PastEvent, leg: _Leg) -> Fate | None:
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
        if leg.stop and leg.stop.outcome != "unknown":
            reason += f" By today's file it will be {_worded(leg.stop.outcome)}: {leg.stop.reason}"
        return self._fate(leg, "not_read", reason, basis=basis)

    def _without_record(self, past: PastEvent, leg: _Leg) -> Fate:
        """Today's file delivers the event, and nothing shows that it was delivered or that it failed."""
        assert leg.action is not None
        keeps_record = bool(leg.announced) or (
            leg.action.plugin.spec.send_once and past.time > self._target.clock.now() - LIFETIME
        )
        parked = self._maybe_parked(leg.action)
        if keeps_record:
            basis = "there being no record of a delivery, and no dead letter"
            if parked and (leg.announced or self._was_read.get(past.id)):
                return self._fate(leg, "parked", parked, basis=f"{basis}, while the retry queue is not empty")
            if parked or not (leg.announced or self._was_read.get(past.id)):
                reason = "It has not been delivered or dead-lettered, and may be unread or parked."
                return self._fate(leg, "not_delivered", f"{reason} {parked or ''}".rstrip())
            return self._fate(leg, "not_delivered", self._why_missed(past), basis=basis)
        doubts = {
            "The file has changed": self._has_changed(past),
            "Whether the pipeline has read it is not known": not self._was_read.get(past.id),
            "The pipeline may have started after it": self._predates(past),
            f"It may be parked. {(parked or '').rstrip('.')}": parked,
        }
        no_receipt = (
            "its receipt would have expired"
            if leg.action.plugin.spec.send_once
            else "the action keeps no receipt"
        )
        if doubt := next((text for text, holds in doubts.items() if holds), None):
            return self._fate(leg, "unknown", f"Today's file delivers it, but {no_receipt}. {doubt}.")
        basis = "the pipeline's position, its file, and there being no parked or dead letter"
        return self._fate(leg, "delivered", f"{no_receipt.capitalize()}.", basis=basis)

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

    def _fate(
        self,
        leg: _Leg,
        outcome: str,
        reason: str | None = None,
        at: float | None = None,
        basis: str | None = None,
    ) -> Fate:
        action, time = leg.action.label if leg.action else None, whole_second(at) if at else None
        return Fate(self._target.name, action, item_name(leg.item), outcome, reason, time, basis)


def fate_of_letter(plan: Plan, letter: Letter) -> Fate:
    stored, failure = letter.stored, letter.stored.failure
    labels = {action.name: action.label for action in plan.actions}
    return Fate(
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


def _id_of(leg: _Leg, event_id: str) -> str | None:
    """None for a change that `for` brought about, whose id does not come from the event's."""
    if leg.action is None or (leg.announced and leg.announced.waited):
        return None
    return id_of_delivery(event_id, leg.change, leg.action, leg.item)


def _covers(letter: Letter, leg: _Leg) -> bool:
    stored = letter.stored
    if leg.action is None:
        return True
    if stored.action is None:
        return leg.action.name not in (stored.finished or ())
    is_same_item = stored.item is None or leg.stop or identity(stored.item) == identity(leg.item)
    return stored.action == leg.action.name and bool(is_same_item)


def _worded(outcome: str) -> str:
    return "no change of the alert" if outcome == "no_change" else outcome
