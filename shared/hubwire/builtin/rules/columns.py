"""Where a live rule puts the tags and terms of columns.

Transformers put them into `schemaMetadata`, which every ingestion replaces. The UI puts them into
`editableSchemaMetadata`, which ingestion leaves alone.
"""

from hubwire.catalog.facts import Path
from hubwire.core.columns import COLUMN_LISTS, EDITS, SCHEMA
from hubwire.core.labels import TAG, TERM

_LISTS = {(kind.aspect, kind.field) for kind in (TAG, TERM)}


def is_column_label(path: Path) -> bool:
    """Whether a fact of `schemaMetadata` is a column's tag or term."""
    return path[0] == COLUMN_LISTS[SCHEMA] and path[2:-1] in _LISTS


def in_edits(path: Path) -> Path:
    """The same label's path in `editableSchemaMetadata`."""
    return COLUMN_LISTS[EDITS], *path[1:]
