"""A sync with `fargate:`. ECS's stand-in holds each task, and the test runs its entry point."""

import json
import threading

import pytest

from hubwire.clients.ecs import Ecs
from hubwire.core.errors import HubwireError, UnavailableError
from hubwire.handlers.sync_task import SyncTask
from hubwire.jobs import lease
from hubwire.stores.local import LocalState
from hubwire.testing.servers import Reply
from tests.jobs.test_sync_schedule import during_first
from tests.jobs.test_sync_timing import health
from tests.support.ecs import EcsStandIn
from tests.support.sync_schedule import published


class Killed(BaseException):
    pass


@pytest.fixture
def ecs(sync_schedule, recipe, tmp_path, monkeypatch):
    recipe({"fargate": {}})
    with EcsStandIn(tmp_path) as server:
        server.hold = True
        server.define("sync_raw", "hubwire.handlers.sync_task")
        monkeypatch.setenv("AWS_ENDPOINT_URL_ECS", server.url)
        sync_schedule.environment |= server.environment
        sync_schedule.restart()
        yield server


def run_task(sync_schedule, task):
    """Return its exit status."""
    overrides = task.overrides["containerOverrides"][0]["environment"]
    environment = sync_schedule.environment | {entry["name"]: entry["value"] for entry in overrides}
    return SyncTask(environment, sync_schedule.clock).run()


def beat(clock, times=1):
    """From a source's request: let the time between heartbeats pass, and wait until the last is sent."""
    for _ in range(times):
        before = clock.now()
        clock.hung.set()
        while clock.now() == before:
            threading.Event().wait(0.001)
    clock.hung.set()
    while clock.hung.is_set():
        threading.Event().wait(0.001)


def results(status):
    return [run["result"] for run in status["history"] or []]


def test_the_function_starts_one_task_which_does_the_run(sync_schedule, ecs, datahub, rawtree):
    sync_schedule.tick()
    ((body, _),) = sync_schedule.take()
    sync_schedule.deliver(body)
    sync_schedule.deliver(body)
    status = sync_schedule.after(60)
    (task,) = ecs.tasks
    assert (status["state"], rawtree.requests) == ("running", [])
    assert f"its task is starting. {task.arn}" in sync_schedule.command("status").out
    assert task.overrides["containerOverrides"][0]["environment"] == [
        {"name": "HUBWIRE_RUN", "value": status["running"]["id"]},
        {"name": "HUBWIRE_SYNC", "value": "raw"},
    ]
    assert run_task(sync_schedule, task) == 0
    task.kill()
    assert (results(sync_schedule.after(60)), published(datahub)) == (
        ["succeeded"],
        {"demo.orders", "demo.events"},
    )


@pytest.mark.parametrize("fault", ["lost reply", "killed before", "killed after"])
def test_a_lost_reply_or_a_killed_function_still_gives_exactly_one_task(
    sync_schedule, ecs, monkeypatch, fault
):
    def run(*arguments, real=Ecs.run):
        if fault == "killed after":
            real(*arguments)
        raise Killed

    with monkeypatch.context() as patched:
        if fault == "lost reply":
            patched.setattr(ecs, "respond", lambda request: ecs.answer(request) and Reply(503))
            patched.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
            sync_schedule.after(0)
        else:
            patched.setattr(Ecs, "run", run)
            with pytest.raises(Killed):
                sync_schedule.after(0)
    assert sync_schedule.status["running"]["task"] == {"arn": None}
    status = sync_schedule.after(60)
    assert [task.arn for task in ecs.tasks] == [status["running"]["task"]["arn"]]
    run_task(sync_schedule, ecs.tasks[0])
    assert results(sync_schedule.status) == ["succeeded"]


def test_a_second_task_for_one_run_does_nothing(sync_schedule, ecs, rawtree):
    sync_schedule.after(0)
    during_first(rawtree, "databases", lambda: run_task(sync_schedule, ecs.tasks[0]))
    assert [run_task(sync_schedule, ecs.tasks[0]) for _ in range(2)] == [0, 0]
    assert sum("databases" in request.path for request in rawtree.requests) == 1


