"""`make bench`, or `make bench ARGS="cpu webhook"` for some of it."""

import tests.support.offline  # noqa: F401  isort: skip

import logging
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    actions,
    backfill,
    catch_up,
    cpu,
    dead_letters,
    processes,
    reconcile,
    recovery,
    scan,
    scan_cost,
    sync,
    sync_memory,
    undecodable,
    webhook,
)
from hubwire.testing.servers import Registry

BENCHMARKS = {
    "cpu": cpu.per_record,
    "small-batches": cpu.small_batches,
    "growth": cpu.growth,
    "actions": actions.ten_actions,
    "schema-changes": actions.schema_changes,
    "webhook": webhook.throughput,
    "catch-up": catch_up.side_by_side,
    "start-up": processes.start_up,
    "memory": processes.memory,
    "recovery": recovery.drain,
    "undecodable": undecodable.one_invocation,
    "dead-letters": dead_letters.show,
    "overview": dead_letters.overview,
    "sync": sync.side_by_side,
    "sync-memory": sync_memory.growth,
    "reconcile": reconcile.side_by_side,
    "backfill": backfill.side_by_side,
    "scan": scan.side_by_side,
    "scan-cost": scan_cost.per_scan,
}

if __name__ == "__main__":
    # Importing the daemon turns on INFO logs.
    logging.disable(logging.INFO)
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    machine = f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}"
    print(f"{machine}, acryl-datahub-actions {version('acryl-datahub-actions')}")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}")
        with Registry() as registry, tempfile.TemporaryDirectory() as folder:
            for line in BENCHMARKS[name](Path(folder), registry):
                print(f"  {line}", flush=True)
