"""What runs in a fresh process. It imports only what the side in question does."""

import json
import os
import sys
import types


def memory(field):
    with open("/proc/self/status") as status:  # noqa: PTH123 - pathlib would count toward start-up
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def run_hubwire(payload, repeats):
    from functions.pipeline.app import handler

    context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 120_000)
    resident = []
    for _ in range(repeats):
        handler(json.loads(payload), context)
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


if __name__ == "__main__":
    side, repeats = sys.argv[1:]
    resident = {"hubwire": run_hubwire, "daemon": run_daemon}[side](sys.stdin.buffer.read(), int(repeats))
    print(json.dumps({"peak": memory("VmHWM"), "resident": resident}))
