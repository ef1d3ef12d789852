"""hubwire sync undo."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from hubwire.catalog.writer import FactChange, WriteOptions
from hubwire.cli.backfill import print_change
from hubwire.cli.session import print_json, progress_bar
from hubwire.cli.sync_operate import Name, stores_for
from hubwire.cli.targets import Apply, CommonOptions
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import HubwireError
from hubwire.core.plurals import count
from hubwire.handlers.sync import definitions
from hubwire.jobs.sync.ownership import undo_sync
from hubwire.jobs.sync.state import SyncStores
from hubwire.stores.token_cipher import KmsTokenCipher


def undo(sync: Name, apply: Apply = False, *, options: CommonOptions) -> None:
    """Revert a sync's changes.

    It takes back its tags, owners and other shared values, and soft-deletes the entities that it created.

    People's edits and other writers' values stay. With --apply, the sync is paused first. After `sync
    resume`, its next run publishes everything again.

    Example: hubwire sync undo warehouse --stack hubwire --apply
    """
    session = options.session
    file, stores = _find(options, sync, read_only=not apply)
    totals: Counter[str] = Counter(examined=0, changes=0, soft_deleted=0)

    def show(changes: list[FactChange]) -> None:
        for change in changes:
            totals["changes"] += 1
            totals["soft_deleted"] += change.aspect == "status" and change.after is True
            print_change(change, as_json=options.as_json)

    with progress_bar("entities") as advance:

        def on_progress(entities: int) -> None:
            totals["examined"] += entities
            advance(totals["examined"], None)

        writing = WriteOptions("undo", not apply, report=show)
        refusals = undo_sync(file, stores, session.clock, writing, on_progress)
    if options.as_json:
        print_json({"sync": file.name, "applied": apply, **totals, "refusals": refusals})
    else:
        examined = count(totals["examined"], "entity", "entities")
        changes = count(totals["changes"], "change")
        hidden = count(totals["soft_deleted"], "soft delete")
        outcome = (
            "written. The sync is paused" if apply else "to make. --apply writes them, and pauses the sync"
        )
        session.tell(f"{file.name}: {examined} examined, {changes} ({hidden}) {outcome}.")
        session.tell("After `hubwire sync resume`, its next run publishes everything again.")
    if refusals:
        raise HubwireError("\n".join(refusals))


def _find(options: CommonOptions, sync: str, *, read_only: bool) -> tuple[SyncFile, SyncStores]:
    """The recipe says how to reach DataHub. It is a file here, or was saved through the API."""
    session = options.session
    saved = replace(definitions(session.wiring), stores=stores_for(options, read_only=read_only))
    if options.stack:
        key = session.environment.get("HUBWIRE_TOKEN_KEY")
        saved = replace(saved, cipher=KmsTokenCipher(options.aws, key))
    if not Path(sync).is_file() and (definition := saved.get(sync)).settings:
        return saved.recipe(definition), saved.stores
    return session.sync_file(sync), saved.stores
