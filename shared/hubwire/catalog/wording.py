"""Describes a change in one line, for dry runs and backfills."""

from typing import Any

from hubwire.catalog.facts import is_member
from hubwire.catalog.writer import FactChange
from hubwire.core.mismatch import shown

_LONGEST = 200


def in_words(change: FactChange) -> str:
    sign = "+" if change.before is None else "-" if change.after is None else "~"
    place = " ".join(change.path)
    values = [_shown(fact) for fact in (change.before, change.after) if fact is not None]
    named = is_member(change.aspect, change.path) and change.aspect != "documentation" and sign != "~"
    is_map = "customProperties" in change.path
    detail = "" if named and not is_map else f": {' -> '.join(values)}"
    return f"{sign} {change.urn} {change.aspect} {place}{detail}"


def _shown(fact: Any) -> str:
    return shown(fact.get("documentation", fact) if isinstance(fact, dict) else fact, _LONGEST)
