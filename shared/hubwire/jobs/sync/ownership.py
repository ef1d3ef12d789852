"""A sync's part in the record of who wrote what: its name there, and taking its values back."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import uuid4

from hubwire.catalog import old_journal
from hubwire.catalog.ledger import AT_ONCE, Ledger
from hubwire.catalog.migration import carry_over_memory
from hubwire.catalog.wants import Author
from hubwire.catalog.writer import CatalogWriter, WriteOptions
from hubwire.clients.datahub import DataHubClient
from hubwire.config.sync_file import RunLimits, SyncFile
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import HubwireError, PermanentError
from hubwire.core.parallel import chunks
from hubwire.core.sync_run import SyncRun
from hubwire.jobs import lease, schedule
from hubwire.jobs.lease import StoppedError
from hubwire.jobs.sync.attempt import RunningAttempt
from hubwire.jobs.sync.sources import datahub_client
from hubwire.jobs.sync.state import SyncState, SyncStores, memory_key
from hubwire.plugins.binding import source_plugin
from hubwire.stores.base import State


def open_writer(
    file: SyncFile,
    stores: SyncStores,
    records: State,
    datahub: DataHubClient,
    attempt: SyncRun,
    options: WriteOptions,
    before_write: Callable[[int], None],
) -> CatalogWriter:
    """The sync's writer. What an earlier release remembered of the sync is moved into the record first."""
    author = _author(file, stores.read(file.name))
    server = attempt.call("DataHub", datahub.identity)
    journals = old_journal.find(records, file, dry_run=options.dry_run)
    ledger = Ledger(records, server, author, options.dry_run, journals)
    writer = CatalogWriter(datahub, ledger, attempt.id, options, throttle=before_write)
    attempt.call("DataHub", partial(carry_over_memory, writer, stores.blobs, memory_key(file.name)))
    return writer


def _author(file: SyncFile, state: SyncState) -> Author:
    """A built-in source that also writes from a pipeline, as a mirror does, declares `Config.writer`."""
    # A saved sync that reuses a removed one's name must not take that one's tables for dropped.
    name = f"{file.name}#{state.removed_in}" if state.removed_in else file.name
    given = file.reader.value((), ["pipeline_name", "run_id"])
    author = Author.sync(name, file.source_type, given.get("pipeline_name"), given.get("run_id"))
    if (plugin := source_plugin(file)) and plugin.built_in and plugin.spec.model_with("writer"):
        return replace(author, name=plugin.settings(file.reader).writer)
    return author


def undo_sync(
    file: SyncFile,
    stores: SyncStores,
    clock: Clock,
    options: WriteOptions,
    on_progress: Callable[[int], None],
) -> list[str]:
    """Take back what a sync wrote, and return DataHub's refusals. It pauses the sync, unless a dry run."""

    def ensure_paused(_aspects: int) -> None:
        if not stores.read(file.name).paused:
            raise StoppedError(f"{file.name} was resumed, so the undo has stopped.")

    limits = RunLimits.model_construct(duration=math.inf)
    attempt = RunningAttempt(f"hubwire-undo-{uuid4().hex}", limits, Deadline(math.inf, clock))
    datahub = datahub_client(file)
    attempt.call("DataHub", datahub.version)
    if not options.dry_run:
        # A mirror's name is among its source's settings. A fault in those must not leave the sync paused.
        _author(file, stores.read(file.name))
        _pause(stores, file.name, clock.now())
    writer = open_writer(file, stores, stores.state, datahub, attempt, options, ensure_paused)
    for urns in chunks(writer.ledger.entities(), AT_ONCE):
        try:
            attempt.call("DataHub", partial(writer.undo, urns))
        except PermanentError as error:
            attempt.problem(str(error))
        on_progress(len(urns))
    return attempt.problems


def _pause(stores: SyncStores, name: str, now: float) -> None:
    """Otherwise the next scheduled run would write everything again."""

    def edit(state: SyncState) -> None:
        lease.expire(state, now).compared_at = 0

    stores.register([name])
    schedule.pause(stores, name)
    if stores.change(name, edit).running:
        raise HubwireError(
            f"A run of {name} is under way. The sync is now paused, and the run stops before its next write. "
            "Then run this command again."
        )
