"""What a sync adds to a job's state, and how the state follows changes to the recipe."""

from hubwire.config.saved_sync import SavedSync
from hubwire.config.sync_file import Schedule, SyncFile
from hubwire.core.names import slug
from hubwire.jobs import lease, schedule
from hubwire.jobs.state import EndedRun, JobState, JobStores, Time

KEY_PREFIX = "sync:"
BLOB_PREFIX = "syncs"
OVERDUE_AFTER = 900


class SyncState(JobState):
    identity: dict[str, str | None] | None = None
    """The settings that are part of every URN, as they were at the first write."""
    revision: int = 0
    """The revision of the saved definition that was last adopted."""
    removed_in: int | None = None
    """The revision in which a saved sync of this name was last removed."""
    compared_at: Time | None = None
    """When everything was last compared with DataHub."""
    after: str | None = None
    """The sync that this one follows. Then `next_at` and `since` are set only while a run is owed."""
    overdue_at: Time | None = None
    """When the next run becomes overdue, as the dispatcher last saw it. For readers that have no recipe."""

    def adopt(self, file: SyncFile, now: float) -> bool:
        """Schedule a new or edited recipe for a full comparison. Return False for an outdated revision."""
        if self.fingerprint == file.fingerprint:
            return True
        if isinstance(file, SavedSync):
            if file.revision < self.revision:
                return False
            if file.revision > self.revision:
                self.revision, self.paused, self.queued = file.revision, file.saved_paused, None
        self.next_at = self._first_run(file.schedule, now)
        self.fingerprint, self.since, self.compared_at = file.fingerprint, now, 0
        self.queued = self.queued if self.queued and self.queued.manual else None
        if self.after != file.schedule.after:
            self.after = file.schedule.after
        return True

    def _first_run(self, timing: Schedule, now: float) -> float | None:
        """With `cron` or `after`, a deployment starts no run, and cancels none that was already due."""
        is_owed = self.fingerprint and (self.failing or (self.next_at is not None and self.next_at <= now))
        if is_owed or not (timing.cron or timing.after):
            return now
        return timing.next_after(now) if timing.cron else None

    def follow(self, success: EndedRun | None, now: float) -> None:
        """Make a run due if `success`, the last of the sync that this one follows, is newer than its own."""
        own = self.last_success
        failure = self.last_failure if self.phase == "failed" else None
        if self.next_at is None and not self.running and success:
            self.next_at = now if not own or success.ended_at > own.started_at else None
        elif self.next_at and failure and success and success.ended_at > failure.started_at:
            # That is this sync's next regular run, which ends a backoff.
            self.next_at = min(self.next_at, max(now, failure.ended_at + lease.RETRY_AFTER))
        self.since = None if self.next_at is None else self.since or now

    def next_run(self, now: float) -> float | None:
        return None if self.after and self.next_at is None else super().next_run(now)

    def is_overdue(self, timing: Schedule | None, now: float) -> bool:
        """Whether a run that was due has had more than enough time to succeed."""
        overdue_at = self.overdue_time(timing) if timing else self.overdue_at
        if self.paused or self.since is None or overdue_at is None:
            return False
        # A success or a resume moves `since` before the dispatcher moves `overdue_at`.
        return self.since < overdue_at < now

    def overdue_time(self, timing: Schedule) -> float | None:
        if self.since is None:
            return None
        due_at = self.since if timing.after else timing.next_after(self.since)
        return due_at + timing.limits.duration + OVERDUE_AFTER


class SyncStores(JobStores[SyncState]):
    kind = "sync"
    model = SyncState

    def dispatch(self, file: SyncFile, now: float) -> SyncState:
        after = file.schedule.after
        success = self.read(after).last_success if after else None

        def adopt(state: SyncState) -> bool:
            is_current = state.adopt(file, now)
            if after:
                state.follow(success, now)
            if is_current and state.overdue_at != (overdue_at := state.overdue_time(file.schedule)):
                state.overdue_at = overdue_at
            return is_current

        return schedule.dispatch(self, file.name, now, adopt, file.schedule)

    def retire(self, name: str, revision: int) -> None:
        """Mark a sync as removed. A file's history and identity are kept, in case it returns.

        A saved sync, which was removed in `revision`, loses them. A later revision is left alone.
        """

        def edit(state: SyncState) -> None:
            if state.revision < revision:
                for field in {"fingerprint", *state.to_dict()} - {"name", "switches"}:
                    setattr(state, field, None)
                state.revision, state.removed_in, state.history = revision, revision, []
            elif state.revision == revision and state.fingerprint:
                state.fingerprint = state.queued = None

        if revision and self.read(name).revision < revision:
            self.blobs.delete(memory_key(name))
        self.change(name, edit)


def memory_key(name: str) -> str:
    """Where earlier releases kept what a sync had published."""
    return f"{BLOB_PREFIX}/{slug(name)}/published.json"
