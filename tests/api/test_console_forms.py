"""The sync form, a sync's page and the sign-in in Chromium, when things go wrong or take long."""

import re
import threading

import pytest
from playwright.sync_api import expect

from hubwire.testing.servers import Reply, json_reply
from tests.support.browser import fact, press, shoot
from tests.support.sync_api import merged, new_sync
from tests.support.sync_schedule import published

pytestmark = pytest.mark.slow

SAMPLES = {"enabled": True, "columns": {"demo.orders": ["note"]}}


@pytest.fixture
def visit(page, served, rawtree, datahub):
    """Saves the sync `raw`, paused unless `changes` say otherwise, and opens a page of it."""

    def visit(changes=None, place="/edit"):
        body = merged(new_sync(rawtree, datahub), {"enabled": False} | (changes or {}))
        assert served("POST", "/syncs", body)[0] == 201
        page.goto(served.link)
        page.get_by_role("heading", name="Overview").wait_for()
        page.goto(f"{served.url}/#/syncs/raw{place}")

    return visit


def save(page, served):
    page.get_by_role("button", name=re.compile("^Save")).click()
    expect(fact(page, "State")).to_be_visible()
    return served("GET", "/syncs/raw")[1]["settings"]


def row(page, name):
    return page.get_by_role("listitem").filter(has_text=name)


def hold(page, control):
    control.hover()
    page.mouse.down()


@pytest.mark.parametrize("kind", ["tables", "databases", "gravitino"])
def test_a_press_that_spans_a_new_preview_is_not_lost(page, served, visit, rawtree, gravitino, kind):
    for name in "abc":
        rawtree.add(name, "t", {})
        gravitino.put("table", f"lake.hive.db.{name}")
    names = [
        {"tables": "{}.t", "databases": "{}", "gravitino": "lake.hive.db.{}"}[kind].format(name)
        for name in "abc"
    ]
    lake = {"type": "gravitino", "url": gravitino.url, "token": gravitino.token, "metalakes": ["lake"]}
    chosen = (
        {"source.databases": names}
        if kind == "databases"
        else {"source.tables": {"mode": "specific", "names": names}}
    )
    visit(({"source": lake} if kind == "gravitino" else {}) | chosen)
    expect(page.get_by_text(re.compile(r"^3 of .\stables included"))).to_be_visible()
    first, second = (page.get_by_label(name, exact=True) for name in names[:2])
    element = second.element_handle()

    with page.expect_response("**/previews"):
        first.uncheck()
        hold(page, second)
    page.wait_for_timeout(100)
    page.mouse.up()

    expect(page.get_by_text(re.compile(r"^1 of .\stables? included"))).to_be_visible()
    assert element.evaluate("input => input.isConnected")
    source = save(page, served)["source"]
    assert (source["databases"] if kind == "databases" else source["tables"]["names"]) == names[2:]


def test_a_press_that_spans_a_periodic_refresh_is_not_lost(page, served, visit):
    visit(place="")
    press(page, "Hubwire")
    hold(page, page.get_by_role("table").get_by_role("link", name="raw", exact=True))
    served("POST", "/syncs/raw/resume")
    with page.expect_response("**/syncs"):
        page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
    page.wait_for_timeout(100)
    page.mouse.up()
    expect(page.get_by_role("heading", name="raw", exact=True)).to_be_visible()


def test_a_selection_of_nothing_is_refused_or_warned_of(page, served, visit):
    visit({"source.databases": []}, place="")
    press(page, "Resume")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^No database is chosen"))

    press(page, "Edit")
    page.get_by_label("demo", exact=True).check()
    page.get_by_label("Specific tables").check()
    page.get_by_label("Enable metadata sync").check()
    press(page, "Save and enable sync")
    expect(page.get_by_role("alert")).to_contain_text("Tables to catalog: No table is chosen")

    page.get_by_label("All tables").check()
    page.get_by_label("Exclude").fill(".*")
    expect(page.get_by_text("No table is included")).to_be_visible()
    save(page, served)
    expect(page.get_by_text("The last sync found no table to publish.")).to_be_visible()


