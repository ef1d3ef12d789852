"""A recipe gives the same catalog under Hubwire as under acryl-datahub's own Pipeline and REST sink."""

import json
import subprocess
import sys
import threading

import pytest
import yaml
from datahub.ingestion.run import pipeline as sdk_pipeline

from hubwire.testing.datahub import DataHub
from tests.compat import ingest_plugins
from tests.support.catalog import names_in, rule, tags, urn
from tests.support.sync_schedule import table

ORDERS, STAFF, LATER = urn("raw.orders"), urn("raw.staff"), urn("raw.later")
STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}
PLUGINS = ingest_plugins.__name__


def own(name, **config):
    return rule(f"{PLUGINS}.{name}", **config)


def owner(name):
    return {"owner": f"urn:li:corpuser:{name}", "type": "DATAOWNER"}


def change(entity, aspect, value, change_type="UPSERT"):
    content_type = "application/json-patch+json" if change_type == "PATCH" else "application/json"
    return {
        "entityType": "dataset",
        "entityUrn": entity,
        "changeType": change_type,
        "aspectName": aspect,
        "aspect": {"value": json.dumps(value), "contentType": content_type},
    }


def snapshot(entity, word):
    text = {"type": {"com.linkedin.pegasus2avro.schema.StringType": {}}}
    fields = [{"fieldPath": name, "type": text, "nativeDataType": "text"} for name in ("salary", word)]
    schema = {"schemaName": "s", "platform": "urn:li:dataPlatform:snowflake", "version": 0, "hash": ""}
    schema |= {"platformSchema": {"com.linkedin.pegasus2avro.schema.Schemaless": {}}, "fields": fields}
    aspects = {
        "common.Status": {"removed": False},
        "schema.SchemaMetadata": schema,
        "dataset.DatasetProperties": {"customProperties": {word: "1"}},
        "common.GlobalTags": tags(word, "both"),
        "common.Ownership": {"owners": [owner(word)]},
    }
    listed = [{f"com.linkedin.pegasus2avro.{name}": value} for name, value in aspects.items()]
    kind = "com.linkedin.pegasus2avro.metadata.snapshot.DatasetSnapshot"
    return {"proposedSnapshot": {kind: {"urn": entity, "aspects": listed}}}


def snapshots(word):
    """From `old` to `new`, every aspect changes, one table goes and another comes."""
    entities = (ORDERS, STAFF if word == "old" else LATER)
    return [
        *(snapshot(entity, word) for entity in entities),
        *(change(entity, "domains", {"domains": [f"urn:li:domain:{word}"]}) for entity in entities),
    ]


def proposals(word):
    return [
        change(ORDERS, "globalTags", tags(word, "both")),
        change(ORDERS, "ownership", {"owners": [owner(word)]}),
        change(ORDERS, "datasetProfile", {"timestampMillis": len(word), "rowCount": 1}),
        change(ORDERS, "retention", {"days": 60 if word == "old" else 10}),
    ]


def patches(word):
    operations = {
        "globalTags": (f"/tags/urn:li:tag:{word}", {"tag": f"urn:li:tag:{word}"}),
        "ownership": (f"/owners/urn:li:corpuser:{word}/DATAOWNER", owner(word)),
        "datasetProperties": (f"/customProperties/{word}", "1"),
        "upstreamLineage": (
            f"/upstreams/{urn(word)}",
            {"dataset": urn(word), "type": "COPY", "auditStamp": STAMP},
        ),
    }
    return [
        change(ORDERS, "status", {"removed": False}),
        *(
            change(ORDERS, aspect, [{"op": "add", "path": path, "value": value}], "PATCH")
            for aspect, (path, value) in operations.items()
        ),
    ]


@pytest.fixture(autouse=True)
def no_version_check(monkeypatch):
    """The reference run must not ask PyPI either. The calls are listed, to show that Hubwire makes none."""
    calls = []
    monkeypatch.setattr(sdk_pipeline, "retrieve_version_stats", lambda **_: calls.append(1))
    return calls


