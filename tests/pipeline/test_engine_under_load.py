"""Poison records, large records, silent destinations and hot entities, through the handler."""

import gc
import json
import logging
import sqlite3
import tracemalloc
import weakref
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from hubwire import PermanentError, TransientError
from hubwire.core.deadline import bounded
from hubwire.core.errors import BatchFailedError, PipelineStoppedError
from hubwire.decode.decoder import Decoder
from hubwire.handlers.pipeline import PipelineHandler
from hubwire.pipeline import admission
from hubwire.testing import wire
from tests.support.project import ECE, Context, counts, offset_of, only, tags

GLUE_ID = bytes(16)


class Died(BaseException):
    """Stands for the end of the process: the engine catches it nowhere."""


def queued(queue):
    with closing(sqlite3.connect(".hubwire/hubwire.db")) as db:
        rows = db.execute("SELECT body FROM messages WHERE queue = ? ORDER BY id", [queue]).fetchall()
    return [json.loads(body) for (body,) in rows]


def causes(queue):
    return [(letter["record"]["offset"], letter["error"]["type"]) for letter in queued(queue)]


@pytest.fixture
def compressed(monkeypatch):
    """Makes records in Glue's zlib frame, and stands in for Glue's registry."""
    schema = json.dumps(wire.SCHEMAS[wire.PLATFORM_EVENT_ID])
    monkeypatch.setattr("hubwire.sources.kafka.connection.KafkaConnection._schema", lambda *_: schema)
    return lambda events: wire.records(
        [b"\3\5" + GLUE_ID + zlib.compress(wire.platform_value(event)[5:], 1) for event in events]
    )


@pytest.fixture
def poison(monkeypatch):
    """Makes the decoding of some offsets raise."""

    def install(error, *offsets):
        decode = Decoder.decode

        def poisoned(self, record, *arguments):
            if record["offset"] in offsets:
                raise error
            return decode(self, record, *arguments)

        monkeypatch.setattr(Decoder, "decode", poisoned)

    return install


def until_it_ends(start, records, **environment):
    """Offer a batch to a new process, as often as Lambda does. Return how many invocations failed."""
    for failed in range(10):
        try:
            start(**environment)(records)
        except (Died, BatchFailedError) as error:
            if isinstance(error, PipelineStoppedError):
                raise
        else:
            return failed
    pytest.fail("Lambda would have given up.")


