"""The API's response bodies. None of them has a field for a token."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hubwire.api.access import Role
from hubwire.api.bodies import Settings, is_none
from hubwire.ops.attention import Assessment, Health, Kind, Level
from hubwire.ops.status import Halt

StepKind = Literal["source", "filter", "transform", "alert", "action"]
_ADMINS_ONLY = "For admins only, because it may quote the event."


class View(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True, defer_build=True)


class FieldProblem(BaseModel):
    field: str
    message: str
    setting: str | None = Field(
        None, description="If `field` is a whole side: the setting to check, if that is known."
    )


class Refusal(BaseModel):
    message: str
    fields: list[FieldProblem] = []


class SignIn(View):
    """All null under `hubwire serve` without an issuer."""

    client_id: str | None = None
    scope: str | None = None
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None


class Me(View):
    name: str
    role: Role
    catalog_url: str | None
    allowed_origins: list[str] = Field(
        description="Those that may be private and tokenless. For admins only."
    )


class Run(View):
    id: str
    manual: bool
    result: Literal["running", "succeeded", "failed", "stopped"] = "running"
    started_at: datetime
    ended_at: datetime | None = None
    message: str | None = None
    counts: dict[str, int] = Field(description="Of this attempt. `tables` of `selected` is its progress.")
    task_arn: str | None = Field(None, description="The Fargate task of a run that is under way.")
    starting: bool = Field(False, description="Its task has not begun the work yet.")


class Runs(View):
    runs: list[Run] = Field(description="The last 20, newest first.")


class Status(View):
    state: Literal["disabled", "paused", "running", "waiting", "queued", "failed", "succeeded", "new"]
    waiting: str | None = Field(description="Why the source is not ready.")
    failing: bool = Field(description="From a failed run until the next success.")
    next_run_at: datetime | None
    running: Run | None
    last_success: Run | None
    last_failure: Run | None


class Concern(View):
    kind: Kind
    level: Level
    summary: str
    detail: str | None = Field(description="For admins only, if it may quote an event or a file.")
    since: datetime | None


class SyncSummary(View):
    id: str = Field(description="For paths. It differs from the name only for a file's unusual name.")
    name: str
    type: str
    every_seconds: float | None = Field(description="Null if `cron` or `after` says when it runs.")
    cron: str | None
    timezone: str | None = Field(description="Of `cron`.")
    after: str | None = Field(description="The name of the sync whose successes start this one.")
    fargate: bool = Field(description="Whether a deployed run is a Fargate task.")
    file: str | None = Field(description="Set if the sync is declared in a file, and edited only there.")
    catalog_url: str | None
    status: Status
    health: Health
    concerns: list[Concern] = Field(description="Worst first.")


class Syncs(View):
    syncs: list[SyncSummary]


class Sync(SyncSummary):
    settings: Settings | None = Field(None, description="With `revision` added, it is the body of an edit.")
    saved_tokens: list[Literal["source", "destination"]] = []
    revision: int | None = None
    updated_at: datetime | None = None
    updated_by: str | None = None
    declared: dict[str, Any] | None = Field(None, description="What a file selects, as it is written there.")


class Pipeline(View):
    id: str
    name: str
    state: Literal["stopped", "paused", "disabled", "invalid", "impaired", "running", "ready"] = Field(
        description="Whether it takes events. `health` also covers what became of them."
    )
    reason: str | None = Field(description="Why it is stopped or paused. For admins only.")
    health: Health
    concerns: list[Concern] = Field(description="Worst first.")
    lag: int | None
    parked: int
    dead_letters: int
    dead_letters_estimated: bool = Field(description="On a stack, a count above 1,000 is an estimate.")
    backstop: int | None = Field(description="Batches that Lambda itself gave up on.")


class Pipelines(View):
    pipelines: list[Pipeline]


class Attention(View):
    type: Literal["pipeline", "sync"]
    id: str | None = Field(description="Null for a sync whose file cannot be read.")
    name: str
    health: Health
    concerns: list[Concern] = Field(description="Worst first.")


class Overview(View):
    attention: list[Attention] = Field(description="Those that have a concern, worst first.")
    pipelines: list[Pipeline]
    syncs: list[SyncSummary]


class Step(View):
    kind: StepKind
    type: str
    name: str | None
    settings: dict[str, str] = Field(description="A few that are never secret, as the file writes them.")


class ParkedCause(View):
    stage: str
    action: str | None
    error_type: str
    error_message: str | None = Field(description=_ADMINS_ONLY)
    last_at: datetime


class Score(View):
    time: datetime
    passing: int
    failing: int
    undecided: int


class PipelineDetail(Pipeline):
    file: str | None = Field(description="Null if the file is gone, or its name cannot be read.")
    policy: bool
    steps: list[Step]
    parked_causes: list[ParkedCause] = Field(
        description="Newest first. Redriven letters and alerts' changes are parked without a failure."
    )
    scores: list[Score] = Field(description="A policy's complete scans, oldest first.")


class OutcomeCounts(View):
    time: datetime = Field(description="When the step begins.")
    delivered: int
    filtered: int
    ignored: int
    parked: int
    dead_lettered: int


class Outcomes(View):
    step_seconds: int
    points: list[OutcomeCounts] = Field(description="Every step, oldest first. The last has not ended.")


class Alert(View):
    key: str
    state: Literal["firing", "pending"]
    since: datetime
    silenced_until: datetime | None
    urn: str | None = Field(description="It and the following fields are set only for a policy.")
    name: str | None
    link: str | None
    owners: list[str]


class Alerts(View):
    firing: int
    pending: int
    total: int
    alerts: list[Alert] = Field(description="Up to 100, oldest first. Empty unless the caller is an admin.")


class Letter(View):
    id: str
    pipeline: str
    cause: str
    asset: str | None = Field(description="The event's entity or subject. For admins only.")
    failed_at: datetime
    place: str
    stage: str
    action: str | None = Field(None, description="The entry of `actions:` that failed, if it was one.")
    attempts: int
    error_type: str
    error_message: str | None = Field(description=_ADMINS_ONLY)


class Letters(View):
    pipeline: str
    letters: list[Letter] = Field(description="Up to 100, oldest first.")
    total: int = Field(description="Of those that match.")
    complete: bool = Field(description="False if a search ran out of time. The same request goes on with it.")
    as_of: float = Field(description="In seconds since 1970. Give it as `before` to redrive these letters.")


class Cause(View):
    id: str
    count: int
    newest: Letter


class Causes(View):
    pipeline: str
    causes: list[Cause] = Field(description="Up to 100, the most frequent first.")
    total: int = Field(description="Of all letters.")


class OpenLetter(Letter):
    """Its content is for admins only. A text that would make the reply too large is null."""

    payload: dict[str, Any] | None = Field(
        None, description="`record`, and `event_type` and `event` or why it is `undecodable`."
    )
    event_text: str | None = Field(None, description="The event as indented JSON, with exact numbers.")
    value_text: str | None = Field(None, description="The record's value, if that is plain text.")
    record_text: str | None = Field(None, description="The record as indented JSON, with exact numbers.")


class _Delay(BaseModel):
    """Its fields are left out if the letters will be delivered at once."""

    model_config = ConfigDict(defer_build=True)

    halted: Halt | None = Field(None, exclude_if=is_none)
    notice: str | None = Field(None, exclude_if=is_none, description="What the letters are waiting for.")


class Redriven(_Delay):
    redriven: list[str]
    missing: list[str] | None = Field(None, exclude_if=is_none, description="Only with `skip_missing`.")


class RedriveProgress(_Delay):
    redriven: int = Field(description="By this request.")
    remaining: int
    more: bool = Field(description="Whether to send the request again.")


def concerns_of(assessment: Assessment, *, with_details: bool) -> list[Concern]:
    hidden = {} if with_details else {"detail": None}
    return [Concern.model_validate(concern._asdict() | hidden) for concern in assessment.concerns]
