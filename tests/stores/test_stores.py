"""One suite for both forms of each store."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hubwire.clients.aws import Aws
from hubwire.core.failed_record import NewerFormatError
from hubwire.handlers.environment import Environment
from hubwire.stores.aws import aws_stores
from hubwire.stores.base import StateItem, read, update
from hubwire.stores.local import Database
from tests.support.aws_pipeline import create_stores

KEY = ("pipeline#x", "y")


@pytest.fixture(params=["local", "aws"])
def stores(request, tmp_path, clock):
    if request.param == "local":
        return Database(tmp_path, clock).stores("pipeline")
    request.getfixturevalue("aws")
    return aws_stores(Aws(), clock, **Environment(create_stores()).aws_stores)


def test_a_write_over_a_stale_revision_is_refused(stores):
    assert [stores.state.put(KEY, {"n": n}, over, None) for n, over in enumerate([1, 0, 0, 1, 1])] == [
        False,
        True,
        False,
        True,
        False,
    ]
    assert stores.state.get(KEY) == StateItem({"n": 3}, 2)


def test_of_many_writes_only_the_stale_ones_are_refused(stores):
    first, second, absent = (("pipeline#x", name) for name in "abc")
    assert stores.state.put_many([(first, {"n": 1}, 0), (second, {"n": 1}, 0)]) == [True, True]

    stored = stores.state.put_many([(first, {"n": 2}, 0), (second, {"n": 2}, 1), (absent, {"n": 2}, 1)])

    assert stored == [False, True, False]
    assert stores.state.get_many([first, second, absent]) == {first: ({"n": 1}, 1), second: ({"n": 2}, 2)}


def test_only_progress_is_written_without_waiting_for_the_disk(tmp_path, clock):
    database, statements = Database(tmp_path, clock), []
    state = database.stores("pipeline").state
    state.get(KEY)
    database._connection.set_trace_callback(statements.append)
    for _ in range(2):
        update(state, KEY, lambda _: {"a": 1})
        assert not [statement for statement in statements if "synchronous" in statement]
    for _ in range(2):
        update(state, ("pipeline#progress", "topic#0"), lambda _: {"a": 1})
        assert database.run("PRAGMA synchronous") == [(2,)], "FULL, for the letter that may come next"
    assert statements.count("PRAGMA synchronous = NORMAL") == 2


def test_an_update_that_gives_none_writes_nothing(stores):
    stored = update(stores.state, KEY, lambda _: {"a": 1})
    assert update(stores.state, KEY, lambda _: None) == stores.state.get(KEY) == stored


def test_an_update_from_a_stale_read_loses_no_other_writers_change(stores):
    stale = update(stores.state, KEY, lambda value: {"a": 1})
    update(stores.state, KEY, lambda value: value | {"b": 2})
    assert update(stores.state, KEY, lambda value: value | {"c": 3}, known=stale).value == {
        "a": 1,
        "b": 2,
        "c": 3,
        "version": 1,
    }


def test_an_expired_item_reads_as_empty_and_can_be_written_again(stores, clock):
    update(stores.state, KEY, lambda value: {"old": True}, lifetime=60)
    clock.advance(61)
    assert update(stores.state, KEY, dict).value == {"version": 1}


def test_state_of_a_later_release_is_refused(stores):
    stores.state.put(KEY, {"version": 2}, 0, None)
    with pytest.raises(NewerFormatError):
        read(stores.state, KEY)


def test_a_message_is_hidden_while_it_is_worked_on_and_gone_once_deleted(stores):
    assert stores.retry.send(["now"]) == stores.retry.send(["later"], delay=600) == {}
    (first,) = stores.retry.receive(600)
    assert (first.body, first.archived, stores.retry.depth(), stores.dead.depth()) == ("now", False, 2, 0)
    assert stores.retry.receive(600) == []
    stores.retry.hide_many({first.receipt: 0})
    (second,) = stores.retry.receive(600)
    assert (second.id, second.receive_count) == (first.id, 2)
    stores.retry.delete_many([second.receipt])
    assert stores.retry.depth() == 1


def test_blobs_are_listed_by_a_literal_prefix(stores):
    for key in ("a_b/2", "a_b/1", "axb/1", "A_B/1"):
        stores.blobs.put(key, key.encode())
    stores.blobs.delete("a_b/2")
    assert (list(stores.blobs.keys("a_b/")), stores.blobs.get("a_b/1"), stores.blobs.get("a_b/2")) == (
        ["a_b/1"],
        b"a_b/1",
        None,
    )


def test_several_connections_share_the_local_store_without_losing_a_write(tmp_path, clock):
    def count(_):
        state = Database(tmp_path, clock).stores("pipeline").state
        for _ in range(10):
            update(state, KEY, lambda value: {"n": value.get("n", 0) + 1})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert Database(tmp_path, clock).stores("pipeline").state.get(KEY).value["n"] == 40


def test_two_connections_can_create_the_local_store_at_once(tmp_path, clock):
    together = threading.Barrier(2)

    def create(folder):
        together.wait()
        return Database(folder, clock).run("SELECT count(*) FROM state")

    with ThreadPoolExecutor(2) as pool:
        for number in range(30):
            assert list(pool.map(create, [tmp_path / str(number)] * 2)) == [[(0,)]] * 2


def test_a_local_store_of_a_later_release_is_left_alone(project, cli):
    (project.root / ".hubwire").mkdir()
    sqlite3.connect(".hubwire/hubwire.db").execute("PRAGMA user_version = 3")
    result = cli("dlq", "list")
    assert (result.status, result.err) == (
        1,
        ".hubwire/hubwire.db has format 3, and this Hubwire reads 2. Upgrade Hubwire.\n",
    )
