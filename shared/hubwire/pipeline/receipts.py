"""Receipts keep a redelivered event from making a second message or ticket."""

import threading
from collections import deque
from collections.abc import Iterable

from hubwire.model.names import slug
from hubwire.stores.base import Entry, Key, State, read, update

LIFETIME = 14 * 86_400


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
        with self._lock:
            while self._owed:
                update(self._state, self._key(self._owed[0]), dict, lifetime=LIFETIME, known=Entry({}))
                self._owed.popleft()

    def _key(self, event_id: str) -> Key:
        return self._prefix + event_id, "receipt"
