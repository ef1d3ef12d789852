"""Reads the time at which an event happened from its own fields."""

from contextlib import suppress
from typing import Any

from hubwire.core.changes import stamp_of
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, Event
from hubwire.core.failed_record import is_millis


def time_of(event: Event) -> float | None:
    """In seconds. None if the event gives no usable time."""
    body = event.body
    candidates = [_field(body.get("auditStamp"), "time")]
    if event.event_type == CHANGE_LOG:
        # A run's result may be reported long after the run.
        candidates = [
            _field(event.aspect, "timestampMillis"),
            _field(body.get("created"), "time"),
            _field(body.get("systemMetadata"), "lastObserved"),
        ]
    elif event.event_type == CLOUD_EVENT and isinstance(body.get("time"), str):
        with suppress(ValueError):
            candidates = [stamp_of(body).get("time")]
    return next((millis / 1000 for millis in candidates if is_millis(millis)), None)


def _field(block: Any, name: str) -> Any:
    return block.get(name) if isinstance(block, dict) else None
