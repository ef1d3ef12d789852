"""What `sam build` makes, run by AWS's runtime emulator and runtime client on Python 3.12."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

import boto3
import pytest
import urllib3
from moto.server import ThreadedMotoServer

from hubwire.stack.layer import MAX_MIB
from hubwire.testing import wire
from tests.support.aws_pipeline import create_stores
from tests.support.catalog import add_tags
from tests.support.cloud import STRUCTURED, call, gravitino_event
from tests.support.corpus import avro_samples
from tests.support.daemon import PLUGINS
from tests.support.ministack import free_port
from tests.support.project import ECE, MCL, ROOT, counts, needs_corpus, offsets, on_x86, tags
from tests.support.sync_api import GROUPS, new_sync
from tests.support.sync_schedule import TICK, published

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SAM = ROOT / ".tools/sam/bin/sam"
MISBEHAVES = """\
import os, threading

class Misbehaves:
    def __init__(self, config, services):
        self.url, self.http = config["url"], services.http

    def act(self, event):
        if ",kills," in event.key:
            os._exit(9)
        if ",hangs," in event.key:
            threading.Event().wait()
        self.http.request("POST", self.url, body=event.to_bytes(), headers={"pid": str(os.getpid())})
"""
TELLS_OF_MSGSPEC = """\
import sys

class Tells:
    def act(self, event):
        print("msgspec:", "msgspec" in sys.modules, flush=True)
"""


def sam(*arguments, cwd=ROOT):
    return subprocess.run(
        [SAM, *arguments], cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    result = sam("build", "--build-dir", folder)
    assert result.returncode == 0, result.stdout
    return folder


@pytest.fixture
def moto_environment():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    yield create_stores(url) | {"AWS_ENDPOINT_URL": url}
    urllib3.request("POST", f"{url}/moto-api/reset")
    server.stop()


def letters(environment, queue):
    sqs = boto3.client("sqs", endpoint_url=environment["AWS_ENDPOINT_URL"])
    reply = sqs.receive_message(QueueUrl=environment[queue], MaxNumberOfMessages=10, WaitTimeSeconds=15)
    return [json.loads(message["Body"]) for message in reply.get("Messages", [])]


@contextmanager
def emulator(built, code=None, **environment):
    """Yields a function from an event to the reply's text."""
    (program,) = (ROOT / ".tools/sam").glob("lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-x86_64")
    front, back = free_port(), free_port()
    addresses = [
        "--runtime-interface-emulator-address",
        f"127.0.0.1:{front}",
        "--runtime-api-address",
        f"127.0.0.1:{back}",
    ]
    runtime = [ROOT / ".tools/emulator/bin/python", "-m", "awslambdaric", "app.handler"]
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(built / "RuntimeLayer/python")])
    inherited = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.Popen(
        [program, *addresses, *runtime], cwd=code or built / "PiiAlertsFunction", env=inherited | environment
    )
    url = f"http://127.0.0.1:{front}/2015-03-31/functions/function/invocations"
    starting = urllib3.Retry(connect=20, read=0, backoff_factor=0.05, backoff_max=0.5)
    try:
        yield lambda event: urllib3.request(
            "POST", url, json=event, retries=starting, timeout=120
        ).data.decode()
    finally:
        process.terminate()
        process.wait(30)


def test_sam_lints_the_template():
    result = sam("validate", "--lint")
    assert result.returncode == 0, result.stdout


def test_the_layers_are_small_compiled_and_without_the_command_line(built):
    files = [path for layer in (built / "RuntimeLayer", ROOT / "layers/config") for path in layer.rglob("*")]
    assert sum(path.stat().st_size for path in files if path.is_file()) < 200 * 2**20
    python = built / "RuntimeLayer/python"
    assert (python / "hubwire/handlers/__pycache__/pipeline.cpython-312.pyc").exists()
    assert not [name for name in ("typer", "rich", "datahub", "hubwire/cli") if (python / name).exists()]


