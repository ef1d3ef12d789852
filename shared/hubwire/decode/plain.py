"""Events written as JSON: envelopes, platform events and bare events."""

from collections.abc import Collection
from typing import Any

from hubwire.core import jsonio
from hubwire.core.errors import DecodeError
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, RELATIONSHIP_CHANGE
from hubwire.core.names import suggest
from hubwire.decode.bodies import Body, Decoded, normalize, platform_event
from hubwire.decode.cloudevents import cloud_event
from hubwire.decode.framing import looks_like

_TYPE_BY_FIELD = {
    "changeType": CHANGE_LOG,
    "category": ENTITY_CHANGE,
    "relationshipType": RELATIONSHIP_CHANGE,
}


def decode_json(raw: bytes, event_types: Collection[str]) -> Decoded | None:
    text = raw.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text[:1] not in (b"{", b"["):
        raise DecodeError(
            f"The value ({len(raw)} bytes) is neither Avro in Confluent or Glue framing nor a JSON object. "
            f"It looks like {looks_like(raw)}."
        )
    data = jsonio.decode(text, "The value begins like JSON, but is not")
    if not isinstance(data, dict):
        raise DecodeError("The value is a JSON array, not one event.")
    if "specversion" in data:
        return CLOUD_EVENT, cloud_event(data), None
    if "event_type" in data:
        return _envelope(data, event_types)
    if "payload" in data and "name" in data:
        return platform_event(data)
    for field, event_type in _TYPE_BY_FIELD.items():
        if field in data:
            return event_type, normalize(event_type, _without_union_names(data)), None
    raise DecodeError(
        f"The JSON is not an event: it has none of event_type, specversion, {', '.join(_TYPE_BY_FIELD)}."
    )


def _envelope(data: dict[str, Any], event_types: Collection[str]) -> Decoded:
    event_type, meta = data["event_type"], data.get("meta")
    if not isinstance(event_type, str) or event_type not in event_types:
        name = str(event_type)[:100]
        raise DecodeError(f"{name} is not an event type. {suggest(name, event_types)}")
    return event_type, normalize(event_type, data.get("event")), meta if isinstance(meta, dict) else None


def _without_union_names(data: Body) -> Body:
    """Dumps of the daemon's consumer write a nested record as [its type's name, its fields]."""
    plain = dict(data)
    for name, value in data.items():
        match value:
            case [str(kind), dict(fields)] if kind.startswith("com.linkedin."):
                plain[name] = _without_union_names(fields)
    return plain
