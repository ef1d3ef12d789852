"""A new action or sync source is one file, and gets all that the existing ones get."""

import json
import re
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

import hubwire.integrations
from hubwire import PermanentError, RetryPolicy, TransientError
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.jobs.sync.state import KEY_PREFIX
from hubwire.plugins.registry import ACTION, SYNC_SOURCE
from hubwire.plugins.services import PluginServices
from hubwire.testing import wire
from hubwire.testing.servers import Reply
from tests.support.project import ECE, MCL, ROOT, block, counts, offset_of, tags
from tests.support.template import Stack

ACTION_CODE, SOURCE_CODE = re.findall(
    r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL
)
ORDERS = "urn:li:dataset:(urn:li:dataPlatform:inventory,orders,PROD)"


@pytest.fixture(params=["in plugins/", "built in"])
def add(request, project, monkeypatch):
    """Writes the one file, and for a built-in plugin the registry's line. Returns the `type:`."""

    def write(kind, name, class_name, code):
        if request.param == "in plugins/":
            project.write(f"plugins/{name}.py", code)
            return f"./{name}.py:{class_name}"
        folder = project.write(f"../../integrations/{name}.py", code).parent
        monkeypatch.setattr(hubwire.integrations, "__path__", [*hubwire.integrations.__path__, str(folder)])
        monkeypatch.setitem(kind.built_in, name, f"integrations.{name}:{class_name}")
        request.addfinalizer(lambda: sys.modules.pop(f"hubwire.integrations.{name}", None))
        return name

    return write


@pytest.fixture
def write_sync(project, datahub):
    def write(source):
        sink = {"type": "datahub-rest", "config": {"server": datahub.url, "token": datahub.token}}
        return project.write("syncs/tables.yaml", yaml.safe_dump({"source": source, "sink": sink}))

    return write


def granted(project, cli, role):
    assert cli("stack").status == 0
    return Stack((project.root / "template.yaml").read_text()).allowed(role)


def schema_errors(project, name, path):
    schema = json.loads((project.root / f"schemas/{name}.json").read_text())
    return [
        error.message for error in Draft202012Validator(schema).iter_errors(yaml.safe_load(path.read_text()))
    ]


def test_a_new_action_gets_validation_iam_schema_reference_and_dry_run(add, project, cli):
    name = add(ACTION, "firehose", "FirehoseAction", ACTION_CODE)
    path = project.pipeline(action={"type": name, "config": {"stream": "changes"}})

    validated = cli("validate", path)
    assert (validated.status, validated.err) == (0, "")
    [resource] = [
        arn for action, arn in granted(project, cli, "AlertsRole") if action == "firehose:PutRecord"
    ]
    assert resource.endswith(":deliverystream/changes")
    assert cli("schema", "--reference", "reference.md").status == 0
    assert schema_errors(project, "pipeline", path) == []
    page = (project.root / "reference.md").read_text()
    assert f"### `{name}`\n\nSend each event to a Firehose stream." in page
    assert "| `stream` | text | required | The stream that receives the events. |" in page
    events = project.events({"event_type": ECE, "event": wire.tag_event("orders")})
    assert (
        f"To changes: {wire.dataset_urn('orders')}" in cli("run", path, "--events", events, "--dry-run").out
    )

    project.pipeline(action={"type": name, "config": {"straem": "changes"}})
    assert re.search(r"yaml:\d+: action.config.straem: .* Did you mean stream\?", cli("validate", path).err)
    assert "'stream' is a required property" in schema_errors(project, "pipeline", path)


def test_a_new_sync_source_gets_validation_iam_schema_reference_and_dry_run(
    add, project, cli, write_sync, destination, datahub
):
    name = add(SYNC_SOURCE, "inventory", "InventorySource", SOURCE_CODE)
    path = write_sync({"type": name, "config": {"bucket": "lists", "endpoint_url": destination.url}})
    destination.respond = lambda request: Reply(200, b'[{"name": "orders", "description": "All orders."}]')

    validated = cli("validate", path)
    assert (validated.status, validated.err) == (0, "")
    assert ("s3:GetObject", "arn:aws:s3:::lists/tables.json") in granted(project, cli, "SyncRole")
    assert cli("schema", "--reference", "reference.md").status == 0
    assert schema_errors(project, "sync", path) == []
    page = (project.root / "reference.md").read_text()
    assert f"### `{name}`\n\nRead table descriptions from a JSON file in S3." in page
    assert "| `bucket` | text | required | The bucket that holds tables.json. |" in page
    dry_run = cli("sync", "run", path, "--dry-run")
    assert (dry_run.status, "orders" in dry_run.out, datahub.proposals) == (0, True, [])
    assert cli("sync", "run", path).status == 0
    assert ORDERS in {proposal["entityUrn"] for proposal in datahub.proposals}

    write_sync({"type": name, "config": {"bukcet": "lists"}})
    assert re.search(r"yaml:\d+: source.config.bukcet: .* Did you mean bucket\?", cli("validate", path).err)
    assert "'bucket' is a required property" in schema_errors(project, "sync", path)


def test_a_sync_source_without_a_connection_test_points_to_the_dry_run(add, cli, write_sync):
    name = add(SYNC_SOURCE, "inventory", "InventorySource", SOURCE_CODE)
    result = cli("sync", "test-connection", write_sync({"type": name, "config": {"bucket": "lists"}}))
    assert result.status != 0
    assert "has no test of its own. Try `sync run --dry-run`." in result.out + result.err


