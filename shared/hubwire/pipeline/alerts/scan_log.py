"""What a policy's alerts remember of its newest scan: one state item, read once for each batch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from hubwire.core.names import slug
from hubwire.stores.base import State, Value, from_stored, read, update

_PROBLEMS_KEPT = 5


@dataclass(frozen=True)
class ScanSummary:
    """A stored format: each field is a key of the state item. Times are those at which scans began."""

    time: float = 0
    fired: dict[str, int] = field(default_factory=dict)
    """How many alerts began to fire, by batch, so that a batch that is tried again counts once."""
    problems: list[str] = field(default_factory=list)
    digest_at: float = 0
    """When the scan that made the last digests began."""
    queued_through: str | None = None
    """While digests are being queued: the id of the last one queued, or "" before the first."""


class ScanLog:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._key = f"{slug(pipeline)}#policy", "scan"

    def read(self) -> ScanSummary:
        return from_stored(ScanSummary, read(self._state, self._key).value)

    def change(self, step: Callable[[ScanSummary], ScanSummary]) -> ScanSummary:
        def apply(value: Value) -> Value | None:
            before = from_stored(ScanSummary, value)
            return None if (after := step(before)) == before else asdict(after)

        return from_stored(ScanSummary, update(self._state, self._key, apply).value)

    def begin(self, time: float) -> ScanSummary:
        """Return the newest scan, which is this one unless a later one has begun."""
        return self.change(
            lambda scan: replace(scan, time=time, fired={}, problems=[]) if time > scan.time else scan
        )

    def admit(self, batch: str, wanted: int, cap: int) -> int:
        """How many of a batch's new alerts may fire."""

        def count(scan: ScanSummary) -> ScanSummary:
            room = cap - sum(number for name, number in scan.fired.items() if name != batch)
            return replace(scan, fired=scan.fired | {batch: min(wanted, room)}) if room > 0 else scan

        return self.change(count).fired.get(batch, 0)

    def report(self, time: float, problem: str) -> None:
        def add(scan: ScanSummary) -> ScanSummary:
            is_new = scan.time == time and problem not in scan.problems
            return replace(scan, problems=[*scan.problems, problem][:_PROBLEMS_KEPT]) if is_new else scan

        self.change(add)
