"""What the API tells of one pipeline, and its pause and resume."""

from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import boto3
import pytest

from hubwire.api.access import Person
from hubwire.api.bodies import Resume
from hubwire.api.pipeline_directory import PipelineDirectory
from hubwire.api.pipelines import PipelineRoutes
from hubwire.api.replies import RefusalError
from hubwire.clients.aws import Aws
from hubwire.clients.metrics import PipelineMetrics
from hubwire.core.deadline import Clock
from hubwire.core.errors import PipelineStoppedError, UnavailableError
from hubwire.core.failed_record import NewerFormatError
from hubwire.core.outcome import Outcome
from hubwire.ops.outcomes import outcomes_over_time
from hubwire.ops.status import OperatedPipeline
from hubwire.pipeline.history import OutcomeHistory
from hubwire.stores.local import LocalState
from hubwire.testing import wire
from hubwire.testing.servers import Reply
from tests.support.on_call import LocalApi
from tests.support.project import tags
from tests.support.template import Stack

PAGE = "/pipelines/alerts"
ONLY_PII = [{"type": "match", "config": {"env": "PROD", "where": {"modifier": "urn:li:tag:PII"}}}]


@pytest.fixture
def api(project):
    return LocalApi(project, Clock())


def totals(api, period="24h"):
    points = api.get(f"{PAGE}/outcomes?period={period}")["points"]
    return {outcome: total for outcome in Outcome if (total := sum(point[outcome] for point in points))}


def test_the_steps_are_in_order_and_show_no_actions_settings(project, api):
    action = {
        "name": "tell",
        "type": "webhook",
        "when": "true",
        "config": {"url": "https://a.example/secret"},
    }
    project.pipeline(actions=[action], alert={"firing": "true", "for": "10m"}, filters=ONLY_PII)
    page = api("GET", PAGE)
    assert [tuple(step.values()) for step in page.json["steps"]] == [
        ("source", "kafka", None, {}),
        ("filter", "match", None, {"env": "PROD", "modifier": "urn:li:tag:PII"}),
        ("alert", "alert", None, {"firing": "true", "for": "10m"}),
        ("action", "webhook", "tell", {"when": "true"}),
    ]
    assert (page.json["file"], "secret" in page.text) == ("pipelines/alerts.yaml", False)


def test_local_runs_add_up_and_count_a_parked_event_once(project, api, cli, destination):
    project.pipeline(filters=ONLY_PII, options={"retry_count": 0})
    events = project.events(wire.tag_event("a"), wire.tag_event("b", "Other"))
    cli("run", "alerts", "--events", events, "--dry-run")
    assert totals(api) == {}
    destination.respond = lambda _: Reply(503)
    cli("run", "alerts", "--events", events)
    cli("run", "alerts", "--parked")
    assert totals(api) == {"parked": 1, "filtered": 1}
    destination.respond = destination.answer
    cli("run", "alerts", "--parked")
    assert totals(api, "3h") == totals(api, "7d") == {"parked": 1, "filtered": 1, "delivered": 1}
    assert api("GET", f"{PAGE}/outcomes?period=1y").json["fields"][0]["field"] == "period"


def test_the_local_history_is_bounded_and_refuses_a_later_format(project, clock):
    state = LocalApi(project, clock).stores().state
    history, now = OutcomeHistory(state, "alerts", clock), int(clock.now())
    history.add({time: Counter({Outcome.FILTERED: 1}) for time in range(now, now - 30 * 86_400, -300)})
    kept = history.read()
    assert (len(kept) < 450, sum(counts.total() for counts in kept.values())) == (True, 7 * 288)
    state.put(("alerts#outcomes", "outcomes"), {"version": 2}, 1, None)
    with pytest.raises(NewerFormatError):
        history.read()


@pytest.mark.usefixtures("aws")
def test_a_stacks_outcomes_come_from_its_metrics(api):
    now = Clock().now()
    for stack, name, age, value in [
        ("prod", "Delivered", 3600, 5),
        ("prod", "Delivered", 3600, 2),
        ("prod", "DeadLettered", 0, 3),
        ("other", "Delivered", 0, 9),
    ]:
        dimensions = [{"Name": "Stack", "Value": stack}, {"Name": "Pipeline", "Value": "alerts"}]
        datum = {"MetricName": name, "Dimensions": dimensions, "Value": value}
        boto3.client("cloudwatch").put_metric_data(
            Namespace="Hubwire", MetricData=[datum | {"Timestamp": datetime.fromtimestamp(now - age, UTC)}]
        )
    target = OperatedPipeline("alerts", api.stores(), metrics=PipelineMetrics(Aws(), "prod", "alerts"))
    buckets = outcomes_over_time(target, "24h")
    assert (len(buckets), [dict(counts) for counts in buckets.values() if counts]) == (
        48,
        [{"delivered": 7}, {"dead_lettered": 3}],
    )


