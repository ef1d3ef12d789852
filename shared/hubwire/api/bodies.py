"""What the API takes. A setting that is not listed here cannot come through it."""

import re
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hubwire.config.timing import Timing
from hubwire.core.settings import StrictModel, seconds_in
from hubwire.ops.outcomes import ChartRange
from hubwire.plugins.api_settings import Address, Endpoint, Name, SourceApiSettings
from hubwire.plugins.registry import SYNC_SOURCE, built_in_plugins

PAGE = 100
_SYNC_NAME = "[a-z0-9][a-z0-9_-]{0,47}"
"""Such a name is its own slug."""
_REVISION = "The one that was read. If it is no longer the latest: 409."
SOURCES = {
    name: spec.api_settings for name, spec in built_in_plugins(SYNC_SOURCE).items() if spec.api_settings
}
"""The sources that can be saved through the API, by `type`."""


def _sync_name(name: str) -> str:
    if not re.fullmatch(_SYNC_NAME, name):
        raise ValueError(
            "should be 1 to 48 lower-case letters, digits, - and _, beginning with a letter or digit"
        )
    return name


def _every(every: str) -> str:
    if not re.fullmatch(r"[0-9]{1,3}[mhd]", every) or seconds_in(every) < 60:
        raise ValueError("should be a length of time like 30m, 12h or 7d")
    return every


def is_none(value: object) -> bool:
    return value is None


def _timing(**settings: str | None) -> Timing:
    try:
        return Timing.model_validate(settings)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


class Destination(Endpoint):
    """DataHub's metadata service (GMS)."""

    web_url: Address | None = Field(
        None, description="DataHub's web interface. It is linked to, never fetched."
    )


def _one_of(models: list[type[SourceApiSettings]]) -> Any:
    return Annotated[reduce(or_, models), Field(discriminator="type")] if len(models) > 1 else models[0]


if TYPE_CHECKING:
    Source = SourceApiSettings
    SourceWithColumns = SourceApiSettings
else:
    Source = _one_of(list(SOURCES.values()))
    SourceWithColumns = _one_of([model for model in SOURCES.values() if model.lists_columns])


class Settings(StrictModel):
    enabled: StrictBool = Field(False, description="True tests both connections and queues a run.")
    cron: str | None = Field(None, exclude_if=is_none, description="Five fields, in place of `every`.")
    timezone: str | None = Field(None, exclude_if=is_none, description="Of `cron`. Default: UTC.")
    every: Annotated[str, Field(examples=["1h"]), AfterValidator(_every)] | None = Field(
        None, exclude_if=is_none, description="Default: 1h, unless there is a `cron`."
    )
    source: Source
    destination: Destination

    @model_validator(mode="before")
    @classmethod
    def _hourly_by_default(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("cron") is None and data.get("every") is None:
            return data | {"every": "1h"}
        return data

    @field_validator("cron", "timezone", "every")
    @classmethod
    def _as_in_a_recipe(cls, text: str, info: ValidationInfo) -> str:
        field = str(info.field_name)
        if field != "cron" and "cron" not in info.data:
            return text  # The cron is invalid, and has been reported.
        timing = _timing(**{"cron": info.data.get("cron"), field: text})
        return text if field == "every" else str(getattr(timing, field))


class NewSync(Settings):
    name: Annotated[str, Field(json_schema_extra={"pattern": f"^{_SYNC_NAME}$"}), AfterValidator(_sync_name)]


class Edit(Settings):
    revision: int = Field(ge=1, description=_REVISION)


class _Draft(StrictModel):
    """Settings that need not have been saved."""

    sync: Name | None = Field(None, description="A saved sync, whose tokens stand in for blank ones.")


class ConnectionTest(_Draft):
    source: Source | None = None
    destination: Destination | None = None


class PreviewRequest(_Draft):
    source: Source
    search: str = Field("", max_length=1000, description="List only names that hold this text, in any case.")
    look_up: list[str] = Field([], max_length=1000, description="Full names, to find among all the tables.")


class ColumnsRequest(_Draft):
    source: SourceWithColumns
    database: Name
    table: Name


class Removal(StrictModel):
    revision: int | None = Field(None, description=_REVISION)


class PageQuery(StrictModel):
    offset: int = Field(0, ge=0)


class OutcomesQuery(StrictModel):
    period: ChartRange = "24h"


class Resume(StrictModel):
    skip: StrictBool = Field(False, description="Dead-letter the record that stopped the pipeline.")


class _LetterFilter(StrictModel):
    cause: str | None = Field(None, min_length=1, max_length=64, description="The `id` of a cause.")
    asset: Annotated[str, StringConstraints(strip_whitespace=True)] | None = Field(
        None,
        min_length=1,
        max_length=2000,
        description="A whole URN, or part of one in any case. For admins.",
    )


class LettersQuery(_LetterFilter, PageQuery):
    pass


class RedriveMatching(_LetterFilter):
    before: float = Field(
        allow_inf_nan=False,
        description="The `as_of` of a list. Later letters stay, such as those that have failed again.",
    )


class RedriveByIds(StrictModel):
    ids: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(min_length=1, max_length=PAGE)
    skip_missing: StrictBool = Field(False, description="Redrive the rest if some no longer exist.")
