"""JSON that keeps whole numbers exact, has a limit on nesting, and is always valid when written.

pydantic's parser reads, because orjson turns an integer beyond 64 bits into a float. The standard library
takes over for half of a surrogate pair, which Java writes when it cuts a description inside an emoji.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from math import isfinite
from typing import Any, NoReturn

import orjson
from pydantic_core import from_json

from hubwire.core.errors import DecodeError

MAX_DEPTH = 200
"""How many arrays and objects may enclose a value. pydantic's parser has this limit built in."""
_NULL = re.compile(rb"null(?![a-zA-Z])")
"""Matches `null` but not `nullable`, which every column of a schema has."""


class NestingError(DecodeError, ValueError):
    def __init__(self) -> None:
        super().__init__(f"The JSON is nested too deeply: the limit is {MAX_DEPTH} levels.")


class NotFiniteError(DecodeError, ValueError):
    def __init__(self) -> None:
        super().__init__("A number is NaN, infinite or beyond 1.8e308, so it cannot be written as JSON.")


class BytesError(DecodeError, TypeError):
    def __init__(self) -> None:
        super().__init__(
            "A value is raw bytes, so it cannot be written as JSON. Either a plugin put it there, or the "
            "record's Avro schema has `bytes` or `fixed` where DataHub's has text."
        )


def loads(text: str | bytes, wrappers: int = 0) -> Any:
    """Parse JSON, or raise ValueError. `wrappers` are levels that we added, which the limit leaves out."""
    try:
        return from_json(text)
    except (ValueError, TypeError):
        pass  # The standard library reads it, or words the error.
    try:
        value = json.loads(text)
    except RecursionError:
        raise NestingError from None
    if any(islice(_levels(value), MAX_DEPTH + wrappers + 1, None)):
        raise NestingError
    return value


def decode(text: str | bytes, complaint: str) -> Any:
    """Parse a part of a record, or raise DecodeError with the complaint and the parser's reason."""
    try:
        return loads(text)
    except NestingError:
        raise
    except ValueError as error:
        raise DecodeError(f"{complaint}: {error}.") from None


def loads_or_text(text: str) -> Any:
    """The JSON in a text, or else the text. JSON that is too deep to look into is still an error."""
    try:
        return loads(text)
    except NestingError:
        raise
    except ValueError:
        return text


def dumps(value: Any, *, allow_nan: bool = False) -> bytes:
    """Compact UTF-8 JSON on one line. `allow_nan` is for a record's value, which is kept as it came."""
    try:
        text = orjson.dumps(value)
    except orjson.JSONEncodeError:
        return ascii_text(value, allow_nan=allow_nan).encode()
    # orjson writes NaN as null.
    if _NULL.search(text) and _holds_nan(value):
        return ascii_text(value, allow_nan=allow_nan).encode()
    return text


def ascii_text(value: Any, *, allow_nan: bool = False) -> str:
    """Compact JSON for a queue: SQS refuses some Unicode characters."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=allow_nan, default=_refuse)
    except RecursionError:
        raise NestingError from None
    except ValueError as error:
        if str(error).startswith("Out of range float"):
            raise NotFiniteError from None
        raise


def _refuse(value: object) -> NoReturn:
    if isinstance(value, bytes):
        raise BytesError
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _holds_nan(value: Any) -> bool:
    return any(isinstance(item, float) and not isfinite(item) for level in _levels(value) for item in level)


def _levels(value: Any) -> Iterator[list[Any]]:
    """The value, then its children, then theirs."""
    level = [value]
    while level:
        yield level
        parents, level = level, []
        for parent in parents:
            if isinstance(parent, dict):
                level += parent.values()
            elif isinstance(parent, list | tuple):
                level += parent
