"""The bytes that registries put before an Avro value."""

import struct
import zlib
from uuid import UUID

from hubwire.core.errors import DecodeError
from hubwire.core.record import Record, headers_of

MAX_DECOMPRESSED_MIB = 32

CONFLUENT, CONFLUENT_GUID, GLUE = 0, 1, 3
_SCHEMA_HEADER = "__value_schema_id"
_GLUE_PLAIN, _GLUE_ZLIB = 0, 5
_CONFLUENT_ID = struct.Struct(">xI").unpack_from

SchemaId = int | UUID | str
"""Confluent's number or GUID, or the text of Glue's version id."""


def unframe(raw: bytes) -> tuple[SchemaId | None, bytes, int]:
    """The schema's id, the value's bytes, and where in them it begins. The id is None without a frame."""
    if len(raw) > 5 and raw[0] == CONFLUENT:
        return _CONFLUENT_ID(raw)[0], raw, 5
    if len(raw) > 18 and raw[0] == GLUE and raw[1] in (_GLUE_PLAIN, _GLUE_ZLIB):
        digits = raw[2:18].hex()
        uuid = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
        return (uuid, _decompress(raw[18:]), 0) if raw[1] == _GLUE_ZLIB else (uuid, raw, 18)
    return None, raw, 0


def may_name_schema(record: Record) -> bool:
    """Looks only at the headers' names, since tracing puts headers on every record."""
    try:
        for header in record.get("headers") or ():
            for name in header:
                if name.lower() == _SCHEMA_HEADER:
                    return True
    except (TypeError, AttributeError):
        return True
    return False


def schema_in_header(record: Record) -> SchemaId | None:
    """Confluent's serializers can name the schema in a header, and then put nothing before the value."""
    if not may_name_schema(record):
        return None
    try:
        header = headers_of(record).get(_SCHEMA_HEADER)
    except ValueError as error:
        raise DecodeError(f"The record's headers cannot be read: {error}.") from None
    if header is None:
        return None
    if len(header) == 17 and header[0] == CONFLUENT_GUID:
        return UUID(bytes=header[1:])
    if len(header) == 5 and header[0] == CONFLUENT:
        return int.from_bytes(header[1:])
    raise DecodeError(f"The header {_SCHEMA_HEADER} holds neither a Confluent schema id nor a GUID.")


def _decompress(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        plain = inflater.decompress(data, MAX_DECOMPRESSED_MIB * 2**20 + 1)
    except zlib.error as error:
        raise DecodeError(f"The value's Glue frame says zlib, but it does not decompress: {error}") from None
    if len(plain) > MAX_DECOMPRESSED_MIB * 2**20:
        raise DecodeError(f"The value decompresses to more than the limit of {MAX_DECOMPRESSED_MIB} MiB.")
    if not inflater.eof:
        raise DecodeError("The value's zlib data is cut short.")
    return plain


def looks_like(raw: bytes) -> str:
    """What some bytes seem to be, for the person who reads the dead letter."""
    if raw[:2] == b"\x1f\x8b":
        return "gzip data"
    text = raw[:60].decode(errors="ignore")
    if text.lstrip().startswith('"{'):
        # Not quoted, because an event's credentials may come first.
        return "JSON that was encoded twice"
    if text.strip() and "".join(text.split()).isprintable():
        return f"plain text, beginning {text!r}"
    return f"binary data, beginning {raw[:12].hex(' ')}"
