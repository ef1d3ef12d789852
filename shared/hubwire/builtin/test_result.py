"""The `test_result` action."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydantic import Field

from hubwire.builtin.catalog_action import CatalogActionSettings
from hubwire.builtin.policy_action import PolicyAction
from hubwire.catalog.facts import Facts
from hubwire.catalog.view import AspectReader, CatalogView, existence_aspects
from hubwire.catalog.writer import CatalogWriter, Goal, WriteOptions
from hubwire.config.document import KeyPath
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.reader import SettingsReader
from hubwire.core.aspects import Write
from hubwire.core.changes import SYSTEM_ACTOR, stamp_of
from hubwire.core.errors import Problem
from hubwire.core.event import Event
from hubwire.core.names import slug
from hubwire.plugins.privileges import SUBJECTS, EntityWrite
from hubwire.plugins.services import PluginServices

_RESULTS = "testResults"
_LISTS = {True: ("failing", "FAILURE"), False: ("passing", "SUCCESS")}
"""By the value of `firing`: the aspect's list, and the result's type."""


class TestResultAction(PolicyAction):
    """Show in DataHub's Governance tab whether each entity passes a policy."""

    backfill = None  # type: ignore[assignment]  # A scan is its backfill.

    class Config(CatalogActionSettings):
        name: str | None = Field(
            None, min_length=1, description="The test's name in DataHub. By default the pipeline's."
        )
        description: str | None = Field(None, description="What the policy asks for, and how to comply.")
        category: str = Field("Governance", min_length=1, description="Shown beside the name.")

        def datahub_writes(self) -> list[EntityWrite]:
            return [EntityWrite(SUBJECTS), EntityWrite("test")]

    @staticmethod
    def check_file(file: PipelineFile, reader: SettingsReader, at: KeyPath) -> list[Problem]:
        document, block = file.document, at[:-1]
        if file.source_type != "search" or file.outline.alert is None:
            message = "test_result shows a policy's verdicts, so it needs the `search` source and `alert:`."
            raise document.error((*block, "type"), message)
        for key in ("when", "for_each"):
            if document.get((*block, key)) is not None:
                message = "cannot be used with test_result, which shows every verdict. Narrow the search."
                raise document.error((*block, key), message)
        earlier = file.action_blocks[: file.action_blocks.index(block)]
        if any(document.get((*other, "type")) == "test_result" for other in earlier):
            raise document.error((*block, "type"), "a policy is one test in DataHub. Keep one test_result.")
        return []

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services)
        self._test = f"urn:li:test:hubwire.{slug(services.pipeline)}"
        self._info = {
            "name": config.name or services.pipeline,
            "category": config.category,
            **({"description": config.description} if config.description else {}),
            # Without `json` there is nothing for DataHub Cloud's own engine to evaluate.
            "definition": {"type": "JSON"},
        }

    def wants(self, event: Event) -> bool:
        return "verdict" in event.meta

    def why_not(self, event: Event) -> str:
        return "shows only the verdicts of a scan"

    def writer(self, options: WriteOptions) -> CatalogWriter:
        # A result is a fact about the entity and not an edit of it, so a scan restores an undone one.
        writer = super().writer(replace(options, mode="backfill") if options.mode == "events" else options)
        # Every result of this test is the action's to replace, even if a local run wrote it.
        writer.ledger.author = replace(
            writer.ledger.author,
            marks=lambda result: isinstance(result, dict) and result["test"] == self._test,
        )
        return writer

    def react(self, writer: CatalogWriter, events: list[Event]) -> None:
        # The UI hides the results of a test that has no testInfo.
        datahub = writer.datahub
        if not writer.options.dry_run and AspectReader(datahub).value(self._test, "testInfo") != self._info:
            datahub.write([Write(self._test, "testInfo", self._info)], writer.run_id, self._services.now())
        super().react(writer, events)

    def _show(self, writer: CatalogWriter, events: list[Event]) -> None:
        results = {event.body["entityUrn"]: self._result(event) for event in events if self.wants(event)}
        writer.settle(partial(self._goals, results))

    def _result(self, event: Event) -> Facts:
        """Empty for an entity that has left the scope."""
        if (firing := event.meta["verdict"]["firing"]) is None:
            return {}
        field, kind = _LISTS[firing]
        stamp = {"time": stamp_of(event.body)["time"], "actor": SYSTEM_ACTOR}
        return {(field, self._test): {"test": self._test, "type": kind, "lastComputed": stamp}}

    def _goals(self, results: dict[str, Facts], view: CatalogView) -> Iterator[Goal]:
        view.load({urn: (_RESULTS, *existence_aspects(urn)) for urn in results})
        for urn, result in results.items():
            yield Goal(urn, _RESULTS, result if view.exists(urn) else {}, complete=True)
