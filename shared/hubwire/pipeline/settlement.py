"""Stage 4 of a batch: records each outcome, and parks, dead-letters or stops at the items that failed."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from hubwire.core.deadline import Deadline
from hubwire.core.errors import PipelineStoppedError, UnavailableError
from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Failure, Outcome, Report
from hubwire.core.record import place_of
from hubwire.pipeline.control import Marks, Skips
from hubwire.pipeline.item import BatchItem, overall_outcome
from hubwire.pipeline.progress import Tracker
from hubwire.pipeline.runtime import Runtime

log = logging.getLogger("hubwire")

SAVE_EVERY = 5
"""Seconds of work that a killed process may repeat."""
_NOT_SAVED = "Progress was not saved, so some records may be repeated."


class BlockedError(Exception):
    """Under THROW, a record has failed and nothing more may be delivered."""


class BatchSettlement:
    def __init__(self, runtime: Runtime, progress: Tracker, deadline: Deadline, report: Report) -> None:
        self._runtime = runtime
        self._progress = progress
        self._deadline = deadline
        self._report = report
        self._may_park = runtime.policy.may_park
        self._items: list[BatchItem] = []
        self._save_every: float = SAVE_EVERY
        self._save_at = deadline.clock.monotonic() + SAVE_EVERY
        self._advanced: deque[BatchItem] = deque()
        """The record of each delivery that has ended since `end_records` last ran."""
        self._ending = threading.Lock()
        self.skips: Skips = {}
        self.blocker: BatchItem | None = None
        """Under THROW, the first item that failed."""

    @property
    def _letters(self) -> "LetterWriter":
        # Not kept: it refers back to this object, and the cycle would keep the batch in memory.
        return LetterWriter(self._runtime, self._deadline, self.ended)

    def expect(self, items: list[BatchItem], skips: Skips, *, save_each: bool) -> None:
        """Take the items that no earlier try ended. Saving after each shows which one kills the process."""
        self._items, self.skips = items, skips
        if save_each:
            self._save_every = self._save_at = 0

    def open_items(self) -> list[BatchItem]:
        return [item for item in self._items if item.outcome is None]

    def ready_items(self) -> list[BatchItem]:
        """The open items that come before the first one that has failed or is not screened yet."""
        items = self.open_items()
        unready = [item for item in items if item.failure or not item.event]
        return items[: items.index(unready[0])] if unready else items

    def ended(self, item: BatchItem, outcome: Outcome) -> None:
        item.outcome = outcome
        if item.parent:
            self._advanced.append(item.parent)
        else:
            self._progress.note(item)
        if (now := self._deadline.clock.monotonic()) >= self._save_at:
            self._save_at = now + self._save_every
            self.save()

    def failed(self, items: list[BatchItem]) -> None:
        if not self._may_park:
            self.blocker = self.blocker or items[0]
            raise BlockedError
        self._letters.park_or_dead_letter(items)

    def end_records(self) -> None:
        """End each record whose deliveries have all ended, and note how far the others have come."""
        with self._ending:
            for item in dict.fromkeys(self._advanced.popleft() for _ in range(len(self._advanced))):
                if item.outcome:
                    continue
                deliveries = item.deliveries or []
                if unfinished := {delivery.action for delivery in deliveries if not delivery.outcome}:
                    whole = self._same_on_each_try() - unfinished
                    item.finished = (item.finished or frozenset()).union(
                        whole, (done.id for done in deliveries if done.outcome and done.action not in whole)
                    )
                else:
                    item.outcome = overall_outcome(deliveries)
                self._progress.note(item)

    def _same_on_each_try(self) -> set[str]:
        """The actions that can be noted as finished by name, and not by each delivery's id.

        A policy reads the entity anew for each try, so the next may bring another change of its alert.
        """
        actions, alerts = self._runtime.actions, self._runtime.alerts
        policy = alerts.policy if alerts else None
        return {name for name in actions if not (policy and policy.hears_changes(name))}

    def dead_letter_skipped(self, items: list[BatchItem] | None = None) -> None:
        """Among some deliveries, or else among the open records."""
        if self.skips:
            candidates = self.open_items() if items is None else items
            skipped = [item for item in candidates if (item.id, item.action) in self.skips]
            for item in skipped:
                item.failure = self.skips[item.id, item.action]
            self._letters.dead_letter(skipped)

    def store_undeliverable(self) -> None:
        """Park or dead-letter the items that failed before delivery. Under THROW they wait for their turn."""
        self.dead_letter_skipped()
        if self._may_park and (failed := [item for item in self.open_items() if item.failure]):
            self.failed(failed)
            if self.open_items():
                # Otherwise a crash in what follows would store them again.
                self.save()

    def release_window(self) -> None:
        """Free the events that have ended, before more are decoded."""
        for item in self._items:
            if item.outcome:
                item.release()
        self.save()

    def block_if_next_failed(self) -> None:
        if not self._may_park and (left := self.open_items()) and left[0].failure:
            self.failed(left[:1])

    def stop_if_blocked(self) -> None:
        if (item := self.blocker) and item.failure:
            item.log(logging.ERROR, "stops the pipeline", item.failure)
            now = self._deadline.clock.now()
            marks = self._runtime.control.stop_at(
                item.id, place_of(item.record), item.failure, now, item.action
            )
            # Only now: a process that died before the stop was stored would start the count again.
            self.save(forget_tries=True)
            self.raise_if_halted(marks)

    def raise_if_halted(self, marks: Marks) -> None:
        self._report.stopped = marks.stopped is not None
        if marks.why_halted:
            raise PipelineStoppedError(f"{self._runtime.name} was {marks.why_halted}")

    def save(self, *, forget_tries: bool = False) -> None:
        self.end_records()
        with logging_outage(_NOT_SAVED):
            self._progress.save(forget_tries=forget_tries)

    def finish(self) -> None:
        with logging_outage(_NOT_SAVED):
            self._progress.finish()


class LetterWriter:
    """Stores the items that have a failure, and reports each to `ended`."""

    def __init__(
        self,
        runtime: Runtime,
        deadline: Deadline,
        ended: Callable[[BatchItem, Outcome], None],
        letter_of: Callable[[BatchItem], FailedRecord] | None = None,
    ) -> None:
        self._letter_of = letter_of or runtime.failed_record
        self._runtime = runtime
        self._deadline = deadline
        self._ended = ended

    def park_or_dead_letter(self, items: list[BatchItem], least_delay: float = 10) -> None:
        store = self._runtime.failure_store
        transient = [item for item in items if item.failure and item.failure.transient]
        delay = max((item.failure.retry_after or 0 for item in transient if item.failure), default=0)
        self._store(transient, lambda records: store.park(records, max(delay, least_delay)), Outcome.PARKED)
        self.dead_letter([item for item in items if not item.outcome])
        for item in transient:
            if item.failure:
                self._runtime.parked_causes.note(item.failure, item.own_action)

    def dead_letter(self, items: list[BatchItem]) -> None:
        self._store(items, self._runtime.failure_store.dead_letter, Outcome.DEAD_LETTERED)

    def _store(
        self,
        items: list[BatchItem],
        send: Callable[[Iterable[FailedRecord]], Iterator[FailedRecord]],
        outcome: Outcome,
    ) -> None:
        """End each item as soon as its record is stored."""
        waiting: dict[int, tuple[BatchItem, FailedRecord]] = {}

        def failed_records() -> Iterator[FailedRecord]:
            for item in items:
                # A call to the action may last until `to_call`. Half of the time after that is for this.
                if self._deadline.to_call() + self._deadline.to_finish() <= 0:
                    raise UnavailableError("Time ran out while letters were being stored.")
                record = self._letter_of(item)
                waiting[id(record)] = item, record
                yield record

        stored: list[tuple[BatchItem, Failure]] = []
        try:
            for record in send(failed_records()):
                stored.append((waiting.pop(id(record))[0], record.failure))
                self._ended(stored[-1][0], outcome)
        finally:
            # Logging comes last, so that a fault in it cannot cause a stored record to be sent again.
            level = logging.WARNING if outcome is Outcome.PARKED else logging.ERROR
            for item, failure in stored:
                item.log(level, f"is {outcome.replace('_', '-')}", failure)


@contextmanager
def logging_outage(consequence: str) -> Iterator[None]:
    """Log the failure of a write that loses no record, and carry on."""
    try:
        yield
    except UnavailableError as error:
        log.error("%s %s", consequence, error)
