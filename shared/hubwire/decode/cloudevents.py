"""CloudEvents 1.0 in JSON, over HTTP and on Kafka.

The `cloudevents` package is not used to receive: it invents a missing id, which would defeat deduplication.
"""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

import pybase64

from hubwire.core import jsonio
from hubwire.core.changes import stamp_of
from hubwire.core.errors import DecodeError
from hubwire.core.record import Record, headers_of

CloudEvent = dict[str, Any]

STRUCTURED, BATCH = "application/cloudevents+json", "application/cloudevents-batch+json"


class UnknownFormatError(DecodeError):
    """The content type names a format other than JSON."""


def cloud_event(data: Any) -> CloudEvent:
    """Validate a CloudEvent and drop its unset attributes. No error message quotes a value."""
    if not isinstance(data, dict):
        raise DecodeError("A CloudEvent should be a JSON object.")
    event = {name: value for name, value in data.items() if value is not None}
    if missing := [name for name in ("specversion", "id", "source", "type") if event.get(name, "") == ""]:
        raise DecodeError(f"The CloudEvent has no {' and no '.join(missing)}.")
    for name in ("specversion", "id", "source", "type", "subject", "time", "datacontenttype", "data_base64"):
        if not isinstance(event.get(name, ""), str):
            raise DecodeError(f"The CloudEvent's {name} is not text.")
    if event["specversion"] != "1.0":
        raise DecodeError("The CloudEvent's specversion is not 1.0.")
    if "data" in event and "data_base64" in event:
        raise DecodeError("The CloudEvent has both data and data_base64.")
    try:
        stamp_of(event)
    except ValueError:
        raise DecodeError("The CloudEvent's time is not an RFC 3339 timestamp.") from None
    if "data_base64" in event and _is_json(event.get("datacontenttype", "")):
        # Decoded here, so that credentials in its properties can be removed.
        event |= _data(_from_base64(event.pop("data_base64")), event["datacontenttype"])
    return event


def from_http(headers: Mapping[str, str], body: bytes) -> list[CloudEvent]:
    """`headers` have lower-case names. The content type alone says which mode it is."""
    content_type = headers.get("content-type", "")
    if _media_type(content_type).startswith("application/cloudevents-batch"):
        events = _document(content_type, BATCH, body)
        if not isinstance(events, list):
            raise DecodeError("A batch of CloudEvents should be a JSON array.")
        return [_numbered(number, event) for number, event in enumerate(events, start=1)]
    if _media_type(content_type).startswith("application/cloudevents"):
        return [cloud_event(_document(content_type, STRUCTURED, body))]
    attributes = {name[3:]: _unquoted(name, text) for name, text in headers.items() if name.startswith("ce-")}
    if not attributes:
        raise UnknownFormatError(f"Send {STRUCTURED}, {BATCH}, or the attributes as ce- headers.")
    return [_binary(attributes, content_type, body)]


def from_kafka(record: Record) -> CloudEvent | None:
    """None for a tombstone. Without headers the value is taken for a whole event."""
    try:
        headers = {
            name: value.decode()
            for name, value in headers_of(record).items()
            if name.startswith("ce_") or name == "content-type"
        }
    except ValueError:
        raise DecodeError("A header of the CloudEvent is not UTF-8.") from None
    content_type, value = headers.pop("content-type", ""), _from_base64(record.get("value") or "")
    structured = _media_type(content_type).startswith("application/cloudevents")
    if headers and not structured:
        return _binary({name[3:]: text for name, text in headers.items()}, content_type, value)
    if not value:
        return None
    return cloud_event(_document(content_type if structured else STRUCTURED, STRUCTURED, value))


def _binary(attributes: dict[str, str], content_type: str, body: bytes) -> CloudEvent:
    return cloud_event(attributes | {"datacontenttype": content_type or None} | _data(body, content_type))


def _data(body: bytes, content_type: str) -> dict[str, Any]:
    if not body:
        return {}
    try:
        if _is_json(content_type) or not content_type:
            return {"data": jsonio.loads(body)}
        if re.search("^text/|[/+]xml$", _media_type(content_type)):
            return {"data": body.decode()}
    except jsonio.NestingError:
        raise
    except ValueError:
        if _is_json(content_type):
            raise DecodeError("The CloudEvent's data is not the JSON that its content type says.") from None
    return {"data_base64": pybase64.b64encode_as_string(body)}


def _document(content_type: str, expected: str, body: bytes) -> Any:
    if _media_type(content_type) != expected:
        raise UnknownFormatError(f"Of the event formats, only {expected} is taken here.")
    return jsonio.decode(body, f"The CloudEvent ({len(body)} bytes) is not JSON")


def _numbered(number: int, event: Any) -> CloudEvent:
    try:
        return cloud_event(event)
    except DecodeError as error:
        raise DecodeError(f"Event {number} of the batch: {error}") from None


def _unquoted(name: str, text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = re.sub(r"\\(.)", r"\1", text[1:-1])
    try:
        return unquote_to_bytes(text).decode()
    except UnicodeError:
        raise DecodeError(f"The header {name} is not UTF-8.") from None


def _from_base64(text: str) -> bytes:
    try:
        return pybase64.b64decode(text, None, True)
    except (ValueError, TypeError):
        raise DecodeError("The CloudEvent's data is not base64.") from None


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _is_json(content_type: str) -> bool:
    return _media_type(content_type).endswith(("/json", "+json"))