@pytest.mark.parametrize(
    ("before", "after", "seconds", "cause"),
    [
        (
            lambda ecs: ecs.fail_next("capacity"),
            None,
            0,
            "could not start. ECS says: Capacity is unavailable",
        ),
        (lambda ecs: ecs.definitions.clear(), None, 0, "TaskDefinition not found"),
        (lambda ecs: ecs.fail_next("pull"), None, 60, "could not start: CannotPullContainerError"),
        (None, lambda task: task.stop("Out of budget"), 60, "The task was stopped: Out of budget."),
        (None, lambda task: task.vanish(), 300, "The task has disappeared"),
        (None, None, 930, "was PENDING and had not begun its run after 15 minutes"),
    ],
)
def test_a_task_that_never_works_is_a_failed_run_with_its_cause(
    sync_schedule, ecs, capsys, datahub, before, after, seconds, cause
):
    if before:
        before(ecs)
    sync_schedule.after(0)
    if after:
        after(ecs.tasks[0])
    if seconds > 60:
        assert sync_schedule.after(seconds - 1)["state"] == "running"
    status = sync_schedule.after(min(seconds, 60))
    assert (results(status), cause in status["last_failure"]["message"]) == (["failed"], True), status
    assert health(sync_schedule, capsys) == {"raw": (1, 0)}
    # If it does start after all, it is too late.
    assert all(task.status == "STOPPED" and run_task(sync_schedule, task) == 0 for task in ecs.tasks)
    assert not datahub.requests
    ecs.define("sync_raw", "hubwire.handlers.sync_task")
    sync_schedule.after(300)
    run_task(sync_schedule, ecs.tasks[-1])
    assert results(sync_schedule.status) == ["succeeded", "failed"]


def fail_and_wait(sync_schedule, ecs):
    """Have the next run fail, and return the minutes until it is tried again."""
    ecs.fail_next("capacity")
    sync_schedule.after(max((sync_schedule.status["next_at"] or 0) - sync_schedule.clock.now(), 0))
    status = sync_schedule.after(60)
    return (status["next_at"] - status["last_failure"]["ended_at"]) / 60


def test_the_wait_doubles_with_each_failure_up_to_the_schedule_and_an_edit_ends_it(
    sync_schedule, ecs, recipe
):
    recipe({"fargate": {}, "every": "30m"})
    assert [fail_and_wait(sync_schedule, ecs) for _ in range(5)] == [5, 10, 20, 30, 30]
    assert (sync_schedule.after(600)["queued"], ecs.tasks) == (None, [])
    recipe({"fargate": {"memory": 8}, "every": "30m"})
    sync_schedule.tick()
    assert sync_schedule.status["next_at"] == sync_schedule.clock.now()
    assert fail_and_wait(sync_schedule, ecs) == 5


def test_a_task_stores_the_longer_wait_together_with_its_failure(sync_schedule, ecs, rawtree):
    fail_and_wait(sync_schedule, ecs)
    sync_schedule.after(240)
    rawtree.respond = lambda _: Reply(400)
    run_task(sync_schedule, ecs.tasks[0])
    status = sync_schedule.status
    assert (results(status), status["next_at"] - status["last_failure"]["ended_at"]) == (["failed"] * 2, 600)


def test_a_success_of_the_sync_that_it_follows_ends_the_wait(sync_schedule, ecs, recipe, project, cli):
    project.write("syncs/first.yaml", recipe({"name": "first", "every": "7d"}).read_text())
    recipe({"fargate": {}, "after": "first"})
    sync_schedule.after(0)
    assert [fail_and_wait(sync_schedule, ecs) for _ in range(3)] == [5, 10, 20]
    cli("sync", "now", "first")
    sync_schedule.work()
    assert (sync_schedule.after(240)["state"], len(ecs.tasks)) == ("running", 1)


