"""`hubwire why`, on the embedded Kafka and the stand-in's Events API."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

import pytest

from hubwire import PermanentError, TransientError
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.core.links import urn_in
from hubwire.handlers.pipeline import PipelineHandler
from hubwire.pipeline.versions import VersionLog
from hubwire.stores.local import Database
from hubwire.testing import wire
from tests.support.mapping import hand_over
from tests.support.policy import Policy
from tests.support.project import ECE, Context, block, only, tags

ORDERS = wire.dataset_urn("orders")
PII_ONLY = only(ECE, {"modifier": ["urn:li:tag:PII", "urn:li:tag:Broken", "urn:li:tag:Busy"]})
UNTIL_CAUGHT_UP = {"kill_after_idle_timeout": True, "idle_timeout_duration_seconds": 0}


def action(name=None, *, send_once=True, fails=True, **more):
    """It fails for good on the tag Broken, and for now on the tag Busy."""

    def act(_, event):
        errors = {"urn:li:tag:Broken": PermanentError, "urn:li:tag:Busy": TransientError}
        if fails and (error := errors.get(event.body.get("modifier"))):
            raise error("the chat is down")

    cls = type(f"Chat{int(send_once)}{int(fails)}", (), {"act": act, "send_once": send_once})
    return block(cls) | ({"name": name} if name else {}) | more


def tag(name="PII", operation="ADD", dataset="orders"):
    event = wire.tag_event(dataset, name, operation)
    event["auditStamp"] = {"time": int(time.time() * 1000), "actor": "urn:li:corpuser:alice"}
    return event


def outcomes(report, *fields):
    """For each event, the named fields of its outcomes."""
    return [
        [" ".join(str(fate[name]) for name in fields or ["outcome"]) for fate in event["outcomes"]]
        for event in report["events"]
    ]


class Asker:
    def __init__(self, cli):
        self.cli = cli

    def why(self, *more):
        result = self.cli("why", ORDERS, "--json", *more)
        assert result.status == 0, result.err
        return result.json


class OnKafka(Asker):
    def __init__(self, project, cli, kafka):
        super().__init__(cli)
        self.project, self.kafka = project, kafka

    def write(self, **blocks):
        blocks = {"filters": PII_ONLY, "options": {"retry_count": 0}, **blocks}
        self.project.pipeline(connection={"bootstrap": self.kafka.bootstrap}, **blocks)

    def add(self, *events):
        self.kafka.produce(wire.PLATFORM_TOPIC, list(map(wire.platform_value, events)))

    def run(self, count):
        handler = PipelineHandler({"HUBWIRE_PIPELINE": "alerts"})
        group, topic = "hubwire-run.alerts", wire.PLATFORM_TOPIC
        hand_over(self.kafka, group, topic, count, lambda batch: handler(wire.msk_event(batch), Context()))


class Polled(Asker):
    def __init__(self, project, cli, datahub):
        super().__init__(cli)
        self.project, self.datahub = project, datahub

    def write(self, **blocks):
        self.project.pipeline(
            source={"type": "datahub-cloud", "config": UNTIL_CAUGHT_UP},
            datahub={"server": self.datahub.url, "token": self.datahub.token},
            **{"options": {"retry_count": 0}, **blocks},
        )

    def add(self, *events):
        for event in events:
            time.sleep(0.002)
            event["auditStamp"]["time"] = int(time.time() * 1000)
            self.datahub.events.add(event)
        time.sleep(0.002)

    def run(self, *events, name="alerts"):
        self.add(*events)
        return self.cli("run", name, "--from-beginning")


@pytest.fixture
def on_kafka(project, cli, kafka):
    return OnKafka(project, cli, kafka)


@pytest.fixture
def polled(project, cli, datahub):
    return Polled(project, cli, datahub)


def stored(project):
    with closing(sqlite3.connect(project.root / ".hubwire" / "hubwire.db")) as database:
        return list(database.iterdump())


class TestOnKafka:
    def test_it_explains_filtered_delivered_failed_and_unread_events_and_writes_nothing(
        self, on_kafka, project, cli
    ):
        on_kafka.write(action=action())
        on_kafka.add(tag("Gold"), tag(), tag("Broken"), tag("Busy"), tag(dataset="orders_2"))
        began = time.time()
        on_kafka.run(5)
        on_kafka.add(tag(operation="REMOVE"))
        before, report = stored(project), on_kafka.why()
        assert outcomes(report) == [["filtered"], ["delivered"], ["dead_lettered"], ["parked"], ["not_read"]]
        filtered, delivered, dead, parked, _ = (event["outcomes"][0] for event in report["events"])
        assert 'modifier: expected ["urn:li:tag:PII"' in filtered["reason"]
        assert began - 1 <= datetime.fromisoformat(delivered["at"]).timestamp() <= time.time()
        assert "PermanentError: the chat is down" in dead["reason"]
        assert "TransientError: the chat is down" in parked["reason"]
        assert outcomes(report, "inferred_from", "file_changed") == [["None None"]] * 5
        assert report["events"][1]["summary"] == "alice added the tag PII to orders (snowflake, PROD)."
        assert stored(project) == before
        assert cli("dlq", "show", dead["letter"]).status == 0

    def test_pipelines_share_one_read_and_a_paused_one_has_not_read(self, on_kafka, cli, destination):
        on_kafka.write()
        on_kafka.write(name="audit")
        assert cli("pause", "audit").status == 0
        on_kafka.add(tag())
        on_kafka.run(1)
        link = f"https://datahub.example/dataset/{quote(ORDERS)}/Columns?is_lineage_mode=false"
        result = cli("why", link, "--since", "1h")
        assert (result.err.count("Reading"), len(destination.requests)) == (1, 1)
        assert "alerts / webhook: delivered (inferred). The action keeps no receipt." in result.out
        assert "Inferred from the pipeline's position" in result.out
        assert "audit / webhook: not read yet. The pipeline was paused on" in result.out


class TestOnTheEventsApi:
    def test_it_explains_a_filtered_a_delivered_a_dead_and_an_unread_event(self, polled):
        polled.write(filters=PII_ONLY, action=action())
        polled.run(tag("Gold"), tag(), tag("Broken"))
        polled.add(tag(operation="REMOVE"))
        assert outcomes(polled.why()) == [["filtered"], ["delivered"], ["dead_lettered"], ["not_read"]]
        limited = polled.why("--limit", "1")
        assert (outcomes(limited), "newest 1 of 4" in limited["notes"][0]) == ([["not_read"]], True)

    def test_each_action_and_item_has_its_own_outcome(self, polled):
        polled.write(
            actions=[
                action("chat"),
                action("mail", fails=False, for_each="['ann', 'bob']"),
                action("pager", when="event.operation == 'REMOVE'"),
            ]
        )
        polled.run(tag("Broken"))
        report = polled.why()
        assert outcomes(report, "action", "item", "outcome") == [
            ["chat None dead_lettered", "mail ann delivered", "mail bob delivered", "pager None skipped"]
        ]
        assert report["events"][0]["outcomes"][-1]["reason"] == "`when: event.operation == 'REMOVE'` is false"

    def test_a_changed_file_is_named_and_what_it_hides_is_not_claimed(self, polled):
        actions = [action("chat"), action("hook", send_once=False)]
        polled.write(filters=only(ECE, {"modifier": "urn:li:tag:Gold"}), actions=actions)
        polled.run(tag(), tag("Gold"))
        polled.write(filters=PII_ONLY, actions=actions)
        assert "this copy is not the one" in polled.why()["events"][0]["outcomes"][0]["file_changed"]
        polled.run()
        polled.run(tag(operation="REMOVE"))
        report = polled.why()
        assert outcomes(report) == [["not_delivered", "unknown"], ["delivered", "unknown"], ["delivered"] * 2]
        assert [bool(event["outcomes"][0]["file_changed"]) for event in report["events"]] == [
            True,
            True,
            False,
        ]

    def test_an_event_from_before_the_pipeline_is_not_called_delivered(self, polled, cli):
        polled.write(action=action(send_once=False))
        polled.add(tag())
        cli("run", "alerts")
        (fate,) = polled.why()["events"][0]["outcomes"]
        assert (fate["outcome"], "may have started after it" in fate["reason"]) == ("unknown", True)

    def test_an_earlier_releases_receipt_has_no_time(self, polled, project):
        polled.write(action=action())
        polled.run(tag())
        with closing(sqlite3.connect(project.root / ".hubwire" / "hubwire.db")) as database, database:
            database.execute("UPDATE state SET value = ? WHERE sk = 'receipt'", ['{"version": 1}'])
            database.execute("DELETE FROM state WHERE sk = 'versions'")
        assert outcomes(polled.why(), "outcome", "at", "file_changed") == [["delivered None None"]]

    def test_a_stop_names_its_event_and_holds_only_later_ones(self, polled):
        polled.write(action=action(send_once=False), options={"failure_mode": "THROW"})
        polled.run()
        polled.run(tag(), tag("Broken"), tag(operation="REMOVE"))
        assert outcomes(polled.why()) == [["delivered"], ["stopped"], ["not_read"]]

    def test_columns_and_assertions_count_and_mere_mentions_do_not(self, polled):
        column = {"entityType": "schemaField", "entityUrn": f"urn:li:schemaField:({ORDERS},email)"}
        run = {"entityType": "assertion", "entityUrn": "urn:li:assertion:fresh", "category": "RUN"}
        run["parameters"] = {"asserteeUrn": ORDERS, "assertionResult": "FAILURE"}
        polled.write()
        polled.add(tag() | column, tag() | run, tag(dataset="report") | {"parameters": {"origin": ORDERS}})
        assert [event["summary"] for event in polled.why()["events"]] == [
            "alice added the tag PII to the column email of orders (snowflake, PROD).",
            "alice reported a failure of the assertion fresh on orders (snowflake, PROD).",
        ]

    def test_an_actions_token_need_not_be_set(self, polled, project):
        polled.write(action={"type": "slack", "config": {"bot_token": "${TOKEN}", "default_channel": "C1"}})
        system = tag()
        system["auditStamp"]["actor"] = "urn:li:corpuser:__datahub_system"
        polled.add(system)
        assert "suppress_system_activity" in polled.why()["events"][0]["outcomes"][0]["reason"]
        assert not (project.root / ".hubwire").exists()

    def test_a_pipeline_that_cannot_be_read_fails_the_command_and_hides_no_other(self, polled, project, cli):
        polled.write()
        polled.add(tag())
        project.write("pipelines/broken.yaml", "name: broken\nsource: {type: kafka}\naction: {type: slak}\n")
        result = cli("why", ORDERS)
        assert (result.status, "slak" in result.err, "not read yet" in result.out) == (1, True, True)


def test_sqs_is_not_looked_into_so_parked_is_inferred(polled, aws_pipeline, monkeypatch):
    for name, value in aws_pipeline.environment.items():
        monkeypatch.setenv(name, value)
    polled.write(actions=[action("chat"), action("hook", send_once=False), action("mail", fails=False)])
    for events in ([], [tag("Busy")]):
        polled.add(*events)
        aws_pipeline.handler({"source": "aws.scheduler"}, Context())
    parked, unknown, delivered = polled.why()["events"][0]["outcomes"]
    assert [fate["outcome"] for fate in (parked, unknown, delivered)] == ["parked", "unknown", "delivered"]
    assert "the chat is down" in parked["reason"]
    assert "the retry queue is not empty" in parked["inferred_from"]


def test_a_pipeline_without_a_stream_shows_its_dead_letters(project, cli):
    project.pipeline(source={"type": "http", "config": {"token": "t0ken"}}, action=action())
    cli("run", "alerts", "--events", project.events({"event_type": ECE, "event": tag("Broken")}))
    shown = cli("why", ORDERS).out
    assert ("dead-lettered at" in shown, "only its dead letters" in shown) == (True, True)


class TestAlerts:
    FIRING = "event.operation == 'ADD'"

    def test_an_alert_swallows_what_does_not_change_it_also_in_an_earlier_episode(self, polled):
        polled.write(alert={"firing": self.FIRING}, action=action(send_once=False))
        for operation in ("REMOVE", "ADD", "ADD", "REMOVE", "ADD"):
            polled.run(tag(operation=operation))
        report = polled.why()
        assert outcomes(report) == [["no_change"], ["delivered"], ["already_firing"], *[["delivered"]] * 2]
        assert [event["outcomes"][0]["inferred_from"] is None for event in report["events"][2:]] == [
            True,
            False,
            True,
        ]

    def test_a_pending_or_silenced_alert_says_so(self, polled, cli):
        polled.write(alert={"firing": self.FIRING, "for": "10m"}, action=action())
        polled.run(tag(), tag(), tag(operation="REMOVE"), tag())
        report = polled.why()
        assert outcomes(report) == [["pending"], ["pending"], ["no_change"], ["pending"]]
        assert "without having fired" in report["events"][0]["outcomes"][0]["reason"]
        cli("alerts", "silence", "alerts", ORDERS, "--for", "1h")
        polled.run(tag())
        assert outcomes(polled.why())[3:] == [["silenced"], ["silenced"]]

    def test_a_firing_that_waited_is_told_with_the_event_that_began_it(self, polled, cli):
        polled.write(alert={"firing": self.FIRING, "for": "0.2s"}, actions=[action("chat")])
        polled.run(tag())
        time.sleep(0.2)
        cli("run", "alerts", "--parked")
        (fate,) = polled.why()["events"][0]["outcomes"]
        assert (fate["outcome"], "was pending, and fired at" in fate["reason"]) == ("delivered", True)

    def test_a_late_event_is_not_said_to_have_changed_the_alert(self, polled, datahub):
        polled.write(alert={"firing": self.FIRING}, action=action())
        late = tag()
        polled.run(tag(operation="REMOVE"))
        datahub.events.add(late)
        polled.run()
        assert sorted(outcomes(polled.why())) == [["no_change"], ["unknown"]]

    def test_a_firing_has_its_time_or_its_dead_letter(self, polled):
        polled.write(alert={"firing": self.FIRING}, actions=[action("chat"), action("mail", fails=False)])
        polled.run(tag("Broken"))
        dead, delivered = polled.why()["events"][0]["outcomes"]
        assert (dead["outcome"], delivered["outcome"]) == ("dead_lettered", "delivered")
        assert delivered["at"]


def test_a_policy_gives_its_verdict_and_its_alert(project, cli, catalog):
    policy = Policy(project, cli, catalog)
    policy.write(action("chat"))
    policy.add(bad="a", good="b")
    policy.scan()
    before = stored(project)
    failing, passing, absent = (
        cli("why", wire.dataset_urn(name), "--json").json["policies"][0] for name in "abc"
    )
    assert [report["verdict"] for report in (failing, passing, absent)] == [
        "failing",
        "passing",
        "out_of_scope",
    ]
    assert (failing["alert"]["state"], passing["alert"]) == ("firing", None)
    assert "Told of the firing: chat." in cli("why", wire.dataset_urn("a")).out
    assert stored(project) == before


@pytest.mark.parametrize(
    "pasted",
    [
        " '{urn}' ",
        "https://hub.example/dataset/{urn}",
        "https://hub.example/base/dataset/{quoted}/Quality/List?assertion_urn=urn:li:assertion:a#top",
        "<http://hub.example:9002/dataset/{urn}/Columns>",
        "{quoted}",
    ],
)
@pytest.mark.parametrize("urn", [ORDERS, wire.dataset_urn("lake/raw orders", "s3"), "urn:li:container:a1"])
def test_a_pasted_link_gives_its_urn(pasted, urn):
    assert urn_in(pasted.format(urn=urn, quoted=quote(urn, safe=""))) == urn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["orders"], "neither a URN"),
        (["https://hub.example/search?query=orders"], "neither a URN"),
        ([ORDERS[:-1]], "closing bracket"),
        ([ORDERS, "--pipeline", "alert"], "Did you mean alerts?"),
    ],
)
def test_a_wrong_call_names_its_cause(project, cli, arguments, message):
    project.pipeline()
    result = cli("why", *arguments)
    assert (result.status, message in result.err) == (2, True)


class TestTheNoteOfVersions:
    def test_a_process_that_filters_everything_makes_it_once_after_a_minute(
        self, project, local_handler, clock
    ):
        project.pipeline(filters=only(ECE, {"category": "OWNER"}))
        handler = local_handler()
        handler(tags("a"))
        assert not (project.root / ".hubwire").exists()
        clock.advance(60)
        handler(tags("a", first=1))
        before = stored(project)
        assert sum("alerts#versions" in line for line in before) == 1
        clock.advance(3600)
        handler(tags("a", first=2))
        assert stored(project) == before

    def test_settings_and_their_variables_count_but_comments_and_late_notes_do_not(self, project, clock):

        state = Database(None, clock).stores("alerts").state
        path = project.pipeline(filters=only(ECE, {"modifier": "${TAG}"}))

        def process(tag):
            project.write("variables.yaml", f"TAG: {tag}\nUNUSED: '{clock.now()}'")
            path.write_text(path.read_text() + "# A comment.\n")
            clock.advance(10)
            return VersionLog(state, PipelineFile.load(path, Variables({})), clock)

        first, late, second = process("a"), process("a"), process("b")
        for log in (first, second, late):
            log.note()
        assert [version.digest for version in first.read().versions] == [first.digest, second.digest]


class TestExplain:
    def explain(self, project, cli, *more):
        events = project.events({"event_type": ECE, "event": tag("Broken")})
        return cli("run", "alerts", "--events", events, "--explain", *more).out

    def test_one_failed_action_of_several_does_not_speak_for_the_others(self, project, cli):
        project.pipeline(actions=[action("chat"), action("mail", fails=False, for_each="['ann', 'bob']")])
        assert "=> chat: dead-lettered; mail: 2 delivered" in self.explain(project, cli)
        explanation = json.loads(self.explain(project, cli, "--json").splitlines()[0])
        assert (explanation["outcome"], explanation["actions"]["chat"]) == ("mixed", {"dead_lettered": 1})

    def test_reading_the_entity_is_no_step(self, project, cli, catalog):
        catalog.add("orders")
        project.pipeline(datahub=catalog.block, actions=[action("chat", when="entity.owners")])
        shown = self.explain(project, cli)
        assert ("is false" in shown, "transformer" in shown) == (True, False)