class TestScreening:
    @pytest.mark.parametrize("error", [RecursionError, MemoryError, KeyError])
    def test_any_error_costs_only_its_record(self, local_handler, recording_pipeline, poison, error):
        seen = recording_pipeline()
        poison(error, 1)
        assert local_handler()(tags("a", "b", "c")) == counts(delivered=2, dead_lettered=1)
        assert (seen, causes("dead")) == ([0, 2], [(1, error.__name__)])

    def test_compressed_records_that_kill_the_process_are_singled_out(
        self, local_handler, recording_pipeline, poison, compressed
    ):
        seen = recording_pipeline()
        poison(Died, 2, 5)
        assert until_it_ends(local_handler, compressed([wire.tag_event("a")] * 8)) == 3
        assert (seen, queued("dead")) == ([0, 1, 3, 4, 6, 7], [])
        assert causes("retry") == [(2, "ProcessDied"), (5, "ProcessDied")]

    def test_a_large_record_that_kills_the_process_is_singled_out(
        self, local_handler, recording_pipeline, poison
    ):
        seen = recording_pipeline()
        poison(Died, 0)
        large = wire.platform_value(wire.tag_event("a") | {"parameters": {"text": "x" * 300_000}})
        assert until_it_ends(local_handler, wire.records([large]) + tags("b", first=1)) == 2
        assert (seen, causes("retry")) == ([1], [(0, "ProcessDied")])

    def test_in_lambda_so_is_a_small_one(self, local_handler, recording_pipeline, poison, tmp_path):
        seen = recording_pipeline()
        poison(Died, 1)
        in_lambda = {"LAMBDA_TASK_ROOT": "/var/task", "TMPDIR": str(tmp_path)}
        assert until_it_ends(local_handler, tags("a", "b", "c"), **in_lambda) == 2
        assert (seen, causes("retry")) == ([0, 2], [(1, "ProcessDied")])
        assert list(tmp_path.glob("hubwire-*")) == []

    def test_under_throw_the_stop_names_the_killer(
        self, local_handler, recording_pipeline, poison, compressed, cli
    ):
        seen = recording_pipeline(options={"failure_mode": "THROW"})
        poison(Died, 1)
        records = compressed([wire.tag_event("a")] * 3)
        with pytest.raises(PipelineStoppedError, match=r"@1 .*ProcessDied"):
            until_it_ends(local_handler, records)
        assert seen == [0]
        cli("resume", "alerts", "--skip")
        assert (local_handler()(records), seen) == (counts(delivered=1, dead_lettered=1), [0, 2])

    def test_under_throw_a_partition_is_not_blamed_for_the_killer_in_front_of_it(
        self, local_handler, recording_pipeline
    ):
        def die(event):
            if offset_of(event) == 0:
                raise Died

        recording_pipeline(die, options={"failure_mode": "THROW"})
        killer, healthy = tags("a"), tags("b", first=7, partition=1)
        for _ in range(3):
            with pytest.raises(Died):
                local_handler()(killer + healthy)
        assert local_handler()(healthy) == counts(delivered=1)
        with pytest.raises(PipelineStoppedError, match=r"-0@0 .*NoProgress"):
            local_handler()(killer)

    def test_small_records_with_no_match_touch_no_store(self, local_handler, recording_pipeline, tmp_path):
        recording_pipeline(filters=only(ECE, {"operation": "REMOVE"}))
        handler = local_handler(LAMBDA_TASK_ROOT="/var/task", TMPDIR=str(tmp_path))
        assert handler(tags("a", "b")) == counts(filtered=2)
        assert not Path(".hubwire").exists()

    def test_memory_does_not_grow_with_what_a_batch_decompresses_to(
        self, local_handler, recording_pipeline, compressed, monkeypatch
    ):
        monkeypatch.setattr(admission, "WINDOW_BYTES", 2**20)
        seen, handler = recording_pipeline(), local_handler()
        records = compressed([wire.tag_event("a") | {"parameters": {"text": "x" * 2**20}}] * 41)
        handler(records[:1])
        tracemalloc.start()
        try:
            assert handler(records[1:]) == counts(delivered=40)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert (seen, peak < 30 * 2**20) == (list(range(41)), True), peak


class TestOneLetter:
    def test_when_logging_fails(self, local_handler, recording_pipeline, monkeypatch):
        def log(*_, **__):
            raise UnicodeError

        recording_pipeline()
        monkeypatch.setattr(logging.getLogger("hubwire"), "log", log)
        records = wire.records([b"broken"] * 3)
        with pytest.raises(UnicodeError):
            local_handler()(records)
        local_handler()(records)
        assert [offset for offset, _ in causes("dead")] == [0, 1, 2]

    def test_when_a_later_record_kills_the_process(self, local_handler, recording_pipeline):
        def die(event):
            raise Died

        recording_pipeline(die)
        until_it_ends(local_handler, wire.records([b"broken"]) + tags("a", first=1))
        assert (causes("dead"), causes("retry")) == ([(0, "DecodeError")], [(1, "NoProgress")])

    def test_when_an_error_quotes_half_an_emoji(self, local_handler, recording_pipeline):
        def refuse(event):
            raise PermanentError("cut at \ud83d")

        recording_pipeline(refuse)
        assert local_handler()(tags("a")) == counts(dead_lettered=1)
        assert [letter["error"]["message"] for letter in queued("dead")] == ["cut at \\ud83d"]


class Silent:
    """A destination whose calls take their whole timeout, until it is back."""

    def __init__(self, clock):
        self.clock, self.is_back = clock, False

    def __call__(self, event):
        if not self.is_back:
            self.clock.advance(bounded(10))
            raise TransientError("No answer within 10 s.")


