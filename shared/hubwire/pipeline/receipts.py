"""Receipts keep a redelivered event from making a second message or ticket."""

from collections.abc import Iterable

from hubwire.core.deadline import current_clock
from hubwire.core.names import slug
from hubwire.core.parallel import in_order
from hubwire.stores.base import Key, State, StateItem, read, read_many, update

LIFETIME = 14 * 86_400
_WRITERS = 16


class Receipts:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._prefix = f"{slug(pipeline)}#receipt#"
        self._unstored: set[str] = set()
        """Sent, but not yet stored."""

    def exists(self, event_id: str) -> bool:
        return event_id in self._unstored or bool(read(self._state, self._key(event_id)).value)

    def times(self, event_ids: Iterable[str]) -> dict[str, float | None]:
        """When each of those that have a receipt was sent. An earlier release's receipts have no time."""
        stored = read_many(self._state, {self._key(event_id): event_id for event_id in event_ids})
        return {event_id: receipt.get("at") for event_id, receipt in stored.items() if receipt}

    def store(self, event_ids: list[str]) -> None:
        self._unstored.update(event_ids)
        # A digest stores thousands at once.
        list(in_order(self._write, event_ids, _WRITERS))

    def catch_up(self) -> None:
        """Store those that an outage kept from being stored."""
        self.store(list(self._unstored))

    def _write(self, event_id: str) -> None:
        receipt = {"at": round(current_clock().now(), 3)}
        update(self._state, self._key(event_id), lambda _: receipt, lifetime=LIFETIME, known=StateItem({}))
        self._unstored.discard(event_id)

    def _key(self, event_id: str) -> Key:
        return self._prefix + event_id, "receipt"
