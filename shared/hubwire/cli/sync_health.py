"""The syncs that `hubwire status` judges: a stack's, or this machine's."""

from dataclasses import replace

from hubwire.cli.sync_operate import stores_for
from hubwire.cli.targets import StackOptions
from hubwire.config.project import load_all, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.handlers.sync import definitions
from hubwire.jobs import lease
from hubwire.ops.attention import Assessment, assess_sync, assess_unreadable_syncs


def assess_syncs(options: StackOptions) -> list[Assessment]:
    session, now = options.session, options.session.clock.now()
    if options.stack and "SyncQueue" not in options.outputs:
        return []
    stores = stores_for(options, read_only=True)
    files, problems = load_all(SyncFile, sync_paths(session.environment.config_dir), session.wiring.variables)
    saved, names = replace(definitions(session.wiring), stores=stores), stores.names()
    recipes = {file.name: file for file in files} | {
        name: saved.recipe(definition) for name, definition in saved.of(names).items() if definition.settings
    }
    states = [lease.expire(stores.read(name), now) for name in (names if options.stack else recipes)]
    if options.stack:
        # This checkout may differ from what is deployed, so the dispatcher's own note comes first.
        for state in states:
            if state.overdue_at is not None and state.phase != "removed":
                recipes.pop(state.name, None)
    assessments = [
        assess_sync(state, recipes.get(state.name), now)
        for state in states
        if state.name in recipes or state.phase != "removed"
    ]
    return assessments if options.stack else [*assessments, *assess_unreadable_syncs(problems)]
