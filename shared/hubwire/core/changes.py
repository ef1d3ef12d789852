"""Reads the entity, the actor and the change from any type of event."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from hubwire.core import jsonio
from hubwire.core.errors import DecodeError
from hubwire.core.urns import Asset, asset_of

Body = dict[str, Any]
SYSTEM_ACTOR = "urn:li:corpuser:__datahub_system"
_BOOKKEEPING = frozenset({"actor", "impersonator", "attribution", "platform"})


def subject_of(body: Body) -> Asset | None:
    urn = body.get("entityUrn") or body.get("sourceUrn")
    if "specversion" in body and str(body.get("subject")).startswith("urn:li:"):
        urn = body["subject"]
    return asset_of(urn) if isinstance(urn, str) else None


def stamp_of(body: Body) -> Body:
    if "specversion" in body:
        return _stamp_of_cloud_event(body)
    stamp = body.get("auditStamp") or body.get("created")
    return stamp if isinstance(stamp, dict) else {}


def _stamp_of_cloud_event(body: Body) -> Body:
    stamp = {"actor": body["actor"]} if "actor" in body else {}
    if "time" in body:
        stamp["time"] = round(parse_time(body["time"]).timestamp() * 1000)
    return stamp


def parse_time(text: str) -> datetime:
    """ISO 8601, and all that RFC 3339 allows a CloudEvent. Without a zone, it is in UTC."""
    # A datetime has no room for a leap second.
    moment = datetime.fromisoformat(re.sub(r"(:\d\d):60", r"\1:59", text.upper()))
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def as_millis(timestamp: float) -> float:
    """Some sources write seconds. DataHub's web UI tells them from milliseconds by this same limit."""
    return timestamp if timestamp > 943_920_000_000 else timestamp * 1000


def parsed_aspect(body: Body, name: str) -> Any:
    try:
        return jsonio.loads(body[name]["value"]) if body.get(name) else None
    except jsonio.NestingError as error:
        raise DecodeError(f"The change log's {name} cannot be read. {error}") from None
    except ValueError as error:
        raise DecodeError(f"The change log's {name} is not JSON: {error}.") from None


def added_and_removed(body: Body) -> tuple[list[str], list[str]]:
    """The URNs and columns that a change log added and removed. A tag counts once for each column."""
    new, old = (set(_members(parsed_aspect(body, name), None)) for name in ("aspect", "previousAspectValue"))
    return sorted({value for _, value in new - old}), sorted({value for _, value in old - new})


def _members(value: Any, column: str | None) -> Iterator[tuple[str | None, str]]:
    if isinstance(value, dict):
        if isinstance(value.get("fieldPath"), str):
            column = value["fieldPath"]
            yield None, value["fieldPath"]
        for key, child in value.items():
            if key not in _BOOKKEEPING:
                yield from _members(child, column)
    elif isinstance(value, list):
        for child in value:
            yield from _members(child, column)
    elif isinstance(value, str) and value.startswith("urn:li:"):
        yield column, value
