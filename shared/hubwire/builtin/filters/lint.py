"""Warnings for filters that are valid, but do not match what their author probably expects."""

import datetime
import re
from collections.abc import Iterator
from typing import Any

from hubwire.builtin.filters.comparisons import clauses_of
from hubwire.builtin.filters.event_type import EventPredicates
from hubwire.builtin.filters.match import Match
from hubwire.config.document import KeyPath
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, FIELDS, OWNER_CATEGORIES
from hubwire.core.labels import TAG, TERM
from hubwire.core.names import suggest

LintFinding = tuple[KeyPath, str]
"""The key within the linted settings, and the warning."""

_MATCH = "The `match` filter"
_ASPECTS = ("aspect", "previousAspectValue", "entityKeyAspect")
_ASPECT_KEYS = {"value", "contentType"}
_MAPS_OF_TEXT = ("customProperties", "context", "sourceDetails", "headers", "sourceDetail")
_ARRAYS = (
    *(TAG.field, TERM.field, "owners", "domains"),
    *("fields", "upstreams", "editableSchemaFieldInfo", "typeNames"),
)
_PATTERN = re.compile(r"\*|^\^|\$$|\\[.dw]|\.\+")


def lint_predicate(event_types: list[str], predicate: dict[Any, Any], at: KeyPath) -> Iterator[LintFinding]:
    open_ended = not event_types or any(name == CLOUD_EVENT or name not in FIELDS for name in event_types)
    known = frozenset().union(*(FIELDS.get(name, ()) for name in event_types))
    for key, value in predicate.items():
        if "." in str(key) and not open_ended:
            yield (*at, key), f"is taken as one key, which no event has. Nest the keys. {_MATCH} has paths."
        elif key not in known and not open_ended:
            verdict = "always" if value is None else "never"
            yield (*at, key), f"is no field of this event, so it {verdict} matches. {suggest(key, known)}"
        elif key in _ASPECTS and isinstance(value, dict) and (others := value.keys() - _ASPECT_KEYS):
            yield (*at, key, min(others, key=str)), "never matches: an aspect's fields are under `value`."
        else:
            yield from (((*at, *path), message) for path, message in _lint_value((key,), value))


def _lint_value(at: KeyPath, value: Any) -> Iterator[LintFinding]:
    if at[-1] in _ARRAYS and "value" in at and value is not None:
        yield at, f"is an array, which this filter cannot look into, so it never matches. {_MATCH} can."
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _lint_value((*at, key), child)
    elif isinstance(value, list):
        if not value:
            yield at, "is an empty list, which matches nothing."
        elif not all(isinstance(entry, str) for entry in value):
            yield at, f"is a list, and only its texts can match. {_MATCH} takes any values, and has `any`."
        for entry in value:
            if isinstance(entry, str) and (message := _lint_scalar(at, entry)):
                yield at, message
    elif at == ("category",) and value in OWNER_CATEGORIES:
        yield (
            at,
            "OWNER and OWNERSHIP match each other here. Under the daemon, OWNER misses from DataHub 1.6.",
        )
    elif message := _lint_scalar(at, value):
        yield at, message


def _lint_scalar(at: KeyPath, value: Any) -> str | None:
    if isinstance(value, str):
        if at == ("version",):
            return "is a number in the event, so text never matches."
        return (
            f"is compared as plain text. {_MATCH} has `glob` and `regex`." if _PATTERN.search(value) else None
        )
    if isinstance(value, datetime.date):
        return "is a date to YAML, and never equals an event's text. Put quotes around it."
    if value is not None and set(at[:-1]) & set(_MAPS_OF_TEXT):
        return "is not text to YAML, as the event's value is, so it never matches. Put quotes around it."
    if at == ("version",) and isinstance(value, bool):
        return "is a number in the event, and false equals 0 here. Write the number."
    if at[0] == "parameters" and at[-1] != "nullable" and value in (0, 1):
        return 'matches neither "true" nor "1", while true and 1 match each other. Quote it if it is text.'
    return None


def lint_match(match: Match) -> Iterator[LintFinding]:
    for clause in clauses_of(match):
        for comparison in clause.comparisons.values():
            if not (comparison.values or comparison.globs or comparison.regexes):
                yield comparison.at, "is an empty list, which matches nothing."
            for text in filter(_PATTERN.search, comparison.texts):
                hint = 'Write {glob: "..."} or {regex: "..."}.'
                yield comparison.at, f"{text} is compared as plain text. {hint}"


def lint_event_types(entries: dict[str, EventPredicates], written: dict[str, Any]) -> Iterator[LintFinding]:
    """`written` is the file's own form of `entries`, in which an entry may be null."""
    for event_type, entry in entries.items():
        at = ("filter", event_type)
        if written.get(event_type) is None and event_type == CHANGE_LOG:
            yield at, "passes every change log here, where the daemon's shortcut drops them all. Write `{}`."
        if not entry.event:
            message = "is an empty list, so no event of this type passes. Remove it to pass them all."
            yield (*at, "event"), message
        for index, predicate in enumerate(entry.event):
            yield from lint_predicate([event_type], predicate, (*at, "event", index))
