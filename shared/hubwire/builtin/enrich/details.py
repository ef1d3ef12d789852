"""The fields of `entity` that are read only if a file uses them, and the aspects that hold them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from hubwire.core.aspects import Aspect, Stored, is_key
from hubwire.core.changes import as_millis
from hubwire.core.columns import COLUMN_LISTS, EDITS, SCHEMA, column_urn
from hubwire.core.urns import plain_field_path

_DESCRIPTION_HOMES = {
    "dataset": ("editableDatasetProperties", "documentation"),
    "container": ("editableContainerProperties", "documentation"),
    "chart": ("editableChartProperties", "documentation"),
    "dashboard": ("editableDashboardProperties", "documentation"),
    "notebook": ("editableNotebookProperties",),
    "dataFlow": ("editableDataFlowProperties", "documentation"),
    "dataJob": ("editableDataJobProperties", "documentation"),
    "mlModel": ("editableMlModelProperties", "documentation"),
    "mlModelGroup": ("editableMlModelGroupProperties", "documentation"),
    "mlFeatureTable": ("editableMlFeatureTableProperties", "mlFeatureTableProperties", "documentation"),
    "mlFeature": ("editableMlFeatureProperties", "mlFeatureProperties", "documentation"),
    "mlPrimaryKey": ("editableMlPrimaryKeyProperties", "mlPrimaryKeyProperties"),
}
_ASSETS = [kind for kind in _DESCRIPTION_HOMES if kind != "notebook"]
_GROUPS = ("dataProduct", "application")
_VOCABULARY = ("glossaryTerm", "glossaryNode", "domain")

COLUMN_ENTITIES = "column_entities"
"""A detail that is read with `columns`, and the key under which it is kept beside a dataset's aspects."""
COLUMN_ASPECTS = ("globalTags", "glossaryTerms", "documentation")

HOMES: dict[str, dict[str, tuple[str, ...]]] = {
    "description": _DESCRIPTION_HOMES,
    "terms": dict.fromkeys([*_DESCRIPTION_HOMES, *_GROUPS], ("glossaryTerms",)),
    "deprecation": dict.fromkeys([*_ASSETS, "glossaryTerm", "tag"], ("deprecation",)),
    "structured_properties": dict.fromkeys([*_ASSETS, *_GROUPS, *_VOCABULARY], ("structuredProperties",)),
    "columns": {"dataset": (SCHEMA, EDITS)},
    COLUMN_ENTITIES: {},
    "created": {kind: (f"{kind}Key",) for kind in [*_DESCRIPTION_HOMES, *_GROUPS, *_VOCABULARY, "tag"]},
}
"""By field and entity type. DataHub refuses an aspect that a type does not have."""
_COLUMN_FIELDS = ("fieldPath", "nativeDataType", "description")


@cache
def aspects_for(fields: frozenset[str], entity_type: str) -> tuple[str, ...]:
    return tuple(aspect for field in sorted(fields) for aspect in HOMES[field].get(entity_type, ()))


def essentials(name: str, stored: Stored) -> Aspect:
    """What is worth keeping of an aspect. A schema can have megabytes of raw text."""
    if is_key(name):
        return {"first_seen": stored.written_at}
    if name in COLUMN_LISTS:
        return {"fields": list(map(_column_essentials, stored.value.get(COLUMN_LISTS[name], [])))}
    return stored.value


def _column_essentials(field: Aspect) -> Aspect:
    return {name: field.get(name) for name in _COLUMN_FIELDS} | {
        "tags": tuple(entry["tag"] for entry in field.get("globalTags", {}).get("tags", [])),
        "terms": tuple(entry["urn"] for entry in field.get("glossaryTerms", {}).get("terms", [])),
    }


def _kept_columns(aspects: dict[str, Aspect], name: str) -> list[Aspect]:
    return list(aspects.get(name, {}).get("fields", []))


def column_urns(dataset: str, aspects: dict[str, Aspect]) -> dict[str, str]:
    """The field path of each column, by the URN of its schemaField entity."""
    paths = (field["fieldPath"] for field in _kept_columns(aspects, SCHEMA))
    return {column_urn(dataset, path): path for path in paths}


def column_entity(path: str, aspects: dict[str, Aspect]) -> Aspect:
    """A schemaField entity's COLUMN_ASPECTS, in the form in which a schema's column is kept."""
    texts = (
        entry.get("documentation") for entry in aspects.get("documentation", {}).get("documentations", [])
    )
    return _column_essentials(aspects | {"fieldPath": path, "description": first_text(texts)})


def columns(aspects: dict[str, Aspect]) -> list[dict[str, Any]]:
    """The schema's columns, with what was added in the web UI. Tags and terms are URNs."""
    edits: dict[str, list[Aspect]] = {}
    for edit in _kept_columns(aspects, EDITS):
        edits.setdefault(plain_field_path(edit["fieldPath"]), []).append(edit)
    entities = {field["fieldPath"]: [field] for field in _kept_columns(aspects, COLUMN_ENTITIES)}
    entries = []
    for field in _kept_columns(aspects, SCHEMA):
        name = plain_field_path(field["fieldPath"])
        # An edit may spell the path in either version. Of two long forms, only the same one is this column.
        own = [edit for edit in edits.get(name, ()) if field["fieldPath"] in (name, edit["fieldPath"])]
        homes = [*(own or [edit for edit in edits.get(name, ()) if edit["fieldPath"] == name]), field]
        homes += entities.get(field["fieldPath"], [])
        entries.append(
            {
                "name": name,
                "type": field["nativeDataType"],
                "description": first_text(home["description"] for home in homes),
                "tags": list(dict.fromkeys(urn for home in homes for urn in home["tags"])),
                "terms": list(dict.fromkeys(urn for home in homes for urn in home["terms"])),
            }
        )
    return entries


def column_labels(aspects: dict[str, Aspect]) -> list[str]:
    """The URNs of all the columns' tags and terms."""
    fields = (field for name in (*COLUMN_LISTS, COLUMN_ENTITIES) for field in _kept_columns(aspects, name))
    return [urn for field in fields for urn in (*field["tags"], *field["terms"])]


def structured_properties(aspects: dict[str, Aspect]) -> dict[str, list[Any]]:
    """Each property's values, by the id in its URN."""
    return {
        entry["propertyUrn"].removeprefix("urn:li:structuredProperty:"): [
            # A value is a union, written as {"string": "a"} or {"double": 1.0}.
            next(iter(value.values())) if isinstance(value, dict) else value
            for value in entry["values"]
        ]
        for entry in aspects.get("structuredProperties", {}).get("properties", [])
    }


def created(aspects: dict[str, Aspect]) -> int | None:
    """When its own system created it, if ingestion says so, or else when DataHub first heard of it."""
    homes = [aspect for name, aspect in aspects.items() if not name.startswith("editable")]
    stamps = [part.get("created") for home in homes for part in (home, home.get("lastModified") or {})]
    times = [stamp.get("time") for stamp in stamps if isinstance(stamp, dict)]
    times += [aspect["first_seen"] for name, aspect in aspects.items() if is_key(name)]
    return next(filter(None, map(millis, times)), None)


def millis(time: Any) -> int | None:
    """DataHub writes zero for no time."""
    return round(as_millis(time)) if isinstance(time, int | float) and time > 0 else None


def first_text(texts: Iterable[Any]) -> str | None:
    return next((text for text in texts if isinstance(text, str) and text.strip()), None)
