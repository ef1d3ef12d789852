"""Keeps the circuit breaker of an action's destination between invocations, and probes before it closes.

One item of state for each action holds the `stage`, `error_type` and `message` of the failure that opened
the breaker, and `probe_at`, the time from which the destination may be tried again.
"""

import logging
import math

from hubwire.config.models import SOLE_ACTION
from hubwire.core.breaker import CircuitBreaker
from hubwire.core.deadline import Deadline
from hubwire.core.errors import UnavailableError
from hubwire.core.names import slug
from hubwire.core.outcome import Failure
from hubwire.stores.base import State, Value, read, update

log = logging.getLogger("hubwire")

DOWN_AFTER = 5
"""Events in a row that use up their retries, after which the destination is taken to be down."""
LONGEST_WAIT = 300
"""In seconds. If a destination asks for a longer wait, the event is parked instead."""
_SHORTEST_SILENCE = 3
_LONGEST_PAUSE = 60
_READ_EVERY = 10
_LIFETIME = 3600


class DestinationHealth:
    def __init__(self, state: State, pipeline: str, action: str = SOLE_ACTION) -> None:
        self._state = state
        self._key = f"{slug(pipeline)}#outage", action
        self._destination = "The destination" if action == SOLE_ACTION else f"The destination of {action}"
        self.outage: Failure | None = None
        """Set while no call may be made."""
        self.probing = False
        """The destination was down when last tried, so the next call decides."""
        self._deadline: Deadline | None = None
        self._read_at = -math.inf
        self._longest_silence = math.inf
        self._breaker = CircuitBreaker(DOWN_AFTER)
        self._failing_since: float | None = None
        self._last_call = 0.0

    def begin(self, deadline: Deadline) -> None:
        """Once in each invocation, read whether an earlier one found the destination down."""
        if deadline is self._deadline:
            return
        self._deadline = deadline
        self._longest_silence = max(deadline.to_start() / 2, _SHORTEST_SILENCE)
        self._breaker, self._failing_since, self._last_call = CircuitBreaker(DOWN_AFTER), None, 0
        now = deadline.clock.now()
        if not (self.outage or self.probing or now >= self._read_at + _READ_EVERY):
            return
        self._read_at, value = now, self._read()
        self.outage, self.probing = None, "probe_at" in value
        if self.probing and (wait := value["probe_at"] - now) > 0:
            self.outage = Failure(
                value["stage"], value["error_type"], value["message"], transient=True, retry_after=wait
            )

    def call_worked(self) -> None:
        self._breaker.failures, self._failing_since = 0, None

    def call_failed(self, failure: Failure, began: float, deadline: Deadline) -> None:
        self._last_call = deadline.clock.monotonic() - began
        if failure.retry_after:
            # A destination that asks for a pause is not silent.
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = began

    def allows_retry(self, deadline: Deadline) -> bool:
        return not (self.outage or self.probing or (self._breaker.failures and self._is_silent(deadline)))

    def event_delivered(self) -> None:
        if self.probing and not self.outage:
            self.probing = False
            log.info("%s is back.", self._destination)
            self._write({})

    def event_failed(self, failure: Failure, deadline: Deadline) -> None:
        """Count an event whose last attempt failed for a transient cause."""
        if self.outage:
            return
        self._breaker.record_failure()
        retry_after = failure.retry_after or 0
        asked_for_long_wait = retry_after >= min(deadline.to_start(), LONGEST_WAIT) > 0
        if self.probing or asked_for_long_wait or self._breaker.is_open or self._is_silent(deadline):
            self.outage = failure
            # A destination that refuses at once costs nothing to probe. One that times out gets a pause.
            pause = max(min(3 * int(self._last_call), _LONGEST_PAUSE), min(retry_after, LONGEST_WAIT))
            cause = {"stage": failure.stage, "error_type": failure.error_type, "message": failure.message}
            self._write({**cause, "probe_at": deadline.clock.now() + pause})

    def not_tried(self) -> Failure:
        """The failure of an event that is parked because of the outage."""
        assert self.outage is not None
        message = f"Not tried, because the destination is down. {self.outage.message}"
        return self.outage._replace(message=message, attempts=0)

    def _is_silent(self, deadline: Deadline) -> bool:
        """Whether every call has failed for half of the invocation. Five timeouts might never fit into it."""
        since = self._failing_since
        return since is not None and deadline.clock.monotonic() - since >= self._longest_silence

    def _read(self) -> Value:
        try:
            return read(self._state, self._key).value
        except UnavailableError as error:
            log.warning("Earlier outages could not be read, so the destination is tried. %s", error)
            return {}

    def _write(self, value: Value) -> None:
        try:
            update(self._state, self._key, lambda _: value, lifetime=_LIFETIME)
        except UnavailableError as error:
            log.warning("The destination's state was not saved, so the next invocation tests it. %s", error)