class TestAnOutage:
    @pytest.mark.parametrize("seconds", [10, 30, 120, 840])
    def test_silence_is_noticed_within_one_invocation(
        self, local_handler, recording_pipeline, clock, seconds
    ):
        recording_pipeline(Silent(clock))
        assert local_handler()(tags(*["hot"] * 50), seconds) == counts(parked=50)
        assert [offset for offset, _ in causes("retry")] == list(range(50))

    def test_one_event_that_always_times_out_is_no_outage(self, local_handler, recording_pipeline, clock):
        silent = Silent(clock)
        recording_pipeline(lambda event: offset_of(event) == 0 and silent(event))
        assert local_handler()(tags(*["hot"] * 5)) == counts(parked=1, delivered=4)

    def test_another_process_knows_of_it_and_one_probe_ends_it(
        self, local_handler, recording_pipeline, clock
    ):
        destination = Silent(clock)
        seen = recording_pipeline(destination, options={"concurrency": 4})
        local_handler()(tags(*["hot"] * 9))
        seen.clear()
        assert (local_handler()(tags(*range(9), first=10)), seen) == (counts(parked=9), [])
        clock.advance(31)
        assert (local_handler()(tags(*range(9), first=20)), len(seen)) == (counts(parked=9), 1)
        clock.advance(31)
        destination.is_back = True
        assert local_handler()(tags(*range(9), first=30)) == counts(delivered=9)
        destination.is_back = False
        seen.clear()
        local_handler()(tags("a", first=40))
        assert seen == [40] * 4

    def test_the_retry_queue_knows_of_it_too(self, local_handler, recording_pipeline, clock):
        destination = Silent(clock)
        seen = recording_pipeline(destination)
        local_handler()(tags(*["hot"] * 3))
        seen.clear()
        messages = [
            {
                "eventSource": "aws:sqs",
                "messageId": str(n),
                "receiptHandle": str(n),
                "body": json.dumps(letter),
            }
            for n, letter in enumerate(queued("retry"), 1)
        ]
        handler = PipelineHandler({"HUBWIRE_PIPELINE": "alerts"}, clock)
        assert (len(handler({"Records": messages}, Context())["batchItemFailures"]), seen) == (3, [])
        clock.advance(31)
        destination.is_back = True
        assert handler({"Records": messages}, Context()) == {"batchItemFailures": []}
        assert sorted(seen) == [0, 1, 2]


def test_a_plugins_cyclic_garbage_is_collected_during_a_batch_and_across_small_ones(
    local_handler, recording_pipeline, request
):
    class Cycle:
        pass

    alive, most = weakref.WeakSet(), []

    def litter(event):
        cycle = Cycle()
        cycle.parts = [cycle, *([] for _ in range(20))]
        alive.add(cycle)
        most.append(len(alive))

    usual = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*usual))
    recording_pipeline(litter)
    handler = local_handler()
    handler(tags("warm"))
    gc.set_threshold(700, 10, 10)
    assert handler(tags(*["hot"] * 1000, first=1)) == counts(delivered=1000)
    assert max(most) < 100
    gc.collect(0)
    assert (gc.isenabled(), gc.get_threshold()) == (True, (700, 10, 10))
    most.clear()
    for offset in range(2000, 2200):
        assert handler(tags("hot", first=offset)) == counts(delivered=1)
    assert max(most) < 100


class TestAHotEntity:
    def test_a_batch_of_the_default_size_is_delivered_whole_and_in_order(
        self, local_handler, recording_pipeline, clock
    ):
        seen = recording_pipeline(lambda event: clock.advance(0.5))
        assert until_it_ends(local_handler, tags(*["hot"] * 1200)) == 6
        assert (seen, queued("retry")) == (list(range(1200)), [])

    def test_of_a_larger_one_the_rest_is_parked_before_lambda_gives_up(
        self, local_handler, recording_pipeline, clock
    ):
        seen = recording_pipeline(lambda event: clock.advance(5))
        assert until_it_ends(local_handler, tags(*["hot"] * 300)) == 7
        assert seen + [offset for offset, _ in causes("retry")] == list(range(300))
        assert {error for _, error in causes("retry")} == {"TooSlow"}

    def test_under_throw_a_larger_one_stops_the_pipeline_and_goes_on_in_order(
        self, local_handler, recording_pipeline, clock, cli
    ):
        seen = recording_pipeline(lambda event: clock.advance(5), options={"failure_mode": "THROW"})
        records, handler = tags(*["hot"] * 200), local_handler()
        for _ in range(7):
            with pytest.raises(BatchFailedError, match="Time is nearly up"):
                handler(records)
        with pytest.raises(PipelineStoppedError, match=r"TooSlow.*Lower lambda\.batch_size"):
            handler(records)
        assert cli("resume", "alerts").status == 0
        until_it_ends(local_handler, records)
        assert (seen, queued("retry"), queued("dead")) == (list(range(200)), [], [])
