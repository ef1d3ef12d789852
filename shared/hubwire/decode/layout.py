"""One writer's schema, ready to read with."""

import io
from typing import Any

import fastavro
from fastavro.schema import to_parsing_canonical_form

from hubwire.model import jsonio
from hubwire.model.errors import DecodeError

_NULL, _PRESENT = 0, 2
"""The first and second branch of a union, as Avro writes their numbers."""


class Layout:
    def __init__(self, text: str) -> None:
        try:
            self.text = to_parsing_canonical_form(jsonio.loads(text))
            schema = jsonio.loads(self.text)
            self.name: str = schema["name"].rpartition(".")[2]
            self._schema = fastavro.parse_schema(schema)
        except Exception as error:  # fastavro has no base class for what it raises.
            raise DecodeError(f"The writer's schema is not that of an Avro record: {error!r}") from error
        self._change_types = _change_types(schema) if self.name == "MetadataChangeLog" else None

    def read(self, raw: bytes, start: int) -> dict[str, Any]:
        """The whole record. With the wrong layout Avro can read plausible nonsense, but leaves bytes over."""
        stream = io.BytesIO(raw)
        stream.seek(start)
        try:
            record: Any = fastavro.schemaless_reader(stream, self._schema)
        except Exception as error:
            reason = "it ends too soon" if isinstance(error, EOFError) else f"{type(error).__name__}: {error}"
            raise DecodeError(reason[:200]) from error
        if stream.tell() != len(raw):
            raise DecodeError(f"{len(raw) - stream.tell()} bytes are left unread")
        return record  # type: ignore[no-any-return]

    def leading_fields(self, raw: bytes, at: int) -> dict[str, Any] | None:
        """A change log's first fields, from as little as the start of its bytes. None if in any doubt."""
        if self._change_types is None:
            return None
        try:
            if raw[at] != _NULL:
                return None
            entity_type, at = _string(raw, at + 1)
            if raw[at] != _PRESENT:
                return None
            urn, at = _string(raw, at + 1)
            if raw[at] == _PRESENT:
                at = _span(raw, _span(raw, at + 1)[1])[1] - 1
            elif raw[at] != _NULL:
                return None
            if raw[at + 2] != _PRESENT:
                return None
            change_type = self._change_types[raw[at + 1]]
            aspect, _ = _string(raw, at + 3)
        except (LookupError, UnicodeDecodeError):
            return None
        return {"entityType": entity_type, "entityUrn": urn, "changeType": change_type, "aspectName": aspect}


def _span(raw: bytes, at: int) -> tuple[int, int]:
    """Where the bytes of a string of under 8 KiB begin and end."""
    size = raw[at]
    if size > 127:
        at += 1
        size = size & 127 | raw[at] << 7
    end = at + 1 + (size >> 1)
    if size & 1 or size > 16_383 or end > len(raw):
        raise IndexError(at)
    return at + 1, end


def _string(raw: bytes, at: int) -> tuple[str, int]:
    start, end = _span(raw, at)
    return raw[start:end].decode(), end


def _change_types(schema: dict[str, Any]) -> dict[int, str] | None:
    """The enum's symbols by their byte, if the schema begins in the way that `leading_fields` reads."""
    match [(field["name"], field["type"]) for field in schema.get("fields", [])[:6]]:
        case [
            ("auditHeader", ["null", _]),
            ("entityType", "string"),
            ("entityUrn", ["null", "string"]),
            ("entityKeyAspect", ["null", {"fields": [{"type": "bytes"}, {"type": "string"}]}]),
            ("changeType", {"symbols": symbols}),
            ("aspectName", ["null", "string"]),
        ]:
            return {2 * index: symbol for index, symbol in enumerate(symbols[:64])}
    return None
