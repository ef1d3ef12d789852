"""Alerts through the handler and the command line."""

import json

import pytest

from hubwire.core.errors import BatchFailedError, TransientError, UnavailableError
from hubwire.pipeline.alerts.gate import AlertGate
from hubwire.stores.failures import FailureStore
from hubwire.stores.local import LocalState
from hubwire.testing import wire
from tests.support.cloud import ON_KAFKA, gravitino_event, on_kafka
from tests.support.project import Context, block

URN = wire.dataset_urn("orders")
FIRING = "{'ADD': true, 'REMOVE': false}.get(event.operation)"


class Killed(BaseException):
    pass


class Tickets:
    """Notes each change as `action/item:state`, and keeps a handle as a ticket system's action would."""

    def __init__(self, config, services):
        self.services = services

    def act(self, event):
        alert, action = event.meta["alert"], self.services.action
        if action in self.down:
            raise TransientError("down")
        if self.meanwhile:
            self.meanwhile.pop()()
        name = "/".join(filter(None, [action, event.meta.get("item")]))
        self.heard.append(f"{name}:{'reminder' if alert['reminder'] else alert['state']}")
        if alert["state"] == "resolved":
            self.open.discard(self.services.alert_handle(event))
        elif not self.services.alert_handle(event):
            self.open.add(len(self.heard))
            self.services.keep_alert_handle(event, len(self.heard))


class Digest(Tickets):
    def flush(self):
        pass


class Rig:
    def __init__(self, pipeline, cli):
        self.pipeline, self.cli, self.clock, self.offset = pipeline, cli, pipeline.clock, 0
        Tickets.heard, Tickets.open, Tickets.down, Tickets.meanwhile = [], set(), set(), []

    def write(self, *actions, kind=Tickets, **alert):
        self.pipeline.project.pipeline(
            action=None,
            actions=[block(kind) | action for action in actions or [{"name": "a"}]],
            alert={"firing": FIRING} | {name.rstrip("_"): value for name, value in alert.items()},
            options={"retry_count": 0},
        )

    def records(self, *operations, age=0, partition=0, dataset="orders", **fields):
        self.clock.advance(1)
        stamp = {"auditStamp": {"time": int((self.clock.now() - age) * 1000), "actor": "urn:li:corpuser:x"}}
        events = [wire.tag_event(dataset) | stamp | fields | {"operation": name} for name in operations]
        self.offset += len(events)
        values = [wire.platform_value(event) for event in events]
        return wire.records(values, first=self.offset - len(events), partition=partition)

    def send(self, *operations, **options):
        return self.pipeline(self.records(*operations, **options))

    def tick(self, seconds=0):
        self.clock.advance(seconds)
        return self.pipeline.handler({"source": "aws.scheduler"}, Context())["woken"]

    def retry(self):
        """Offer the retry queue's messages to the handler, as Lambda would."""
        queue = self.pipeline.handler.runtime.stores.retry
        queue.make_all_due()
        records = [
            {
                "eventSource": "aws:sqs",
                "messageId": received.id,
                "body": received.body,
                "receiptHandle": received.receipt,
            }
            for received in queue.receive(60)
        ]
        if records:
            self.pipeline.handler({"Records": records}, Context())


@pytest.fixture
def rig(sqlite_pipeline, cli):
    return Rig(sqlite_pipeline, cli)


@pytest.mark.parametrize("kind", [Tickets, Digest])
def test_actions_hear_only_of_changes_even_within_one_batch(rig, kind):
    rig.write(kind=kind)
    rig.send("ADD", "ADD", "MODIFY", "REMOVE", "REMOVE", "ADD")
    assert Tickets.heard == ["a:firing", "a:resolved", "a:firing"]
    assert Tickets.open == {3}


def test_a_redelivered_or_late_event_changes_nothing(rig):
    rig.write()
    first = rig.records("ADD")
    for _ in range(2):
        rig.pipeline(first)
    rig.send("REMOVE", partition=1)
    rig.pipeline(first)
    rig.send("ADD", age=60)
    assert Tickets.heard == ["a:firing", "a:resolved"]


