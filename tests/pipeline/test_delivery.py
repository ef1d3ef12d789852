"""The life of a record, through the handler, with stores in SQLite, or in moto where AWS matters."""

import json
import random
import threading
import time
from email.utils import formatdate

import pytest
from botocore.exceptions import EndpointConnectionError

from hubwire import PermanentError, TransientError
from hubwire.core.errors import BatchFailedError
from hubwire.testing import layouts, wire
from hubwire.testing.servers import Reply, Server
from tests.support.project import ECE, block, counts, offset_of, offsets, only, tags


def letter_offsets(letters):
    return sorted(letter["record"]["offset"] for letter in letters)


def failing(destination, *statuses, headers=None):
    """Answer with these statuses, and then accept."""
    left = list(statuses)
    destination.respond = lambda _: Reply(left.pop(0), headers=headers or {}) if left else Reply()


class TestOrder:
    def test_later_events_of_an_entity_wait_for_its_failed_one(self, project, sqlite_pipeline, destination):
        project.pipeline()
        failures = [503, 503]
        destination.respond = lambda request: Reply(
            failures.pop() if failures and offsets([request]) == [0] else 200
        )
        sqlite_pipeline(tags("a", "b", "a"))
        assert [offset for offset in offsets(destination.requests) if offset != 1] == [0, 0, 0, 2]

    def test_different_entities_run_side_by_side(self, project, sqlite_pipeline, destination):
        project.pipeline(options={"retry_count": 0})
        together = threading.Barrier(16, timeout=20)
        destination.respond = lambda _: Reply(200, str(together.wait()).encode())
        assert sqlite_pipeline(tags(*range(32))) == counts(delivered=32)

    def test_each_entity_keeps_its_order_among_many_threads_and_faults(
        self, project, sqlite_pipeline, destination
    ):
        project.pipeline(options={"retry_count": 50})
        chance = random.Random(1)
        names = [chance.randrange(20) for _ in range(300)]
        destination.respond = lambda _: Reply(503 if chance.random() < 0.15 else 200)
        assert sqlite_pipeline(tags(*names), seconds=840) == counts(delivered=300)
        for name in set(names):
            seen = [offset for offset in offsets(destination.accepted) if names[offset] == name]
            assert seen == [offset for offset, other in enumerate(names) if other == name]

    def test_a_rate_limit_spaces_calls_within_and_between_batches(
        self, project, sqlite_pipeline, recording_pipeline, clock
    ):
        times = []
        recording_pipeline(lambda event: times.append(clock.now()), options={"rate_limit": 4})
        sqlite_pipeline(tags("a", "b"))
        sqlite_pipeline(tags("c", first=2))
        assert [moment - times[0] for moment in times] == pytest.approx([0, 0.25, 0.5], abs=1e-3)


