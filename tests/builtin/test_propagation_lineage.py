"""Propagation when lineage changes, to charts and dashboards, through jobs, and across spellings."""

import pytest

from hubwire.testing.datahub import graph
from hubwire.testing.datahub.store import Store
from tests.support.catalog import STAMP, STRING, add_tags, column_urn, names_in, rule, tags, urn

JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),load)"
CHART = "urn:li:chart:(looker,sales)"
DASHBOARD = "urn:li:dashboard:(looker,weekly)"
ALL_TYPES = ["dataset", "dataJob", "chart", "dashboard"]
INFO = {"title": "t", "description": "", "lastModified": {"created": STAMP, "lastModified": STAMP}}


@pytest.fixture
def freeze_index(datahub, monkeypatch):
    """Call it, and the graph index stays as it is at that moment."""
    related = graph.related

    def freeze():
        snapshot = Store()
        snapshot.aspects = dict(datahub.aspects)
        monkeypatch.setattr(graph, "related", lambda _, *question: related(snapshot, *question))

    return freeze


def holders(catalog, names="abcd", **where):
    return "".join(name for name in names if catalog.names(name, **where))


def tagged(catalog):
    others = (JOB, CHART, DASHBOARD)
    return [entity for entity in others if names_in(catalog.datahub.get(entity, "globalTags"), "globalTags")]


def stop_reading(catalog, name):
    catalog.add(name, upstreamLineage={"upstreams": []})


def column_lineage(upstream, downstream):
    return {
        "upstreamType": "FIELD_SET",
        "upstreams": [column_urn(*upstream.split("."))],
        "downstreamType": "FIELD",
        "downstreams": [column_urn(*downstream.split("."))],
    }


def run_job(catalog, reads, writes, *columns):
    value = {"inputDatasets": list(map(urn, reads)), "outputDatasets": list(map(urn, writes))}
    catalog.datahub.edit(JOB, "dataJobInputOutput", value | {"fineGrainedLineages": list(columns)})


def draw(catalog, reads):
    catalog.datahub.edit(CHART, "chartInfo", INFO | {"inputs": [{"string": urn(name)} for name in reads]})
    catalog.datahub.edit(DASHBOARD, "dashboardInfo", INFO | {"chartEdges": [{"destinationUrn": CHART}]})


@pytest.fixture
def tables(catalog):
    for name in "abcd":
        catalog.add(name, columns=["id"])
    return catalog


@pytest.mark.parametrize("version", ["v0.14.1", "v1.6.0"])
@pytest.mark.parametrize("lags", [False, True])
@pytest.mark.parametrize("column", [None, "id"])
def test_a_copy_arrives_with_an_edge_and_goes_with_it(
    tables, catalog_pipeline, freeze_index, column, lags, version
):
    tables.datahub.version = version
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    tables.add("c", reads=["b"], columns=["id"])
    tables.tag("a", "PII", column)
    tables.settle(handler)
    for reads, expected in ((["a"], "abc"), (["d"], "a"), (["a", "d"], "abc")):
        if lags:
            freeze_index()
        tables.add("b", reads=reads, columns=["id"])
        tables.settle(handler)

        assert holders(tables, column=column) == expected


def test_by_default_a_change_of_lineage_copies_nothing(tables, catalog_pipeline):
    handler = catalog_pipeline("tag_propagation")
    tables.tag("a", "PII")
    tables.settle(handler)
    tables.add("b", reads=["a"])
    tables.settle(handler)

    assert holders(tables) == "a"


def test_a_later_tag_follows_the_lineage_that_the_index_does_not_show_yet(
    tables, catalog_pipeline, freeze_index
):
    tables.add("d", reads=["a"])
    freeze_index()
    for name, upstream in ("ba", "cb"):
        tables.add(name, reads=[upstream])
    stop_reading(tables, "d")
    tables.settle(catalog_pipeline("tag_propagation", follow_lineage_changes=True))
    tables.tag("a", "PII")

    tables.settle(catalog_pipeline("tag_propagation", follow_lineage_changes=True))

    assert holders(tables) == "abc"


def test_a_tag_follows_lineage_that_changed_days_ago(tables, catalog_pipeline, clock):
    """The note of the change has expired by then, and a store may not have deleted it yet."""
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    tables.add("b", reads=["a"])
    tables.settle(handler)
    clock.advance(2 * 86_400)
    tables.tag("a", "PII")

    tables.settle(handler)

    assert holders(tables) == "ab"


