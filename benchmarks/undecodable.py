"""One invocation with 10,000 undecodable records, on AWS's stores and with Lambda's share of a CPU."""

import json
import os
import signal
import subprocess
import sys
import time

from moto.server import ThreadedMotoServer

from benchmarks import sides
from hubwire.testing import wire
from hubwire.testing.servers import Server, json_reply
from tests.support.aws_pipeline import create_stores

RECORDS = 10_000
CPU_SHARE = 512 / 1769
"""Lambda gives a whole CPU at 1,769 MB, and the default is 512."""
PERIOD = 0.05


class Sqs(Server):
    """Takes every message. moto would need more CPU than the function does."""

    def answer(self, request):
        return json_reply({"Successful": [{"Id": entry["Id"]} for entry in request.json["Entries"]]})


def one_invocation(folder, registry):
    records = wire.records([b"\xff not an event %d " % number + bytes(250) for number in range(RECORDS)])
    (folder / "payload").write_bytes(sides.payloads(records, RECORDS)[0])
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    url = "http://{}:{}".format(*moto.get_host_and_port())
    with Server() as s3, Sqs() as sqs:
        sides.slow_down(s3, sqs)
        environment = sides.environment(folder, registry.url, action={"type": "file"}) | create_stores(url)
        environment |= {
            "AWS_ENDPOINT_URL": url,
            "AWS_ENDPOINT_URL_S3": s3.url,
            "AWS_ENDPOINT_URL_SQS": sqs.url,
        }
        seconds, usage = _throttled(folder, environment)
    moto.stop()
    archived = {request.json["id"] for request in s3.accepted}
    queued = [
        json.loads(entry["MessageBody"])["id"] for call in sqs.accepted for entry in call.json["Entries"]
    ]
    sides.require(len(archived) == RECORDS and sorted(queued) == sorted(archived), "a letter is missing.")
    yield (
        f"{RECORDS:,} dead letters in one invocation: {seconds:.0f} s of its 120 at {CPU_SHARE:.2f} of a "
        f"CPU; {usage['cpu']:.1f} s of CPU, {len(s3.requests) + len(sqs.requests):,} calls, "
        f"peak {usage['peak']:.0f} MiB"
    )


def _throttled(folder, environment):
    """Run the function, stopping it for the rest of each period as a CPU quota does."""
    command = [sys.executable, "-m", "benchmarks.child", "hubwire", "1"]
    began = time.perf_counter()
    with (
        (folder / "payload").open("rb") as given,
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, stdin=given, stdout=log, env=os.environ | environment) as child,
    ):
        os.sched_setaffinity(child.pid, [min(os.sched_getaffinity(0))])
        while child.poll() is None:
            time.sleep(PERIOD * CPU_SHARE)
            child.send_signal(signal.SIGSTOP)
            try:
                time.sleep(PERIOD * (1 - CPU_SHARE))
            finally:
                child.send_signal(signal.SIGCONT)
    sides.require(child.returncode == 0, "the invocation failed.")
    return time.perf_counter() - began, json.loads((folder / "log").read_bytes().splitlines()[-1])
