"""The writer and its record, against lost replies, refusals and DynamoDB's limits."""

from hashlib import sha256

import pytest

from hubwire.catalog.ledger import Ledger
from hubwire.catalog.record import AspectRecord, Layer, Line, OwnershipRecord
from hubwire.catalog.wants import Author, Goal
from hubwire.catalog.writer import CatalogWriter, WriteOptions
from hubwire.clients.aws import Aws
from hubwire.clients.datahub import DataHubClient
from hubwire.config.datahub import DataHubSettings
from hubwire.core.aspects import Proposal
from hubwire.core.errors import PermanentError, TransientError
from hubwire.handlers.environment import Environment
from hubwire.stores.aws import aws_stores
from hubwire.stores.local import Database
from hubwire.testing.datahub import DataHub
from hubwire.testing.servers import Reply
from tests.support.aws_pipeline import create_stores

RULE, SYNC = Author.pipeline("rule"), Author.sync("nightly", "hive")


def urn(name):
    return f"urn:li:dataset:(urn:li:dataPlatform:hive,{name},PROD)"


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


def tag_names(datahub, name):
    return {entry["tag"].split(":")[-1] for entry in (datahub.get(urn(name), "globalTags") or tags())["tags"]}


def gives(name, *names):
    facts = {("tags", entry["tag"]): entry for entry in tags(*names)["tags"]}
    return lambda _: [Goal(urn(name), "globalTags", facts)]


def writer_for(datahub, state, author, address=None, **options):
    client = DataHubClient(
        DataHubSettings(server=address or datahub.url, token=datahub.token), lambda path: path
    )
    ledger = Ledger(state, client.identity(), author, options.get("dry_run", False))
    return CatalogWriter(client, ledger, f"hubwire-{author.name}", WriteOptions(**options))


@pytest.fixture
def state(clock):
    return Database(None, clock).stores("rule").state


def interrupt(writer, plan, error, *, written):
    real = writer.datahub.write

    def write(*arguments):
        if written:
            real(*arguments)
        raise error("The reply was lost.")

    writer.datahub.write = write
    with pytest.raises(error):
        writer.settle(plan)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TransientError])
def test_a_write_without_a_reply_is_undone(datahub, state, error):
    interrupt(writer_for(datahub, state, RULE), gives("a", "PII"), error, written=True)
    writer = writer_for(datahub, state, RULE, mode="undo")
    assert tag_names(datahub, "a") == {"PII"}

    writer.undo(list(writer.ledger.entities()))

    assert tag_names(datahub, "a") == set()


def test_a_removal_after_a_write_without_a_reply_holds(datahub, state):
    interrupt(writer_for(datahub, state, RULE), gives("a", "PII"), KeyboardInterrupt, written=True)
    datahub.edit(urn("a"), "globalTags", tags())

    writer_for(datahub, state, SYNC).publish([Proposal(urn("a"), "globalTags", tags("PII", "Raw"))])

    assert tag_names(datahub, "a") == {"Raw"}


def test_a_person_s_tag_is_not_taken_for_a_write_that_never_left(datahub, state):
    interrupt(writer_for(datahub, state, RULE), gives("a", "PII"), KeyboardInterrupt, written=False)
    datahub.edit(urn("a"), "globalTags", tags("PII"))

    writer_for(datahub, state, RULE, mode="undo").undo([urn("a")])

    assert tag_names(datahub, "a") == {"PII"}


@pytest.mark.parametrize(
    ("written", "edits", "after_retry", "after_undo"),
    [
        (False, ["Mine", "Mine Too"], "Mine Too PII", "Mine Too"),
        (False, ["PII", "PII Mine"], "PII Mine", "PII Mine"),
        (False, ["Mine", "PII Mine"], "PII Mine", "PII Mine"),
        (True, ["PII Mine", "PII Mine Too"], "PII Mine Too", "Mine Too"),
        (True, ["Mine"], "Mine", "Mine"),
        (True, ["PII", "Mine"], "Mine", "Mine"),
    ],
)
def test_an_overtaken_write_is_settled_from_datahub_s_history(
    datahub, state, written, edits, after_retry, after_undo
):
    interrupt(writer_for(datahub, state, SYNC), gives("a", "PII"), KeyboardInterrupt, written=written)
    for names in edits:
        datahub.edit(urn("a"), "globalTags", tags(*names.split()))

    writer_for(datahub, state, SYNC).settle(gives("a", "PII"))
    assert tag_names(datahub, "a") == set(after_retry.split())

    writer_for(datahub, state, SYNC, mode="undo").undo([urn("a")])
    assert tag_names(datahub, "a") == set(after_undo.split())


def test_a_person_s_removal_is_not_taken_for_an_overtaken_one_of_ours(datahub, state):
    def takes_back(_):
        return [Goal(urn("a"), "globalTags", {}, complete=True)]

    writer_for(datahub, state, SYNC).settle(gives("a", "PII"))
    interrupt(writer_for(datahub, state, SYNC), takes_back, KeyboardInterrupt, written=False)
    datahub.edit(urn("a"), "globalTags", tags("PII", "Mine"))
    datahub.edit(urn("a"), "globalTags", tags("Mine"))

    writer_for(datahub, state, SYNC).settle(gives("a", "PII"))

    assert tag_names(datahub, "a") == {"Mine"}


