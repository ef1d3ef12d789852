"""One Kafka batch, from its records to a known end for each of them."""

import gc
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile

from hubwire.model.deadline import Deadline
from hubwire.model.errors import BatchFailedError, ConfigError, PipelineStoppedError, UnavailableError
from hubwire.model.letter import Letter
from hubwire.model.outcome import Failure, Outcome, Report
from hubwire.model.record import Record
from hubwire.pipeline.control import Marks
from hubwire.pipeline.delivery import Delivery
from hubwire.pipeline.item import Item
from hubwire.pipeline.pacing import persist
from hubwire.pipeline.progress import Progress, Tracker
from hubwire.pipeline.runtime import Runtime

log = logging.getLogger("hubwire")

LAST_TRY = 4
"""The try that gives up, if those before it ended nothing."""
SAVE_EVERY = 5
"""Seconds of work that a killed process may repeat."""

_NO_HEADWAY = Failure(
    "batch",
    "NoProgress",
    f"{LAST_TRY - 1} tries in a row ended no record: a plugin hangs or kills the process, or something that "
    "the function needs is out of reach. Its log has each try's error.",
    LAST_TRY - 1,
    transient=True,
)


def process_batch(
    runtime: Runtime,
    records: list[Record],
    deadline: Deadline,
    report: Report,
    tracker: Callable[[list[Record], list[Item]], Tracker] | None = None,
) -> None:
    """Return only if every record has ended. Otherwise save what has, and raise."""
    report.oldest_timestamp = min(filter(None, [one.get("timestamp") for one in records]), default=None)
    with deadline.in_force(), _collector_paused():
        items = runtime.screener.screen(records, report)
    track = tracker or partial(Progress, runtime.consumer_state, runtime.name)
    try:
        if items:
            _Batch(runtime, track(records, items), deadline, report).run()
    finally:
        report.counts.update(Counter(item.outcome for item in items if item.outcome))
        if runtime.trail:
            runtime.trail.show(items)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes many containers and no cycles, so the collector would only walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _InTheWayError(Exception):
    """Under THROW, a record has failed."""


