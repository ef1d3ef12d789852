"""What people get wrong in a policy's file, and what they change in it between scans."""

import json

import pytest
import yaml

from hubwire.testing import wire
from tests.support.catalog import column_urn, rule, tags
from tests.support.policy import Policy

MARK = {"name": "mark", **rule("label", tags=["Mark"])}


@pytest.fixture
def policy(project, cli, catalog):
    return Policy(project, cli, catalog)


def marked(catalog, names):
    return "".join(name for name in names if "Mark" in catalog.names(name))


@pytest.mark.parametrize(
    ("alert", "advice"),
    [
        ({"firing": "'Gold' not in entity.tags"}, "Write `entity.tags | map(attribute='name')`"),
        ({"firing": "entity.name and 'urn:li:corpuser:ann' in entity.owners"}, "map(attribute='urn')"),
        ({"firing": "'Sales' != entity.domain"}, "(entity.domain or {}).get('name')"),
        ({"firing": "entity.domain in ['Sales', 'Finance']"}, "(entity.domain or {}).get('name')"),
        ({"firing": "entity.owners == 0"}, "Write `not entity.owners`"),
        ({"firing": "entity.owners == None"}, "Write `not entity.owners`"),
        ({"firing": "'not entity.owners'"}, "always true"),
        ({"for": "1h"}, "alert.for: is shorter than the time between scans"),
        ({"for": "1d"}, None),
        ({"firing": "entity.owners == [] or entity.domain == None or entity.owners | length == 1"}, None),
        ({"firing": "true"}, None),
    ],
)
def test_validate_warns_of_a_rule_that_cannot_mean_what_it_says(policy, cli, alert, advice):
    policy.write({"name": "show", "type": "test_result"}, alert=alert)
    result = cli("validate")
    said = result.out + result.err
    assert (result.status, "alert." in said, (advice or "") in said) == (0, bool(advice), True), said


def test_a_dry_run_repeats_the_warning_and_its_advice_works(policy, cli, catalog):
    catalog.datahub.edit("urn:li:domain:d1", "domainProperties", {"name": "Sales"})
    catalog.add("a", domains={"domains": ["urn:li:domain:d1"]})
    catalog.add("b")
    policy.write(MARK, alert={"firing": "entity.domain != 'Sales'"})
    assert cli("run", "alerts", "--dry-run").err.count("never equal") == 1
    policy.write(MARK, alert={"firing": "(entity.domain or {}).get('name') != 'Sales'"})
    assert "2 in scope; 1 passing, 1 failing, 0 undecided." in policy.scan().err
    assert marked(catalog, "ab") == "b"


@pytest.mark.parametrize("command", [["run", "alerts"], ["run", "alerts", "--dry-run"], ["doctor"]])
def test_an_empty_scope_names_the_value_that_datahub_lacks(policy, cli, catalog, command):
    catalog.datahub.edit("urn:li:tag:9f3a", "tagProperties", {"name": "Gold"})
    catalog.datahub.edit("urn:li:tag:Silver", "tagProperties", {"name": "Silver"})
    catalog.add("a", globalTags=tags("9f3a"))
    policy.write(MARK, tags=["Gold", "Silver"])
    result = cli(*command)
    assert "DataHub has no urn:li:tag:Gold. An id" in result.out + result.err


def test_a_domain_takes_in_its_subdomains_and_not_its_parent(policy, catalog):
    for name, parent in ("ba", "cb", "dc"):
        properties = {"name": name, "parentDomain": f"urn:li:domain:{parent}"}
        catalog.datahub.edit(f"urn:li:domain:{name}", "domainProperties", properties)
    for name in "abcd":
        catalog.add(name, globalTags=tags("Bad"), domains={"domains": [f"urn:li:domain:{name}"]})
    policy.write(MARK, domain="urn:li:domain:b")
    policy.scan()
    assert marked(catalog, "abcd") == "bcd"


def test_the_scan_after_an_undo_labels_again_except_where_a_person_said_no(policy, cli, catalog):
    policy.add(bad="ab")
    policy.write(MARK)
    policy.scan()
    catalog.tag("b", "Mark", on=False)
    assert "its next scan makes these changes again" in cli("undo", "alerts", "--apply").err
    assert marked(catalog, "ab") == ""
    assert json.loads(cli("run", "alerts", "--dry-run", "--json").out)["actions"][0]["now"] == 1
    policy.scan()
    assert marked(catalog, "ab") == "a"


