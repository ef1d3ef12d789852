"""Records what each step did with each event, for `hubwire run --explain` and `hubwire why`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from hubwire.core.event import Event
from hubwire.core.outcome import Outcome
from hubwire.core.record import Record, place_of
from hubwire.decode.decoder import Decoder
from hubwire.decode.filter import BuiltInFilter
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.screening import Screener


@dataclass
class Explanation:
    place: str
    event_type: str | None = None
    key: str | None = None
    steps: list[str] = field(default_factory=list)
    outcome: Outcome | Literal["mixed"] | None = None
    """`mixed` if its deliveries ended in different ways."""
    actions: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each entry of `actions:` that took the event, how many deliveries ended in each way."""

    @property
    def conclusion(self) -> str:
        """Such as `filtered`, or `chat: 2 delivered, 1 parked; ticket: dead-lettered`."""
        if self.outcome == "mixed":
            return "; ".join(f"{action}: {_counted(counts)}" for action, counts in self.actions.items())
        return _worded(self.outcome) if self.outcome else "not ended"


class Explainer:
    def __init__(self, show: Callable[[Explanation], None]) -> None:
        self._show = show
        self._by_record: dict[int, Explanation] = {}
        self._by_event: dict[str, Explanation] = {}

    def screener(self, plan: Plan, decoder: Decoder) -> Screener:
        return ExplainingScreener(plan, decoder, self)

    def of(self, record: Record) -> Explanation:
        return self._by_record.setdefault(id(record), Explanation(place_of(record)))

    def follow(self, event: Event, explanation: Explanation) -> None:
        self._by_event.setdefault(event.id, explanation)

    def alias(self, delivery: Event, event: Event) -> None:
        """Make the notes about a delivery part of its event's explanation."""
        self._by_event.setdefault(delivery.id, self._by_event[event.id])

    def note(self, event: Event, step: str) -> None:
        self._by_event[event.id].steps.append(step)

    def note_action(self, event: Event, label: str, what: object) -> None:
        self.note(event, f"action {label}: {what}")

    def show(self, items: list[BatchItem]) -> None:
        """Show them in the records' order after the batch, since its events may have run side by side."""
        for item in items:
            explanation = self.of(item.record)
            explanation.outcome = item.outcome
            ended = Counter((part.own_action, part.outcome) for part in item.deliveries or ())
            for (action, outcome), number in ended.items():
                if action and outcome:
                    explanation.actions.setdefault(action, {})[outcome.value] = number
            if item.outcome and len({name for counts in explanation.actions.values() for name in counts}) > 1:
                explanation.outcome = "mixed"
            for part in (item, *(item.deliveries or ())):
                if failure := part.failure:
                    stage = f"{failure.stage} {part.own_action}" if part.own_action else failure.stage
                    explanation.steps.append(f"{stage}: {failure.error_type}: {failure.message}")
        explanations, self._by_record, self._by_event = self._by_record, {}, {}
        for explanation in explanations.values():
            self._show(explanation)


class ExplainingScreener(Screener):
    """Reads each record whole, and says what each filter makes of it."""

    def __init__(self, plan: Plan, decoder: Decoder, explainer: Explainer) -> None:
        super().__init__(plan, decoder)
        self._explainer = explainer

    def _candidates(self, records: list[Record]) -> list[Record]:
        for record in records:
            # Keeps the records in their order, although some are screened later.
            self._explainer.of(record)
        return records

    def _judge(self, record: Record, screens: list[BuiltInFilter]) -> Event | Outcome:
        explanation, event = self._explainer.of(record), super()._judge(record, [])
        if isinstance(event, Outcome):
            explanation.steps, explanation.outcome = (
                ["decode: a tombstone, or a kind of event that pipelines do not take"],
                event,
            )
            return event
        explanation.event_type, explanation.key = event.event_type, event.key
        for plugin, screen in zip(self._plan.prefilters, screens, strict=True):
            name = f"filter {plugin.name}" if plugin.at else "the action's own choice of events"
            if not screen.accepts(event.event_type, event.body):
                reasons = "".join(f"\n  {reason}" for reason in screen.why_not(event.event_type, event.body))
                explanation.steps.append(f"{name}: does not pass{reasons}")
                explanation.outcome = Outcome.FILTERED
                return Outcome.FILTERED
            explanation.steps.append(f"{name}: passes")
        self._explainer.follow(event, explanation)
        return event


def _counted(counts: dict[str, int]) -> str:
    if sum(counts.values()) == 1:
        return _worded(*counts)
    return ", ".join(f"{number} {_worded(outcome)}" for outcome, number in counts.items())


def _worded(outcome: str) -> str:
    return outcome.replace("_", "-")
