"""The prefilter drops records unread, and never changes a verdict."""

import json

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubwire.builtin.filters.event_type import EventTypeFilter
from hubwire.builtin.filters.match import MatchFilter
from hubwire.core.event import EVENT_TYPES, RELATIONSHIP_CHANGE
from hubwire.core.record import kafka_record
from hubwire.decode.decoder import Decoder
from hubwire.decode.envelope import PAYLOAD_END, match_header
from hubwire.decode.layout import Layout
from hubwire.decode.prefilter import Prefilter
from hubwire.decode.schemas import Schemas
from hubwire.testing import layouts, wire
from tests.decode.test_avro import EVERYTHING, INNER, record_of
from tests.support.project import ECE, MCL, counts, only

DECODER = Decoder(Schemas(lambda schema_id: json.dumps(wire.SCHEMAS[schema_id])))
AUDIT_HEADER = {"time": 1, "server": "gms", "appName": "status", "messageId": bytes(16)}
STAMP = {"time": 1, "actor": "urn:li:corpuser:a/b"}
# Lengths of one, two and three bytes, and those around the end of the decoded prefix.
URNS = [wire.dataset_urn("é/😀"), "", *("u" * size for size in (63, 64, *range(350, 372, 3), 9000))]
TEXTS = ["TAG", "OWNER", "OWNERSHIP", "a/b", "é😀", 'quo"te', "back\\slash", "new\nline", ""]
SPELLINGS = [
    lambda event: json.dumps(event, ensure_ascii=False).encode(),
    lambda event: json.dumps(event).encode(),
    lambda event: json.dumps(event, ensure_ascii=False).replace("/", "\\/").encode(),
    lambda event: (
        json.dumps(event, ensure_ascii=False).replace("W", "\\u0057").replace("G", "\\u0047").encode()
    ),
    lambda event: json.dumps(event, ensure_ascii=False).encode("utf-16-le"),
]


def change_log(aspect_name, urn=URNS[0], version=layouts.VERSIONS[-1], **more):
    change = {"entityType": "dataset", "entityUrn": urn, "changeType": "UPSERT", "aspectName": aspect_name}
    return wire.change_log_value(change | {"aspect": wire.aspect({"name": "TAG"})} | more, version)


def entity_change(text, spell=SPELLINGS[0]):
    parameters = {"context": json.dumps({"note": text}, ensure_ascii=False)}
    return wire.platform_value(
        spell(wire.tag_event("a") | {"category": text, "parameters": parameters, "auditStamp": STAMP})
    )


def relationship_change(text):
    event = {"sourceUrn": URNS[2], "destinationUrn": URNS[3], "operation": text, "relationshipType": "Is"}
    return wire.platform_value(event, "relationshipChangeEvent")


def with_id_in_header(value):
    return kafka_record("topic", 0, 0, 0, value[5:], headers=[("__value_schema_id", value[:5])])


VALUES = [
    *(entity_change(text, spell) for text in TEXTS for spell in SPELLINGS),
    *map(relationship_change, TEXTS),
    *(change_log(name, urn) for name in ("status", "globalTags", None) for urn in [*URNS, None]),
    *(change_log("status", version=version) for version in layouts.VERSIONS),
    *(
        change_log(name, **more)
        for name in ("status", "globalTags", "n" * 64)
        for more in (
            {"auditHeader": AUDIT_HEADER},
            {"entityKeyAspect": wire.aspect({})},
            {"entityType": "t" * 64},
            {"entityType": "chart", "changeType": "DELETE"},
        )
    ),
]
RECORDS = [*wire.records(VALUES), *map(with_id_in_header, VALUES[::7])]
EVENTS = [DECODER.decode(record, EVENT_TYPES)[:2] for record in RECORDS]


def choice(values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), min_size=1, max_size=2)


def some_of(**entries):
    keys = st.lists(st.sampled_from(list(entries)), min_size=1, max_size=2)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: entries[key] for key in chosen}))


