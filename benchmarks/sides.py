"""The two contestants, set up alike."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time

from hubwire.handlers.marshaller import parse
from hubwire.handlers.pipeline import PipelineHandler
from hubwire.testing import wire
from tests.support.project import Context, Project

BATCH = 1000


def payloads(records, size=BATCH):
    """The bytes that Lambda's runtime client would be given."""
    return [
        json.dumps(wire.msk_event(records[at : at + size])).encode() for at in range(0, len(records), size)
    ]


def environment(folder, registry_url, **blocks):
    project = Project(folder, registry_url, "")
    project.pipeline(**blocks)
    return {
        "HUBWIRE_CONFIG_DIR": str(project.config),
        "HUBWIRE_PIPELINE": "alerts",
        "HUBWIRE_HOME": str(folder / "home"),
    }


def hubwire(folder, registry_url, **blocks):
    """A function that takes payloads through the handler, parsing them as the function does."""
    handler = PipelineHandler(environment(folder, registry_url, **blocks))

    def consume(batches):
        with contextlib.redirect_stdout(io.StringIO()):
            for payload in batches:
                handler(parse(payload), Context())

    return consume


def read_envelopes(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def require(holds, message):
    if not holds:
        raise SystemExit(f"The benchmark is void: {message}")


def slow_down(*servers):
    """20 ms for each request."""
    for server in servers:
        server.respond = lambda request, server=server: time.sleep(0.02) or server.answer(request)


def in_a_process(home, side, *arguments):
    """Its seconds as `result`, and its `peak` of memory."""
    child = subprocess.run(
        [sys.executable, "-m", "benchmarks.child", side, "1"],
        input="\n".join(map(str, arguments)),
        env=os.environ | {"HUBWIRE_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    require(child.returncode == 0, child.stderr)
    return json.loads(child.stdout.splitlines()[-1])
