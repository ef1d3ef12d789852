"""DataHub's PATCH: JSON Patch, applied after each keyed array is turned into a map."""

import copy
from typing import Any

from hubwire.catalog.facts import Facts, difference, facts_of
from hubwire.core.columns import is_column_label
from hubwire.core.labels import TAG, TERM

# The arrays that the server's own templates key, by aspect.
_TEMPLATES = {
    **{kind.aspect: {kind.field: [kind.key]} for kind in (TAG, TERM)},
    "ownership": {"owners": ["owner", "type"]},
    "upstreamLineage": {"upstreams": ["dataset"]},
    "dataProductProperties": {"assets": ["destinationUrn"]},
    "structuredProperties": {"properties": ["propertyUrn"]},
    "datasetProperties": {},
    "editableDatasetProperties": {},
    "status": {},
}
_NESTED = "\u241f"


def patched_facts(aspect: str, current: dict[str, Any] | None, patch: Any) -> Facts:
    """The facts that a patch gives, present already or not, and None for those that it removes."""
    if aspect == "editableSchemaMetadata" and isinstance(patch, list):
        return _column_facts(patch)
    patched = apply_patch(aspect, current or {}, patch)
    try:
        facts, given = facts_of(aspect, patched), facts_of(aspect, apply_patch(aspect, {}, patch))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The patch does not give whole entries of {aspect}: {error!r}") from None
    return {path: facts[path] for path in given if path in facts} | difference(aspect, current, patched)


def _column_facts(operations: list[Any]) -> Facts:
    """A path such as /editableSchemaFieldInfo/COLUMN/globalTags/tags/URN is also the path of its fact."""
    facts = {}
    for operation in operations:
        path = tuple(_steps(operation))
        if not is_column_label(path) and path[2:] != ("description",):
            raise ValueError(f"{operation['path']} is not a column's tag, term or description.")
        facts[path] = None if operation["op"] == "remove" else operation["value"]
    return facts


def apply_patch(aspect: str, current: dict[str, Any], patch: Any) -> dict[str, Any]:
    """Raises ValueError for a patch that only the server can apply, or that it would refuse."""
    try:
        return _applied(aspect, current, patch)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The patch does not fit {aspect}: {error!r}") from None


def _steps(operation: dict[str, Any]) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in operation["path"].split("/")[1:]]


def _applied(aspect: str, current: dict[str, Any], patch: Any) -> dict[str, Any]:
    if isinstance(patch, dict):
        keyed, operations = patch.get("arrayPrimaryKeys", {}), patch["patch"]
    elif aspect in _TEMPLATES:
        keyed, operations = _TEMPLATES[aspect], patch
    else:
        raise ValueError(f"There is no patch template for {aspect}.")
    value = copy.deepcopy(current)
    for field, keys in keyed.items():
        entries, value[field] = value.get(field, []), {}
        for entry in entries:
            _set(value[field], [_key_of(entry, key) for key in keys], entry)
    for operation in operations:
        path = _steps(operation)
        if operation["op"] == "remove":
            _remove(value, path)
        else:
            _set(value, path, operation["value"])
    return value | {field: _leaves(value.get(field, {}), len(keys)) for field, keys in keyed.items()}


def _key_of(entry: Any, key: str) -> str:
    for step in key.split(_NESTED):
        entry = (entry or {}).get(step)
    return entry or ""


def _set(tree: dict[str, Any], path: list[str], value: Any) -> None:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
    tree[path[-1]] = value


def _remove(tree: dict[str, Any], path: list[str]) -> None:
    for step in list(tree) if path[0] == "*" else [path[0]]:
        if len(path) == 1:
            tree.pop(step, None)
        elif step in tree:
            _remove(tree[step], path[1:])


def _leaves(tree: Any, depth: int) -> list[Any]:
    return [leaf for child in tree.values() for leaf in _leaves(child, depth - 1)] if depth else [tree]