@pytest.fixture
def reference(datahub):
    with DataHub(datahub.token) as server:
        server.custom_aspects = datahub.custom_aspects = {"retention"}
        yield server


@pytest.fixture
def recipe_for(project):
    def build(server, records, transformers):
        path = project.write("metadata.json", json.dumps(records))
        stateful = {"enabled": True, "fail_safe_threshold": 100}
        sink = {"server": server.url, "token": server.token, "mode": "SYNC"}
        return {
            "pipeline_name": "warehouse",
            "source": {"type": "file", "config": {"path": str(path), "stateful_ingestion": stateful}},
            "transformers": list(transformers),
            "sink": {"type": "datahub-rest", "config": sink},
        }

    return build


@pytest.fixture
def ingest(recipe_for):
    def run(server, records, transformers=()):
        recipe = recipe_for(server, records, transformers)
        pipeline = sdk_pipeline.Pipeline.create(recipe, report_to=None, no_progress=True)
        pipeline.run()
        pipeline.raise_from_status()

    return run


@pytest.fixture
def hubwire(recipe_for, project, cli):
    def run(server, records, transformers=(), *options, status=0):
        path = project.write(
            "syncs/warehouse.yaml", yaml.safe_dump(recipe_for(server, records, transformers))
        )
        result = cli("sync", "run", path, *(options or ["--json"]))
        assert result.status == status, result.err
        return result

    return run


def comparable(value):
    """Without the differences that docs/syncs.md lists: stamps, the order of entries, and empty lists."""
    if isinstance(value, list):
        return [comparable(member) for member in value]
    if not isinstance(value, dict):
        return value
    parts = {name: comparable(part) for name, part in value.items() if name not in STAMPS}
    return {
        name: sorted(part, key=lambda entry: json.dumps(entry, sort_keys=True)) if name in SETS else part
        for name, part in parts.items()
        if part not in ([], {})
    }


STAMPS = ("auditStamp", "lastModified", "lifecycleLastUpdated")
SETS = ("tags", "terms", "owners", "domains")


def catalog_of(server):
    values = {place: comparable(row.value) for place, row in server.aspects.items()}
    points = {place: series for place, series in server.series.items() if "Checkpoint" not in place[1]}
    return (
        {place: value for place, value in values.items() if value} | points | dict.fromkeys(server.entities)
    )


def checkpoints(server):
    return sum(len(series) for (_, aspect), series in server.series.items() if "Checkpoint" in aspect)


ADDING = [
    rule("simple_add_dataset_tags", tag_urns=["urn:li:tag:rule"]),
    rule("simple_add_dataset_terms", term_urns=["urn:li:glossaryTerm:rule"]),
    # Without `semantics`, Hubwire would keep the dropped table's other properties, as the manual says.
    rule("simple_add_dataset_properties", properties={"rule": "1"}, semantics="OVERWRITE"),
    rule("pattern_add_dataset_schema_tags", tag_pattern={"rules": {"salary": ["urn:li:tag:PII"]}}),
]
PATCHING = [
    rule("simple_add_dataset_tags", tag_urns=["urn:li:tag:rule"], semantics="PATCH"),
    rule("simple_add_dataset_ownership", owner_urns=["urn:li:corpuser:rule"], semantics="PATCH"),
    rule("simple_add_dataset_properties", properties={"rule": "1"}, semantics="PATCH"),
]
RECIPES = {
    "snapshots": (snapshots, []),
    "patches": (patches, []),
    "proposals": (proposals, []),
    "adding": (snapshots, ADDING),
    "patching": (snapshots, PATCHING),
    "no_owners": (snapshots, [rule("simple_remove_dataset_ownership")]),
    "plain": (snapshots, [own("HideSalary")]),
    "renaming": (snapshots, [own("Rename", names=["raw.", "clean."]), ADDING[0]]),
    "legacy_and_single": (snapshots, [own("Legacy"), own("Single")]),
    "multiple_and_generic": (proposals, [own("Multiple"), own("LongerRetention")]),
    "reading_the_graph": (proposals, [own("MergesTags", semantics="PATCH")]),
}


