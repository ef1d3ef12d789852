"""The `match` filter.

A condition is true, false, or None when it depends on a field that has not been read. So one compiled
condition serves for a whole event, for a change log's leading fields, and for choosing the topics.
The asset of an assertion or an incident is unread too, until a verdict turns out to depend on it.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from hubwire.builtin.filters.paths import UNKNOWN, parse_path, values_at
from hubwire.builtin.filters.required import IMPOSSIBLE, Required, all_of, any_of, one_of
from hubwire.config.document import KeyPath
from hubwire.core.changes import Body, added_and_removed, stamp_of, subject_of
from hubwire.core.event import (
    CHANGE_LOG,
    CLOUD_EVENT,
    ENTITY_CHANGE,
    FIELDS,
    LEADING_FIELDS,
    OWNER_CATEGORIES,
)
from hubwire.core.mismatch import ABSENT, Mismatch, shown
from hubwire.core.names import suggest
from hubwire.core.patterns import Pattern, from_glob, matches_whole
from hubwire.core.settings import OneOrMore, StrictModel, as_list
from hubwire.core.subjects import assets_of
from hubwire.plugins.contract import Services

CompiledCondition = Callable[[str, Body], bool | None]
Getter = Callable[[str, Body], list[Any]]

_UNREAD = dict.fromkeys(FIELDS[CHANGE_LOG] - LEADING_FIELDS, UNKNOWN)
_TYPES_WITH_AN_ASSET = frozenset({"assertion", "incident"})
_ASSET: Any = object()
"""The key under which a copy of an assertion's or an incident's event holds one of its assets."""


class _UnknownBody(dict[str, Any]):
    def get(self, key: str, default: Any = None) -> Any:
        return UNKNOWN


class ValueTest(StrictModel):
    """Holds if any value at its place passes. Written as a value or a list, it means `equals`."""

    is_a_value: ClassVar[str] = "a value, a list, or `glob`, `regex`, `exists` or `equals`"
    """What the reference page shows in place of this model's keys."""

    equals: Annotated[list[str | bool | int | float], BeforeValidator(as_list)] | None = None
    glob: OneOrMore = []
    regex: Annotated[list[Pattern], BeforeValidator(as_list)] = []
    exists: bool | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("needs exactly one of equals, glob, regex and exists")
        return self


def _valid_path(path: str) -> str:
    parse_path(path)
    return path


Expected = Annotated[
    ValueTest, BeforeValidator(lambda value: value if isinstance(value, dict) else {"equals": value})
]


class Match(StrictModel):
    """Every key must hold."""

    event_type: OneOrMore | None = None
    platform: Expected | None = None
    env: Expected | None = None
    entity_type: Expected | None = None
    name: Expected | None = None
    column: Expected | None = None
    actor: Expected | None = None
    added: Expected | None = None
    removed: Expected | None = None
    where: dict[Annotated[str, AfterValidator(_valid_path)], Expected] = {}
    all: list["Match"] = []
    any: list["Match"] | None = None
    not_: "Match | None" = Field(None, alias="not")

    @field_validator("where")
    @classmethod
    def _known_fields(cls, where: dict[str, ValueTest], info: ValidationInfo) -> dict[str, ValueTest]:
        known = frozenset().union(*FIELDS.values())
        # A CloudEvent may have any attribute.
        for path in [] if info.data.get("event_type") == [CLOUD_EVENT] else where:
            if (first := parse_path(path)[0]) not in known:
                raise ValueError(f"no event has a field {first}. {suggest(first, known)}")
        return where

    def event_types(self) -> set[str]:
        """The event types that can pass."""
        holds = _compile(self)
        bodies = {name: dict.fromkeys(fields, UNKNOWN) for name, fields in FIELDS.items()}
        bodies[CLOUD_EVENT] = _UnknownBody()
        return {name for name, body in bodies.items() if holds(name, body) is not False}

    def walk(self, at: KeyPath = (), negated: bool = False) -> Iterator[tuple[KeyPath, "Match", bool]]:
        """This condition and each one inside it, with its key and whether `not` reverses it."""
        yield at, self, negated
        for key, children in (("all", self.all), ("any", self.any or [])):
            for index, child in enumerate(children):
                yield from child.walk((*at, key, index), negated)
        if self.not_:
            yield from self.not_.walk((*at, "not"), not negated)

    def named_types(self) -> Iterator[tuple[KeyPath, str]]:
        for at, match, _ in self.walk():
            yield from (((*at, "event_type"), name) for name in match.event_type or [])

    def warnings(self, written: Any) -> Iterator[tuple[KeyPath, str]]:
        from hubwire.builtin.filters.lint import lint_match

        return lint_match(self)


