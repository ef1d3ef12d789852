"""The outcome of a record, and the totals of a batch."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    DELIVERED = "delivered"
    FILTERED = "filtered"
    IGNORED = "ignored"
    PARKED = "parked"
    DEAD_LETTERED = "dead_lettered"


class Failure(NamedTuple):
    """Why a record was not delivered. The message holds no secret."""

    stage: str
    error_type: str
    message: str
    attempts: int = 1
    transient: bool = False
    retry_after: float | None = None


@dataclass
class Report:
    """The totals of one or more batches. It is updated per record, so a failed batch has one too."""

    counts: Counter[Outcome] = field(default_factory=Counter)
    """Of deliveries, and of the records that led to none."""
    by_action: defaultdict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))
    """The deliveries of each entry of `actions:`."""
    gauges: dict[str, int] = field(default_factory=dict)
    """Other metrics of the pipeline, such as the score of a scan that has ended."""
    oldest_timestamp: int | None = None
    """The timestamp of the oldest record, in milliseconds."""
    stopped: bool | None = None
    """Whether the pipeline is stopped. None if the batch did not check."""
    on_parked_age: Callable[[float], None] = lambda _: None
    """Gets a parked event's age in seconds at once, since its retry may kill the process."""

    def add(self, other: "Report") -> None:
        self.counts.update(other.counts)
        self.gauges |= other.gauges
        for action, counts in other.by_action.items():
            self.by_action[action].update(counts)

    def totals(self) -> dict[str, int]:
        return {outcome.value: self.counts[outcome] for outcome in Outcome}
