"""Takes the events of a pipeline that fans out through its filters and transformers, once for all actions."""

from hubwire.core.event import Event
from hubwire.core.outcome import Outcome
from hubwire.pipeline.delivery import Delivery
from hubwire.pipeline.item import BatchItem


class Preparation(Delivery):
    """Has a delivery's order, retries and breaker. In place of calling an action, it sets `item.prepared`."""

    _any_prepared = False

    def _may_start(self) -> bool:
        # A slow transformer must leave the actions time, or no try of the batch would end anything.
        if self._any_prepared and self._deadline.to_start() < self._time_to_keep:
            return False
        return super()._may_start()

    def _is_repeat(self, item: BatchItem) -> bool:
        """Never: receipts belong to each action, and are checked when it delivers."""
        return False

    def _attempt(self, item: BatchItem, number: int = 1) -> None:
        assert item.event is not None
        event = self._steps.prepare(item.event)
        self._health.call_worked()
        self._health.event_delivered()
        if isinstance(event, Event):
            item.prepared, self._any_prepared = event, True
        else:
            self._settlement.ended(item, event)

    def run(self, items: list[BatchItem]) -> None:
        if self._steps.is_empty:
            for item in items:
                item.prepared = item.event
        else:
            self._time_to_keep = self._deadline.to_start() / 2
            super().run(items)

    def _is_open(self, item: BatchItem) -> bool:
        return item.prepared is None and super()._is_open(item)


class Unsettled:
    """A settlement that stores nothing. The caller reads each item's outcome or failure afterwards."""

    def ended(self, item: BatchItem, outcome: Outcome) -> None:
        item.outcome = outcome

    def failed(self, items: list[BatchItem]) -> None:
        """They keep their failures."""
