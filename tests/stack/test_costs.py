"""What a function does not do. How long it takes is for `make bench`."""

import json
import os
import subprocess
import sys

from hubwire.testing import wire
from tests.support.project import ECE, MCL, ROOT, counts, only, tags

CHILD = """
import json, sys
from functions.pipeline.app import handler
handler(json.load(sys.stdin), None)
print(json.dumps(list(sys.modules)))
"""


def imported_by(project, records, **environment):
    environment |= {
        "HUBWIRE_CONFIG_DIR": str(project.config),
        "HUBWIRE_PIPELINE": "alerts",
        "HUBWIRE_HOME": str(project.root),
    }
    event = json.dumps(wire.msk_event(records))
    child = subprocess.run(
        [sys.executable, "-c", CHILD],
        input=event,
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr
    return set(json.loads(child.stdout.splitlines()[-1]))


def test_a_webhook_pipeline_imports_neither_datahub_nor_a_command_line_library(project, destination):
    project.pipeline()
    imported = imported_by(project, tags("a"))
    assert len(destination.accepted) == 1
    assert not imported & {
        "datahub",
        "datahub_actions",
        "typer",
        "click",
        "rich",
        "confluent_kafka",
        "jinja2",
        "botocore",
    }


def test_a_plain_kafka_batch_imports_no_feature_that_it_does_not_use(project, destination):
    project.pipeline(action={"type": "file"})
    imported = imported_by(project, tags("a"))
    assert "hubwire.pipeline.settlement" in imported
    unused = {
        *("api", "catalog", "cli", "compat", "integrations", "jobs", "ops", "stack", "testing"),
        *("builtin.expressions.compiled", "builtin.messages"),
        *("clients.datahub", "clients.kafka_auth", "clients.mappings"),
        *("config.alert", "config.datahub", "config.http_source", "config.saved_sync", "config.sync_file"),
        *("core.credentials", "pipeline.alerts", "pipeline.explain", "pipeline.fanout", "pipeline.parked"),
        *("sources.http", "stores.backstop", "stores.failures", "stores.inbox"),
    }
    assert not imported & {f"hubwire.{name}" for name in unused}


def test_a_deployed_batch_with_no_match_does_not_even_import_botocore(project, destination):
    project.pipeline(
        filters=only(ECE, {"category": "OWNER"}), action={"type": "webhook", "config": {"url": "${URL}"}}
    )
    names = ("RETRY_QUEUE_URL", "DEAD_LETTER_QUEUE_URL", "STATE_TABLE", "BUCKET", "SECRET")
    aws_stores = {f"HUBWIRE_{name}": "unused" for name in names} | {"AWS_ENDPOINT_URL": destination.url}
    assert "botocore" not in imported_by(project, tags("a"), AWS_LAMBDA_FUNCTION_NAME="f", **aws_stores)
    assert not destination.requests


def test_max_silence_costs_a_batch_with_no_match_no_call(project, destination):
    project.pipeline(filters=only(ECE, {"category": "OWNER"}), lambda_={"max_silence": "1h"})
    names = ("RETRY_QUEUE_URL", "DEAD_LETTER_QUEUE_URL", "STATE_TABLE", "BUCKET")
    aws_stores = {f"HUBWIRE_{name}": "unused" for name in names} | {"AWS_ENDPOINT_URL": destination.url}
    assert "botocore" not in imported_by(project, tags("a"), AWS_LAMBDA_FUNCTION_NAME="f", **aws_stores)


def test_a_warm_batch_with_no_match_makes_no_call_and_opens_no_store(project, local_handler, registry):
    project.pipeline(filters=only(ECE, {"category": "OWNER"}))
    handler = local_handler()
    assert [handler(tags("a")), handler(tags("b"))] == [counts(filtered=1)] * 2
    assert (len(registry.requests), (project.root / ".hubwire").exists()) == (1, False)


def test_a_change_log_that_its_leading_fields_rule_out_is_not_read_to_its_end(project, local_handler):
    project.pipeline(filters=only(MCL, {"aspectName": "globalTags"}))
    change = {"entityType": "dataset", "changeType": "UPSERT", "aspect": wire.aspect({})}
    cut_short = [
        wire.change_log_value(change | {"aspectName": name})[:-8] for name in ("status", "globalTags")
    ]
    assert local_handler()(wire.records(cut_short)) == counts(filtered=1, dead_lettered=1)
