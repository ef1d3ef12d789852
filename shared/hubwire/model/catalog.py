"""What a source wants in the catalog, what is there, and what is written."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

Aspect = dict[str, Any]
ABSENT = "-1"
"""The version that DataHub's If-Version-Match takes for "must not exist"."""


class Kind(Enum):
    STATE = auto()
    """Compared with what DataHub has, and written only if it differs."""
    TIME_SERIES = auto()
    """Written on every run."""
    PATCH = auto()
    DELETE = auto()


@dataclass(frozen=True, slots=True)
class Proposal:
    urn: str
    aspect: str
    value: Any
    kind: Kind = Kind.STATE
    merge: Callable[[Aspect, Aspect], Aspect] | None = None
    """From DataHub's value and this one to what should be stored. By default, this one."""


@dataclass(frozen=True, slots=True)
class Stored:
    value: Aspect
    version: str


@dataclass(frozen=True, slots=True)
class Write:
    urn: str
    aspect: str
    value: Any
    change_type: str = "UPSERT"
    over: str | None = None
    """The version that the aspect must still have."""


def entity_type(urn: str) -> str:
    return urn.split(":", 3)[2]


def escape_urn_part(text: str) -> str:
    """DataHub encodes these four and no others, not even the percent sign."""
    return text.translate({ord(","): "%2C", ord("("): "%28", ord(")"): "%29", 0x241F: "%E2%90%9F"})
