"""The daemon's `event_type` filter, and its older `filter:` block."""

from collections.abc import Container, Iterator
from typing import Any

from pydantic import Field

from hubwire.builtin.filters.predicates import Predicate, any_holds, compile_predicate, mismatches
from hubwire.builtin.filters.required import Required, all_of, any_of, one_of
from hubwire.config.document import KeyPath
from hubwire.core.event import CHANGE_LOG, ENTITY_CHANGE, LEADING_FIELDS, OWNER_CATEGORIES
from hubwire.core.mismatch import Mismatch
from hubwire.core.settings import OneOrMore, StrictModel, as_list
from hubwire.plugins.contract import Services

Alternatives = dict[str, list[dict[Any, Any]]]


class EventPredicates(StrictModel):
    event: list[dict[Any, Any]] = Field([{}], description="Passes if every key of any one entry matches.")


class EventTypeFilter:
    """Pass the listed types of event, each if its body matches one of its predicates."""

    class Config(StrictModel):
        filter: dict[str, EventPredicates] = Field(description="Predicates by event type.")

        def alternatives(self) -> Alternatives:
            return {event_type: spec.event for event_type, spec in self.filter.items()}

        def event_types(self) -> set[str]:
            """The event types that can pass."""
            return {event_type for event_type, spec in self.filter.items() if spec.event}

        def named_types(self) -> Iterator[tuple[KeyPath, str]]:
            """Each event type, with the place where the file names it."""
            return ((("filter", event_type), event_type) for event_type in self.filter)

        def warnings(self, written: Any) -> Iterator[tuple[KeyPath, str]]:
            from hubwire.builtin.filters.lint import lint_event_types

            return lint_event_types(self.filter, written["filter"])

    def __init__(self, config: "Config | LegacyFilter.Config", services: Services) -> None:
        self._expected = {
            event_type: [_either_owner(entry) if event_type == ENTITY_CHANGE else entry for entry in entries]
            for event_type, entries in config.alternatives().items()
            if entries
        }
        self._predicates = {
            name: list(map(compile_predicate, entries)) for name, entries in self._expected.items()
        }
        self._leading = _only(self._predicates.get(CHANGE_LOG, []), LEADING_FIELDS)

    def accepts(self, event_type: str, body: dict[str, Any]) -> bool:
        return event_type in self._predicates and any_holds(self._predicates[event_type], body)

    def may_accept(self, leading_fields: dict[str, Any]) -> bool:
        return any_holds(self._leading, leading_fields)

    def may_accept_some_urn(self, leading_fields: dict[str, Any]) -> bool:
        return any_holds(_only(self._leading, LEADING_FIELDS - {"entityUrn"}), leading_fields)

    def required_texts(self, event_type: str) -> Required:
        return any_of(map(_required_by, self._expected.get(event_type, [])))

    def why_not(self, event_type: str, body: dict[str, Any]) -> list[str]:
        if event_type not in self._expected:
            return [str(Mismatch("event_type", list(self._expected), event_type))]
        alternatives = self._expected[event_type]
        return [
            f"{f'event[{index}].' if alternatives[1:] else ''}{mismatch}"
            for index, expected in enumerate(alternatives)
            for mismatch in mismatches(expected, body)
        ]

    def may_concern(self, known: dict[str, Any]) -> bool:
        predicates = self._predicates.get(CHANGE_LOG, []) + self._predicates.get(ENTITY_CHANGE, [])
        return any_holds(_only(predicates, known), known)


class LegacyFilter(EventTypeFilter):
    """The older `filter:` block: one predicate for all the listed types."""

    class Config(StrictModel):
        event_type: OneOrMore
        event: dict[Any, Any] = {}

        def alternatives(self) -> Alternatives:
            return {event_type: [self.event] for event_type in self.event_type}

        def event_types(self) -> set[str]:
            return set(self.event_type)

        def named_types(self) -> Iterator[tuple[KeyPath, str]]:
            return ((("event_type",), event_type) for event_type in self.event_type)

        def warnings(self, written: Any) -> Iterator[tuple[KeyPath, str]]:
            from hubwire.builtin.filters.lint import lint_predicate

            return lint_predicate(self.event_type, self.event, ("event",))


def _only(predicates: list[Predicate], keys: Container[str]) -> list[Predicate]:
    return [[(key, check) for key, check in predicate if key in keys] for predicate in predicates]


def _required_by(expected: Any) -> Required:
    if isinstance(expected, dict):
        return all_of(map(_required_by, expected.values()))
    return one_of(as_list(expected))


def _either_owner(predicate: dict[Any, Any]) -> dict[Any, Any]:
    choices = as_list(predicate.get("category"))
    if not any(choice in OWNER_CATEGORIES for choice in choices):
        return predicate
    return predicate | {"category": [*choices, *(name for name in OWNER_CATEGORIES if name not in choices)]}
