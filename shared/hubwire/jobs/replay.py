"""Reads or replays a period in steps, each of which fits into one call of the pipeline's function.

A request and its reply are JSON. The caller sends the reply's `spans` or `state` with its next request, so
nothing is stored between the steps.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from hubwire.core.credentials import record_without_credentials
from hubwire.core.deadline import Deadline
from hubwire.core.errors import ConfigError, DecodeError, HubwireError, PluginHungError
from hubwire.core.event import EVENT_TYPES
from hubwire.core.names import suggest
from hubwire.core.period import Period, Stream, whole_second
from hubwire.core.record import Record
from hubwire.decode.decoder import Decoder
from hubwire.pipeline import receipts
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.replay import ReplayRuntime, Tally
from hubwire.sources import history
from hubwire.stores import watermarks

Json = dict[str, Any]

_STEP_SECONDS = 20
_BATCH_SIZE = 1000
_MAX_RECORDS = 5000


def read_step(plan: Plan, stream: Stream, decoder: Decoder, request: Json, deadline: Deadline) -> Json:
    period, spans = Period(*request["period"]), request["spans"]
    has_time = _timer(deadline)
    notes: list[str] = []
    if spans is None:
        spans, notes = history.locate(stream, request["topics"] or history.topics_of(plan), period)
    records: list[Record] = []
    for batch in history.batches(stream, spans, period, _BATCH_SIZE):
        spans = batch.rest
        records += (
            history.about(request["about"], batch.records, decoder) if request["about"] else batch.records
        )
        weight = sum(len(record.get("value") or "") for record in records)
        if len(records) >= _MAX_RECORDS or weight >= history.BATCH_BYTES or not has_time():
            break
    schemas: dict[str, int] = {}
    schema_of = [text and schemas.setdefault(text, len(schemas)) for text in _schemas(records, decoder)]
    return {
        "records": [
            record if "encoding" in record else record_without_credentials(record, decoder.keep_fields)
            for record in records
        ],
        "schemas": list(schemas),
        "schema_of": schema_of,
        "cloud_topic": decoder.cloud_topic,
        "keep_fields": decoder.keep_fields,
        "spans": spans,
        "notes": notes,
    }


def _schemas(records: list[Record], decoder: Decoder) -> Iterator[str | None]:
    decoder.schemas.begin_pass()
    for record in records:
        if "encoding" in record:
            yield None
            continue
        # Decoding fetches the schema. A broken record is passed on as it is, and fails where it is used.
        with suppress(DecodeError):
            decoder.decode(record, EVENT_TYPES)
        yield decoder.writer_schema(record)


def plan_to_replay(plan: Plan, action: str | None, period: Period, now: float) -> Plan:
    """The plan with only the chosen action. Raises if a replay could do harm."""
    history.topics_of(plan)
    if action:
        labels = [planned.label for planned in plan.actions]
        if action not in labels:
            raise ConfigError.of(f"{plan.file.name} has no action {action}. {suggest(action, labels)}")
        if plan.alert and len(labels) > 1:
            raise ConfigError.of(
                "--action does not go with `alert:`, whose changes every action has to hear."
            )
        plan = plan._replace(actions=[plan.actions[labels.index(action)]])
    for planned in plan.actions:
        if planned.plugin.spec.sweep:
            raise ConfigError.of(
                f"{planned.label} cannot be replayed: it would start work that was asked for long ago. "
                "Run the ingestion again in DataHub."
            )
        if planned.plugin.spec.copies_events and period.since < now - watermarks.LIFETIME:
            raise ConfigError.of(
                f"{planned.label} can tell an old event from a newer one for {watermarks.LIFETIME // 86_400} "
                "days. An earlier --since could undo newer changes."
            )
    return plan


def replay_step(runtime: ReplayRuntime, stream: Stream, request: Json, deadline: Deadline) -> Json:
    """The reply's `state` is None after the last step. Its counts are this step's, even if it fails."""
    runtime.tally, has_time = Tally(), _timer(deadline)
    period, state = Period(*request["period"]), request["state"]
    reply: Json = {"notes": [], "error": None}
    if state is None:
        state, reply["notes"] = _begin(runtime, stream, period, resend=request["resend"])
    phase = "survey" if state["survey"] else "spans"
    if runtime.gate:
        runtime.gate.is_survey, runtime.gate.newest = phase == "survey", state["newest"]
    window = Period(period.since, state["now"]) if phase == "survey" else period
    try:
        for batch in history.batches(stream, state[phase], window, _BATCH_SIZE):
            if not runtime.process(batch.records, state["progress"], deadline):
                break
            state[phase] = batch.rest
            if not has_time() or sum(map(len, runtime.tally.previews)) >= history.BATCH_BYTES:
                break
    except (ConfigError, PluginHungError):
        raise
    except HubwireError as error:
        reply["error"] = runtime.redactor(str(error))
    actions = {action.label: runtime.tally.actions[action.label] for action in runtime.plan.actions}
    return reply | vars(runtime.tally) | {"actions": actions, "state": state if state["spans"] else None}


def _begin(runtime: ReplayRuntime, stream: Stream, period: Period, *, resend: bool) -> tuple[Json, list[str]]:
    plan, now = runtime.plan, max(runtime.clock.now(), period.until)
    topics = history.topics_of(plan)
    spans, notes = history.locate(stream, topics, period)
    survey = history.locate(stream, topics, Period(period.since, now))[0] if plan.alert else []
    state = {"spans": spans, "survey": survey, "now": now, "newest": {}, "progress": {}}
    return state, notes + list(_cautions(plan, period, now, resend=resend))


def _cautions(plan: Plan, period: Period, now: float, *, resend: bool) -> Iterator[str]:
    if plan.alert:
        yield "Only each alert's newest event counts, and nobody is told again what they were told before."
        return
    if resend:
        return
    for action in plan.actions:
        spec = action.plugin.spec
        # The others bring the catalog or a copy of it up to date, so a repeat changes nothing.
        if not (spec.send_once or spec.keeps_journal or spec.copies_events):
            yield (
                f"{action.label} keeps no receipts outside a replay, so it also gets again what the pipeline "
                "has delivered to it, with the same event ids."
            )
    if period.since < (horizon := now - receipts.LIFETIME):
        yield (
            f"Receipts are kept for {receipts.LIFETIME // 86_400} days, so what was delivered before "
            f"{whole_second(horizon)} counts as not sent."
        )


def _timer(deadline: Deadline) -> Callable[[], bool]:
    """Says whether another batch may begin. Short steps keep the caller informed, and let it stop."""
    reserve = max(deadline.to_start() - _STEP_SECONDS, deadline.to_start() / 2)
    return lambda: deadline.to_start() > reserve
