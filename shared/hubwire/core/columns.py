"""Where DataHub keeps a dataset's columns."""

from hubwire.core.aspects import escape_urn_part

SCHEMA, EDITS = "schemaMetadata", "editableSchemaMetadata"
"""Each ingestion replaces the first. The second holds what people add to columns in the web UI."""
COLUMN_LISTS = {SCHEMA: "fields", EDITS: "editableSchemaFieldInfo"}
"""The field in which each of them lists the columns."""


def column_urn(dataset: str, path: str) -> str:
    return f"urn:li:schemaField:({dataset},{escape_urn_part(path)})"
