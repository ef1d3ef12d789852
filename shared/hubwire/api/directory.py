"""Every sync, saved or declared in a file, and how it is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from hubwire.api import bodies, views
from hubwire.api.replies import RefusalError
from hubwire.config.sync_file import SOURCE, SyncFile
from hubwire.core.deadline import Clock
from hubwire.core.errors import Problem
from hubwire.core.names import slug
from hubwire.core.parallel import in_order
from hubwire.jobs import lease
from hubwire.jobs.sync.definitions import Definition, Definitions
from hubwire.jobs.sync.state import SyncState, SyncStores
from hubwire.ops.attention import Assessment, assess_sync

_IDENTITY = ("platform_instance", "env")
_READERS = 8


@dataclass(frozen=True)
class SyncEntry:
    recipe: SyncFile
    definition: Definition | None = None

    @property
    def file(self) -> str | None:
        recipe = self.recipe
        return None if self.definition else str(recipe.path.absolute().relative_to(recipe.root))


@dataclass(frozen=True)
class SyncDirectory:
    definitions: Definitions
    files: Callable[[], dict[str, SyncFile]]
    """By slug."""
    problems: Callable[[], list[Problem]]
    """Of the files that cannot be read."""
    catalog_url: str | None
    clock: Clock

    @property
    def stores(self) -> SyncStores:
        return self.definitions.stores

    def saved(self) -> list[Definition]:
        return [saved for saved in self.definitions.of(self.stores.names()).values() if saved.settings]

    def with_states(self) -> list[tuple[SyncEntry, SyncState]]:
        """Every sync, in the order of their names."""
        by_name = {name: SyncEntry(file) for name, file in self.files().items()}
        by_name |= {saved.name: self.entry(saved) for saved in self.saved()}
        entries = [by_name[name] for name in sorted(by_name)]
        return list(zip(entries, in_order(self.state, entries, _READERS), strict=True))

    def entry(self, definition: Definition) -> SyncEntry:
        return SyncEntry(self.definitions.recipe(definition), definition)

    def find(self, sync: str) -> SyncEntry:
        if (definition := self.definitions.get(sync)).settings:
            return self.entry(definition)
        files = self.files()
        if file := files.get(sync) or files.get(slug(sync)):
            return SyncEntry(file)
        raise RefusalError(404, "There is no such sync.")

    def state(self, entry: SyncEntry) -> SyncState:
        """As it will be once the dispatcher has caught up. It is for showing, and is not stored."""
        state, saved = lease.expire(self.stores.read(entry.recipe.name), self.clock.now()), entry.definition
        # The sync exists, even if the dispatcher last saw it as removed.
        state.fingerprint = entry.recipe.fingerprint
        if saved and saved.revision > state.revision:
            # The save was interrupted, and the dispatcher has not applied it yet.
            state.paused = not (saved.settings or {})["enabled"]
        return state

    def assess(self, entry: SyncEntry, state: SyncState) -> Assessment:
        return assess_sync(state, entry.recipe, self.clock.now())

    def summary(self, entry: SyncEntry, state: SyncState) -> views.SyncSummary:
        recipe, settings = entry.recipe, entry.definition and entry.definition.settings
        timing, assessment = recipe.schedule, self.assess(entry, state)
        return views.SyncSummary(
            id=slug(recipe.name),
            name=recipe.name,
            type=recipe.source_type,
            every_seconds=None if timing.cron or timing.after else timing.every,
            cron=timing.cron,
            timezone=timing.timezone if timing.cron else None,
            after=timing.after,
            fargate=timing.fargate is not None,
            file=entry.file,
            catalog_url=(settings and settings["destination"]["web_url"]) or self.catalog_url,
            status=self._status(entry, state),
            health=assessment.health,
            concerns=views.concerns_of(assessment, with_details=True),
        )

    def view(self, entry: SyncEntry) -> views.Sync:
        state, saved = self.state(entry), entry.definition
        summary = self.summary(entry, state)
        if saved is None:
            return views.Sync(**vars(summary), declared=_declared(entry.recipe))
        settings = (saved.settings or {}) | {"enabled": summary.status.state != "paused"}
        more = {
            "settings": bodies.Settings.model_validate(settings),
            "saved_tokens": sorted(saved.tokens, reverse=True),
            "revision": revision_of(saved, state),
            "updated_at": saved.updated_at,
            "updated_by": saved.updated_by,
        }
        return views.Sync.model_validate(vars(summary) | more)

    def _status(self, entry: SyncEntry, state: SyncState) -> views.Status:
        phase, stored = state.phase if entry.recipe.enabled else "disabled", state.to_dict()
        status = {key: stored.get(key) for key in ("waiting", "running", "last_success", "last_failure")}
        if task := state.running and state.running.task:
            status["running"] = stored["running"] | {"task_arn": task.arn, "starting": not task.worker}
        status["next_run_at"] = None if phase in ("disabled", "paused", "running") else state.due_at
        return views.Status.model_validate(status | {"state": phase, "failing": bool(state.failing)})


def revision_of(definition: Definition, state: SyncState) -> int:
    """The revision that the API shows. A pause raises it, so an edit begun earlier cannot undo the pause."""
    return definition.revision + state.switches


def _declared(file: SyncFile) -> dict[str, Any]:
    """Only known keys are shown, because an address or an unknown setting may be a secret."""
    block, source = file.document.get(SOURCE), bodies.SOURCES.get(file.source_type)
    shown = _IDENTITY + (source.selection_keys if source else ())
    written = {key: block[key] for key in shown if isinstance(block, dict) and key in block}
    return dict(to_jsonable_python(written, fallback=str, inf_nan_mode="strings"))
