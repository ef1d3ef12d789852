"""hubwire sync: run, preview and test a recipe here."""
# ruff: noqa: PT028 - a command whose name begins with "test" is not a pytest test

import math
import signal
from typing import Annotated

import typer

from hubwire.cli import sync_operate, sync_undo
from hubwire.cli.commands import group
from hubwire.cli.session import (
    AsJson,
    Session,
    handling,
    print_json,
    print_table,
    printable,
    progress_bar,
)
from hubwire.config.sync_file import SyncFile
from hubwire.core.aspects import Stored, Write
from hubwire.core.errors import HubwireError
from hubwire.core.plurals import count
from hubwire.handlers.sync import local_sync_stores
from hubwire.jobs.sync.checks import check_connections, trial
from hubwire.jobs.sync.run import DryRun, LeasedRun
from hubwire.jobs.sync.sources import build_source, check_sync
from hubwire.jobs.sync.state import SyncState, SyncStores
from hubwire.plugins.registry import SYNC_SOURCE, built_in_plugins
from hubwire.stores.local import Database

Recipe = Annotated[str, typer.Argument(help="A recipe's file, or its name in layers/config/syncs.")]


def run(
    session: Session,
    sync: Recipe,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would change. Write nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a sync once, here, comparing everything with DataHub. It needs no AWS.

    With `fargate:` or `packages`, the source runs in an environment of its own, as in a task.

    Example: hubwire sync run warehouse.yaml --dry-run
    """
    file = _checked(session, sync)
    stores = sync_operate.stores_here(session, read_only=dry_run)

    def show(write: Write, stored: Stored | None) -> None:
        if as_json:
            before = stored and stored.value
            print_json({"urn": write.urn, "aspect": write.aspect, "before": before, "after": write.value})
        else:
            print(printable(f"{_change(write, stored)}\n"), end="")

    with progress_bar("tables") as advance:
        leased = LeasedRun(
            file,
            _scratch_copy(session, stores, file.name) if dry_run else stores,
            session.clock,
            math.inf,
            on_progress=lambda counts: advance(counts.get("tables", 0), counts.get("selected")),
            dry_run=DryRun(show, stores.state) if dry_run else None,
        )
        if reason := leased.claim(None):
            raise HubwireError(f"{file.name} does not run: {reason}.")
        # As with Ctrl-C, the run then gives up its lease, so that the next need not wait for it.
        with handling(signal.default_int_handler, signal.SIGTERM):
            ending = leased.execute()
    if as_json:
        summary = {"sync": file.name, "dry_run": dry_run, "result": ending.result, "message": ending.message}
        print_json(summary | ending.counts)
    else:
        note = " (a dry run: nothing was written)" if dry_run else ""
        session.tell(f"{file.name} {ending.result}: {sync_operate.in_words(ending.counts)}{note}")
    if ending.result != "succeeded":
        raise HubwireError(ending.message)


def preview(session: Session, sync: Recipe, as_json: AsJson = False) -> None:
    """List the tables that a run would include and exclude. It reads names only.

    Example: hubwire sync preview warehouse.yaml
    """
    file = _checked(session, sync)
    names = [name for name, spec in built_in_plugins(SYNC_SOURCE).items() if "preview" in spec.methods]
    if file.source_type not in names:
        message = f"only {' and '.join(names)} have a preview. Try `sync run --dry-run`."
        raise file.document.error(("source", "type"), message)
    attempt = trial(file.schedule.limits, session.clock)
    tables = build_source(file, attempt).preview()
    if as_json:
        print_json([vars(table) for table in tables])
    else:
        rows = [[row.database, row.table, "included" if row.included else "excluded"] for row in tables]
        print_table(["DATABASE", "TABLE", ""], rows)
        included = sum(table.included for table in tables)
        session.tell(f"{included:,} of {count(len(tables), 'table')} included.")
    if attempt.problems:
        raise HubwireError("\n".join(attempt.problems))


def test_connection(session: Session, sync: Recipe, as_json: AsJson = False) -> None:
    """Check the source, DataHub and their tokens. The right to write shows only when a run writes.

    Example: hubwire sync test-connection warehouse.yaml
    """
    file = _checked(session, sync)
    checks = check_connections(file, trial(file.schedule.limits, session.clock), ["source", "datahub"])
    if as_json:
        print_json({name: {"ok": check.ok, "message": check.message} for name, check in checks.items()})
    else:
        rows = [[name, "ok" if check.ok else "FAILED", check.message] for name, check in checks.items()]
        print_table([], rows)
    if not all(check.ok for check in checks.values()):
        raise typer.Exit(1)


_OPERATIONS = (sync_operate.status, sync_operate.now, sync_operate.pause, sync_operate.resume, sync_undo.undo)
app = group("Keep DataHub current with another catalog.", run, preview, test_connection, *_OPERATIONS)


def _checked(session: Session, name_or_path: str) -> SyncFile:
    file = session.sync_file(name_or_path)
    session.warn(*check_sync(file, install=True))
    return file


def _scratch_copy(session: Session, stores: SyncStores, name: str) -> SyncStores:
    """A dry run reads what earlier runs published, but takes no lease and stores nothing."""
    scratch = local_sync_stores(Database(None, session.clock))

    def copy_identity(state: SyncState) -> None:
        real = stores.read(name)
        state.identity, state.removed_in = real.identity, real.removed_in

    scratch.change(name, copy_identity)
    return SyncStores(scratch.state, scratch.queue, stores.blobs)


def _change(write: Write, stored: Stored | None) -> str:
    if stored is None:
        return f"+ {write.urn} {write.aspect}"
    if write.value is None:
        return f"- {write.urn} {write.aspect}"
    changed = sorted(
        key for key in {*stored.value, *write.value} if stored.value.get(key) != write.value.get(key)
    )
    return f"~ {write.urn} {write.aspect}: {', '.join(changed)}"
