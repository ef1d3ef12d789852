"""RawTree's objects in DataHub's terms. URNs and schemas equal those of the official package."""

import json
import re
from functools import cache, lru_cache
from hashlib import md5
from typing import Any

from hubwire.catalog.facts import keep_existing, keep_field_annotations, keep_other_fields
from hubwire.clients.http import path_segment
from hubwire.core.aspects import Proposal, ProposalKind, escape_urn_part, platform_info, schema_of
from hubwire.integrations.rawtree.client import TableDescription
from hubwire.integrations.rawtree.sampling import Sample
from hubwire.integrations.rawtree.settings import PLATFORM, RawTreeSettings

_WRAPPER = re.compile(r"\s*(nullable|lowcardinality)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)
_TYPES = {
    "Array": ("array(", "nested("),
    "Record": ("map(", "tuple(", "object(", "json", "dynamic"),
    "Time": ("datetime", "time"),
    "Date": ("date",),
    "Boolean": ("bool",),
    "Bytes": ("bytes",),
    "Number": ("int", "uint", "float", "bfloat", "decimal"),
}


class Aspects:
    def __init__(self, settings: RawTreeSettings) -> None:
        self._settings = settings
        self._instance = f"urn:li:dataPlatformInstance:({PLATFORM},{settings.platform_instance})"
        self._link = settings.link or f"{settings.base_url}/v1/tables/{{table}}?database={{database}}"
        self.container_urn = cache(self._container_urn)
        self.dataset_prefix = cache(self._dataset_prefix)

    def _container_urn(self, database: str) -> str:
        # The environment is not in the hash, although the official package's notes say that it is.
        key = {"database": database, "instance": self._settings.platform_instance, "platform": "rawtree"}
        digest = md5(json.dumps(key, separators=(",", ":")).encode(), usedforsecurity=False)
        return f"urn:li:container:{digest.hexdigest()}"

    def _dataset_prefix(self, database: str) -> str:
        path = f"{self._settings.platform_instance}.{database}."
        return f"urn:li:dataset:({PLATFORM},{escape_urn_part(path)}"

    def dataset_urn(self, database: str, table: str) -> str:
        return f"{self.dataset_prefix(database)}{escape_urn_part(table)},{self._settings.env})"

    def platform(self) -> list[Proposal]:
        info = platform_info("rawtree", "RawTree", "RELATIONAL_DB")
        return [Proposal(PLATFORM, "dataPlatformInfo", info, merge=keep_existing)]

    def database(self, name: str) -> list[Proposal]:
        urn, settings = self.container_urn(name), self._settings
        custom = {
            "platform": "rawtree",
            "instance": settings.platform_instance,
            "env": settings.env,
            "database": name,
        }
        properties = {"customProperties": custom, "name": name, "env": settings.env}
        return [
            Proposal(urn, "containerProperties", properties, merge=keep_other_fields),
            Proposal(urn, "subTypes", {"typeNames": ["Database"]}),
            *self._placement(urn, []),
        ]

    def table(
        self, database: str, name: str, table: TableDescription, sample: Sample, now: float
    ) -> list[Proposal]:
        urn, container = self.dataset_urn(database, name), self.container_urn(database)
        link = self._link.format(database=path_segment(database), table=path_segment(name))
        properties = {"name": name, "qualifiedName": f"{database}.{name}", "externalUrl": link}
        fields = [
            _field(column, sample.types.get(column) or [declared]) for column, declared in table.columns
        ]
        schema = schema_of(f"{database}.{name}", PLATFORM, fields)
        samples = [{"fieldPath": column, "sampleValues": values} for column, values in sample.values.items()]
        statistics = {
            "timestampMillis": int(now * 1000),
            "partitionSpec": {"type": "FULL_TABLE", "partition": "FULL_TABLE_SNAPSHOT"},
            "rowCount": table.rows,
            "columnCount": len(table.columns),
            "sizeInBytes": table.size,
            "fieldProfiles": samples or None,
        }
        profile = {key: value for key, value in statistics.items() if value is not None}
        return [
            Proposal(urn, "datasetProperties", properties, merge=keep_other_fields),
            Proposal(urn, "schemaMetadata", schema, merge=keep_field_annotations),
            Proposal(urn, "container", {"container": container}),
            *self._placement(urn, [container]),
            Proposal(urn, "datasetProfile", profile, ProposalKind.TIME_SERIES),
        ]

    def _placement(self, urn: str, parents: list[str]) -> list[Proposal]:
        path = [{"id": parent, "urn": parent} for parent in (self._instance, *parents)]
        return [
            Proposal(urn, "status", {"removed": False}),
            Proposal(urn, "dataPlatformInstance", {"platform": PLATFORM, "instance": self._instance}),
            Proposal(urn, "browsePathsV2", {"path": path}),
        ]


def _field(name: str, types: list[str]) -> dict[str, Any]:
    kind, nullable = _classify(types[0]) if len(types) == 1 else ("Union", False)
    return {
        "fieldPath": name,
        "nullable": nullable,
        "type": {"type": {f"com.linkedin.schema.{kind}Type": {}}},
        "nativeDataType": " | ".join(types),
        "recursive": False,
        "isPartOfKey": False,
    }


@lru_cache(maxsize=1024)
def _classify(native: str) -> tuple[str, bool]:
    nullable = False
    while wrapped := _WRAPPER.fullmatch(native):
        nullable, native = nullable or wrapped[1].lower() == "nullable", wrapped[2]
    bare = native.strip().lower()
    return next((kind for kind, starts in _TYPES.items() if bare.startswith(starts)), "String"), nullable
