"""Stage 3 of a batch: takes events through the plugins, in order within a key and keys side by side.

A `Delivery` serves one action. Its unit is the `BatchItem`: that is what is retried, gets a receipt under
its `id`, and is handed to the settlement. Where a pipeline has more than one plain action, fanout.py makes
the items and runs a `Delivery` for each action.
"""

import logging
import random
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

from hubwire.core.deadline import Deadline
from hubwire.core.errors import PermanentError
from hubwire.core.event import CLOUD_EVENT, Event
from hubwire.core.outcome import Failure, Outcome
from hubwire.core.parallel import side_by_side
from hubwire.core.redaction import Redactor
from hubwire.pipeline.breaker import LONGEST_WAIT, DestinationHealth
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.pacing import Pacer
from hubwire.pipeline.receipts import Receipts
from hubwire.pipeline.steps import StepError, Steps

log = logging.getLogger("hubwire")


class Policy(NamedTuple):
    transient_retries: int | None
    """None leaves it to the action."""
    other_retries: int
    concurrency: int | None
    may_park: bool
    redactor: Redactor
    one_by_one: bool = False
    """End each event, flush included, before the next begins."""
    shares_rate: bool = False
    """Keep to the action's rate together with the pipeline's other processes."""


class Destination(NamedTuple):
    """One action's own parts."""

    steps: Steps
    pacer: Pacer
    health: DestinationHealth
    """Used only if events may be parked."""


class Settlement(Protocol):
    """The next stage. A batch has one kind, and the retry queue another."""

    def ended(self, item: BatchItem, outcome: Outcome) -> None: ...

    def failed(self, items: list[BatchItem]) -> None:
        """Put items that have a failure somewhere safe before returning, or raise."""


class _NoTimeError(Exception):
    """The item is left as it is, for the next try of the batch."""


