"""The lease that lets one worker at a time run a job. Each function edits a state that its caller stores.

A Lambda function takes a lease for the rest of its invocation, which it cannot outlive. Any other worker
takes one for TERM, and renews it every HEARTBEAT seconds.
"""

from itertools import takewhile
from typing import TYPE_CHECKING

from hubwire.core.errors import HubwireError
from hubwire.jobs.state import ActiveRun, EndedRun, JobState, S

if TYPE_CHECKING:
    from hubwire.config.sync_file import Schedule

HISTORY = 20
RETRY_AFTER = 300
_LONGEST_BACKOFF = 86_400
HEARTBEAT = 10
TERM = 120
_MARGIN = 30
"""A dead worker's last request may still arrive, within its 15-second timeout."""
_TASK_MARGIN = 300
"""Lets the dispatcher end a silent task's run first: it can stop the task, and ask ECS for the cause."""


class StoppedError(HubwireError):
    """The run is no longer wanted."""


def acquire(state: JobState, run_id: str, now: float, seconds: float, *, manual: bool) -> ActiveRun:
    until = now + seconds + _MARGIN
    state.running = ActiveRun(id=run_id, started_at=now, lease_until=until, manual=manual, counts={})
    state.queued = state.waiting = None
    return state.running


def held(state: JobState, run_id: str) -> ActiveRun | None:
    """The run with this id, if it still holds the lease."""
    return state.running if state.running and state.running.id == run_id else None


def renew(state: JobState, run_id: str, now: float) -> ActiveRun:
    """Keep the lease for another TERM. Raise StoppedError if it has been lost."""
    if not (running := held(state, run_id)):
        raise StoppedError("Its lease ran out.")
    running.lease_until = now + TERM + _MARGIN
    return running


def is_lapsing(run: ActiveRun, now: float) -> bool:
    """Whether a request that begins now might arrive after the lease's end."""
    return now >= run.lease_until - _MARGIN


def release(
    state: JobState, result: str, now: float, message: str | None, timing: "Schedule | None" = None
) -> None:
    """End the active run, and add it to the history. With `timing`, a task that keeps failing backs off."""
    assert state.running is not None
    task = state.running.task
    started = state.running.model_dump(include={"id", "started_at", "manual", "counts"})
    run = EndedRun(**started, result=result, ended_at=now, message=message)
    state.running, state.history = None, [run, *state.history][:HISTORY]
    if result == "succeeded":
        state.last_success, state.failing, state.since = run, False, now
    elif result == "failed":
        wait = _backoff(state, timing, now) if timing and task else RETRY_AFTER
        state.last_failure, state.failing, state.next_at = run, True, now + wait


def _backoff(state: JobState, timing: "Schedule", now: float) -> float:
    """Each task is billed, so each failure in a row doubles the wait, up to the next regular run."""
    # An edit or a resume sets `since`, and so begins the count again.
    since = state.since or 0
    failures = list(takewhile(lambda run: run.result == "failed" and run.started_at >= since, state.history))
    longest = _LONGEST_BACKOFF if timing.after else min(timing.next_after(now) - now, _LONGEST_BACKOFF)
    return max(min(RETRY_AFTER * 2.0 ** (len(failures) - 1), longest), RETRY_AFTER)


def expire(state: S, now: float, timing: "Schedule | None" = None) -> S:
    """Record the active run as failed if its lease has run out."""
    if (run := state.running) and run.lease_until + (_TASK_MARGIN if run.task else 0) <= now:
        message = (
            "Its task sent no heartbeat, and ECS could not be asked why. See the sync function's log."
            if run.task
            else "The worker died. If it ran out of memory, raise lambda.memory."
        )
        release(state, "failed", run.lease_until, message, timing)
    return state
