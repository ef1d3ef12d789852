"""Dead letters are found and counted without reading the others. Cost is counted in calls to the stores."""

import json
import threading
from collections import Counter

import pytest

from hubwire.core.errors import UnavailableError
from hubwire.core.failed_record import FailedRecord, iso_time
from hubwire.core.outcome import Failure
from hubwire.core.record import record_id
from hubwire.ops.dead_letters import DeadLetters
from hubwire.ops.letter_search import LetterSearch, Search
from hubwire.stores.archive import cause_of
from hubwire.stores.failures import FailureStore
from hubwire.stores.local import Database, LocalBlobs, LocalQueue
from hubwire.testing import wire
from hubwire.testing.servers import Reply
from tests.support.project import tags

START = 1_767_225_600


def letter(offset, message="POST /hook answered 404: gone", later=0):
    record = {"topic": "events", "partition": 0, "offset": offset, "value": "eA=="}
    failure = Failure("action", "PermanentError", message)
    return FailedRecord("alerts", record_id(record), failure, START + offset + later, record)


@pytest.fixture
def failure_store(project, clock):
    project.pipeline()
    database = Database(project.root / ".hubwire", clock)
    database.run("PRAGMA synchronous = OFF")
    return FailureStore("alerts", database.stores("alerts"))


@pytest.fixture
def calls(monkeypatch):
    counted = Counter()

    def count(store, name):
        method = getattr(store, name)

        def call(*arguments, **options):
            counted[f"{store.__name__}.{name}"] += 1
            return method(*arguments, **options)

        monkeypatch.setattr(store, name, call)

    for name in ("get", "put", "keys", "delete"):
        count(LocalBlobs, name)
    for name in ("send", "receive", "hide_many", "delete_many"):
        count(LocalQueue, name)
    return counted


def counts(cli, failure_store):
    """By `status`, the API's page, `dlq causes` and `dlq list`."""
    return {
        cli("status", "--json").json[0]["dead_letters"],
        LetterSearch(DeadLetters(failure_store, None, max_messages=200), lambda: True).find(Search()).total,
        sum(cause["letters"] for cause in cli("dlq", "causes", "--json").json),
        len(cli("dlq", "list", "--json").json),
    }


def store_in_format_1(failure_store, letters):
    for old in letters:
        body = json.dumps(old.to_dict())
        key = f"dead-letters/alerts/{iso_time(old.failed_at).replace(':', '')}-{old.id}.json"
        failure_store.stores.blobs.put(key, body.encode())
        failure_store.stores.dead.send([body], archived=True)


@pytest.mark.parametrize("command", ["show", "redrive"])
def test_one_letter_costs_the_same_among_few_and_many(failure_store, cli, calls, command):
    costs = []
    for offsets in (range(50), range(50, 1500)):
        list(failure_store.dead_letter(map(letter, offsets)))
        calls.clear()
        assert cli("dlq", command, letter(offsets[-1]).id[:10]).status == 0
        costs.append(dict(calls))
    assert costs[0] == costs[1]


def test_a_page_reads_only_its_letters(failure_store, calls):
    list(failure_store.dead_letter(map(letter, range(300))))
    calls.clear()
    search = LetterSearch(DeadLetters(failure_store, None), lambda: True)
    matches = search.find(Search())
    letters, total = search.page(matches, 100, 5), matches.total
    assert ([letter.record["offset"] for letter in letters], total) == ([100, 101, 102, 103, 104], 300)
    assert calls == {"LocalBlobs.keys": 1, "LocalBlobs.get": 5}


def test_causes_are_counted_from_one_letter_each_and_can_be_redriven(failure_store, cli, calls):
    list(
        failure_store.dead_letter(
            letter(n, f"POST /hook answered {400 if n < 7 else 404}: no {n}") for n in range(30)
        )
    )
    calls.clear()
    causes = cli("dlq", "causes", "--json").json
    assert ([cause["letters"] for cause in causes], calls["LocalBlobs.get"]) == ([23, 7], 2)
    assert cli("dlq", "causes").out.splitlines()[2].split()[:2] == [causes[1]["cause"], "7"]
    assert cli("dlq", "redrive", "--cause", causes[1]["cause"]).out == "7 letters redriven.\n"
    assert counts(cli, failure_store) == {23}


