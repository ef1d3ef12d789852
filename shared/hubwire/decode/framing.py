"""The bytes that registries put before an Avro value."""

import struct
import zlib

from hubwire.model.errors import DecodeError

MAX_DECOMPRESSED_MIB = 32

CONFLUENT, GLUE = 0, 3
_GLUE_PLAIN, _GLUE_ZLIB = 0, 5
_CONFLUENT_ID = struct.Struct(">xI").unpack_from

SchemaId = int | str
"""Confluent's number, or Glue's UUID."""


def unframe(raw: bytes) -> tuple[SchemaId | None, bytes, int]:
    """The schema's id, the bytes that hold the value, and where in them it begins. No frame, no id."""
    if len(raw) > 5 and raw[0] == CONFLUENT:
        return _CONFLUENT_ID(raw)[0], raw, 5
    if len(raw) > 18 and raw[0] == GLUE and raw[1] in (_GLUE_PLAIN, _GLUE_ZLIB):
        digits = raw[2:18].hex()
        uuid = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
        return (uuid, _decompress(raw[18:]), 0) if raw[1] == _GLUE_ZLIB else (uuid, raw, 18)
    return None, raw, 0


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