FIELDS = {
    "category": choice(TEXTS),
    "operation": choice(["ADD", *TEXTS]),
    "aspectName": choice(["status", "globalTags", "n" * 64]),
    "entityType": choice(["dataset", "chart"]),
    "entityUrn": choice(URNS[:4]),
    "changeType": choice(["UPSERT", "DELETE"]),
    "version": st.just(0),
}
PREDICATES = some_of(**FIELDS, parameters=choice(TEXTS).map(lambda text: {"context": {"note": text}}))
SPECS = st.fixed_dictionaries({"event": st.lists(PREDICATES, min_size=1, max_size=3)})
EVENT_TYPE_FILTERS = st.fixed_dictionaries(
    {ECE: SPECS, MCL: SPECS}, optional={RELATIONSHIP_CHANGE: SPECS}
).map(lambda specs: EventTypeFilter(EventTypeFilter.Config(filter=specs), None))
MATCH_FILTERS = st.recursive(
    some_of(
        where=some_of(**FIELDS, **{"parameters.context.note": choice(TEXTS) | st.just({"glob": "T*"})}),
        actor=choice([STAMP["actor"], "other"]),
        event_type=choice([ECE, MCL, RELATIONSHIP_CHANGE]),
        platform=choice(["snowflake", "hive"]),
    ),
    lambda inner: some_of(all=st.lists(inner, max_size=2), any=st.lists(inner, max_size=3), **{"not": inner}),
    max_leaves=3,
).map(lambda config: MatchFilter(MatchFilter.Config.model_validate(config), None))


@pytest.mark.parametrize("filters", [EVENT_TYPE_FILTERS, MATCH_FILTERS], ids=["event_type", "match"])
def test_a_record_is_dropped_only_if_the_filter_refuses_its_whole_event(filters):
    dropped_types = set()

    @settings(max_examples=100)
    @given(filters)
    def check(screen):
        prefilter = Prefilter(DECODER, [screen])
        kept = set(map(id, prefilter.candidates(RECORDS)))
        # The second time it judges by what it has remembered.
        assert set(map(id, prefilter.candidates(RECORDS))) == kept
        dropped = [event for record, event in zip(RECORDS, EVENTS, strict=True) if id(record) not in kept]
        assert not [event for event in dropped if screen.accepts(*event)]
        dropped_types.update(event_type for event_type, _ in dropped)

    check()
    assert dropped_types == {ECE, MCL, RELATIONSHIP_CHANGE}


@pytest.mark.parametrize("urn", [URNS[0], "u" * 63, "u" * 64, "u" * 330])
def test_the_usual_records_are_dropped_unread(urn):
    screen = MatchFilter(MatchFilter.Config(where={"aspectName": "globalTags"}), None)
    records = wire.records([change_log("status", urn), change_log("globalTags", urn), entity_change("TAG")])
    records[0]["headers"] = [{"traceparent": list(b"00-4bf92f35-00f067aa-01")}]
    assert Prefilter(DECODER, [screen]).candidates(records) == [records[1]]


@pytest.mark.parametrize(
    "value", [*(change_log("statut", "u" * size) for size in (70, 71, 72)), entity_change("X")], ids=range(4)
)
def test_a_record_that_differs_by_one_bit_from_a_remembered_one_is_judged_afresh(value):
    screen = MatchFilter(MatchFilter.Config(where={"aspectName": "status"}), None)
    places = {*range(40), *range(85, 100), *range(len(value) - 20, len(value))}
    flipped = [
        value[:at] + bytes([value[at] ^ 1 << bit]) + value[at + 1 :] for at in places for bit in range(8)
    ]
    records = wire.records([*flipped, change_log("status", "u" * 70)])
    prefilter = Prefilter(DECODER, [screen])
    assert prefilter.candidates(wire.records([value])) == []
    afresh = [record for record in records if Prefilter(DECODER, [screen]).candidates([record])]
    assert prefilter.candidates(records) == afresh
    assert records[-1] in afresh


