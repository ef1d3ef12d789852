"""Decides when each request gets its task, and ends the requests whose task is gone.

The unfinished requests are one state item, in the order in which they start. A request leaves it only once
DataHub has its result, so a repeated event finds either the entry or the result.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from hubwire.clients.ecs import VISIBLE_WITHIN, Ecs, NotPlacedError, Task, action_definition
from hubwire.core.errors import HubwireError, PermanentError, TransientError, UnavailableError
from hubwire.core.names import slug
from hubwire.integrations.executor.requests import ExecutionRequest, read_request, write_result
from hubwire.integrations.executor.settings import REQUEST_VARIABLE, TASK_MODULE, ExecutorSettings
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import read, update

log = logging.getLogger("hubwire")

MAX_REQUESTS = 2000
"""As many as fit into one state item."""
STARTS_WITHIN = 15 * 60
"""Seconds for which a start is tried again, as when Fargate has no capacity."""


class Entry(NamedTuple):
    urn: str
    is_test: bool = False
    started_at: float | None = None
    """When it got one of the `max_tasks` slots, and later when its task started. None while it waits."""
    task: str | None = None
    """None until ECS's reply has been saved. The task may exist all the same."""
    refusals: int = 0
    """How often ECS has had no room for its task."""


Entries = dict[str, Entry]