class TestRetries:
    @pytest.mark.parametrize("status", [401, 403, 408, 429, 500, 503])
    def test_a_transient_error_is_retried_three_times_with_backoff_and_then_parked(
        self, project, sqlite_pipeline, destination, clock, status
    ):
        project.pipeline()
        failing(destination, *[status] * 4)
        assert sqlite_pipeline(tags("a")) == counts(parked=1)
        assert [step / 4 <= wait <= step / 2 for step, wait in zip((1, 2, 4), clock.sleeps, strict=True)] == [
            True
        ] * 3
        (letter,) = sqlite_pipeline.parked
        assert (letter["stage"], letter["attempts"], letter["record"]) == ("action", 4, tags("a")[0])
        assert (sqlite_pipeline.dead, letter["id"]) == ([], destination.requests[0].headers["webhook-id"])

    @pytest.mark.parametrize("status", [302, 400, 404, 410])
    def test_a_refusal_is_a_dead_letter_without_a_retry(self, project, aws_pipeline, destination, status):
        project.pipeline(options={"retry_count": 5})
        failing(destination, status, headers={"Location": "/elsewhere"})
        assert aws_pipeline(tags("a")) == counts(dead_lettered=1)
        assert len(destination.requests) == 1
        assert json.loads(aws_pipeline.archive[0]["writer_schema"])["name"].endswith("PlatformEvent")

    @pytest.mark.parametrize(
        ("error", "retry_count", "calls", "outcome"),
        [
            (KeyError, None, 1, "dead_lettered"),
            (KeyError, 2, 3, "dead_lettered"),
            (SystemExit, None, 1, "dead_lettered"),
            (TransientError, 0, 1, "parked"),
            (TransientError, 5, 6, "parked"),
            (PermanentError, 5, 1, "dead_lettered"),
        ],
    )
    def test_retry_count_keeps_the_daemons_meaning(
        self, sqlite_pipeline, recording_pipeline, error, retry_count, calls, outcome
    ):
        def act(event):
            raise error("no")

        seen = recording_pipeline(act, options={"retry_count": retry_count})
        assert (sqlite_pipeline(tags("a")), len(seen)) == (counts(**{outcome: 1}), calls)

    def test_retry_after_is_waited_out(self, project, sqlite_pipeline, destination, clock):
        project.pipeline()
        failing(destination, 429, headers={"Retry-After": "5"})
        assert (sqlite_pipeline(tags("a")), clock.sleeps) == (counts(delivered=1), [5])

    def test_a_retry_after_beyond_the_invocation_parks_everything_for_that_long(
        self, project, aws_pipeline, destination
    ):
        project.pipeline(options={"concurrency": 1})
        failing(destination, 429, headers={"Retry-After": formatdate(time.time() + 600, usegmt=True)})
        assert (aws_pipeline(tags("a", "b")), len(destination.requests)) == (counts(parked=2), 1)
        assert all(
            message.delayed_until / 1000 > time.time() + 500 for message in aws_pipeline.messages("retry")
        )

    def test_a_destination_that_hangs_times_out_while_other_entities_go_on(
        self, project, sqlite_pipeline, destination
    ):
        project.pipeline(
            action={"type": "webhook", "config": {"url": destination.url, "timeout": 1}},
            options={"retry_count": 0},
        )
        release = threading.Event()
        destination.respond = lambda request: (
            Reply(500) if offsets([request]) == [0] and release.wait() else Reply()
        )
        assert sqlite_pipeline(tags("hangs", "b", "c")) == counts(delivered=2, parked=1)
        release.set()
        assert "did not answer within 1 s" in sqlite_pipeline.parked[0]["error"]["message"]

    def test_a_timeout_is_cut_to_what_the_invocation_has_left(self, project, sqlite_pipeline, destination):
        project.pipeline(
            action={"type": "webhook", "config": {"url": destination.url, "timeout": 800}},
            options={"retry_count": 0},
        )
        release = threading.Event()
        destination.respond = lambda _: release.wait() and Reply()
        assert sqlite_pipeline(tags("a"), seconds=1) == counts(parked=1)
        release.set()

    def test_a_refused_connection_is_transient(self, project, sqlite_pipeline):
        with Server() as gone:
            project.pipeline(action={"type": "webhook", "config": {"url": gone.url}})
        assert sqlite_pipeline(tags("a")) == counts(parked=1)
        assert "cannot be reached" in sqlite_pipeline.parked[0]["error"]["message"]

    def test_once_a_destination_is_plainly_down_the_rest_is_parked_untried(
        self, project, sqlite_pipeline, destination
    ):
        project.pipeline(options={"concurrency": 1})
        destination.respond = lambda _: Reply(500)
        assert sqlite_pipeline(tags(*range(60))) == counts(parked=60)
        assert (len(destination.requests), letter_offsets(sqlite_pipeline.parked)) == (5 * 4, list(range(60)))

    def test_each_try_starts_from_the_original_event(self, project, sqlite_pipeline, destination):
        class Stamps:
            def transform(self, event):
                event.body["parameters"]["stamps"] = event.body["parameters"].get("stamps", 0) + 1
                return event

        project.pipeline(transform=[block(Stamps)])
        failing(destination, 500, 500)
        sqlite_pipeline(tags("a"))
        assert [request.json["event"]["parameters"]["stamps"] for request in destination.requests] == [
            1,
            1,
            1,
        ]


