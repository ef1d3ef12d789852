"""A pipeline's stored alerts, and the index of those that are open or have a change to queue.

The index's item `next` spares the minute's wake from reading the rest. `at` is no later than any `wake_at`.
A wake that reads the index empties `at` and sets `reader`, and stores what it found when it ends. Until then
the item promises nothing, so a wake that dies loses nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from hubwire.core import jsonio
from hubwire.core.deadline import current_clock
from hubwire.core.event import Event
from hubwire.core.names import hex_digest, slug
from hubwire.pipeline.alerts.history import extended
from hubwire.pipeline.alerts.machine import RESOLVED, Alert
from hubwire.stores.base import State, StateItem, Value, checked, from_stored, read, read_many, update

LIFETIME = 30 * 86_400
"""Of what is resolved: longer than an event can stay parked."""


@dataclass(frozen=True)
class StoredAlert:
    alert: Alert
    events: dict[str, Any]
    """Envelopes: the newest that said `firing`, and the one that last `resolved` the alert.

    A policy also keeps `about`: its entity's name, domain and owners.
    """
    history: list[Value] = field(default_factory=list)
    """See history.py."""


class AlertStore:
    def __init__(self, state: State, pipeline: str) -> None:
        self.state = state
        self._prefix = f"{slug(pipeline)}#alert#"
        self._index = f"{slug(pipeline)}#alerts"
        self._next = self._index, "next"

    def partition(self, key: str) -> str:
        """Holds the alert, and what each recipient was told of it."""
        return self._prefix + json_hash(key)

    def get(self, key: str) -> StoredAlert:
        return _parse(key, read(self.state, (self.partition(key), "alert")).value)

    def get_many(self, keys: Iterable[str]) -> dict[str, StoredAlert]:
        """Those that are not stored are left out."""
        stored = read_many(self.state, {(self.partition(key), "alert"): key for key in keys})
        return {key: _parse(key, value) for key, value in stored.items() if value}

    def change(
        self,
        key: str,
        step: Callable[[Alert], Alert],
        events: Callable[[Alert], dict[str, Any]] | None = None,
    ) -> StoredAlert:
        """Apply a step to the latest state, and store the `events` that go with the result."""
        stale = True

        def apply(value: Value) -> Value | None:
            nonlocal stale
            before = _parse(key, value)
            alert = step(before.alert)
            # A step that changes nothing may be the repeat of one that was killed before it indexed.
            stale = alert is before.alert or _entry(alert) != _entry(before.alert)
            if alert is before.alert:
                return None
            changed = {"alert": vars(alert), "events": before.events | (events(alert) if events else {})}
            history = extended(before.history, before.alert, alert, current_clock().now())
            return changed | {"history": history} if history else changed

        def lifetime(value: Value) -> float | None:
            return None if _entry(_parse(key, value).alert) else LIFETIME

        item = update(self.state, (self.partition(key), "alert"), apply, lifetime=lifetime)
        if stale:
            self._reindex(key)
        return _parse(key, item.value)

    def mend_index(self, alerts: list[Alert]) -> None:
        """Write the entries that a process, killed after it changed an alert, has left out of date."""
        wanted = {(self._index, json_hash(alert.key)): alert for alert in alerts}
        stored = self.state.get_many(list(wanted))
        for place, alert in wanted.items():
            entry = stored[place].value if place in stored else {}
            if {name: value for name, value in entry.items() if name != "version"} != _entry(alert):
                self._reindex(alert.key)

    def may_be_due(self, now: float) -> bool:
        value = read(self.state, self._next).value
        return not value or value["reader"] is not None or (value["at"] is not None and value["at"] <= now)

    def begin_wake(self) -> str:
        """Call it before reading the entries, and give the result to `end_wake`."""
        reader = uuid4().hex
        update(self.state, self._next, lambda _: {"at": None, "reader": reader})
        return reader

    def end_wake(self, reader: str, earliest: float | None) -> None:
        """`earliest` is the first `wake_at` that the wake has read."""

        def finish(value: Value) -> Value | None:
            times = [time for time in (value["at"], earliest) if time is not None]
            return {"at": min(times, default=None), "reader": None} if value["reader"] == reader else None

        update(self.state, self._next, finish)

    def _reindex(self, key: str) -> None:
        # The alert is read after the entry, so of two writers the one with the newer state wins.
        entry = update(
            self.state,
            (self._index, json_hash(key)),
            lambda _: _entry(self.get(key).alert),
            lifetime=lambda entry: None if entry else 1,
        ).value
        if (wake_at := entry.get("wake_at")) is None or "entity" in entry:
            return

        def bring_forward(value: Value) -> Value | None:
            is_earlier = value and (value["at"] is None or wake_at < value["at"])
            return value | {"at": wake_at} if is_earlier else None

        update(self.state, self._next, bring_forward)

    def entries(self) -> Iterator[Value]:
        """Each has `key`, `state`, `since`, `silenced_until`, `wake_at`, and in a policy `entity`."""
        for entry in self.state.values(self._index):
            if "key" in checked((self._index, ""), StateItem(entry)).value:
                yield entry


def json_hash(value: Any) -> str:
    return hex_digest(jsonio.ascii_text(value))


def envelope(event: Event) -> dict[str, Any]:
    return {"event_type": event.event_type, "event": event.body, "meta": event.meta}


def _parse(key: str, value: Value) -> StoredAlert:
    alert = from_stored(Alert, value.get("alert", {"key": key}))
    return StoredAlert(alert, value.get("events", {}), value.get("history", []))


def _entry(alert: Alert) -> Value:
    if alert.state == RESOLVED and not alert.unqueued:
        return {}
    entry = {name: getattr(alert, name) for name in ("key", "state", "since", "silenced_until", "wake_at")}
    return entry | {"entity": alert.entity} if alert.entity else entry
