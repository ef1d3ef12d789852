"""The official rawtree-datahub package's settings, and those of RawTree's managed sync."""

import re
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from hubwire.core.errors import SettingError
from hubwire.core.patterns import PythonPattern
from hubwire.core.settings import AnyCase, HttpUrl, StrictModel
from hubwire.integrations.tables import Fabric, Tables, placeholders
from hubwire.plugins.privileges import EntityWrite, creates_platform

PLATFORM = "urn:li:dataPlatform:rawtree"


class AllowDeny(StrictModel):
    """DataHub's meaning: Python's patterns, matched from the start only, by default in any case."""

    allow: list[PythonPattern] = [".*"]
    deny: list[PythonPattern] = []
    ignore_case: bool = Field(True, alias="ignoreCase")

    def allows(self, name: str) -> bool:
        flags = re.IGNORECASE if self.ignore_case else 0
        matches = partial(re.match, string=name, flags=flags)
        return any(map(matches, self.allow)) and not any(map(matches, self.deny))


class Samples(StrictModel):
    enabled: bool = False
    values: int = 5
    on_budget: Literal["fail", "truncate"] = "fail"
    columns: dict[str, Annotated[list[str], Field(max_length=20)]] = Field({}, max_length=100)
    """By `database.table`."""

    @field_validator("values")
    @classmethod
    def _five_or_ten(cls, values: int) -> int:
        if values not in (5, 10):
            raise ValueError("should be 5 or 10")
        return values


class RemovalSettings(StrictModel):
    enabled: bool = False
    remove_stale_metadata: bool = True
    fail_safe_threshold: float = Field(75, ge=0, le=100)
    # Accepted, and without effect: Hubwire remembers what it published in its own bucket.
    state_provider: Any = None
    max_checkpoint_state_size: int | None = None
    ignore_old_state: bool = False
    ignore_new_state: bool = False


class RawTreeSettings(StrictModel):
    base_url: HttpUrl = "https://api.rawtree.com"
    api_key: str = Field(min_length=1)
    platform_instance: str = Field(min_length=1)
    env: Annotated[Fabric, AnyCase] = "PROD"
    cluster: str | None = None
    databases: list[str] | None = None
    include_system_database: bool = False
    tables: Tables = Field(default_factory=Tables)
    database_pattern: AllowDeny = Field(default_factory=AllowDeny)
    table_pattern: AllowDeny = Field(default_factory=AllowDeny)
    samples: Samples = Field(default_factory=Samples)
    link: str | None = None
    stateful_ingestion: RemovalSettings = Field(default_factory=RemovalSettings)
    timeout_seconds: float = Field(30, gt=0, description="For each request.")
    concurrency: int = Field(16, ge=1, le=64)

    @field_validator("base_url")
    @classmethod
    def _bare(cls, url: str) -> str:
        if set(url) & set("?#@"):
            raise ValueError("should have no query, fragment or password")
        return url.rstrip("/")

    @field_validator("link")
    @classmethod
    def _known_fields(cls, link: str) -> str:
        if placeholders(link) - {"database", "table"} or not link.startswith(("https://", "http://")):
            raise ValueError("should be an address, in which {database} and {table} are filled in")
        return link

    @field_validator("samples")
    @classmethod
    def _in_scope(cls, samples: Samples, info: ValidationInfo) -> Samples:
        scope = cls.model_construct(**info.data)
        for name in samples.columns:
            splits = [(name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == "."]
            if not any(
                scope.selects_database(database) and scope.selects(database, table)
                for database, table in splits
            ):
                message = f"`columns` names {name}, which is not a selected `database.table`"
                raise SettingError(message, setting="source.samples")
        return samples

    def datahub_writes(self) -> list[EntityWrite]:
        return [creates_platform(PLATFORM)]

    def selects_database(self, name: str) -> bool:
        by_default = name != "system" or self.include_system_database
        chosen = by_default if self.databases is None else name in self.databases
        return chosen and self.database_pattern.allows(name)

    def selects(self, database: str, table: str) -> bool:
        return self.tables.holds(f"{database}.{table}") and self.table_pattern.allows(f"{database}.{table}")
