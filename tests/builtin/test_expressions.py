"""What expressions and templates can use, and how much of it is read from DataHub."""

import pytest

from hubwire.builtin.enrich.details import HOMES
from hubwire.builtin.expressions.compiled import compile_expression
from hubwire.builtin.messages.rich import OwnText
from hubwire.builtin.messages.templates import render_parts
from hubwire.core.errors import PermanentError
from hubwire.core.event import CLOUD_EVENT, ENTITY_CHANGE, Event
from hubwire.testing import wire
from tests.support.catalog import schema
from tests.support.project import MCL, entity_changes, only, tags

ORDERS = wire.dataset_urn("orders")
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),load)"
ASSERTION, INCIDENT, RUN = (f"urn:li:{kind}:1" for kind in ("assertion", "incident", "dataProcessInstance"))
STAMP = {"time": 0, "actor": "urn:li:corpuser:datahub"}
INFO = {"title": "Sales", "description": "", "lastModified": {"created": STAMP, "lastModified": STAMP}}
NO_COLUMNS = {"added": [], "dropped": [], "retyped": [], "breaking": False}


def logged(urn, aspect, new, old=None, change_type="UPSERT"):
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": change_type,
        "aspectName": aspect,
        "aspect": new and wire.aspect(new),
        "previousAspectValue": old and wire.aspect(old),
        "created": STAMP,
    }


def announced(urn, operation, category="RUN", **parameters):
    entity = {"entityUrn": urn, "entityType": urn.split(":")[2], "modifier": None}
    return (
        wire.tag_event("x")
        | entity
        | {"category": category, "operation": operation, "parameters": parameters}
    )


def records(*events):
    if "changeType" not in events[0]:
        return entity_changes(*events)
    return wire.records(list(map(wire.change_log_value, events)), "MetadataChangeLog_Versioned_v1")


def typed(columns):
    return schema() | {
        "fields": [{"fieldPath": path, "nativeDataType": kind} for path, kind in columns.items()]
    }


def own(datahub, urn, *owners):
    datahub.edit(urn, "ownership", {"owners": [{"owner": owner, "type": "DATAOWNER"} for owner in owners]})


def feed(datahub, upstream, reader):
    datahub.edit(reader, "upstreamLineage", {"upstreams": [{"dataset": upstream, "type": "TRANSFORMED"}]})


def hook(destination, expression):
    return {
        "type": "webhook",
        "config": {"url": destination.url, "body": {"value": f"{{{{ {expression} }}}}"}},
    }


def with_actions(project, *actions, **blocks):
    path = project.pipeline(action=None, actions=list(actions), **blocks)
    path.write_text(path.read_text().replace("action: null\n", ""))
    return path


def hops(count):
    return [{"type": "enrich", "config": {"downstream": {"hops": count}}}]


@pytest.fixture
def connection(datahub):
    return {"server": datahub.url, "token": datahub.token}


@pytest.fixture
def value(project, local_handler, destination):
    """What an expression gives for an event, as the destination receives it."""

    def evaluate(expression, event=None, **blocks):
        project.pipeline(action=hook(destination, expression), **blocks)
        local_handler()(records(event) if event else tags("orders"))
        [request] = destination.requests
        return request.json["value"]

    return evaluate


V2 = "[version=2.0].[type=struct]"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": "int"}, {"a": "INT", "b": "int"}, {"added": ["b"]}),
        (None, {"a": "int"}, {"added": ["a"]}),
        ({"a": "int", "b": "int"}, {"a": "int"}, {"dropped": ["b"], "breaking": True}),
        (
            {f"{V2}.a.[type=int].b": "int"},
            {f"{V2}.a.[type=string].b": "text"},
            {"retyped": [{"name": "a.b", "from": "int", "to": "text"}], "breaking": True},
        ),
        (
            {f"{V2}.[type=int].a": "a"},
            {f"{V2}.[type=long].a": "a"},
            {"retyped": [{"name": "a", "from": "int", "to": "long"}], "breaking": True},
        ),
        ({"a": "int"}, {f"{V2}.[type=int].a": "int"}, {}),
    ],
)
def test_columns_compares_a_schemas_two_versions(value, old, new, expected):
    event = logged(ORDERS, "schemaMetadata", typed(new), old and typed(old))
    assert value("columns", event) == NO_COLUMNS | expected


def test_another_event_has_no_columns_and_no_verdict(value):
    assert value("[columns, check.failing, check.id]") == [NO_COLUMNS, None, None]


