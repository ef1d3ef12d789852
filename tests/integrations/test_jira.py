"""Jira's project, fields and assignee, and an alert's ticket."""

import pytest

from tests.support.alerting_to import TO, Sender, fail_once
from tests.support.destinations import Jira
from tests.support.project import counts


@pytest.fixture
def jira():
    with Jira() as server:
        server.users = {"ann@example.com.au": "other-ann", "ann@example.com": "ann"}
        server.projects = {"DQ", "SALES"}
        yield server


@pytest.fixture
def sender(pipeline_with_stores, jira):
    account = {"url": jira.url, "username": "automation@example.com", "api_token": "t0ken"}
    return Sender(pipeline_with_stores, "jira", project="DQ", **account)


def statuses(jira):
    return [issue["status"] for issue in jira.issues]


class TestRecipients:
    def test_an_empty_or_unknown_project_goes_to_the_fallback_and_is_logged(self, sender, jira, capsys):
        sender.configure(project=TO, default_project="DQ")
        assert sender.to("SALES", "", "GONE") == counts(delivered=3)
        assert [issue["key"] for issue in jira.issues] == ["SALES-1", "DQ-2", "DQ-3"]
        assert "".join(capsys.readouterr()).count("goes to default_project") == 2

    def test_without_a_fallback_it_is_a_dead_letter(self, sender):
        sender.configure(project=TO)
        assert sender.to("") == counts(dead_lettered=1)
        assert "default_project" in sender.pipeline.dead[0]["error"]["message"]

    def test_fields_are_templates_that_keep_their_type(self, sender, jira):
        jira.screen |= {"components", "points"}
        sender.configure(fields={"components": [{"name": TO}], "points": "{{ event.parameters | length }}"})
        sender.to('a "b"')
        assert (jira.issues[0]["components"], jira.issues[0]["points"]) == ([{"name": 'a "b"'}], 1)

    def test_the_assignee_has_exactly_that_address_or_is_logged_and_left_out(self, sender, jira, capsys):
        sender.configure(assignee=TO)
        assert sender.to("Ann@example.com", "ann@example.co", "") == counts(delivered=3)
        assert [issue.get("assignee") for issue in jira.issues] == [{"id": "ann"}, None, None]
        assert "ann@example.co " in "".join(capsys.readouterr())

    def test_a_hidden_address_counts_only_if_one_user_matches(self, sender, jira):
        jira.hides_emails = True
        sender.configure(assignee=TO)
        sender.to("ann@example.com.au", "ann@example.com")
        assert [issue.get("assignee") for issue in jira.issues] == [{"id": "other-ann"}, None]

    def test_a_screen_without_an_assignee_loses_no_ticket(self, sender, jira):
        jira.screen.remove("assignee")
        sender.configure(assignee=TO)
        assert (sender.to("ann@example.com"), len(jira.issues)) == (counts(delivered=1), 1)

    def test_an_owner_whom_jira_knows_is_mentioned_in_the_issue_and_in_its_comments(self, sender, jira):
        owners = [
            {"urn": "urn:li:corpuser:ann", "name": "Ann", "email": "Ann@example.com"},
            {"urn": "urn:li:corpuser:bob", "name": "Bob", "email": "bob@example.com"},
            {"urn": "urn:li:corpGroup:sales", "name": "Sales", "email": None},
        ]
        sender.with_alert(template="{{ event.parameters.to | mention }}")
        sender.fire(owners)
        sender.resolve(owners)
        (comment,) = (request.json["body"] for request in jira.accepted if request.path.endswith("/comment"))
        for document in (jira.issues[0]["description"], comment):
            nodes = [node for block in document["content"] for node in block["content"]]
            assert [node["attrs"] for node in nodes if node["type"] == "mention"] == [
                {"id": "ann", "text": "@Ann"}
            ]
            assert {"@Bob", "@Sales"} <= {node.get("text") for node in nodes}

    def test_each_project_gets_its_own_digest(self, sender, jira):
        sender.configure(project=TO, digest=True)
        sender.to("DQ", "SALES", "DQ")
        assert [issue["key"] for issue in jira.issues] == ["DQ-1", "SALES-2"]

    def test_a_dry_run_shows_them_and_calls_nothing(self, sender, jira, project, cli):
        events = project.events(sender.event("ann@example.com"))
        out = cli("run", sender.configure(assignee=TO), "--events", events, "--dry-run").out
        assert ("Assignee: ann@example.com" in out, '"DQ"' in out, jira.requests) == (True, True, [])


