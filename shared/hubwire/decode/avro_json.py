"""Avro's JSON encoding, in which DataHub's Events API serves a Kafka record.

An optional value is wrapped in its type's name, as in `{"string": "x"}`, and bytes are a string with one
character for each byte. No schema comes with a record, and none is needed: every layout of DataHub's has the
same fields optional. The result is what the binary reader gives for the same record.
"""

import re
from collections.abc import Sequence
from typing import Any

from hubwire.core import jsonio
from hubwire.core.errors import DecodeError
from hubwire.core.event import CHANGE_LOG
from hubwire.core.outcome import Outcome
from hubwire.decode.bodies import PLATFORM_EVENTS, Decoded, normalize, platform_event
from hubwire.decode.filter import BuiltInFilter, searchable_texts

_PRIMITIVES = frozenset({"string", "long", "int"})
_MAPS = frozenset({"properties", "headers"})

# How the server begins each kind of record, if no text there needs an escape.
_PLATFORM_START = re.compile(r'\{"header":\{"timestampMillis":\d+\},"name":"(\w+)","payload":\{"value":"\{')
_PLATFORM_END = '}","contentType":"application/json"}}'
_CHANGE_LOG_START = re.compile(
    r'\{"auditHeader":null,"entityType":"(?P<entityType>\w+)",'
    r'"entityUrn":\{"string":"(?P<entityUrn>[^"\\]*)"\},"entityKeyAspect":null,'
    r'"changeType":"(?P<changeType>\w+)","aspectName":\{"string":"(?P<aspectName>\w+)"\},'
)
_HIDING_ESCAPE = re.compile(r"\\[u/]")


class AvroJsonDecoder:
    def __init__(self, screens: Sequence[BuiltInFilter]) -> None:
        self.screens = screens
        self._searches = {
            name: [texts for texts in searchable_texts(screens, event_type) if all(map(str.isascii, texts))]
            for name, event_type in PLATFORM_EVENTS.items()
        }
        """By a platform event's name. Only ASCII is written the same at any depth of JSON."""

    def decode(self, text: object) -> Decoded | Outcome:
        if not isinstance(text, str):
            raise DecodeError("The record's value is not text.")
        if self.screens and self._rules_out(text):
            return Outcome.FILTERED
        data = jsonio.decode(text, "The value from the Events API is not JSON")
        if isinstance(data, dict) and "payload" in data:
            return platform_event(_record(data)) or Outcome.IGNORED
        if isinstance(data, dict) and "changeType" in data:
            return CHANGE_LOG, normalize(CHANGE_LOG, _record(data)), None
        raise DecodeError("The value from the Events API is neither a MetadataChangeLog nor a PlatformEvent.")

    def _rules_out(self, text: str) -> bool:
        """Whether the filters cannot pass the record, as far as that shows without parsing it."""
        if start := _PLATFORM_START.match(text):
            for choices in self._searches.get(start[1], ()):
                for choice in choices:
                    if choice in text:
                        break
                else:
                    return text.endswith(_PLATFORM_END) and not _HIDING_ESCAPE.search(text)
        elif start := _CHANGE_LOG_START.match(text):
            leading = start.groupdict()
            for screen in self.screens:
                if not screen.may_accept(leading):
                    return True
        return False


def _record(data: dict[str, Any]) -> dict[str, Any]:
    """A record without its null fields and type names. Like the daemon, this also takes bare values."""
    record = {}
    for name, value in data.items():
        if type(value) is dict:
            if name in _MAPS:
                inner = value.get("map")
                value = inner if len(value) == 1 and type(inner) is dict else value
            else:
                if len(value) == 1:
                    [(kind, inner)] = value.items()
                    value = inner if kind in _PRIMITIVES or "." in kind else value
                if type(value) is dict:
                    value = _record(value)
        elif name == "value" and type(value) is str and not value.isascii():
            value = _bytes(value)
        if value is not None:
            record[name] = value
    return record


def _bytes(text: str) -> bytes:
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        raise DecodeError(
            "A payload has a character above U+00FF, so it is not Avro's form of bytes."
        ) from None
