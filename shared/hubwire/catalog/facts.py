"""An aspect as separate facts: one tag, one owner, one column's term, one custom property.

Who made an edit, and whether it still stands, is a question about a fact and not about a whole aspect.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from hubwire.core.aspects import Aspect, empty_value
from hubwire.core.labels import TAG, TERM
from hubwire.core.names import hex_digest

Path = tuple[str, ...]
Facts = dict[Path, Any]
"""Facts by path. In a set of changes, None means that the fact is removed."""

_BUILT_IN_OWNERSHIP = "urn:li:ownershipType:__system__"


@dataclass(frozen=True)
class Members:
    """A list of which each entry is one fact."""

    key: Callable[[Any], str]
    content: str | None = None
    """The field in which two entries of one key can differ, apart from who added them."""


@dataclass(frozen=True)
class _ColumnList:
    """A list of records, each known by its `fieldPath`."""

    shape: "_Shape"


_Shape = Mapping[str, Any]
"""By field: Members, _ColumnList, the shape of a record, or _NO_FACT. Any other field is one fact."""

_NO_FACT = object()


def _owner(owner: Aspect) -> str:
    """One role is written as `type` by older clients and as `typeUrn` by the UI."""
    role = owner.get("typeUrn") or _BUILT_IN_OWNERSHIP + owner.get("type", "none").lower()
    return f"{owner['owner']} {role}"


_TAGS: _Shape = {TAG.field: Members(itemgetter(TAG.key))}
_TERMS: _Shape = {TERM.field: Members(itemgetter(TERM.key)), "auditStamp": _NO_FACT}
_COLUMNS = _ColumnList({"fieldPath": _NO_FACT, TAG.aspect: _TAGS, TERM.aspect: _TERMS})
_PROPERTIES: _Shape = {"customProperties": {}}
_SHAPES: dict[str, _Shape] = {
    TAG.aspect: _TAGS,
    TERM.aspect: _TERMS,
    "ownership": {"owners": Members(_owner), "ownerTypes": _NO_FACT, "lastModified": _NO_FACT},
    "domains": {"domains": Members(str), "domainAssociations": _NO_FACT},
    "institutionalMemory": {"elements": Members(itemgetter("url"))},
    "structuredProperties": {"properties": Members(itemgetter("propertyUrn"), "values")},
    "documentation": {
        "documentations": Members(lambda doc: doc.get("attribution", {}).get("source", ""), "documentation")
    },
    "dataProductProperties": {"assets": Members(itemgetter("destinationUrn")), **_PROPERTIES},
    "browsePaths": {"paths": Members(str)},
    "testResults": dict.fromkeys(("failing", "passing"), Members(itemgetter("test"))),
    "schemaMetadata": {"fields": _COLUMNS},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": _COLUMNS},
    "datasetProperties": {"tags": _NO_FACT, **_PROPERTIES},
    "containerProperties": _PROPERTIES,
    "mlModelProperties": _PROPERTIES,
    "mlModelGroupProperties": _PROPERTIES,
}
_REQUIRED: dict[str, Aspect] = {"status": {"removed": False}}
_REQUIRED |= {aspect: empty_value(aspect) or {} for aspect in _SHAPES}
_SHARED = frozenset(
    {TAG.aspect, TERM.aspect, "ownership", "domains", "institutionalMemory", "structuredProperties"}
    | {"documentation", "dataProductProperties", "deprecation", "status"}
)


def is_shared(aspect: str) -> bool:
    """Whether people edit it in DataHub. The other aspects are their source's."""
    return aspect in _SHARED or "editable" in aspect.lower()


def list_of(aspect: str) -> tuple[str, Members] | None:
    """The field that makes an aspect a list of members, if there is one."""
    shape = _SHAPES.get(aspect, {})
    return next(((field, part) for field, part in shape.items() if isinstance(part, Members)), None)


def facts_of(aspect: str, value: Aspect | None) -> Facts:
    facts: Facts = {}
    if value == empty_value(aspect):
        return facts
    for path, fact in _walk(_SHAPES.get(aspect, {}), value or {}, ()):
        # Newer servers list a tag once for each source. Of those, a person's is the one that counts.
        if path not in facts or source_of(facts[path]):
            facts[path] = fact
    return facts


def source_of(fact: Any) -> str | None:
    """What a fact is attributed to."""
    return (fact.get("attribution") or {}).get("source") if isinstance(fact, dict) else None


def is_manual(fact: Any) -> bool:
    """Whether a fact bears the mark that the UI gives to the owners that people add."""
    source = fact.get("source") if isinstance(fact, dict) else None
    return isinstance(source, dict) and source.get("type") == "MANUAL"


def is_still(written: Any, current: Any) -> bool:
    """Whether a fact is as it was written. DataHub may have filled in more fields."""
    if written == current:
        return True
    if not (isinstance(written, dict) and isinstance(current, dict)) or is_manual(current) != is_manual(
        written
    ):
        return False
    return all(is_still(part, current.get(field)) for field, part in written.items())


_SORTED = json.JSONEncoder(sort_keys=True, check_circular=False)


def digest(value: Any) -> str:
    return hex_digest(_SORTED.encode(value), 8)


def is_member(aspect: str, path: Path) -> bool:
    """Whether a fact is an entry of a list or a map, and not a field of its own."""
    part = _holder(aspect, path)
    return isinstance(part, Members) or (len(path) > 1 and part == {})


