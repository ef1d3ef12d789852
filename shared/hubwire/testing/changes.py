"""The events that DataHub publishes for a write."""

import json
from collections.abc import Iterator
from typing import Any

from hubwire.catalog.facts import difference, facts_of
from hubwire.model.catalog import Aspect, entity_type, escape_urn_part

Body = dict[str, Any]

_LABELS = {"tags": "TAG", "terms": "GLOSSARY_TERM", "domains": "DOMAIN"}
_DESCRIBED = ("datasetProperties", "editableDatasetProperties", "schemaMetadata", "editableSchemaMetadata")


def events_of(
    urn: str, aspect: str, old: Aspect | None, new: Aspect | None, run_id: str, stamp: Body
) -> list[Body]:
    """The change log, and then the entity changes for tags, terms, domains and descriptions."""
    log: Body = {
        "entityType": entity_type(urn),
        "entityUrn": urn,
        "changeType": "DELETE" if new is None else "UPSERT",
        "aspectName": aspect,
        "systemMetadata": {"lastObserved": stamp["time"], "runId": run_id},
        "created": stamp,
    }
    for name, value in (("aspect", new), ("previousAspectValue", old)):
        if value is not None:
            log[name] = {"value": json.dumps(value), "contentType": "application/json"}
    # By default DataHub announces nothing for a write to a column's own entity.
    changes = [] if entity_type(urn) == "schemaField" else _entity_changes(urn, aspect, old, new)
    return [log, *(change | {"auditStamp": stamp, "version": 0} for change in changes)]


def _entity_changes(urn: str, aspect: str, old: Aspect | None, new: Aspect | None) -> Iterator[Body]:
    before = facts_of(aspect, old)
    for path, fact in difference(aspect, old, new).items():
        is_column = path[0] in ("fields", "editableSchemaFieldInfo")
        subject = f"urn:li:schemaField:({urn},{escape_urn_part(path[1])})" if is_column else urn
        operation = "REMOVE" if fact is None else "MODIFY" if path in before else "ADD"
        change = {"entityType": entity_type(subject), "entityUrn": subject, "operation": operation}
        if len(path) > 1 and path[-2] in _LABELS:
            yield change | {"category": _LABELS[path[-2]], "modifier": path[-1]}
        elif path[-1] == "description" and aspect in _DESCRIBED:
            yield change | {"category": "DOCUMENTATION", "parameters": {"description": fact or before[path]}}
        elif aspect == "documentation":
            yield change | {"category": "DOCUMENTATION"}