class TestAcknowledgements:
    def test_an_event_for_which_act_returns_false_ends_only_when_it_is_acknowledged(
        self, project, sqlite_pipeline
    ):
        class Defers:
            def __init__(self, config, services):
                self.services, self.waiting = services, []

            def act(self, event):
                self.waiting.append(event)
                if offset_of(event) == 1:
                    self.services.acknowledge(self.waiting[0])
                return False

        project.pipeline(action=block(Defers))
        assert sqlite_pipeline(tags("a", "b")) == counts(delivered=1, parked=1)
        assert [
            (letter["record"]["offset"], letter["error"]["type"]) for letter in sqlite_pipeline.parked
        ] == [(1, "NotAcknowledged")]

    def test_a_batch_that_arrives_twice_makes_one_ticket_for_fourteen_days(
        self, aws_pipeline, recording_pipeline, clock
    ):
        tickets = recording_pipeline(send_once=True)
        for days in (0, 13.9, 0.2):
            clock.advance(days * 86_400)
            aws_pipeline.restart()
            assert aws_pipeline(tags("a", "b")) == counts(delivered=2)
            assert tickets == ([0, 1] if days != 0.2 else [0, 1, 0, 1])

    def test_a_receipt_that_cannot_be_stored_at_first_is_stored_later_and_nothing_is_sent_twice(
        self, aws_pipeline, recording_pipeline
    ):
        tickets, faults = (
            recording_pipeline(send_once=True),
            [EndpointConnectionError(endpoint_url="dynamodb")],
        )

        def fail_once(params, **_):
            if faults and "#receipt#" in params["Item"]["pk"]["S"]:
                raise faults.pop()

        aws_pipeline.client("dynamodb").meta.events.register(
            "before-parameter-build.dynamodb.PutItem", fail_once
        )
        aws_pipeline(tags("a", "b"))
        aws_pipeline.restart()
        aws_pipeline(tags("a", "b"))
        assert (tickets, faults) == ([0, 1], [])

    def test_without_receipts_a_rewind_replays_with_the_same_ids(self, project, sqlite_pipeline, destination):
        project.pipeline()
        sqlite_pipeline(tags("a"))
        sqlite_pipeline(tags("a"))
        first, second = (request.headers["webhook-id"] for request in destination.requests)
        assert first == second


class TestProgress:
    @pytest.mark.parametrize("seconds", [30, 10])
    def test_slow_events_stop_in_time_and_the_next_try_repeats_none(
        self, sqlite_pipeline, recording_pipeline, clock, seconds
    ):
        seen, events = recording_pipeline(lambda event: clock.advance(2)), 2 * seconds
        for _ in range(10):
            began, before = clock.now(), len(seen)
            try:
                sqlite_pipeline(tags(*range(events)), seconds)
                break
            except BatchFailedError:
                assert len(seen) - before >= 3
                assert clock.now() - began <= seconds * 0.9
        assert (seen, sqlite_pipeline.parked) == (list(range(events)), [])

    def test_a_failed_batch_that_lambda_cuts_in_two_repeats_nothing(
        self, sqlite_pipeline, recording_pipeline, clock
    ):
        seen, records = recording_pipeline(lambda event: clock.advance(2)), tags(*range(8))
        with pytest.raises(BatchFailedError):
            sqlite_pipeline(records, seconds=15)
        assert 3 < len(seen) < 8
        sqlite_pipeline(records[:2])
        sqlite_pipeline(records[2:])
        assert seen == list(range(8))

    def test_a_batch_that_ends_at_its_first_try_writes_once(self, aws_pipeline, recording_pipeline):
        seen, records, written = recording_pipeline(), tags(*range(6)), []
        aws_pipeline.client("dynamodb").meta.events.register(
            "before-parameter-build.dynamodb.PutItem",
            lambda params, **_: written.append(params["Item"]["pk"]["S"]),
        )
        for at in (0, 2, 4):
            aws_pipeline(records[at : at + 2])
        assert (seen, written.count("alerts#progress")) == (list(range(6)), 3)

    @pytest.mark.parametrize(("restarts", "flushes"), [(False, [2] * 10), (True, [2, 1, 1] * 5)])
    def test_a_batch_that_ended_is_delivered_whole_however_often_it_comes_again(
        self, project, sqlite_pipeline, restarts, flushes
    ):
        held, flushed = [], []

        class Batches:
            def act(self, event):
                held.append(event)

            def flush(self):
                flushed.append(len(held))
                held.clear()

        project.pipeline(action=block(Batches), options={"failure_mode": "THROW"})
        for _ in range(10):
            assert sqlite_pipeline(tags("a", "b")) == counts(delivered=2)
            if restarts:
                sqlite_pipeline.restart()
        # Another process cannot tell that the last try ended, so it takes the events one by one.
        assert flushed == flushes

    def test_progress_from_before_a_topic_was_made_anew_hides_no_record(
        self, sqlite_pipeline, recording_pipeline, clock
    ):
        seen = recording_pipeline(lambda event: clock.advance(2))
        with pytest.raises(BatchFailedError):
            sqlite_pipeline(tags(*range(8)), seconds=10)
        seen.clear()
        sqlite_pipeline([record | {"timestamp": record["timestamp"] + 1000} for record in tags("x", "y")])
        assert seen == [0, 1]

    def test_a_registry_outage_fails_the_batch_and_loses_nothing(
        self, project, sqlite_pipeline, registry, destination, clock
    ):
        project.pipeline()
        registry.respond, began = lambda _: Reply(503), clock.now()
        with pytest.raises(BatchFailedError, match="registry is unavailable"):
            sqlite_pipeline(tags(*range(20)))
        assert 95 < clock.now() - began <= 100
        registry.respond = registry.answer
        assert sqlite_pipeline(tags(*range(20))) == counts(delivered=20)

    def test_a_registry_that_recovers_within_the_invocation_fails_nothing(
        self, project, sqlite_pipeline, registry
    ):
        project.pipeline(filters=only(ECE, {"entityUrn": wire.dataset_urn("a")}))
        registry.respond = lambda request: (
            Reply(503) if len(registry.requests) < 4 else registry.answer(request)
        )
        assert sqlite_pipeline(tags("a", "b")) == counts(delivered=1, filtered=1)

    def test_the_fourth_try_that_ends_nothing_parks_the_batch_undecoded(
        self, project, aws_pipeline, registry, destination
    ):
        project.pipeline()
        registry.respond = lambda _: Reply(503)
        for _ in range(3):
            with pytest.raises(BatchFailedError):
                aws_pipeline(tags("a", "b"))
        assert aws_pipeline(tags("a", "b")) == counts(parked=2)
        aws_pipeline.retry()
        assert len(aws_pipeline.parked) == 2
        registry.respond = registry.answer
        aws_pipeline.retry()
        assert (sorted(offsets(destination.accepted)), aws_pipeline.parked) == ([0, 1], [])

    def test_a_hung_plugin_ends_the_process_after_progress_is_saved(
        self, sqlite_pipeline, recording_pipeline, clock
    ):
        seen = recording_pipeline(lambda event: offset_of(event) == 1 and clock.hang())
        for _ in range(4):
            with pytest.raises(SystemExit):
                sqlite_pipeline(tags("a", "hangs", "c"))
            sqlite_pipeline.restart()
        assert sqlite_pipeline(tags("a", "hangs", "c")) == counts(parked=2)
        assert seen == [0, 1, 1, 1, 1]

    def test_no_plugin_runs_until_the_try_is_counted(self, aws_pipeline, recording_pipeline):
        def unreachable(**_):
            raise EndpointConnectionError(endpoint_url="dynamodb")

        seen = recording_pipeline()
        aws_pipeline.client("dynamodb").meta.events.register("before-call.dynamodb.PutItem", unreachable)
        with pytest.raises(BatchFailedError, match="dynamodb"):
            aws_pipeline(tags("a"))
        assert seen == []


