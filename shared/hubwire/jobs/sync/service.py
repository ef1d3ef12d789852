"""What the sync function does, which is to dispatch and to work on messages, and what a sync's task does."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hubwire.config.project import duplicate_names, load_all, sync_paths
from hubwire.config.saved_sync import SavedSync
from hubwire.config.sync_file import SyncFile
from hubwire.config.sync_order import order_problems
from hubwire.config.variables import Variables
from hubwire.core import jsonio
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, HubwireError, UnavailableError
from hubwire.core.failed_record import NewerFormatError
from hubwire.core.metrics import SAVED_SYNCS
from hubwire.core.names import slug
from hubwire.jobs.fargate import SyncTasks
from hubwire.jobs.schedule import MESSAGE_VERSION
from hubwire.jobs.sync.definitions import Definitions
from hubwire.jobs.sync.run import Ending, LeasedRun
from hubwire.jobs.sync.state import SyncStores

log = logging.getLogger("hubwire")


@dataclass(frozen=True)
class SyncService:
    config_dir: Path
    variables: Variables
    secrets: dict[str, str]
    """Each sync's own secret, by its slug."""
    definitions: Definitions
    clock: Clock
    tasks: SyncTasks | None = None
    """None outside a deployed function, where a sync with `fargate:` runs in this process."""

    @property
    def stores(self) -> SyncStores:
        return self.definitions.stores

    def tick(self, report_health: Callable[[str, bool, bool], None]) -> dict[str, int]:
        """Queue the syncs that are due. A problem with one sync delays no other.

        `report_health(name, failing, overdue)` is called for each file, and once for all saved syncs.
        """
        files, problems = self._load()
        problems += map(str, order_problems(list(files.values())))
        self.stores.register(list(files))
        names = self.stores.names()
        saved = self.definitions.of(names)
        for name, definition in saved.items():
            if definition.settings:
                if name in files:
                    problems.append(f"{files[name].path}: a saved sync is named {name}. Rename the file's.")
                files[name] = self.definitions.recipe(definition)
        # Before dispatching, which would record a dead task's run without its cause.
        problems += self.tasks.watch(names, files) if self.tasks else []
        for name in set(names) - files.keys():
            self.stores.retire(name, saved[name].revision if name in saved else 0)
        queued, health = 0, {SAVED_SYNCS: (False, False)}
        for name, file in files.items():
            now = self.clock.now()
            try:
                state = self.stores.dispatch(file, now)
            except UnavailableError as error:
                problems.append(f"{name}: {error}")
                continue
            queued += bool(state.queued)
            if state.fingerprint == file.fingerprint:
                group = SAVED_SYNCS if isinstance(file, SavedSync) else name
                failing, overdue = health.get(group, (False, False))
                health[group] = (
                    failing or bool(state.failing and not state.paused),
                    overdue or state.is_overdue(file.schedule, now),
                )
        for name, (failing, overdue) in health.items():
            report_health(name, failing, overdue)
        if problems:
            raise HubwireError("\n".join(problems))
        return {"syncs": len(files), "queued": queued}

    def work(self, body: str, seconds: float) -> Ending | None:
        """Run the sync that a queue message names. Return None if it is not wanted, or is left to a task."""
        try:
            message = jsonio.loads(body)
            if message["version"] > MESSAGE_VERSION:
                raise NewerFormatError("A sync's message", message["version"], MESSAGE_VERSION)
            name, run_id = str(message["sync"]), str(message["run"])
        except (ValueError, KeyError, TypeError):
            log.error("A message in the sync queue is not one of Hubwire's, and is dropped: %.200s", body)
            return None
        definition = self.definitions.get(name)
        file = self.definitions.recipe(definition) if definition.settings else self._load()[0].get(name)
        if file is None:
            log.info("%s does not run: it has been removed or disabled.", name, extra={"sync": name})
            return None
        tasks = self.tasks if file.schedule.fargate else None
        run = LeasedRun(file, self.stores, self.clock, math.inf if file.schedule.fargate else seconds)
        refusal = run.claim(run_id, for_task=tasks is not None)
        if tasks and not refusal:
            tasks.start(name, run.id, file.schedule)
            return None
        return _execute(run, name, refusal)

    def work_in_task(self, name: str, run_id: str) -> Ending | None:
        """Do the run that `work` claimed for this task. Return None if it is over, or another task has it."""
        files, problems = self._load()
        if name not in files:
            raise HubwireError("\n".join([f"This task's config has no enabled sync {name}.", *problems]))
        run = LeasedRun(files[name], self.stores, self.clock, math.inf, run_id=run_id)
        return _execute(run, name, run.take_over())

    def _load(self) -> tuple[dict[str, SyncFile], list[str]]:
        if not self.config_dir.is_dir():
            raise ConfigError.of("there is no such config folder.", self.config_dir)
        files, problems = load_all(SyncFile, sync_paths(self.config_dir), self.variables)
        names = [file.name for file in files]
        usable = [file for file in files if file.enabled and names.count(file.name) == 1]
        by_name = {file.name: file.with_secret(self.secrets.get(slug(file.name))) for file in usable}
        return by_name, [str(problem) for problem in [*problems, *duplicate_names(files)]]


def _execute(run: LeasedRun, name: str, refusal: str | None) -> Ending | None:
    if refusal:
        log.info("%s does not run: %s.", name, refusal, extra={"sync": name})
        return None
    ending = run.execute()
    level = logging.ERROR if ending.result == "failed" else logging.INFO
    extra = {"sync": name, "counts": ending.counts}
    log.log(level, "%s %s. %s", name, ending.result, ending.message or "", extra=extra)
    return ending
