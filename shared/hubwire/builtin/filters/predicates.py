"""The daemon's predicates, compiled once.

Its oddities are kept on purpose (a list matches only text, true equals 1, a missing key is null): a
filter that suddenly matched more would start sending messages.
"""

from collections.abc import Callable, Iterator
from typing import Any

from hubwire.core import jsonio
from hubwire.core.mismatch import ABSENT, Mismatch

ValueCheck = Callable[[Any], bool]
Predicate = list[tuple[Any, ValueCheck]]


def compile_predicate(expected: dict[Any, Any]) -> Predicate:
    # Nested tests go last, because they may have to parse an aspect.
    entries = sorted(expected.items(), key=lambda entry: isinstance(entry[1], dict))
    return [(key, _compile(value)) for key, value in entries]


def any_holds(predicates: list[Predicate], values: dict[Any, Any]) -> bool:
    for predicate in predicates:
        for key, test in predicate:
            if not test(values.get(key)):
                break
        else:
            return True
    return False


def mismatches(expected: dict[Any, Any], values: dict[Any, Any], prefix: str = "") -> Iterator[Mismatch]:
    for key, wanted in expected.items():
        if isinstance(wanted, dict) and (inner := _as_object(values.get(key))) is not None:
            yield from mismatches(wanted, inner, f"{prefix}{key}.")
        elif not _compile(wanted)(values.get(key)):
            yield Mismatch(f"{prefix}{key}", wanted, values.get(key, ABSENT))


def _compile(expected: Any) -> ValueCheck:
    if isinstance(expected, list):
        choices = frozenset(choice for choice in expected if isinstance(choice, str))
        return lambda actual: isinstance(actual, str) and actual in choices
    if isinstance(expected, dict):
        nested = [compile_predicate(expected)]
        return lambda actual: (values := _as_object(actual)) is not None and any_holds(nested, values)
    return lambda actual: actual == expected


def _as_object(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, str):
        value = jsonio.loads_or_text(value)
    return value if isinstance(value, dict) else None
