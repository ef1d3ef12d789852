"""hubwire test, run --explain, doctor, and validate's warnings."""

import json

import pytest
import yaml

from hubwire.testing import wire
from hubwire.testing.servers import Reply
from tests.support.catalog import add_tags, tags
from tests.support.project import CORPUS, ECE, MCL, block, needs_corpus, only

HOOK = {"type": "webhook", "config": {"url": "https://hook.test/in"}}
TAGGED = wire.tag_event("a")


@pytest.fixture
def case(project, cli):
    def run(expect, top=None, **more):
        cases = [{"name": "it works", "events": [TAGGED], "expect": expect, **more}]
        project.write("pipelines/alerts.test.yaml", yaml.safe_dump({"cases": cases, **(top or {})}))
        return cli("test")

    return run


def test_a_case_passes_or_shows_the_line_the_difference_and_the_way(project, case):
    project.pipeline(action=HOOK)
    good = case({"calls": [{"url": "https://hook.test/in", "json": {"event": {"category": "TAG"}}}]})
    assert (good.status, good.out.splitlines()[-1]) == (0, "1 case, 0 failed.")
    bad = case({"calls": [{"json": {"event": {"category": "OWNER"}}}]})
    assert bad.status == 1
    assert 'expect.calls[0].json.event.category: expected "OWNER", found "TAG"' in bad.out
    assert "alerts.test.yaml:" in bad.out
    assert "=> delivered" in bad.out
    assert "expected 0, found 1: the next is" in case({"calls": []}).out


def test_an_unexpected_dead_letter_fails_a_case_and_replies_can_be_canned(project, case):
    project.pipeline(action=HOOK)
    assert "dead_lettered: expected 0, found 1" in case({"calls": [{}]}, replies=[{"status": 400}]).out
    assert case({"outcomes": {"parked": 1}}, replies=[{"status": 503}]).status == 0


def test_a_case_gives_and_expects_a_catalog(project, case):
    action = {"type": "apply_transformers", "config": {"transformers": [add_tags("Seen")]}}
    project.pipeline(action=action, datahub={"server": "https://gms.test"})
    urn = wire.dataset_urn("a")
    change = {"entityType": "dataset", "entityUrn": urn, "changeType": "UPSERT", "aspectName": "status"}
    given = {"events": [change], "catalog": {urn: {"status": {"removed": False}, "globalTags": tags("Old")}}}
    assert case({"catalog": {urn: {"globalTags": tags("Old", "Seen")}}}, **given).status == 0
    assert case({"catalog": {urn: {"globalTags": tags("Old")}}}, **given).status == 1


def test_calls_to_aws_are_kept_and_variables_come_from_the_file_alone(project, case, monkeypatch):
    topic = "arn:aws:sns:us-east-1:123456789012:alerts"
    project.pipeline(action={"type": "sns", "config": {"topic_arn": "${TOPIC}"}})
    expect = {"calls": [{"service": "sns", "TopicArn": topic}]}
    assert case(expect, {"variables": {"TOPIC": topic}}).status == 0
    monkeypatch.setenv("TOPIC", topic)
    result = case(expect)
    assert (result.status, "TOPIC is not set" in result.err) == (2, True)


def test_a_plugin_with_a_socket_of_its_own_reaches_nothing(project, case, destination):
    class Dials:
        def act(self, event):
            __import__("urllib.request").request.urlopen(destination.url)

    project.pipeline(action=block(Dials))
    assert "A test is offline" in case({"calls": []}).out
    assert destination.requests == []


