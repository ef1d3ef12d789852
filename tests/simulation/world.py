"""One scenario: Lambda's pollers and an operator around the real engine, until every record has ended."""

import json
import random
import shutil
from unittest import mock

import orjson

from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.core.deadline import Deadline
from hubwire.core.errors import BatchFailedError, DecodeError, PluginHungError, UnavailableError
from hubwire.core.failed_record import iso_time
from hubwire.core.outcome import Report
from hubwire.decode.schemas import Schemas
from hubwire.ops.dead_letters import DeadLetters, LetterQuery
from hubwire.pipeline import delivery, fanout
from hubwire.pipeline.control import Control
from hubwire.pipeline.invocation import invoke
from hubwire.pipeline.plan import plan_pipeline
from hubwire.pipeline.runtime import Runtime
from hubwire.stores.backstop import Backstop
from hubwire.stores.base import Stores
from hubwire.stores.failures import FailureStore
from hubwire.stores.local import Database
from hubwire.testing import wire
from tests.simulation.destination import Destination, action_class
from tests.simulation.faults import STORES, Faults, FaultyStore, Killed, Process
from tests.simulation.scenario import PARTITIONS, POISON, History, position
from tests.simulation.topic import PoisonedDecoder, produce
from tests.support.project import ECE, Project, block, only
from tests.support.retry_queue import sqs_event

LAMBDA_TRIES = 10
VISIBILITY_TIMEOUT = 720
BLOCKED_AFTER = 100
"""Rounds of polling in a row that move neither an offset nor a message."""


class BlockedError(Exception):
    pass


