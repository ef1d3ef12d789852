"""Damaged input through the handler: each record ends in a known place, with a cause that we worded.

The run is short and seeded. FUZZ_EXAMPLES=2000 makes it long, with a new seed each time.
"""

import itertools
import json
import os
import resource
import signal
import sys
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubwire.config.models import CLOUD_ROUTE
from hubwire.core.errors import ConfigError
from hubwire.core.event import EVENT_TYPES
from hubwire.core.record import events_api_records, kafka_record
from hubwire.testing import wire
from tests.support import fuzzing
from tests.support.fuzzing import damaged_bytes, damaged_json
from tests.support.project import block, counts

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))
fuzz = settings(max_examples=EXAMPLES or 8, derandomize=not EXAMPLES, print_blob=True)
pytestmark = [pytest.mark.timeout(0)] if EXAMPLES else []

KNOWN_ERRORS = {"DecodeError", "UnknownFormatError", "NestingError", "NotFiniteError", "BytesError"}
CLOUD_TOPIC = "cloud"
HANG_SECONDS, MAX_GROWTH_MIB = 10, 200
# No test but the last holds, so every one of them reads every event.
READ_EVERYTHING = {
    "any": [
        *({term: {"glob": "never*"}} for term in ("platform", "env", "name", "column", "entity_type")),
        *({term: "urn:li:never"} for term in ("actor", "added", "removed")),
        *(
            {"where": {path: "never"}}
            for path in ("aspect.value.tags.tag", "aspect.value.customProperties.note.owner[0]", "category")
        ),
        *({"where": {path: "never"}} for path in ("parameters.tagUrn.a.a", "data.columns.name", "headers")),
        {"event_type": sorted(EVENT_TYPES)},
    ]
}


class WriteJson:
    def act(self, event):
        json.loads(event.to_bytes(), parse_constant=int)  # int refuses NaN and Infinity.


@contextmanager
def bounded():
    """Stops a hang, and notices a leap in memory. Both bounds are far above what a batch needs."""

    def peak_mib():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
            20 if sys.platform == "darwin" else 10
        )

    before = peak_mib()
    previous = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("The input makes the handler hang."))
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert peak_mib() - before < MAX_GROWTH_MIB


@pytest.fixture
def feed(project, local_handler, cli, registry, monkeypatch):
    """Gives the handler one batch, checks how it ended, and returns the counts and the letters' messages."""
    # Any damaged value may turn out to be a Glue frame. Each version id then stands for this schema.
    schema = json.dumps(wire.SCHEMAS[wire.PLATFORM_EVENT_ID])
    monkeypatch.setattr("hubwire.clients.registry.glue_schema", lambda aws, version_id: schema)
    source = {
        "type": "kafka",
        "config": {
            "connection": {"schema_registry_url": registry.url},
            "topic_routes": {
                "pe": wire.PLATFORM_TOPIC,
                "mcl": wire.CHANGE_LOG_TOPIC,
                CLOUD_ROUTE: CLOUD_TOPIC,
            },
        },
    }
    project.pipeline(
        source=source, filters=[{"type": "match", "config": READ_EVERYTHING}], action=block(WriteJson)
    )
    handle, offsets = local_handler(), itertools.count()

    def feed(values, topic=wire.PLATFORM_TOPIC, headers=None, handle=handle, *, from_api=False):
        records = [
            kafka_record(topic, 0, next(offsets), wire.TIMESTAMP, value, None, headers) for value in values
        ]
        if from_api:
            texts = [value.decode(errors="surrogateescape") for value in values]
            records = events_api_records(topic, records[0]["offset"], texts)
        with bounded():
            ended = handle(records)
        errors = []
        if ended["dead_lettered"]:
            errors = [letter["error"] for letter in cli("dlq", "list", "--json").json]
            assert cli("dlq", "drop", "--yes").status == 0
        assert sum(ended.values()) == len(records)
        assert (ended["parked"], ended["dead_lettered"]) == (0, len(errors))
        assert [error for error in errors if error["type"] not in KNOWN_ERRORS] == []
        return ended, [error["message"] for error in errors]

    return feed


def batches(values):
    return st.lists(values, min_size=10, max_size=10)


def test_the_undamaged_events_are_delivered(feed):
    """Or the fuzzing would never get past the first check. The three CloudEvents share an id."""
    ended, _ = feed([json.dumps(event).encode() for event in fuzzing.EVENTS])
    assert ended == counts(delivered=6, ignored=2)
    assert feed(fuzzing.SERVED, from_api=True)[0] == counts(delivered=2)


@fuzz
@given(batches(fuzzing.json_events | damaged_bytes(fuzzing.json_events)))
def test_json_events(feed, values):
    feed(values)


@fuzz
@given(batches(fuzzing.avro_values | damaged_bytes(fuzzing.avro_values)))
def test_avro_records(feed, values):
    feed(values)


@fuzz
@given(batches(fuzzing.avro_json_values | damaged_bytes(fuzzing.avro_json_values)))
def test_events_api_records(feed, values):
    feed(values, from_api=True)