def result(kind, **more):
    return {"status": "COMPLETE", "result": {"type": kind}, **more}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (
            announced(ASSERTION, "COMPLETED", assertionResult="FAILURE", asserteeUrn=ORDERS),
            [ASSERTION, True, ORDERS],
        ),
        (
            announced(ASSERTION, "COMPLETED", assertionResult="INIT", runResult="COMPLETE"),
            [ASSERTION, None, None],
        ),
        (
            logged(ASSERTION, "assertionRunEvent", result("SUCCESS", asserteeUrn=ORDERS)),
            [ASSERTION, False, ORDERS],
        ),
        (announced(INCIDENT, "RESOLVED", "INCIDENT", entities=[ORDERS]), [INCIDENT, False, ORDERS]),
        (logged(INCIDENT, "incidentInfo", {"status": {"state": "ACTIVE"}}), [INCIDENT, True, None]),
        (
            logged(INCIDENT, "incidentInfo", None, {"status": {"state": "ACTIVE"}}, "DELETE"),
            [INCIDENT, False, None],
        ),
        (announced(RUN, "STARTED", dataJobUrn=JOB), [JOB, None, JOB]),
        (announced(RUN, "COMPLETED", dataJobUrn=JOB, runResult="FAILURE"), [JOB, True, JOB]),
        (logged(RUN, "dataProcessInstanceRunEvent", {"status": "STARTED"}), [RUN, None, None]),
    ],
)
def test_check_reads_both_forms_of_each_verdict(value, event, expected):
    assert value("[check.id, check.failing, check.asset]", event) == expected


def test_a_runs_change_log_gets_its_job_from_datahub(value, datahub, connection):
    datahub.edit(RUN, "dataProcessInstanceRelationships", {"parentTemplate": JOB, "upstreamInstances": []})
    event = logged(RUN, "dataProcessInstanceRunEvent", result("FAILURE"))
    assert value("[check.id, check.failing, check.name]", event, datahub=connection) == [JOB, True, "load"]


def test_nothing_is_read_that_nothing_uses(value, datahub, connection):
    event = announced(ASSERTION, "COMPLETED", assertionResult="FAILURE")
    assert value("[check.id, columns.breaking]", event, datahub=connection) == [ASSERTION, False]
    assert not datahub.requests


def test_entity_is_read_without_enrich(value, datahub, connection):
    group, domain, term = "urn:li:corpGroup:sales", "urn:li:domain:1", "urn:li:glossaryTerm:1"
    datahub.edit(ORDERS, "domains", {"domains": [domain]})
    own(datahub, domain, group)
    datahub.edit(group, "corpGroupEditableInfo", {"slack": "#sales"})
    datahub.edit(ORDERS, "glossaryTerms", {"terms": [{"urn": term}], "auditStamp": STAMP})
    datahub.edit(term, "glossaryTermInfo", {"name": "Revenue", "definition": "", "termSource": "INTERNAL"})
    ending = {"deprecated": True, "note": "", "actor": STAMP["actor"], "decommissionTime": wire.TIMESTAMP}
    datahub.edit(ORDERS, "deprecation", ending)
    used = "[entity.domain.owners, entity.terms[0].name, entity.deprecation.decommission_time | date]"
    assert value(used, datahub=connection) == [
        [{"urn": group, "name": "sales", "email": None, "slack": "#sales"}],
        "Revenue",
        "2026-01-01",
    ]


def test_a_bare_asset_has_empty_fields(value, connection):
    used = "[entity.domain.owners, entity.description, entity.deprecated, entity.terms]"
    assert value(used, datahub=connection) == [[], None, False, []]


@pytest.mark.parametrize("first", range(3))
def test_the_description_is_the_first_that_is_not_blank(value, datahub, connection, first):
    texts = [f"text {index}" if index >= first else "" for index in range(3)]
    datahub.edit(ORDERS, "editableDatasetProperties", {"description": texts[0]})
    datahub.edit(ORDERS, "datasetProperties", {"description": texts[1]})
    datahub.edit(ORDERS, "documentation", {"documentations": [{"documentation": texts[2]}]})
    assert value("entity.description", datahub=connection) == f"text {first}"


def test_downstream_goes_through_jobs_and_charts_and_keeps_the_unowned(
    project, local_handler, datahub, connection, destination
):
    report, chart, dashboard = wire.dataset_urn("report"), "urn:li:chart:(a,1)", "urn:li:dashboard:(a,1)"
    datahub.edit(JOB, "dataJobInputOutput", {"inputDatasets": [ORDERS], "outputDatasets": [report]})
    feed(datahub, report, ORDERS)  # A cycle.
    datahub.edit(report, "datasetProperties", {"name": "Report"})
    datahub.edit(chart, "chartInfo", INFO | {"inputs": [{"string": report}]})
    datahub.edit(dashboard, "dashboardInfo", INFO | {"title": "Four hops away", "charts": [chart]})
    own(datahub, JOB, "urn:li:corpGroup:etl")
    own(datahub, chart, "urn:li:corpGroup:etl", "urn:li:corpGroup:bi")
    action = hook(destination, "[item.name, item.assets | map(attribute='name') | list, item.slack]")
    action |= {"name": "tell", "for_each": "entity.downstream | by_owner"}
    with_actions(project, action, datahub=connection, transform=hops(3))
    local_handler()(tags("orders"))
    assert sorted(request.json["value"] for request in destination.requests) == [
        ["No owner", ["Report"], None],
        ["bi", ["Sales"], None],
        ["etl", ["load", "Sales"], None],
    ]


