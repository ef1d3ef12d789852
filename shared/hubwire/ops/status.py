"""A pipeline as an operator sees it, deployed or on this machine."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from hubwire.clients.mappings import Function, Mapping
from hubwire.clients.metrics import PipelineMetrics
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, Problem
from hubwire.jobs.poll_state import PollStates, poll_fault
from hubwire.jobs.state import EndedRun
from hubwire.ops.dead_letters import DeadLetters, LetterCount
from hubwire.pipeline.control import Control, Marks
from hubwire.pipeline.parked_causes import ParkedCause, ParkedCauses
from hubwire.stores.backstop import Backstop
from hubwire.stores.base import Stores
from hubwire.stores.failures import FailureStore

Halt = Literal["stopped", "paused", "disabled"]


@dataclass(frozen=True)
class PipelineStatus:
    pipeline: "OperatedPipeline"
    marks: Marks
    mappings: list[Mapping]
    scans: bool
    poll: EndedRun | None
    poll_fault: str | None
    lag: int | None
    parked: int
    parked_causes: list[ParkedCause]
    dead_letters: LetterCount
    backstop: int | None

    @property
    def halted(self) -> Halt | None:
        return halt_of(self.marks, enabled=self.pipeline.enabled)

    @property
    def state(self) -> str:
        """Whether it takes events."""
        if self.halted or self.pipeline.problems:
            return self.halted or "invalid"
        if self.poll_fault or not all(mapping.is_healthy for mapping in self.mappings):
            return "impaired"
        return "running" if self.pipeline.function else "ready"

    def to_dict(self) -> dict[str, Any]:
        return {
            "pipeline": self.pipeline.name,
            "state": self.state,
            "reason": self.marks.why_halted or self.poll_fault,
            "lag": self.lag,
            "parked": self.parked,
            "dead_letters": self.dead_letters.number,
            "backstop": self.backstop,
            "mappings": [asdict(mapping) for mapping in self.mappings],
        }


def halt_of(marks: Marks, *, enabled: bool) -> Halt | None:
    return "stopped" if marks.stopped else "paused" if marks.paused_at else None if enabled else "disabled"


@dataclass(frozen=True)
class OperatedPipeline:
    name: str
    stores: Stores
    function: Function | None = None
    backstop: Backstop | None = None
    enabled: bool = True
    clock: Clock = field(default_factory=Clock)
    metrics: PipelineMetrics | None = None
    problems: tuple[Problem, ...] = ()
    """What is wrong with its file, if that has been checked."""

    @property
    def control(self) -> Control:
        return Control(self.stores.state, self.name)

    @property
    def dead_letters(self) -> DeadLetters:
        return DeadLetters(FailureStore(self.name, self.stores), self.backstop)

    def status(self, *, may_estimate: bool = False) -> PipelineStatus:
        """With `may_estimate`, the number of calls does not grow with the number of dead letters."""
        state = self.stores.state
        mappings = self.function.mappings() if self.function else []
        # A pipeline that has moved to Kafka still has its last poll.
        is_mapped = any(mapping.brings_events for mapping in mappings)
        polls = None if is_mapped else PollStates(state).read(self.name)
        poll = polls.history[0] if polls and polls.history else None
        parked = self.stores.retry.depth()
        return PipelineStatus(
            pipeline=self,
            marks=self.control.read(),
            mappings=mappings,
            scans=polls is not None and polls.overdue_at is not None,
            poll=poll,
            poll_fault=poll_fault(state, self.name, self.clock.now()) if poll else None,
            lag=poll.counts.get("lag") if poll else self.function.lag() if self.function else None,
            parked=parked,
            parked_causes=ParkedCauses(state, self.name, self.clock).read() if parked else [],
            dead_letters=self.dead_letters.count(may_estimate=may_estimate),
            backstop=self.backstop.count({mapping.uuid for mapping in mappings}) if self.backstop else None,
        )

    def pause(self) -> None:
        self.control.pause(self.clock.now())
        if self.function:
            self.function.set_enabled(False)

    def check_resumable(self, *, skip: bool) -> None:
        if self.function and not self.enabled:
            raise ConfigError.of(
                f"{self.name} was deployed with `enabled: false`. Change its file, and deploy."
            )
        if skip and not self.control.read().stopped:
            raise ConfigError.of(f"{self.name} has not stopped at a record, so there is nothing to skip.")