def test_an_assets_letters_are_found_without_reading_the_others(
    project, local_handler, destination, cli, calls
):
    project.pipeline()
    destination.respond = lambda _: Reply(400)
    local_handler()(tags("a", "b", "c"))
    calls.clear()
    (letter,) = cli("dlq", "list", "--json", "--asset", wire.dataset_urn("b")).json
    assert (letter["place"].endswith("@1"), calls["LocalBlobs.get"]) == (True, 1)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("urn:li:tag:a is unknown", "urn:li:tag:b is unknown", True),
        ("no key 'a' at byte 12", "no key 'b' at byte 345", True),
        ("answered 404: a", "answered 403: a", False),
        ("is unknown", "is too long", False),
    ],
)
def test_a_cause_ignores_what_varies_between_records(first, second, same):
    assert (cause_of(letter(0, first).failure) == cause_of(letter(0, second).failure)) is same


def test_there_is_one_count_and_the_queue_empties_with_the_last_letter(failure_store, cli):
    list(failure_store.dead_letter([*map(letter, range(250)), letter(3, "again", later=1)]))
    assert counts(cli, failure_store) == {250}
    for offset in (249, 248):
        cli("dlq", "redrive", letter(offset).id)
    assert counts(cli, failure_store) == {248}
    cli("dlq", "drop", *(letter(offset).id for offset in range(248)))
    assert (failure_store.stores.dead.depth(), counts(cli, failure_store)) == (0, {0})


def test_a_letter_that_sqs_moved_is_found_by_id_and_counted(failure_store, cli):
    failure_store.stores.dead.send([json.dumps(letter(0).to_dict())])
    assert cli("dlq", "show", letter(0).id, "--json").json["id"] == letter(0).id
    failure_store.stores.dead.send([json.dumps(letter(1).to_dict())])
    assert (counts(cli, failure_store), failure_store.stores.dead.depth()) == ({2}, 2)


@pytest.mark.parametrize("write", ["put", "delete"])
def test_letters_of_format_1_are_found_before_during_and_after_their_move(
    failure_store, cli, monkeypatch, write
):
    store_in_format_1(failure_store, map(letter, range(4)))
    assert cli("dlq", "redrive", letter(3).id).status == 0

    def fail(*_):
        raise UnavailableError("The store is down.")

    with monkeypatch.context() as patch:
        patch.setattr(LocalBlobs, write, fail)
        assert cli("dlq", "list").status == 1
    assert cli("dlq", "show", letter(1).id, "--json").json["id"] == letter(1).id
    assert (counts(cli, failure_store), failure_store.stores.dead.depth()) == ({3}, 3)
    assert list(failure_store.stores.blobs.keys("dead-letters/")) == sorted(
        f"dead-letters/alerts/v2/{letter(n).id}/2026-01-01T00000{n}.000Z-{cause_of(letter(n).failure)}.json"
        for n in range(3)
    )


def test_keys_of_a_later_release_are_refused(failure_store, cli):
    failure_store.stores.blobs.put("dead-letters/alerts/v3/a", b"{}")
    assert "Upgrade Hubwire" in cli("dlq", "list").err


def test_letters_are_stored_side_by_side_and_a_failed_call_costs_only_its_own(failure_store, monkeypatch):
    together, send = threading.Barrier(4, timeout=10), LocalQueue.send

    def send_together(queue, bodies, **options):
        together.wait()
        if letter(10).id in bodies[0]:
            raise UnavailableError("The queue is down.")
        return send(queue, bodies, **options)

    monkeypatch.setattr(LocalQueue, "send", send_together)
    storing = FailureStore("alerts", failure_store.stores._replace(concurrency=4)).dead_letter(
        map(letter, range(40))
    )
    assert [next(storing).record["offset"] for _ in range(30)] == [*range(10), *range(20, 40)]
    with pytest.raises(UnavailableError):
        next(storing)


def test_letters_of_a_pipeline_whose_file_is_gone_are_listed(failure_store, project, clock, cli):
    for name in ("gone", "removed"):
        list(
            FailureStore(name, Database(project.root / ".hubwire", clock).stores(name)).dead_letter(
                [letter(0)]
            )
        )
    listed = {status["pipeline"]: status["dead_letters"] for status in cli("status", "--json").json}
    assert listed == {"alerts": 0, "gone": 1, "removed": 1}
