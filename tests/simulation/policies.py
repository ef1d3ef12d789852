"""A policy through its handler, for weeks in which people change the catalog and everything fails.

Each week has five days of changes and faults, and then two calm days, after which the outside world must
agree with the rule. At the end the catalog stays as it is.
"""

import io
import json
import random
from collections import Counter
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock
from urllib.parse import urlsplit

import urllib3

from hubwire.clients.aws import Aws, AwsError
from hubwire.clients.http import HttpClient
from hubwire.core import parallel
from hubwire.core.errors import HubwireError
from hubwire.handlers.pipeline import PipelineHandler
from hubwire.handlers.wiring import Wiring
from hubwire.ops.dead_letters import DeadLetters, LetterQuery
from hubwire.pipeline import delivery, fanout
from hubwire.stores.backstop import Backstop
from hubwire.stores.failures import FailureStore
from hubwire.stores.local import Database
from hubwire.testing.datahub import DataHub
from hubwire.testing.servers import Reply, Request, json_reply
from tests.simulation.alerts import SCHEDULED
from tests.simulation.faults import STORES, Faults, FaultyStore, Killed, Process
from tests.simulation.policy_catalog import LABEL, SCOPE, People
from tests.simulation.policy_verdict import DAY, GRACE, REPEAT, TEXT, Judge
from tests.support.destinations import Jira
from tests.support.interruptions import SerialExecutor
from tests.support.project import Context, Project
from tests.support.retry_queue import receive, sqs_event

STEP = DAY // 4
"""An idle function is called this often. A busy one is called again after a minute."""
MAX_CALLS = 40
"""In one step."""
TIMEOUT = 60


@dataclass(frozen=True)
class PolicyScenario:
    seed: int
    weeks: int
    tables: int
    fault_rate: float
    cron: bool
    latency: float
    """DataHub's, in seconds. A slow one makes a scan outlast its invocation."""
    batch_size: int


def scenario(seed, weeks=4, tables=24):
    choice = random.Random(seed).choice
    return PolicyScenario(
        seed,
        weeks,
        tables,
        fault_rate=choice([0.5, 1, 2]) if seed % 4 else 0,
        cron=choice([False, True]),
        latency=choice([0.02, 1.5]) if seed % 4 else 0.02,
        batch_size=choice([5, 100]),
    )