def test_a_late_change_log_does_not_bring_back_an_edge(tables, catalog_pipeline):
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    tables.tag("a", "PII")
    tables.settle(handler)
    tables.add("b", reads=["a"])
    late = tables.events()
    tables.datahub.edit(urn("b"), "upstreamLineage", None)
    tables.settle(handler)

    handler(tables.records(late))

    assert holders(tables) == "a"


def test_a_change_of_lineage_keeps_peoples_edits_and_other_upstreams_copies(tables, catalog_pipeline):
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    for name in "ab":
        tables.tag(name, "PII")
    for name in "bcd":
        tables.add(name, reads=["a"])
    tables.settle(handler)
    tables.tag("d", "PII", on=False)
    stop_reading(tables, "b")
    for name in "cd":
        tables.add(name, reads=["b"])
    tables.settle(handler)

    assert holders(tables) == "abc"


def test_a_new_edge_copies_only_the_tags_that_the_settings_and_filters_choose(tables, catalog_pipeline):
    filters = [rule("match", **{"not": {"where": {"modifier": "urn:li:tag:PII_local"}}})]
    handler = catalog_pipeline(
        "tag_propagation", blocks={"filters": filters}, follow_lineage_changes=True, tag_prefixes=["PII"]
    )
    tables.add("a", globalTags=tags("PII", "PII_local", "Gold"))
    tables.settle(handler)
    tables.add("b", reads=["a"])
    tables.settle(handler)

    assert tables.names("b") == {"PII"}


def test_lineage_that_is_ingested_again_unchanged_is_filtered_out(tables, catalog_pipeline):
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    tables.add("b", reads=["a"])
    tables.settle(handler)
    tables.add("b", reads=["a"])

    assert handler(tables.records(tables.events()))["filtered"] == 1


def test_a_second_upstream_ends_a_descriptions_copies_both_ways(tables, catalog_pipeline, freeze_index):
    handler = catalog_pipeline("doc_propagation", follow_lineage_changes=True)
    tables.describe("b", "Text.", "id")
    tables.add("c", reads=["b"], columns=["id"])
    tables.settle(handler)
    freeze_index()
    for name, reads, expected in (("b", "a", "ac"), ("b", "ad", "c"), ("c", "bd", ""), ("c", "b", "c")):
        tables.add(name, reads=reads, columns=["id"])
        tables.settle(handler)

        assert "".join(name for name in "abcd" if tables.copied_text(name, "id")) == expected


@pytest.mark.parametrize(
    ("settings", "datasets", "others"),
    [
        ({}, "a", []),
        ({"entity_types": ["dataset", "dataJob"]}, "ab", [JOB]),
        ({"entity_types": ALL_TYPES}, "ab", [JOB, CHART, DASHBOARD]),
    ],
)
def test_a_tag_reaches_the_types_that_the_file_asks_for(tables, catalog_pipeline, settings, datasets, others):
    handler = catalog_pipeline("tag_propagation", **settings)
    run_job(tables, "a", "b")
    draw(tables, "b")
    for on, expected in ((True, (datasets, others)), (False, ("", []))):
        tables.tag("a", "PII", on=on)
        tables.settle(handler)

        assert (holders(tables), tagged(tables)) == expected


def test_changes_of_jobs_and_charts_are_followed_while_the_index_lags(tables, catalog_pipeline, freeze_index):
    handler = catalog_pipeline("tag_propagation", entity_types=ALL_TYPES, follow_lineage_changes=True)
    tables.tag("a", "PII")
    tables.settle(handler)
    steps = [
        (lambda: run_job(tables, "a", "b"), "ab", [JOB]),
        (lambda: draw(tables, "b"), "ab", [JOB, CHART, DASHBOARD]),
        (lambda: run_job(tables, "a", "c"), "ac", [JOB]),
        (lambda: run_job(tables, "d", "c"), "a", []),
    ]
    for change, datasets, others in steps:
        freeze_index()
        change()
        tables.settle(handler)

        assert (holders(tables), tagged(tables)) == (datasets, others)


def test_a_jobs_column_lineage_is_followed_as_it_changes(tables, catalog_pipeline, freeze_index):
    handler = catalog_pipeline("tag_propagation", follow_lineage_changes=True)
    tables.tag("a", "PII", "id")
    tables.settle(handler)
    for columns, expected in (([column_lineage("a.id", "b.id")], "ab"), ([], "a")):
        freeze_index()
        run_job(tables, "a", "b", *columns)
        tables.settle(handler)

        assert holders(tables, column="id") == expected


