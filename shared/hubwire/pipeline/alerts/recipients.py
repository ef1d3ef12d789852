"""What each recipient of an alert, an action and its `for_each` item, has been told.

A recipient's state item has its `action` and `item`; `told`, the number of the last change that reached it;
`open`, by id, the firings that it may have heard of and has not heard the end of; `sending`, the id of a
firing whose call has begun and has no known result; and the action's `handles`, by firing.
"""

from collections.abc import Callable
from typing import Any

from hubwire.core.deadline import pause
from hubwire.core.errors import PermanentError, UnavailableError
from hubwire.core.event import Event
from hubwire.core.retry import retry
from hubwire.pipeline.alerts.machine import Change
from hubwire.pipeline.alerts.store import LIFETIME, AlertStore, json_hash
from hubwire.stores.base import Key, Value, read, update

_NEW: Value = {"told": 0, "open": {}, "sending": None, "handles": {}}
_CLOSED_HANDLES_KEPT = 3
_HANDLE_TRIES = 9
"""With the waits between them, about 25 seconds."""


def identity(item: Any) -> str:
    return json_hash(item["urn"] if isinstance(item, dict) and item.get("urn") else item)


class Recipient:
    def __init__(self, store: AlertStore, action: str, event: Event) -> None:
        self._state = store.state
        self._names = {"action": action, "item": event.meta.get("item")}
        self.identity = identity(event.meta.get("item"))
        self.key: Key = store.partition(event.meta["alert"]["key"]), f"told#{action}#{self.identity}"

    def read(self) -> Value:
        return _NEW | read(self._state, self.key).value

    def change(self, changed: Callable[[Value], Value]) -> Value:
        """Merge in what `changed` gives, and return the value as it was before."""
        before = _NEW

        def apply(value: Value) -> Value:
            nonlocal before
            before = _NEW | value
            return before | self._names | changed(before)

        update(self._state, self.key, apply, lifetime=lambda notified: None if notified["open"] else LIFETIME)
        return before


class Recipients:
    def __init__(self, store: AlertStore) -> None:
        self._store = store
        self._unstored: dict[tuple[Key, str], Any] = {}
        """The handles that an outage kept from being stored, by recipient and firing."""

    def who_heard(self, resolution: Change, action: str) -> dict[str, Any]:
        """The `for_each` items, by identity, that were sent a firing which this resolution ends."""
        return {
            identity(value["item"]): value["item"]
            for value in self._store.state.values(self._store.partition(resolution["key"]))
            if value.get("action") == action and open_before(value, resolution)
        }

    def get(self, action: str, event: Event) -> Any:
        """The handle that an action has kept with the event's firing, or None."""
        if "alert" not in event.meta:
            return None
        recipient, firing_id = Recipient(self._store, action, event), event.meta["alert"]["id"]
        if (recipient.key, firing_id) in self._unstored:
            self.keep(action, event, self._unstored[recipient.key, firing_id])
        return recipient.read()["handles"].get(firing_id)

    def keep(self, action: str, event: Event, handle: Any) -> None:
        def with_handle(value: Value) -> Value:
            dropped = [name for name in value["handles"] if name not in value["open"]][:-_CLOSED_HANDLES_KEPT]
            kept = {name: old for name, old in value["handles"].items() if name not in dropped}
            return {"handles": kept | {event.meta["alert"]["id"]: handle}}

        if "alert" in event.meta:
            # Failing the delivery instead would repeat the call that made the ticket or the message.
            recipient = Recipient(self._store, action, event)
            name = recipient.key, event.meta["alert"]["id"]
            self._unstored[name] = handle
            try:
                retry(lambda: recipient.change(with_handle), UnavailableError, _wait_or_raise)
            except PermanentError:
                self._unstored.pop(name, None)
                raise
            self._unstored.pop(name, None)


def _wait_or_raise(error: UnavailableError, attempt: int) -> None:
    if attempt >= _HANDLE_TRIES:
        raise error
    pause(0.05 * 2**attempt)


def open_before(notified: Value, change: Change) -> list[Change]:
    """The recipient's open firings that must be resolved before, or by, this change."""
    return [
        firing
        for firing in notified["open"].values()
        if firing["change"] < change["change"] and (firing["id"], "firing") != (change["id"], change["state"])
    ]