class World:
    """A pipeline with one action. A subclass gives it other records and other actions."""

    def __init__(self, scenario, folder):
        self.scenario, self.history = scenario, History()
        self.faults = Faults(scenario.seed, scenario.fault_rate)
        self.clock, self.random = self.faults.clock, self.faults.random
        self.stores = Database(None, self.clock).stores("alerts")
        self.letters = DeadLetters(FailureStore("alerts", self.stores), Backstop(self.stores.blobs, None))
        self.control = Control(self.stores.state, "alerts")
        blocks = self.pipeline_blocks()
        self.partitions = self.produce()
        self.committed = [0] * PARTITIONS
        self.batch_sizes = []
        self.failures = []
        """What each failed try of the current batch ran into."""
        self.mappings_on = True
        self.process = self.runtime = None
        self.scratch = folder / "tmp"
        """Lambda's /tmp, which outlives a crashed process but not its execution environment."""
        self.scratch.mkdir()
        self._watch_retry_queue()
        options = {
            "failure_mode": "THROW" if scenario.throws else "CONTINUE",
            "concurrency": scenario.concurrency,
        }
        path = Project(folder, "http://registry.invalid", "").pipeline(options=options, **blocks)
        self.plan = plan_pipeline(PipelineFile.load(path, Variables({})))

    def pipeline_blocks(self):
        self.destination = Destination(self.scenario, self.faults, self.history)
        return {"filters": only(ECE, {"operation": "ADD"}), "action": block(action_class(self))}

    def produce(self):
        return produce(self.scenario, self.random, self.history)

    def call_function(self, event, deadline):
        return invoke(self.runtime, event, deadline, Report(), self._disable)

    def note_parked(self, letter):
        self.history.parked_at.setdefault(position(letter["record"]), self.clock.now())

    def run(self):
        history = self.history
        random.seed(self.scenario.seed)
        with (
            mock.patch.object(delivery, "side_by_side", self.clock.side_by_side),
            mock.patch.object(fanout, "run_on_workers", self.clock.run_on_workers),
        ):
            self._run_until_quiet()
            history.delivered_before_redrive = set(history.deliveries)
            dead = self.dead_before_redrive = list(self.letters.find(LetterQuery()))
            history.dead_at = {position(entry.letter.record): entry.letter.failed_at for entry in dead}
            self.faults.stop()
            self.letters.redrive(
                [entry for entry in dead if history.kinds.get(position(entry.letter.record)) not in POISON]
            )
            self._run_until_quiet()
        return history

    def _run_until_quiet(self):
        ends, stalled, before = [len(records) for records in self.partitions], 0, None
        while stalled < BLOCKED_AFTER:
            backlog, depth = self.committed != ends, self.stores.retry.depth()
            stalled = stalled + 1 if (self.committed, depth) == before else 0
            before = self.committed, depth
            if not self.mappings_on or (not backlog and self.control.read().stopped):
                self._operate()
            elif not backlog and not depth:
                return
            else:
                if backlog:
                    self._poll_kafka()
                self._poll_retry_queue()
                self.clock.sleep(1 if backlog else min(300 * 2**stalled, 20_000))
            if not 0 < len(self.failures) <= LAMBDA_TRIES or stalled > BLOCKED_AFTER / 2:
                # Thousands more tries in the same long outage would show nothing new. A batch that keeps
                # being formed anew never reaches Lambda's limit.
                self.clock.sleep(self.faults.outage_left * self.random.choice([0, 0.7, 1]))
        raise BlockedError(
            f"Offsets {self.committed} of {ends} are committed, and {depth} events are parked."
        )

    def _poll_kafka(self):
        """Lambda usually offers a failed batch again as it was, but may form it anew."""
        if not self.failures or self.random.random() < 0.3:
            most = self.scenario.batch_size
            sizes = self.random.choices([0, 1, 5, most // 4, most, most], k=PARTITIONS)
            if list(map(bool, sizes)) != list(map(bool, self.batch_sizes)):
                # With other partitions it is another batch, which has its own ten tries.
                self.failures = []
            self.batch_sizes = sizes
        parts = [
            records[done : done + size]
            for records, done, size in zip(self.partitions, self.committed, self.batch_sizes, strict=True)
        ]
        if not (records := [record for part in parts for record in part]):
            return
        event, delivered = wire.msk_event(records), len(self.history.deliveries)
        if self._invoke(event, list(map(position, records))) is None:
            self._note_failure(delivered_any=len(self.history.deliveries) > delivered)
            if not (self.scenario.gives_up and len(self.failures) >= LAMBDA_TRIES):
                return
            self._give_up(event, records)
        elif self.faults.happens("lost commit", 0.01):
            self.faults.excuses.update(map(position, records))
            self.failures = []
            return
        self.failures = []
        self.committed = [done + len(part) for done, part in zip(self.committed, parts, strict=True)]

    def _note_failure(self, delivered_any):
        met = self.faults.met | ({"stop"} if self.control.read().stopped else set())
        self.history.unnoticed_silences += met == {"silent destination outage"} and not delivered_any
        self.failures.append(met)
        if len(self.failures) == LAMBDA_TRIES:
            self.history.failure_runs.append(set().union(*self.failures))

    def _give_up(self, event, records):
        self.history.figures["backstopped batches"] += 1
        self.history.backstopped.update(map(position, records))
        self.faults.excuses.update(map(position, records))
        abandoned = {
            "requestContext": {"functionArn": "arn:aws:lambda:region:account:function:name"},
            "timestamp": iso_time(self.clock.now()),
            "payload": json.dumps(event),
        }
        self.stores.blobs.put(f"aws/lambda/{self.clock.now()}", json.dumps(abandoned).encode())

    def _poll_retry_queue(self):
        """Lambda deletes a batch's messages, except those that the reply lists; after an error, none."""
        for _ in range(20):
            if not (messages := self._receive()):
                return
            events = [_position_in(message.body) for message in messages]
            reply = self._invoke(sqs_event(messages), events)
            if reply is None:
                continue
            failed = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
            for message, event in zip(messages, events, strict=True):
                if message.id in failed:
                    continue
                if self.faults.happens("lost delete", 0.01):
                    self.faults.excuses[event] += 1
                else:
                    self.stores.retry.delete_many([message.receipt])

    def _receive(self):
        messages = []
        for _ in range(self.random.choice([1, 3, 10]) if self.mappings_on else 0):
            if not (received := self.stores.retry.receive(VISIBILITY_TIMEOUT)):
                break
            messages += received
        # A standard queue keeps no order.
        self.random.shuffle(messages)
        return messages

    def _operate(self):
        """Resume a stopped pipeline, skipping only a record that can never be delivered."""
        if stopped := self.control.read().stopped:
            event = tuple(map(int, stopped["place"].rpartition("-")[2].split("@")))
            too_slow = stopped["error"]["type"] == "TooSlow"
            if too_slow:
                self.history.figures["stops at a slow batch"] += 1
            else:
                self.history.stopped_at.append(event)
            self.clock.sleep(3000)
            self.control.resume(skip=not too_slow and self.history.kinds[event] in POISON)

        def call(event):
            events = [position(record) for part in event["records"].values() for record in part]
            if self._invoke(event, events) is None:
                raise BatchFailedError

        try:
            self.letters.replay_backstop(call)
        except BatchFailedError:
            self.mappings_on = False
            self.clock.sleep(600)
        else:
            self.mappings_on = True

    def _invoke(self, event, events):
        """The function's reply, or None if it failed."""
        if self.process is None or self.process.dead.is_set() or self.random.random() < 0.03:
            self._start_process()
        process, timeout = self.process, self.scenario.timeout
        process.ends_at, process.events = self.clock.now() + timeout, events
        self.faults.met = set()
        self.history.figures["invocations"] += 1
        deadline = Deadline(timeout, self.clock)
        try:
            reply = self.call_function(event, deadline)
            self.faults.step(process, 0.002)
        except PluginHungError:
            self.faults.end(process)
            self.clock.time = max(self.clock.time, process.ends_at)
        except (BatchFailedError, Killed, RecursionError, DecodeError):
            pass
        else:
            return reply
        self.history.figures["failed invocations"] += 1
        return None

    def _start_process(self):
        faults = self.faults
        process = self.process = Process()
        if faults.happens("new execution environment", 0.2):
            shutil.rmtree(self.scratch)
            self.scratch.mkdir()

        def schema(schema_id):
            faults.step(process)
            if faults.is_down("registry", 0.03):
                raise UnavailableError("The registry is down.")
            return json.dumps(wire.SCHEMAS[schema_id])

        stores = Stores(
            **{name: FaultyStore(name, getattr(self.stores, name), faults, process) for name in STORES}
        )
        decoder = PoisonedDecoder(Schemas(schema), self.history.kinds, faults, process)
        self.runtime = Runtime(
            self.plan, stores, decoder, self.clock, fetch_record=None, scratch=self.scratch
        )

    def _disable(self):
        self.faults.step(self.process)
        if self.faults.happens("mapping stays on", 0.5 / max(self.faults.rate, 1)):
            raise UnavailableError("The mapping is busy.")
        # A mapping goes on for a while after it is told to stop.
        self.mappings_on = self.random.random() < 0.8

    def _watch_retry_queue(self):
        real_send = self.stores.retry.send

        def send(bodies, **options):
            for body in bodies:
                self.note_parked(orjson.loads(body))
            return real_send(bodies, **options)

        self.stores.retry.send = send


def _position_in(body):
    return position(orjson.loads(body)["record"])
