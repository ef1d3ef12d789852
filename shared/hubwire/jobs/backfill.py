"""Applies a pipeline's action to what the catalog already holds, and takes its changes back."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hubwire.builtin.catalog_action import CatalogAction
from hubwire.catalog.facts import digest
from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.writer import WriteOptions
from hubwire.clients.search import Scope, search
from hubwire.core.deadline import current_clock
from hubwire.core.errors import ConfigError, PermanentError, TransientError
from hubwire.core.names import slug, suggest
from hubwire.core.parallel import chunks
from hubwire.core.retry import RetryPolicy
from hubwire.decode.filter import BuiltInFilter
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import State, read, update

log = logging.getLogger("hubwire")

_RETRY = RetryPolicy(count=4)
_PAGE = 500
_RESUMES_WITHIN = 7 * 86_400


def actions_for(plan: Plan, mode: str, name: str | None = None) -> list[PlannedAction]:
    """The actions that a backfill or an undo runs: the one that is named, or else all that have one."""
    names = [action.name for action in plan.actions]
    if name is not None and name not in names:
        raise ConfigError.of(f"{plan.file.name} has no action {name}. {suggest(name, names)}")
    undoes, document = mode == "undo", plan.file.document
    named = [action for action in plan.actions if name in (None, action.name)]
    able = [
        action
        for action in named
        if action.plugin.spec.backfills or (undoes and action.plugin.spec.keeps_journal)
    ]
    if not able:
        message = (
            "only apply_transformers, label, test_result, the three propagations and a mirror have an undo."
            if undoes
            else "only apply_transformers, label and the three propagations have a backfill."
        )
        raise document.error(
            named[0].plugin.type_at if named else (*plan.file.action_blocks[0], "type"), message
        )
    if undoes:
        return able
    if plan.source.needs.scans:
        raise document.error(("source", "type"), "needs no backfill: `hubwire run` scans the whole scope.")
    # Leaving a condition out would write to entities that the pipeline itself leaves alone.
    message = "works on events, and a backfill has none."
    if plan.alert:
        raise document.error(("alert",), message)
    for action in able:
        if action.expressions:
            at = (*action.plugin.at[:-1], "when" if action.when else "for_each")
            raise document.error(at, f"{message} Say it in the filters, or choose another with --action.")
    return able


class Backfill:
    def __init__(self, plan: Plan, state: State, options: WriteOptions, planned: PlannedAction) -> None:
        """`planned` is one of `actions_for`."""
        file, action = plan.file, planned.plugin
        services = PluginServices(file, state, dry_run=options.dry_run).for_action(planned.name)
        self._action: CatalogAction = action.open(file, services)
        self._filters: list[BuiltInFilter] = [ref.open(file, services) for ref in plan.prefilters]
        self._state = state
        self._key = f"{slug(file.name)}#backfill" + (f"#{planned.name}" if planned.named else ""), "backfill"
        self._writer = _RETRY.call(partial(self._action.writer, options))
        server = self._writer.datahub.server
        self._fingerprint = digest([repr(file.document.data), repr(action.checked), server])
        self.examined = self.failed = 0
        self.resumed = False

    def run(self, *, restart: bool = False) -> Iterator[int]:
        """After each chunk of entities, yield how many have been examined so far."""
        return self._undo() if self._writer.options.mode == "undo" else self._apply(restart)

    def _apply(self, restart: bool) -> Iterator[int]:
        """A run that writes saves a checkpoint. The next resumes it if the file and server are the same."""
        writer = self._writer
        saved = {} if restart or writer.options.dry_run else read(self._state, self._key).value
        after = saved.get("after") if saved.get("subject") == self._fingerprint else None
        self.resumed = after is not None
        types = _RETRY.call(lambda: self._action.entity_types)
        while types:
            try:
                urns, after, _ = _RETRY.call(partial(search, writer.datahub, Scope(types), _PAGE, after))
            except (PermanentError, TransientError) as error:
                if not (self.resumed and self.examined == 0):
                    raise
                log.warning("The search cannot go on from its saved place, so it begins again. %s", error)
                self.resumed, after = False, None
                continue
            yield from self._each_chunk(
                urns, lambda chunk: self._action.backfill(writer, chunk, self._concerns)
            )
            if not writer.options.dry_run and (after is None or not self.failed):
                self._save_checkpoint(after)
            if after is None:
                return

    def _save_checkpoint(self, after: str | None) -> None:
        checkpoint = {"subject": self._fingerprint, "after": after, "at": current_clock().now()}
        update(self._state, self._key, lambda _: checkpoint, lifetime=_RESUMES_WITHIN)

    def _undo(self) -> Iterator[int]:
        """No checkpoint is needed: a second run finds nothing to do for what the first took back."""
        writer = self._writer
        for urns in chunks(writer.ledger.entities(), AT_ONCE):
            yield from self._each_chunk(urns, writer.undo)

    def _each_chunk(
        self, urns: list[str], work: Callable[[list[str]], None], size: int = AT_ONCE
    ) -> Iterator[int]:
        for chunk in chunks(urns, size):
            try:
                _RETRY.call(partial(work, chunk))
            except PermanentError as error:
                if chunk[1:]:
                    yield from self._each_chunk(chunk, work, 1)
                    continue
                self.failed += 1
                log.error("%s: %s", chunk[0], error)
            self.examined += len(chunk)
            yield self.examined

    def _concerns(self, known: dict[str, Any]) -> bool:
        return all(prefilter.may_concern(known) for prefilter in self._filters)