def same(aspect: str, path: Path, left: Any, right: Any) -> bool:
    """Whether two facts at one path are equal, ignoring who added them and when."""
    part = _holder(aspect, path)
    if left is None or right is None or not isinstance(part, Members):
        return bool(left == right)
    return part.content is None or bool(left.get(part.content) == right.get(part.content))


def difference(aspect: str, old: Aspect | None, new: Aspect | None) -> Facts:
    before, after = facts_of(aspect, old), facts_of(aspect, new)
    changed = {path: fact for path, fact in after.items() if not same(aspect, path, before.get(path), fact)}
    return dict.fromkeys(path for path in before if path not in after) | changed


def with_facts(aspect: str, value: Aspect | None, changes: Facts) -> Aspect | None:
    """A copy with some facts set or removed, and all else as it was. None if nothing is left of it."""
    if not changes:
        return value
    shape = _SHAPES.get(aspect, {})
    return writable(aspect, _REQUIRED.get(aspect, {}) | _changed(shape, value or {}, changes)) or None


def writable(aspect: str, value: Aspect) -> Aspect:
    """Drop `domainAssociations`: some servers refuse new domains beside the old ones' associations."""
    if aspect == "domains":
        return {field: part for field, part in value.items() if field != "domainAssociations"}
    return value


def with_members_of(aspect: str, current: Aspect, wanted: Aspect) -> Aspect | None:
    """Keep DataHub's custom properties, paths and column tags, though not a column that was dropped."""
    offered = facts_of(aspect, wanted)
    columns = {path[:2] for path in offered}
    kept = {
        path: fact
        for path, fact in facts_of(aspect, current).items()
        if path not in offered and is_member(aspect, path) and (len(path) == 2 or path[:2] in columns)
    }
    return with_facts(aspect, wanted, kept)


def keep_other_fields(current: Aspect, wanted: Aspect) -> Aspect:
    """For a source that knows only some fields of an aspect."""
    merged = current | wanted
    if "customProperties" in wanted:
        merged["customProperties"] = current.get("customProperties", {}) | wanted["customProperties"]
    return merged


def keep_existing(current: Aspect, wanted: Aspect) -> Aspect:
    return current


def keep_field_annotations(current: Aspect, wanted: Aspect) -> Aspect:
    """For the schema of a source that has no descriptions, tags or terms of its own."""
    annotations = {
        field["fieldPath"]: {
            name: field[name] for name in ("description", TAG.aspect, TERM.aspect) if name in field
        }
        for field in current.get("fields", [])
    }
    return wanted | {
        "fields": [field | annotations.get(field["fieldPath"], {}) for field in wanted["fields"]]
    }


def merge_and_add(
    aspect: str, merge: Callable[[Aspect, Aspect], Aspect], added: Facts, current: Aspect, wanted: Aspect
) -> Aspect:
    """A source's own `merge` may prefer DataHub's value to what a transformer added."""
    # It is not in compat, because a proposal takes it to the writer, whose process may not have the SDK.
    return with_facts(aspect, merge(current, wanted), added) or wanted


def _holder(aspect: str, path: Path) -> Any:
    part: Any = _SHAPES.get(aspect, {})
    for step in path[:-1]:
        part = part.shape if isinstance(part, _ColumnList) else part.get(step)
    return part


def _walk(shape: _Shape, value: Aspect, at: Path) -> Iterator[tuple[Path, Any]]:
    for field, content in value.items():
        part = shape.get(field)
        if isinstance(part, Members):
            yield from (((*at, field, part.key(entry)), entry) for entry in content)
        elif isinstance(part, _ColumnList):
            for column in content:
                yield from _walk(part.shape, column, (*at, field, column["fieldPath"]))
        elif isinstance(part, Mapping):
            yield from _walk(part, content, (*at, field))
        elif part is not _NO_FACT:
            yield (*at, field), content


def _changed(shape: _Shape, value: Aspect, changes: Facts) -> Aspect:
    result = dict(value)
    for field, inner in _by_first_step(changes).items():
        part = shape.get(field)
        if isinstance(part, Members):
            result[field] = _changed_members(part, value.get(field, []), inner)
        elif isinstance(part, _ColumnList):
            result[field] = _changed_columns(part.shape, value.get(field, []), inner)
        elif isinstance(part, Mapping):
            result[field] = _REQUIRED.get(field, {}) | _changed(part, value.get(field, {}), inner)
        elif inner[()] is None:
            result.pop(field, None)
        else:
            result[field] = inner[()]
    return result


def _changed_members(members: Members, entries: list[Any], changes: Facts) -> list[Any]:
    present = {(members.key(entry),) for entry in entries}
    kept = [changes.get((members.key(entry),), entry) for entry in entries]
    added = [fact for path, fact in changes.items() if path not in present]
    return [entry for entry in (*kept, *added) if entry is not None]


def _changed_columns(shape: _Shape, columns: list[Aspect], changes: Facts) -> list[Aspect]:
    by_column = _by_first_step(changes)
    present = {column["fieldPath"] for column in columns}
    result = []
    for column in [*columns, *({"fieldPath": name} for name in by_column if name not in present)]:
        inner = by_column.get(column["fieldPath"])
        changed = _changed(shape, column, inner) if inner else column
        if not inner or any(_walk(shape, changed, ())):
            result.append(changed)
    return result


def _by_first_step(changes: Facts) -> dict[str, Facts]:
    grouped: dict[str, Facts] = {}
    for path, fact in changes.items():
        grouped.setdefault(path[0], {})[path[1:]] = fact
    return grouped
