"""Avro readers, compiled from a schema to straight-line Python.

A change log is some fifty small optional fields, and a general reader spends most of its time deciding
what comes next: fastavro takes about twice as long over one. The tests hold these readers against it.
"""

import struct
from collections.abc import Callable
from typing import Any

Reader = Callable[[bytes, int], tuple[dict[str, Any], int]]
"""From some bytes and a position to a record, without its null fields, and the position after it.

It raises one of `MISREAD`. Slices are not checked, so that position may lie beyond the end.
"""
MISREAD = (LookupError, ValueError, struct.error)

_MAX_LINES = 20_000
_MAX_CHARACTERS = 2_000_000
_MAX_VALUES = 200_000
"""In one record's arrays and maps. A null takes no bytes, so the record's size is no limit."""
_TOO_MANY_VALUES = f"its arrays and maps hold more than the limit of {_MAX_VALUES:,} values"
_SMALL = tuple(-1 if byte & 129 else byte >> 1 for byte in range(256))
"""By its first byte: a number from 0 to 63, which most lengths are, or else -1."""
_CONTINUES = bytes(byte >> 7 for byte in range(256))
"""Translates each byte of a number to whether another follows."""
_SIX_BYTES = bytes([1, 1, 1, 1, 1, 0])


def compile_reader(schema: dict[str, Any]) -> Reader:
    """The schema is in Parsing Canonical Form. Its names enter the source only as `repr` writes them."""
    source = _CodeGenerator()
    source.read(schema, "record", 1)
    text = "\n".join(["def read(data, at):", "    spent = 0", *source.lines, "    return record, at"])
    scope: dict[str, Any] = {
        "small": _SMALL,
        "integer": _integer,
        "length": _length,
        "block_size": _block_size,
        "unpack": struct.unpack_from,
    }
    exec(compile(text, "<avro reader>", "exec"), scope)
    reader: Reader = scope["read"]
    return reader


class _CodeGenerator:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._named: dict[str, Any] = {}
        self._characters = self._values = 0

    def read(self, schema: Any, into: str, depth: int) -> None:
        """Add the lines that read one value into a variable or an item."""

        def emit(*lines: str) -> None:
            self.lines += ["    " * depth + line for line in lines]
            self._characters += sum(map(len, lines)) + 4 * depth * len(lines)

        self._values += 1
        if len(self.lines) > _MAX_LINES or self._characters > _MAX_CHARACTERS:
            raise ValueError("the schema is too large")
        if isinstance(schema, dict) and "name" in schema:
            self._named[schema["name"]] = schema
        local = f"value{len(self.lines)}"
        # A length or an index, with `at` left on its last byte.
        length = "if (n := small[data[at]]) < 0: n, at = length(data, at)"
        match schema:
            case "null":
                emit(f"{into} = None")
            case "boolean":
                emit(f"{into} = (False, True)[data[at]]", "at += 1")
            case "int" | "long":
                emit(f"{into}, at = integer(data, at)")
            case "float" | "double":
                code, size = ("<f", 4) if schema == "float" else ("<d", 8)
                emit(f"{into} = unpack({code!r}, data, at)[0]", f"at += {size}")
            case "bytes" | "string":
                decode = ".decode()" * (schema == "string")
                emit(length, f"{into} = data[(at := at + 1) : (at := at + n)]{decode}")
            case {"type": "fixed", "size": int(size)} if size >= 0:
                emit(f"{into} = data[at : (at := at + {size})]")
            case {"type": "enum", "symbols": symbols}:
                emit(length, f"{into} = {tuple(map(str, symbols))!r}[n]", "at += 1")
            case {"type": "record", "fields": fields}:
                emit(f"{local} = {{}}")
                for field in fields:
                    self.read(field["type"], f"{local}[{str(field['name'])!r}]", depth)
                emit(f"{into} = {local}")
            case {"type": "array" | "map" as kind}:
                emit(f"{local} = {'[]' if kind == 'array' else '{}'}", "while True:")
                emit("    if (n := small[data[at]]) < 0: n, at = block_size(data, at)", "    else: at += 1")
                emit("    if not n: break", "")
                # That last line is completed once it is known how many values an item has.
                limit_line, values_before = len(self.lines) - 1, self._values
                emit("    for _ in range(n):", f"        {local}_item = None")
                if kind == "map":
                    self.read("string", f"{local}_key", depth + 2)
                self.read(schema["items" if kind == "array" else "values"], f"{local}_item", depth + 2)
                self.lines[limit_line] += (
                    f"    if (spent := spent + n * {self._values - values_before}) > {_MAX_VALUES}: "
                    f"raise ValueError({_TOO_MANY_VALUES!r})"
                )
                emit(
                    f"        {local}.append({local}_item)"
                    if kind == "array"
                    else f"        {local}[{local}_key] = {local}_item"
                )
                emit(f"{into} = {local}")
            case [*branches] if 0 < len(branches) <= 64:
                emit("n = data[at]", "at += 1")
                for index, branch in enumerate(branches):
                    emit(f"{'elif' if index else 'if'} n == {2 * index}:{' pass' * (branch == 'null')}")
                    if branch != "null":
                        self.read(branch, into, depth + 1)
                emit("else: raise ValueError('a union has no such branch')")
            case str(name) if name in self._named:
                self.read(self._named[name], into, depth)
            case _:
                raise ValueError(f"the type {str(schema)[:100]} cannot be read")


def _integer(data: bytes, at: int) -> tuple[int, int]:
    """An int or a long, and the position after it. It has seven bits in each byte, and its sign first."""
    number = data[at]
    if number < 128:
        at += 1
    elif (head := data[at : at + 6]).translate(_CONTINUES) == _SIX_BYTES and not number & 1:
        # Most long numbers are times in milliseconds. Python multiplies faster than it shifts.
        _, b, c, d, e, f = head
        low = (number >> 1) - 64 + (b - 128) * 2**6 + (c - 128) * 2**13 + (d - 128) * 2**20
        return low + (e - 128 + f * 2**7) * 2**27, at + 6
    else:
        number, at = _varint(data, at)
    return (number >> 1) ^ -(number & 1), at


def _length(data: bytes, at: int) -> tuple[int, int]:
    """A number that may not be negative, and the position of its last byte."""
    first, second = data[at], data[at + 1]
    if first > 127 >= second and not first & 1:
        return (first >> 1) - 64 + second * 64, at + 1
    number, end = _varint(data, at)
    if number & 1:
        raise ValueError("a length or an enum is negative")
    return number >> 1, end - 1


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number in zigzag form, and the position after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        if byte < 128:
            return number + (byte << shift), at
        number += (byte - 128) << shift
    raise ValueError("a number is too long")


def _block_size(data: bytes, at: int) -> tuple[int, int]:
    count, at = _integer(data, at)
    if count < 0:
        # A negative count is followed by the block's size in bytes.
        count, at = -count, _integer(data, at)[1]
    if count > len(data):
        raise ValueError("a block has more items than the record has bytes")
    return count, at