@pytest.mark.parametrize(
    ("edit", "message"), [("lambda: {memory: 1024}", "Run `hubwire stack`"), ("nmae: x", "pii.yaml:")]
)
def test_sam_build_fails_on_a_stale_template_or_an_invalid_file(tmp_path, edit, message):
    for folder in ("functions", "layers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("template.yaml", "samconfig.toml", "Makefile", "pyproject.toml", "requirements", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "template.yaml").unlink()
    shutil.copy(ROOT / "template.yaml", tmp_path)
    with (tmp_path / "layers/config/pipelines/pii.yaml").open("a") as file:
        file.write(edit)
    result = sam("build", cwd=tmp_path)
    assert result.returncode != 0
    assert message in result.stdout


@on_x86
@needs_corpus
def test_the_built_function_delivers_the_public_events_and_keeps_the_broken_one(
    built, project, destination, moto_environment
):
    samples = avro_samples()
    samples.insert(5, (wire.PLATFORM_TOPIC, b"\0\0\0\0\4broken", {}))
    wanted = {
        ECE: {"event": [{"category": "TAG"}, {"category": "OWNERSHIP"}]},
        MCL: {"event": [{"aspectName": "ownership"}]},
    }
    project.pipeline(filters=[{"type": "event_type", "config": {"filter": wanted}}])
    records = [wire.records([value], topic, offset)[0] for offset, (topic, value, _) in enumerate(samples)]
    matches = [
        offset
        for offset, (_, _, event) in enumerate(samples)
        if event.get("category") in ("TAG", "OWNER") or event.get("aspectName") == "ownership"
    ]
    with emulator(
        built, HUBWIRE_CONFIG_DIR=str(project.config), HUBWIRE_PIPELINE="alerts", **moto_environment
    ) as invoke:
        reply = json.loads(invoke(wire.msk_event(records)))
    assert reply == counts(delivered=len(matches), filtered=len(samples) - 1 - len(matches), dead_lettered=1)
    assert sorted(offsets(destination.requests)) == matches != []
    assert [letter["record"] for letter in letters(moto_environment, "HUBWIRE_DEAD_LETTER_QUEUE_URL")] == [
        records[5]
    ]


@on_x86
def test_the_shipped_events_run_in_the_environment_that_sam_local_gives(built, tmp_path, capfd):
    like_sam_local = {
        "AWS_SAM_LOCAL": "true",
        "HUBWIRE_CONFIG_DIR": str(ROOT / "layers/config"),
        "HUBWIRE_PIPELINE": "hello",
        "HUBWIRE_RETRY_QUEUE_URL": "HelloRetryQueue",
        "HUBWIRE_STATE_TABLE": "StateTable",
        "TMPDIR": str(tmp_path),
    }
    with emulator(built, **like_sam_local) as invoke:
        replies = [
            json.loads(invoke(json.loads(path.read_text())))
            for path in sorted((ROOT / "events").glob("msk-*"))
        ]
    assert replies == [counts(delivered=1, dead_lettered=1), counts(delivered=2)]
    assert capfd.readouterr().out.count("Hello world!") == 3
    assert (tmp_path / "hubwire/hubwire.db").exists()


@on_x86
def test_the_runtime_gives_a_large_payload_to_msgspec(built, project, tmp_path, capfd):
    project.write("plugins/tells.py", TELLS_OF_MSGSPEC)
    project.pipeline(action={"type": "tells:Tells"})
    settings = {
        "AWS_SAM_LOCAL": "true",
        "HUBWIRE_CONFIG_DIR": str(project.config),
        "HUBWIRE_PIPELINE": "alerts",
        "TMPDIR": str(tmp_path),
    }
    with emulator(built, **settings) as invoke:
        for offset, size in enumerate([10, 100_000]):
            change = {"entityType": "dataset", "changeType": "UPSERT", "aspect": wire.aspect("x" * size)}
            records = wire.records([wire.change_log_value(change)], wire.CHANGE_LOG_TOPIC, offset)
            assert json.loads(invoke(wire.msk_event(records))) == counts(delivered=1)
    assert re.findall(r"msgspec: (\w+)", capfd.readouterr().out) == ["False", "True"]


@on_x86
@pytest.mark.parametrize("fault", ["kills", "hangs"])
def test_a_plugin_that_takes_the_process_down_cannot_block_a_partition(
    built, project, destination, moto_environment, fault
):
    project.write("plugins/misbehaves.py", MISBEHAVES)
    project.pipeline(action={"type": "misbehaves:Misbehaves", "config": {"url": destination.url}})
    settings = {
        "HUBWIRE_CONFIG_DIR": str(project.config),
        "HUBWIRE_PIPELINE": "alerts",
        "AWS_LAMBDA_FUNCTION_TIMEOUT": "4",
    }
    with emulator(built, **settings, **moto_environment) as invoke:
        for _ in range(10):
            if "parked" in invoke(wire.msk_event(tags("a", fault, "b"))):
                break
            # The emulator takes a moment to notice that its runtime has gone.
            time.sleep(0.5)
        assert json.loads(invoke(wire.msk_event(tags("c", first=3)))) == counts(delivered=1)
    assert set(offsets(destination.requests)) == {0, 3}
    assert destination.requests[0].headers["pid"] != destination.requests[-1].headers["pid"]
    assert sorted(
        letter["record"]["offset"] for letter in letters(moto_environment, "HUBWIRE_RETRY_QUEUE_URL")
    ) == [1, 2]


@on_x86
def test_the_sync_function_runs_a_due_sync_on_the_built_layer(built, project, recipe, datahub, tmp_path):
    recipe(tables={"exclude": [".*events"]})
    settings = {"AWS_SAM_LOCAL": "true", "HUBWIRE_CONFIG_DIR": str(project.config), "TMPDIR": str(tmp_path)}
    with emulator(built, ROOT / "functions/sync", **settings) as invoke:
        assert json.loads(invoke(TICK)) == {"syncs": 1, "queued": 1}
    assert published(datahub) == {"demo.orders"}


@on_x86
def test_the_api_function_takes_an_event_and_saves_a_sync_that_the_sync_function_runs(
    built, project, provider, rawtree, datahub, tmp_path
):
    project.pipeline(source={"type": "http", "config": {"token": "t0ken"}})
    settings = {
        "AWS_SAM_LOCAL": "true",
        "HUBWIRE_CONFIG_DIR": str(project.config),
        "TMPDIR": str(tmp_path),
        "HUBWIRE_OIDC_ISSUER": provider.url,
        "HUBWIRE_OIDC_CLIENT_ID": "hubwire",
        "HUBWIRE_ALLOWED_ORIGINS": f"{rawtree.url},{datahub.url}",
    }
    with emulator(built, built / "ApiFunction", **settings) as invoke:
        send = partial(call, lambda event, _: json.loads(invoke(event)))
        event, admin = gravitino_event("table.created", "l.c.s.t"), provider.token(groups=GROUPS["admin"])
        assert send("POST", "/events/alerts", event, "t0ken", STRUCTURED).status == 202
        assert [send("GET", path).status for path in ("/", "/console/form.js", "/openapi.json")] == [200] * 3
        assert send("POST", "/api/v1/syncs", new_sync(rawtree, datahub), admin).status == 201
    with emulator(built, built / "SyncFunction", **settings) as invoke:
        invoke(TICK)
    assert published(datahub) == {"demo.orders", "demo.events"}


def build_with(requirement, folder, most=MAX_MIB):
    """Build the runtime layer with a user's own package, as `sam build` does, perhaps with less room."""
    for name in ("runtime", "config"):
        (folder / "layers" / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "layers/runtime/excludes.txt", folder / "layers/runtime")
    (folder / "layers/runtime/extra-requirements.txt").write_text(requirement)
    program = (
        f"from hubwire.cli.main import main; import hubwire.stack.layer as it; it.MAX_MIB = {most}; main()"
    )
    command = [sys.executable, "-c", program, "layer", "RuntimeLayer/python"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@on_x86
def test_datahubs_postgres_source_fits_in_the_layer_and_runs_there(
    project, recipe, datahub, postgres, tmp_path
):
    result = build_with(f"acryl-datahub[postgres]=={version('acryl-datahub')}", tmp_path)
    assert result.returncode == 0, result.stderr
    port, sql = postgres
    sql("CREATE TABLE orders (id int); CREATE VIEW recent AS SELECT id FROM orders")
    config = {"host_port": f"127.0.0.1:{port}", "username": "hubwire", "database": "postgres"}
    recipe({"source": {"type": "postgres", "config": config}})
    settings = {"AWS_SAM_LOCAL": "true", "HUBWIRE_CONFIG_DIR": str(project.config), "TMPDIR": str(tmp_path)}
    with emulator(tmp_path, ROOT / "functions/sync", **settings) as invoke:
        assert json.loads(invoke(TICK)) == {"syncs": 1, "queued": 1}
    orders, recent = (
        wire.dataset_urn(f"postgres.public.{table}", "postgres") for table in ("orders", "recent")
    )
    # A column's lineage comes from parsing the view's SQL.
    (column,) = datahub.get(recent, "upstreamLineage")["fineGrainedLineages"]
    assert column["upstreams"] == [f"urn:li:schemaField:({orders},id)"]


@on_x86
def test_a_plugin_of_the_daemon_brings_its_package_without_the_heavy_ones_and_runs(
    project, datahub, catalog, tmp_path
):
    project.write("plugins/theirs.py", PLUGINS)
    project.pipeline(action={"type": "theirs:Looks"}, datahub=catalog.block)
    rules = {"type": "apply_transformers", "config": {"transformers": [add_tags("Seen")]}}
    project.pipeline(name="rules", action=rules, datahub=catalog.block)
    catalog.add("a")
    result = build_with("", tmp_path)
    assert result.returncode == 0, result.stderr
    assert not [
        package
        for package in ("azure", "psycopg2", "acryl")
        if (tmp_path / "RuntimeLayer/python" / package).exists()
    ]
    settings = {"AWS_SAM_LOCAL": "true", "HUBWIRE_CONFIG_DIR": str(project.config), "TMPDIR": str(tmp_path)}
    for name, records in {"alerts": tags("a"), "rules": catalog.records(catalog.events())}.items():
        with emulator(tmp_path, ROOT / "functions/pipeline", HUBWIRE_PIPELINE=name, **settings) as invoke:
            assert json.loads(invoke(wire.msk_event(records)))["delivered"] == len(records)
    assert catalog.names("a") == {"Seen"}


def test_an_extra_that_conflicts_with_the_pins_is_named(tmp_path):
    result = build_with("jinja2<3", tmp_path)
    assert result.returncode == 1
    assert "jinja2<3" in result.stderr
    assert "extra-requirements.txt cannot be installed" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_layer_that_is_too_large_first_loses_the_extras_bytecode_and_then_names_them(tmp_path):
    result = build_with(f"sqlglot=={version('sqlglot')}", tmp_path, most=50)
    assert result.returncode == 1
    assert "The largest extras, in MiB: sqlglot " in result.stderr
    python = tmp_path / "RuntimeLayer/python"
    assert [(python / name / "__pycache__").exists() for name in ("hubwire", "sqlglot")] == [True, False]
