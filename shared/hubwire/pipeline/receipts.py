"""Receipts keep a redelivered event from making a second message or ticket."""

import threading
from collections import deque
from collections.abc import Iterable

from hubwire.model.names import slug
from hubwire.model.parallel import in_order
from hubwire.stores.base import Entry, Key, State, read, update

LIFETIME = 14 * 86_400
_WRITERS = 16


class Receipts:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._prefix = f"{slug(pipeline)}#receipt#"
        self._owed: deque[str] = deque()
        self._lock = threading.Lock()

    def exists(self, event_id: str) -> bool:
        with self._lock:
            if event_id in self._owed:
                return True
        return bool(read(self._state, self._key(event_id)).value)

    def owe(self, event_ids: Iterable[str]) -> None:
        """Note what was sent. It is remembered here until `write` succeeds."""
        with self._lock:
            self._owed.extend(event_ids)

    def write(self) -> None:
        if not self._owed:
            return
        with self._lock:
            # A digest owes thousands at once.
            for event_id in in_order(self._write_one, list(self._owed), _WRITERS):
                self._owed.remove(event_id)

    def _write_one(self, event_id: str) -> str:
        update(self._state, self._key(event_id), dict, lifetime=LIFETIME, known=Entry({}))
        return event_id

    def _key(self, event_id: str) -> Key:
        return self._prefix + event_id, "receipt"
