"""The `datahub-cloud` source: DataHub's Events API, which needs one address and a token."""

from functools import cached_property
from typing import TYPE_CHECKING

from hubwire.config.datahub_cloud_source import DataHubCloudSource, PolledTopics
from hubwire.config.models import DEFAULT_TOPICS, ROUTE_EVENT_TYPES
from hubwire.config.pipeline_file import SOURCE
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.source import PollRequest, PollResult, ScheduledSource, SourceNeeds
from hubwire.plugins.services import PluginServices
from hubwire.sources.datahub_cloud.position import Positions
from hubwire.stores.base import State

if TYPE_CHECKING:
    from hubwire.pipeline.runner import Runner


class DataHubCloudEventSource(ScheduledSource):
    Config = DataHubCloudSource
    needs = SourceNeeds(schedule=True, datahub=True)
    ignored_settings = {
        (*SOURCE, "consumer_id"): "as in the daemon, the position is saved under the pipeline's name.",
        (*SOURCE, "event_processing_time_max_duration_seconds"): "lambda.timeout limits a batch's time.",
        ("lambda", "cluster"): "this source does not read Kafka.",
    }

    @cached_property
    def named_topics(self) -> list[str]:
        return self.file.deploy_reader.read(SOURCE, PolledTopics, part=True).topics

    @property
    def event_types(self) -> set[str]:
        return {event_type for route in self._named_routes for event_type in ROUTE_EVENT_TYPES[route]}

    @property
    def _named_routes(self) -> dict[str, str]:
        return {route: topic for route, topic in DEFAULT_TOPICS.items() if topic in self.named_topics}

    def topics(self, plan: Plan) -> list[str]:
        """The topics to poll. Raises if the pipeline can use none."""
        if topics := list(plan.usable_routes(self._named_routes).values()):
            return topics
        message = f"none holds an event that the pipeline can use: {self.explain_missing(plan.passing_types)}"
        raise self.file.document.error((*SOURCE, "topics"), message)

    def explain_missing(self, wanted: set[str]) -> str:
        topics = [
            topic
            for route, topic in DEFAULT_TOPICS.items()
            if ROUTE_EVENT_TYPES[route] & wanted and topic not in self.named_topics
        ]
        fix = f"Add {topics[0]} to source.config.topics." if topics else "Filters run before transformers."
        return f"the source gives only {' and '.join(sorted(self.event_types))}. {fix}"

    def poll(self, request: PollRequest) -> PollResult:
        from hubwire.sources.datahub_cloud.polling import poll_scheduled

        return poll_scheduled(request, self.topics(request.runtime.plan))

    def read(self, runner: "Runner") -> None:
        from hubwire.sources.datahub_cloud.polling import poll_locally

        poll_locally(runner, self.topics(runner.runtime.plan))

    def check_deployable(self, plan: Plan) -> None:
        self.topics(plan)

    def diagnose(self, plan: Plan, state: State) -> str:
        from hubwire.clients.events_api import EventsApi

        api, lines = EventsApi(PluginServices(plan.file).datahub_client()), []
        for topic in self.topics(plan):
            api.start(topic)
            position = Positions(state, plan.file.name).get(topic)
            lag = api.waiting(topic, position) if position else None
            known = "a position is saved" if position else "no position is saved yet"
            lines.append(f"{topic} can be read, and {known if lag is None else f'the lag is {lag:,}'}.")
        return "\n".join(lines)
