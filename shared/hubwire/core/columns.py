"""Where DataHub keeps a dataset's columns."""

from hubwire.core.aspects import escape_urn_part
from hubwire.core.labels import TAG, TERM

SCHEMA, EDITS = "schemaMetadata", "editableSchemaMetadata"
"""Each ingestion replaces the first. The second holds what people add to columns in the web UI."""
COLUMN_LISTS = {SCHEMA: "fields", EDITS: "editableSchemaFieldInfo"}
"""The field in which each of them lists the columns."""


def column_urn(dataset: str, path: str) -> str:
    return f"urn:li:schemaField:({dataset},{escape_urn_part(path)})"


def is_column_label(path: tuple[str, ...]) -> bool:
    """Whether the path of a fact in either aspect leads to a column's tag or term."""
    return path[2:-1] in ((TAG.aspect, TAG.field), (TERM.aspect, TERM.field))


def in_edits(path: tuple[str, ...]) -> tuple[str, ...]:
    """The same label's path in `editableSchemaMetadata`."""
    return COLUMN_LISTS[EDITS], *path[1:]
