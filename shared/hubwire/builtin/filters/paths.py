"""Paths into an event: `a.b`, `a[0]`, `a["b.c"]`. Arrays and JSON text are entered on the way."""

import re
from typing import Any

from hubwire.core import jsonio

PathSteps = tuple[str | int, ...]

UNKNOWN: Any = object()
"""Stands for a field that has not been read."""

_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(\d+)\]|\["([^"]*)"\]|\[\*?\]""")


def parse_path(path: str) -> PathSteps:
    steps = list(_STEP.finditer(path))
    if not steps or "".join(step[0] for step in steps) != path:
        raise ValueError(f'{path!r} is not a path like a.b, a[0] or a["b.c"]')
    return tuple(int(step[2]) if step[2] else step[1] or step[3] for step in steps if step.lastindex)


def values_at(value: Any, steps: PathSteps) -> list[Any]:
    """Every value that is there and not null."""
    # A loop, because JSON text inside JSON text can nest deeper than Python recurses.
    values, pending = [], [(value, steps)]
    while pending:
        value, steps = pending.pop()
        if steps and isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            value = jsonio.loads_or_text(value)
        if isinstance(value, list):
            if not steps or not isinstance(steps[0], int):
                pending += [(child, steps) for child in reversed(value)]
            elif steps[0] < len(value):
                pending.append((value[steps[0]], steps[1:]))
        elif value is UNKNOWN or (not steps and value is not None):
            values.append(value)
        elif isinstance(value, dict):
            pending.append((value.get(steps[0]), steps[1:]))
    return values