def test_a_case_that_expects_nothing_and_a_folder_without_cases_are_errors(project, case, cli):
    project.pipeline()
    assert cli("test").status == 2
    result = case({})
    assert (result.status, "For no call, write `calls: []`" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("filters", "line"),
    [
        (only(ECE, {"category": "DOMAIN"}), 'category: expected "DOMAIN", found "TAG"'),
        (only(ECE, {"auditStamp": {"nobody": "x"}}), 'auditStamp.nobody: expected "x"'),
        (only(MCL), ECE),
        ([{"type": "match", "config": {"where": {"operation": "REMOVE"}}}], '"REMOVE", found "ADD"'),
    ],
)
def test_explain_gives_the_key_the_expected_and_the_actual_value(project, cli, filters, line):
    project.pipeline(filters=filters)
    explanation = cli("run", "alerts", "--events", project.events(TAGGED), "--explain", "--json").lines[0]
    assert explanation["outcome"] in ("filtered", "ignored")
    assert line in explanation["steps"][-1]


def test_explain_shows_no_secret_that_a_filter_expects(project, cli, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cret-value")
    project.pipeline(filters=only(ECE, {"modifier": "${API_TOKEN}"}))
    out = cli("run", "alerts", "--events", project.events(TAGGED), "--explain").out
    assert ("modifier: expected" in out, "s3cret-value" in out) == (True, False)


@pytest.mark.parametrize(
    ("blocks", "warning"),
    [
        ({"filters": only(ECE, {"auditStamp.actor": "x"})}, "Nest the keys"),
        ({"filters": only(ECE, {"catgory": "TAG"})}, "category?"),
        ({"filters": only(ECE, {"category": "tag"})}, "Write TAG"),
        ({"filters": only(ECE, {"category": "OWNER"})}, "OWNERSHIP"),
        ({"filters": only(ECE, {"category": []})}, "matches nothing"),
        ({"filters": only(ECE, {"entityUrn": "urn:li:dataset:*"})}, "plain text"),
        ({"filters": only(ECE, {"version": "0"})}, "is a number"),
        ({"filters": only(MCL, {"aspect": {"removed": True}})}, "under `value`"),
        ({"filters": only(MCL, {"aspect": {"value": {"tags": [{"tag": "x"}]}}})}, "is an array"),
        ({"filters": only(MCL, {"aspect": {"value": {"customProperties": {"a": True}}}})}, "Put quotes"),
        ({"filters": only(ECE) + only(MCL)}, "no event can pass"),
        ({"filter": {"event_type": ECE, "event": {"operation": "add"}}}, "Write ADD"),
        ({"options": {"failed_events_dir": "/tmp/x"}}, "has no effect"),
        ({"connection": {"consumer_config": {"security.protocol": "SSL"}}}, "command line only"),
    ],
)
def test_validate_warns_on_the_line_and_still_passes(project, cli, blocks, warning):
    result = cli("validate", project.pipeline(**blocks))
    assert result.status == 0
    assert (warning in result.err, "alerts.yaml:" in result.err) == (True, True)


def test_a_plain_filter_gets_no_warning(project, cli):
    path = project.pipeline(filters=only(ECE, {"category": "TAG", "operation": ["ADD", "REMOVE"]}))
    assert cli("validate", path).err == ""


@needs_corpus
def test_each_public_pipeline_is_valid_or_gets_one_sentence_on_what_to_do(cli):
    remedies = ("has to stay on the daemon", "Install it", "install its package", "Add one", "lacks a dash")
    valid = 0
    for path in sorted((CORPUS / "datahub/pipelines").glob("*.y*ml")):
        result = cli("validate", "--allow-unset", path)
        errors = [line for line in result.err.splitlines() if not line.startswith("warning: ")]
        assert [any(remedy in line for remedy in remedies) for line in errors] == [True] * (
            result.status == 2
        ), path
        valid += result.status == 0
    assert valid >= 20


@pytest.fixture
def doctor(project, cli, kafka, datahub):
    """Runs it on a pipeline that writes to DataHub, and returns the checks that fail."""
    kafka.produce(wire.PLATFORM_TOPIC, [wire.platform_value(TAGGED)])
    kafka.produce(wire.CHANGE_LOG_TOPIC, [None])

    def run(token=datahub.token, **connection):
        project.pipeline(
            connection={"bootstrap": kafka.bootstrap, **connection},
            datahub={"server": datahub.url, "token": token},
            action={"type": "tag_propagation"},
        )
        result = cli("doctor", "--json", "--timeout", "2")
        failed = {check["check"]: check for check in result.json if not check["ok"]}
        assert result.status == bool(failed)
        assert all(check["mend"] for check in failed.values())
        return {name: check["message"] for name, check in failed.items()}

    return run


def test_doctor_finds_each_fault_alone(doctor, datahub, registry):
    assert doctor() == {}
    assert list(failures := doctor(token="wr0ng-token")) == ["token"]
    assert "wr0ng-token" not in json.dumps(failures)
    assert "NOT_SET_ANYWHERE is not set" in doctor(token="${NOT_SET_ANYWHERE}")["variables"]
    datahub.role = "Reader"
    assert "lacks EDIT_ENTITY" in doctor()["privileges"]
    registry.respond = lambda _: Reply(404, b'{"error_code": 40403}')
    assert "registry" in doctor()


def test_doctor_names_a_missing_topic_and_a_broker_that_does_not_answer(project, cli, kafka, destination):
    kafka.produce("PlatformEvent_v2", [None])
    project.pipeline(connection={"bootstrap": kafka.bootstrap}, filters=only(ECE))
    assert "There is no topic PlatformEvent_v1. Did you mean PlatformEvent_v2?" in cli("doctor").out
    project.pipeline(connection={"bootstrap": destination.url.removeprefix("http://")})
    assert "FAILED alerts, kafka" in cli("doctor", "--timeout", "0.5").out


def test_doctor_checks_both_ends_of_a_sync(recipe, cli, datahub, rawtree):
    recipe()
    assert cli("doctor", "raw").status == 0
    rawtree.key = "another"
    assert "FAILED raw, source" in cli("doctor").out
    datahub.respond = lambda _: Reply(200, b'{"status": "ok"}')
    assert "Is `server` the address of GMS?" in cli("doctor").out
    datahub.respond = datahub.answer
    datahub.token = "another"
    assert "FAILED raw, token" in cli("doctor").out


LOOKS_UP = """\
import io, requests
from datahub_actions.action.action import Action

class LooksUp(Action):
    @classmethod
    def create(cls, config, ctx):
        action = cls()
        action.graph = ctx.graph.graph
        return action

    def act(self, event):
        urn = event.event.entityUrn
        reply = f"{self.graph.exists(urn)} {sorted(self.graph.get_entity_semityped(urn))}"
        requests.post("https://hook.test", io.BytesIO(reply.encode()), headers={"X-Team": "a"})

    def close(self): ...
"""


def test_a_short_event_and_the_catalog_serve_a_plugin_of_the_daemon(project, case):
    project.write("plugins/looking_up.py", LOOKS_UP)
    project.pipeline(action={"type": "looking_up:LooksUp"}, datahub={"server": "https://gms.test"})
    short = {key: TAGGED[key] for key in ("entityType", "entityUrn", "category", "operation")}
    aspects = ["browsePathsV2", "dataPlatformInstance", "datasetKey", "globalTags"]
    expect = {"calls": [{"headers": {"X-Team": "a"}, "text": f"True {aspects}"}]}
    result = case(expect, events=[short], catalog={short["entityUrn"]: {"globalTags": tags("Old")}})
    assert result.status == 0, result.out


def test_a_disabled_pipeline_says_what_is_not_checked_and_can_be_tried(project, cli):
    project.pipeline(enabled=False, action={"type": "no_such_action"})
    assert "action.type: is not loaded while the pipeline is disabled" in cli("validate").err
    project.pipeline(enabled=False, action=HOOK)
    assert "1 delivered" in cli("run", "alerts", "--dry-run", "--events", project.events(TAGGED)).err