def test_a_sync_source_loads_from_an_entry_point(project, cli, write_sync, monkeypatch):
    project.write("../../site/installed_inventory.py", SOURCE_CODE)
    project.write("../../site/inventory-1.dist-info/METADATA", "Name: inventory\nVersion: 1\n")
    entry_point = "[hubwire.sync_sources]\ninventory = installed_inventory:InventorySource\n"
    project.write("../../site/inventory-1.dist-info/entry_points.txt", entry_point)
    monkeypatch.syspath_prepend(project.root / "site")
    assert "source.config.bucket: is missing" in cli("validate", write_sync({"type": "inventory"})).err


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("rate", "fast", "a number above 0"),
        ("concurrency", 0, "a whole number above 0"),
        ("send_once", "no", "True or False"),
        ("default_event_types", [1], "a list of names"),
    ],
)
def test_an_attribute_of_the_wrong_type_is_a_located_error(project, cli, attribute, value, expected):
    cls = type("Odd", (), {"act": lambda self, event: None, attribute: value})
    result = cli("validate", project.pipeline(action=block(cls)))
    assert result.status == 2
    assert re.search(rf"alerts.yaml:\d+: action.type: Odd.{attribute} should be {expected}, not", result.err)


@pytest.mark.parametrize("command", ["validate", "stack"])
def test_a_misspelt_attribute_is_a_located_warning(project, cli, write_sync, command):
    action = ACTION_CODE.replace("send_once", "send_onse").replace("permissions", "permisions")
    project.write("plugins/mine.py", action + SOURCE_CODE.replace("permissions", "permision"))
    project.pipeline(action={"type": "./mine.py:FirehoseAction", "config": {"stream": "changes"}})
    write_sync({"type": "./mine.py:InventorySource", "config": {"bucket": "lists"}})

    result = cli(command)

    assert result.status == 0
    assert set(
        re.findall(r"(\w+).yaml:\d+: \w+.type: \w+\.(\S+) is ignored. Did you mean (\w+)", result.err)
    ) == {
        ("alerts", "send_onse", "send_once"),
        ("alerts", "Config.permisions", "permissions"),
        ("tables", "Config.permision", "permissions"),
    }


def test_a_users_action_has_the_hooks_of_a_built_in_one(project, local_handler):
    tries, batches = [], []

    class Choosy:
        hubwire_api = 2
        retries = RetryPolicy(count=1)

        def prefetch(self, events):
            batches.append(len(events))

        def wants(self, event):
            return re.search("orders", event.key)

        def act(self, event):
            tries.append(offset_of(event))
            raise TransientError("Busy.")

    project.pipeline(action=block(Choosy))
    assert local_handler()(tags("orders", "other")) == counts(parked=1, filtered=1)
    assert (tries, batches) == ([0, 0], [2])


def test_a_users_default_event_types_and_own_attributes(project, local_handler):
    class OnChangeLogs:
        default_event_types = (MCL,)

        def act(self, event): ...

    class Counting:
        def __init__(self, config, services):
            self.retries = 3

        def act(self, event): ...

    for cls, expected in ((OnChangeLogs, counts(filtered=1)), (Counting, counts(delivered=1))):
        project.pipeline(action=block(cls))
        assert local_handler()(tags("orders")) == expected


def test_deploy_config_lets_other_settings_come_from_secrets(project, cli):
    code = ACTION_CODE.replace("class Config(", "hubwire_api = 2\n\n    class DeployConfig(").replace(
        "    def __init__", "    class Config(DeployConfig):\n        pin: int\n\n    def __init__"
    )
    project.write("plugins/mine.py", code)
    project.pipeline(action={"type": "./mine.py:FirehoseAction", "config": {"stream": "s", "pin": "${PIN}"}})
    assert "firehose:PutRecord" in dict(granted(project, cli, "AlertsRole"))


class Tally:
    """An action and a source that count their calls in the state."""

    def __init__(self, config, services):
        self._services = services

    def preview(self, event):
        state = self._services.state
        state.put("calls", {"n": (state.get("calls") or {"n": 0})["n"] + 1})
        state.put("scratch", [1])
        state.delete("scratch")
        return f"call {state.get('calls')['n']}, {state.get('scratch')}"

    def act(self, event):
        print(self.preview(event))

    def read(self):
        self.act(None)
        yield from ()


def test_state_outlasts_a_run_is_private_and_is_not_written_by_a_dry_run(project, cli, write_sync):
    events = project.events({"event_type": ECE, "event": wire.tag_event("orders")})
    pipeline = ("run", project.pipeline(name="tables", action=block(Tally)), "--events", events)
    for command in (pipeline, ("sync", "run", write_sync(block(Tally)))):
        assert "call 1, None" in cli(*command, "--dry-run").out
        assert "call 1, None" in cli(*command).out
        cli(*command, "--dry-run")
        assert "call 2, None" in cli(*command).out
    stored = b"".join(path.read_bytes() for path in (project.root / ".hubwire").rglob("*") if path.is_file())
    assert f"{KEY_PREFIX}tables#plugin".encode() in stored, "the sync function's role allows only this prefix"


def test_state_on_aws_is_under_the_keys_that_every_role_allows(project, aws_pipeline, cli):
    project.pipeline(action=block(Tally))
    assert aws_pipeline(tags("orders", "orders")) == counts(delivered=2)
    assert "alerts#plugin" in str(aws_pipeline.stored_state)
    project.pipeline()
    assert cli("stack").status == 0
    assert "alerts#*" in (project.root / "template.yaml").read_text()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("", 1, "key should be text"), ("k", object(), "is not JSON"), ("k", "x" * 300_000, "is over 300,000")],
    ids=["key", "type", "size"],
)
def test_state_refuses_what_it_cannot_store(project, key, value, message):
    state = PluginServices(PipelineFile.load(project.pipeline(), Variables({})), dry_run=True).state
    with pytest.raises(PermanentError, match=message):
        state.put(key, value)