class TestLetters:
    @pytest.mark.parametrize(("status", "queue"), [(503, "parked"), (400, "dead")])
    def test_a_record_too_large_for_sqs_goes_to_the_bucket(
        self, project, aws_pipeline, destination, cli, monkeypatch, status, queue
    ):
        project.pipeline(options={"retry_count": 0})
        event = wire.tag_event("a") | {"parameters": {"description": "x" * 2_000_000}}
        failing(destination, status)
        aws_pipeline(wire.records([wire.platform_value(event)]))
        (letter,) = getattr(aws_pipeline, queue)
        assert ("record" in letter, letter["record_uri"]) == (
            False,
            f"s3://letters/records/alerts/{letter['id']}.json",
        )
        for name, value in aws_pipeline.environment.items():
            monkeypatch.setenv(name, value)
        cli("dlq", "redrive")
        aws_pipeline.retry()
        assert [request.json["event"] for request in destination.accepted] == [event]

    def test_letters_are_sent_within_sqss_limit_for_one_call(self, project, aws_pipeline):
        project.pipeline()
        assert aws_pipeline(wire.records([b"x" * 300_000] * 12)) == counts(dead_lettered=12)
        assert all("record" in letter for letter in aws_pipeline.dead)

    def test_only_the_letters_that_sqs_refused_are_sent_again(self, project, aws_pipeline):
        project.pipeline()
        refused = []

        # The batches are sent side by side, so each request keeps its own refusal in its context.
        def withhold(params, context, **_):
            if len(params["Entries"]) > 1:
                context["refused"] = params["Entries"].pop(1)["Id"]
                refused.append(context["refused"])

        def report(parsed, context, **_):
            if "refused" in context:
                parsed["Failed"] = [{"Id": context["refused"], "Code": "InternalError", "SenderFault": False}]

        events = aws_pipeline.client("sqs").meta.events
        events.register("before-parameter-build.sqs.SendMessageBatch", withhold)
        events.register("after-call.sqs.SendMessageBatch", report)
        assert aws_pipeline(wire.records([b"broken"] * 15)) == counts(dead_lettered=15)
        assert letter_offsets(aws_pipeline.dead) == list(range(15))
        # One of each batch, and then one of those two.
        assert len(refused) == 3

    def test_a_batch_fails_while_its_dead_letter_cannot_be_stored(self, project, aws_pipeline):
        project.pipeline()
        aws_pipeline.s3.delete_bucket(Bucket="letters")
        with pytest.raises(BatchFailedError, match="NoSuchBucket"):
            aws_pipeline(wire.records([b"broken"]))


