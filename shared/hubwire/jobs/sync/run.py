"""One run of a sync, under a lease: claim it, publish, and record how it ended."""

import logging
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from uuid import uuid4

from hubwire.catalog.writer import WriteOptions
from hubwire.config.saved_sync import SavedSync
from hubwire.config.sync_file import Schedule, SyncFile
from hubwire.core.aspects import Stored, Write
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import HubwireError, PluginHungError, UnavailableError, describe
from hubwire.core.parallel import Worker
from hubwire.core.retry import retry
from hubwire.core.sync_run import NotReadyError
from hubwire.jobs import lease, schedule
from hubwire.jobs.lease import StoppedError
from hubwire.jobs.state import ActiveRun, RunTask
from hubwire.jobs.sync.attempt import RunningAttempt
from hubwire.jobs.sync.ownership import open_writer
from hubwire.jobs.sync.publishing import publish_source
from hubwire.jobs.sync.sources import build_source, checked_identity, datahub_client
from hubwire.jobs.sync.state import SyncState, SyncStores
from hubwire.plugins.binding import source_plugin
from hubwire.stores.base import State

log = logging.getLogger("hubwire")

COMPARE_EVERY = 86_400
GRACE = 60
"""Seconds beyond a run's own limit in which it can still record its end."""
START_WITHIN = 900
"""Seconds for a task to be placed, pull its image, fetch the layers and take its run over."""
_REPORT_EVERY = 2
_STOP_WITHIN = 5
_ASK_AGAIN_AFTER = 60
_MAX_MESSAGE = 4000


@dataclass(frozen=True)
class Ending:
    result: str
    """succeeded, failed, stopped or waiting."""
    message: str | None
    counts: dict[str, int]
    hung: bool = False


@dataclass(frozen=True)
class DryRun:
    show: Callable[[Write, Stored | None], None]
    """Is called in place of each write."""
    records: State
    """The real store, to read what earlier runs wrote. The run's own stores are a scratch copy."""


