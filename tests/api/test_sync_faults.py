"""What the sync API refuses, counts and says, so that a console can show it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hubwire
from hubwire.api.bodies import SOURCES
from hubwire.config.saved_sync import _REWORDINGS
from hubwire.testing.servers import Reply
from tests.support.sync_api import fields_of, merged
from tests.support.sync_schedule import published


def lake(gravitino):
    gravitino.put("table", "lake.hive.db.t")
    return {"type": "gravitino", "url": gravitino.url, "token": gravitino.token, "metalakes": ["lake"]}


def test_a_sync_with_a_revoked_key_stays_failed_while_its_retry_is_queued(sync_api, rawtree):
    sync_api.create()
    rawtree.key = "another"
    sync_api.work()
    sync_api.clock.advance(200)

    assert sync_api.tick()["queued"] == 1
    assert sync_api.status["state"] == "failed"
    assert "Check the API key." in sync_api.status["last_failure"]["message"]
    assert sync_api("POST", "/syncs/raw/runs").json["status"]["state"] == "queued"


@pytest.mark.parametrize(
    ("kind", "changes", "field"),
    [
        ("rawtree", {"source.databases": []}, "source.databases"),
        ("rawtree", {"source.tables.mode": "specific"}, "source.tables.names"),
        ("gravitino", {"source.tables.mode": "specific"}, "source.tables.names"),
        ("gravitino", {"source.tables.mode": "patterns"}, "source.tables.include"),
    ],
)
def test_a_selection_of_nothing_is_neither_enabled_nor_resumed(sync_api, gravitino, kind, changes, field):
    if kind == "gravitino":
        sync_api.body["source"] = lake(gravitino)
    assert list(fields_of(sync_api.create(changes))) == [field]
    assert sync_api.create(changes | {"enabled": False}).status == 201
    assert list(fields_of(sync_api("POST", "/syncs/raw/resume"))) == [field]
    assert sync_api.status["state"] == "paused"


@pytest.mark.parametrize("kind", ["rawtree", "gravitino"])
def test_a_paused_run_counts_what_it_published(sync_api, rawtree, gravitino, datahub, monkeypatch, kind):
    monkeypatch.setattr("hubwire.integrations.rawtree.source.RawTreeSource.writers", 1)
    for number in range(150):
        rawtree.add("demo", f"t{number}", {"id": "UInt8"})
        gravitino.put("table", f"lake.hive.db.t{number}")
    sync_api.create({"source": lake(gravitino)} if kind == "gravitino" else {})

    def pause_at_first_write(request):
        if "ingestProposal" in request.path:
            sync_api("POST", "/syncs/raw/pause")
        return datahub.answer(request)

    datahub.respond = pause_at_first_write
    sync_api.work()

    (run,) = sync_api("GET", "/syncs/raw/runs").json["runs"]
    in_datahub = sum(aspect == "datasetProperties" for _, aspect in datahub.aspects)
    assert (run["result"], run["counts"].get("tables", 0)) == ("stopped", in_datahub)


def test_dropped_tables_are_counted_until_they_are_removed_within_the_cap(sync_api, rawtree, datahub):
    sync_api.create()
    sync_api.work()
    del rawtree.databases["demo"]["events"]
    assert sync_api.after(3600)["last_success"]["counts"]["dropped"] == 1

    sync_api.edit({"source.remove_dropped": {"enabled": True, "fail_safe_threshold": 10}})
    assert "raise the most removals in one run." in sync_api.work()["last_failure"]["message"]
    assert published(datahub) == {"demo.orders", "demo.events"}

    sync_api.edit({"source.remove_dropped": {"enabled": True}})
    assert "dropped" not in sync_api.work()["last_success"]["counts"]
    assert published(datahub) == {"demo.orders"}


def test_a_preview_searches_and_looks_up_beyond_its_limit(sync_api, monkeypatch):
    monkeypatch.setattr("hubwire.api.probes.MAX_PREVIEW", 1)
    source = sync_api.body["source"] | {"tables": {"mode": "specific", "names": ["demo.orders", "demo.old"]}}
    orders = {"database": "demo", "table": "orders", "included": True}

    first = sync_api("POST", "/previews", {"source": source, "look_up": ["demo.orders", "demo.no"]}).json
    preview = sync_api("POST", "/previews", {"source": source, "search": "ORD"}).json

    assert (first["matching"], first["looked_up"], first["missing"]) == (2, [orders], ["demo.old"])
    assert (preview["matching"], preview["tables"], preview["excluded"]) == (1, [orders], 1)


@pytest.mark.parametrize(
    ("kind", "changes", "setting"),
    [
        ("rawtree", {"source.token": "wrong"}, "source.token"),
        ("rawtree", {"destination.token": "wrong"}, "destination.token"),
        ("rawtree", {"source.cluster": "other"}, "source.cluster"),
        ("rawtree", {"source.databases": ["other"]}, "source.databases"),
        ("rawtree", {"source.databases": ["cluster is not ready"]}, "source.databases"),
        (
            "rawtree",
            {"source.samples.columns": {"other.t": ["id"]}, "source.databases": ["demo"]},
            "source.samples",
        ),
        ("gravitino", {"source.token": "wrong"}, "source.token"),
        ("gravitino", {"source.username": "someone"}, "source.username"),
        ("gravitino", {"source.metalakes": ["other"]}, "source.metalakes"),
        ("gravitino", {"source.catalogs": ["other"]}, "source.catalogs"),
    ],
)
def test_a_refusal_names_its_field_and_no_recipes_setting(sync_api, gravitino, kind, changes, setting):
    if kind == "gravitino":
        sync_api.body["source"] = lake(gravitino)
    (problem,) = sync_api.create(changes).json["fields"]
    assert problem["setting"] == setting
    assert not re.search("`|api_key|oauth2", problem["message"])


@pytest.mark.parametrize("kind", ["rawtree", "gravitino"])
def test_a_test_and_a_preview_blame_the_address_of_another_server(sync_api, rawtree, gravitino, kind):
    source = lake(gravitino) if kind == "gravitino" else sync_api.body["source"]
    rawtree.respond = gravitino.respond = lambda request: Reply(200, b"<html>")

    check = sync_api("POST", "/connection-tests", {"source": source}).json["source"]
    (problem,) = sync_api("POST", "/previews", {"source": source}).json["fields"]

    assert check["setting"] == problem["setting"] == "source.url"
    assert check["message"].endswith("Is the address right?")


def test_every_reworded_phrase_is_still_in_a_message():
    package = Path(hubwire.__file__).parent
    paths = [
        *package.glob("integrations/*/*.py"),
        *package.glob("jobs/sync/*.py"),
        package / "integrations/tables.py",
    ]
    code = "".join(path.read_text() for path in paths if path.name != "api.py")
    phrases = [*_REWORDINGS, *(phrase for source in SOURCES.values() for phrase in source.rewordings)]
    assert [phrase for phrase in phrases if phrase not in code] == []


def test_requests_that_overlap_each_get_their_own_answer(sync_api, rawtree):
    arrived, go_on = threading.Event(), threading.Event()
    rawtree.respond = lambda request: arrived.set() or (go_on.wait(20) and rawtree.answer(request))
    sync_api("GET", "/me")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(sync_api, "POST", "/previews", {"source": sync_api.body["source"]})
        assert arrived.wait(20)
        assert sync_api("GET", "/me", who="member").json["role"] == "member"
        go_on.set()
        assert slow.result().json["included"] == 2


def test_an_issuer_that_is_down_is_named_without_its_address(sync_api, provider):
    provider.respond = lambda _: Reply(200, b"<html>")
    for answer in (sync_api("GET", "/sign-in"), sync_api("GET", "/me")):
        assert (answer.status, "sign-in service" in answer.text, provider.url in answer.text) == (
            503,
            True,
            False,
        )


def test_a_saved_sync_runs_at_once_and_then_by_its_cron(sync_api):
    created = sync_api.create({"cron": "@daily", "timezone": "asia/tokyo"}).json
    assert (created["cron"], created["timezone"], created["every_seconds"]) == (
        "0 0 * * *",
        "Asia/Tokyo",
        None,
    )
    status = sync_api.work()
    assert (status["state"], status["next_run_at"][10:]) == ("succeeded", "T15:00:00Z")
    assert sync_api.edit().status == 200
    assert sync_api.edit({"cron": None, "timezone": None}).json["every_seconds"] == 3600


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"cron": "61 * * * *", "timezone": "UTC"}, "cron"),
        ({"cron": "@daily", "timezone": "Berlin"}, "timezone"),
        ({"timezone": "UTC"}, "timezone"),
        ({"cron": "@daily", "every": "1h"}, "every"),
    ],
)
def test_a_bad_schedule_is_named(sync_api, changes, field):
    assert list(fields_of(sync_api("POST", "/syncs", merged(sync_api.body, changes)))) == [field]
