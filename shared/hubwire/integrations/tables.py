"""What the built-in sync sources share: choosing tables, and noticing an outage."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from hubwire.core.breaker import CircuitBreaker
from hubwire.core.errors import TransientError
from hubwire.core.patterns import Pattern, matches_whole
from hubwire.core.settings import StrictModel
from hubwire.core.sync_run import SyncError, SyncRun

_DOWN_AFTER = 20
MAX_PATTERNS = 100

Fabric = Literal[
    "PROD", "PRD", "DEV", "TEST", "TST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD",
    "CORP", "RVW", "SANDBOX", "SBX", "SIT", "CERT",
]  # fmt: skip


class Tables(StrictModel):
    """By the whole, case-sensitive `database.table`. Exclusions always win."""

    mode: Literal["all", "specific", "patterns"] = "all"
    names: frozenset[str] = frozenset()
    include: list[Pattern] = []
    exclude: list[Pattern] = []

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        for key, mode in (("names", "specific"), ("include", "patterns")):
            if getattr(self, key) and self.mode != mode:
                raise ValueError(f"`{key}` needs `mode: {mode}`")
        if len(self.include) + len(self.exclude) > MAX_PATTERNS:
            raise ValueError(f"has more than the limit of {MAX_PATTERNS} patterns")
        return self

    def holds(self, name: str) -> bool:
        if any(matches_whole(pattern, name) for pattern in self.exclude):
            return False
        return (
            self.mode == "all"
            or name in self.names
            or any(matches_whole(pattern, name) for pattern in self.include)
        )


@dataclass(frozen=True)
class ListedTable:
    database: str
    table: str
    included: bool

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"


class Outage:
    """Ends a run once the service has failed for many tables in a row."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._breaker = CircuitBreaker(_DOWN_AFTER)

    def note(self, error: Exception | None) -> None:
        """Record the outcome of reading one table. Raises SyncError if the breaker opens."""
        if error is None:
            self._breaker.record_success()
        else:
            self._breaker.record_failure(transient=isinstance(error, TransientError))
        if self._breaker.is_open:
            message = f"{self._service} failed for {_DOWN_AFTER} tables in a row. Check its health. {error}"
            raise SyncError(message) from None


def require_within_limit(run: SyncRun, selected: int) -> None:
    if selected > run.max_tables:
        raise SyncError(
            f"{selected:,} tables are selected, and the limit is {run.max_tables:,}. "
            "Select fewer, or raise limits.tables."
        )
    run.count("selected", selected)
