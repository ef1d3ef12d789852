"""The `search` source: one event for each entity in a scope, on a schedule."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from hubwire.config.pipeline_file import SOURCE
from hubwire.config.search_source import SearchSource
from hubwire.core.errors import HubwireError
from hubwire.core.event import ENTITY_SCAN
from hubwire.core.record import Record
from hubwire.core.retry import RetryPolicy
from hubwire.core.scan import scan_record
from hubwire.pipeline.batching import batch_size
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.source import PollRequest, PollResult, ScheduledSource, SourceNeeds
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import State

if TYPE_CHECKING:
    from hubwire.pipeline.runner import Runner

_PAGE = 500
_PAGE_WITH_COLUMNS = 200


class SearchEventSource(ScheduledSource):
    Config = SearchSource
    needs = SourceNeeds(schedule=True, datahub=True, scans=True)
    event_types = {ENTITY_SCAN}
    ignored_settings = {
        ("lambda", "cluster"): "this source does not read Kafka.",
        ("lambda", "starting_position"): "every scan covers the whole scope.",
        ("lambda", "batching_window"): "a scan waits for no events.",
    }

    @property
    def _settings(self) -> SearchSource:
        return self.file.reader.read(SOURCE, SearchSource)

    def explain_missing(self, wanted: set[str]) -> str:
        return f"the source gives only {ENTITY_SCAN}, which names an entity and no change."

    def poll(self, request: PollRequest) -> PollResult:
        from hubwire.sources.search.scanning import scan_scheduled

        return scan_scheduled(request, self._settings, _page_size(request.runtime.plan))

    def read(self, runner: "Runner") -> None:
        from hubwire.sources.search.scanning import scan_locally

        scan_locally(runner, self._settings, _page_size(runner.runtime.plan))

    def pages(self, runtime: Runtime) -> Iterator[tuple[list[Record], int | None]]:
        """Each page of a scan that stores nothing, with the number of entities in scope."""
        from hubwire.clients.search import search
        from hubwire.sources.search.scope import scope_of

        scope, size, now = scope_of(self._settings), _page_size(runtime.plan), runtime.clock.now()
        services, after = PluginServices(self.file), None
        while True:
            page = RetryPolicy().call(partial(search, services.datahub_client(), scope, size, after))
            yield [scan_record(urn, now) for urn in page.urns], page.total
            if (after := page.after) is None:
                return

    def check_deployable(self, plan: Plan) -> None:
        if ENTITY_SCAN not in plan.passing_types:
            message = f"no entity can pass these filters: {self.explain_missing(plan.passing_types)}"
            raise self.file.document.error(("filters",), message)

    def diagnose(self, plan: Plan, state: State) -> str:
        from hubwire.clients.search import search
        from hubwire.sources.search.scope import scope_of

        datahub, scope = PluginServices(self.file).datahub_client(), scope_of(self._settings)
        for kind in scope.types:
            datahub.require(kind)
        if not (page := search(datahub, scope, 1)).total and not page.urns:
            raise HubwireError(self.why_empty())
        return f"The search finds {page.total or 1:,} in scope."

    def why_empty(self) -> str:
        from hubwire.sources.search.scope import why_empty

        return why_empty(PluginServices(self.file).datahub_client(), self._settings)


def _page_size(plan: Plan) -> int:
    from hubwire.pipeline.used_names import used_paths

    most = _PAGE_WITH_COLUMNS if "entity.columns" in used_paths(plan) else _PAGE
    # With an alert, most entities lead to no delivery, so the actions' rates do not limit a page.
    return min(most, plan.file.lambda_settings.batch_size or (most if plan.alert else batch_size(plan)))