def test_without_history_an_overtaken_write_counts_as_made(datahub, state):
    datahub.max_versions = 1
    interrupt(writer_for(datahub, state, SYNC), gives("a", "PII"), KeyboardInterrupt, written=False)
    datahub.edit(urn("a"), "globalTags", tags("Mine"))
    datahub.edit(urn("a"), "globalTags", tags("Mine", "Too"))

    writer_for(datahub, state, SYNC).settle(gives("a", "PII"))

    assert tag_names(datahub, "a") == {"Mine", "Too"}


def test_a_record_follows_its_datahub_and_not_the_address(datahub, state):
    writer_for(datahub, state, RULE).settle(gives("a", "PII"))
    datahub.edit(urn("a"), "globalTags", tags())

    writer_for(datahub, state, RULE, datahub.url.replace("127.0.0.1", "localhost")).settle(gives("a", "PII"))
    with DataHub() as other:
        writer_for(other, state, RULE).settle(gives("a", "PII"))

        assert (tag_names(datahub, "a"), tag_names(other, "a")) == (set(), {"PII"})


@pytest.mark.parametrize("platform", ["readable", "deleted", "forbidden"])
def test_a_record_that_is_kept_under_the_address_is_warned_of_once(datahub, state, platform, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "hubwire.clients.datahub.log.warning", lambda text, *parts: warnings.append(text % parts)
    )
    if platform == "deleted":
        datahub.built_in.clear()
    if platform == "forbidden":
        datahub.respond = lambda request: (
            Reply(403) if "/dataPlatform/" in request.path else datahub.answer(request)
        )

    client = writer_for(datahub, state, RULE).datahub

    falls_back = platform != "readable"
    assert (client.identity() == datahub.url) == falls_back
    expected = f"Cannot read urn:li:dataPlatform:external at {datahub.url}"
    assert [text.partition(",")[0] for text in warnings] == [expected] * falls_back


def test_each_of_many_puts_has_its_own_condition(state):
    for name in ("taken", "stale", "current"):
        state.put(("p", name), {"old": True}, 0, 60)
    overs = {"new": 0, "taken": 0, "stale": 2, "current": 1, "missing": 1}

    stored = state.put_many([(("p", name), {"old": False}, over) for name, over in overs.items()])

    assert stored == [True, False, False, True, False]
    items = state.get_many([("p", name) for name in overs])
    assert {name: (item.value["old"], item.revision) for (_, name), item in items.items()} == {
        "new": (False, 1),
        "taken": (True, 1),
        "stale": (True, 1),
        "current": (False, 2),
    }


def test_a_key_that_dynamodb_refuses_is_no_outage(aws, clock):
    state = aws_stores(Aws(), clock, **Environment(create_stores()).aws_stores).state

    assert state.get_many([("p", "twice")] * 2) == {}
    with pytest.raises(PermanentError, match="DynamoDB refused"):
        state.get(("p", ""))


def test_a_refused_entity_spares_the_rest(datahub, state, violations):
    proposals = [Proposal(urn("a"), "subTypes", {}), Proposal(urn("b"), "globalTags", tags("PII"))]

    assert list(writer_for(datahub, state, SYNC).publish(proposals)) == [urn("a")]
    assert tag_names(datahub, "b") == {"PII"}
    violations.clear()


def test_edits_and_removals_follow_a_rename(datahub, state):
    writer = writer_for(datahub, state, SYNC)
    writer.publish([Proposal(urn("old"), "globalTags", tags("Kept", "Removed"))])
    datahub.edit(urn("old"), "globalTags", tags("Kept", "Added"))
    renamed = Proposal(urn("new"), "globalTags", tags("Kept", "Removed"))

    writer.settle(lambda view: [*view.moved(urn("old"), urn("new")), renamed])
    assert tag_names(datahub, "new") == {"Kept", "Added"}

    writer_for(datahub, state, SYNC, mode="undo").undo([urn("new")])
    assert tag_names(datahub, "new") == {"Added"}


def test_a_record_of_any_size_fits_dynamodb(aws, clock):
    state = aws_stores(Aws(), clock, **Environment(create_stores()).aws_stores).state
    ledger = Ledger(state, "http://datahub", RULE)
    names = (sha256(bytes(str(number), "ascii")).hexdigest() for number in range(20_000))
    lines = {("fields", name, "description"): Line((Layer(RULE.name, "Personal."),)) for name in names}

    (first,) = ledger.save([OwnershipRecord(urn("wide"), {"schemaMetadata": AspectRecord(lines)})])
    assert len(first.parts) > 1
    assert ledger.read([urn("wide")]) == {urn("wide"): first}

    ledger.save([first._replace(aspects={})])
    assert [value for shard in "0123456789abcdef" for value in state.values(ledger._part_key(shard)[0])] == []


def test_an_item_that_dynamodb_can_never_take_is_no_outage(aws, clock):
    state = aws_stores(Aws(), clock, **Environment(create_stores()).aws_stores).state
    with pytest.raises(PermanentError, match="DynamoDB refused"):
        state.put(("k" * 3000, "item"), {}, 0, None)
