"""A file of test cases for one pipeline."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hubwire.core.settings import Duration, OneOrMore, StrictModel

Catalog = dict[str, dict[str, dict[str, Any] | None]]
"""Aspects by URN and name."""


class CannedReply(StrictModel):
    url: str = Field("*", description="The addresses that it answers, where * matches anything.")
    status: int = Field(200, ge=200, le=599)
    json_: Any = Field(None, alias="json")
    text: str | None = None


class Wait(StrictModel):
    wait: Duration = Field(description="Lets this much time pass, like 10m.")


class CatalogChange(StrictModel):
    change: Catalog = Field(description="Aspects that a person sets in DataHub now; null removes one.")


class ScanNow(StrictModel):
    scan: Literal["now"] = Field(description="Makes a policy scan the catalog, outside its schedule.")


STEPS: dict[str, type[Wait | CatalogChange | ScanNow]] = {
    "wait": Wait,
    "change": CatalogChange,
    "scan": ScanNow,
}
"""What a case's `events` can hold besides events, by its key."""


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("should be a date like 2030-06-01, or a time like 2030-06-01T09:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


class ExpectedScore(StrictModel):
    passing: int | None = None
    failing: int | None = None
    undecided: int | None = None


class ActionOutcomes(StrictModel):
    delivered: int | None = None
    parked: int | None = None
    dead_lettered: int | None = None


class ExpectedOutcomes(StrictModel):
    delivered: int | None = None
    filtered: int | None = None
    ignored: int | None = None
    parked: int | None = Field(None, description="Default: what `actions` expects, or else 0.")
    dead_lettered: int | None = Field(None, description="Default: what `actions` expects, or else 0.")
    actions: dict[str, ActionOutcomes] = Field({}, description="The counts of each action, by its name.")

    def expected(self) -> dict[str, Any]:
        failures = {
            name: sum(getattr(action, name) or 0 for action in self.actions.values())
            for name in ("parked", "dead_lettered")
        }
        return failures | self.model_dump(exclude_none=True)


class Expectation(StrictModel):
    calls: list[dict[str, Any]] | None = Field(None, description="Every call but those to DataHub, in order.")
    catalog: Catalog | None = Field(
        None, description="What DataHub holds afterwards; null for no such aspect."
    )
    outcomes: ExpectedOutcomes = Field(default_factory=ExpectedOutcomes)
    score: ExpectedScore | None = Field(None, description="The counts of a policy's last scan.")
    scan_fails: str | None = Field(
        None, min_length=1, description="A part of the message of a scan that fails or hits a cap."
    )
    printed: OneOrMore = Field([], description="Texts that the action prints.")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        counts = self.outcomes.model_fields_set or (self.score and self.score.model_fields_set)
        if not (self.calls is not None or self.catalog or self.printed or self.scan_fails or counts):
            raise ValueError(
                "should have calls, catalog, outcomes, score or printed. For no call, write `calls: []`"
            )
        return self


class Case(StrictModel):
    name: str
    events: list[str | dict[str, Any]] = Field(
        [],
        description="Events, or files of them. Between them, `wait: 10m` lets time pass, `change:` edits "
        "the catalog, and `scan: now` scans it. A policy's case begins with a scan, and needs no events.",
    )
    start: Annotated[datetime | None, BeforeValidator(_moment)] = Field(
        None, description="The date or time at which the case begins, in UTC."
    )
    catalog: Catalog = Field({}, description="What DataHub holds before.")
    replies: list[CannedReply] = Field([], description="The first that fits answers. Otherwise, a success.")
    expect: Expectation


class Suite(StrictModel):
    pipeline: str | None = Field(None, description="Default: this file's name without `.test`.")
    variables: dict[str, str] = Field({}, description="Also aws:secret:ID#key. The environment is not read.")
    cases: list[Case] = Field(min_length=1)
