"""One run's limits, retries, counts and problems."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

from hubwire.config.sync_file import RunLimits
from hubwire.core.deadline import Deadline
from hubwire.core.errors import TransientError
from hubwire.core.retry import RetryPolicy
from hubwire.core.sync_run import SyncError
from hubwire.jobs.lease import StoppedError

log = logging.getLogger("hubwire")

T = TypeVar("T")

RETRIES = 3
_PROBLEMS_KEPT = 1000
_DATAHUB_CREDENTIALS = "its `token`, and that it may edit metadata"


class RunningAttempt:
    def __init__(self, run_id: str, limits: RunLimits, deadline: Deadline, retries: int = RETRIES) -> None:
        self._retry_policy = RetryPolicy(retries)
        self.id = run_id
        self.max_tables = limits.tables
        self.problems: list[str] = []
        """The first ones. Later ones go straight to the log, since every entity may have one."""
        self.problem_count = 0
        self.problem_setting: str | None = None
        """The first field that a problem has named."""
        self._limits = limits
        self._deadline = deadline
        self._ends_at = deadline.clock.monotonic() + limits.duration
        self._counts: Counter[str] = Counter()
        self._unpublished: dict[str, int] = {}
        """The number of columns of each table that has been read, and is on its way to DataHub."""
        self._lock = threading.Lock()
        self._stopped_because: str | None = None

    @property
    def counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    def now(self) -> float:
        return self._deadline.clock.now()

    def count(self, name: str, more: int = 1) -> None:
        with self._lock:
            self._counts[name] += more

    def count_table(self, urn: str, columns: int) -> None:
        with self._lock:
            self._unpublished[urn] = columns

    def settle(self, urns: Iterable[str] | None = None, *, published: bool = True) -> None:
        """Count these entities' pending tables, or drop them if not `published`. By default, all."""
        with self._lock:
            for urn in list(self._unpublished) if urns is None else urns:
                if (columns := self._unpublished.pop(urn, None)) is not None and published:
                    self._counts.update(tables=1, columns=columns)

    def admits(self, table: str, fields: int) -> bool:
        if fields <= self._limits.fields:
            return True
        size = f"{fields:,} fields, and the limit is {self._limits.fields:,}"
        self.problem(f"{table} has {size}. Exclude it, or raise limits.fields.")
        return False

    def problem(self, message: str, setting: str | None = None) -> None:
        with self._lock:
            self.problem_setting = self.problem_setting or setting
            self.problem_count += 1
            if self.problem_count <= _PROBLEMS_KEPT:
                self.problems.append(message)
                return
        log.error("%s", message)

    def stop(self, reason: str) -> None:
        """From another thread: make `time_left` raise StoppedError, and wake whatever sleeps."""
        self._stopped_because = reason
        self._deadline.cut()

    def time_left(self) -> float:
        """Return the seconds that the run has left. Raise SyncError once there are none."""
        left = min(self._ends_at - self._deadline.clock.monotonic(), self._deadline.to_start())
        if self._stopped_because:
            raise StoppedError(self._stopped_because)
        if left <= 0:
            raise self.too_long()
        return left

    def too_long(self) -> SyncError:
        passed = f"The run passed its limit of {self._limits.duration:g} s."
        return SyncError(f"{passed} Select less, or raise limits.duration.", setting="source.tables")

    def call(self, service: str, request: Callable[[], T], credentials: str = "") -> T:
        def try_once() -> T:
            self.time_left()
            with self._deadline.in_force():
                return request()

        try:
            return self._retry_policy.call(try_once, time_left=self.time_left, sleep=self._deadline.sleep)
        except TransientError as error:
            if error.http_status in (401, 403):
                fix = f"Check {credentials or _DATAHUB_CREDENTIALS}."
                token = "source.token" if credentials else "destination.token"
                raise SyncError(f"{service} rejected the credentials. {fix} {error}", setting=token) from None
            if error.http_status == 429:
                fix = "Sync less often, or lower the source's `concurrency`."
                raise SyncError(f"{service} is limiting the rate of requests. {fix} {error}") from None
            message = f"{service} is failing or out of reach; check its address and its health. {error}"
            raise TransientError(message) from None
