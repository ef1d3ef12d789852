"""A record's value to an event, whichever way it was written."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pybase64 import b64decode

from hubwire.decode import framing
from hubwire.decode.bodies import normalize, platform_event
from hubwire.decode.plain import Decoded, decode_json
from hubwire.decode.schemas import Schemas
from hubwire.model.errors import DecodeError
from hubwire.model.event import CHANGE_LOG

_PREFIX = 512
"""Characters of base64 that nearly always hold a change log's leading fields."""


class Decoder:
    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas

    def decode(self, value: str, event_types: Collection[str]) -> Decoded | None:
        """The event in a base64 value; None for one that pipelines ignore."""
        try:
            raw = b64decode(value, validate=True)
        except (ValueError, TypeError):
            raise DecodeError("The record's value is not base64.") from None
        frame = framing.header(raw)
        if frame is None:
            return decode_json(raw, event_types)
        schema_id, start, compressed = frame
        if compressed:
            raw, start = framing.decompress(raw[start:]), 0
        layout, data = self.schemas.read(schema_id, raw, start)
        if layout.name == "MetadataChangeLog":
            return CHANGE_LOG, normalize(CHANGE_LOG, data), None
        if layout.name != "PlatformEvent":
            raise DecodeError(f"The value is a {layout.name}, not a MetadataChangeLog or a PlatformEvent.")
        inner = platform_event(data)
        return inner and (*inner, None)

    def leading_fields(self, value: str) -> dict[str, Any] | None:
        """A change log's first fields, without touching the rest. None if only `decode` can tell."""
        raw = _prefix(value)
        frame = framing.header(raw)
        if frame is None or frame[2]:
            return None
        if frame[0] not in self.schemas.known:
            self.schemas.ask(frame[0])
        return self.schemas.known[frame[0]][0].leading_fields(raw, frame[1])

    def writer_schema(self, value: str) -> str | None:
        """The known layout that fits a value, or else the likeliest. Asks no registry."""
        frame = framing.header(_prefix(value))
        if frame is None or frame[0] not in self.schemas.known:
            return None
        schema_id, start, compressed = frame
        layouts = self.schemas.known[schema_id]
        for layout in layouts[1:]:
            with suppress(DecodeError, ValueError):
                content = b64decode(value)[start:]
                layout.read(framing.decompress(content) if compressed else content, 0)
                return layout.text
        return layouts[0].text

    def offer_schema(self, value: str, text: str) -> None:
        if frame := framing.header(_prefix(value)):
            self.schemas.offer(frame[0], text)


def _prefix(value: str) -> bytes:
    try:
        return b64decode(value[:_PREFIX], validate=True)
    except (ValueError, TypeError, KeyError):
        return b""  # `decode` reports it.