class LeasedRun:
    def __init__(
        self,
        file: SyncFile,
        stores: SyncStores,
        clock: Clock,
        seconds: float,
        *,
        on_progress: Callable[[dict[str, int]], None] | None = None,
        dry_run: DryRun | None = None,
        run_id: str | None = None,
    ) -> None:
        """`seconds` is how long the process can live. If that is infinite, the lease has a heartbeat."""
        self.id = run_id or f"hubwire-{uuid4().hex}"
        self._has_heartbeat = seconds == math.inf
        self._file = file
        self._stores = stores
        self._clock = clock
        self._seconds = min(seconds, file.schedule.limits.duration + GRACE)
        self._deadline = Deadline(self._seconds, clock)
        self._attempt = RunningAttempt(self.id, file.schedule.limits, self._deadline)
        self._on_progress = on_progress
        self._dry_run = dry_run
        self._full = True
        self._report_at = 0.0

    def claim(self, queued_id: str | None, *, for_task: bool = False) -> str | None:
        """Take the lease for a queued run, or for a manual one if there is no id. Return why not, if not."""
        now, file = self._clock.now(), self._file
        seconds = START_WITHIN if for_task else lease.TERM if self._has_heartbeat else self._seconds

        def edit(state: SyncState) -> None:
            if lease.held(state, self.id):
                # This is our own write, whose reply was lost.
                return
            queued = state.queued if state.queued and state.queued.id == queued_id else None
            if not lease.expire(state, now).adopt(file, now):
                raise StoppedError("it has just been edited or removed")
            if state.paused:
                raise StoppedError("it is paused")
            if state.running:
                raise StoppedError("another run of it is under way")
            if queued_id is not None and not queued:
                raise StoppedError("the message is a duplicate, or out of date")
            running = lease.acquire(state, self.id, now, seconds, manual=not queued or queued.manual)
            if queued and file.schedule.cron:
                running.due_at = queued.due_at
            if for_task:
                running.task = RunTask(arn=None)

        self._stores.register([file.name])
        return self._begin(edit)

    def take_over(self) -> str | None:
        """In a task, take over the run that was claimed for it. Return why not, if not."""
        worker = uuid4().hex

        def edit(state: SyncState) -> None:
            if not (running := lease.held(state, self.id)) or not running.task:
                raise StoppedError("its run ended before this task had started")
            if running.task.worker not in (None, worker):
                raise StoppedError("another task has its run")
            running.task.worker = worker
            lease.renew(state, self.id, self._clock.now())

        return self._begin(edit)

    def _begin(self, edit: Callable[[SyncState], None]) -> str | None:
        try:
            state = self._stores.change(self._file.name, edit)
        except StoppedError as reason:
            return str(reason)
        assert state.running is not None
        self._full = state.running.manual or self._clock.now() - (state.compared_at or 0) >= COMPARE_EVERY
        return None

    def execute(self) -> Ending:
        """Run the sync after `claim` or `take_over`. A failure is recorded and returned, not raised."""
        ending = Ending("stopped", "It was interrupted.", {})
        try:
            ending = self._outcome()
            if ending.message and isinstance(self._file, SavedSync):
                ending = replace(ending, message=self._file.reword(ending.message))
        finally:
            self._deadline.cut()
            self._record(ending)
        return ending

    def _outcome(self) -> Ending:
        result, error = "succeeded", None
        try:
            self._supervise()
        except NotReadyError as reason:
            result, error = "waiting", str(reason)
        except StoppedError as reason:
            result, error = "stopped", str(reason)
        except PluginHungError:
            return Ending("failed", str(self._attempt.too_long()), self._attempt.counts, hung=True)
        except HubwireError as reason:
            result, error = "failed", str(reason)
        except (Exception, SystemExit) as reason:  # noqa: BLE001 - a source's own fault, recorded as the cause
            result, error = "failed", f"{type(reason).__name__}: {describe(reason)}"
        for problem in self._attempt.problems:
            if problem not in (error or ""):
                log.error("%s", problem)
        message = error and self._file.variables.redactor(error)[:_MAX_MESSAGE]
        return Ending(result, message, self._attempt.counts)

    def _supervise(self) -> None:
        """Publish on another thread. This one sends heartbeats, and ends the run even if its source hangs."""
        done, deadline = threading.Event(), self._deadline
        raised: list[BaseException] = []
        interval = lease.HEARTBEAT if self._has_heartbeat else math.inf

        def publish() -> None:
            with deadline.in_force():
                self._publish()

        # A task may have been paused or edited while it was starting.
        self._ensure_wanted()
        Worker().start(publish, raised, done.set)
        try:
            while not self._clock.join(done, min(interval, max(deadline.to_finish(), 0))):
                if not self._has_heartbeat or deadline.to_finish() <= 0:
                    raise PluginHungError
                self._heartbeat()
        except StoppedError as reason:
            self._attempt.stop(str(reason))
            if not self._clock.join(done, _STOP_WITHIN):
                raise
        if raised:
            raise raised.pop()

    def _heartbeat(self) -> None:
        def edit(state: SyncState) -> None:
            lease.renew(state, self.id, self._clock.now()).counts = self._attempt.counts

        try:
            self._stores.change(self._file.name, edit)
            self._ensure_wanted()
        except UnavailableError as error:
            # The lease outlasts many heartbeats, and each write to DataHub checks it first.
            log.warning("The lease of %s could not be renewed: %s", self._file.name, error)

    def _publish(self) -> None:
        file, attempt, dry_run = self._file, self._attempt, self._dry_run
        identity = checked_identity(file, self._stores.read(file.name).identity or {})
        datahub = datahub_client(file)
        records = dry_run.records if dry_run else self._stores.state

        def save_identity(state: SyncState) -> None:
            state.identity = identity

        def before_write(_aspects: int) -> None:
            # Saved with the first write, so that a typo which never got as far can still be fixed.
            if not self._ensure_wanted().identity:
                self._stores.change(file.name, save_identity)

        source = build_source(file, attempt, dry_run=bool(dry_run), store=records)
        full = self._full or bool((plugin := source_plugin(file)) and plugin.spec.compares_all)
        succeeded = False
        try:
            attempt.call("DataHub", datahub.version)
            options = WriteOptions("backfill", bool(dry_run), on_write=self._count)
            writer = open_writer(file, self._stores, records, datahub, attempt, options, before_write)
            publish_source(source, writer, attempt, self._report, full=full)
            # The source may now commit its checkpoint, which only a run that is still wanted may do.
            before_write(0)
            succeeded = True
        finally:
            source.close(succeeded=succeeded)

    def _count(self, write: Write, stored: Stored | None) -> None:
        is_statistic = write.over is None and write.change_type == "UPSERT"
        self._attempt.count("statistics" if is_statistic else "changes")
        self._attempt.settle([write.urn])
        if self._dry_run:
            self._dry_run.show(write, stored)

    def _ensure_wanted(self) -> SyncState:
        state = self._stores.read(self._file.name)
        if not (running := lease.held(state, self.id)):
            raise StoppedError("Its lease ran out.")
        if running.paused:
            raise StoppedError("The sync was paused.")
        if state.fingerprint != self._file.fingerprint or self._file.has_changed():
            raise StoppedError("The sync was edited or removed.")
        if self._has_heartbeat and lease.is_lapsing(running, now := self._clock.now()):
            # The process was frozen, or its heartbeats failed. Only a conditional write proves the lease.
            self._stores.change(self._file.name, lambda latest: lease.renew(latest, self.id, now))
        return state

    def _report(self) -> None:
        counts = self._attempt.counts

        def edit(state: SyncState) -> None:
            if running := lease.held(state, self.id):
                running.counts = counts

        if self._on_progress:
            self._on_progress(counts)
        # A heartbeat stores the counts too.
        if not self._has_heartbeat and self._clock.monotonic() >= self._report_at:
            self._report_at = self._clock.monotonic() + _REPORT_EVERY
            self._stores.change(self._file.name, edit)

    def _record(self, ending: Ending) -> None:
        now, file = self._clock.now(), self._file

        def edit(state: SyncState) -> None:
            if not (running := lease.held(state, self.id)):
                return
            if ending.result == "waiting":
                state.running, state.waiting, state.next_at = None, ending.message, now + _ASK_AGAIN_AFTER
                return
            running.counts = ending.counts
            lease.release(state, ending.result, now, ending.message, file.schedule)
            if state.fingerprint != file.fingerprint:
                state.next_at = now
            elif ending.result == "succeeded":
                state.next_at = _next_run(file.schedule, running, now)
                state.compared_at = now if self._full else state.compared_at

        # A run that was requested during this one found the lease taken, and needs a new message.
        schedule.wake_worker(self._stores, self._change_with_retries(edit), now)

    def _change_with_retries(self, edit: Callable[[SyncState], None]) -> SyncState:
        """Outside a function, wait for the store as long as the lease lasts: the run may have taken hours."""

        def wait_or_raise(error: UnavailableError, attempt: int) -> None:
            if not self._has_heartbeat or attempt > lease.TERM // lease.HEARTBEAT:
                raise error
            log.warning("The result of %s could not be stored yet: %s", self._file.name, error)
            self._clock.sleep(lease.HEARTBEAT, threading.Event())

        return retry(lambda: self._stores.change(self._file.name, edit), UnavailableError, wait_or_raise)


def _next_run(timing: Schedule, success: ActiveRun, now: float) -> float | None:
    if timing.after:
        return None
    if not timing.cron:
        return timing.next_after(now)
    # A time that passed during the run is owed. The run's own is not, even if the queue's clock was ahead.
    return timing.next_after(max(success.started_at, success.due_at or 0))