def test_a_table_beyond_the_first_5000_is_found_chosen_and_sampled(page, served, visit, rawtree):
    for number in range(5200):
        rawtree.add("big", f"t{number}", {})
    visit({"source.tables": {"mode": "specific", "names": ["demo.orders"]}, "source.samples": SAMPLES})
    expect(page.get_by_text("1 of 5,202 tables included")).to_be_visible()
    expect(page.get_by_text(re.compile("not included|cannot be found"))).to_have_count(0)

    page.get_by_label("Find in the preview").fill("EVENTS")
    page.get_by_label("demo.events").check()
    page.get_by_label("Find in the preview").fill("t1")
    expect(row(page, "big.t1").first).to_contain_text("Excluded")
    page.get_by_label("Table to sample").fill("demo.events")
    press(page, "Choose columns")
    page.get_by_label("payload Dynamic").check()

    assert save(page, served)["source"]["samples"]["columns"] == {
        "demo.events": ["payload"],
        **SAMPLES["columns"],
    }


def test_what_the_source_dropped_is_shown_and_can_be_removed(page, served, visit, rawtree, datahub):
    rawtree.run_sql = lambda _: json_reply({"data": []})
    tables = {"mode": "specific", "names": ["demo.events", "demo.orders"]}
    visit({"enabled": True, "source.tables": tables, "source.samples": SAMPLES}, place="")
    expect(fact(page, "State")).to_have_text("Succeeded")
    del rawtree.databases["demo"]["events"]
    rawtree.add("demo", "orders", {"id": "UInt64"})
    press(page, "Sync now")
    expect(page.get_by_text("DataHub still shows 1 table that the source has dropped")).to_be_visible()
    shoot(page, "dropped")

    press(page, "Edit")
    expect(row(page, "demo.events")).to_contain_text("Not found")
    page.get_by_label("Remove dropped tables").check()
    expect(page.get_by_label("note Not found")).to_be_checked()
    shoot(page, "dropped-form")
    page.get_by_label("note Not found").uncheck()
    page.get_by_label("demo.events").uncheck()
    source = save(page, served)["source"]

    assert (source["tables"]["names"], source["samples"]["columns"]) == (["demo.orders"], {})
    expect(fact(page, "That sync covered")).to_contain_text("1 removed")
    assert published(datahub) == {"demo.orders"}


def test_saving_with_samples_off_and_no_preview_keeps_the_columns(page, served, visit, rawtree):
    rawtree.respond = lambda _: Reply(503)
    visit({"source.samples": SAMPLES})
    expect(page.get_by_text("There is no preview.")).to_be_visible()
    page.get_by_label("Publish sample values").uncheck()
    samples = save(page, served)["source"]["samples"]
    assert (samples["enabled"], samples["columns"]) == (False, SAMPLES["columns"])


def test_no_result_outlives_the_settings_that_gave_it(page, served, visit, rawtree):
    visit()
    press(page, "Test connection")
    expect(page.get_by_text("RawTree: connected")).to_be_visible()
    expect(page.get_by_text("2 of 2 tables included")).to_be_visible()
    page.get_by_label("API key").fill(rawtree.key)
    expect(page.get_by_text(re.compile("connected|tables included"))).to_have_count(0)
    page.get_by_label("Exclude").focus()
    expect(page.get_by_text("2 of 2 tables included")).to_be_visible()

    asked, go_on = threading.Event(), threading.Event()
    rawtree.respond = lambda request: asked.set() or (go_on.wait(60) and rawtree.answer(request))
    page.get_by_label("Exclude").fill("demo.events")
    expect(page.get_by_text("Loading the preview…")).to_be_visible()
    expect(row(page, "demo.events")).not_to_contain_text("Included")
    assert asked.wait(20)
    assert served("GET", "/syncs")[0] == 200
    go_on.set()
    expect(page.get_by_text("1 of 2 tables included")).to_be_visible()