class MatchFilter:
    """Pass events by what they are about, who made them, and what they hold."""

    Config = Match

    def __init__(self, config: Match, services: Services) -> None:
        self._config = config
        self._holds = _compile(config)

    def accepts(self, event_type: str, body: Body) -> bool:
        verdict = self._holds(event_type, body)
        if verdict is None:
            return any(self._holds(event_type, variant) for variant in _for_each_asset(body))
        return verdict

    def may_accept(self, leading_fields: Body) -> bool:
        return self._holds(CHANGE_LOG, _UNREAD | leading_fields) is not False

    def may_accept_some_urn(self, leading_fields: Body) -> bool:
        return self.may_accept(leading_fields | {"entityUrn": UNKNOWN})

    def required_texts(self, event_type: str) -> Required:
        return _required_by(self._config, event_type)

    def why_not(self, event_type: str, body: Body) -> list[str]:
        reasons = (_why_not(self._config, event_type, variant, "") for variant in _for_each_asset(body))
        return list(dict.fromkeys(chain.from_iterable(reasons)))

    def may_concern(self, known: Body) -> bool:
        bodies = {name: dict.fromkeys(FIELDS[name], UNKNOWN) | known for name in (CHANGE_LOG, ENTITY_CHANGE)}
        return any(self._holds(name, body) is not False for name, body in bodies.items())


def _required_by(match: Match, event_type: str) -> Required:
    """Only `actor` and `where` compare values as the event spells them. The other keys compute theirs."""
    if match.event_type is not None and event_type not in match.event_type:
        return IMPOSSIBLE
    parts = [_required_by(child, event_type) for child in match.all]
    if match.any is not None:
        parts.append(any_of(_required_by(child, event_type) for child in match.any))
    if match.actor and match.actor.equals:
        parts.append(one_of(match.actor.equals))
    for path, test in match.where.items():
        if values := test.equals:
            is_owner = parse_path(path) == ("category",) and any(name in values for name in OWNER_CATEGORIES)
            parts.append(one_of([*values, *OWNER_CATEGORIES] if is_owner else values))
    return all_of(parts)


def _for_each_asset(body: Body) -> list[Body]:
    """An incident passes if the whole condition holds for one of its assets."""
    return [body | {_ASSET: asset} for asset in assets_of(body)] or [body]


def _why_not(match: Match, event_type: str, body: Body, prefix: str) -> Iterator[str]:
    if match.event_type is not None and event_type not in match.event_type:
        yield str(Mismatch(f"{prefix}event_type", match.event_type, event_type))
    for key, getter, test in _tests(match):
        if not _compile_test(getter, test)(event_type, body):
            ((operator, wanted),) = test.model_dump(exclude_unset=True).items()
            wanted = _unwrap(wanted) if isinstance(wanted, list) else wanted
            expected = wanted if operator == "equals" else {operator: wanted}
            yield str(Mismatch(prefix + key, expected, _unwrap(getter(event_type, body))))
    any_holds = any(_compile(child)(event_type, body) for child in match.any or [])
    for key, children in (("all", match.all), ("any", [] if any_holds else match.any or [])):
        for index, child in enumerate(children):
            yield from _why_not(child, event_type, body, f"{prefix}{key}[{index}].")
    if match.not_ and _compile(match.not_)(event_type, body):
        refused = match.not_.model_dump(exclude_unset=True, by_alias=True)
        yield f"{prefix}not: the event matches {shown(refused)}"


