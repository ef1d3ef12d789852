"""Stage 3 of a batch, for a pipeline with `actions:` or `alert:`.

1. preparation.py filters and transforms each event, once.
2. The alert, if there is one, keeps only the events that change it.
3. routing.py splits each event into deliveries.
4. delivery.py sends each action's deliveries, and the actions run side by side.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from hubwire.core.deadline import Deadline
from hubwire.core.errors import ConfigError, UnavailableError
from hubwire.core.outcome import Failure, Outcome
from hubwire.core.parallel import run_on_workers
from hubwire.pipeline.delivery import Delivery, Policy, Settlement
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.preparation import Preparation
from hubwire.pipeline.routing import Router
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.settlement import BatchSettlement, BlockedError

_LEFT_BEHIND = Failure(
    "batch",
    "TooSlow",
    "Not tried, because the invocation's time ran out, and the other actions would have had to wait.",
    0,
    transient=True,
)


@dataclass(frozen=True)
class FanOut:
    """The steps that a batch and the retry queue have in common."""

    runtime: Runtime
    policy: Policy
    deadline: Deadline
    settlement: Settlement

    def prepare(self, items: list[BatchItem], settlement: Settlement) -> None:
        """Give each item a prepared event, an outcome or a failure, as far as time allows."""
        destination = self.runtime.open_preparation(self.policy)
        Preparation(destination, self.policy, self.runtime.receipts, self.deadline, settlement).run(items)

    def route(self, items: list[BatchItem]) -> None:
        """Give each item its deliveries, or end it if it has none."""
        router = Router(self.runtime)
        for item in items:
            item.deliveries = router.route(item) if item.prepared else []
            if not item.deliveries:
                self.settlement.ended(item, Outcome.IGNORED if item.finished else Outcome.FILTERED)

    def deliver(self, deliveries: list[BatchItem], while_waiting: Callable[[], None]) -> None:
        """Whatever happens to one action, the others run to their end."""
        by_action: dict[str | None, list[BatchItem]] = {name: [] for name in self.runtime.actions}
        for delivery in deliveries:
            by_action[delivery.action].append(delivery)
        jobs = [
            (action.worker, partial(self._deliver_to, name, by_action[name]))
            for name, action in self.runtime.actions.items()
            if by_action[name]
        ]
        run_on_workers(jobs, while_waiting)

    def fail(self, deliveries: list[BatchItem], failure: Failure) -> None:
        for delivery in deliveries:
            delivery.failure = failure
        self.settlement.failed(deliveries)

    def _deliver_to(self, action: str, deliveries: list[BatchItem]) -> None:
        failed = [delivery for delivery in deliveries if delivery.failure]
        if not failed:
            self._send(action, deliveries)
        elif self.policy.may_park:
            self.settlement.failed(failed)
            self._send(action, [delivery for delivery in deliveries if not delivery.failure])
        else:
            # Under THROW no delivery may overtake one of its action that failed.
            earlier = deliveries[: deliveries.index(failed[0])]
            self._send(action, earlier)
            if all(delivery.outcome for delivery in earlier):
                self.settlement.failed(failed[:1])

    def _send(self, action: str, deliveries: list[BatchItem]) -> None:
        runtime = self.runtime
        if not deliveries:
            return
        try:
            destination = runtime.open_action(action, self.policy)
        except (UnavailableError, ConfigError) as error:
            if not self.policy.may_park or len(runtime.actions) == 1 or runtime.dry_run:
                raise
            # Failing the batch for one action's secret or constructor would hold up the others.
            self.fail(deliveries, failure_of("action", error, runtime.redactor)._replace(transient=True))
            return
        Delivery(destination, self.policy, runtime.receipts, self.deadline, self.settlement).run(deliveries)


def fan_out(
    runtime: Runtime, policy: Policy, deadline: Deadline, settlement: BatchSettlement, window: list[BatchItem]
) -> None:
    """Deliver a window of a batch. The records that it does not finish are left without an outcome."""
    fan = FanOut(runtime, policy, deadline, settlement)
    try:
        for items in [[item] for item in window] if policy.one_by_one else [window]:
            while _run_round(fan, settlement, items):
                pass
            if not all(item.outcome for item in items):
                break
        _park_stragglers(fan, window)
    finally:
        settlement.end_records()
    if runtime.alerts:
        runtime.alerts.confirm(window)


def _run_round(fan: FanOut, settlement: BatchSettlement, items: list[BatchItem]) -> bool:
    """Return True if a slow transformer left records for another round."""
    fresh = [item for item in items if item.deliveries is None and not item.outcome]
    with suppress(BlockedError):
        fan.prepare([item for item in fresh if not item.prepared], _EarlyFailures(fan))
    ready = _ready(fan, fresh)
    if fan.runtime.alerts:
        fan.runtime.alerts.observe(ready)
        _store_early_failures(fan, [item for item in ready if item.failure])
        announced = set(ready)
        ready = [item for item in _before_failure(fan, fresh) if item in announced]
    fan.route(ready)
    settlement.dead_letter_skipped(_open_deliveries(items) if settlement.skips else [])
    fan.deliver(_open_deliveries(items), settlement.save)
    settlement.end_records()
    left = [item for item in fresh if item.deliveries is None and not item.outcome]
    if blocking := [item for item in left if item.failure]:
        settlement.failed(blocking)
    return bool(ready and left) and not _open_deliveries(items)


@dataclass(frozen=True)
class _EarlyFailures:
    """Settles the records that fail before they are routed."""

    fan: FanOut

    def ended(self, item: BatchItem, outcome: Outcome) -> None:
        self.fan.settlement.ended(item, outcome)

    def failed(self, items: list[BatchItem]) -> None:
        if not self.fan.policy.may_park:
            # The pipeline stops only once the earlier records are delivered.
            raise BlockedError
        self.fan.settlement.failed(items)


def _store_early_failures(fan: FanOut, failed: list[BatchItem]) -> None:
    if failed and fan.policy.may_park:
        fan.settlement.failed(failed)


def _before_failure(fan: FanOut, items: list[BatchItem]) -> list[BatchItem]:
    """The open records that may go on. Under THROW, none may overtake one that failed."""
    items = [item for item in items if not item.outcome]
    return items if fan.policy.may_park else list(takewhile(lambda item: not item.failure, items))


def _ready(fan: FanOut, items: list[BatchItem]) -> list[BatchItem]:
    return [item for item in _before_failure(fan, items) if item.prepared]


def _park_stragglers(fan: FanOut, items: list[BatchItem]) -> None:
    """When time is up for a slow action, park what it has left, so that the others get their next batch."""
    if fan.policy.may_park and not fan.deadline.is_cut:
        left = _open_deliveries(items)
        if left and len({delivery.action for delivery in left}) < len(fan.runtime.actions):
            fan.fail(left, _LEFT_BEHIND)


def _open_deliveries(items: list[BatchItem]) -> list[BatchItem]:
    return [
        delivery
        for item in items
        if not item.outcome
        for delivery in item.deliveries or ()
        if not delivery.outcome
    ]