def test_why_events_are_parked_is_told_without_touching_the_queue(
    project, clock, local_handler, destination, monkeypatch
):
    project.pipeline(options={"retry_count": 0})
    api, written, put = LocalApi(project, clock), [], LocalState.put
    monkeypatch.setattr(LocalState, "put", lambda *given: written.append(given[1][0]) or put(*given))
    destination.respond = lambda _: Reply(503, b"maintenance")
    local_handler()(tags(*"abcdefgh"))
    page = api.get(PAGE)
    (cause,) = page["parked_causes"]
    assert (page["parked"], "503: maintenance" in cause["error_message"]) == (8, True)
    assert written.count("alerts#parked") == 1
    queue = api.stores().retry
    queue.make_all_due()
    messages = queue.receive(1)
    assert [message.receive_count for message in messages] == [1] * 8
    queue.delete_many([message.receipt for message in messages])
    assert api.get(PAGE)["parked_causes"] == []


def test_open_alerts_are_counted_for_all_and_named_for_admins(sync_api, sqlite_pipeline, project):
    project.pipeline(alert={"firing": "true"})
    sqlite_pipeline(tags("a", "b"))
    admin, member = (sync_api("GET", f"{PAGE}/alerts", who=who).json for who in ("admin", "member"))
    assert {alert["key"] for alert in admin["alerts"]} == set(map(wire.dataset_urn, "ab"))
    assert member == {"firing": 2, "pending": 0, "total": 2, "alerts": []}
    assert sync_api("GET", f"{PAGE}/dead-letters?asset=a", who="member").status == 403


def test_a_paused_pipeline_takes_nothing_until_it_is_resumed(project, api, local_handler, destination):
    project.pipeline()
    assert api("POST", f"{PAGE}/pause").json["health"] == "paused"
    with pytest.raises(PipelineStoppedError):
        local_handler()(tags("a"))
    refused = api("POST", f"{PAGE}/resume", {"skip": True})
    assert (refused.status, "nothing to skip" in refused.text, destination.accepted) == (409, True, [])
    assert api("POST", f"{PAGE}/resume", {}).json["health"] == "ok"
    assert local_handler()(tags("a"))["delivered"] == 1


def test_a_resume_can_skip_the_record_that_stopped_the_pipeline(project, api, local_handler, destination):
    project.pipeline(options={"failure_mode": "THROW"})
    destination.respond = lambda _: Reply(400)
    with pytest.raises(PipelineStoppedError):
        local_handler()(tags("a"))
    assert api("POST", f"{PAGE}/resume", {"skip": True}).status == 200
    assert local_handler()(tags("a"))["dead_lettered"] == 1


@pytest.mark.parametrize(("batches", "status", "text"), [(1, 409, "backstop"), (0, 503, "still Disabling")])
def test_a_resume_that_cannot_be_done_leaves_the_pipeline_paused(api, batches, status, text):
    def refuse(enabled):
        raise UnavailableError("The mapping of events is still Disabling.")

    function, backstop = SimpleNamespace(set_enabled=refuse), SimpleNamespace(count=lambda: batches)
    target = OperatedPipeline("alerts", api.stores(), function, backstop)
    target.control.pause(1)
    routes = PipelineRoutes(PipelineDirectory(lambda: [target], list))
    with pytest.raises(RefusalError, match=text) as refused:
        routes.resume_pipeline(Person("id", "admin", "admin"), "alerts", Resume())
    assert (refused.value.status, bool(target.control.read().paused_at)) == (status, True)


def test_the_console_may_write_only_pause_marks_and_switch_only_its_own_stacks_mappings(project, cli):
    project.pipeline(source={"type": "http", "config": {"token": "${TOKEN}"}})
    assert cli("stack").status == 0
    template = (project.root / "template.yaml").read_text()
    assert "ApiPausePolicy" not in Stack(template).resources
    stack = Stack(template, OidcIssuer="https://id.example", OidcClientId="console")
    (switch,) = stack["ApiPausePolicy"]["PolicyDocument"]["Statement"]
    assert switch["Condition"] == {"ArnEquals": {"lambda:FunctionArn": ["<AlertsFunction.Arn>"]}}
    writable = [
        pattern
        for statement in stack["ApiRole"]["Policies"][0]["PolicyDocument"]["Statement"]
        if "dynamodb:PutItem" in statement["Action"]
        for pattern in statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]
    ]
    assert sorted(writable) == ["*#control", "sync:*"]
