"""People's edits to what the Gravitino mirror writes: across renames, drops, an upgrade and an undo."""

import json
from pathlib import Path

import pytest

from hubwire.testing import wire
from tests.integrations.test_gravitino import mirrored  # noqa: F401
from tests.support.catalog import names_in, tags
from tests.support.gravitino_mirror import urn

# ruff: noqa: F811

ORDERS = "lake.hive.s.orders"
MAPPED = {"mapped": {"eu": {"platform": "hive"}}}
INGESTED = wire.dataset_urn("s.orders", "hive")
by_either = pytest.mark.parametrize("by", ["action", "sync"])


def swap_tag(datahub, entity, removed, added):
    kept = [tag for tag in datahub.get(entity, "globalTags")["tags"] if not tag["tag"].endswith(removed)]
    datahub.edit(entity, "globalTags", {"tags": kept + tags(added)["tags"]})


def tags_of(datahub, entity):
    return names_in(datahub.get(entity, "globalTags"), "globalTags")


def properties_of(datahub, entity):
    properties = datahub.get(entity, "datasetProperties")
    custom = {key: value for key, value in properties["customProperties"].items() if key != "hubwire.mirror"}
    return properties.get("description"), custom


@pytest.mark.parametrize("sync_first", [False, True], ids=["event first", "sync first"])
@pytest.mark.parametrize(
    ("kind", "old", "new", "moved"),
    [
        ("fileset", "lake.files.raw.clicks", "lake.files.raw.taps", "lake.files.raw.taps"),
        ("schema", "lake.files.raw", "lake.files.landing", "lake.files.landing.clicks"),
        ("catalog", "lake.files", "lake.store", "lake.store.raw.clicks"),
    ],
)
def test_edits_follow_a_rename_whose_event_lacks_the_new_name(
    mirrored, gravitino, datahub, kind, old, new, moved, sync_first
):
    def editable(kind, name):
        aspect = "editableDatasetProperties" if kind == "fileset" else "editableContainerProperties"
        return mirrored.shown[kind, name][0], aspect

    for name in ("clicks", "lookalike"):
        gravitino.put("fileset", f"lake.files.raw.{name}", tags=["Gold", "Unwanted"])
    mirrored.start()
    mirrored.follow()
    swap_tag(datahub, urn("lake.files.raw.clicks"), "Unwanted", "Mine")
    datahub.edit(*editable(kind, old), {"description": "Mine."})

    gravitino.rename(kind, old, new)
    if sync_first:
        mirrored.sync()
    mirrored.follow()
    mirrored.sync()

    assert datahub.get(*editable(kind, new)) == {"description": "Mine."}
    assert mirrored.members(moved, "globalTags") == {"Gold", "Mine"}
    assert mirrored.members(moved.rpartition(".")[0] + ".lookalike", "globalTags") == {"Gold", "Unwanted"}


def test_edits_do_not_go_to_a_lookalike_that_was_made_after_a_drop(mirrored, gravitino, datahub):
    gravitino.put("fileset", "lake.files.raw.clicks", tags=["Gold"])
    mirrored.start()
    mirrored.follow()
    swap_tag(datahub, urn("lake.files.raw.clicks"), "Gold", "Mine")

    gravitino.put("fileset", "lake.files.raw.clicks")
    gravitino.drop("fileset", "lake.files.raw.clicks")
    gravitino.put("fileset", "lake.files.raw.other", tags=["Gold"])
    mirrored.follow()

    assert mirrored.members("lake.files.raw.other", "globalTags") == {"Gold"}


@pytest.mark.parametrize("hidden", [True, False])
@pytest.mark.parametrize(
    ("rest", "sees_drop", "by"),
    [
        (False, "action", "action"),
        (False, "action", "sync"),
        (True, "sync", "action"),
        (True, "nobody", "sync"),
    ],
)
def test_a_table_that_is_made_again_returns_unless_a_person_hid_it(
    mirrored, gravitino, datahub, rest, hidden, sees_drop, by
):
    steps = {"action": mirrored.follow, "sync": mirrored.sync, "nobody": mirrored.take}
    gravitino.put("table", ORDERS)
    mirrored.start(rest)
    mirrored.follow()
    if hidden:
        datahub.edit(urn(ORDERS), "status", {"removed": True})

    gravitino.drop("table", ORDERS)
    steps[sees_drop]()
    gravitino.put("table", ORDERS)
    steps[by]()

    assert datahub.get(urn(ORDERS), "status") == {"removed": hidden}


