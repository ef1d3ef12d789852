"""The `apply_transformers` action."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Literal

from pydantic import Field

from hubwire.builtin.catalog_action import CatalogAction, CatalogActionSettings, Concerns
from hubwire.builtin.catalog_events import removals_in, selected
from hubwire.builtin.rules.rule import check_rules, load_rules
from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.view import AspectReader, CatalogView, Slot
from hubwire.catalog.writer import CatalogWriter, Goal
from hubwire.compat.rule import Rule, RunInfo
from hubwire.config.document import KeyPath
from hubwire.config.file import ConfigFile
from hubwire.config.models import Block
from hubwire.config.reader import SettingsReader
from hubwire.core.changes import subject_of
from hubwire.core.errors import Problem
from hubwire.core.event import Event
from hubwire.core.parallel import chunks
from hubwire.plugins.privileges import EntityWrite, transformer_writes


class ApplyTransformersAction(CatalogAction):
    """Run DataHub's dataset transformers on each dataset that is created or changed."""

    rate = 50
    needs_sdk = True

    class Config(CatalogActionSettings):
        transformers: list[Block] = Field(min_length=1, description="As in an ingestion recipe.")
        entity_types: list[str] | None = Field(None, description="Default: datasets.")
        column_aspect: Literal["editableSchemaMetadata", "schemaMetadata"] = Field(
            "editableSchemaMetadata",
            description="Where columns' tags and terms go. Each ingestion replaces `schemaMetadata`.",
        )

        def datahub_writes(self) -> list[EntityWrite]:
            own = map(EntityWrite, self.entity_types or ["dataset"])
            return [*own, *transformer_writes(self.transformers)]

    _config: Config

    @staticmethod
    def check_file(file: ConfigFile, reader: SettingsReader, at: KeyPath) -> list[Problem]:
        return check_rules(file, reader, (*at, "transformers"), live=True)

    def wants(self, event: Event) -> bool:
        asset = subject_of(event.body)
        # A callback that gives a new value each time would otherwise react to its own change forever.
        own = event.body.get("systemMetadata", {}).get("runId") == self._services.run_id
        return bool(asset and not own and asset.type in self.entity_types)

    def react(self, writer: CatalogWriter, events: list[Event]) -> None:
        subjects = [(event, asset.urn) for event in events if (asset := subject_of(event.body))]
        removals = {slot for event in events for slot in removals_in(event)}
        skipped = self._apply(writer, (urn for _, urn in subjects), removals)
        for event, urn in subjects:
            if urn in skipped:
                self._services.explain(event, f"action apply_transformers: skips {urn}: {skipped[urn]}")

    def backfill(self, writer: CatalogWriter, urns: list[str], concerns: Concerns) -> None:
        self._apply(writer, selected(writer.datahub, urns, concerns), set())

    @cached_property
    def entity_types(self) -> list[str]:
        from hubwire.builtin.rules.runner import entity_types_of

        reader = AspectReader(self._services.datahub_client())
        return entity_types_of(self._run_info(self._services.dry_run), reader, self._config.entity_types)

    @cached_property
    def _rules(self) -> list[Rule]:
        return load_rules(self._config.transformers, self._services.folders)

    def _run_info(self, dry_run: bool) -> RunInfo:
        return RunInfo(self._services.run_id, self._services.pipeline, dry_run, self._rules)

    def _apply(self, writer: CatalogWriter, urns: Iterable[str], removals: set[Slot]) -> dict[str, str]:
        """Return the entities that were skipped, each with the reason."""
        from hubwire.builtin.rules.runner import TransformerRunner

        config, run = self._config, self._run_info(writer.options.dry_run)
        skipped: dict[str, str] = {}

        def goals(chunk: list[str], view: CatalogView) -> Iterable[Goal]:
            view.removals |= removals
            runner = TransformerRunner(view, chunk, config.entity_types, config.column_aspect)
            skipped.update(runner.skipped)
            return runner.goals(run)

        for chunk in chunks(dict.fromkeys(urns), AT_ONCE):
            writer.settle(partial(goals, chunk))
        return skipped
