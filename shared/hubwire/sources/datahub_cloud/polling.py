"""Polls a pipeline's topics in turn: for a minute in Lambda, or until the user ends `hubwire run`."""

import logging
import math
from collections.abc import Callable
from functools import partial

from hubwire.clients.events_api import EventsApi
from hubwire.config.datahub_cloud_source import DataHubCloudSource
from hubwire.config.pipeline_file import SOURCE
from hubwire.core.errors import TransientError, UnavailableError
from hubwire.core.record import Record
from hubwire.core.retry import RetryPolicy
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.batching import batch_size, batching_window
from hubwire.pipeline.page_progress import PageProgress, ProcessPage
from hubwire.pipeline.runner import Runner
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.source import PollRequest, PollResult
from hubwire.plugins.services import PluginServices
from hubwire.sources.datahub_cloud.position import Positions
from hubwire.sources.datahub_cloud.reader import TopicReader

log = logging.getLogger("hubwire")

_PAUSE = 1
"""The least number of seconds between two looks at a quiet topic."""
_BACKOFF = RetryPolicy()
_LOCAL_TRIES = 15
_FIRST_CONTACT_TRIES = 3
"""A DataHub that has never answered is more likely a wrong address than an outage."""


class _Poller:
    def __init__(self, runtime: Runtime, topics: list[str], *, earliest: bool, local: bool) -> None:
        file, size = runtime.plan.file, batch_size(runtime.plan)
        self.settings = file.reader.read(SOURCE, DataHubCloudSource)
        self.readers = [TopicReader(runtime, topic, size) for topic in topics]
        self._runtime = runtime
        self._services = PluginServices(file)
        self._earliest = earliest or file.lambda_settings.starting_position == "TRIM_HORIZON"
        self._local = local
        self._busy_at = runtime.clock.monotonic()

    @property
    def has_more(self) -> bool:
        return any(reader.has_more for reader in self.readers)

    def poll_each(self, process: ProcessPage, may_go_on: Callable[[], bool]) -> None:
        """Read one page of each topic."""
        self._runtime.control.refuse_if_halted()
        api = EventsApi(self._services.datahub_client())
        for reader in (reader for reader in self.readers if not reader.is_open):
            start = partial(self._start, api, reader.topic)
            reader.open(start, reset=self.settings.reset_offsets, reset_again=self._local)
        for reader in self.readers:
            if reader.read_page(api, process):
                self._busy_at = self._runtime.clock.monotonic()
            if not may_go_on():
                break

    def idle_left(self, limit: float = math.inf) -> float:
        """Seconds until the topics have been quiet for `limit`, or for the file's idle timeout."""
        if self.settings.kill_after_idle_timeout:
            limit = min(limit, self.settings.idle_timeout_duration_seconds)
        return math.inf if self.has_more else self._busy_at + limit - self._runtime.clock.monotonic()

    def _start(self, api: EventsApi, topic: str) -> str:
        days = self.settings.lookback_days
        return api.oldest(topic) if self._earliest and not days else api.start(topic, days or None)


def poll_scheduled(request: PollRequest, topics: list[str]) -> PollResult:
    runtime, deadline, report, until = request
    clock, started_at, window = runtime.clock, runtime.clock.now(), batching_window(runtime.plan)
    # Slow pages may leave time for one topic only, so each minute another goes first.
    first = int(started_at // 60) % len(topics)
    poller = _Poller(runtime, topics[first:] + topics[:first], earliest=False, local=False)
    slowest_page, failures, succeeded = 0.0, 0, False

    def process(records: list[Record], progress: PageProgress) -> bool:
        nonlocal slowest_page
        began, oldest = clock.monotonic(), report.oldest_timestamp
        try:
            process_batch(runtime, records, deadline, report, progress.of)
        finally:
            report.oldest_timestamp = min(filter(None, (oldest, report.oldest_timestamp)), default=None)
        slowest_page = max(slowest_page, clock.monotonic() - began)
        return True

    def time_left() -> float:
        return min(until - clock.monotonic(), deadline.to_start() - slowest_page)

    while True:
        try:
            poller.poll_each(process, lambda: time_left() > 0)
        except (TransientError, UnavailableError) as error:
            wait = _wait_after(error, failures := failures + 1)
            if wait >= time_left() and not succeeded:
                raise
            log.warning("%s Polling again in %.1f s.", error, wait)
        else:
            failures, succeeded = 0, True
            wait = 0 if poller.has_more else max(window, _PAUSE)
            if poller.idle_left() < wait:
                break
        if wait >= time_left():
            break
        deadline.sleep(wait)
    lags = [reader.lag for reader in poller.readers if reader.lag is not None]
    # A window of several minutes, such as a digest's, spans several calls of the schedule.
    rests = not (failures or poller.has_more)
    return PollResult(sum(lags) if lags else None, started_at + window if rests else None)


def poll_locally(runner: Runner, topics: list[str]) -> None:
    runtime = runner.runtime
    for topic in topics if runner.dry_run else []:
        if position := Positions(runner.saved_state(), runtime.name).get(topic):
            Positions(runtime.consumer_state, runtime.name).set(topic, position)
    poller = _Poller(runtime, topics, earliest=runner.from_beginning, local=True)
    runner.tell(f"{runtime.name}: polling {', '.join(topics)}.")
    failures, answered = 0, False
    while not runner.interrupted:
        try:
            poller.poll_each(runner.process_until_done, lambda: not runner.interrupted)
        except (TransientError, UnavailableError) as error:
            wait = _wait_after(error, failures := failures + 1)
            is_patient = poller.settings.infinite_retry or error.http_status == 429
            if failures >= (_LOCAL_TRIES if answered else _FIRST_CONTACT_TRIES) and not is_patient:
                raise
            runner.tell(runtime.redactor(f"{error} Polling again in {wait:.1f} s."))
        else:
            failures, answered = 0, True
            if (idle_left := poller.idle_left(runner.until_idle)) <= 0:
                return
            wait = 0 if poller.has_more else min(_PAUSE, idle_left)
        runner.retry_between_polls()
        runner.new_deadline(math.inf).sleep(wait)


def _wait_after(error: TransientError | UnavailableError, failures: int) -> float:
    """Seconds until the next try. Raises for a refused token or a missing privilege, which need a person."""
    if error.http_status in (401, 403):
        raise error
    return _BACKOFF.backoff(failures, error.retry_after if isinstance(error, TransientError) else None)