@pytest.mark.parametrize("time", ["2016-12-31T23:59:59Z", "2016-12-31t23:59:59z", "2016-12-31T23:59:60Z"])
def test_a_late_cloud_event_changes_nothing_in_any_spelling_of_its_time(rig, time):
    rig.pipeline.project.pipeline(
        source=ON_KAFKA, action=block(Tickets), alert={"firing": "event.type.endswith('failed')"}
    )
    newer = gravitino_event("passed", "orders", time="2017-01-01T00:00:05Z")
    rig.pipeline(on_kafka(gravitino_event("failed", "orders", time="2016-12-31T00:00:00Z"), newer))
    rig.pipeline(on_kafka(gravitino_event("failed", "orders", time=time)))
    assert [change.rpartition(":")[2] for change in Tickets.heard] == ["firing", "resolved"]


def test_a_change_survives_a_failure_between_storing_and_delivering_it(rig, monkeypatch):
    rig.write()
    records = rig.records("ADD")
    with monkeypatch.context() as patch:
        patch.setattr(AlertGate, "audience", lambda *_: (_ for _ in ()).throw(Killed()))
        with pytest.raises(Killed):
            rig.pipeline(records)
    rig.pipeline.restart()
    rig.pipeline(records)
    assert Tickets.heard == ["a:firing"]


def test_a_parked_firing_opens_no_ticket_after_the_resolution(rig):
    rig.write({"name": "a"}, {"name": "b"})
    Tickets.down.add("a")
    rig.send("ADD")
    rig.send("REMOVE")
    Tickets.down.clear()
    rig.retry()
    assert "a:firing" not in Tickets.heard
    assert [line for line in Tickets.heard if line[0] == "b"] == ["b:firing", "b:resolved"]
    assert (Tickets.open, rig.pipeline.parked) == (set(), [])


def test_a_firing_that_comes_again_behind_its_resolution_opens_no_ticket(rig, monkeypatch):
    def die(*_):
        raise Killed

    rig.write()
    firing, resolution = rig.records("ADD", partition=1), rig.records("REMOVE")
    with monkeypatch.context() as patch:
        patch.setattr(AlertGate, "audience", die)
        with pytest.raises(Killed):
            rig.pipeline(firing)
    rig.pipeline.restart()
    rig.pipeline(resolution + firing)
    assert (Tickets.heard, Tickets.open) == ([], set())


def test_a_parked_resolution_does_not_follow_the_next_firing(rig):
    rig.write()
    rig.send("ADD")
    Tickets.down.add("a")
    rig.send("REMOVE")
    Tickets.down.clear()
    rig.send("ADD")
    rig.retry()
    assert Tickets.heard == ["a:firing", "a:resolved", "a:firing"]
    assert (Tickets.open, rig.pipeline.parked) == ({3}, [])


def test_a_resolution_that_overtakes_its_firing_still_closes_the_ticket(rig):
    rig.write()
    other = type(rig.pipeline.handler)(rig.pipeline.environment, rig.clock)
    firing, resolution = rig.records("ADD"), rig.records("REMOVE", partition=1)
    Tickets.meanwhile.append(lambda: other(wire.msk_event(resolution), Context()))
    rig.pipeline(firing)
    rig.retry()
    assert Tickets.heard == ["a:resolved", "a:firing", "a:resolved"]
    assert Tickets.open == set()


def test_the_resolution_goes_to_those_who_heard_of_the_firing(rig):
    rig.write(
        {"name": "a", "when": "event.operation == 'ADD'", "for_each": "event.modifier.split(',')"},
        {"name": "b", "when": "event.operation == 'REMOVE'"},
    )
    rig.send("ADD", modifier="x,y")
    rig.send("REMOVE", modifier="z")
    assert sorted(Tickets.heard) == ["a/x:firing", "a/x:resolved", "a/y:firing", "a/y:resolved"]


def test_the_schedule_fires_and_repeats_but_not_while_paused(rig):
    rig.write(for_="10m", repeat="1h")
    rig.send("ADD")
    assert rig.tick(590) == 0
    rig.cli("pause", "alerts")
    assert rig.tick(20) == 0
    rig.cli("resume", "alerts")
    for seconds, woken in ((0, 1), (60, 0), (3600, 1)):
        assert rig.tick(seconds) == woken
        rig.retry()
    rig.send("REMOVE")
    assert Tickets.heard == ["a:firing", "a:reminder", "a:resolved"]


