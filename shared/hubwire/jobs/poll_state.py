"""What is stored of a scheduled source's polls. `status` and the health check read it too."""

from hubwire.core.failed_record import iso_time
from hubwire.core.names import slug
from hubwire.jobs.state import EndedRun, JobState, JobStates, QueuedRun, Time
from hubwire.stores.base import Key, State, Stores


class PollState(JobState):
    overdue_at: Time | None = None
    """When the present or the next scan has to have ended."""


class PollStates(JobStates[PollState]):
    kind = "poll"
    model = PollState

    def key(self, name: str, item: str) -> Key:
        # A pipeline's role allows only the keys that begin with its name.
        return f"{slug(name)}#poll", item


def last_poll(stores: Stores, pipeline: str) -> EndedRun | None:
    return next(iter(PollStates(stores.state).read(pipeline).history), None)


def describe_poll(run: EndedRun) -> str:
    outcome = f"without success: {run.message}" if run.result == "failed" else "without a fault."
    return f"last polled on {iso_time(run.ended_at)}, {outcome}"


def poll_fault(store: State, pipeline: str, now: float) -> str | None:
    """That the last poll failed, or a scan is overdue. It finishes "The pipeline was"."""
    state = PollStates(store).read(pipeline)
    if state.history and state.history[0].result == "failed":
        return describe_poll(state.history[0])
    if state.overdue_at is not None and now > state.overdue_at:
        return f"to finish a scan by {iso_time(state.overdue_at)}, and that scan is overdue."
    return None


def poll_soon(stores: Stores, pipeline: str, now: float) -> None:
    """Make the schedule's next call poll, although no poll is due."""
    queued = QueuedRun(id="request", due_at=now, manual=True)
    PollStates(stores.state).change(pipeline, lambda state: setattr(state, "queued", queued))
