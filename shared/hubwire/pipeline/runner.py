"""Does Lambda's job for `hubwire run`: sets deadlines, retries failed batches and polls the retry queue."""

import math
import signal
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType

from hubwire.core.deadline import Deadline
from hubwire.core.errors import BatchFailedError, HubwireError, PipelineStoppedError, PluginHungError
from hubwire.core.outcome import Outcome, Report
from hubwire.core.record import Record
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.history import OutcomeHistory
from hubwire.pipeline.page_progress import PageProgress
from hubwire.pipeline.parked import FIRST_WAIT, retry_parked
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.sweeps import sweep_actions
from hubwire.stores.base import Queue, QueueMessage, State

_PATIENCE = 2
"""Seconds for which a run over files waits for the registry or a store: a person is watching."""
_WAKE_EVERY = 5
_RETRY_EVERY = 5
_SWEEP_EVERY = 1
_SAVE_HISTORY_EVERY = 10
_MAX_BATCH_BYTES = 6_000_000
"""Lambda's limit for the size of an event."""


@dataclass(kw_only=True)
class Runner:
    runtime: Runtime
    environment: Mapping[str, str]
    inbox: Callable[[str], Queue]
    saved_state: Callable[[], State]
    """What real runs have stored. A dry run, whose own stores are empty, may read it."""
    tell: Callable[[str], None]
    batch_size: int
    retry_batch_size: int
    dry_run: bool
    from_beginning: bool
    until_idle: float
    on_progress: Callable[[int, int | None], None] = lambda _done, _total: None
    """Hears how many entities a scan has been through, and how many there are."""
    history: OutcomeHistory | None = None

    def __post_init__(self) -> None:
        self.report = Report()
        self.timeout = self.runtime.plan.file.lambda_settings.timeout
        self.interrupted = False
        self._parked_earlier: Counter[Outcome] = Counter()
        self._sweep_at = self._retry_at = -math.inf
        self._deadline = Deadline(math.inf, self.runtime.clock)

    def interrupt(self, number: int, frame: FrameType | None) -> None:
        """Let running calls finish and save what has ended. A second signal ends the process at once."""
        self.interrupted = True
        self._deadline.cut()
        signal.signal(number, signal.SIG_DFL)

    def process_files(self, files: list[list[Record]]) -> None:
        records = [record for file in files for record in file]
        self.runtime.decoder.take_schemas(records)
        process_batch(self.runtime, records, self.new_deadline(math.inf, _PATIENCE), self.report)
        if self._wake_alerts():
            self.retry_due()

    def retry_all_parked(self) -> None:
        queue = self.runtime.stores.retry
        self.runtime.control.refuse_if_halted()
        self._wake_alerts()
        queue.make_all_due()
        tried: set[str] = set()
        # A message may be due again before the run ends. It is kept hidden so that the others are reached.
        held: dict[str, str] = {}
        try:
            while not self.interrupted and (messages := self._receive_parked()):
                fresh = [message for message in messages if message.id not in tried]
                again = {message.id: message.receipt for message in messages if message.id in tried}
                only_held = not fresh and again.keys() <= held.keys()
                held |= again
                if only_held:
                    break
                tried |= {message.id for message in fresh} - self._retry(fresh)
        finally:
            if held:
                queue.hide_many(dict.fromkeys(held.values(), FIRST_WAIT))
        self._count_parked()

    def read_source(self) -> None:
        self.runtime.versions.note()
        self.runtime.control.refuse_if_halted()
        self.runtime.plan.source.read(self)
        if not self.dry_run:
            self._count_parked()

    def save_history(self, every: float = 0) -> None:
        if self.history:
            self.history.save(self.report.counts - self._parked_earlier, every=every)

    def _count_parked(self) -> None:
        """Report all that are parked now, whichever run parked them."""
        counts, depth = self.report.counts, self.runtime.stores.retry.depth()
        self._parked_earlier[Outcome.PARKED] += depth - counts[Outcome.PARKED]
        counts[Outcome.PARKED] = depth

    def wait_for_actions(self) -> None:
        """Stay until the work that actions have started, such as an ingestion, has ended."""
        announced = False
        while not self.interrupted and sweep_actions(self.runtime):
            if not announced:
                self.tell("Waiting for the work that the actions have started. Ctrl-C ends the wait.")
                announced = True
            self.new_deadline(math.inf).sleep(_SWEEP_EVERY)

    def process_until_done(self, records: list[Record], progress: PageProgress | None = None) -> bool:
        """Retry a batch until it succeeds. Return False if the user ends the run first."""
        tracker = progress.of if progress else None
        while not self.interrupted:
            attempt = Report()
            try:
                process_batch(self.runtime, records, self.new_deadline(self.timeout), attempt, tracker)
            except BatchFailedError as error:
                # The next try meets the filtered and ignored records again, and counts them then.
                del attempt.counts[Outcome.FILTERED], attempt.counts[Outcome.IGNORED]
                if isinstance(error, PipelineStoppedError | PluginHungError):
                    raise
                if not self.interrupted:
                    self.tell(f"The batch will be tried again. {error}")
            else:
                return True
            finally:
                self.report.add(attempt)
        return False

    def retry_due(self) -> bool:
        """Try a batch of the parked events that are due. Return False if there was none."""
        self._wake_alerts(every=_WAKE_EVERY)
        self._sweep()
        self.save_history(_SAVE_HISTORY_EVERY)
        messages = self._receive_parked()
        self._retry(messages)
        return bool(messages)

    def retry_between_polls(self) -> None:
        """Call `retry_due`, unless it found nothing in the last few seconds."""
        now = self.runtime.clock.monotonic()
        if now >= self._retry_at and not self.dry_run and not self.retry_due():
            self._retry_at = now + _RETRY_EVERY

    def _sweep(self) -> None:
        if (now := self.runtime.clock.monotonic()) >= self._sweep_at:
            self._sweep_at = now + _SWEEP_EVERY
            try:
                sweep_actions(self.runtime)
            except HubwireError as error:
                self.tell(self.runtime.redactor(f"{error} That will be tried again."))

    def _wake_alerts(self, every: float = 0) -> int:
        """Queue the changes whose `for` or `repeat` is due, and return their number."""
        alerts = self.runtime.alerts
        return alerts.wake(every=every) if alerts and not self.dry_run else 0

    def _receive_parked(self) -> list[QueueMessage]:
        limit, size = self.retry_batch_size, 0
        messages: list[QueueMessage] = []
        while len(messages) < limit and size < _MAX_BATCH_BYTES and not self.interrupted:
            if not (more := self.runtime.stores.retry.receive(6 * self.timeout)):
                break
            messages += more
            size += sum(len(message.body) for message in more)
        return messages

    def _retry(self, messages: list[QueueMessage]) -> set[str]:
        """Return the ids of the messages that have ended."""
        if not messages:
            return set()
        attempt = Report()
        try:
            return retry_parked(self.runtime, messages, self.new_deadline(self.timeout, _PATIENCE), attempt)
        finally:
            del attempt.counts[Outcome.PARKED]
            self.report.add(attempt)

    def new_deadline(self, seconds: float, patience: float = math.inf) -> Deadline:
        self._deadline = Deadline(seconds, self.runtime.clock, patience=patience)
        if self.interrupted:
            self._deadline.cut()
        return self._deadline
