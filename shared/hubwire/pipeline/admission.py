"""Stage 2 of a batch: decides which of the screened items this try delivers."""

from collections.abc import Iterator

from hubwire.core.deadline import Deadline
from hubwire.core.errors import ConfigError, UnavailableError
from hubwire.core.outcome import Failure
from hubwire.pipeline.item import PROCESS_DIED, BatchItem
from hubwire.pipeline.progress import History, Tracker
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.screening import WINDOW_BYTES
from hubwire.pipeline.settlement import BatchSettlement

LAST_TRY = 4
"""On this try the open records fail, if no earlier try in a row has ended a record."""
LAST_INVOCATION = 8
"""On this invocation the open records fail, even after progress. Lambda may give up after ten."""

_NO_PROGRESS = Failure(
    "batch",
    "NoProgress",
    f"{LAST_TRY - 1} tries in a row ended no record: a plugin hangs or kills the process, or something that "
    "the function needs is out of reach. Its log has each try's error.",
    LAST_TRY - 1,
    transient=True,
)
_TOO_SLOW = Failure(
    "batch",
    "TooSlow",
    f"Not tried, because its batch did not end in {LAST_INVOCATION - 1} invocations. Lower lambda.batch_size "
    "or raise lambda.timeout.",
    0,
    transient=True,
)


class Admission:
    def __init__(
        self,
        runtime: Runtime,
        progress: Tracker,
        settlement: BatchSettlement,
        deadline: Deadline,
        crashed: bool,
        mapped: bool,
    ) -> None:
        """`crashed` says that an earlier try died before it was counted."""
        self._runtime = runtime
        self._progress = progress
        self._settlement = settlement
        self._deadline = deadline
        self._crashed = crashed
        self._mapped = mapped
        self._may_park = runtime.policy.may_park
        self._begun = False
        self.after_crash = False
        """Whether the last try may have been killed. This one then finds out which record does that."""

    def begin(self) -> None:
        """Count this try, once. Raises if the pipeline is stopped or paused."""
        if self._begun:
            return
        marks = self._runtime.control.read()
        self._settlement.raise_if_halted(marks)
        histories = self._progress.begin()
        self._begun = True
        invocations = max(history.invocations for history in histories) + self._crashed
        items = [item for history in histories for item in history.items]
        skips = marks.skipped_failures()
        # If the tries that led to a stop are still stored, they were the skipped record's fault.
        skipping = bool(skips) and any((item.id, None) in skips for item in items)
        # Under THROW that stops the pipeline, or later events would overtake a batch that Lambda gave up on.
        too_slow = invocations >= LAST_INVOCATION and (self._may_park or self._mapped)
        for history in histories:
            self._fail_hopeless(history, stuck=history.tries >= LAST_TRY and not skipping, too_slow=too_slow)
        self._settlement.expect(items, skips, save_each=self.after_crash)

    def decode_window(self) -> bool:
        """Screen the records that were put off, until a window is full. True if another window follows."""
        more = False

        def undecided() -> Iterator[BatchItem]:
            nonlocal more
            size = 0
            for item in self._settlement.open_items():
                if item.undecided:
                    if size >= WINDOW_BYTES or self._deadline.to_start() <= 0:
                        more = self._deadline.to_start() > 0
                        return
                    self._note_screening(item)
                    yield item
                size += item.size
                if item.failure and not self._may_park and (item.id, None) not in self._settlement.skips:
                    # Under THROW no record may overtake one that failed.
                    return

        try:
            for item, outcome in self._runtime.screener.decide(undecided()):
                self._settlement.ended(item, outcome)
        except (UnavailableError, ConfigError):
            # An outage is not the fault of the record that met it.
            self._note_screening(None)
            raise
        self._note_screening(None)
        return more

    def _fail_hopeless(self, history: History, *, stuck: bool, too_slow: bool) -> None:
        if history.fatal:
            for item in history.items:
                if item.id in history.fatal:
                    item.failure = PROCESS_DIED
        if stuck or too_slow:
            for item in history.items:
                item.failure = item.failure or (_NO_PROGRESS if stuck else _TOO_SLOW)
        elif history.items and (history.tries > 1 or history.fatal or self._crashed):
            self.after_crash = True

    def _note_screening(self, item: BatchItem | None) -> None:
        if self.after_crash:
            self._progress.screening(item)
