"""Starts one Fargate task for a sync's run, and fails the run if the task ends without recording a result.

The function claims the run, and the task takes it over (`LeasedRun`). The run's id is RunTask's client token,
so asking again after a lost reply or a kill gives the same task.
"""

import logging
from dataclasses import dataclass

from hubwire.clients.ecs import VISIBLE_WITHIN, Ecs, Task, sync_definition
from hubwire.config.sync_file import Schedule, SyncFile
from hubwire.core.deadline import Clock
from hubwire.core.errors import HubwireError
from hubwire.jobs import lease
from hubwire.jobs.state import ActiveRun
from hubwire.jobs.sync.run import START_WITHIN
from hubwire.jobs.sync.state import SyncState, SyncStores

log = logging.getLogger("hubwire")

SYNC_VARIABLE, RUN_VARIABLE = "HUBWIRE_SYNC", "HUBWIRE_RUN"
"""All that a task's overrides hold. Anyone who may describe the task can read them."""
_ASK_AGAIN_AFTER = 30
_ENDING = ("DEACTIVATING", "STOPPING", "DEPROVISIONING")


@dataclass(frozen=True)
class SyncTasks:
    ecs: Ecs | None
    """None in a stack that has no ECS resources."""
    stores: SyncStores
    clock: Clock

    def start(self, name: str, run_id: str, timing: Schedule | None) -> None:
        """Start the task of a claimed run, or learn its ARN if it has been started before."""
        try:
            if self.ecs is None:
                raise HubwireError(
                    "This stack has no Fargate resources. Run `hubwire stack`, and deploy again."
                )
            arn = self.ecs.run(sync_definition(name), run_id, {SYNC_VARIABLE: name, RUN_VARIABLE: run_id})
        except HubwireError as error:
            if error.no_answer:
                log.warning("%s's task may not have started. ECS is asked again: %s", name, error)
            else:
                self._fail(name, run_id, timing, str(error), unless_taken_over=True)
            return

        def save_arn(state: SyncState) -> None:
            if (run := lease.held(state, run_id)) and run.task:
                run.task.arn = arn

        self.stores.change(name, save_arn)
        log.info("%s runs in the task %s.", name, arn, extra={"sync": name})

    def watch(self, names: list[str], files: dict[str, SyncFile]) -> list[str]:
        """Look at the task of each of these syncs that has one. Return what kept any from being looked at."""
        problems = []
        for name in names if self.ecs else []:
            try:
                if run := self.stores.read(name).running:
                    self._watch(name, run, files[name].schedule if name in files else None)
            except HubwireError as error:
                problems.append(f"{name}: {error}")
        return problems

    def _watch(self, name: str, run: ActiveRun, timing: Schedule | None) -> None:
        """A sync that has been removed or disabled has no `timing`."""
        if not (run.task and self.ecs):
            return
        now, arn = self.clock.now(), run.task.arn
        if arn is None:
            if now >= run.lease_until:
                self._fail(name, run.id, timing, "ECS did not answer the requests to start the task.")
            elif now >= run.started_at + _ASK_AGAIN_AFTER:
                self.start(name, run.id, timing)
            return
        task = self.ecs.describe([arn])[arn]
        if cause := _cause_of_failure(task, run, now):
            if not task.stopped:
                self.ecs.stop(arn, cause)
            self._fail(name, run.id, timing, f"{cause} (Task {arn.rpartition('/')[2]})")

    def _fail(
        self,
        name: str,
        run_id: str,
        timing: Schedule | None,
        message: str,
        *,
        unless_taken_over: bool = False,
    ) -> None:
        def edit(state: SyncState) -> None:
            run = lease.held(state, run_id)
            if run and not (unless_taken_over and run.task and run.task.worker):
                lease.release(state, "failed", self.clock.now(), message, timing)

        failure = self.stores.change(name, edit).last_failure
        if failure and failure.id == run_id:
            log.error("%s failed. %s", name, failure.message, extra={"sync": name})


def _cause_of_failure(task: Task, run: ActiveRun, now: float) -> str | None:
    is_taken_over, is_lapsed = bool(run.task and run.task.worker), now >= run.lease_until
    if task.stopped:
        return task.cause or "The task ended without recording a result."
    if task.missing:
        # A heartbeat proves that the task is there, whatever ECS says.
        is_gone = is_lapsed or (not is_taken_over and now >= run.started_at + VISIBLE_WITHIN)
        return task.cause if is_gone else None
    if not is_lapsed or task.status in _ENDING:
        return None
    if is_taken_over:
        return f"The task sent no heartbeat for over {lease.TERM} s, and was stopped. It may lack memory."
    return f"The task was {task.status} and had not begun its run after {START_WITHIN // 60} minutes."
