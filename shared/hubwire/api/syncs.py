"""Reading and operating a sync, saved or declared in a file."""

from dataclasses import dataclass

from hubwire.api import bodies, views
from hubwire.api.access import Person
from hubwire.api.directory import SyncDirectory, SyncEntry
from hubwire.api.drafts import require_runnable
from hubwire.api.operations import operation
from hubwire.api.replies import RefusalError
from hubwire.config.saved_sync import SavedSync
from hubwire.jobs import schedule


@dataclass(frozen=True)
class SyncRoutes:
    directory: SyncDirectory

    @operation("GET", "/syncs", "member")
    def list_syncs(self) -> views.Syncs:
        """List the syncs, each with its status."""
        return views.Syncs(syncs=[self.directory.summary(*sync) for sync in self.directory.with_states()])

    @operation("GET", "/syncs/{sync}", "member")
    def read_sync(self, sync: str) -> views.Sync:
        """Read a sync's settings, without its tokens, and its status."""
        return self.directory.view(self.directory.find(sync))

    @operation("GET", "/syncs/{sync}/runs", "member")
    def list_runs(self, sync: str) -> views.Runs:
        """List the runs that have ended."""
        state = self.directory.state(self.directory.find(sync))
        return views.Runs.model_validate({"runs": [run.to_dict() for run in state.history]})

    @operation("POST", "/syncs/{sync}/runs", "admin", 202, (409,))
    def sync_now(self, person: Person, sync: str) -> views.Sync:
        """Queue a run that compares everything."""
        entry = self._runnable(sync)
        self._queue(entry)
        person.audit("run", entry.recipe.name)
        return self.directory.view(entry)

    @operation("POST", "/syncs/{sync}/pause", "admin", refusals=(409,))
    def pause_sync(self, person: Person, sync: str) -> views.Sync:
        """Start no more runs, and stop a running one before its next write."""
        entry = self._runnable(sync)
        schedule.pause(self.directory.stores, entry.recipe.name)
        person.audit("pause", entry.recipe.name)
        return self.directory.view(entry)

    @operation("POST", "/syncs/{sync}/resume", "admin", refusals=(409, 422))
    def resume_sync(self, person: Person, sync: str) -> views.Sync:
        """End a pause, and queue a run.

        A saved sync is checked as by a save. A file's is not: only the sync function has its secrets.
        """
        entry, clock = self._runnable(sync), self.directory.clock
        if entry.definition and isinstance(entry.recipe, SavedSync):
            settings = bodies.Settings.model_validate(entry.definition.settings)
            require_runnable(settings.source, entry.recipe, clock)
        schedule.resume(self.directory.stores, entry.recipe.name, clock.now())
        person.audit("resume", entry.recipe.name)
        self._queue(entry)
        return self.directory.view(entry)

    def _runnable(self, sync: str) -> SyncEntry:
        directory = self.directory
        entry = directory.find(sync)
        if not entry.recipe.enabled:
            raise RefusalError(409, f"{entry.recipe.name} is disabled in {entry.file}.")
        directory.stores.register([entry.recipe.name])
        if entry.definition and entry.definition.revision > directory.state(entry).revision:
            # Apply the pending save first, or the dispatcher would later undo this request with it.
            directory.stores.dispatch(entry.recipe, directory.clock.now())
        return entry

    def _queue(self, entry: SyncEntry) -> None:
        try:
            schedule.request_now(self.directory.stores, entry.recipe.name, self.directory.clock.now())
        except schedule.PausedError:
            raise RefusalError(409, f"{entry.recipe.name} is paused. Resuming it queues a run.") from None
