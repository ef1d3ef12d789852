"""What needs attention, as the overview and `hubwire status` both tell it."""

from collections import Counter
from types import SimpleNamespace

import pytest

from hubwire.clients.mappings import Mapping
from hubwire.core.deadline import Clock
from hubwire.core.errors import PipelineStoppedError
from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Failure
from hubwire.core.record import file_record, record_id
from hubwire.jobs.poll_state import PollStates
from hubwire.jobs.state import EndedRun
from hubwire.jobs.sync.state import SyncStores
from hubwire.ops.attention import assess_pipeline
from hubwire.ops.status import OperatedPipeline
from hubwire.stores.failures import FailureStore
from hubwire.stores.local import LocalBlobs, LocalQueue, LocalState
from hubwire.testing.servers import Reply
from tests.support.on_call import LocalApi
from tests.support.project import tags


@pytest.fixture
def api(project):
    return LocalApi(project, Clock())


@pytest.fixture
def attention(api, cli):
    """Each name with its health and its concerns' summaries, once the command and the API agree on them."""

    def essence(listed):
        return [
            (entry["name"], entry["health"], [(c["summary"], c["detail"]) for c in entry["concerns"]])
            for entry in listed
        ]

    def read():
        listed = essence(api.get("/overview")["attention"])
        assert essence(cli("status", "--attention", "--json").json) == listed
        return [(name, health, *(summary for summary, _ in concerns)) for name, health, concerns in listed]

    return read


def ended(result, message=None):
    return EndedRun(id="1", started_at=1, ended_at=2, manual=False, counts={}, result=result, message=message)


def assign(**fields):
    return lambda state: [setattr(state, name, value) for name, value in fields.items()]


def test_pipelines_are_listed_worst_first_with_their_reasons(
    project, api, attention, cli, local_handler, destination
):
    for name in ("healthy", "letters", "parked", "paused", "polls", "scans", "late"):
        project.pipeline(name=name)
    project.pipeline(name="off", enabled=False)
    project.pipeline(name="typo", options={"retry_cuont": 1})
    project.pipeline(name="without_secrets", action={"type": "webhook", "config": {"url": "${UNSET}"}})
    project.write("pipelines/unreadable.yaml", "name: [")
    project.pipeline(options={"failure_mode": "THROW"})
    destination.respond = lambda _: Reply(400)
    with pytest.raises(PipelineStoppedError):
        local_handler()(tags("a"))
    destination.respond = lambda _: Reply(503)
    for name in ("parked", "paused"):
        local_handler(HUBWIRE_PIPELINE=name)(tags("a"))
    cli("pause", "paused")
    api.dead_letters("ab", pipeline="letters")
    polls = PollStates(api.stores().state)
    polls.change("polls", assign(history=[ended("failed", "answered 403")]))
    polls.change("scans", assign(history=[ended("failed", "answered 403")], overdue_at=2**40))
    polls.change("late", assign(history=[ended("succeeded")], overdue_at=3))

    assert attention() == [
        ("alerts", "failing", "Stopped, and waiting to be resumed"),
        ("typo", "failing", "Its file is invalid"),
        ("unreadable", "failing", "Its file is invalid"),
        ("late", "failing", "A scan is overdue"),
        ("scans", "failing", "Its last scan failed"),
        ("polls", "failing", "Its last poll failed"),
        ("letters", "failing", "2 dead letters"),
        ("parked", "failing", "1 parked event"),
        ("paused", "paused", "Paused", "1 parked event"),
        ("off", "disabled", "Disabled in its file"),
    ]
    shown = {
        pipeline["name"]: (pipeline["state"], pipeline["health"])
        for pipeline in api.get("/pipelines")["pipelines"]
    }
    assert shown == {row["pipeline"]: (row["state"], row["health"]) for row in cli("status", "--json").json}
    assert (shown["healthy"], shown["without_secrets"]) == (("ready", "ok"),) * 2
    assert "Did you mean retry_count?" in cli("status", "typo").out
    assert cli("status", "letters").out.splitlines()[1].split()[:2] == ["letters", "failing"]
    assert "answered 503" in cli("status", "parked").out


def test_a_file_that_is_fixed_needs_no_more_attention(project, attention, cli):
    project.pipeline(options={"retry_cuont": 1})
    assert attention() == [("alerts", "failing", "Its file is invalid")]
    project.pipeline()
    assert (attention(), cli("status", "--attention").out) == ([], "Nothing needs attention.\n")


@pytest.mark.parametrize(
    ("state", "top", "expected"),
    [
        ({}, {}, None),
        ({"failing": True, "last_failure": ended("failed", "401")}, {}, ("failing", "Its last run failed")),
        ({"since": 1}, {}, ("failing", "A run is overdue")),
        ({"paused": True, "since": 1}, {}, ("paused", "Paused")),
        ({}, {"enabled": False}, ("disabled", "Disabled in its file")),
        ({}, {"every": "often"}, ("failing", "Its file is invalid")),
    ],
)
def test_a_sync_needs_attention(api, recipe, attention, state, top, expected):
    recipe(top)
    stores = api.stores()
    SyncStores(stores.state, stores.retry, stores.blobs).change("raw", assign(**state))
    assert attention() == ([("raw", *expected)] if expected else [])


def test_a_mapping_that_is_off_is_a_fault_only_if_nobody_paused_the_pipeline(api):
    mapping = Mapping("1", "events", "Disabled", "USER_INITIATED", "")
    function = SimpleNamespace(mappings=lambda: [mapping], lag=lambda: None)
    target = OperatedPipeline("alerts", api.stores(), function)
    (concern,) = assess_pipeline(target.status()).concerns
    assert (concern.kind, "events is Disabled" in concern.detail) == ("impaired", True)
    target.control.pause(1)
    assert [concern.kind for concern in assess_pipeline(target.status()).concerns] == ["paused"]


def test_a_stacks_overview_costs_the_same_calls_for_few_letters_and_many(api, monkeypatch):
    calls, keys = Counter(), LocalBlobs.keys

    def counting(store, name, method):
        def call(*arguments, **options):
            calls[f"{store.__name__}.{name}"] += 1
            return method(*arguments, **options)

        monkeypatch.setattr(store, name, call)

    def listed(blobs, prefix):
        for number, key in enumerate(keys(blobs, prefix)):
            calls["pages of keys"] += number % 1000 == 0
            yield key

    monkeypatch.setattr(LocalBlobs, "keys", listed)
    for store, name in [(LocalBlobs, "get"), (LocalState, "get"), (LocalQueue, "receive")]:
        counting(store, name, getattr(store, name))
    target, failure, costs = OperatedPipeline("alerts", api.stores()), Failure("action", "Error", "no"), []
    for offsets in (range(50), range(50, 4000)):
        records = (file_record("events", offset, b"x") for offset in offsets)
        letters = (FailedRecord("alerts", record_id(record), failure, 1, record) for record in records)
        list(FailureStore("alerts", target.stores).dead_letter(letters))
        calls.clear()
        estimate = target.status(may_estimate=True).dead_letters
        costs.append(dict(calls))
    assert costs == [{"pages of keys": 1, "LocalState.get": 2}] * 2
    assert (estimate.estimated, 3600 <= estimate.number <= 4400) == (True, True)
    assert api.get("/overview")["attention"][0]["concerns"][0]["summary"] == "4,000 dead letters"
    assert calls["LocalBlobs.get"] == calls["LocalQueue.receive"] == 0