class TestAlerts:
    def test_one_ticket_is_opened_commented_on_and_closed(self, aws_pipeline, sender, jira):
        sender.with_alert(template="{{ alert.state }}")
        sender.fire()
        sender.fire()
        sender.pipeline.restart()
        sender.remind()
        assert statuses(jira) == ["To Do"]
        sender.resolve()
        sender.pipeline(sender.last_batch)
        assert [comment.split()[-1] for comment in jira.issues[0]["comments"]] == ["firing", "resolved"]
        sender.fire()
        assert statuses(jira) == ["Done", "To Do"]

    @pytest.mark.parametrize(("name", "status"), [(None, "Done"), ("reject", "Won't Do")])
    def test_the_transition_is_the_named_one_or_the_usual_one(self, sender, jira, name, status):
        jira.statuses["Won't Do"] = "done"
        jira.transitions = {"Reject": "Won't Do"} | jira.transitions
        sender.with_alert(close_transition=name, close_fields={"resolution": {"name": "Fixed"}})
        sender.fire()
        sender.resolve()
        assert (statuses(jira), jira.issues[0]["resolution"]) == ([status], {"name": "Fixed"})

    @pytest.mark.parametrize(
        ("transitions", "advice"),
        [({}, "Transition Issues permission"), ({"Start": "In Progress"}, ": Start.")],
    )
    def test_without_a_transition_the_dead_letter_says_what_to_do(self, sender, jira, transitions, advice):
        jira.transitions = transitions
        sender.with_alert()
        sender.fire()
        sender.resolve()
        assert advice in sender.pipeline.dead[0]["error"]["message"]

    @pytest.mark.parametrize("change", ["closed", "deleted"])
    def test_a_ticket_that_a_person_has_dealt_with_is_left_alone(self, aws_pipeline, sender, jira, change):
        sender.with_alert()
        sender.fire()
        if change == "closed":
            jira.issues[0]["status"] = "Done"
        else:
            jira.deleted.add("DQ-1")
        sender.remind()
        assert (sender.resolve(), aws_pipeline.dead, aws_pipeline.parked) == (counts(delivered=1), [], [])
        assert [issue["comments"] for issue in jira.issues] == [[]]

    def test_an_expired_token_is_not_taken_for_a_deleted_ticket(self, sender, jira):
        sender.with_alert()
        sender.fire()
        jira.token = "another"
        assert sender.resolve() == counts(parked=1)

    def test_a_conflict_is_retried_without_a_second_comment(self, sender, jira):
        sender.with_alert()
        sender.fire()
        fail_once(jira, "/transitions", 409)
        sender.resolve()
        assert (statuses(jira), len(jira.issues[0]["comments"])) == (["Done"], 1)

    @pytest.mark.parametrize(("unindexed", "tickets"), [(set(), 1), ({"DQ-1"}, 2)])
    def test_after_a_lost_reply_the_ticket_is_found_or_closed_with_its_twin(
        self, sender, jira, unindexed, tickets
    ):
        sender.with_alert()
        jira.unindexed = unindexed
        fail_once(jira, "/issue", after_acting=True)
        sender.fire()
        jira.unindexed = set()
        sender.resolve()
        assert statuses(jira) == ["Done"] * tickets

    def test_a_template_that_fails_for_the_resolution_keeps_no_ticket_open(self, sender, jira):
        sender.with_alert(template=TO)
        sender.fire("text")
        sender.send(sender.event(operation="REMOVE") | {"parameters": {}})
        assert statuses(jira) == ["Done"]

    def test_an_alert_that_resolved_during_an_outage_leaves_no_ticket_open(self, aws_pipeline, sender, jira):
        sender.with_alert()
        jira.token = "another"
        sender.fire()
        sender.resolve()
        jira.token = "t0ken"
        aws_pipeline.retry()
        aws_pipeline.retry()
        assert (jira.open, aws_pipeline.parked, aws_pipeline.dead) == ([], [], [])
