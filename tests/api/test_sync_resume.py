"""A sync as the command line sees it, without its recipe."""

import pytest

from hubwire.cli import sync_health, sync_operate
from hubwire.jobs.sync.state import OVERDUE_AFTER


def test_the_command_resumes_a_saved_sync_only_if_it_selects_something(sync_api):
    sync_api.create({"enabled": False, "source.databases": []})

    result = sync_api.command("resume")

    assert (result.status, "No database is chosen" in result.err) == (2, True)
    assert (sync_api.status["state"], sync_api.take()) == ("paused", [])
    sync_api.edit({"source.databases": ["demo"]})
    assert sync_api.command("resume").status == 0
    assert sync_api.work()["state"] == "succeeded"


@pytest.mark.parametrize("checkout", ["without the file", "with another schedule"])
def test_a_stacks_sync_is_overdue_by_its_deployed_schedule(
    sync_schedule, recipe, project, cli, monkeypatch, checkout
):
    def concerns():
        attention = cli("status", "--stack", "prod", "--attention", "--json").json
        return [concern["kind"] for entry in attention for concern in entry["concerns"]]

    recipe({"every": "1h"})
    sync_schedule.tick()
    recipe({"every": "7d"})
    if checkout == "without the file":
        (path,) = (project.config / "syncs").iterdir()
        path.unlink()
    monkeypatch.setattr("hubwire.cli.targets.targets_in_stack", lambda *_: [])
    monkeypatch.setattr("hubwire.cli.targets.describe_stack", lambda *_: ({}, {"SyncQueue": "queue"}))
    monkeypatch.setattr(
        sync_health,
        "stores_for",
        lambda options, **_: sync_operate.stores_here(options.session, read_only=False),
    )

    sync_schedule.clock.advance(3600 + OVERDUE_AFTER)
    assert concerns() == []
    sync_schedule.clock.advance(3600)
    assert concerns() == ["overdue"]
    for command in ("pause", "resume"):
        assert sync_schedule.command(command).status == 0
    assert concerns() == []