def test_a_wake_that_could_not_queue_its_change_is_made_again(rig, monkeypatch):
    rig.write(for_="10m")
    rig.send("ADD")
    with monkeypatch.context() as patch:
        patch.setattr(FailureStore, "park", lambda *_: (_ for _ in ()).throw(UnavailableError("no queue")))
        with pytest.raises(UnavailableError):
            rig.tick(600)
    assert [rig.tick(60), rig.tick(60)] == [1, 0]
    rig.retry()
    assert Tickets.heard == ["a:firing"]


def test_a_wake_reads_no_resolved_alert(rig, monkeypatch):
    rig.write(repeat="1h")
    rig.send("ADD", "REMOVE")
    read, get = [], LocalState.get
    monkeypatch.setattr(LocalState, "get", lambda state, key: read.append(key[0]) or get(state, key))
    assert rig.tick(7200) == 0
    assert set(read) <= {"alerts#control", "alerts#alerts"}


def test_a_key_that_cannot_be_evaluated_is_a_dead_letter(rig):
    rig.write(key="event.nothing")
    rig.send("ADD", "MODIFY")
    (letter,) = rig.pipeline.dead
    assert letter["error"]["message"].startswith("alert.key")
    assert "nothing" in letter["error"]["message"]


def test_an_operator_lists_silences_and_resolves(rig):
    rig.write(repeat="1h")
    rig.send("ADD")
    assert rig.cli("alerts", "silence", "alerts", URN, "--for", "1d").status == 0
    (listed,) = rig.cli("alerts", "--json").json
    assert (listed["key"], listed["state"], listed["due"]) == (URN, "firing", listed["silenced_until"])
    assert rig.tick(7200) == 0
    assert rig.cli("alerts", "--json", "resolve", "alerts", URN).json["state"] == "resolved"
    assert rig.cli("run", "alerts", "--parked").status == 0
    assert (Tickets.heard, Tickets.open) == (["a:firing", "a:resolved"], set())
    assert rig.cli("alerts", "list", "--json").json == []
    unknown = rig.cli("alerts", "resolve", "alerts", URN)
    assert (unknown.status, "has no firing or pending alert" in unknown.err) == (2, True)


def test_a_case_lets_time_pass_and_names_the_action(project, cli):
    hooks = [{"name": name, "type": "webhook", "config": {"url": f"https://{name}.test"}} for name in "ab"]
    project.pipeline(action=None, actions=hooks, alert={"firing": FIRING, "for": "10m", "repeat": "1h"})
    event = f"{{entityType: dataset, entityUrn: '{URN}', category: TAG, modifier: x, operation: %s}}"
    announced = ["{state: firing, reminder: 0}", "{reminder: 1}", "{reminder: 2}", "{state: resolved}"]
    calls = [
        f"{{action: {name}, json: {{meta: {{alert: {alert}}}}}}}" for alert in announced for name in "ab"
    ]
    cases = f"""cases:
  - {{name: too soon, events: [{event % "ADD"}, {{wait: 9m}}], expect: {{calls: []}}}}
  - name: all of it
    events: [{event % "ADD"}, {{wait: 150m}}, {event % "REMOVE"}]
    expect: {{calls: [{", ".join(calls)}], outcomes: {{actions: {{a: {{delivered: 4}}}}}}}}
  - name: an outage
    events: [{event % "ADD"}, {{wait: 10m}}]
    replies: [{{url: "https://b.test*", status: 503}}]
    expect: {{outcomes: {{actions: {{a: {{delivered: 1}}, b: {{parked: 1}}}}}}}}
"""
    project.write("pipelines/alerts.test.yaml", cases)
    result = cli("test")
    assert result.status == 0, result.out + result.err
    project.write("pipelines/alerts.test.yaml", cases.replace("9m", "soon"))
    assert "wait: should be a length of time" in cli("test").err