@fuzz
@given(
    batches(damaged_bytes(fuzzing.avro_values.map(lambda value: value[5:]))),
    damaged_bytes(st.sampled_from([b"\0\0\0\0\4", b"\1" + bytes(16)])),
)
def test_schema_ids_in_headers(feed, values, header):
    feed(values, headers=[("__value_schema_id", header)])


@fuzz
@given(batches(damaged_bytes(fuzzing.glue_values)))
def test_glue_frames(feed, values):
    feed(values)


@fuzz
@given(
    batches(damaged_bytes(damaged_json([*fuzzing.EVENTS[-2:], fuzzing.DATA]))),
    damaged_bytes(st.sampled_from([b"application/cloudevents+json", b"application/json", b"text/xml", b""])),
    st.none() | damaged_bytes(st.just(b"2026-01-01T00:00:00Z")),
)
def test_cloud_events(feed, values, content_type, time):
    binary = [
        ("ce_specversion", b"1.0"),
        ("ce_id", time),
        ("ce_source", b"/"),
        ("ce_type", b"t"),
        ("ce_time", time),
    ]
    feed(values, CLOUD_TOPIC, [("content-type", content_type), *(binary if time else [])])


@fuzz
@given(batches(fuzzing.urns))
def test_urns(feed, urns):
    events = [fuzzing.ENTITY_CHANGE | {"entityUrn": urn} for urn in urns]
    assert feed([json.dumps(event).encode() for event in events])[0] == counts(delivered=len(urns))


@pytest.mark.parametrize(
    "urn",
    [
        "urn:li:schemaField:(urn:li:dataset:(" + "a)," * 200_000,
        f"urn:li:schemaField:({fuzzing.URN},[version=2.0]." + "[type=" * 150_000 + ")",
    ],
    ids=["brackets", "annotations"],
)
def test_a_huge_urn_that_is_never_closed_does_not_hang(feed, urn):
    assert feed([wire.platform_value(fuzzing.ENTITY_CHANGE | {"entityUrn": urn})])[0] == counts(delivered=1)


@fuzz
@given(fuzzing.paths, batches(damaged_json([fuzzing.CHANGE_LOG])))
def test_filter_paths(feed, project, local_handler, path, values):
    filters = [{"type": "match", "config": {"where": {path: {"exists": True}}}}]
    project.pipeline(filters=filters, action=block(WriteJson))
    try:
        feed(values, handle=local_handler())
    except ConfigError as error:
        assert "where" in str(error)  # noqa: PT017 - a valid path raises nothing


_schema_ids = itertools.count(1000)


def framed(registry, schema, bodies):
    registry.schemas[schema_id := next(_schema_ids)] = schema
    return [b"\0" + schema_id.to_bytes(4) + body for body in bodies]


@fuzz
@given(
    fuzzing.schemas(),
    batches(st.lists(st.sampled_from([b"\0", b"\2", b"\2a", b"\x7e", b"\xff" * 8]), max_size=5)),
)
def test_odd_schemas(feed, registry, drawn, tails):
    schema, head = drawn
    feed(framed(registry, schema, [head + b"".join(tail) for tail in tails]))


def record(name, *types):
    fields = [{"name": f"f{index}", "type": kind} for index, kind in enumerate(types)]
    return {"type": "record", "name": name, "fields": fields}


@pytest.mark.parametrize(
    ("field", "kind", "value"),
    [
        ("headers", "bytes", b"\2a"),
        ("headers", {"type": "map", "values": "bytes"}, b"\2\2k\2a\0"),
        ("aspectName", {"type": "fixed", "name": "F", "size": 1}, b"a"),
        ("created", {"type": "map", "values": "bytes"}, b"\2\x08time\2a\0"),
        ("aspect", {"type": "map", "values": {"type": "array", "items": "bytes"}}, b"\2\x0avalue\2\2a\0\0"),
    ],
)
def test_bytes_where_datahub_has_text_are_named_as_the_cause(feed, registry, field, kind, value):
    kinds = {"entityType": "string", "changeType": "string", field: kind}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema = {"type": "record", "name": "MetadataChangeLog", "fields": fields}
    _, (message,) = feed(framed(registry, schema, [b"\2a\2b" + value]))
    assert "schema has `bytes` or `fixed`" in message


@pytest.mark.parametrize(
    "item",
    ["null", record("Empty"), {"type": "fixed", "name": "F", "size": 0}, record("Wide", *["null"] * 2000)],
    ids=["null", "empty record", "empty fixed", "wide record"],
)
def test_huge_counts_of_items_without_bytes_are_refused(feed, registry, item):
    schema = record("PlatformEvent", {"type": "array", "items": item})
    blocks_of_65_536 = b"\x80\x80\x08" * 30_000 + b"\0"
    _, (message,) = feed(framed(registry, schema, [blocks_of_65_536]))
    assert "limit of 200,000 values" in message


def test_a_schema_that_multiplies_a_large_enum_is_refused(feed, registry):
    enum = {"type": "enum", "name": "E", "symbols": [f"S{number}" for number in range(20_000)]}
    _, (message,) = feed(framed(registry, record("PlatformEvent", enum, *["E"] * 3000), [b"\0"]))
    assert "schema is too large" in message
