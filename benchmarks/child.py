"""What runs in a fresh process. It imports only what the side in question does."""

import json
import os
import sys
import time
import types


def memory(field):
    with open("/proc/self/status") as status:  # noqa: PTH123 - pathlib would count toward start-up
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def run_hubwire(payload, repeats):
    from functions.pipeline.app import handler
    from hubwire.handlers.marshaller import parse

    context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 120_000)
    resident = []
    for _ in range(repeats):
        handler(parse(payload), context)
        resident.append(memory("VmRSS"))
    return resident


def run_daemon(payload, repeats):
    import base64
    import logging

    from tests.support.daemon import Daemon

    logging.disable(logging.INFO)
    (records,) = json.loads(payload)["records"].values()
    daemon = Daemon(os.environ["REGISTRY_URL"], lambda event: print(event.as_json(), flush=True))
    daemon.consume((record, base64.b64decode(record["value"])) for record in records)
    return []


def run_daemon_imports(payload, repeats):
    """The least that the daemon loads before it can read from Kafka. Its command line loads more."""
    import datahub_actions.pipeline.pipeline
    import datahub_actions.plugin.source.kafka.kafka_event_source  # noqa: F401


def run_command(arguments, repeats):
    from hubwire.cli.main import main

    began = time.perf_counter()
    try:
        main(arguments.decode().splitlines())
    except SystemExit as ended:
        if ended.code:
            raise
    return time.perf_counter() - began


def run_command_with_child(arguments, repeats):
    """The peak memory of the largest process that the command started."""
    import resource

    run_command(arguments, repeats)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def run_official_recipe(recipe, repeats):
    import rawtree_datahub.source  # noqa: F401 - imports are left out of the time on both sides

    return run_ingest(recipe, repeats)


def run_ingest(recipe, repeats):
    """What `datahub ingest` does with a recipe."""
    import logging
    from unittest import mock

    from datahub.configuration.config_loader import load_config_file
    from datahub.ingestion.run.pipeline import Pipeline

    logging.disable(logging.WARNING)
    config = load_config_file(recipe.decode())
    config.pop("limits", None)
    began = time.perf_counter()
    # This would ask public servers for the SDK's latest version.
    with mock.patch.object(Pipeline, "_warn_old_cli_version"):
        pipeline = Pipeline.create(config, no_progress=True)
        pipeline.run()
    pipeline.raise_from_status()
    return time.perf_counter() - began


if __name__ == "__main__":
    side, repeats = sys.argv[1:]
    result = globals()[f"run_{side}"](sys.stdin.buffer.read(), int(repeats))
    print(json.dumps({"peak": memory("VmHWM"), "cpu": time.process_time(), "result": result}))
