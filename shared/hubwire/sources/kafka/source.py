"""Takes records from Kafka: as a mapping's batch in Lambda, or with a consumer in `hubwire run`."""

from itertools import chain
from typing import TYPE_CHECKING, Any

from hubwire.config.models import DEFAULT_TOPICS, ROUTE_EVENT_TYPES, KafkaSource
from hubwire.core import collector
from hubwire.core.deadline import Deadline
from hubwire.core.errors import ConfigError
from hubwire.core.outcome import Report
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.plan import without_topics
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.source import EventSource, SourceNeeds
from hubwire.sources.kafka.connection import KafkaConnection

if TYPE_CHECKING:
    from hubwire.clients.kafka import KafkaReader
    from hubwire.pipeline.runner import Runner

_POLL_SECONDS = 0.2
_MAX_POLL = 1000


class KafkaEventSource(EventSource):
    Config = KafkaSource
    needs = SourceNeeds(topics=True)

    @property
    def routes(self) -> dict[str, str]:
        # As with the daemon, naming any route leaves the others out.
        return self.file.topic_routes or DEFAULT_TOPICS

    @property
    def event_types(self) -> set[str]:
        return {event_type for route in self.routes for event_type in ROUTE_EVENT_TYPES[route]}

    def explain_missing(self, wanted: set[str]) -> str:
        routes = [route for route, types in ROUTE_EVENT_TYPES.items() if types & wanted]
        fix = f"Set source.config.topic_routes.{routes[0]}." if routes else "Filters run before transformers."
        return f"the source gives only {' and '.join(sorted(self.event_types))}. {fix}"

    @staticmethod
    def handle(event: Any, runtime: Runtime, deadline: Deadline, report: Report) -> dict[str, Any] | None:
        match event:
            case {"eventSource": "aws:kafka" | "SelfManagedKafka", "records": dict(partitions)}:
                records = list(chain.from_iterable(partitions.values()))
                process_batch(runtime, records, deadline, report, mapped=True)
                # Parsing the next batch makes a dict and a list for each record, and no garbage.
                collector.postpone(3 * len(records))
                return report.totals()
        return None

    def read(self, runner: "Runner") -> None:
        from hubwire.clients.kafka import KafkaReader

        topics = list(runner.runtime.plan.routes.values())
        if not topics:
            raise ConfigError(without_topics(runner.runtime.plan))
        connection = KafkaConnection(self.file, runner.environment)
        settings = connection.consumer_settings()
        earliest = runner.from_beginning or self.file.starts_at_earliest
        settings = {
            "session.timeout.ms": 10_000,
            **settings,
            # A dry run that joined the real group would take partitions away from it.
            "group.id": settings["group.id"] + (".dry-run" if runner.dry_run else ""),
            "auto.offset.reset": "earliest" if earliest else "latest",
            # Kafka is not polled while a batch is being retried, which in an outage can take long.
            "max.poll.interval.ms": 86_400_000,
        }
        reader = KafkaReader(settings, topics, commits=not runner.dry_run)
        try:
            reader.connect(connection.brokers.client_timeout_seconds, lambda: runner.interrupted)
            runner.tell(f"{self.file.name}: reading {', '.join(topics)}.")
            _consume(reader, runner)
        finally:
            reader.close()


def _consume(reader: "KafkaReader", runner: "Runner") -> None:
    clock = runner.runtime.clock
    busy_at = clock.monotonic()
    while not runner.interrupted:
        if records := reader.poll(min(runner.batch_size, _MAX_POLL), _POLL_SECONDS):
            if not runner.process_until_done(records):
                return
            reader.commit(records)
        now = clock.monotonic()
        if records or not reader.assigned:
            busy_at = now
        elif now - busy_at >= runner.until_idle:
            return
        runner.retry_between_polls()