@pytest.mark.parametrize(("readers", "truncated"), [(200, False), (201, True)])
def test_downstream_says_when_its_cap_cut_it_short(value, datahub, connection, readers, truncated):
    for index in range(readers):
        feed(datahub, ORDERS, wire.dataset_urn(f"r{index}"))
    used = "[entity.downstream | length, entity.downstream_truncated]"
    assert value(used, datahub=connection) == [200, truncated]


def test_a_thousand_schema_changes_take_the_requests_that_the_docs_state(
    project, local_handler, datahub, connection, destination
):
    tables, views = ([wire.dataset_urn(f"{kind}{index}") for index in range(1000)] for kind in "tv")
    for table, view in zip(tables, views, strict=True):
        feed(datahub, table, view)
    for index in range(10):
        dashboard = f"urn:li:dashboard:(looker,{index})"
        datahub.edit(dashboard, "dashboardInfo", INFO | {"datasets": views[index::10]})
        own(datahub, dashboard, f"urn:li:corpGroup:{index}")
    action = hook(destination, "item.name") | {
        "when": "columns.breaking",
        "for_each": "entity.downstream | by_owner",
    }
    actions = [action | {"name": name} for name in ("first", "second")]
    with_actions(project, *actions, datahub=connection, transform=hops(3), filters=only(MCL))
    changes = [logged(table, "schemaMetadata", schema("a", "b"), schema("a")) for table in tables[1:]]
    local_handler()(records(logged(tables[0], "schemaMetadata", schema("a"), schema("a", "b")), *changes))
    assert sorted(request.json["value"] for request in destination.requests) == [
        "0",
        "0",
        "No owner",
        "No owner",
    ]
    searches = sum(request.path == "/api/graphql" for request in datahub.requests)
    reads = sum("batchGet" in request.path for request in datahub.requests)
    assert (searches, reads, len(datahub.requests)) == (41, 23, 64)


def test_several_actions_look_up_names_once(project, local_handler, datahub, connection, destination):
    actions = [hook(destination, "sentence") | {"name": name} for name in ("first", "second")]
    with_actions(project, *actions, datahub=connection)
    local_handler()(records(announced(ASSERTION, "COMPLETED", assertionResult="FAILURE")))
    paths = [request.path for request in datahub.requests if "batchGet" in request.path]
    assert (len(destination.requests), len(paths), len(set(paths))) == (2, 2, 2)


def test_only_aspects_that_a_type_has_are_asked_for(datahub):
    for kind, aspects in (entry for homes in HOMES.values() for entry in homes.items()):
        assert set(aspects) <= datahub.spec(f"urn:li:{kind}:1").aspects, kind


@pytest.mark.parametrize(
    "time",
    ["2016-12-31T23:59:59Z", "2016-12-31t23:59:59z", "2016-12-31T23:59:60Z", "2017-01-01T00:59:60+01:00"],
)
def test_date_reads_every_time_that_a_cloud_event_may_have(time):
    event = Event(CLOUD_EVENT, {"specversion": "1.0", "time": time})

    for name in ("event.time", "time"):
        assert compile_expression(f"{name} | date('%F %T')").evaluate(event) == "2016-12-31 23:59:59"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colums.breaking", "Did you mean columns?"),
        ("columns.braking", "Did you mean breaking?"),
        ("entity.domain.owner", "entity.domain has no owner. Did you mean owners?"),
        ("check.failed", "Did you mean failing?"),
        ("alert.stat", "Did you mean state?"),
        ("id id", "not a valid"),
        ("'x' * 10**9", "over a limit"),
        ("1 | date('%999999999Y')", "over a limit"),
    ],
)
def test_validate_checks_expressions_and_templates_alike(
    project, cli, connection, destination, text, message
):
    for action in (hook(destination, text), hook(destination, "id") | {"when": text}):
        outcome = cli("validate", with_actions(project, action | {"name": "tell"}, datahub=connection))
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("event.absent", "absent"),
        ("not event.absent", "absent"),
        ("[event.absent]", "absent"),
        ("event.absent | by_owner", "absent"),
        ("[event] | by_owner", "by_owner needs a list of assets"),
        ("event.category > 1", "`event.category > 1`"),
        ("event.__class__", "unsafe"),
    ],
)
def test_a_failure_names_the_field(text, message):
    with pytest.raises(PermanentError, match=message):
        compile_expression(text).evaluate(Event(ENTITY_CHANGE, wire.tag_event("orders")))


def test_only_the_templates_own_text_is_marked_as_its_own():
    source = "*{{ event.note }}*{% set kept %}_{{ event.note }}{% endset %}{{ kept }}"
    source += "{% filter upper %}{{ event.note }}{% endfilter %}"
    output = render_parts(source, Event(ENTITY_CHANGE, {"note": "*a*"}))
    parts = [(text, isinstance(text, OwnText)) for text in output]
    assert parts == [("*", True), ("*a*", False), ("*", True), ("_*a*", False), ("*A*", False)]
