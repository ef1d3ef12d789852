"""Takes decoded events through the plugins: in order within a key, keys side by side, with retries."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from hubwire.model.deadline import Deadline
from hubwire.model.errors import PermanentError
from hubwire.model.event import CLOUD_EVENT
from hubwire.model.outcome import Failure, Outcome
from hubwire.model.redaction import Redactor
from hubwire.pipeline.item import Item, failure_of
from hubwire.pipeline.pacing import Pacer, backoff
from hubwire.pipeline.receipts import Receipts
from hubwire.pipeline.steps import StepError, Steps
from hubwire.pipeline.threads import side_by_side

log = logging.getLogger("hubwire")

DOWN_AFTER = 5
"""Events in a row that use up their retries, after which the destination is plainly down."""
LONGEST_WAIT = 300
"""A longer Retry-After is spent in the retry queue."""


@dataclass(frozen=True)
class Policy:
    transient_retries: int | None
    """None leaves it to the action."""
    other_retries: int
    concurrency: int | None
    may_park: bool
    pacer: Pacer
    redactor: Redactor
    one_by_one: bool = False
    """End each event, flush included, before the next begins."""


class Settlement(Protocol):
    def ended(self, item: Item, outcome: Outcome) -> None: ...

    def failed(self, items: list[Item]) -> None:
        """Put items that have a failure somewhere safe before returning, or raise."""


class _NoTimeError(Exception):
    """The item is left as it is, for the next try of the batch."""


class Delivery:
    """One pass over some items. Those that it does not reach are left without an outcome."""

    def __init__(
        self, steps: Steps, policy: Policy, receipts: Receipts, deadline: Deadline, settlement: Settlement
    ) -> None:
        self._steps = steps
        self._policy = policy
        self._receipts = receipts
        self._deadline = deadline
        self._settlement = settlement
        self._held: dict[Item, bool] = {}
        """Items that end with the flush, and whether each is confirmed by it alone."""
        self._begun: set[str] = set()
        self._halted = False
        self._longest_try = 0.0
        self._failed_in_a_row = 0
        self._outage: Failure | None = None

    def run(self, items: list[Item]) -> None:
        self._steps.services.acknowledged.clear()
        self._prefetch(items)
        concurrency = 1 if self._policy.one_by_one else self._policy.concurrency or self._steps.concurrency
        lanes = _lanes(items) if concurrency > 1 else deque([items])
        try:
            side_by_side(lambda: self._work(lanes), min(concurrency, len(lanes)))
        except Exception:
            self._flush()
            raise
        self._flush()
        if self._outage:
            message = f"Not tried, because the destination is down. {self._outage.message}"
            rest = [item for item in items if item.outcome is None and item.failure is None]
            self._fail(rest, replace(self._outage, message=message, attempts=0))

    def _prefetch(self, items: list[Item]) -> None:
        try:
            self._steps.prefetch([item.event for item in items if item.event])
        except StepError as error:
            log.warning("Reading for the whole batch failed, so each event reads for itself. %s", error.cause)

    def _work(self, lanes: deque[list[Item]]) -> None:
        try:
            while lane := _next(lanes):
                for item in lane:
                    # Judging by the longest try so far keeps a slow action from being cut off, and repeated.
                    if self._halted or self._outage or self._deadline.to_start() <= self._longest_try:
                        return
                    if _is_cloud_event(item) and self._is_repeat(item):
                        self._settlement.ended(item, Outcome.IGNORED)
                    elif self._steps.send_once and self._receipts.exists(item.id):
                        self._settlement.ended(item, Outcome.DELIVERED)
                    else:
                        self._deliver(item)
        except _NoTimeError:
            self._halted = True
        except BaseException:
            self._halted = True
            raise

    def _is_repeat(self, item: Item) -> bool:
        in_this_batch = item.id in self._begun
        self._begun.add(item.id)
        return in_this_batch or self._receipts.exists(item.id)

    def _deliver(self, item: Item) -> None:
        if failure := self._retrying(item, lambda _: self._hand_over(item)):
            self._fail([item], failure)
        elif self._policy.one_by_one:
            self._flush()

    def _hand_over(self, item: Item) -> None:
        assert item.event is not None
        event = self._steps.prepare(item.event)
        if isinstance(event, Outcome):
            self._settlement.ended(item, event)
            return
        clock = self._deadline.clock
        if not self._policy.pacer.wait(self._deadline):
            raise _NoTimeError
        began = clock.monotonic()
        try:
            confirmed = self._steps.act(event)
        finally:
            self._longest_try = max(self._longest_try, clock.monotonic() - began)
        self._failed_in_a_row = 0
        if confirmed and not self._steps.batches:
            self._delivered([item])
        else:
            self._held[item] = confirmed

    def _retrying(self, item: Item, attempt: Callable[[int], None]) -> Failure | None:
        """Make attempts until one works. Return the last one's failure if none does."""
        number, own = 0, self._steps.retries
        transient_retries = (
            own.count if self._policy.transient_retries is None else self._policy.transient_retries
        )
        while True:
            number += 1
            try:
                attempt(number)
                return None
            except StepError as error:
                failure = failure_of(error.stage, error.cause, self._policy.redactor, number)
                retries = transient_retries if failure.transient else self._policy.other_retries
                if number > retries or isinstance(error.cause, PermanentError):
                    return failure
            wait = max(backoff(number, own.first_wait, own.longest_wait), failure.retry_after or 0)
            fits = wait < min(self._deadline.to_start() - self._longest_try, LONGEST_WAIT)
            if self._policy.may_park and (self._outage or not fits):
                return replace(failure, transient=True)
            if self._halted or not fits:
                raise _NoTimeError
            item.log(logging.INFO, f"is tried again in {wait:.1f} s", failure)
            if failure.retry_after:
                self._policy.pacer.hold(self._deadline, failure.retry_after)
            self._deadline.sleep(wait)
            if self._halted or self._deadline.is_cut:
                raise _NoTimeError

    def _flush(self) -> None:
        """End what the action has been holding."""
        items = list(self._held)
        if not items:
            return
        try:
            failure = self._retrying(items[0], lambda number: self._flush_once(items, again=number > 1))
            if failure and not failure.transient and len(items) > 1:
                self._flush_singly(items)
            elif failure:
                self._fail([item for item in items if item.outcome is None], failure)
        except _NoTimeError:
            self._halted = True
        finally:
            # The action forgets what it failed to flush, so a later flush says nothing about these.
            self._held = {}

    def _flush_once(self, items: list[Item], *, again: bool) -> None:
        """Only the action knows what a failed flush left unsent, so a retry hands everything over again."""
        if again:
            self._held = {}
            for item in items:
                if item.outcome is None:
                    self._hand_over(item)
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

    def _flush_singly(self, items: list[Item]) -> None:
        """One event that the destination refuses must not take its neighbours to the dead letters."""
        for item in [one for one in items if one.outcome is None]:
            if self._deadline.to_start() <= self._longest_try:
                return
            if failure := self._retrying(item, lambda _, one=item: self._flush_once([one], again=True)):  # type: ignore[misc]
                self._fail([item], failure)

    def _delivered(self, items: list[Item]) -> None:
        for item in items:
            self._settlement.ended(item, Outcome.DELIVERED)
        if once := [item.id for item in items if self._steps.send_once or _is_cloud_event(item)]:
            self._receipts.leave(once)

    def _fail(self, items: list[Item], failure: Failure) -> None:
        for item in items:
            item.failure = failure
        if failure.transient and self._policy.may_park and not self._outage:
            self._failed_in_a_row += 1
            told_to_go = (failure.retry_after or 0) >= min(self._deadline.to_start(), LONGEST_WAIT) > 0
            if told_to_go or self._failed_in_a_row >= DOWN_AFTER:
                self._outage = failure
        if items:
            self._settlement.failed(items)


def _is_cloud_event(item: Item) -> bool:
    """Its sender may repeat it at any time, so it always leaves a receipt."""
    return item.event is not None and item.event.event_type == CLOUD_EVENT


def _lanes(items: list[Item]) -> deque[list[Item]]:
    by_key: dict[str, list[Item]] = {}
    for item in items:
        assert item.event is not None
        by_key.setdefault(item.event.key, []).append(item)
    return deque(by_key.values())


def _next(lanes: deque[list[Item]]) -> list[Item] | None:
    try:
        return lanes.popleft()
    except IndexError:
        return None
