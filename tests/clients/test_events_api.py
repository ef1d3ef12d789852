"""The Events API's client, on the stand-in."""

import json
import time

import pytest

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.events_api import PLATFORM_TOPIC as TOPIC
from hubwire.clients.events_api import TOPICS, EventsApi, PositionError
from hubwire.config.datahub import DataHubSettings
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.record import record_id
from hubwire.testing import wire
from hubwire.testing.servers import json_reply

CHANGE_LOGS = TOPICS[1]


@pytest.fixture
def api(datahub):
    return EventsApi(
        DataHubClient(DataHubSettings(server=datahub.url, token=datahub.token), lambda name: name)
    )


@pytest.fixture
def add(datahub):
    def publish(names, **options):
        for name in names:
            datahub.events.add(wire.tag_event(str(name)), **options)

    return publish


def names(page):
    events = (json.loads(json.loads(record["value"])["payload"]["value"]) for record in page.records)
    return [event["entityUrn"].split(",")[1] for event in events]


def test_pages_follow_each_other_from_the_end_of_the_topic(api, add):
    add("x")
    start = api.start(TOPIC)
    add("abc")
    first = api.read(TOPIC, start, limit=2)
    second = api.read(TOPIC, first.position)
    assert (names(first), names(second)) == (["a", "b"], ["c"])
    assert [record["offset"] for record in first.records + second.records] == [1, 2, 3]
    assert [api.waiting(TOPIC, position) for position in (start, first.position, second.position)] == [
        3,
        1,
        0,
    ]
    assert api.read(TOPIC, second.position) == ([], second.position)


def test_an_event_keeps_its_id_although_a_second_read_has_another_order(api, add, datahub):
    datahub.events.partitions = 4
    start = api.start(TOPIC)
    add(range(20))
    pages = [api.read(TOPIC, start, limit=limit) for limit in (20, 20, 20, 7)]
    assert len({tuple(names(page)) for page in pages[:3]}) > 1
    ids = {pair for page in pages for pair in zip(names(page), map(record_id, page.records), strict=True)}
    assert len(ids) == len({event_id for _, event_id in ids}) == 20


def test_equal_events_of_a_page_have_their_own_ids(api, datahub):
    start = api.start(TOPIC)
    for text in "aba":
        datahub.events.add_text(TOPIC, text)
    first, again = (list(map(record_id, api.read(TOPIC, start).records)) for _ in range(2))
    assert len(set(first)) == 3
    assert first == again


def test_a_record_has_the_time_of_its_event(api, datahub):
    start = api.start(CHANGE_LOGS)
    change = {"entityType": "tag", "entityUrn": "urn:li:tag:a", "changeType": "DELETE"}
    datahub.events.add(change | {"created": {"time": wire.TIMESTAMP, "actor": "urn:li:corpuser:a"}})
    datahub.events.add(change)
    assert [record.get("timestamp") for record in api.read(CHANGE_LOGS, start).records] == [
        wire.TIMESTAMP,
        None,
    ]


def test_a_lookback_leaves_out_a_partition_that_has_only_older_events(api, add, datahub):
    datahub.events.partitions = 4
    add(range(20), age_days=5)
    assert names(api.read(TOPIC, api.start(TOPIC, 2))) == []
    add("a", age_days=1)
    assert names(api.read(TOPIC, api.start(TOPIC, 2))) == ["a"]
    assert len(api.read(TOPIC, api.start(TOPIC, 6)).records) == 21


@pytest.mark.parametrize("ages", [(0, 9), (9, 0)])
def test_a_lookback_keeps_a_partition_whose_first_or_last_event_is_recent(api, datahub, ages):
    for days in ages:
        stamp = {"time": int((time.time() - days * 86_400) * 1000), "actor": "urn:li:corpuser:a"}
        datahub.events.add({"entityType": "tag", "changeType": "DELETE", "created": stamp})
    assert api.waiting(CHANGE_LOGS, api.start(CHANGE_LOGS, 2)) == 2


def test_a_partition_that_was_added_later_is_read_from_its_beginning(api, add, datahub):
    start = api.start(TOPIC)
    datahub.events.partitions = 3
    add(range(12))
    assert api.waiting(TOPIC, start) == 12
    assert sorted(map(int, names(api.read(TOPIC, start)))) == list(range(12))


@pytest.mark.parametrize("call", ["read", "waiting"])
def test_a_position_past_retention_is_rejected(api, add, datahub, call):
    start = api.start(TOPIC)
    add("abc")
    datahub.events.expire(TOPIC)
    add("d")
    with pytest.raises(PositionError, match="retention has deleted 3 of the events"):
        getattr(api, call)(TOPIC, start)
    assert names(api.read(TOPIC, api.nearest(TOPIC, start))) == ["d"]