@by_either
def test_edits_from_before_the_record_hold_and_the_mirrors_values_stay_its_own(
    mirrored, gravitino, datahub, by
):
    """The file is what a sync of release 02bc3f4 left in DataHub, with notes of format 1."""
    for entity, aspect, value in json.loads(Path(__file__).with_name("gravitino_mirror_v1.json").read_text()):
        datahub.edit(entity, aspect, value)
    for entity in (urn(ORDERS), INGESTED):
        swap_tag(datahub, entity, "Unwanted", "Mine")
        datahub.edit(entity, "ownership", datahub.get(entity, "ownership") | {"owners": []})
        properties = datahub.get(entity, "datasetProperties")
        custom = properties["customProperties"] | {"team": "a"}
        datahub.edit(entity, "datasetProperties", properties | {"customProperties": custom})
    datahub.edit(urn(ORDERS), "status", {"removed": True})
    mirrored.start(**MAPPED)

    for comment in (None, "New."):
        for name in (ORDERS, "lake.hive.s.dropped", "lake.eu.s.orders"):
            state = {"properties": {"format": "avro"}, "owner": "ann", "tags": ["Gold", "New", "Unwanted"]}
            gravitino.put("table", name, comment=comment, **state)
        mirrored.follow() if by == "action" else mirrored.sync(**MAPPED)

        for entity, stored_format in ((urn(ORDERS), "avro"), (INGESTED, "theirs")):
            assert tags_of(datahub, entity) == {"Gold", "Mine", "New"}
            assert datahub.get(entity, "ownership")["owners"] == []
            assert properties_of(datahub, entity) == (comment, {"format": stored_format, "team": "a"})
        assert mirrored.tables == {"s.dropped"}
    note = json.loads(mirrored.shown["table", "lake.hive.s.dropped"][1]["customProperties"]["hubwire.mirror"])
    assert note.keys() == {"version", "kind", "names", "created", "digests"}


@pytest.mark.parametrize("first", ["dropped", "renamed", "altered without url"])
def test_a_removal_from_before_the_record_survives_a_first_write_that_has_no_tags(
    mirrored, gravitino, datahub, first
):
    for entity, aspect, value in json.loads(Path(__file__).with_name("gravitino_mirror_v1.json").read_text()):
        datahub.edit(entity, aspect, value)
    swap_tag(datahub, urn(ORDERS), "Unwanted", "Mine")
    gravitino.put("table", ORDERS, tags=["Gold", "Unwanted"])
    mirrored.take()
    mirrored.start(rest=False)
    name = "lake.hive.s.paid" if first == "renamed" else ORDERS

    if first == "dropped":
        gravitino.drop("table", ORDERS)
    elif first == "renamed":
        gravitino.rename("table", ORDERS, name)
    gravitino.put("table", name, tags=["Gold", "Unwanted"])
    mirrored.follow()
    mirrored.sync()

    assert mirrored.members(name, "globalTags") == {"Gold", "Mine"}


@pytest.mark.parametrize("command", [("sync", "undo", "raw"), ("undo", "alerts")], ids=["sync", "pipeline"])
def test_undo_takes_back_what_action_and_sync_wrote_and_leaves_peoples_values(
    mirrored, gravitino, datahub, cli, command
):
    datahub.edit(INGESTED, "datasetProperties", {"description": "Theirs."})
    gravitino.put("table", "lake.eu.s.orders", tags=["Gold"], owner="ann", properties={"format": "orc"})
    mirrored.sync(**MAPPED)
    mirrored.take()
    mirrored.start(**MAPPED)
    gravitino.put("table", ORDERS, tags=["Gold"], owner="ann")
    mirrored.follow()
    for entity in (urn(ORDERS), INGESTED):
        swap_tag(datahub, entity, "nothing", "Mine")

    result = cli(*command, "--apply")

    assert result.status == 0, result.err
    for entity in (urn(ORDERS), INGESTED):
        assert (tags_of(datahub, entity), datahub.get(entity, "ownership")["owners"]) == ({"Mine"}, [])
    assert (properties_of(datahub, INGESTED), datahub.get(INGESTED, "status")) == (("Theirs.", {}), None)
    assert datahub.get(urn(ORDERS), "status") == {"removed": True}

    assert cli("sync", "resume", "raw").status == 0
    mirrored.sync(**MAPPED)
    assert (mirrored.tables, tags_of(datahub, urn(ORDERS))) == ({"s.orders"}, {"Gold", "Mine"})


def test_undo_leaves_a_mirror_of_another_name(mirrored, gravitino, cli):
    gravitino.put("table", ORDERS)
    mirrored.sync()
    mirrored.take()
    mirrored.start(mirror_name="other")
    gravitino.put("table", "sea.hive.s.t")
    mirrored.follow()

    assert cli("undo", "alerts", "--apply").status == 0
    assert mirrored.tables == {"s.orders"}


def test_an_undo_that_lacks_a_secret_does_not_pause_the_sync(mirrored, gravitino, cli, monkeypatch):
    gravitino.put("table", ORDERS)
    monkeypatch.setenv("GRAVITINO_TOKEN", gravitino.token)
    mirrored.sync(token="${GRAVITINO_TOKEN}")
    monkeypatch.delenv("GRAVITINO_TOKEN")

    result = cli("sync", "undo", "raw", "--apply")

    assert (result.status, "GRAVITINO_TOKEN" in result.err) == (2, True), result.err
    assert [sync["state"] for sync in cli("sync", "status", "raw", "--json").json] == ["succeeded"]
