"""Delivers the retry queue's letters in a pipeline with `actions:` or `alert:`.

Most letters are one delivery, and end or wait as it does. A letter for a whole event is split first. Each
of its deliveries that fails then becomes a letter of its own, so that the others are not repeated.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from hubwire.core.deadline import Deadline
from hubwire.core.outcome import Failure, Outcome
from hubwire.pipeline.delivery import Policy
from hubwire.pipeline.fanout import FanOut
from hubwire.pipeline.item import BatchItem, overall_outcome
from hubwire.pipeline.preparation import Unsettled
from hubwire.pipeline.routing import is_routed
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.settlement import LetterWriter

_SPLIT_OFF = Failure(
    "batch", "NotTried", "Split from its parked event, to be tried alone.", 0, transient=True
)


@dataclass(frozen=True)
class ParkedFanOut:
    runtime: Runtime
    policy: Policy
    deadline: Deadline
    letter_ended: Callable[[BatchItem, Outcome], None]
    """Is told of each letter's item that ends."""

    def run(
        self, items: list[BatchItem], suspects: Collection[BatchItem], while_waiting: Callable[[], None]
    ) -> None:
        """`suspects` may kill the process, so a suspect whole event is split into letters and not tried."""
        fan = FanOut(self.runtime, self.policy, self.deadline, self)
        ready = self._prepare(fan, items)
        # A letter with `meta` has been applied to its alert already. One without has not.
        unapplied = [item for item in ready if not (item.meta or is_routed(item))]
        if alerts := self.runtime.alerts:
            alerts.observe(unapplied)
            alerts.take_letters([item for item in ready if item.meta])
        ready = [item for item in ready if not item.failure]
        fan.route(ready)
        tried = [item for item in ready if is_routed(item) or item not in suspects]
        try:
            fan.deliver([delivery for item in tried for delivery in item.deliveries or ()], while_waiting)
        finally:
            for item in ready:
                if is_routed(item) and item.deliveries:
                    item.failure = item.deliveries[0].failure
        self._store_rest([item for item in ready if not (is_routed(item) or item.outcome)])
        if alerts:
            alerts.confirm(unapplied)

    def ended(self, item: BatchItem, outcome: Outcome) -> None:
        item.outcome = outcome
        if item.parent is None:
            self.letter_ended(item, outcome)
        elif is_routed(item.parent):
            self.letter_ended(item.parent, outcome)

    def failed(self, items: list[BatchItem]) -> None:
        """Failures are settled once every action has run."""

    def _prepare(self, fan: FanOut, items: list[BatchItem]) -> list[BatchItem]:
        """Prepare each event once, however many letters hold it. Return the items that go on."""
        sources = {
            item.event.id: BatchItem(item.record, item.event.id, item.event)
            for item in items
            if item.event and not _is_digest(item)
        }
        # A shared event has no queue message of its own, so its result is copied to each letter.
        fan.prepare(list(sources.values()), Unsettled())
        for item in items:
            assert item.event is not None
            if _is_digest(item):
                item.prepared = item.event
                continue
            source = sources[item.event.id]
            item.prepared, item.failure = source.prepared, source.failure
            if source.outcome and item.meta and item.meta.keys() & {"alert", "verdict"}:
                # The alert has changed already, and its actions must hear of that.
                item.prepared = item.event
            elif source.outcome:
                self.ended(item, source.outcome)
        return [item for item in items if item.prepared]

    def _store_rest(self, items: list[BatchItem]) -> None:
        """Make a letter of each delivery that has not ended, and end the events that they came from."""
        left = [delivery for item in items for delivery in item.deliveries or () if not delivery.outcome]
        writer = LetterWriter(self.runtime, self.deadline, self.ended)
        untried = [delivery for delivery in left if not delivery.failure]
        for delivery in untried:
            delivery.failure = _SPLIT_OFF
        try:
            writer.park_or_dead_letter(untried, least_delay=0)
            writer.park_or_dead_letter([delivery for delivery in left if not delivery.outcome])
        finally:
            for item in items:
                if item.deliveries and all(delivery.outcome for delivery in item.deliveries):
                    self.ended(item, overall_outcome(item.deliveries))


def _is_digest(item: BatchItem) -> bool:
    """A policy's digest holds its final text, so it skips the filters and transformers."""
    return "digest_to" in (item.meta or {})