class Delivery:
    """One pass over some items. Those that it does not reach are left without an outcome."""

    def __init__(
        self,
        destination: Destination,
        policy: Policy,
        receipts: Receipts,
        deadline: Deadline,
        settlement: Settlement,
    ) -> None:
        self._steps, self._pacer, self._health = destination
        self._policy = policy
        self._receipts = receipts
        self._deadline = deadline
        self._settlement = settlement
        self._held: dict[BatchItem, bool] = {}
        """Items that end with the flush, and whether each is confirmed by it alone."""
        self._cloud_events: set[BatchItem] = set()
        """These always get a receipt, because their sender may repeat them at any time."""
        self._begun: set[str] = set()
        self._halted = False
        self._longest_try = 0.0
        retries = policy.transient_retries
        self._retries = (
            self._steps.retries if retries is None else replace(self._steps.retries, count=retries)
        )

    def run(self, items: list[BatchItem]) -> None:
        if self._policy.may_park:
            self._health.begin(self._deadline)
        if not self._is_down():
            self._send(items)
        if self._is_down() and (rest := list(filter(self._is_open, items))):
            self._fail(rest, self._health.not_tried())

    def _is_open(self, item: BatchItem) -> bool:
        return not (item.outcome or item.failure)

    def _is_down(self) -> bool:
        return self._policy.may_park and self._health.outage is not None

    def _send(self, items: list[BatchItem]) -> None:
        self._steps.services.acknowledged.clear()
        self._cloud_events = {
            item
            for item in items
            if (event := (item.parent or item).event) and event.event_type == CLOUD_EVENT
        }
        self._prefetch(items)
        concurrency = 1 if self._policy.one_by_one else self._policy.concurrency or self._steps.concurrency
        lanes = _lanes(items) if concurrency > 1 else deque([items])
        try:
            if self._policy.may_park and self._health.probing:
                self._probe(lanes)
            side_by_side(lambda: self._deliver_lanes(lanes), min(concurrency, len(lanes)))
        except Exception:
            self._flush()
            raise
        self._flush()

    def _probe(self, lanes: deque[list[BatchItem]]) -> None:
        """Send events one at a time, until one shows whether the destination is back.

        For an action that holds events back, its flush is the probe.
        """
        # Chosen at random, so that one event which always fails cannot pass for an outage for ever.
        lanes.rotate(random.randrange(len(lanes) or 1))
        while lanes and self._health.probing and not self._held and self._may_start():
            first, *later = lanes.popleft()
            if later:
                lanes.appendleft(later)
            self._deliver_lanes(deque([[first]]))

    def _may_start(self) -> bool:
        # Judging by the longest try so far keeps a slow action from being cut off, and repeated.
        stopped = self._halted or (self._health.outage and self._policy.may_park)
        return not stopped and self._deadline.to_start() > self._longest_try

    def _prefetch(self, items: list[BatchItem]) -> None:
        try:
            self._steps.prefetch(item.event for item in items if item.event)
        except StepError as error:
            log.warning("Reading for the whole batch failed, so each event reads for itself. %s", error.cause)

    def _deliver_lanes(self, lanes: deque[list[BatchItem]]) -> None:
        send_once, one_by_one, attempt = self._steps.send_once, self._policy.one_by_one, self._attempt
        try:
            while lane := _next(lanes):
                for item in lane:
                    if not self._may_start():
                        return
                    if item in self._cloud_events and self._is_repeat(item):
                        self._settlement.ended(item, Outcome.IGNORED)
                    elif send_once and self._receipts.exists(item.id):
                        self._settlement.ended(item, Outcome.DELIVERED)
                    elif failure := self._retrying(item, attempt):
                        self._fail([item], failure)
                    elif one_by_one:
                        self._flush()
        except _NoTimeError:
            self._halted = True
        except BaseException:
            self._halted = True
            raise

    def _is_repeat(self, item: BatchItem) -> bool:
        in_this_batch = item.id in self._begun
        self._begun.add(item.id)
        return in_this_batch or self._receipts.exists(item.id)

    def _attempt(self, item: BatchItem, number: int = 1) -> None:
        """Take one event through the filters, the transformers and the action."""
        assert item.event is not None
        event = self._steps.prepare(item.event)
        if not isinstance(event, Event):
            self._settlement.ended(item, event)
            return
        clock = self._deadline.clock
        if not self._pacer.wait(self._deadline):
            raise _NoTimeError
        began = clock.monotonic()
        try:
            confirmed = self._steps.act(event)
        finally:
            if (took := clock.monotonic() - began) > self._longest_try:
                self._longest_try = took
        self._health.call_worked()
        if confirmed and not self._steps.batches:
            self._settlement.ended(item, Outcome.DELIVERED)
            if self._steps.send_once or self._health.probing or item in self._cloud_events:
                self._remember_delivered([item])
        else:
            self._held[item] = confirmed

    def _retrying(self, item: BatchItem, attempt: Callable[[BatchItem, int], None]) -> Failure | None:
        """Make attempts until one works. Return the last one's failure if none does."""
        number = 0
        while True:
            number += 1
            began = self._deadline.clock.monotonic()
            try:
                attempt(item, number)
                return None
            except StepError as error:
                failure = failure_of(error.stage, error.cause, self._policy.redactor, number)
                if failure.transient:
                    self._health.call_failed(failure, began, self._deadline)
                retries = self._retries.count if failure.transient else self._policy.other_retries
                if number > retries or isinstance(error.cause, PermanentError):
                    return failure
            if not self._wait_to_retry(item, failure):
                return failure._replace(transient=True)

    def _wait_to_retry(self, item: BatchItem, failure: Failure) -> bool:
        """False if the item is to be parked instead: the destination is down, or the wait is too long."""
        wait = self._retries.backoff(failure.attempts, failure.retry_after)
        fits = wait < min(self._deadline.to_start() - self._longest_try, LONGEST_WAIT)
        down = not self._health.allows_retry(self._deadline) if failure.transient else self._is_down()
        if self._policy.may_park and (down or not fits):
            return False
        if self._halted or not fits:
            raise _NoTimeError
        item.log(logging.INFO, f"is tried again in {wait:.1f} s", failure)
        if failure.retry_after:
            self._pacer.hold(self._deadline, failure.retry_after)
        self._deadline.sleep(wait)
        if self._halted or self._deadline.is_cut:
            raise _NoTimeError
        return True

    def _flush(self) -> None:
        """Flush the action, and settle the items that it was holding."""
        items = list(self._held)
        if not items:
            return
        try:
            failure = self._retrying(items[0], lambda _, number: self._flush_once(items, again=number > 1))
            if failure and not failure.transient and len(items) > 1:
                self._flush_singly(items)
            elif failure:
                self._fail([item for item in items if item.outcome is None], failure)
        except _NoTimeError:
            self._halted = True
        finally:
            # The action forgets what it failed to flush, so a later flush says nothing about these.
            self._held = {}

    def _flush_once(self, items: list[BatchItem], *, again: bool) -> None:
        """Only the action knows what a failed flush left unsent, so a retry hands everything over again."""
        if again:
            self._held = {}
            for item in items:
                if item.outcome is None:
                    self._attempt(item)
        acknowledged = self._steps.services.acknowledged
        try:
            self._steps.flush()
        except StepError:
            self._delivered([item for item in self._held if item.id in acknowledged])
            raise
        held, self._held = self._held, {}
        self._delivered([item for item, confirmed in held.items() if confirmed or item.id in acknowledged])
        if unconfirmed := [item for item in held if item.outcome is None]:
            message = "act returned False, and the event was not acknowledged by the end of its batch."
            self._fail(unconfirmed, Failure("action", "NotAcknowledged", message, transient=True))

    def _flush_singly(self, items: list[BatchItem]) -> None:
        """One event that the destination refuses must not take its neighbours to the dead letters."""
        for item in [item for item in items if item.outcome is None]:
            if self._deadline.to_start() <= self._longest_try:
                return
            if failure := self._retrying(item, lambda alone, _: self._flush_once([alone], again=True)):
                self._fail([item], failure)

    def _delivered(self, items: list[BatchItem]) -> None:
        ended, delivered = self._settlement.ended, Outcome.DELIVERED
        for item in items:
            ended(item, delivered)
        self._remember_delivered(items)

    def _remember_delivered(self, items: list[BatchItem]) -> None:
        receipted = items if self._steps.send_once else filter(self._cloud_events.__contains__, items)
        if once := [item.id for item in receipted]:
            self._receipts.store(once)
        if items and self._health.probing:
            self._health.event_delivered()

    def _fail(self, items: list[BatchItem], failure: Failure) -> None:
        for item in items:
            item.failure = failure
        if failure.transient and self._policy.may_park:
            self._health.event_failed(failure, self._deadline)
        if items:
            self._settlement.failed(items)


def _lanes(items: list[BatchItem]) -> deque[list[BatchItem]]:
    """A lane holds the items of one key, in their order."""
    by_key: dict[str, list[BatchItem]] = {}
    for item in items:
        assert item.event is not None
        by_key.setdefault(item.event.key, []).append(item)
    return deque(by_key.values())


def _next(lanes: deque[list[BatchItem]]) -> list[BatchItem] | None:
    try:
        return lanes.popleft()
    except IndexError:
        return None
