"""A job's durable state: one item for each job, changed only by conditional writes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from hubwire.core.names import slug
from hubwire.stores.base import Blobs, Key, Queue, State, Value, read, update

Time = int | float
"""Seconds since the epoch. The union keeps a stored integer an integer."""


class _Stored(BaseModel):
    # A newer release may have added fields, which must survive a rollback.
    model_config = ConfigDict(extra="allow", defer_build=True)

    def to_dict(self) -> Value:
        """The stored form: the fields that were read or assigned, and no defaults."""
        return self.model_dump(exclude_unset=True)


class QueuedRun(_Stored):
    id: str
    due_at: Time
    manual: bool


class _StartedRun(_Stored):
    id: str
    started_at: Time
    manual: bool
    counts: dict[str, int]


class RunTask(_Stored):
    """The Fargate task that does a run's work."""

    arn: str | None
    """None until ECS's reply has been stored."""
    worker: str | None = None
    """Set by the process that takes the run over, so that no second one can."""


class ActiveRun(_StartedRun):
    lease_until: Time
    due_at: Time | None = None
    task: RunTask | None = None
    paused: bool = False
    """Stops the run even if the job is resumed before the run's next write."""


class EndedRun(_StartedRun):
    result: str
    ended_at: Time
    message: str | None


class JobState(_Stored):
    name: str
    fingerprint: str | None = None
    """Identifies the job's settings. It is set to None when the job is removed or disabled."""
    paused: bool | None = None
    switches: int = 0
    """How often the job has been paused or resumed."""
    waiting: str | None = None
    """Why the last run could not start its work yet."""
    failing: bool | None = None
    """True from a failed run until the next success."""
    next_at: Time | None = None
    since: Time | None = None
    """When the wait for the next success began."""
    queued: QueuedRun | None = None
    running: ActiveRun | None = None
    last_success: EndedRun | None = None
    last_failure: EndedRun | None = None
    history: list[EndedRun] = []

    def next_run(self, now: float) -> float | None:
        """When to run next, if at all. A job with no time set is due at once."""
        return max(self.next_at or now, now)

    @property
    def due_at(self) -> float | None:
        return self.queued.due_at if self.queued else self.next_at

    @property
    def phase(self) -> str:
        phases = {
            "removed": self.fingerprint is None and "fingerprint" in self.model_fields_set,
            "paused": self.paused,
            "running": self.running,
            "waiting": self.waiting,
            # A retry is queued minutes ahead, and must not hide the failure meanwhile.
            "queued": self.queued and (self.queued.manual or not self.failing),
            "failed": self.failing,
            "succeeded": self.last_success,
        }
        return next((phase for phase, applies in phases.items() if applies), "new")


S = TypeVar("S", bound=JobState)


@dataclass(frozen=True)
class JobStates(Generic[S]):
    """The state of each job of one kind. A subclass sets `kind` and `model`."""

    kind: ClassVar[str]
    """Names the jobs in state keys, queue messages and errors."""
    model: ClassVar[type[S]]

    state: State

    def read(self, name: str) -> S:
        return self._parse(name, read(self.state, self.key(name, "state")).value)

    def change(self, name: str, edit: Callable[[S], object]) -> S:
        """Store what `edit` assigns to the latest state, if anything. It may be called more than once."""

        def edited(value: Value) -> Value | None:
            edit(state := self._parse(name, value))
            changed = state.to_dict()
            return None if changed == value | {"name": name} else changed

        return self._parse(name, update(self.state, self.key(name, "state"), edited).value)

    def key(self, name: str, item: str) -> Key:
        # No pipeline's slug contains a colon.
        return f"{self.kind}:{slug(name)}#{item}", item

    def _parse(self, name: str, value: Value) -> S:
        return self.model.model_validate(value | {"name": name})


@dataclass(frozen=True)
class JobStores(JobStates[S]):
    """The stores of a kind of job whose runs are queued."""

    queue: Queue
    blobs: Blobs

    def names(self) -> list[str]:
        """The name of every job that was ever registered, removed ones too."""
        return list(read(self.state, self.key("", "index")).value.get("names", []))

    def register(self, names: list[str]) -> None:
        if not set(names) <= set(self.names()):
            key = self.key("", "index")
            update(self.state, key, lambda value: {"names": sorted({*value.get("names", []), *names})})
