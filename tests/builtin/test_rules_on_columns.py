"""Live rules that tag columns, while the schema is ingested again and again."""

import cProfile

import pytest

from tests.support.catalog import EDITS, rule, schema, tags, urn

OLD_PLACE = {"column_aspect": "schemaMetadata"}
SEMANTICS = [{}, {"semantics": "PATCH"}, {"semantics": "OVERWRITE"}]


def tag_columns(pattern="email", **settings):
    tag_pattern = {"rules": {pattern: ["urn:li:tag:PII"]}}
    return rule("pattern_add_dataset_schema_tags", tag_pattern=tag_pattern, **settings)


def ingest(catalog, *columns):
    catalog.datahub.edit(urn("a"), "schemaMetadata", schema(*columns), "ingestion-2")


def tags_in_schema(catalog):
    fields = catalog.get("a", "schemaMetadata")["fields"]
    return [entry["tag"] for field in fields for entry in field.get("globalTags", {}).get("tags", [])]


def columns(number):
    return [f"column_{index}" for index in range(number)]


@pytest.mark.parametrize("settings", SEMANTICS)
def test_nothing_changes_after_the_first_night(catalog, rules_pipeline, catalog_pipeline, settings):
    term_pattern = {"rules": {"email": ["urn:li:glossaryTerm:Mail"]}}
    terms = rule("pattern_add_dataset_schema_terms", term_pattern=term_pattern, **settings)
    handlers = rules_pipeline(tag_columns(**settings), terms), catalog_pipeline("tag_propagation", "spread")
    catalog.add("a", columns=["id", "email"])
    catalog.add("b", reads=["a"], columns=["email"])
    catalog.settle(*handlers)
    assert (catalog.names("a", column="email"), catalog.names("a", "glossaryTerms", "email")) == (
        {"PII"},
        {"Mail"},
    )
    catalog.datahub.proposals.clear()

    ingest(catalog, "id", "email")
    assert catalog.events() == []
    catalog.describe("a", "Another event.")
    catalog.settle(*handlers)

    assert catalog.datahub.proposals == []


def test_a_persons_edits_of_columns_stand_and_undo_leaves_them(catalog, rules_pipeline, cli):
    catalog.add("a", columns=["email", "email_2", "email_3"])
    catalog.tag("a", "PII", "email_3")
    catalog.describe("a", "Mine.", "email")
    catalog.settle(handler := rules_pipeline(tag_columns()))

    catalog.tag("a", "PII", "email_2", on=False)
    ingest(catalog, "email", "email_2", "email_3", "new")
    catalog.settle(handler)
    assert [catalog.names("a", column=name) for name in ("email", "email_2")] == [{"PII"}, set()]

    assert cli("undo", "alerts", "--apply", "--json").json["changes"] == 1
    assert [catalog.names("a", column=name) for name in ("email", "email_3")] == [set(), {"PII"}]
    assert "Mine." in [info.get("description") for info in catalog.get("a", EDITS)["editableSchemaFieldInfo"]]


def test_a_columns_tag_goes_and_returns_with_the_column(catalog, rules_pipeline):
    catalog.add("a", columns=["id", "email"])
    catalog.settle(handler := rules_pipeline(tag_columns()))

    for names, expected in ((["id"], set()), (["id", "email"], {"PII"})):
        ingest(catalog, *names)
        catalog.settle(handler)
        assert catalog.names("a", column="email") == expected


def test_a_later_rule_sees_a_columns_tag_unless_a_person_removed_it(catalog, rules_pipeline):
    catalog.add("a", columns=["email"])
    catalog.settle(handler := rules_pipeline(tag_columns(), rule("tags_to_term", tags=["PII"])))
    assert catalog.names("a", "glossaryTerms") == {"PII"}

    catalog.tag("a", "PII", "email", on=False)
    catalog.settle(handler)

    assert catalog.names("a", "glossaryTerms") == set()


def test_a_tag_that_the_source_gives_is_not_repeated(catalog, rules_pipeline):
    tagged = schema("email")
    tagged["fields"][0]["globalTags"] = tags("PII")
    catalog.add("a", schemaMetadata=tagged)

    catalog.settle(rules_pipeline(tag_columns()))

    assert catalog.datahub.proposals == []


@pytest.mark.parametrize("settings", SEMANTICS)
def test_tags_in_the_old_place_move_when_the_table_is_next_seen(catalog, rules_pipeline, cli, settings):
    catalog.add("a", columns=["email"])
    catalog.settle(rules_pipeline(tag_columns(**settings), **OLD_PLACE))
    assert (tags_in_schema(catalog), catalog.get("a", EDITS)) == (["urn:li:tag:PII"], None)

    catalog.describe("a", "Another event.")
    catalog.settle(rules_pipeline(tag_columns(**settings)))
    assert (tags_in_schema(catalog), catalog.names("a", column="email")) == ([], {"PII"})

    cli("undo", "alerts", "--apply")
    assert (tags_in_schema(catalog), catalog.names("a", column="email")) == ([], set())


def test_what_was_undone_in_the_old_place_waits_for_a_backfill(catalog, rules_pipeline, cli):
    catalog.add("a", columns=["email"])
    catalog.settle(rules_pipeline(tag_columns(), **OLD_PLACE))
    cli("undo", "alerts", "--apply")

    catalog.describe("a", "Another event.")
    catalog.settle(rules_pipeline(tag_columns()))
    assert catalog.names("a", column="email") == set()

    cli("backfill", "alerts", "--apply")
    catalog.settle(rules_pipeline(tag_columns()))
    assert catalog.names("a", column="email") == {"PII"}


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_table_of_20_000_columns_is_written_with_its_neighbours_and_undone(
    catalog, rules_pipeline, aws_pipeline, cli, monkeypatch
):
    monkeypatch.setattr(type(catalog.datahub), "validator", None)
    rules_pipeline(tag_columns(".*"))
    widths = {"a": 20_000} | dict.fromkeys("bcdef", 1)
    for name, width in widths.items():
        catalog.add(name, columns=columns(width))
    events = [event for event in catalog.events() if event.get("aspectName") == "status"]

    outcome = aws_pipeline(catalog.records(events))

    def tagged(name):
        infos = catalog.get(name, EDITS)["editableSchemaFieldInfo"]
        return sum(len(info["globalTags"]["tags"]) for info in infos)

    assert (outcome["delivered"], {name: tagged(name) for name in widths}) == (6, widths)
    for name, value in aws_pipeline.environment.items():
        monkeypatch.setenv(name, value)
    assert cli("undo", "alerts", "--apply", "--json").json["changes"] == 20_005
    assert tagged("a") == 0


@pytest.mark.parametrize("place", [{}, OLD_PLACE])
def test_the_work_of_a_second_pass_grows_in_step_with_the_columns(catalog, rules_pipeline, cli, place):
    rules_pipeline(tag_columns(".*"), **place)

    def calls_of_a_pass():
        with cProfile.Profile() as profile:
            assert cli("backfill", "alerts", "--apply", "--json").json["changes"] == 0
        return sum(entry.callcount for entry in profile.getstats())

    def calls(width):
        catalog.add("a", columns=columns(width))
        cli("backfill", "alerts", "--apply")
        # The profile also counts what happens only now and then, such as the finalizers of old garbage.
        return min(calls_of_a_pass() for _ in range(3))

    first, second, third = map(calls, (1, 101, 201))

    # A scan of the columns for each column would make the second hundred cost 10,000 calls more.
    assert (third - second) - (second - first) < 2000
