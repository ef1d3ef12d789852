"""The aspects that a source proposes, those that DataHub stores, and the writes between them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

Aspect = dict[str, Any]
NOBODY = {"time": 0, "actor": "urn:li:corpuser:unknown"}
"""An audit stamp that is the same on every run."""

SECRET_BEARING = frozenset(
    {"dataHubAccessTokenInfo", "dataHubAccessTokenKey", "dataHubSecretKey", "dataHubSecretValue"}
    | {"dataHubExecutionRequestInput", "dataHubExecutionRequestKey", "dataHubExecutionRequestResult"}
    | {"dataHubIngestionSourceInfo", "dataHubConnectionDetails", "dataHubActionInfo", "globalSettingsInfo"}
    | {"corpUserCredentials", "inviteToken", "inviteTokenKey"}
)
"""The aspects that must not leave DataHub unless someone asks for them by name."""

NO_RUN = "no-run-id-provided"
PIPELINE_RUN = "hubwire-pipeline-"
"""How the run id of a pipeline's writes begins."""

ABSENT = "-1"
"""The version that DataHub's If-Version-Match takes for "must not exist"."""

_WITHOUT_REQUIRED_FIELDS = (
    *("datasetProperties", "dataProductProperties", "mlModelProperties", "mlModelGroupProperties"),
    *("corpUserEditableInfo", "corpGroupEditableInfo", "access", "embed"),
)
_EMPTY: dict[str, Aspect] = {
    **{aspect: {} for aspect in _WITHOUT_REQUIRED_FIELDS},
    "browsePaths": {"paths": []},
    "deprecation": {"deprecated": False, "note": "", "actor": NOBODY["actor"]},
    "documentation": {"documentations": []},
    "domains": {"domains": []},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": []},
    "globalTags": {"tags": []},
    "glossaryTerms": {"terms": [], "auditStamp": NOBODY},
    "institutionalMemory": {"elements": []},
    "ownership": {"owners": [], "lastModified": NOBODY},
    "structuredProperties": {"properties": []},
    "subTypes": {"typeNames": []},
    "testResults": {"failing": [], "passing": []},
    "upstreamLineage": {"upstreams": []},
}


class ProposalKind(Enum):
    STATE = auto()
    """Compared with what DataHub has, and written only if it differs."""
    TIME_SERIES = auto()
    """Written on every run."""
    PATCH = auto()
    DELETE = auto()


class Semantics(Enum):
    """How a transformer's result is merged with the value in DataHub."""

    KEEP = auto()
    """The default: manual edits are kept, and entries that the rule no longer produces are removed."""
    PATCH = auto()
    """Manual edits are kept, and nothing is removed."""
    OVERWRITE = auto()


@dataclass(frozen=True, slots=True)
class Proposal:
    """One aspect of one entity, as a source or a transformer wants it."""

    urn: str
    aspect: str
    value: Any
    kind: ProposalKind = ProposalKind.STATE
    merge: Callable[[Aspect, Aspect], Aspect] | None = None
    """Combines DataHub's value with this one. Without it, this value is stored as it is."""
    plan: Callable[[Any, "Proposal"], Iterable[Any]] | None = None
    """Given the writer's view of the catalog and this proposal, gives the wants that take its place."""
    semantics: Semantics | None = None
    """Set if a transformer produced or changed the value."""
    drops: tuple[tuple[str, ...], ...] = ()
    """Facts that a transformer asked DataHub itself to remove."""
    from_source: bool = True
    """False for an entity that only a transformer mentions, such as a tag."""

    @property
    def place(self) -> tuple[str, str]:
        return self.urn, self.aspect

    @property
    def is_soft_delete(self) -> bool:
        return (self.aspect, self.value) == ("status", {"removed": True})


@dataclass(frozen=True, slots=True)
class Stored:
    """An aspect as DataHub has it."""

    value: Aspect
    version: str
    by_ingestion: bool = False
    """Whether an ingestion run wrote it last, and not the UI, a script or a pipeline."""
    run_id: str | None = None
    pipeline_name: str | None = None
    """The `pipeline_name` of the recipe that wrote it last."""
    written_at: int | None = field(default=None, compare=False)
    """In milliseconds, from its audit stamp."""


class Write(NamedTuple):
    urn: str
    aspect: str
    value: Any
    change_type: str = "UPSERT"
    over: str | None = None
    """The version that the aspect must still have."""
    system: dict[str, Any] | None = None
    """Its own systemMetadata, in place of the run's."""

    @classmethod
    def replacing(cls, stored: Stored | None, urn: str, aspect: str, value: Aspect | None) -> "Write":
        """A write that succeeds only if the aspect has not changed since it was read.

        None empties it. Only an aspect with no valid empty value is deleted, because DataHub's deletion
        takes no version condition and needs a privilege that editors lack.
        """
        value = empty_value(aspect) if value is None else value
        return cls(
            urn, aspect, value, "DELETE" if value is None else "UPSERT", stored.version if stored else ABSENT
        )

    @classmethod
    def if_changed(cls, stored: Stored | None, urn: str, aspect: str, value: Aspect | None) -> "Write | None":
        """Like `replacing`, unless DataHub already has that value."""
        write = cls.replacing(stored, urn, aspect, value)
        unchanged = write.value == stored.value if stored else value is None
        return None if unchanged else write


def empty_value(aspect: str) -> Aspect | None:
    """The aspect's valid empty value, if it has one."""
    return _EMPTY.get(aspect, {} if aspect.startswith("editable") else None)


def entity_type(urn: str) -> str:
    return urn.split(":", 3)[2]


def is_key(aspect: str) -> bool:
    """A key aspect exists for just as long as its entity does."""
    return aspect.endswith("Key")


def escape_urn_part(text: str) -> str:
    """DataHub encodes these four and no others, not even the percent sign."""
    return text.replace(",", "%2C").replace("(", "%28").replace(")", "%29").replace("\u241f", "%E2%90%9F")


def platform_info(name: str, title: str, kind: str) -> Aspect:
    """A `dataPlatformInfo` for a platform whose names have dots between their parts."""
    return {"name": name, "displayName": title, "type": kind, "datasetNameDelimiter": "."}


def schema_of(name: str, platform: str, fields: list[Aspect]) -> Aspect:
    """A `schemaMetadata` that is the same on every run."""
    return {
        "schemaName": name,
        "platform": platform,
        "version": 0,
        "created": NOBODY,
        "lastModified": NOBODY,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.Schemaless": {}},
        "fields": fields,
    }
