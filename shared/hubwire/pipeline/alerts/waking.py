"""Changes that no event causes: `for` and `repeat` falling due, and an operator's resolution.

Each is stored with its alert and then put on the retry queue, with the alert's last event. If the process
dies between the two, the alert stays due and the next wake queues it.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hubwire.core import jsonio
from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Failure
from hubwire.core.parallel import chunks, in_order
from hubwire.core.record import file_record
from hubwire.pipeline.alerts import machine
from hubwire.pipeline.alerts.machine import FIRING, MANUAL, Alert, AlertTiming, Change
from hubwire.pipeline.alerts.store import AlertStore, json_hash
from hubwire.stores.base import Stores
from hubwire.stores.failures import FailureStore

log = logging.getLogger("hubwire")

DUE = Failure("alert", "Due", "A change of an alert, which waits to be delivered.", 0, transient=True)


class Waker:
    def __init__(self, stores: Stores, pipeline: str) -> None:
        self.store = AlertStore(stores.state, pipeline)
        self._queue = FailureStore(pipeline, stores)
        self._threads = stores.concurrency

    def wake(self, timing: AlertTiming, now: float, has_time: Callable[[], bool]) -> int:
        """Queue what is due, oldest first, and return how many changes that made."""
        if not self.store.may_be_due(now):
            return 0
        reader = self.store.begin_wake()
        waiting = [entry for entry in self.store.entries() if entry["wake_at"] is not None]
        due = sorted((entry["wake_at"], entry["key"]) for entry in waiting if entry["wake_at"] <= now)
        step = partial(machine.wake, timing=timing, now=now)
        total = self.apply_all(step, [key for _, key in due], now, has_time)
        # Counting those that were due too makes the next wake look again, which finds any that were left.
        self.store.end_wake(reader, min((entry["wake_at"] for entry in waiting), default=None))
        return total

    def apply_all(
        self, step: Callable[[Alert], Alert], keys: list[str], now: float, has_time: Callable[[], bool]
    ) -> int:
        """Change the alerts as far as time allows, and return how many changes that queued."""
        work, total = partial(self._apply, step, now), 0
        for chunk in chunks(keys, self._threads):
            if not has_time():
                log.warning("Some alerts that are due are left for the next call.")
                break
            total += sum(in_order(work, chunk, self._threads))
        return total

    def resolve(self, key: str, now: float) -> int:
        return self._apply(partial(machine.resolve, now=now, reason=MANUAL), now, key)

    def silence(self, key: str, until: float) -> None:
        self.store.change(key, lambda alert: replace(alert, silenced_until=until))

    def _apply(self, step: Callable[[Alert], Alert], now: float, key: str) -> int:
        stored = self.store.change(key, step)
        if changes := stored.alert.unqueued:
            content = jsonio.dumps(stored.events[FIRING], allow_nan=True)
            list(self._queue.park([self._letter(change, content, now) for change in changes]))
            self.store.change(key, partial(machine.queued, changes=changes))
        return len(changes)

    def _letter(self, change: Change, content: bytes, now: float) -> FailedRecord:
        record = file_record("alert", change["change"], content)
        return FailedRecord(self._queue.pipeline, json_hash(change), DUE, now, record, meta={"alert": change})
