"""Decides what needs attention, and why. The console's overview and `hubwire status` both show this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import Problem
from hubwire.core.plurals import count
from hubwire.jobs.sync.state import SyncState
from hubwire.ops.status import PipelineStatus

Kind = Literal[
    "stopped",
    "invalid",
    "impaired",
    "scan",
    "poll",
    "sync_failed",
    "overdue",
    "backstop",
    "dead_letters",
    "parked",
    "paused",
    "disabled",
]
"""Worst first."""
Level = Literal["failing", "paused", "disabled"]
Health = Literal[Level, "ok"]


class Concern(NamedTuple):
    kind: Kind
    summary: str
    """Quotes no event, reply or file, so anyone who is signed in may read it."""
    detail: str | None = None
    since: float | None = None
    level: Level = "failing"

    @property
    def rank(self) -> tuple[int, bool, int]:
        """That something is paused or disabled comes before what follows from it."""
        return get_args(Level).index(self.level), self.kind != self.level, get_args(Kind).index(self.kind)


@dataclass(frozen=True)
class Assessment:
    type: Literal["pipeline", "sync"]
    name: str
    concerns: list[Concern]
    """Worst first."""

    @property
    def health(self) -> Health:
        return self.concerns[0].level if self.concerns else "ok"


_DISABLED = Concern("disabled", "Disabled in its file", level="disabled")


def needing_attention(assessments: Iterable[Assessment]) -> list[Assessment]:
    """Those that have a concern, worst first."""
    concerning = (assessment for assessment in assessments if assessment.concerns)
    return sorted(concerning, key=lambda assessment: (assessment.concerns[0].rank, assessment.name))


def assess_pipeline(status: PipelineStatus) -> Assessment:
    concerns = [*_intake_concerns(status), *_backlog_concerns(status)]
    return Assessment("pipeline", status.pipeline.name, sorted(concerns, key=lambda concern: concern.rank))


def assess_sync(state: SyncState, recipe: SyncFile | None, now: float) -> Assessment:
    """Without its recipe, the schedule is the one that the dispatcher last saw."""
    concerns = []
    if recipe and not recipe.enabled:
        concerns.append(_DISABLED)
    elif state.paused:
        concerns.append(Concern("paused", "Paused", level="paused"))
    else:
        if failure := state.last_failure if state.failing else None:
            concerns.append(Concern("sync_failed", "Its last run failed", failure.message, failure.ended_at))
        if state.is_overdue(recipe.schedule if recipe else None, now):
            concerns.append(Concern("overdue", "A run is overdue", state.waiting, state.since))
    return Assessment("sync", state.name, concerns)


def assess_unreadable_syncs(problems: Iterable[Problem]) -> list[Assessment]:
    """A recipe that cannot be read goes by its file's name."""
    by_file: dict[str, list[Problem]] = {}
    for problem in problems:
        by_file.setdefault(problem.file, []).append(problem)
    return [Assessment("sync", Path(file).stem, [_invalid(faults)]) for file, faults in by_file.items()]


def _intake_concerns(status: PipelineStatus) -> Iterator[Concern]:
    """Why new events are not being taken."""
    marks = status.marks
    if status.pipeline.problems:
        yield _invalid(status.pipeline.problems)
    if stop := marks.stopped:
        detail = "{place}: {error[type]}: {error[message]}".format_map(stop)
        yield Concern("stopped", "Stopped, and waiting to be resumed", detail, _seconds(stop["at"]))
    if marks.paused_at:
        yield Concern("paused", "Paused", since=_seconds(marks.paused_at), level="paused")
    if not status.pipeline.enabled:
        yield _DISABLED
    if status.halted:
        return
    if faults := [mapping.describe() for mapping in status.mappings if not mapping.is_healthy]:
        yield Concern("impaired", "Lambda is not bringing it events", " ".join(faults))
    kind: Kind = "scan" if status.scans else "poll"
    if status.poll and status.poll.result == "failed":
        yield Concern(kind, f"Its last {kind} failed", status.poll.message, status.poll.ended_at)
    elif status.poll_fault:
        yield Concern("scan", "A scan is overdue", f"It was {status.poll_fault}")


def _backlog_concerns(status: PipelineStatus) -> Iterator[Concern]:
    """The events that were taken and have not been delivered."""
    if status.backstop:
        yield Concern("backstop", f"{count(status.backstop, 'batch', 'batches')} that Lambda gave up on")
    if letters := status.dead_letters.number:
        about = "About " if status.dead_letters.estimated else ""
        yield Concern("dead_letters", about + count(letters, "dead letter"))
    if status.parked:
        summary = count(status.parked, "parked event")
        cause = next(iter(status.parked_causes), None)
        detail = f"{cause.error_type}: {cause.message}" if cause else None
        # Nothing retries them while the pipeline is switched off, so they are no fault of their own.
        level: Level = status.halted if status.halted in ("paused", "disabled") else "failing"
        yield Concern("parked", summary, detail, level=level)


def _invalid(problems: Iterable[Problem]) -> Concern:
    # Where the config folder is mounted is of no use to a reader.
    by_file_name = (problem._replace(file=Path(problem.file).name) for problem in problems)
    return Concern("invalid", "Its file is invalid", "\n".join(map(str, by_file_name)))


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