class _Batch:
    def __init__(self, runtime: Runtime, progress: Tracker, deadline: Deadline, report: Report) -> None:
        self._runtime = runtime
        self._deadline = deadline
        self._report = report
        self._policy = runtime.policy
        self._throws = not runtime.policy.may_park
        self._progress = progress
        self._items: list[Item] | None = None
        """Those that no earlier try ended, once that is known."""
        self._skipped: list[Item] = []
        self._in_the_way: Item | None = None
        self._save_every: float = SAVE_EVERY
        self._save_at = deadline.clock.monotonic() + SAVE_EVERY

    def run(self) -> None:
        try:
            self._runtime.lead.run(lambda: persist(self._deadline, self._advance), self._deadline)
        except (UnavailableError, ConfigError) as error:
            # Under THROW an outage is waited out; only a plugin's fault counts toward a stop.
            self._tidy(lambda: self._progress.save(forget_tries=self._throws))
            if isinstance(error, ConfigError):
                raise
            raise BatchFailedError(str(error)) from error
        except Exception:
            self._tidy(self._progress.save)
            raise
        if left := self._open():
            self._tidy(self._progress.save)
            raise BatchFailedError(f"Time is nearly up, with {len(left)} records left for the next try.")
        self._tidy(self._progress.finish)

    def ended(self, item: Item, outcome: Outcome) -> None:
        item.outcome = outcome
        self._progress.note(item)
        if (now := self._deadline.clock.monotonic()) >= self._save_at:
            self._save_at = now + self._save_every
            self._tidy(self._progress.save)

    def failed(self, items: list[Item]) -> None:
        if self._throws:
            self._in_the_way = self._in_the_way or items[0]
            raise _InTheWayError
        mailbox = self._runtime.mailbox
        passing = [item for item in items if item.failure and item.failure.transient]
        delay = max((item.failure.retry_after or 0 for item in passing if item.failure), default=0)
        self._post(passing, lambda letters: mailbox.park(letters, max(delay, 10)), Outcome.PARKED)
        self._post([item for item in items if item.outcome is None], mailbox.bury, Outcome.DEAD_LETTERED)

    def _advance(self) -> None:
        """Carry on from wherever an outage interrupted the last call."""
        if self._items is None:
            self._begin()
        self._post(
            [one for one in self._skipped if not one.outcome],
            self._runtime.mailbox.bury,
            Outcome.DEAD_LETTERED,
        )
        if self._in_the_way is None:
            try:
                self._deliver()
            except _InTheWayError:
                assert self._in_the_way is not None
        self._runtime.receipts.catch_up()
        if self._in_the_way:
            self._progress.save(forget_tries=True)
            self._in_the_way.log(logging.ERROR, "stops the pipeline", self._in_the_way.failure or _NO_HEADWAY)
            raise self._halted(self._runtime.control.stop(self._in_the_way, self._deadline.clock.now()))

    def _begin(self) -> None:
        marks = self._runtime.control.read()
        self._report.stopped = marks.stopped is not None
        if marks.why_halted:
            raise self._halted(marks)
        self._items = self._progress.begin()
        skips = {mark["id"]: mark for mark in marks.skips}
        for item in self._items:
            if mark := skips.get(item.id):
                item.failure = Failure(
                    mark["stage"], mark["error"]["type"], mark["error"]["message"], mark["attempts"]
                )
                self._skipped.append(item)
            elif (tries := self._progress.tries(item)) >= LAST_TRY:
                item.failure = item.failure or _NO_HEADWAY
            elif tries > 1:
                # The last try may have been killed. Saving after each record shows which one does it.
                self._save_every = self._save_at = 0
                # A stop has to name that very record, or `resume --skip` would skip an innocent one.
                self._policy = replace(self._policy, one_by_one=self._throws)

    def _deliver(self) -> None:
        if not self._throws:
            self.failed([item for item in self._open() if item.failure])
        for item, outcome in self._runtime.screener.decide(
            filter(lambda one: one.undecided, self._runnable())
        ):
            self.ended(item, outcome)
        if not self._throws:
            self.failed([item for item in self._open() if item.failure])
        if runnable := self._runnable():
            runtime = self._runtime
            Delivery(runtime.steps(), self._policy, runtime.receipts, self._deadline, self).run(runnable)
        if self._throws and (left := self._open()) and left[0].failure:
            self.failed(left[:1])

    def _open(self) -> list[Item]:
        return [item for item in self._items or [] if item.outcome is None]

    def _runnable(self) -> list[Item]:
        """The open items up to the first that has failed: nothing may overtake that one."""
        return list(takewhile(lambda item: item.failure is None, self._open()))

    def _post(
        self, items: list[Item], send: Callable[[Iterable[Letter]], Iterator[Letter]], outcome: Outcome
    ) -> None:
        """End each item as soon as its letter is safe."""
        waiting: dict[int, tuple[Item, Letter]] = {}

        def letters() -> Iterator[Letter]:
            for item in items:
                if self._deadline.to_call() <= 0:
                    raise UnavailableError("Time ran out while letters were being stored.")
                letter = self._runtime.letter(item)
                waiting[id(letter)] = item, letter
                yield letter

        for letter in send(letters()):
            item, _ = waiting.pop(id(letter))
            level = logging.WARNING if outcome is Outcome.PARKED else logging.ERROR
            item.log(level, f"is {outcome.replace('_', '-')}", letter.failure)
            self.ended(item, outcome)

    def _halted(self, marks: Marks) -> PipelineStoppedError:
        self._report.stopped = marks.stopped is not None
        return PipelineStoppedError(f"{self._runtime.name} was {marks.why_halted}")

    def _tidy(self, write: Callable[[], None]) -> None:
        """Progress only saves repeats, so failing to write it changes no record's end."""
        try:
            write()
        except UnavailableError as error:
            log.error("Progress was not saved, so some records may be repeated. %s", error)