def test_a_refusal_names_and_marks_the_field(page, served, visit, gravitino, rawtree, datahub):
    def refused(label, words):
        page.get_by_role("button", name=re.compile("^Save")).click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"(^|\\s){label}: [^`_]*{words}"))
        expect(field(label, exact=True)).to_have_attribute("aria-invalid", "true")

    field = page.get_by_label
    visit(place="")
    page.goto(f"{served.url}/#/new")
    field("Name", exact=True).fill("raw")
    field("RawTree address").fill(rawtree.url)
    field("API key").fill(rawtree.key)
    field("GMS endpoint").fill(datahub.url)
    field("Access token").fill(datahub.token)
    field("demo", exact=True).check()
    field("Enable metadata sync").check()
    refused("Platform instance", "missing")
    field("Platform instance").fill("acme")
    refused("Name", "already a sync")
    field("Name", exact=True).fill("other")
    field("API key").fill("revoked")
    refused("API key", "Check the API key")
    shoot(page, "refused-key")

    field("Type").select_option("gravitino")
    field("Gravitino address").fill(gravitino.url)
    field("Token", exact=True).fill("revoked")
    field("Metalakes").fill("lake")
    refused("Token", "Check the token or the user name")


def test_the_form_survives_back_and_an_expired_sign_in_and_stores_no_token(
    page, served, sign_in, provider, rawtree, datahub
):
    field = page.get_by_label
    sign_in("admin")
    press(page, "New sync")
    typed = {
        "Name": "raw",
        "RawTree address": rawtree.url,
        "GMS endpoint": datahub.url,
        "Platform instance": "acme",
    }
    tokens = {"API key": rawtree.key, "Access token": datahub.token}
    for label, value in (typed | tokens).items():
        field(label, exact=True).fill(value)
    field("demo", exact=True).check()
    page.go_back()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.go_forward()
    for label, value in (typed | tokens).items():
        expect(field(label, exact=True)).to_have_value(value)
    expect(page.get_by_text("2 of 2 tables included")).to_be_visible()

    page.evaluate("token => sessionStorage.setItem('token', token)", provider.token(exp=1))
    press(page, "Save paused")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    press(page, "Sign in again")
    expect(page.get_by_text("Enter again any token")).to_be_visible()
    shoot(page, "restored")
    stored = page.evaluate("() => JSON.stringify([sessionStorage, localStorage, history.state])")
    assert "acme" in stored
    for label, token in tokens.items():
        assert token not in stored
        field(label).fill(token)
    assert save(page, served)["source"]["databases"] == ["demo"]

    page.goto(f"{served.url}/#/new")
    expect(field("Name", exact=True)).to_have_value("")


def test_a_restored_edit_cannot_overwrite_a_later_one(page, served, visit):
    visit()
    page.get_by_label("Exclude").fill("mine")
    sync = served("GET", "/syncs/raw")[1]
    served("PUT", "/syncs/raw", sync["settings"] | {"revision": sync["revision"], "every": "6h"})
    page.reload()
    expect(page.get_by_label("Exclude")).to_have_value("mine")
    press(page, "Save paused")
    expect(page.get_by_role("alert")).to_contain_text("Somebody has changed")
    press(page, "Discard the changes")
    expect(page.get_by_label("Frequency")).to_have_value("6h")


def test_an_issuer_that_is_down_or_answers_html_gets_a_plain_message(page, served, provider):
    provider.respond = lambda _: Reply(503)
    page.goto(served.url)
    expect(page.get_by_role("alert")).to_contain_text("The sign-in service (the issuer) is not answering")

    html = Reply(502, b"<html>Bad Gateway", {"Access-Control-Allow-Origin": "*"})
    provider.respond = lambda request: html if request.path == "/token" else provider.answer(request)
    press(page, "Try again")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text(
        "The issuer sent no sign-in, but a page with status 502"
    )


def test_a_blank_token_is_asked_for_again_after_a_new_address(page, visit, datahub):
    visit()
    page.get_by_label("GMS endpoint").fill(f"{datahub.url}/gms")
    press(page, "Save paused")
    expect(page.get_by_role("alert")).to_contain_text("Access token: This must be entered again")


def test_a_cron_is_set_in_the_form(page, served, visit):
    visit()
    page.get_by_label("Frequency").select_option("cron")
    page.get_by_label("Cron expression").fill("30 2 * *")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    press(page, "Save paused")
    expect(page.get_by_role("alert")).to_contain_text("Cron expression: This has too few fields")
    page.get_by_label("Cron expression").fill("30 2 * * MON")
    save(page, served)
    expect(fact(page, "Frequency")).to_have_text("30 2 * * MON (Europe/Berlin)")
    press(page, "Edit")
    expect(page.get_by_label("Time zone")).to_have_value("Europe/Berlin")
