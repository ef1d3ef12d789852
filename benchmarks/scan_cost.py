"""What a policy costs on AWS, from the calls that its handler makes in eleven simulated days."""

import contextlib
import io
import json
import math
import time
from collections import Counter
from unittest import mock

from benchmarks import sides
from benchmarks.scan import LargeCatalog, policy
from hubwire.clients.aws import AwsDestination
from hubwire.handlers.pipeline import PipelineHandler
from hubwire.handlers.wiring import Wiring
from hubwire.stores.local import Database
from tests.support.clock import FakeClock
from tests.support.project import Context, Project
from tests.support.retry_queue import receive, sqs_event

DATASETS = 10_000
DAY = 86_400
SCANS = {0: "first scan", 3: "alerts fire", 4: "unchanged catalog", 10: "reminders"}
"""By day."""
_DIGEST = {
    "name": "remind",
    "for_each": "entity.domain.owners",
    "type": "email",
    "config": {"from": "datahub@example.com", "to": "{{ item.email }}", "digest": True},
}
_GIGABYTES, _CPU_SHARE = 0.5, 512 / 1769
_WAITS = {"DataHub requests": 0.02, "store calls": 0.005, "emails": 0.1}
"""Seconds. They are added up as if no two calls overlapped."""
_PRICES = {
    "invocations": 0.20e-6,
    "read units": 0.125e-6,
    "write units": 0.625e-6,
    "SQS requests": 0.40e-6,
    "S3 requests": 5e-6,
    "emails": 0.10e-3,
}
_PRICE_OF_GB_SECOND = 0.0000166667
_ITEM_OVERHEAD = 50
"""Bytes of attribute names, the revision and the expiry time."""


class MeteredState:
    """Counts DynamoDB's units: a consistent read for each 4 KB, and a write for each 1 KB."""

    def __init__(self, state, counts):
        self._state, self._counts = state, counts

    def get(self, key):
        self._counts["store calls"] += 1
        return self._read(key, self._state.get(key))

    def get_many(self, keys):
        self._counts["store calls"] += math.ceil(len(keys) / 100)
        items = self._state.get_many(keys)
        for key in keys:
            self._read(key, items.get(key))
        return items

    def values(self, partition):
        values = list(self._state.values(partition))
        size = sum(_size((partition, "digest" * 6), value) for value in values)
        self._counts.update({"store calls": 1 + size // 2**20, "read units": 1 + size // 4096})
        return iter(values)

    def put(self, key, value, over, lifetime):
        self._write(key, value)
        return self._state.put(key, value, over, lifetime)

    def put_many(self, items):
        for key, value, _ in items:
            self._write(key, value)
        return self._state.put_many(items)

    def _read(self, key, item):
        self._counts["read units"] += math.ceil(_size(key, item and item.value) / 4096)
        return item

    def _write(self, key, value):
        self._counts.update({"store calls": 1, "write units": math.ceil(_size(key, value) / 1024)})


def _size(key, value):
    return len("".join(key)) + len(json.dumps(value, separators=(",", ":"))) + _ITEM_OVERHEAD


class Counted:
    def __init__(self, store, name, counts):
        self._store, self._name, self._counts = store, name, counts

    def __getattr__(self, method):
        self._counts.update([self._name, "store calls"])
        return getattr(self._store, method)


class MeteredPolicy:
    def __init__(self, folder, datahub, shows_results):
        self.clock, self._counts, self._datahub = FakeClock(), Counter(), datahub
        self._stores = Database(None, self.clock).stores("policy")
        project = Project(folder, "", "")
        blocks = policy(datahub.url, shows_results=shows_results)
        blocks["alert"] |= {"for": "3d", "repeat": "7d"}
        blocks["actions"].append(_DIGEST)
        project.pipeline(**blocks)
        environment = {
            "HUBWIRE_PIPELINE": "policy",
            "HUBWIRE_CONFIG_DIR": str(project.config),
            "HUBWIRE_HOME": str(folder / "home"),
        }
        self._handler = PipelineHandler(environment, self.clock)
        datahub.respond = self._answer

    def measure(self):
        """Count what the function does from now until it has nothing left to do."""
        self._counts.clear()
        metered = self._stores._replace(
            state=MeteredState(self._stores.state, self._counts),
            retry=Counted(self._stores.retry, "SQS requests", self._counts),
            blobs=Counted(self._stores.blobs, "S3 requests", self._counts),
        )
        with (
            mock.patch.object(Wiring, "stores", return_value=metered),
            mock.patch.object(AwsDestination, "call", self._send_email),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            began = time.process_time()
            while self._call_for_a_minute():
                pass
            self._counts["CPU"] += time.process_time() - began
        sides.require(not self._stores.retry.depth() and not self._stores.dead.depth(), "deliveries failed.")
        return self._counts.copy()

    def _call_for_a_minute(self):
        before = self._counts["DataHub requests"]
        self._invoke({"source": "aws.scheduler"})
        while messages := receive(self._stores.retry, 100):
            self._invoke(sqs_event(messages))
            self._stores.retry.delete_many([message.receipt for message in messages])
            self._counts["SQS requests"] += 2 * math.ceil(len(messages) / 10)
        self.clock.advance(60)
        return self._counts["DataHub requests"] > before

    def _invoke(self, event):
        self._counts["invocations"] += 1
        reply = self._handler(event, Context())
        sides.require(not reply.get("batchItemFailures"), "deliveries failed.")

    def _send_email(self, service, operation, **email):
        self._counts["emails"] += 1

    def _answer(self, request):
        began = time.thread_time()
        reply = self._datahub.answer(request)
        self._counts["DataHub requests"] += 1
        self._counts["CPU"] -= time.thread_time() - began
        return reply


def per_scan(folder, registry):
    for shows_results in (False, True):
        yield f"{DATASETS:,} datasets, {'with' if shows_results else 'without'} test_result"
        with LargeCatalog(DATASETS) as datahub:
            metered = MeteredPolicy(folder / str(shows_results), datahub, shows_results)
            began = metered.clock.now()
            for day, name in SCANS.items():
                metered.clock.time = began + day * (DAY + 600)
                yield f"  {name}: {_describe(metered.measure())}"
            idle = metered.measure()
            sides.require(datahub.labelled == datahub.failing, "the policy labelled other datasets.")
            yield f"  a day's idle calls: {_describe(Counter({name: idle[name] * 1440 for name in idle}))}"


def _describe(counts):
    seconds = counts["CPU"] / _CPU_SHARE + sum(counts[name] * wait for name, wait in _WAITS.items())
    dollars = seconds * _GIGABYTES * _PRICE_OF_GB_SECOND + sum(
        counts[name] * _PRICES[name] for name in _PRICES
    )
    calls = ", ".join(f"{counts[name]:,} {name}" for name in ("DataHub requests", *_PRICES) if counts[name])
    return f"{calls}; {counts['CPU']:.1f} s of CPU, {seconds:.0f} s in Lambda; ${dollars:.4f}"
