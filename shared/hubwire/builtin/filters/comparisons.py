"""The values that a built-in filter looks for, in one form for `match`, `event_type` and `filter`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hubwire.builtin.filters.event_type import EventTypeFilter, LegacyFilter
from hubwire.builtin.filters.match import Match, ValueTest
from hubwire.config.document import KeyPath
from hubwire.core.event import CLOUD_EVENT, FIELDS
from hubwire.core.settings import as_list

_SYNONYMS = {"entity_type": "entityType", "auditStamp.actor": "actor", "created.actor": "actor"}


@dataclass(frozen=True)
class Comparison:
    at: KeyPath
    """Its key, within the filter's settings."""
    values: list[Any]
    """The field must equal one of these."""
    globs: Sequence[str] = ()
    regexes: Sequence[str] = ()

    @property
    def texts(self) -> list[str]:
        """The string values, except those with a secret that is not resolved yet."""
        return [value for value in self.values if isinstance(value, str) and "${" not in value]


@dataclass(frozen=True)
class Clause:
    """Comparisons that must all hold, by the name of the field that each one reads."""

    comparisons: dict[str, Comparison]
    negated: bool = False

    def texts(self, name: str) -> list[str]:
        return self.comparisons[name].texts if name in self.comparisons else []


def clauses_of(config: Match | EventTypeFilter.Config | LegacyFilter.Config) -> Iterator[Clause]:
    """Predicates on CloudEvents and on a user's own types are left out: their values can be anything."""
    if isinstance(config, Match):
        yield from (Clause(_of_match(match, at), negated) for at, match, negated in config.walk())
        return
    is_legacy = isinstance(config, LegacyFilter.Config)
    for event_type, predicates in config.alternatives().items():
        for index, predicate in enumerate(predicates if event_type in FIELDS.keys() - {CLOUD_EVENT} else []):
            at = ("event",) if is_legacy else ("filter", event_type, "event", index)
            yield Clause(dict(_of_predicate(predicate, at, "")))


def _of_predicate(predicate: dict[Any, Any], at: KeyPath, prefix: str) -> Iterator[tuple[str, Comparison]]:
    for key, value in predicate.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _of_predicate(value, (*at, key), f"{name}.")
        else:
            yield _SYNONYMS.get(name, name), Comparison((*at, key), as_list(value))


def _of_match(match: Match, at: KeyPath) -> dict[str, Comparison]:
    tests: dict[KeyPath, ValueTest] = {(*at, key): test for key, test in match if isinstance(test, ValueTest)}
    tests |= {(*at, "where", path): test for path, test in match.where.items()}
    return {
        _SYNONYMS.get(key[-1], str(key[-1])): Comparison(key, test.equals or [], test.glob, test.regex)
        for key, test in tests.items()
        if test.exists is None
    }
