"""What is stored of a scheduled source's polls. `status` and the health check read it too."""

from hubwire.core.failed_record import iso_time
from hubwire.core.names import slug
from hubwire.jobs.state import EndedRun, JobState, JobStores, QueuedRun, Time
from hubwire.stores.base import Key, State, Stores, read


class PollState(JobState):
    overdue_at: Time | None = None
    """When the present or the next scan has to have ended."""


class PollStores(JobStores[PollState]):
    kind = "poll"
    model = PollState

    @classmethod
    def of(cls, stores: Stores) -> "PollStores":
        return cls(stores.state, stores.retry, stores.blobs)

    def _key(self, job: str, item: str) -> Key:
        return _key(job, item)


def _key(job: str, item: str) -> Key:
    # A pipeline's role allows only the keys that begin with its name.
    return f"{job}#poll", item


def last_poll(stores: Stores, pipeline: str) -> EndedRun | None:
    return next(iter(PollStores.of(stores).read(pipeline).history), None)


def describe_poll(run: EndedRun) -> str:
    outcome = f"without success: {run.message}" if run.result == "failed" else "without a fault."
    return f"last polled on {iso_time(run.ended_at)}, {outcome}"


def poll_fault(store: State, pipeline: str, now: float) -> str | None:
    """That the last poll failed, or a scan is overdue. It finishes "The pipeline was"."""
    state = PollState.model_validate(read(store, _key(slug(pipeline), "state")).value | {"name": pipeline})
    if state.history and state.history[0].result == "failed":
        return describe_poll(state.history[0])
    if state.overdue_at is not None and now > state.overdue_at:
        return f"to finish a scan by {iso_time(state.overdue_at)}, and that scan is overdue."
    return None


def poll_soon(stores: Stores, pipeline: str, now: float) -> None:
    """Make the schedule's next call poll, although no poll is due."""
    queued = QueuedRun(id="request", due_at=now, manual=True)
    PollStores.of(stores).change(pipeline, lambda state: setattr(state, "queued", queued))
