"""Polls a scheduled source. The schedule calls every minute, and a lease lets one call poll at a time."""

import logging
from typing import cast
from uuid import uuid4

from hubwire.core.deadline import Deadline
from hubwire.core.errors import PipelineStoppedError, describe
from hubwire.core.outcome import Report
from hubwire.jobs import lease
from hubwire.jobs.poll_state import PollState, PollStates
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.settlement import logging_outage
from hubwire.pipeline.source import PollRequest, PollResult, ScheduledSource

log = logging.getLogger("hubwire")

_POLL_SECONDS = 60
"""One call polls until the next arrives."""
_SHARE_OF_TIMEOUT = 0.6
"""At most this share of an invocation starts batches. The rest is for the last one to end."""
_EARLY = 30
"""The schedule's calls are not exactly a minute apart, so a poll that is due this soon begins now."""
_LONGEST_REST = 900
"""A source is asked this often at least, since a deployment may have changed when it is due."""
_MAX_MESSAGE = 1000


def poll_source(runtime: Runtime, deadline: Deadline, report: Report) -> None:
    """Raises PipelineStoppedError only if this call found the pipeline running, and it has stopped since."""
    until = runtime.clock.monotonic() + min(_POLL_SECONDS, deadline.to_start() * _SHARE_OF_TIMEOUT)
    marks = runtime.control.read()
    report.stopped = marks.stopped is not None
    if marks.why_halted or not (run_id := _take_lease(runtime, deadline, until)):
        return
    try:
        result = cast(ScheduledSource, runtime.plan.source).poll(
            PollRequest(runtime, deadline, report, until)
        )
    except PipelineStoppedError:
        _release(runtime, run_id, "stopped")
        report.stopped = runtime.control.read().stopped is not None
        if report.stopped:
            raise
    except Exception as error:
        _release(runtime, run_id, "failed", runtime.redactor(describe(error))[:_MAX_MESSAGE])
        raise
    else:
        problem = result.problem and runtime.redactor(result.problem)[:_MAX_MESSAGE]
        _release(runtime, run_id, "failed" if problem else "succeeded", problem, result)


def _take_lease(runtime: Runtime, deadline: Deadline, until: float) -> str | None:
    """Wait for the last call to end its poll. Return None if it does not in time, or no poll is due."""
    clock, states, run_id = runtime.clock, PollStates(runtime.stores.state), uuid4().hex

    def acquire(state: PollState) -> None:
        now = clock.now()
        if lease.expire(state, now).running is None and (
            state.failing or state.queued or (state.next_at or 0) <= now + _EARLY
        ):
            lease.acquire(state, run_id, now, deadline.to_finish(), manual=False)

    while (state := states.change(runtime.name, acquire)).running and not lease.held(state, run_id):
        if clock.monotonic() + 1 >= until:
            log.info("An earlier call still holds the lease, so this one does not poll.")
            return None
        deadline.sleep(1)
    return run_id if state.running else None


def _release(
    runtime: Runtime, run_id: str, result: str, message: str | None = None, polled: PollResult | None = None
) -> None:
    lag, next_at = (polled.lag, polled.next_at) if polled else (None, None)
    next_at = next_at and min(next_at, runtime.clock.now() + _LONGEST_REST)

    def release(state: PollState) -> None:
        if run := lease.held(state, run_id):
            run.counts = {} if lag is None else {"lag": lag}
            lease.release(state, result, runtime.clock.now(), message)
            # The item is written twice a minute, and DynamoDB charges by its size.
            state.next_at, state.history = next_at, state.history[:1]
            if polled and polled.overdue_at != state.overdue_at:
                state.overdue_at = polled.overdue_at

    with logging_outage("The lease was not released, so the next poll waits until it runs out."):
        PollStates(runtime.stores.state).change(runtime.name, release)
