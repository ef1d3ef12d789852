"""One sync: a DataHub ingestion recipe, plus when it runs, where, and within what limits."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hubwire.config.datahub import DataHubSettings
from hubwire.config.document import KeyPath
from hubwire.config.fargate import FargateSettings
from hubwire.config.file import ConfigFile
from hubwire.config.models import Block, Identity
from hubwire.config.packages import Requirements
from hubwire.config.timing import Timing
from hubwire.config.variables import Variables, names_in
from hubwire.core.errors import ConfigError
from hubwire.core.names import hex_digest
from hubwire.core.settings import Duration, SecureUrl, StrictModel

SOURCE: KeyPath = ("source", "config")
_LONGEST_ON_LAMBDA = 840
"""Lambda allows a function fifteen minutes, of which one is kept for ending the run."""
_LONGEST_ON_FARGATE = 86_400
_DEFAULT_SINK = {"server": "${DATAHUB_GMS_URL}", "token": "${DATAHUB_GMS_TOKEN:-}"}


class Recipe(StrictModel):
    """The file before its variables are filled in."""

    name: Any = None
    enabled: Any = True
    every: Any = None
    cron: Any = None
    timezone: Any = None
    after: Any = None
    fargate: Any = None
    packages: Any = None
    package_index: Any = None
    limits: Any = None
    lambda_: Any = Field(None, alias="lambda")
    source: Block
    transformers: list[Block] = []
    sink: Block | None = None
    datahub_api: Any = None
    pipeline_name: str | None = None
    flags: Any = None
    # Accepted, and without effect: they are about the `datahub ingest` command's own reports.
    run_id: Any = None
    reporting: Any = None
    failure_log: Any = None


class RunLimits(StrictModel):
    duration: Duration = Field(
        300, ge=1, description="Up to `14m`. With `fargate:`, up to `24h`, and `4h` by default."
    )
    tables: int = Field(5000, ge=1)
    fields: int = Field(20_000, ge=1)


class Size(StrictModel):
    memory: int = Field(1024, ge=128, le=10_240)


class Schedule(Identity, Timing):
    after: str | None = Field(
        None, min_length=1, description="Run after each success of this recipe, in place of `every`."
    )
    fargate: FargateSettings | None = Field(
        None, description="Run as a Fargate task. `{}` takes the defaults."
    )
    limits: RunLimits = Field(default_factory=RunLimits)
    lambda_: Size = Field(default_factory=Size, alias="lambda")

    @model_validator(mode="before")
    @classmethod
    def _fargate_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "fargate" not in data:
            return data
        if data["fargate"] is False:
            return {key: value for key, value in data.items() if key != "fargate"}
        limits = data.get("limits") or {}
        if isinstance(limits, dict) and limits.get("duration") is None:
            data = data | {"limits": limits | {"duration": "4h"}}
        # YAML reads a bare `fargate:` as null.
        return data | {"fargate": {}} if data["fargate"] is None or data["fargate"] is True else data

    @field_validator("after", mode="before")
    @classmethod
    def _one_name(cls, name: Any) -> Any:
        if isinstance(name, list):
            raise ValueError("should be the name of one recipe, not a list")
        return name


class Packages(StrictModel):
    """What the source's own environment is made from. These settings may hold secrets."""

    packages: Requirements = Field(
        [],
        description="Requirements, as pip takes them. The default is acryl-datahub with the source's extra.",
    )
    package_index: SecureUrl | None = Field(None, description="A package index to use in place of PyPI.")


class RestSink(DataHubSettings):
    # Accepted, and without effect: Hubwire writes synchronously, in batches of its own.
    mode: str | None = None
    endpoint: str | None = None
    max_threads: int | None = None
    max_pending_requests: int | None = None
    max_per_batch: int | None = None
    min_process_interval_seconds: float | None = None


class SyncFile(ConfigFile):
    NEEDS = "A sync needs a source and a sink."

    @classmethod
    def load(cls, path: Path, variables: Variables) -> Self:
        file = super().load(path, variables)
        document = file.document
        if isinstance(document.data, dict):
            document.data.setdefault("name", path.stem)
            if not (document.data.get("sink") or document.data.get("datahub_api")):
                # As `datahub ingest` does.
                document.data["datahub_api"] = dict(_DEFAULT_SINK)
                document.lines.setdefault(("datahub_api",), 1)
        return file

    @cached_property
    def recipe(self) -> Recipe:
        if self.document.get(("schedule",)):
            message = "is not a setting of a recipe. Write `cron: '0 2 * * *'` and, if need be, `timezone`."
            raise self.document.error(("schedule",), message)
        return self.reader.validate((), Recipe, self.document.data)

    @cached_property
    def schedule(self) -> Schedule:
        schedule = self.deploy_reader.read((), Schedule, part=True)
        if schedule.after and (key := min({"cron", "every"} & schedule.model_fields_set, default=None)):
            raise self.document.error(("after",), f"cannot be combined with `{key}`. Keep one of them.")
        if schedule.limits.duration > _LONGEST_ON_FARGATE:
            raise self.document.error(("limits", "duration"), "can be at most 24h, with `fargate:`.")
        if schedule.limits.duration > _LONGEST_ON_LAMBDA and not schedule.fargate:
            message = "can be at most 14m on Lambda. For up to 24h, add `fargate: {}` to the recipe."
            raise self.document.error(("limits", "duration"), message)
        return schedule

    @property
    def _identity(self) -> Identity:
        return self.schedule

    @property
    def has_own_environment(self) -> bool:
        """Whether a source of DataHub's SDK runs in an environment that is made for it."""
        recipe = self.recipe
        on_fargate = self.document.data.get("fargate", False) is not False
        return bool(on_fargate or recipe.packages or recipe.package_index)

    @property
    def package_settings(self) -> Packages:
        """Reading them may fetch secrets."""
        return self.reader.read((), Packages, part=True)

    @property
    def destination(self) -> KeyPath:
        """Where the file says how to reach DataHub."""
        sink = self.recipe.sink
        if sink and sink.type == "datahub-rest":
            return "sink", "config"
        if self.recipe.datahub_api is None:
            message = (
                "Hubwire writes through DataHub's API. Use datahub-rest, or add `datahub_api: {server: ...}`."
            )
            raise self.document.error(("sink", "type"), message)
        return ("datahub_api",)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the file, or a committed variable that it uses, is edited. It holds no secret."""
        text = repr(self.document.data)
        used = sorted((name, self.variables.committed.get(name, "")) for name in names_in(text))
        return hex_digest(f"{text}{used}", 8)

    def has_changed(self) -> bool:
        """Whether the file on disk has been edited or deleted since it was loaded."""
        try:
            modified_at = self.path.stat().st_mtime_ns
            if modified_at not in self._unchanged_at:
                if SyncFile.load(self.path, self.variables).fingerprint != self.fingerprint:
                    return True
                self._unchanged_at.add(modified_at)
        except (OSError, ConfigError):
            return True
        return False

    @cached_property
    def _unchanged_at(self) -> set[int]:
        return set()