def _unwrap(values: list[Any]) -> Any:
    return values if values[1:] else values[0] if values else ABSENT


def _tests(match: Match) -> list[tuple[str, Getter, ValueTest]]:
    terms = [(name, getter, test) for name, getter in _TERMS.items() if (test := getattr(match, name))]
    return terms + [(f"where.{path}", _path(path), test) for path, test in match.where.items()]


def _compile(match: Match) -> CompiledCondition:
    parts: list[CompiledCondition] = []
    if (types := match.event_type) is not None:
        parts.append(lambda event_type, body: event_type in types)
    parts += [_compile_test(getter, test) for _, getter, test in _tests(match)]
    parts += map(_compile, match.all)
    if match.any is not None:
        options = list(map(_compile, match.any))
        parts.append(lambda *event: _combine(True, (child(*event) for child in options)))
    if match.not_:
        inner = _compile(match.not_)
        parts.append(lambda *event: None if (verdict := inner(*event)) is None else not verdict)
    return lambda *event: _combine(False, (child(*event) for child in parts))


def _combine(decisive: bool, verdicts: Iterable[bool | None]) -> bool | None:
    """Three-valued OR if `decisive` is true, and AND if it is false."""
    result: bool | None = not decisive
    for verdict in verdicts:
        if verdict is decisive:
            return decisive
        result = None if verdict is None else result
    return result


def _compile_test(getter: Getter, test: ValueTest) -> CompiledCondition:
    # The flag keeps true apart from 1.
    equal = {(value, isinstance(value, bool)) for value in test.equals or []}
    patterns = [*test.regex, *map(from_glob, test.glob)]

    def passes(value: Any) -> bool:
        if isinstance(value, dict):
            return False
        is_text = isinstance(value, str)
        return (value, isinstance(value, bool)) in equal or (
            is_text and any(matches_whole(pattern, value) for pattern in patterns)
        )

    def holds(event_type: str, body: Body) -> bool | None:
        values = getter(event_type, body)
        if UNKNOWN in values:
            return None
        return any(map(passes, values)) if test.exists is None else bool(values) is test.exists

    return holds


def _path(path: str) -> Getter:
    steps = parse_path(path)
    if steps == ("category",):
        return lambda _, body: (
            OWNER_CATEGORIES if body.get("category") in OWNER_CATEGORIES else values_at(body, steps)
        )
    return lambda _, body: values_at(body, steps)


def _of_subject(attribute: str) -> Getter:
    def getter(event_type: str, body: Body) -> list[Any]:
        if UNKNOWN in (body.get("entityUrn"), body.get("sourceUrn")):
            return [UNKNOWN]
        subject = subject_of(body)
        value = getattr(subject, attribute, None)
        if subject is not None and subject.type in _TYPES_WITH_AN_ASSET:
            if _ASSET not in body:
                return [UNKNOWN]
            # Its own type and id count too.
            return list(filter(None, dict.fromkeys([getattr(body[_ASSET], attribute), value])))
        own = values_at(body, ("entityType",)) if attribute == "type" else []
        return own if value is None else [value, *own]

    return getter


def _actor(event_type: str, body: Body) -> list[Any]:
    if UNKNOWN in (body.get("auditStamp"), body.get("created")):
        return [UNKNOWN]
    return values_at(stamp_of(body), ("actor",))


def _difference(which: int) -> Getter:
    def getter(event_type: str, body: Body) -> list[Any]:
        if body.get("aspect") is UNKNOWN:
            return [UNKNOWN]
        return added_and_removed(body)[which] if event_type == CHANGE_LOG else []

    return getter


_TERMS: dict[str, Getter] = {
    **{name: _of_subject(name) for name in ("platform", "env", "name", "column")},
    "entity_type": _of_subject("type"),
    "actor": _actor,
    "added": _difference(0),
    "removed": _difference(1),
}