def test_a_full_page_after_the_servers_jump_to_the_end_is_rejected(api, add, datahub, monkeypatch):
    start = api.start(TOPIC)
    add("abc")
    datahub.events.expire(TOPIC)
    # An event arrives while the server waits.
    monkeypatch.setattr("hubwire.testing.datahub.events_api.time.sleep", lambda seconds: add("d"))
    datahub.events.time_scale = 5
    with pytest.raises(PositionError, match="retention has deleted 3"):
        api.read(TOPIC, start, limit=1)


def test_a_position_from_before_the_topic_was_recreated_is_rejected(api, add, datahub):
    add("abc")
    position = api.start(TOPIC)
    datahub.events.recreate(TOPIC)
    add("d")
    with pytest.raises(PositionError, match="offset 3 is beyond the end of PlatformEvent_v1-0, which is 1"):
        api.read(TOPIC, position)
    assert names(api.read(TOPIC, api.nearest(TOPIC, position))) == ["d"]


def test_the_nearest_position_keeps_the_offsets_that_are_still_good(api, add):
    add("ab")
    position = api.start(TOPIC)
    add("c")
    assert names(api.read(TOPIC, api.nearest(TOPIC, position))) == ["c"]
    assert names(api.read(TOPIC, api.nearest(TOPIC, "damaged"))) == ["a", "b", "c"]


@pytest.mark.parametrize("call", ["read", "waiting"])
def test_a_damaged_position_and_another_topics_are_rejected(api, call):
    for position in ("no base64!", "W10=", api.start(CHANGE_LOGS)):
        with pytest.raises(PositionError, match="The position in PlatformEvent_v1 cannot be used"):
            getattr(api, call)(TOPIC, position)


@pytest.mark.parametrize(("status", "retry_after"), [(429, 2), (500, None), (503, None)])
def test_a_busy_or_failing_server_is_transient(api, datahub, status, retry_after):
    start = api.start(TOPIC)
    datahub.events.failures = [status]
    with pytest.raises(TransientError) as raised:
        api.read(TOPIC, start)
    assert (raised.value.http_status, raised.value.retry_after) == (status, retry_after)


@pytest.mark.parametrize(
    ("topic", "privilege"), [(TOPIC, "GET_PLATFORM_EVENTS"), (CHANGE_LOGS, "GET_METADATA_CHANGE_LOG_EVENTS")]
)
def test_a_403_names_the_privilege_that_mends_it(api, datahub, topic, privilege):
    datahub.role = "Editor"
    with pytest.raises(TransientError, match=f"the privilege {privilege} "):
        api.start(topic)
    datahub.privileges = [privilege]
    assert api.waiting(topic, api.start(topic)) == 0


@pytest.mark.parametrize(
    ("version", "topic", "message"),
    [
        ("v1.0.0", TOPIC, "needs DataHub 1.1 or later"),
        ("v1.2.0", CHANGE_LOGS, "needs DataHub 1.3 or later"),
        ("v1.6.0", "Other_v1", "has no topic Other_v1"),
    ],
)
def test_a_topic_that_the_server_cannot_serve_is_a_permanent_error(api, datahub, version, topic, message):
    datahub.version = version
    with pytest.raises(PermanentError, match=message):
        api.start(topic)


@pytest.mark.parametrize("reply", [[], {"offsetId": "x"}, {"offsetId": "x", "events": [{"value": 1}]}])
def test_a_reply_of_another_shape_moves_nothing(api, datahub, reply):
    datahub.respond = lambda request: json_reply(reply)
    with pytest.raises(TransientError, match="address of GMS"):
        api.read(TOPIC, "x")


def test_positions_in_an_unknown_form_are_passed_on_as_they_are(api, datahub):
    datahub.respond = lambda request: json_reply({"offsetId": "next+/=", "events": [{"value": "a"}]})
    page = api.read(TOPIC, "this+/=")
    assert (page.position, page.records[0]["value"], api.waiting(TOPIC, page.position)) == (
        "next+/=",
        "a",
        None,
    )
    assert "offsetId=this%2B%2F%3D" in datahub.requests[0].path


def test_a_reply_that_is_too_large_is_asked_for_in_smaller_pages(api, add, datahub, monkeypatch):
    monkeypatch.setattr("hubwire.clients.http.MAX_RESPONSE_BYTES", 5000)
    position, read = api.start(TOPIC), []
    add(range(30))
    while (page := api.read(TOPIC, position, limit=30)).records:
        position, read = page.position, read + names(page)
    assert read == list(map(str, range(30)))
    datahub.events.add_text(TOPIC, "x" * 6000)
    with pytest.raises(PermanentError, match="over the limit"):
        api.read(TOPIC, position)
