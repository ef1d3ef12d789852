"""Keeps an event as the JSON of its envelope, for a pipeline whose action sends only that.

A batch of parsed events is too large for the processor's cache. Writing each envelope as soon as it is
decoded, and freeing its many small objects then, saves about a fifth of the time.
"""

from typing import Any

from hubwire.core import jsonio
from hubwire.core.event import Event


class _PackedEvent(Event):
    """Only built-in actions see it. Its `body` and `meta` are parsed anew each time they are read."""

    __slots__ = ("_envelope",)

    def __init__(self, event: Event) -> None:
        self.event_type, self.id, self.key = event.event_type, event.id, event.key
        # orjson leaves several kilobytes of room behind what it writes, and a copy does not.
        self._envelope = memoryview(event.to_bytes()).tobytes()

    @property
    def body(self) -> dict[str, Any]:  # type: ignore[override]
        return self._unpacked().body

    @property
    def meta(self) -> dict[str, Any]:  # type: ignore[override]
        return self._unpacked().meta

    def replace(self, **changes: Any) -> Event:
        return self._unpacked().replace(**changes)

    def to_bytes(self) -> bytes:
        return self._envelope

    def _unpacked(self) -> Event:
        envelope = jsonio.loads(self._envelope, wrappers=1)
        return Event(self.event_type, envelope["event"], envelope["meta"], self.id, self.key)


def packed(event: Event) -> Event:
    try:
        return _PackedEvent(event)
    except Exception:  # noqa: BLE001 - the action meets the same fault, and reports it
        return event
