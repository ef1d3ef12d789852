"""What the built-in sync sources share: parts of their settings, choosing tables, and noticing an outage."""

from dataclasses import dataclass
from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import Field, field_serializer, model_validator

from hubwire.core.breaker import CircuitBreaker
from hubwire.core.errors import TransientError
from hubwire.core.patterns import Pattern, matches_whole
from hubwire.core.settings import AnyCase, StrictModel
from hubwire.core.sync_run import SyncError, SyncRun

_DOWN_AFTER = 20
MAX_PATTERNS = 100

Fabric = Literal[
    "PROD", "PRD", "DEV", "TEST", "TST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD",
    "CORP", "RVW", "SANDBOX", "SBX", "SIT", "CERT",
]  # fmt: skip
Env = Annotated[Fabric, AnyCase, Field(description="Part of every URN, so it cannot change.")]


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


class Selection(Tables):
    """By the whole, case-sensitive name. Exclusions always win."""

    @field_serializer("names")
    def _in_order(self, names: frozenset[str]) -> list[str]:
        return sorted(names)

    def problems_if_enabled(self) -> dict[str, str]:
        if self.mode == "specific" and not self.names:
            return {"source.tables.names": "No table is chosen, so none would be published."}
        if self.mode == "patterns" and not self.include:
            return {
                "source.tables.include": "There is no pattern to include, so no table would be published."
            }
        return {}


def placeholders(template: str) -> set[str | None]:
    """The name of each `{name}` in a template, or None for one with a format or a conversion."""
    fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    return {None if spec or conversion else name for name, spec, conversion in fields}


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
