"""hubwire sync status, now, pause and resume."""

from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import Session, print_json, print_table, print_text
from hubwire.cli.targets import CommonOptions, StackOptions
from hubwire.config.project import load_usable, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import ConfigError
from hubwire.core.names import suggest
from hubwire.core.period import whole_second
from hubwire.core.plurals import count
from hubwire.handlers.sync import aws_sync_stores, local_sync_stores, sync_stores
from hubwire.jobs import lease, schedule
from hubwire.jobs.sync.definitions import read_definition
from hubwire.jobs.sync.state import SyncState, SyncStores
from hubwire.stores.local import FILE_NAME, Database

Name = Annotated[str, typer.Argument(help="A sync's name, or its file.")]


def status(
    sync: Annotated[str | None, typer.Argument(help="One sync, with its history. Default: all.")] = None,
    *,
    options: CommonOptions,
) -> None:
    """Show each sync's state, progress, and last and next run.

    Example: hubwire sync status --stack hubwire
    """
    stores, names = _find(options, sync)
    states = [lease.expire(stores.read(name), options.session.clock.now()) for name in names]
    if options.as_json:
        runs = ("queued", "running", "last_success", "last_failure", "history")
        shown = ("name", "waiting", "next_at", "after", *runs)
        print_json([{"state": job.phase, **{key: job.to_dict().get(key) for key in shown}} for job in states])
        return
    print_table(["SYNC", "STATE", "LAST SUCCESS", "NEXT", "LATEST RUN"], [_row(state) for state in states])
    for state in states:
        if cause := state.waiting or (state.failing and state.last_failure and state.last_failure.message):
            print_text(f"\n{state.name}: {cause}")
        if task := state.running and state.running.task:
            doing = "running" if task.worker else "starting"
            print_text(f"\n{state.name}: its task is {doing}. {task.arn or ''}".rstrip())
    if sync and states[0].history:
        print()
        rows = [
            [_time(run.started_at), "manual" if run.manual else "scheduled", run.result, in_words(run.counts)]
            for run in states[0].history
        ]
        print_table(["STARTED", "TRIGGER", "RESULT", "COUNTS"], rows)


def now(sync: Name, options: CommonOptions) -> None:
    """Queue a run that compares everything. It does not wait for the run.

    Example: hubwire sync now warehouse --stack hubwire
    """
    stores, (name,) = _find(options, sync)
    if not stores.queue.has_consumer:
        raise ConfigError.of(f"No worker runs here. Add --stack, or use `hubwire sync run {sync}`.")
    schedule.request_now(stores, name, options.session.clock.now())
    options.conclude(name, "queued")


def pause(sync: Name, options: CommonOptions) -> None:
    """Start no more runs. A running one stops before its next write.

    Example: hubwire sync pause warehouse --stack hubwire
    """
    stores, (name,) = _find(options, sync)
    schedule.pause(stores, name)
    options.conclude(name, "paused")


def resume(sync: Name, options: CommonOptions) -> None:
    """End a pause. On a stack, this also queues a run.

    Example: hubwire sync resume warehouse --stack hubwire
    """
    stores, (name,) = _find(options, sync)
    if problems := read_definition(stores, name).problems_if_enabled():
        raise ConfigError.of(f"{name} stays paused. {' '.join(problems)} Edit it in the console.")
    schedule.resume(stores, name, options.session.clock.now())
    if stores.queue.has_consumer:
        schedule.request_now(stores, name, options.session.clock.now())
    options.conclude(name, "resumed")


def in_words(counts: dict[str, int]) -> str:
    always = {"tables": 0, "changes": 0}
    shown = {name: number for name, number in (always | counts).items() if name != "selected"}
    return ", ".join(count(number, name.removesuffix("s"), name) for name, number in shown.items())


def stores_here(session: Session, *, read_only: bool) -> SyncStores:
    """A command that only reads creates no local database."""
    environment = session.environment
    if read_only and not environment.aws_sync_stores and not (environment.home / FILE_NAME).exists():
        return local_sync_stores(Database(None, session.clock))
    return sync_stores(session.wiring)


def stores_for(options: StackOptions, *, read_only: bool) -> SyncStores:
    if not options.stack:
        return stores_here(options.session, read_only=read_only)
    if "SyncQueue" not in (outputs := options.outputs):
        raise ConfigError.of(f"{options.stack} has no syncs.")
    queue_url, table, bucket = outputs["SyncQueue"], outputs["StateTable"], outputs["Bucket"]
    return aws_sync_stores(
        options.aws, options.session.clock, queue_url=queue_url, table=table, bucket=bucket
    )


def _find(options: CommonOptions, sync: str | None) -> tuple[SyncStores, list[str]]:
    session = options.session
    given = [session.sync_file(sync).name] if sync and Path(sync).is_file() else []
    stores = stores_for(options, read_only=False)
    known = set(stores.names())
    if not options.stack:
        files = load_usable(SyncFile, sync_paths(session.environment.config_dir), session.wiring.variables)
        known.update(given, (file.name for file in files))
    if sync is None:
        return stores, sorted(known)
    name = given[0] if given else sync
    if name not in known:
        raise ConfigError.of(f"There is no sync {name}. {suggest(name, known)}")
    return stores, [name]


def _row(state: SyncState) -> list[str]:
    latest = state.running or next(iter(state.history), None)
    success = state.last_success.ended_at if state.last_success else None
    upcoming = f"after {state.after}" if state.after and not state.due_at else _time(state.due_at)
    next_run = "-" if state.phase in ("paused", "removed", "running") else upcoming
    counts = in_words(latest.counts) if latest else "-"
    return [state.name, state.phase, _time(success), next_run, counts]


def _time(seconds: float | None) -> str:
    return whole_second(seconds) if seconds else "-"
