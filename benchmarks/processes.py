"""Start-up and memory, each in a process of its own. Memory is read from /proc, so these need Linux."""

import json
import os
import statistics
import subprocess
import sys
import time

from moto.server import ThreadedMotoServer

from benchmarks import sides, stream
from tests.support.aws_pipeline import create_stores

STARTS = 15
WARM_BATCHES = 1000
PAYLOAD_LIMIT = 6 * 2**20


def _run(side, payload, environment, folder, repeats=1):
    """Seconds until the first envelope is printed, and what the process says of its memory and CPU."""
    (folder / "payload").write_bytes(payload)
    command = [sys.executable, "-m", "benchmarks.child", side, str(repeats)]
    first, line = None, b""
    with (folder / "payload").open("rb") as given:
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdin=given, stdout=subprocess.PIPE, env=os.environ | environment
        ) as child:
            for line in child.stdout:
                if first is None and b'"event_type"' in line:
                    first = time.perf_counter() - began
    sides.require(child.returncode == 0 and (first or side == "daemon_imports"), f"{side} delivered nothing.")
    return first, json.loads(line)


def start_up(folder, registry):
    (payload,) = sides.payloads(stream.change_logs(1)[0])
    local = sides.environment(folder, registry.url, action={"type": "file"})
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    url = "http://{}:{}".format(*moto.get_host_and_port())
    runs = {
        "daemon": ("daemon", {"REGISTRY_URL": registry.url}),
        "Hubwire, local stores": ("hubwire", local),
        "Hubwire, AWS stores on moto": ("hubwire", local | create_stores(url) | {"AWS_ENDPOINT_URL": url}),
    }
    results = {name: [] for name in runs}
    imports = []
    for _ in range(STARTS):
        imports.append(_run("daemon_imports", b"", {}, folder)[1]["cpu"])
        for name, (side, environment) in runs.items():
            results[name].append(_run(side, payload, environment, folder))
    moto.stop()
    seconds = {name: statistics.median(first for first, _ in samples) for name, samples in results.items()}
    imports_cpu = statistics.median(imports)
    yield f"the daemon's imports alone: {imports_cpu:.2f} s of CPU"
    for name, samples in results.items():
        peak = max(usage["peak"] for _, usage in samples)
        cpu = statistics.median(usage["cpu"] for _, usage in samples)
        share = seconds[name] / seconds["daemon"]
        yield (
            f"{name}: {seconds[name]:.2f} s ({share:.2f} of the daemon's), peak {peak:.0f} MiB; "
            f"{cpu:.2f} s of CPU, and the daemon's imports take {imports_cpu / cpu:.1f}x that"
        )


def memory(folder, registry):
    environment = sides.environment(folder, registry.url, action={"type": "file"})
    for name, (records, _) in (
        ("change logs", stream.change_logs(2500)),
        ("entity changes", stream.entity_changes(10_000)),
    ):
        while len(payload := sides.payloads(records, len(records))[0]) > PAYLOAD_LIMIT:
            del records[-20:]
        _, usage = _run("hubwire", payload, environment, folder, WARM_BATCHES)
        resident = usage["result"]
        tenth = len(resident) // 10
        early, late = (statistics.median(part) for part in (resident[tenth : 2 * tenth], resident[-tenth:]))
        yield (
            f"{len(records):,} {name} in {len(payload) / 2**20:.1f} MiB, all delivered, "
            f"{len(resident):,} times: peak {usage['peak']:.0f} MiB; "
            f"resident {early:.1f} MiB in the second tenth, {late:.1f} in the last"
        )
