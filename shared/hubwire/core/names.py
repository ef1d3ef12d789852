"""Names: safe forms and hashes of them, and the nearest to a misspelt one."""

import re
from collections.abc import Iterable
from hashlib import blake2b

OUTPUT_SUFFIX = "HubwirePipeline"
"""Ends the names of the stack outputs that locate each pipeline's function and queues."""


def slug(name: str) -> str:
    """A pipeline's name as it stands in state keys, object keys and consumer groups."""
    safe = re.sub(r"[^A-Za-z0-9._-]+", "-", name)[:48]
    return name if safe == name else f"{safe}-{short_hash(name)}"


def consumer_group(stack: str | None, pipeline: str, route: str = "", environment: str | None = None) -> str:
    """Lambda allows a group only one mapping, and so one topic. `hubwire run` has one group for all."""
    if stack:
        return f"{stack}.{slug(pipeline)}.{route}"
    return f"hubwire-run-{environment}.{slug(pipeline)}" if environment else f"hubwire-run.{slug(pipeline)}"


def hex_digest(text: str, size: int = 16) -> str:
    """A hash of `size` bytes. It is part of stored keys and ids, so it must never change."""
    return blake2b(text.encode(errors="backslashreplace"), digest_size=size).hexdigest()


def short_hash(text: str) -> str:
    return hex_digest(text, 4)


def closest(wrong: object, known: Iterable[str]) -> str | None:
    import difflib

    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(str(wrong).lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def suggest(wrong: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them if none is near."""
    names = sorted({name.lower(): name for name in known}.values())
    if near := closest(wrong, names):
        return f"Did you mean {near}?"
    return f"Choose from {', '.join(names)}." if names else "There are none to choose from."
