"""The FIFO queue between the api function and a pipeline that takes CloudEvents over HTTP."""

from typing import Any

from hubwire.core import jsonio
from hubwire.core.errors import HubwireError, UnavailableError
from hubwire.core.event import cloud_event_id
from hubwire.core.failed_record import NewerFormatError
from hubwire.core.names import hex_digest
from hubwire.core.record import Record, file_record
from hubwire.stores.base import MAX_MESSAGE_BYTES, Queue, in_calls

VERSION = 1
PLACE = "http"


class TooLargeError(HubwireError):
    """An event does not fit in a message."""


def enqueue(queue: Queue, events: list[dict[str, Any]], now: float) -> None:
    """Return only once all are queued. After a failure the sender repeats them, and repeats are dropped."""
    head = {"version": VERSION, "received_at": int(now * 1000)}
    messages = [(_order(event), jsonio.ascii_text(head | {"cloudevent": event})) for event in events]
    if any(len(body) > MAX_MESSAGE_BYTES for _, body in messages):
        raise TooLargeError(f"An event is over {MAX_MESSAGE_BYTES:,} bytes as ASCII JSON.")
    for chunk in in_calls(messages):
        order, bodies = zip(*chunk, strict=True)
        for reason in queue.send(bodies, order=order).values():
            raise UnavailableError(f"The queue refused an event: {reason}")


def record_in(body: str, position: int) -> Record | None:
    """None if the message is not one of an inbox."""
    try:
        message = jsonio.loads(body, wrappers=2)
        version, event, received_at = message["version"], message["cloudevent"], message["received_at"]
    except (ValueError, KeyError, TypeError):
        return None
    if version > VERSION:
        raise NewerFormatError("A queued CloudEvent", version, VERSION)
    return file_record(PLACE, position, jsonio.dumps(event, allow_nan=True)) | {"timestamp": received_at}


def _order(event: dict[str, Any]) -> tuple[str, str]:
    """The message group and deduplication id. Both are hashes, since SQS limits their length and alphabet."""
    name = cloud_event_id(event)
    return hex_digest(subject) if (subject := event.get("subject")) else name, name
