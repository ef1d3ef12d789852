"""The event that filters, transformers and actions see."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from hubwire.core import jsonio
from hubwire.core.changes import parsed_aspect
from hubwire.core.names import hex_digest

CHANGE_LOG = "MetadataChangeLogEvent_v1"
ENTITY_CHANGE = "EntityChangeEvent_v1"
RELATIONSHIP_CHANGE = "RelationshipChangeEvent_v1"
CLOUD_EVENT = "CloudEvent_v1"
ENTITY_SCAN = "EntityScan_v1"
EVENT_TYPES = frozenset({CHANGE_LOG, ENTITY_CHANGE, RELATIONSHIP_CHANGE, CLOUD_EVENT, ENTITY_SCAN})

LEADING_FIELDS = frozenset({"entityType", "entityUrn", "changeType", "aspectName"})
"""The fields of a change log that come before its aspects on the wire."""

FIELDS = {
    CHANGE_LOG: LEADING_FIELDS
    | {"auditHeader", "entityKeyAspect", "aspect", "systemMetadata", "headers"}
    | {"previousAspectValue", "previousSystemMetadata", "created"},
    ENTITY_CHANGE: {
        "entityType",
        "entityUrn",
        "category",
        "operation",
        "modifier",
        "parameters",
        "auditStamp",
        "version",
    },
    RELATIONSHIP_CHANGE: {
        "sourceUrn",
        "destinationUrn",
        "operation",
        "relationshipType",
        "lifecycleOwner",
        "via",
    }
    | {"properties", "auditStamp", "auditHeader"},
    # The specification's attributes, and Gravitino's.
    CLOUD_EVENT: {"specversion", "id", "source", "type", "subject", "time", "dataschema", "datacontenttype"}
    | {"data", "data_base64", "sequence", "actor", "actoraddress", "eventsource", "metalake", "catalog"}
    | {"changes", "custominfo"},
    ENTITY_SCAN: {"entityType", "entityUrn", "auditStamp", "inScope"},
}
OWNER_CATEGORIES = ["OWNER", "OWNERSHIP"]
"""DataHub 1.6 renamed OWNER to OWNERSHIP."""


@dataclass(slots=True)
class Event:
    """One change in the catalog. `body` is the envelope's `event`, as plain JSON values."""

    event_type: str
    body: dict[str, Any]
    meta: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    """The same on every try, so a destination can use it to drop repeats."""
    key: str = ""
    """The entity's URN, or a CloudEvent's subject. Events of one key are handled in order."""

    @property
    def aspect(self) -> Any:
        """A change log's new aspect, parsed; None if it has none."""
        return parsed_aspect(self.body, "aspect")

    @property
    def previous_aspect(self) -> Any:
        """A change log's earlier aspect, parsed; None if it has none."""
        return parsed_aspect(self.body, "previousAspectValue")

    def replace(self, **changes: Any) -> "Event":
        """This event with some fields changed."""
        return dataclasses.replace(self, **changes)

    def to_bytes(self) -> bytes:
        """The envelope as one line of UTF-8 JSON."""
        return jsonio.dumps({"event_type": self.event_type, "event": self.body, "meta": self.meta})

    def to_json(self) -> str:
        """The envelope as one line of JSON."""
        return self.to_bytes().decode()


def cloud_event_id(body: dict[str, Any]) -> str:
    return hex_digest(jsonio.ascii_text([body["source"], body["id"]]))


def deep_copy(event: Event) -> Event:
    body, meta = jsonio.loads(jsonio.dumps((event.body, event.meta), allow_nan=True), wrappers=2)
    return Event(event.event_type, body, meta, event.id, event.key)