def test_heartbeats_keep_the_lease_of_a_silent_source(sync_schedule, ecs, rawtree):
    def wait_long():
        beat(sync_schedule.clock, 2 * lease.TERM // lease.HEARTBEAT)
        sync_schedule.tick()

    sync_schedule.after(0)
    during_first(rawtree, "databases", wait_long)
    run_task(sync_schedule, ecs.tasks[0])
    assert (results(sync_schedule.status), ecs.tasks[0].desired_status) == (["succeeded"], "RUNNING")


def test_a_heartbeat_that_fails_does_not_end_the_run(sync_schedule, ecs, rawtree, monkeypatch):
    def unreachable(*_):
        raise UnavailableError("The table is out of reach.")

    def outage():
        with monkeypatch.context() as patched:
            patched.setattr(LocalState, "get", unreachable)
            beat(sync_schedule.clock)

    sync_schedule.after(0)
    during_first(rawtree, "databases", outage)
    run_task(sync_schedule, ecs.tasks[0])
    assert results(sync_schedule.status) == ["succeeded"]


def test_a_short_outage_of_the_store_does_not_lose_a_long_runs_result(sync_schedule, ecs, monkeypatch):
    failures = [UnavailableError("The table is out of reach.")] * 3

    def put(store, key, value, *rest, real=LocalState.put):
        if value.get("last_success") and failures:
            raise failures.pop()
        return real(store, key, value, *rest)

    sync_schedule.after(0)
    monkeypatch.setattr(LocalState, "put", put)
    assert (run_task(sync_schedule, ecs.tasks[0]), results(sync_schedule.status)) == (0, ["succeeded"])
    assert not failures


@pytest.mark.parametrize(("vanishes", "cause"), [(False, "sent no heartbeat"), (True, "has disappeared")])
def test_a_task_without_a_heartbeat_fails_is_stopped_and_writes_no_more(
    sync_schedule, ecs, rawtree, datahub, vanishes, cause
):
    def freeze():
        if vanishes:
            ecs.tasks[0].vanish()
        sync_schedule.clock.advance(151)
        sync_schedule.tick()

    sync_schedule.after(0)
    during_first(rawtree, "databases", freeze)
    run_task(sync_schedule, ecs.tasks[0])
    (run,) = sync_schedule.status["history"]
    assert (cause in run["message"], ecs.tasks[0].desired_status, datahub.proposals) == (True, "STOPPED", [])


def test_a_run_ends_even_if_ecs_cannot_be_asked(sync_schedule, ecs):
    sync_schedule.after(0)
    ecs.respond = lambda _: Reply(400, b'{"__type": "AccessDeniedException", "message": "Not allowed"}')
    sync_schedule.clock.advance(1230)
    with pytest.raises(HubwireError, match=r"raw: .*Not allowed"):
        sync_schedule.tick()
    assert "ECS could not be asked" in sync_schedule.status["last_failure"]["message"]


def test_the_wait_doubles_even_if_ecs_cannot_be_asked(sync_schedule, ecs):
    fail_and_wait(sync_schedule, ecs)
    sync_schedule.after(240)
    ecs.respond = lambda _: Reply(400, b'{"__type": "AccessDeniedException", "message": "Not allowed"}')
    sync_schedule.clock.advance(1230)
    with pytest.raises(HubwireError, match="Not allowed"):
        sync_schedule.tick()
    status = sync_schedule.status
    assert (status["next_at"] - status["last_failure"]["ended_at"], status["queued"]) == (600, None)


def test_a_pause_stops_a_task_that_is_starting_or_whose_source_is_silent(
    sync_schedule, ecs, rawtree, datahub
):
    def pause():
        sync_schedule.command("pause")
        beat(sync_schedule.clock)

    sync_schedule.after(0)
    sync_schedule.command("pause")
    assert (run_task(sync_schedule, ecs.tasks[0]), rawtree.requests) == (0, [])
    sync_schedule.command("resume")
    sync_schedule.work()
    during_first(rawtree, "databases", pause)
    assert run_task(sync_schedule, ecs.tasks[1]) == 0
    assert [run["message"] for run in sync_schedule.status["history"]] == ["The sync was paused."] * 2
    assert not datahub.proposals


def test_a_run_may_take_hours_but_not_pass_its_limit(sync_schedule, ecs, recipe, rawtree):
    for limit in ("10h", "8h"):
        recipe({"fargate": {}, "limits": {"duration": limit}})
        during_first(rawtree, "databases", lambda: sync_schedule.clock.advance(9 * 3600))
        sync_schedule.after(0)
        run_task(sync_schedule, ecs.tasks[-1])
    status = sync_schedule.status
    assert results(status) == ["failed", "succeeded"]
    assert "passed its limit of 28800 s" in status["last_failure"]["message"]


def test_a_failed_run_exits_with_1_and_its_log_has_no_secret(sync_schedule, ecs, rawtree, capsys):
    sync_schedule.after(0)
    rawtree.respond = lambda _: Reply(400, f"No such key: {rawtree.key}".encode())
    assert run_task(sync_schedule, ecs.tasks[0]) == 1
    output = capsys.readouterr().out + json.dumps([request.json for request in ecs.requests])
    assert ("raw failed." in output, rawtree.key in output) == (True, False)


def test_a_stack_without_ecs_says_what_to_do(sync_schedule, ecs, monkeypatch):
    monkeypatch.setattr(Ecs, "from_environment", lambda *_: None)
    monkeypatch.setattr("hubwire.handlers.environment.Environment.function_name", "sync")
    monkeypatch.setattr("hubwire.handlers.environment.Environment.aws_sync_stores", None)
    assert "Run `hubwire stack`, and deploy" in sync_schedule.after(0)["last_failure"]["message"]


def test_without_a_stack_the_sync_runs_in_this_process(sync_schedule, recipe, rawtree):
    recipe({"fargate": {}})
    during_first(rawtree, "databases", lambda: sync_schedule.clock.advance(3000))
    assert results(sync_schedule.after(0)) == ["succeeded"]


def test_a_run_on_a_laptop_holds_only_a_short_lease(sync_schedule, recipe, rawtree):
    recipe({"fargate": {}})
    stores, seen = sync_schedule.handler._service.stores, []
    during_first(rawtree, "databases", lambda: seen.append(stores.read("raw").running))
    assert sync_schedule.command("run").status == 0
    assert seen[0].lease_until - seen[0].started_at == 150