def test_metrics_name_the_action(rig, capsys):
    rig.write({"name": "a"}, {"name": "b"})
    Tickets.down.add("b")
    rig.send("ADD")
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    counts = {
        line["Action"]: (line.get("Delivered"), line.get("Parked")) for line in lines if "Action" in line
    }
    assert counts == {"a": ([1], None), "b": (None, [1])}


def test_an_event_without_the_field_says_nothing(rig):
    rig.write(firing="event.parameters.failing")
    rig.send("ADD", parameters={"failing": True})
    rig.send("ADD", parameters={"other": True})
    assert (Tickets.heard, rig.pipeline.dead) == (["a:firing"], [])


def test_an_alert_is_woken_and_resolved_on_the_stores_of_aws(aws_pipeline, cli):
    rig = Rig(aws_pipeline, cli)
    rig.write(for_="10m")
    rig.send("ADD")
    assert [rig.tick(600), rig.tick(60)] == [1, 0]
    rig.retry()
    rig.send("REMOVE")
    assert (Tickets.heard, Tickets.open) == (["a:firing", "a:resolved"], set())


def test_run_wakes_an_assertions_alert_by_the_time_of_its_run(rig, project):
    def run_event(result, millis):
        aspect = {"timestampMillis": millis, "status": "COMPLETE", "result": {"type": result}}
        return {
            "entityType": "assertion",
            "entityUrn": "urn:li:assertion:fresh",
            "changeType": "UPSERT",
            "aspectName": "assertionRunEvent",
            "aspect": {"value": json.dumps(aspect), "contentType": "application/json"},
        }

    rig.write(key="check.id", firing="check.failing", for_="10m")
    events = project.events(run_event("FAILURE", wire.TIMESTAMP), run_event("SUCCESS", wire.TIMESTAMP - 1))
    assert rig.cli("run", "alerts", "--events", events).status == 0
    assert Tickets.heard == ["a:firing"]
    assert "urn:li:assertion:fresh" in rig.cli("alerts").out


def test_a_wake_reads_the_index_only_when_something_may_be_due(rig, monkeypatch):
    rig.write(for_="1h")
    rig.send("ADD")
    rig.tick()
    listed, values = [], LocalState.values
    monkeypatch.setattr(LocalState, "values", lambda state, name: listed.append(name) or values(state, name))
    assert (rig.tick(60), listed) == (0, [])
    rig.send("ADD", dataset="late", age=3000)
    assert [rig.tick(590), rig.tick(20), rig.tick(60)] == [0, 1, 0]
    listed.clear()
    assert (rig.tick(60), listed) == (0, [])
    assert rig.tick(3000) == 1


def test_an_alert_that_opens_during_a_wake_is_woken_in_time(rig, monkeypatch):
    def values_then_alert(state, name):
        entries = list(values(state, name))
        other(wire.msk_event(rig.records("ADD")), Context())
        return entries

    rig.write(for_="10m")
    other, values = type(rig.pipeline.handler)(rig.pipeline.environment, rig.clock), LocalState.values
    with monkeypatch.context() as patch:
        patch.setattr(LocalState, "values", values_then_alert)
        assert rig.tick() == 0
    assert rig.tick(601) == 1


def test_a_manual_resolution_does_not_repeat_the_failure(rig, project, destination):
    teams = {"webhook_url": destination.url, "template": "It is broken."}
    project.pipeline(action={"type": "teams", "config": teams}, alert={"firing": FIRING})
    rig.send("ADD")
    rig.cli("alerts", "resolve", "alerts", URN)
    rig.retry()
    firing, resolution = (json.dumps(request.json) for request in destination.requests)
    assert "broken" in firing
    assert ("broken" in resolution, "An operator ended the alert on" in resolution) == (False, True)


def test_a_long_outage_of_the_state_store_opens_no_second_ticket(rig, monkeypatch):
    def refuse(*_):
        raise UnavailableError("no table")

    rig.write()
    records = rig.records("ADD")
    with monkeypatch.context() as patch:
        Tickets.meanwhile.append(lambda: patch.setattr(LocalState, "put", refuse))
        with pytest.raises(BatchFailedError):
            rig.pipeline(records)
    rig.pipeline(records)
    assert Tickets.open == {1}
    rig.pipeline.restart()
    rig.send("REMOVE")
    assert Tickets.open == set()