@pytest.mark.parametrize("value", [entity_change("TAG"), relationship_change("ADD")], ids=["entity", "edge"])
def test_a_payload_that_is_found_without_the_avro_reader_is_the_one_that_it_reads(value):
    layout = DECODER.schemas.likeliest(wire.PLATFORM_EVENT_ID)
    places = [*range(5, 45), *range(len(value) - 20, len(value))]
    changes = [b"", b"\0", b"\x80", b"\xff", b"}", b"\x80\x80"]
    damaged = [value[:at] + change + value[at + 1 :] for at in places for change in changes]
    assert match_header(value, 5)
    for raw in [value, *damaged]:
        if header := match_header(raw, 5):
            event = layout.read(raw, 5)
            assert event["payload"]["value"] == raw[header.end() : PAYLOAD_END]
            assert event["name"] == ("entityChangeEvent" if header.lastindex else "relationshipChangeEvent")


@pytest.mark.parametrize("wanted", ["OWNER", "OWNERSHIP"])
@pytest.mark.parametrize("kind", ["event_type", "match"])
def test_both_names_of_the_owner_category_pass_however_they_are_escaped(project, local_handler, kind, wanted):
    match = [{"type": "match", "config": {"where": {"category": wanted}}}]
    project.pipeline(
        filters=match if kind == "match" else only(ECE, {"category": wanted}), action={"type": "file"}
    )
    values = [entity_change(text, spell) for text in ("OWNER", "OWNERSHIP", "TAG") for spell in SPELLINGS]
    assert local_handler()(wire.records(values)) == counts(delivered=10, filtered=5)


def test_records_that_are_dead_letters_or_ignored_stay_so_under_a_filter(project, local_handler):
    project.pipeline(filters=only(ECE, {"category": "TAG"}))
    other = entity_change("LIFECYCLE")
    bad = [b"\0\0\0\0\x63" + other[5:], b"\7" + other[1:], other[:-3], other[:40] + other[41:], other[:5]]
    ignored = [None, wire.platform_value(wire.tag_event("a") | {"category": "X"}, "notificationRequest")]
    records = wire.records([other, *bad, *ignored, other, other])
    records[-1]["value"] = "!" + records[-1]["value"]
    records[-2]["headers"] = [{"__value_schema_id": [0, 0, 0, 0, 0x63]}]
    assert local_handler()(records) == counts(filtered=1, dead_lettered=7, ignored=2)


def test_an_invalid_event_that_lacks_the_required_text_counts_as_filtered(project, local_handler):
    project.pipeline(filters=only(ECE, {"category": "TAG"}))
    invalid = [wire.platform_value(wire.tag_event("a") | {"category": value}) for value in (3, ["TAG"])]
    assert local_handler()(wire.records(invalid)) == counts(filtered=1, dead_lettered=1)


def test_a_change_log_whose_schema_orders_its_fields_otherwise_is_left_to_the_decoder():
    schema = layouts.change_log()
    names = {"entityUrn": "aspectName", "aspectName": "entityUrn"}
    schema["fields"] = [
        field | {"name": names.get(field["name"], field["name"])} for field in schema["fields"]
    ]
    screen = MatchFilter(MatchFilter.Config(where={"aspectName": "globalTags"}), None)
    records = wire.records([change_log("status", urn="globalTags")])
    assert Prefilter(Decoder(Schemas(lambda _: json.dumps(schema))), [screen]).candidates(records) == records


NAMESPACES = record_of(
    inherits=INNER,
    again=["null", "Inner"],
    own=record_of(inner=INNER, outer="a.b.Inner") | {"namespace": "c", "doc": "Dropped."},
    without={"type": "fixed", "name": "F", "namespace": "", "size": 1},
    logical={"type": "long", "logicalType": "timestamp-millis"},
) | {"namespace": "a.b"}


@pytest.mark.parametrize("schema", [*wire.SCHEMAS.values(), EVERYTHING, NAMESPACES])
def test_a_layouts_text_is_fastavros_canonical_form(schema):
    assert Layout(json.dumps(schema)).text == fastavro.schema.to_parsing_canonical_form(schema)