def test_a_changed_rule_moves_the_labels_at_the_next_scan(policy, catalog):
    policy.add(bad="a", good="b")
    policy.write(MARK)
    policy.scan()
    policy.write(MARK, alert={"firing": "entity.name == 'b'"})
    policy.scan()
    assert marked(catalog, "ab") == "b"
    policy.write(MARK, alert={"firing": False})
    policy.scan()
    assert marked(catalog, "ab") == ""


def test_a_renamed_policys_labels_are_freed_by_an_undo_of_the_old_file(policy, cli, catalog, tmp_path):
    policy.add(bad="ab")
    old = policy.write(MARK)
    policy.scan()
    old = old.rename(tmp_path / "old.yaml")
    policy.write(MARK, name="renamed")
    policy.scan()
    catalog.tag("a", "Bad", on=False)
    policy.scan()
    assert marked(catalog, "ab") == "ab"
    assert cli("undo", old, "--apply").status == 0
    assert marked(catalog, "ab") == "b"


def test_a_dry_run_shows_one_recipients_whole_digest(policy, cli):
    policy.add(bad="abc")
    to = "{{ 'bob' if entity.name == 'b' else 'ann' }}@example.com"
    config = {"from": "datahub@example.com", "to": to, "digest": True, "template": "Fix {{ entity.name }}."}
    policy.write({"name": "remind", "type": "email", "config": config})
    (action,) = json.loads(cli("run", "alerts", "--dry-run", "--json").out)["actions"]
    assert action["example"].startswith("To: ann@example.com\n")
    assert action["example"].endswith("2 assets fail the policy alerts:\n• Fix a.\n• Fix c.")


@pytest.mark.parametrize("reads", [False, True])
def test_enrich_reads_columns_own_entities_and_keeps_the_sources_link(
    project, cli, catalog, destination, reads
):
    catalog.add("a", columns=["email", "f(x)"])
    catalog.datahub.edit(column_urn("a", "email"), "globalTags", tags("PII"))
    documented = {"documentations": [{"documentation": "Copied."}]}
    catalog.datahub.edit(column_urn("a", "f%28x%29"), "documentation", documented)
    project.pipeline(
        source={"type": "search", "config": {"base_url": "https://datahub.example.com"}},
        datahub=catalog.block,
        transform=[rule("enrich", column_entities=reads)],
        alert={"firing": "entity.columns"},
    )
    assert cli("run", "alerts").status == 0
    entity = destination.requests[0].json["meta"]["entity"]
    columns = [
        ([tag["name"] for tag in column["tags"]], column["description"]) for column in entity["columns"]
    ]
    assert columns == ([(["PII"], None), ([], "Copied.")] if reads else [([], None)] * 2)
    assert entity["link"].startswith("https://datahub.example.com/dataset/")


@pytest.mark.parametrize(
    ("cap", "expect", "said"),
    [
        (1, {"scan_fails": "max_new", "calls": [{}], "score": {"failing": 2}}, None),
        (1, {"calls": [{}]}, "the scan failed"),
        (1, {"scan_fails": "max_changes"}, "expect.scan_fails: expected it to contain"),
        (2, {"scan_fails": "max_new"}, "expect.scan_fails: expected it to contain"),
    ],
)
def test_a_case_can_expect_a_cap(project, cli, cap, expect, said):
    alert = {"firing": "not entity.owners", "max_new": cap}
    path = project.pipeline(source={"type": "search"}, datahub={"server": "${DATAHUB_GMS_URL}"}, alert=alert)
    catalog = {wire.dataset_urn(name): {"status": {"removed": False}} for name in "ab"}
    suite = path.with_suffix(".test.yaml")
    suite.write_text(yaml.safe_dump({"cases": [{"name": "cap", "catalog": catalog, "expect": expect}]}))
    result = cli("test", suite)
    assert (result.status, (said or "") in result.out) == (int(bool(said)), True), result.out
