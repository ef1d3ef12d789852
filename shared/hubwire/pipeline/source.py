"""The interface of an event source. The sources themselves are in `hubwire.sources`."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from pydantic import BaseModel

from hubwire.config.document import KeyPath
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.deadline import Deadline
from hubwire.core.names import closest
from hubwire.core.outcome import Report
from hubwire.plugins.registry import EVENT_SOURCE, load_plugin

if TYPE_CHECKING:
    from hubwire.pipeline.plan import Plan
    from hubwire.pipeline.runner import Runner
    from hubwire.pipeline.runtime import Runtime
    from hubwire.stores.base import State


class SourceNeeds(NamedTuple):
    """What the stack has to provide for a source."""

    topics: bool = False
    """Access to a Kafka cluster, and a mapping for each topic."""
    inbox: bool = False
    """A FIFO queue in which events wait for the pipeline's function."""
    endpoint: bool = False
    """A route of the HTTP API. The api function reads the source's settings, and so its secrets."""
    schedule: bool = False
    """A call of the pipeline's function every minute. The source is a ScheduledSource."""
    datahub: bool = False
    """The pipeline's `datahub:` block, and a route to that server."""
    scans: bool = False
    """It gives every entity in a scope at each scan, so a pipeline with an alert is a policy."""


class EventSource(Protocol):
    """Where a pipeline's records come from. A source inherits from it, to get the defaults."""

    Config: ClassVar[type[BaseModel]]
    needs: ClassVar[SourceNeeds]
    ignored_settings: ClassVar[Mapping[KeyPath, str]] = {}
    """The settings that have no effect with this source, and why. `validate` warns of them."""
    file: PipelineFile

    def __init__(self, file: PipelineFile) -> None:
        """Reads no setting and connects to nothing."""
        self.file = file

    @property
    def routes(self) -> dict[str, str]:
        """The Kafka topics that it can read, by route."""
        return {}

    @property
    def event_types(self) -> set[str]:
        """The types of event that it can bring."""

    def explain_missing(self, wanted: set[str]) -> str:
        """Finish a warning about event types that it never brings: say what it brings, and the fix."""

    @staticmethod
    def handle(event: Any, runtime: "Runtime", deadline: Deadline, report: Report) -> dict[str, Any] | None:
        """Process a Lambda event's records and return the response, or None if the event is another's."""
        return None

    def read(self, runner: "Runner") -> None:
        """Read records for `hubwire run` until it is interrupted, or has been idle for long enough."""


class PollRequest(NamedTuple):
    """What one call of the schedule asks of a source, while it holds the pipeline's lease."""

    runtime: "Runtime"
    deadline: Deadline
    report: Report
    until: float
    """The monotonic time after which no batch should begin, because the next call is about to take over."""


class PollResult(NamedTuple):
    lag: int | None = None
    """How many records still wait, if that is known."""
    next_at: float | None = None
    """When to poll again. By default, at the next call."""
    problem: str | None = None
    """What an operator has to look into, although the poll itself worked."""
    overdue_at: float | None = None
    """When the source counts as overdue, unless a later poll says otherwise."""


class ScheduledSource(EventSource, Protocol):
    """A source that fetches its records, and saves for itself how far it has come."""

    def poll(self, request: PollRequest) -> PollResult:
        """Give records to `process_batch`. Whatever is left, or raises, is for the next call."""

    def check_deployable(self, plan: "Plan") -> None:
        """Raise a ConfigError if every poll would fail for a fault of the file."""

    def diagnose(self, plan: "Plan", state: "State") -> str:
        """For `hubwire doctor`: say that the source can be read, or raise with the cause. Changes nothing."""


@cache
def source_class(name: str) -> type[EventSource]:
    return load_plugin(EVENT_SOURCE, name).cls


def source_classes() -> dict[str, type[EventSource]]:
    return {name: source_class(name) for name in EVENT_SOURCE.built_in}


def load_source(file: PipelineFile) -> EventSource:
    name = file.source_type
    if name not in EVENT_SOURCE.built_in:
        near = closest(name, EVENT_SOURCE.built_in)
        fix = f"Did you mean {near}?" if near else f"A pipeline on {name} has to stay on the daemon."
        *others, last = (f"`{source}`" for source in EVENT_SOURCE.built_in)
        known = f"{', '.join(others)} and {last}"
        raise file.document.error(("source", "type"), f"Hubwire reads only {known}. {fix}")
    return source_class(name)(file)