class PolicyWorld:
    def __init__(self, scenario, folder):
        self.scenario, self._folder = scenario, folder
        self.faults = Faults(scenario.seed, scenario.fault_rate)
        self.clock, self.random = self.faults.clock, self.faults.random
        self.clock.time -= self.clock.time % DAY
        self.datahub, self.jira = DataHub(), Jira()
        for server in (self.datahub, self.jira):
            # They are called directly, in simulated time.
            server.close()
        self.people = People(self.datahub, random.Random(scenario.seed), self.clock, scenario.tables)
        self.judge = Judge(self.people, self.datahub, self.jira, self.clock, not scenario.fault_rate)
        self._database = Database(None, self.clock)
        self.stores = self._database.stores("alerts")
        self._process = self._handler = None
        self._requests = 0
        self._indexed_share, self._rebuilt_at = 1, 0
        self._project = Project(folder, "", "")
        self._project.pipeline(**self._blocks())

    def _blocks(self):
        timing = {"cron": "0 6 * * *"} if self.scenario.cron else {"every": "1d"}
        site = {"url": "https://jira.invalid", "username": "automation@example.com", "api_token": "t0ken"}
        mail = {"to": "{{ item.email }}", "template": TEXT}
        leads = {"type": "email", "for_each": "entity.domain.owners"}
        return {
            "source": {"type": "search", "config": timing | {"env": "PROD", "tags": [SCOPE]}},
            "datahub": {"server": "https://datahub.invalid"},
            "lambda": {"batch_size": self.scenario.batch_size, "timeout": TIMEOUT},
            "alert": {
                "firing": "not (entity.owners and entity.description and entity.domain)",
                "for": f"{GRACE // DAY}d",
                "repeat": f"{REPEAT // DAY}d",
            },
            "actions": [
                {"name": "mark", "type": "label", "config": {"tags": [LABEL]}},
                {"name": "show", "type": "test_result", "config": {}},
                {
                    "name": "ticket",
                    "type": "jira",
                    "config": site | {"project": "DQ", "summary": TEXT, "template": TEXT},
                },
                {"name": "mail", **leads, "config": mail | {"from": "mail@example.com"}},
                {"name": "digest", **leads, "config": mail | {"from": "digest@example.com", "digest": True}},
            ],
        }

    def run(self):
        random.seed(self.scenario.seed)
        with self._connected():
            for _ in range(self.scenario.weeks):
                self.faults.rate, self.faults.stopped = self.scenario.fault_rate, False
                self._pass_days(5, changing=True)
                self._calm_down()
                self._pass_days(2)
                self.judge.compare_catalog()
            self._pass_days(GRACE // DAY)
            self.judge.compare_catalog()
            self._watch_unchanged_week()

    def broken_promises(self):
        return Counter(promise for promise, _ in self.judge.broken)

    def figures(self):
        return self.judge.figures

    def _watch_unchanged_week(self):
        self.judge.begin_unchanged_week()
        for _ in range(REPEAT // DAY):
            revisions = self._revisions()
            self._pass_days(1)
            self.judge.end_unchanged_day(items_written=self._revisions() - revisions)
        self.judge.end_unchanged_week()

    def _revisions(self):
        return set(self._database.run("SELECT pk, sk, revision FROM state"))

    def _calm_down(self):
        """The faults end, and an operator redrives what they turned into dead letters."""
        self.faults.stop()
        self._rebuilt_at = 0
        letters = DeadLetters(FailureStore("alerts", self.stores), Backstop(self.stores.blobs, None))
        dead = list(letters.find(LetterQuery()))
        self.judge.note_dead_letters([entry.letter for entry in dead])
        letters.redrive(dead)

    def _pass_days(self, days, changing=False):
        for _ in range(days * DAY // STEP):
            next_step = self.clock.time - self.clock.time % STEP + STEP
            if changing:
                self._start_faults()
            self._work(until=next_step - 3 * 3600)
            self.clock.time = max(self.clock.time, next_step - self.random.randrange(60, 3 * 3600))
            for _ in range(self.random.randrange(self.scenario.tables // 5) if changing else 0):
                self.people.change_something()
            self.clock.time = next_step

    def _start_faults(self):
        if self.random.random() < 0.08 * self.faults.rate:
            self.faults.start_outage(
                self.random.choice(["datahub", "search", "jira", "ses", *STORES]),
                self.random.choice([200, 2000, 130_000]),
            )
        if self.clock.now() >= self._rebuilt_at and self.faults.happens("index rebuild", 0.04):
            self._indexed_share = self.random.choice([0, 0.2, 0.4, 0.9])
            self._rebuilt_at = self.clock.now() + self.random.choice([1, 3]) * DAY

    def _work(self, until):
        """Call the function as the schedule and the retry queue do, until it has nothing to do."""
        pause = 60
        for _ in range(MAX_CALLS):
            began, requests = self.clock.now(), self._requests
            succeeded = self._invoke(SCHEDULED) is not None
            self._poll_retry_queue()
            if succeeded and requests == self._requests and not self.stores.retry.depth():
                return
            # More tries in the same long outage would show nothing new.
            pause = (
                60 if succeeded and requests < self._requests and not self.faults.outage_left else 3 * pause
            )
            if began + pause > until:
                return
            self.clock.time = max(self.clock.time, began + pause)

    def _poll_retry_queue(self):
        while messages := receive(self.stores.retry, self.random.choice([10, 100])):
            self.random.shuffle(messages)
            if (reply := self._invoke(sqs_event(messages))) is None:
                return
            failed = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
            for message in messages:
                if message.id not in failed and not self.faults.happens("lost delete", 0.01):
                    self.stores.retry.delete_many([message.receipt])
            if failed:
                return

    def _invoke(self, event):
        """The function's reply, or None if it failed."""
        if self._process is None or self._process.dead.is_set():
            self._process = Process()
            environment = {
                "HUBWIRE_PIPELINE": "alerts",
                "HUBWIRE_CONFIG_DIR": str(self._project.config),
                "HUBWIRE_HOME": str(self._folder / "home"),
            }
            self._handler = PipelineHandler(environment, self.clock)
        self._process.ends_at = self.clock.now() + TIMEOUT
        self.faults.met = set()
        letters = [json.loads(message["body"]) for message in event.get("Records", [])]
        alerts = [letter.get("meta", {}).get("alert", {}) for letter in letters]
        self.judge.retried_firings = {alert["id"] for alert in alerts if alert.get("state") == "firing"}
        self.judge.figures["invocations"] += 1
        try:
            reply = self._handler(event, Context(TIMEOUT))
            self.faults.step(self._process, 0.002)
        except (Killed, HubwireError):
            if not self.scenario.fault_rate:
                raise
            self.judge.figures["failed invocations"] += 1
            return None
        return reply

    @contextmanager
    def _connected(self):
        with ExitStack() as stack:
            for owner, name, replacement in (
                (Wiring, "stores", self._faulty_stores),
                (HttpClient, "_open", self._exchange),
                (Aws, "call", self._send_email),
                (parallel, "ThreadPoolExecutor", SerialExecutor),
                (delivery, "side_by_side", self.clock.side_by_side),
                (fanout, "run_on_workers", self.clock.run_on_workers),
            ):
                stack.enter_context(mock.patch.object(owner, name, replacement))
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
            yield

    def _faulty_stores(self, pipeline):
        faulty = {
            name: FaultyStore(name, getattr(self.stores, name), self.faults, self._process) for name in STORES
        }
        return self.stores._replace(**faulty)

    def _exchange(self, method, url, headers, body=None, **options):
        parts = urlsplit(url)
        name = parts.hostname.removesuffix(".invalid")
        lowered = {header.lower(): value for header, value in headers.items()}
        request = Request(method, f"{parts.path}?{parts.query}".rstrip("?"), lowered, body or b"")
        answer = {"datahub": self._answer_as_datahub, "jira": self._answer_as_jira}[name]
        reply = self._call(name, lambda: answer(request)) or Reply(503)
        return urllib3.HTTPResponse(
            io.BytesIO(reply.body), reply.headers, reply.status, preload_content=False
        )

    def _send_email(self, service, operation, **email):
        def accept():
            self.judge.note_email(email, self.faults.met)
            return {"MessageId": "1"}

        try:
            if reply := self._call("ses", accept):
                return reply
        except ConnectionResetError:
            raise AwsError("sesv2: send_email failed: the connection was reset.") from None
        raise AwsError("sesv2: unavailable", "ServiceUnavailable", 503)

    def _call(self, name, answer):
        """The service's reply, or None if it is unavailable."""
        faults, process = self.faults, self._process
        self._requests += 1
        faults.step(process)
        self.clock.time += self.scenario.latency if name == "datahub" else 0.05
        faults.step(process)
        if faults.is_down(name, 0.001) or faults.happens(f"{name} error", 0.02):
            return None
        reply = answer()
        if faults.happens(f"{name} lost reply", 0.02):
            raise ConnectionResetError
        faults.step(process, 0.01)
        return reply

    def _answer_as_jira(self, request):
        reply = self.jira.answer(request)
        if reply.status == 201:
            self.judge.note_message("jira", request.body.decode(), self.faults.met)
        return reply

    def _answer_as_datahub(self, request):
        if self.faults.happens("change between two requests", 0.02):
            self.people.change_something()
        if b"scrollAcrossEntities" not in request.body:
            return self.datahub.answer(request)
        self.judge.figures["searches"] += 1
        if self.faults.is_down("search", 0.01) or self.faults.happens("search error", 0.05):
            error = {"message": "Search query failed:", "extensions": {"code": 500, "type": "SERVER_ERROR"}}
            return json_reply({"errors": [error], "data": {"scrollAcrossEntities": None}})
        self.datahub.unindexed = set()
        if self.clock.now() < self._rebuilt_at:
            self.faults.inject("search of a partial index")
            tables = self.people.tables
            self.datahub.unindexed = {table.urn for table in tables[int(len(tables) * self._indexed_share) :]}
        return self.datahub.answer(request)
