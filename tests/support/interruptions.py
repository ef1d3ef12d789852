"""Makes each store call and each HTTP call a point where a process can die, lose a reply or be overtaken."""

import random
from collections import Counter
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from hubwire.clients.http import HttpClient
from hubwire.core.errors import TransientError, UnavailableError
from hubwire.stores.local import Database, LocalState

_WEIGHTS = {"store read": 0.2, "HTTP read": 0.5, "store write": 1, "HTTP write": 14}
"""Most faults should fall around a write to DataHub, which is one call among dozens."""


class Killed(BaseException):
    """The process is gone: nothing that it does from here on has any effect."""


@dataclass
class Process:
    name: str
    chance: float
    """Of a kill or a lost reply, at each point. A process suffers one at most."""
    fault: str | None = None


class SerialExecutor(Executor):
    """Threads would reach the points in another order each time, and a seed would not repeat."""

    def __init__(self, *arguments, **options):
        pass

    def submit(self, work, /, *arguments):
        future = Future()
        future.set_result(work(*arguments))
        return future


class Interruptions:
    after_write = 1
    """Multiplies the chance of a kill just after a write to DataHub, before the writer has recorded it."""

    def __init__(self, monkeypatch, seed, log):
        self.random, self.log = random.Random(f"faults {seed}"), log
        self.meanwhile = lambda is_write: None
        """What others do between two steps of a process."""
        self.injected = Counter()
        self.running = []
        monkeypatch.setattr("hubwire.core.parallel.ThreadPoolExecutor", SerialExecutor)
        monkeypatch.setattr("hubwire.pipeline.delivery.side_by_side", lambda work, count: work())
        run, request = Database.run, HttpClient.request

        def store_call(database, sql, *parameters):
            is_write = not sql.startswith("SELECT")
            return self._call("store", is_write, UnavailableError, lambda: run(database, sql, *parameters))

        def http_call(client, method, url, **options):
            is_write = "ingestProposal" in url or method == "DELETE"
            return self._call(
                "HTTP", is_write, TransientError, lambda: request(client, method, url, **options)
            )

        def put_many(state, items):
            """As on DynamoDB, where a kill can fall between two items."""
            return [state.put(*item, None) for item in items]

        monkeypatch.setattr(LocalState, "put_many", put_many)
        monkeypatch.setattr(Database, "run", store_call)
        monkeypatch.setattr(HttpClient, "request", http_call)

    def run(self, name, chance, work):
        """Return the process and the result of its work, which is None if a fault ended it."""
        process = Process(name, chance)
        self.running.append(process)
        try:
            result = work()
        except (Killed, Exception):
            if not process.fault:
                raise
            result = None
        finally:
            self.running.pop()
        return process, None if process.fault == "kill" else result

    def _call(self, kind, is_write, lost_reply, call):
        if not self.running:
            return call()
        process = self.running[-1]
        if process.fault == "kill":
            raise Killed
        what = f"{kind} {'write' if is_write else 'read'}"
        weight = _WEIGHTS[what]
        if process.chance:
            self.meanwhile(what == "HTTP write")
        if self._strikes(process, weight, "kill", f"before a {what}"):
            raise Killed
        try:
            return call()
        finally:
            # DataHub's refusals can be lost too.
            boost = self.after_write if what == "HTTP write" else 1
            if self._strikes(process, weight * boost, "kill", f"after a {what}"):
                raise Killed
            if self._strikes(process, weight, "lost reply", f"of a {what}"):
                raise lost_reply("The reply was lost.")

    def _strikes(self, process, weight, fault, where):
        if process.fault or self.random.random() >= process.chance * weight:
            return False
        process.fault = fault
        self.injected[fault] += 1
        self.log(f"{process.name}: {fault} {where}")
        return True
