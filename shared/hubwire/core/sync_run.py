"""The interface between a sync run and its source."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from hubwire.core.aspects import Proposal
from hubwire.core.errors import HubwireError

T = TypeVar("T")


class SyncError(HubwireError):
    """Ends the attempt as failed. The message names the cause and the fix."""


class NotReadyError(HubwireError):
    """The source is paused. The run does not fail, and waits for it instead of waking it."""


class SyncRun(Protocol):
    """One run, as its source sees it. Safe to use from any thread."""

    id: str
    max_tables: int

    def now(self) -> float: ...

    def call(self, service: str, request: Callable[[], T], credentials: str = ...) -> T:
        """Make a request, with short retries. A 401, a 403 or a lasting 429 raises SyncError.

        `credentials` names the settings to check after a 401 or 403. The default is for DataHub.
        """

    def count(self, name: str, more: int = 1) -> None: ...

    def count_table(self, urn: str, columns: int) -> None:
        """Count a table and its columns once it is published. Call this before yielding its proposals."""

    def admits(self, table: str, fields: int) -> bool:
        """Whether a table is within the limit on fields. If it is not, a problem is recorded."""

    def problem(self, message: str, setting: str | None = None) -> None:
        """Record that something was left out. The run continues, and ends as failed.

        `setting` is the field to check, as in a HubwireError.
        """


class SyncSource(Protocol):
    writers: int
    """How many batches may be written at once: 1 if the order of proposals matters."""

    def read(self) -> Iterator[list[Proposal]]:
        """Yield groups of proposals. Each group is written together."""

    @property
    def gone(self) -> Callable[[list[str]], list[str]] | None:
        """After `read`, it says which of some published entities no longer exist.

        None if the source proposes its own removals, or has none. The record is then not searched for them.
        """

    def removal_cap(self) -> float | None:
        """Needed only with `gone`: the largest percentage that one run may soft-delete, or None for none."""

    def close(self, *, succeeded: bool) -> None:
        """`succeeded` means that DataHub has confirmed every write, so a checkpoint may be committed."""
