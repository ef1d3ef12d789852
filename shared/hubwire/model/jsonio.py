"""JSON at orjson's speed, without its refusals.

orjson rejects half of a surrogate pair, which Java writes when it cuts a description inside an emoji.
"""

import json
from typing import Any

import orjson


def loads(text: str | bytes) -> Any:
    """Parse JSON, or raise ValueError."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            return json.loads(text)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON on one line."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def ascii_text(value: Any) -> str:
    """Compact JSON for a queue: SQS refuses some Unicode characters."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=True)