class Scheduler:
    def __init__(
        self, settings: ExecutorSettings, services: PluginServices, secret: Callable[[], str]
    ) -> None:
        """`secret` gives what a task needs to know."""
        self._settings = settings
        self._services = services
        self._secret = secret
        self._tasks = services.tasks(TASK_MODULE, settings.environment)
        # A laptop that uses the deployed stores must not judge ECS's tasks, nor the function its processes.
        self._key = f"{slug(services.pipeline)}#tasks", "ecs" if isinstance(self._tasks, Ecs) else "local"

    def submit(self, urn: str, *, is_test: bool) -> None:
        def add(entries: Entries) -> None:
            if len(entries) < MAX_REQUESTS:
                entries.setdefault(urn, Entry(urn, is_test))

        request = self._read(urn)
        if request.input is None:
            log.warning("%s is not run, because DataHub has no such request.", urn)
        if request.ended:
            return
        entry = self._change(add).get(urn)
        if entry is None:
            if request.result is None:
                self._end(
                    request, "FAILURE", f"The executor already has {MAX_REQUESTS:,} unfinished requests."
                )
            return
        is_half_started = entry.started_at is not None and not entry.task
        if not is_half_started or self._start(entry):
            self._start_waiting()

    def cancel(self, urn: str) -> None:
        entry, request = self._entries().get(urn), self._read(urn)
        if request.result is None:
            # If its task is just starting, that finds this result and ends.
            self._end(request, "CANCELLED", "The request was cancelled before it began.")
        elif entry is None:
            self._end(request, "CANCELLED", "No task of this executor is running the request.")
        if entry and entry.task:
            self._tasks.stop(entry.task, "Cancelled in DataHub")
        elif entry and entry.started_at is None:
            self._forget(urn, only_waiting=True)

    def sweep(self) -> int:
        """Return the number of unfinished requests. A fault of one does not hold up the others."""
        if not (entries := self._entries()):
            return 0
        tasks = self._tasks.describe([entry.task for entry in entries.values() if entry.task])
        errors, may_start = [], True
        for entry in entries.values():
            try:
                if entry.task:
                    self._check(entry, tasks[entry.task])
                elif entry.started_at is not None:
                    may_start &= self._start(entry)
            except HubwireError as error:
                errors.append(f"{entry.urn}: {error}")
        if may_start:
            self._start_waiting()
        if errors:
            raise HubwireError("\n".join(errors))
        return len(self._entries())

    def _check(self, entry: Entry, task: Task) -> None:
        age = self._age(entry)
        if task.stopped or (task.missing and age > VISIBLE_WITHIN):
            request = self._read(entry.urn)
            cause = task.cause or "The task ended without reporting a result."
            if self._end(request, "CANCELLED" if request.cancelled else "FAILURE", cause):
                self._forget(entry.urn)
        elif age > self._settings.max_duration:
            reason = (
                f"The request ran longer than the executor's max_duration, {self._settings.max_duration:g} s."
            )
            # The result comes first: DataHub then refuses the CANCELLED that the stopping task reports.
            while not self._end(self._read(entry.urn), "ABORTED", reason):
                pass
            self._tasks.stop(task.arn, reason)

    def _start_waiting(self) -> None:
        while waiting := self._next(self._entries()):
            request = self._read(waiting.urn)
            if request.ended or request.running:
                self._forget(waiting.urn, only_waiting=True)
            elif request.cancelled:
                self._end(request, "CANCELLED", "The request was cancelled before it began.")
                self._forget(waiting.urn, only_waiting=True)
            elif (entry := self._take_slot(waiting)) and not self._run_task(entry, request):
                return

    def _next(self, entries: Entries) -> Entry | None:
        waiting = [entry for entry in entries.values() if entry.started_at is None]
        if not waiting or len(entries) - len(waiting) >= self._settings.max_tasks:
            return None
        # A person is watching a connection test.
        return next((entry for entry in waiting if entry.is_test), waiting[0])

    def _take_slot(self, waiting: Entry) -> Entry | None:
        """None if another invocation has taken the slot for another request."""

        def take(entries: Entries) -> None:
            if self._next(entries) == waiting:
                entries[waiting.urn] = waiting._replace(started_at=self._services.now())

        entry = self._change(take).get(waiting.urn)
        return entry if entry and entry.started_at is not None else None

    def _start(self, entry: Entry) -> bool:
        """Go on with a start that was refused or interrupted."""
        request = self._read(entry.urn)
        if request.ended:
            self._forget(entry.urn)
            return True
        return self._run_task(entry, request)

    def _run_task(self, entry: Entry, request: ExecutionRequest) -> bool:
        """False if the start is to be tried again. A repeat has the same token, so it gets the same task."""
        pipeline = self._services.pipeline
        token = f"{pipeline} {entry.urn} {entry.refusals}"
        try:
            self._tasks.share_secret(self._secret())
            task = self._tasks.run(action_definition(pipeline), token, {REQUEST_VARIABLE: entry.urn})
        except (TransientError, UnavailableError, PermanentError) as error:
            if request.running:
                # The task exists, and only its ARN is still unknown.
                raise
            cause = self._services.redactor(str(error))
            if not isinstance(error, PermanentError) and self._age(entry) < STARTS_WITHIN:
                log.warning("%s waits. %s", entry.urn, cause)
                if isinstance(error, NotPlacedError):
                    self._save_start(entry._replace(refusals=entry.refusals + 1))
                return False
            if self._end(request, "FAILURE", cause):
                self._forget(entry.urn)
            return True
        # ECS may take minutes to show the task, however long its start has already taken.
        self._save_start(entry._replace(task=task, started_at=self._services.now()))
        log.info("%s runs in %s.", entry.urn, task)
        return True

    def _end(self, request: ExecutionRequest, status: str, reason: str) -> bool:
        """Give a request its result, unless it has one. False if its task wrote in the meantime."""
        if request.ended:
            return True
        services = self._services
        datahub = services.guarded_datahub()
        if written := write_result(datahub, request, status, reason, services.run_id, services.now()):
            log.warning("%s ends as %s. %s", request.urn, status, reason)
        return written

    def _age(self, entry: Entry) -> float:
        return self._services.now() - (entry.started_at or 0)

    def _read(self, urn: str) -> ExecutionRequest:
        return read_request(self._services.datahub_client(), urn)

    def _save_start(self, entry: Entry) -> None:
        """Save the entry, unless another invocation has saved its task or has ended the request."""

        def save(entries: Entries) -> None:
            if entry.urn in entries and not entries[entry.urn].task:
                entries[entry.urn] = entry

        self._change(save)

    def _forget(self, urn: str, *, only_waiting: bool = False) -> None:
        def remove(entries: Entries) -> None:
            if urn in entries and not (only_waiting and entries[urn].started_at is not None):
                del entries[urn]

        self._change(remove)

    def _entries(self) -> Entries:
        return _entries_of(read(self._services.store, self._key).value)

    def _change(self, edit: Callable[[Entries], None]) -> Entries:
        def edited(value: dict[str, Any]) -> dict[str, Any]:
            edit(entries := _entries_of(value))
            return {"requests": [entry._asdict() for entry in entries.values()]}

        return _entries_of(update(self._services.store, self._key, edited).value)


def _entries_of(value: dict[str, Any]) -> Entries:
    return {entry["urn"]: Entry(**entry) for entry in value.get("requests", [])}
