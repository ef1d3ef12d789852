"""Reads a period of a pipeline's stream again, with the records, and so the ids, that the pipeline had."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pybase64 import b64decode

from hubwire.clients.aws import Aws
from hubwire.clients.secrets import AwsSecrets
from hubwire.core import jsonio
from hubwire.core.errors import ConfigError, DecodeError
from hubwire.core.event import EVENT_TYPES
from hubwire.core.period import Period, Span, Stream, whole_second
from hubwire.core.record import Record
from hubwire.decode.decoder import Decoder
from hubwire.decode.framing import GLUE
from hubwire.pipeline.plan import Plan, without_topics
from hubwire.plugins.services import PluginServices
from hubwire.sources.datahub_cloud.source import DataHubCloudEventSource
from hubwire.sources.kafka.connection import KafkaConnection

BATCH_BYTES = 2 * 2**20


class Batch(NamedTuple):
    records: list[Record]
    rest: list[Span]
    """What is left to read after it."""


def why_not_rereadable(plan: Plan) -> str | None:
    needs, name = plan.source.needs, plan.file.name
    if needs.scans:
        return f"{name} scans the catalog, so it has no past events. `hubwire scan {name}` scans it again."
    if needs.inbox:
        return (
            f"{name} takes its events over HTTP, and keeps none once they are handled, so they cannot be "
            "read again. Have the sender post them again; `hubwire dlq` has those that failed."
        )
    return None


def topics_of(plan: Plan) -> list[str]:
    """Those that the pipeline reads."""
    if reason := why_not_rereadable(plan):
        raise ConfigError.of(reason)
    if isinstance(plan.source, DataHubCloudEventSource):
        return plan.source.topics(plan)
    if topics := list(plan.routes.values()):
        return topics
    raise ConfigError(without_topics(plan))


def open_stream(plan: Plan, kafka: KafkaConnection, aws: Aws, secrets: AwsSecrets) -> Stream:
    if plan.source.needs.topics:
        return kafka.history(aws, secrets)
    from hubwire.clients.events_api import EventsApi
    from hubwire.clients.events_api_history import EventsApiHistory

    return EventsApiHistory(EventsApi(PluginServices(plan.file).datahub_client()))


def locate(stream: Stream, topics: list[str], period: Period) -> tuple[list[Span], list[str]]:
    """The spans to read, and a note for each topic of which retention may have cut the period."""
    spans, notes = [], []
    for topic in topics:
        topic_spans, cuts = stream.locate(topic, period)
        spans += topic_spans
        if times := list(filter(None, cuts)):
            whole_from = whole_second(max(times) / 1000)
            notes.append(
                f"Retention has deleted records of {topic}: some before {whole_from} may be missing."
            )
        if emptied := cuts.count(None):
            notes.append(
                f"Retention has emptied {emptied} of the partitions of {topic}: "
                "any of the period's events that were there are missing."
            )
    return spans, notes


def batches(stream: Stream, spans: list[Span], period: Period, size: int) -> Iterator[Batch]:
    """Each partition's records in order. A batch may be empty, and the last has no rest."""
    records: list[Record] = []
    count = weight = 0
    for index, span in enumerate(spans):
        for page, rest in stream.read(span):
            records += filter(period.holds, page)
            count += len(page)
            weight += sum(len(record.get("value") or "") for record in page)
            if count >= size or weight >= BATCH_BYTES:
                yield Batch(records, [*([rest] if rest else []), *spans[index + 1 :]])
                records, count, weight = [], 0, 0
    yield Batch(records, [])


def about(urn: str, records: list[Record], decoder: Decoder) -> list[Record]:
    """The records whose event mentions the URN. One that cannot be decoded is judged by its bytes."""
    # Writers escape other characters in different ways.
    plain = max(re.findall(r"[A-Za-z0-9_.:,()-]+", urn), key=len, default="").encode()
    # As it stands in JSON, and not as the start of a longer name.
    quoted = re.compile(re.escape(jsonio.dumps(urn)[1:-1]) + rb'[",)\\]')

    def is_about(record: Record) -> bool:
        value = record.get("value") or ""
        raw = value.encode(errors="replace") if "encoding" in record else b64decode(value)
        if plain not in raw and raw[:1] != bytes([GLUE]):
            return False
        with suppress(DecodeError):
            decoded = decoder.decode(record, EVENT_TYPES)
            return isinstance(decoded, tuple) and bool(
                quoted.search(jsonio.dumps(decoded[1], allow_nan=True))
            )
        return urn.encode() in raw

    decoder.schemas.begin_pass()
    return list(filter(is_about, records))