class TestTheRetryQueue:
    @pytest.fixture(autouse=True)
    def _one_parked(self, project, aws_pipeline, destination):
        project.pipeline()
        destination.respond = lambda _: Reply(503)
        aws_pipeline(tags("a"))

    def test_a_failure_hides_the_same_message_for_longer_each_time(self, aws_pipeline):
        hidden = []
        aws_pipeline.client("sqs").meta.events.register(
            "before-parameter-build.sqs.ChangeMessageVisibilityBatch",
            lambda params, **_: hidden.append(params["Entries"][0]["VisibilityTimeout"]),
        )
        before = [message.id for message in aws_pipeline.messages("retry")]
        for _ in range(8):
            aws_pipeline.retry()
        assert [message.id for message in aws_pipeline.messages("retry")] == before
        assert 15 <= hidden[0] <= 30 <= hidden[1] <= 60 < 450 <= hidden[-1] <= 900

    def test_after_a_day_the_handler_writes_the_dead_letter(self, aws_pipeline):
        aws_pipeline.retry(age=86_000)
        assert aws_pipeline.dead == []
        aws_pipeline.retry(age=86_500)
        assert aws_pipeline.parked == []
        assert [(letter["attempts"], letter["record"]) for letter in aws_pipeline.archive] == [
            (6, tags("a")[0])
        ]

    def test_a_refusal_ends_the_retrying(self, aws_pipeline, destination):
        destination.respond = lambda _: Reply(400)
        aws_pipeline.retry()
        assert (len(aws_pipeline.dead), aws_pipeline.parked) == (1, [])

    def test_a_parked_record_outlives_a_change_of_its_schemas_layout(
        self, aws_pipeline, destination, registry
    ):
        registry.schemas[wire.PLATFORM_EVENT_ID] = layouts.change_log()
        destination.respond = destination.answer
        aws_pipeline.restart()
        aws_pipeline.retry()
        assert [request.json["event"] for request in destination.accepted] == [wire.tag_event("a")]

    def test_a_plugin_that_hangs_on_the_last_try_does_not_keep_the_letter_from_the_archive(
        self, aws_pipeline, recording_pipeline, clock
    ):
        recording_pipeline(lambda event: clock.hang())
        aws_pipeline.restart()
        with pytest.raises(SystemExit):
            aws_pipeline.retry(age=90_000)
        aws_pipeline.retry(age=90_000)
        assert (len(aws_pipeline.archive), aws_pipeline.parked) == (1, [])

    def test_a_stray_message_is_kept_as_a_dead_letter_and_a_newer_format_is_left_alone(
        self, aws_pipeline, destination
    ):
        destination.respond = destination.answer
        for body in ("stray", json.dumps({"version": 3})):
            aws_pipeline.sqs.send_message(QueueUrl=aws_pipeline.retry_url, MessageBody=body)
        aws_pipeline.retry()
        assert aws_pipeline.parked == [{"version": 3}]
        assert [letter["record"]["value"] for letter in aws_pipeline.dead] == ["c3RyYXk="]


def test_logs_are_json_with_the_records_place_and_metrics_come_once_a_batch(
    project, sqlite_pipeline, clock, capsys
):
    project.pipeline()
    sqlite_pipeline(wire.records([b"broken", None], first=7) + tags("a", "b", first=9))
    log, metrics = map(json.loads, capsys.readouterr().out.splitlines())
    assert (
        log.items()
        >= {
            "level": "ERROR",
            "pipeline": "alerts",
            "offset": 7,
            "event_id": sqlite_pipeline.dead[0]["id"],
        }.items()
    )
    assert log["function_request_id"] == "request-1"
    (directive,) = metrics["_aws"]["CloudWatchMetrics"]
    assert (directive["Namespace"], directive["Dimensions"]) == ("Hubwire", [["Stack", "Pipeline"]])
    expected = {"Delivered": 2, "Filtered": 0, "Ignored": 1, "Parked": 0, "DeadLettered": 1, "Stopped": 0}
    expected["EventAge"] = clock.now() - (wire.TIMESTAMP + 7) / 1000
    assert {metric["Name"]: metrics[metric["Name"]][0] for metric in directive["Metrics"]} == pytest.approx(
        expected
    )
