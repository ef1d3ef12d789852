"""Paths into an event: `a.b`, `a[0]`, `a["b.c"]`. Arrays and JSON text are entered on the way."""

import re
from contextlib import suppress
from typing import Any

from hubwire.model import jsonio

Steps = tuple[str | int, ...]

UNKNOWN: Any = object()
"""Stands for a field that has not been read."""

_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(\d+)\]|\["([^"]*)"\]|\[\*?\]""")


def parse_path(path: str) -> Steps:
    found = list(_STEP.finditer(path))
    if not found or "".join(one[0] for one in found) != path:
        raise ValueError(f'{path!r} is not a path like a.b, a[0] or a["b.c"]')
    return tuple(int(one[2]) if one[2] else one[1] or one[3] for one in found if one.lastindex)


def values_at(value: Any, steps: Steps) -> list[Any]:
    """Every value that is there and not null."""
    if value is None or value is UNKNOWN:
        return [] if value is None else [value]
    if steps and isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):  # Then it is only text, and has nothing inside.
            value = jsonio.loads(value)
    if isinstance(value, list):
        if steps and isinstance(steps[0], int):
            return values_at(value[steps[0]], steps[1:]) if steps[0] < len(value) else []
        return [found for child in value for found in values_at(child, steps)]
    if not steps:
        return [value]
    return values_at(value.get(steps[0]), steps[1:]) if isinstance(value, dict) else []