@pytest.mark.parametrize(
    "runners",
    [
        "ingest hubwire",
        *(pytest.param(runners, marks=pytest.mark.slow) for runners in ("hubwire hubwire", "hubwire ingest")),
    ],
)
@pytest.mark.parametrize("name", RECIPES)
def test_the_catalogs_are_equal_at_first_after_a_change_and_after_a_move(
    ingest, hubwire, datahub, reference, name, runners
):
    source, transformers = RECIPES[name]
    for word, runner in zip(("old", "new"), runners.split(), strict=True):
        ingest(reference, source(word), transformers)
        {"ingest": ingest, "hubwire": hubwire}[runner](datahub, source(word), transformers)

        assert catalog_of(datahub) == catalog_of(reference), word
    if runners == "hubwire hubwire":
        assert "changes" not in hubwire(datahub, source("new"), transformers).json


def test_each_base_class_has_its_effect(hubwire, datahub, reference, no_version_check):
    names = ["HideSalary", "Legacy", "Single", "LongerRetention"]
    transformers = [*map(own, names), own("Rename", names=["raw.", "clean."])]
    hubwire(datahub, [*snapshots("old"), proposals("old")[-1]], transformers)

    orders = urn("clean.orders")
    assert [field["fieldPath"] for field in datahub.get(orders, "schemaMetadata")["fields"]] == ["old"]
    assert datahub.get(orders, "browsePaths") == {"paths": ["/legacy"]}
    assert datahub.get(orders, "datasetProperties")["description"] == "warehouse file datahub-rest"
    assert datahub.get(orders, "retention") == {"days": 90}
    assert ORDERS not in datahub.entities
    assert not no_version_check


@pytest.mark.parametrize(
    ("cleanup", "owners"),
    [
        (rule("pattern_cleanup_ownership", pattern_for_cleanup=["XX"]), {"ann"}),
        (rule("simple_remove_dataset_ownership"), set()),
    ],
)
def test_owners_that_ingest_wrote_are_cleaned_up_as_under_ingest(
    ingest, hubwire, datahub, reference, cleanup, owners
):
    records = [change(ORDERS, "ownership", {"owners": [owner("XXann")]})]
    for server, run in ((reference, ingest), (datahub, hubwire)):
        ingest(server, records)
        run(server, records, [cleanup])

    assert names_in(datahub.get(ORDERS, "ownership"), "ownership") == owners
    assert catalog_of(datahub) == catalog_of(reference)


def test_a_dry_run_is_known_to_transformers_and_writes_nothing(hubwire, datahub):
    ingest_plugins.Single.dry_runs.clear()

    result = hubwire(datahub, snapshots("old"), [own("Single"), own("MergesTags", emits=True)], "--dry-run")

    assert set(ingest_plugins.Single.dry_runs) == {True}
    assert ORDERS in result.out
    assert not datahub.proposals


def test_a_removal_that_datahub_refused_is_made_by_the_next_run(hubwire, datahub, monkeypatch):
    hubwire(datahub, snapshots("old"))
    with monkeypatch.context() as refusing:
        refusing.setattr(datahub, "_may", lambda _, entity: entity != STAFF)
        hubwire(datahub, snapshots("new"), status=1)
    assert checkpoints(datahub) == 1

    hubwire(datahub, snapshots("new"))

    assert (datahub.get(STAFF, "status")["removed"], checkpoints(datahub)) == (True, 2)