def test_a_chart_has_the_tag_of_a_column_for_as_long_as_it_shows_it(tables, catalog_pipeline):
    handler = catalog_pipeline("tag_propagation", entity_types=ALL_TYPES, follow_lineage_changes=True)
    tables.tag("a", "PII", "id")
    draw(tables, "a")
    field = {"schemaFieldUrn": column_urn("a", "id"), "schemaField": {"fieldPath": "id", **STRING}}
    for fields, expected in (([], []), ([field], [CHART, DASHBOARD]), ([], [])):
        tables.datahub.edit(CHART, "inputFields", {"fields": fields})
        tables.settle(handler)

        assert tagged(tables) == expected


def test_a_description_reaches_a_chart_that_has_none(tables, catalog_pipeline):
    draw(tables, "a")
    tables.datahub.edit(DASHBOARD, "editableDashboardProperties", {"description": "Mine."})
    tables.describe("a", "Text.")

    tables.settle(catalog_pipeline("doc_propagation", entity_types=ALL_TYPES, datasets_enabled=True))

    assert tables.datahub.get(CHART, "documentation")["documentations"][0]["documentation"] == "Text."
    assert not tables.datahub.get(DASHBOARD, "documentation")


def test_backfill_and_undo_cover_every_listed_type(tables, catalog_pipeline, cli):
    catalog_pipeline("tag_propagation", entity_types=ALL_TYPES)
    run_job(tables, "a", "b")
    draw(tables, "b")
    tables.datahub.edit(JOB, "globalTags", tags("PII"))

    assert [cli("backfill", "alerts", "--apply", "--json").json["changes"] for _ in range(2)] == [3, 0]
    assert (holders(tables), tagged(tables)) == ("b", [JOB, CHART, DASHBOARD])
    assert cli("undo", "alerts", "--apply").status == 0
    assert (holders(tables), tagged(tables)) == ("", [JOB])


@pytest.mark.parametrize(
    ("settings", "blocks", "message"),
    [
        ({"entity_types": ["chart"]}, {}, "must include dataset"),
        (
            {"follow_lineage_changes": True},
            {"filter": {"event_type": "EntityChangeEvent_v1"}},
            "follow_lineage_changes: has no effect",
        ),
    ],
)
def test_validate_names_a_setting_that_cannot_work(project, catalog, cli, settings, blocks, message):
    project.pipeline(action=rule("tag_propagation", **settings), datahub=catalog.block, **blocks)

    result = cli("validate")

    assert message in result.out + result.err


@pytest.mark.parametrize(
    ("lineage", "columns", "expected"),
    [
        (("a.EMAIL", "b.email"), ["email"], {"email"}),
        (("a.eMail", "b.EMAIL"), ["email"], {"email"}),
        (("a.email", "b.EMAIL"), ["email", "Email"], set()),
        (("a.email", "b.Email"), ["email", "Email"], {"Email"}),
    ],
)
def test_a_column_in_another_case_is_copied_to_if_only_one_fits(
    catalog, catalog_pipeline, lineage, columns, expected
):
    handler = catalog_pipeline("tag_propagation")
    upstreams = [{"dataset": urn("a"), "type": "TRANSFORMED"}]
    catalog.add("a", columns=["email"])
    value = {"upstreams": upstreams, "fineGrainedLineages": [column_lineage(*lineage)]}
    catalog.add("b", columns=columns, upstreamLineage=value)
    for on in (True, False):
        catalog.tag("a", "PII", "email", on=on)
        catalog.settle(handler)

        copies = {name for name in ("email", "Email", "EMAIL") if catalog.names("b", column=name)}
        assert copies == (expected if on else set())


def test_a_siblings_column_in_another_case_gets_a_copy(catalog, catalog_pipeline):
    catalog.add("a", columns=["email"])
    catalog.add("b", columns=["EMAIL"])
    catalog.pair("a", "b")
    catalog.tag("a", "PII", "email")

    catalog.settle(catalog_pipeline("tag_propagation"))

    assert catalog.names("b", column="EMAIL") == {"PII"}


def test_a_tag_that_a_rule_gives_is_an_origin_even_where_a_copy_came_first(
    tables, catalog_pipeline, rules_pipeline, cli
):
    handler = catalog_pipeline("tag_propagation")
    for name, upstream in ("ba", "cb"):
        tables.add(name, reads=[upstream])
    tables.tag("a", "PII")
    tables.settle(handler)
    rules_pipeline(add_tags("PII"), name="rule", blocks={"filters": [rule("match", name={"glob": "*b"})]})
    assert cli("backfill", "rule", "--apply").status == 0
    tables.tag("a", "PII", on=False)
    tables.settle(handler)
    assert holders(tables) == "bc"

    assert cli("undo", "rule", "--apply").status == 0
    tables.settle(handler)
    assert holders(tables) == ""
