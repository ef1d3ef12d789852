"""Queues a job's runs. The state says which run is wanted; a queue message only wakes a worker."""

import json
import math
from collections.abc import Callable
from uuid import uuid4

from hubwire.config.sync_file import Schedule
from hubwire.core.errors import ConfigError, UnavailableError
from hubwire.jobs import lease
from hubwire.jobs.state import JobStores, QueuedRun, S

LOOK_AHEAD = 120
"""Twice the one-minute tick, so that one late or missed tick delays nothing."""
LOST_AFTER = 180
"""A run that has not started this long after it was due is queued again."""
MESSAGE_VERSION = 1


class PausedError(ConfigError):
    """A run was requested of a paused job."""


def dispatch(
    stores: JobStores[S], name: str, now: float, adopt: Callable[[S], bool], timing: Schedule | None = None
) -> S:
    """Queue a run if one is due. `adopt` applies the job's settings, or returns False if they are stale."""
    run_id = uuid4().hex

    def edit(state: S) -> None:
        if not adopt(lease.expire(state, now, timing)) or state.paused or state.running:
            return
        if state.queued:
            if now >= state.queued.due_at + LOST_AFTER:
                state.queued = QueuedRun(id=run_id, due_at=now, manual=state.queued.manual)
        elif (due_at := state.next_run(now)) is not None and due_at <= now + LOOK_AHEAD:
            state.queued = QueuedRun(id=run_id, due_at=due_at, manual=False)

    state = stores.change(name, edit)
    if state.queued and state.queued.id == run_id:
        wake_worker(stores, state, now)
    return state


def request_now(stores: JobStores[S], name: str, now: float) -> None:
    def edit(state: S) -> None:
        if state.paused:
            raise PausedError.of(f"{name} is paused. `hubwire {stores.kind} resume` queues a run.")
        state.queued = QueuedRun(id=uuid4().hex, due_at=now, manual=True)

    wake_worker(stores, stores.change(name, edit), now)


def pause(stores: JobStores[S], name: str) -> None:
    def edit(state: S) -> None:
        state.switches += not state.paused
        state.paused, state.queued = True, None
        if state.running:
            state.running.paused = True

    stores.change(name, edit)


def resume(stores: JobStores[S], name: str, now: float) -> None:
    def edit(state: S) -> None:
        if state.paused:
            state.paused, state.since, state.switches = False, now, state.switches + 1

    stores.change(name, edit)


def wake_worker(stores: JobStores[S], state: S, now: float) -> None:
    """Send the queued run's message, if any. If that fails, `dispatch` sends it again after LOST_AFTER."""
    if queued := state.queued:
        body = json.dumps({"version": MESSAGE_VERSION, stores.kind: state.name, "run": queued.id})
        for reason in stores.queue.send([body], delay=max(math.ceil(queued.due_at - now), 0)).values():
            raise UnavailableError(f"The {stores.kind} queue refused the run: {reason}")