def test_a_transformer_that_fails_is_named_and_nothing_is_written(hubwire, datahub):
    threads = {thread for thread in threading.enumerate() if thread.name == "hubwire-ingestion"}

    result = hubwire(datahub, snapshots("old"), [own("Fails")], status=1)

    assert "Fails raised ValueError: no such team" in result.err
    assert not datahub.proposals
    for thread in {
        thread for thread in threading.enumerate() if thread.name == "hubwire-ingestion"
    } - threads:
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize("config", [{"semantics": "PATCH"}, {}, {"emits": True}])
def test_a_persons_tag_that_a_transformer_hands_back_does_not_become_the_syncs(hubwire, datahub, cli, config):
    records = proposals("old")[:1]
    datahub.edit(ORDERS, "globalTags", tags("person", "fleeting"))
    ingest_plugins.MergesTags.meanwhile[:] = [lambda: datahub.edit(ORDERS, "globalTags", tags("person"))]

    hubwire(datahub, records, [own("MergesTags", meanwhile=True, **config)])
    assert names_in(datahub.get(ORDERS, "globalTags"), "globalTags") == {"person", "old", "both", "rule"}

    assert cli("sync", "undo", "warehouse", "--apply").status == 0
    assert names_in(datahub.get(ORDERS, "globalTags"), "globalTags") == {"person"}


def test_a_tag_that_a_transformer_emits_itself_stays_off_once_a_person_removes_it(hubwire, datahub):
    transformers = [own("MergesTags", emits=True)]
    hubwire(datahub, proposals("old")[:1], transformers)
    datahub.edit(ORDERS, "globalTags", tags("old", "both"))

    hubwire(datahub, proposals("old")[:1], transformers)

    assert names_in(datahub.get(ORDERS, "globalTags"), "globalTags") == {"old", "both"}


def test_transformers_see_the_tags_and_owners_that_a_source_patches_in(hubwire, datahub):
    transformers = [rule("simple_remove_dataset_ownership"), own("Multiple")]

    hubwire(datahub, patches("old"), transformers)

    assert datahub.get(ORDERS, "subTypes") == {"typeNames": ["old"]}
    assert not names_in(datahub.get(ORDERS, "ownership"), "ownership")


@pytest.mark.parametrize("transformers", [[], [own("Multiple")]], ids=["alone", "with a transformer"])
def test_what_a_source_patches_in_stays_off_once_a_person_removes_it(hubwire, datahub, transformers):
    revive = change(ORDERS, "status", [{"op": "add", "path": "/removed", "value": False}], "PATCH")
    records = [*patches("old")[1:], revive]
    hubwire(datahub, records, transformers)
    assert [names_in(datahub.get(ORDERS, name), name) for name in ("globalTags", "ownership")] == [
        {"old"}
    ] * 2
    edits = {"globalTags": tags("mine"), "ownership": {"owners": []}, "status": {"removed": True}}
    for aspect, value in edits.items():
        datahub.edit(ORDERS, aspect, value)

    hubwire(datahub, records, transformers)

    assert {aspect: datahub.get(ORDERS, aspect) for aspect in edits} == edits


def test_a_built_in_sources_dropped_table_is_removed_under_its_rewritten_urn(cli, recipe, rawtree, datahub):
    rawtree.add("demo", "kept", {"id": "UInt64"})
    path = recipe(
        {"transformers": [own("Rename", names=["demo.", "clean."])]}, stateful_ingestion={"enabled": True}
    )
    assert cli("sync", "run", path).status == 0
    del rawtree.databases["demo"]["orders"]

    assert cli("sync", "run", path).status == 0

    renamed = [table(name).replace("demo.", "clean.") for name in ("orders", "events")]
    assert [datahub.get(entity, "status")["removed"] for entity in renamed] == [True, False]
    assert table("orders") not in datahub.entities


@pytest.mark.slow
def test_a_built_in_source_without_transformers_does_not_import_the_sdk(recipe, datahub):
    program = (
        "import sys; sys.modules['datahub'] = None; from hubwire.cli.main import main; main(sys.argv[1:])"
    )

    subprocess.run([sys.executable, "-c", program, "sync", "run", recipe()], check=True)

    assert datahub.get(table("orders"), "schemaMetadata")
