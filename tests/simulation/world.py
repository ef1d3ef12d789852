"""One scenario: a topic, Lambda's pollers, a destination and an operator, until everything has ended."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

from hubwire import PermanentError, TransientError
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.decode.decoder import Decoder
from hubwire.decode.schemas import Schemas
from hubwire.model.deadline import Deadline
from hubwire.model.errors import BatchFailedError, PluginHungError, UnavailableError
from hubwire.model.letter import iso_time
from hubwire.model.outcome import Report
from hubwire.pipeline.control import Control
from hubwire.pipeline.invocation import invoke
from hubwire.pipeline.letters import DeadLetters, Selection
from hubwire.pipeline.plan import plan_pipeline
from hubwire.pipeline.runtime import Runtime
from hubwire.stores.backstop import Backstop
from hubwire.stores.base import Stores
from hubwire.stores.local import Database
from hubwire.stores.mailbox import Mailbox
from hubwire.testing import wire
from tests.simulation.faults import Faults, FaultyStore, Killed, Process
from tests.simulation.threads import let_another_run, take_turns
from tests.support.project import ECE, Project, block, only

KINDS = {"good": 900, "filtered": 70, "ignored": 20, "broken": 4, "refused": 4, "kills": 1, "hangs": 1}
HOPELESS = ("broken", "refused", "kills", "hangs")
PARTITIONS = 2


@dataclass(frozen=True)
class Scenario:
    seed: int
    events: int

    @property
    def throws(self):
        return self.seed % 4 == 3

    @property
    def gives_up(self):
        """Whether Lambda sends a batch to the backstop after ten failures."""
        return self.seed // 4 % 2 == 1

    @property
    def batches(self):
        return self.seed % 3 == 2

    @property
    def concurrency(self):
        return 1 if self.seed % 5 == 0 else 4

    @property
    def timeout(self):
        return 10 if self.seed % 7 < 3 else 60


@dataclass
class History:
    """What the outside saw. An event is its (partition, offset)."""

    kinds: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    deliveries: list = field(default_factory=list)
    set_aside: set = field(default_factory=set)
    """Events that were ever in a queue or in the backstop."""
    dead_before_redrive: set = field(default_factory=set)
    delivered_before_redrive: set = field(default_factory=set)
    seen: Counter = field(default_factory=Counter)


class BlockedError(Exception):
    pass


def position(record):
    return record["partition"], record["offset"]


class World:
    def __init__(self, scenario, folder):
        self.scenario, self.faults, self.history = scenario, Faults(scenario.seed), History()
        self.clock, self.random = self.faults.clock, self.faults.random
        self.stores = Database(None, self.clock).stores("alerts")
        self.letters = DeadLetters(Mailbox("alerts", self.stores), Backstop(self.stores.blobs, None))
        self.log = self._produce()
        self.committed = [0] * PARTITIONS
        self.failures_in_a_row = 0
        self.mappings_on = True
        self.process = self.runtime = None
        self._record_what_is_queued()
        options = {
            "failure_mode": "THROW" if scenario.throws else "CONTINUE",
            "concurrency": scenario.concurrency,
        }
        path = Project(folder, "http://registry.invalid", "").pipeline(
            filters=only(ECE, {"operation": "ADD"}), action=block(self._action()), options=options
        )
        self.plan = plan_pipeline(PipelineFile.load(path, Variables({})))

    def run(self):
        random.seed(self.scenario.seed)
        with mock.patch(
            "hubwire.pipeline.delivery.side_by_side", lambda *given: take_turns(self.random.random(), *given)
        ):
            self._run_until_quiet()
            self.history.delivered_before_redrive = set(self.history.deliveries)
            found = self.letters.find(Selection())
            self.history.dead_before_redrive = {position(one.letter.record) for one in found}
            self.faults.on = False
            self.letters.redrive(
                [one for one in found if self.history.kinds[position(one.letter.record)] not in HOPELESS]
            )
            self._run_until_quiet()
        return self.history

    def _run_until_quiet(self):
        for _ in range(10 * self.scenario.events):
            backlog = any(done < len(log) for done, log in zip(self.committed, self.log, strict=True))
            if not self.mappings_on or (not backlog and Control(self.stores.state, "alerts").read().stopped):
                self._operate()
            elif not backlog and not self.stores.retry.depth():
                return
            else:
                if backlog:
                    self._poll_kafka()
                self._poll_retry_queue()
                self.clock.advance(1 if backlog else 4000)
        raise BlockedError(f"Offsets {self.committed} were never passed.")

    def _produce(self):
        log = [[] for _ in range(PARTITIONS)]
        for kind in self.random.choices(list(KINDS), list(KINDS.values()), k=self.scenario.events):
            key = self.random.randrange(12)
            partition = key % PARTITIONS
            event = wire.tag_event(str(key), operation="REMOVE" if kind == "filtered" else "ADD")
            value = {"ignored": None, "broken": b"broken"}.get(kind, wire.platform_value(event))
            (record,) = wire.records([value], first=len(log[partition]), partition=partition)
            log[partition].append(record)
            self.history.kinds[position(record)], self.history.keys[position(record)] = kind, key
        return log

    def _poll_kafka(self):
        """Each try forms its batch anew."""
        sizes = [self.random.choice([0, 1, 5, 20, 80]) for _ in self.log]
        parts = [
            log[done : done + size] for log, done, size in zip(self.log, self.committed, sizes, strict=True)
        ]
        records = [record for part in parts for record in part]
        if not records:
            return
        event = wire.msk_event(records)
        if self._invoke(event, records) is None:
            self.failures_in_a_row += 1
            if self.failures_in_a_row > 20:
                # Thousands more tries in the same long outage would show nothing new.
                self.clock.advance(self.faults.outage_left / 2)
            if not (self.scenario.gives_up and self.failures_in_a_row >= 10):
                return
            self._give_up(event, records)
        elif self.faults.happens("lost commit", 0.01):
            self.faults.excuses.update(map(position, records))
            return
        self.failures_in_a_row = 0
        self.committed = [done + len(part) for done, part in zip(self.committed, parts, strict=True)]

    def _give_up(self, event, records):
        self.history.seen["backstopped batches"] += 1
        self.history.set_aside.update(map(position, records))
        self.faults.excuses.update(map(position, records))
        abandoned = {
            "requestContext": {"functionArn": "arn:aws:lambda:region:account:function:name"},
            "timestamp": iso_time(self.clock.now()),
            "payload": json.dumps(event),
        }
        self.stores.blobs.put(f"aws/lambda/{self.clock.now()}", json.dumps(abandoned).encode())

    def _poll_retry_queue(self):
        for _ in range(20):
            messages = self.stores.retry.receive(3600) if self.mappings_on else []
            for message in messages:
                record = json.loads(message.body)["record"]
                attributes = {
                    "SentTimestamp": int(message.sent_at * 1000),
                    "ApproximateReceiveCount": message.receive_count,
                }
                found = {"messageId": message.id, "receiptHandle": message.receipt, "body": message.body}
                event = {"Records": [{"eventSource": "aws:sqs", "attributes": attributes, **found}]}
                if self._invoke(event, [record]) != {"batchItemFailures": []}:
                    continue
                if self.faults.happens("lost delete", 0.01):
                    self.faults.excuses[position(record)] += 1
                else:
                    self.stores.retry.delete(message.receipt)
            if not messages:
                return

    def _operate(self):
        """Resume a stopped pipeline, skipping only a record that can never be delivered."""
        control = Control(self.stores.state, "alerts")
        if stopped := control.read().stopped:
            self.history.seen["stops"] += 1
            partition, offset = stopped["place"].rpartition("-")[2].split("@")
            self.clock.advance(3000)
            control.resume(skip=self.history.kinds[int(partition), int(offset)] in HOPELESS)

        def call(event):
            if self._invoke(event, [one for part in event["records"].values() for one in part]) is None:
                raise BatchFailedError

        try:
            self.letters.replay_backstop(call)
        except BatchFailedError:
            self.mappings_on = False
            self.clock.advance(600)
        else:
            self.mappings_on = True

    def _invoke(self, event, records):
        """The function's reply, or None if it failed."""
        if self.process is None or self.process.dead.is_set() or self.random.random() < 0.05:
            self._start_process()
        process = self.process
        process.ends_at, process.events = (
            self.clock.now() + self.scenario.timeout,
            list(map(position, records)),
        )
        self.history.seen["invocations"] += 1
        try:
            reply = invoke(
                self.runtime, event, Deadline(self.scenario.timeout, self.clock), Report(), self._disable
            )
            self.faults.step(process, 0.002)
        except PluginHungError:
            self.faults.end(process)
        except (BatchFailedError, Killed):
            self.history.seen["failed invocations"] += 1
        else:
            return reply
        return None

    def _start_process(self):
        process = self.process = Process()

        def schema(schema_id):
            self.faults.step(process)
            if self.faults.is_down("registry", 0.03):
                raise UnavailableError("The registry is down.")
            return json.dumps(wire.SCHEMAS[schema_id])

        stores = Stores(
            **{name: FaultyStore(name, one, self.faults, process) for name, one in vars(self.stores).items()}
        )
        self.runtime = Runtime(self.plan, stores, Decoder(Schemas(schema)), self.clock, fetch_record=None)

    def _disable(self):
        self.faults.step(self.process)
        if self.faults.happens("mapping stays on", 0.5):
            raise UnavailableError("The mapping is busy.")
        # A mapping goes on for a while after it is told to stop.
        self.mappings_on = self.random.random() < 0.8

    def _record_what_is_queued(self):
        for queue in (self.stores.retry, self.stores.dead):

            def send(bodies, real=queue.send, **options):
                self.history.set_aside.update(position(json.loads(body)["record"]) for body in bodies)
                return real(bodies, **options)

            queue.send = send

    def _action(self):
        world = self

        class Direct:
            def __init__(self, config, services):
                self.process = world.process

            def act(self, event):
                world.send(self.process, [position(event.meta["kafka"])])

        class Batching(Direct):
            def __init__(self, config, services):
                super().__init__(config, services)
                self.held = []

            def act(self, event):
                world.faults.step(self.process)
                self.held.append(position(event.meta["kafka"]))
                let_another_run()

            def flush(self):
                held, self.held = self.held, []
                world.send(self.process, held)

        return Batching if self.scenario.batches else Direct

    def send(self, process, events):
        """The destination, which takes all of a call's events or none."""
        faults = self.faults
        let_another_run()
        faults.step(process)
        self.clock.advance(
            12 if faults.happens("slow call", 0.001) else self.random.choice([0.01, 0.02, 0.4])
        )
        kinds = {self.history.kinds[event] for event in events}
        if "kills" in kinds:
            faults.injected["plugin kills"] += 1
            faults.kill(process)
        if "hangs" in kinds:
            faults.injected["plugin hangs"] += 1
            self.clock.hang(until=process.dead)
        faults.step(process)
        if "refused" in kinds:
            raise PermanentError("400")
        if faults.is_down("destination", 0.0005) or faults.happens("destination error", 0.03):
            raise TransientError("503", retry_after=self.random.choice([None, None, None, 1, 40]))
        self.history.deliveries += events
        if faults.happens("destination lost reply", 0.003):
            faults.excuses.update(events)
            raise TransientError("timeout")
        faults.step(process)
