"""An event's body as the daemon writes it: known fields only, nulls left out, defaults filled in."""

from typing import Any

from hubwire.core import jsonio
from hubwire.core.aspects import NO_RUN
from hubwire.core.errors import DecodeError
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, RELATIONSHIP_CHANGE
from hubwire.decode.cloudevents import cloud_event

Body = dict[str, Any]
Decoded = tuple[str, Body, dict[str, Any] | None]
"""An event's type, its body, and the `meta` that it came with."""

_SYSTEM_DEFAULTS: Body = {"lastObserved": 0, "runId": NO_RUN, "lastRunId": NO_RUN}
_SYSTEM_FIELDS = frozenset(
    {*_SYSTEM_DEFAULTS, "pipelineName", "registryName", "registryVersion", "properties", "version"}
    | {"schemaVersion", "aspectCreated", "aspectModified"}
)
PLATFORM_EVENTS = {"entityChangeEvent": ENTITY_CHANGE, "relationshipChangeEvent": RELATIONSHIP_CHANGE}


def normalize(event_type: str, data: Any) -> Body:
    if not isinstance(data, dict):
        raise DecodeError(f"The {event_type} is not a JSON object.")
    build = _BUILDERS.get(event_type)
    try:
        return build(data) if build else data
    except DecodeError:
        raise
    except KeyError as error:
        raise DecodeError(f"The {event_type} has no {error.args[0]}.") from None
    except UnicodeDecodeError as error:
        raise DecodeError(f"The {event_type} holds an aspect that is not UTF-8: {error.reason}.") from None
    except (TypeError, AttributeError):
        raise DecodeError(f"The {event_type} has an aspect, stamp or header that is not an object.") from None


def platform_event(data: Any) -> Decoded | None:
    """The event inside a PlatformEvent. None for the kinds that pipelines do not take."""
    try:
        event_type = PLATFORM_EVENTS.get(data["name"])
        if event_type is None:
            return None
        payload = data["payload"]["value"]
        return platform_payload(event_type, payload)
    except (KeyError, TypeError):
        raise DecodeError("The platform event has no name, or no payload.value.") from None


def platform_payload(event_type: str, payload: Any) -> Decoded:
    if not isinstance(payload, dict):
        payload = jsonio.decode(payload, "The platform event's payload is not JSON")
    return event_type, normalize(event_type, payload), None


def _change_log(data: Body) -> Body:
    body = {"entityType": _text(data, "entityType")}
    if data.get("entityUrn") is not None:
        body["entityUrn"] = _text(data, "entityUrn")
    body["changeType"] = _text(data, "changeType")
    for name, convert in _CHANGE_LOG_FIELDS:
        if (value := data.get(name)) is not None:
            body[name] = convert(value) if convert else value
    return body


def _entity_change(data: Body) -> Body:
    entity_type, urn = data["entityType"], data["entityUrn"]
    category, operation = data["category"], data["operation"]
    body: Body = {"entityType": entity_type, "entityUrn": urn, "category": category, "operation": operation}
    if not (type(entity_type) is type(urn) is type(category) is type(operation) is str):
        for name in body:
            _text(body, name)
    if (modifier := data.get("modifier")) is not None:
        body["modifier"] = modifier
    if (stamp := data.get("auditStamp")) is not None:
        body["auditStamp"] = _stamp(stamp)
    body["version"] = data.get("version") or 0
    if parameters := data.get("parameters"):
        body["parameters"] = parameters
    return body


def _relationship_change(data: Body) -> Body:
    required = ("sourceUrn", "destinationUrn", "operation", "relationshipType")
    body: Body = {name: _text(data, name) for name in required}
    for name in ("auditHeader", "lifecycleOwner", "via", "properties"):
        if (value := data.get(name)) is not None:
            body[name] = value
    if (stamp := data.get("auditStamp")) is not None:
        body["auditStamp"] = _stamp(stamp)
    return body


def _text(data: Body, name: str) -> str:
    value = data[name]
    if not isinstance(value, str):
        raise DecodeError(f"The event's {name} is not text.")
    return value


def _aspect(aspect: Body) -> Body:
    value = aspect["value"]
    if isinstance(value, bytes):
        value = value.decode()
    elif not isinstance(value, str):
        value = jsonio.dumps(value).decode()
    return {"value": value, "contentType": aspect.get("contentType") or "application/json"}


def _stamp(stamp: Body) -> Body:
    if len(stamp) == 2 and stamp.get("time") and stamp.get("actor"):
        return stamp
    return _known(stamp, _STAMP_FIELDS)


def _system_metadata(data: Body) -> Body:
    if None in data.values() or not _SYSTEM_FIELDS.issuperset(data):
        data = _known(data, _SYSTEM_FIELDS)
    body = _SYSTEM_DEFAULTS | data
    for name in ("aspectCreated", "aspectModified"):
        if name in body:
            body[name] = _stamp(body[name])
    return body


def _known(data: Body, names: frozenset[str]) -> Body:
    return {name: value for name, value in data.items() if value is not None and name in names}


def _audit_header(header: Body) -> Body:
    # Avro's JSON form has one character for each byte of a `fixed`.
    return {
        name: value.decode("latin-1") if isinstance(value, bytes) else value
        for name, value in header.items()
        if value is not None
    }


_STAMP_FIELDS = frozenset({"time", "actor", "impersonator", "message"})
_CHANGE_LOG_FIELDS: tuple[tuple[str, Any], ...] = (
    ("auditHeader", _audit_header),
    ("entityKeyAspect", _aspect),
    ("aspectName", None),
    ("aspect", _aspect),
    ("systemMetadata", _system_metadata),
    ("headers", None),
    ("previousAspectValue", _aspect),
    ("previousSystemMetadata", _system_metadata),
    ("created", _stamp),
)
_BUILDERS = {
    CLOUD_EVENT: cloud_event,
    CHANGE_LOG: _change_log,
    ENTITY_CHANGE: _entity_change,
    RELATIONSHIP_CHANGE: _relationship_change,
}
