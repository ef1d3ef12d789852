"""What a pipeline's stores hold about some events."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Outcome
from hubwire.core.period import DISORDER, whole_second
from hubwire.core.record import place_of, record_id
from hubwire.ops.status import OperatedPipeline
from hubwire.ops.why.events import PastEvent
from hubwire.pipeline.alerts.machine import Change
from hubwire.pipeline.alerts.store import AlertStore
from hubwire.pipeline.parked_causes import ParkedCause, ParkedCauses
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.receipts import Receipts
from hubwire.pipeline.versions import VersionLog
from hubwire.stores.archive import digest
from hubwire.stores.failures import FailureStore, UnreadableLetterError

_MOST_UNINDEXED = 500


class FailureEntry(NamedTuple):
    stored: FailedRecord
    outcome: Outcome
    is_of_entity: bool = False
    """Whether the archive's index names the entity itself."""


class Evidence:
    def __init__(self, target: OperatedPipeline, plan: Plan, events: list[PastEvent], urn: str) -> None:
        state = target.stores.state
        self._target = target
        self._events = events
        self._urn = urn
        self._failures = FailureStore(target.name, target.stores)
        self.receipts = Receipts(state, target.name)
        self.alerts = AlertStore(state, target.name)
        self.marks = target.control.read()
        log = VersionLog(state, plan.file, target.clock)
        self.versions, self._todays_digest = log.read(), log.digest
        self.notes: list[str] = []

    @cached_property
    def letters(self) -> list[FailureEntry]:
        """Those that may be about the entity, oldest first."""
        letters = [*self._dead(), *(FailureEntry(stored, Outcome.PARKED) for stored in self._parked())]
        return sorted(letters, key=lambda letter: letter.stored.failed_at)

    def letters_of(self, past: PastEvent, changes: list[Change]) -> list[FailureEntry]:
        """The event's own, and those of the changes of an alert that it led to."""
        names = past.id, place_of(past.record)
        return [
            letter
            for letter in self.letters
            if _name_of(letter.stored) in names or letter.stored.meta.get("alert") in changes
        ]

    def recipients(self, key: str) -> list[dict[str, Any]]:
        """What each action, and each of its `for_each` items, was told of an alert."""
        return [value for value in self.alerts.state.values(self.alerts.partition(key)) if "action" in value]

    def file_changed(self, time: float) -> str | None:
        """A sentence, if today's file may not be the one that handled an event of that time."""
        if not (versions := self.versions.since(time)):
            return None
        began = whole_second(versions[-1].since)
        if versions[-1].digest != self._todays_digest:
            return f"The file has changed since: this copy is not the one that began to run at {began}."
        return f"The file has changed since: this version began to run at {began}." if versions[1:] else None

    @cached_property
    def unseen_parked(self) -> int:
        """How many messages wait in a retry queue that cannot be looked into without delaying them."""
        queue = self._target.stores.retry
        return queue.depth() if queue.peek() is None else 0

    @cached_property
    def parked_causes(self) -> list[ParkedCause]:
        return ParkedCauses(self._target.stores.state, self._target.name, self._target.clock).read()

    def _dead(self) -> Iterator[FailureEntry]:
        archive, ids = self._failures.archive, {past.id for past in self._events}
        bodies = [past.event.body for past in self._events if past.event]
        keys = {self._urn, *(str(body.get("entityUrn") or body.get("sourceUrn")) for body in bodies)}
        assets = set(map(digest, keys))
        since = min((past.time for past in self._events), default=float("inf")) - DISORDER
        entries, unindexed = [], []
        for entry in archive.entries():
            if entry.asset in assets or entry.id in ids:
                entries.append(entry)
            elif entry.asset is None and entry.failed_at >= since:
                unindexed.append(entry)
        if len(unindexed) > _MOST_UNINDEXED:
            self.notes.append(
                f"{self._target.name} has {len(unindexed):,} dead letters that are not indexed by entity, "
                f"and only the first {_MOST_UNINDEXED} were read. `hubwire dlq list --asset` reads all."
            )
        entries += unindexed[:_MOST_UNINDEXED]
        for entry, stored in zip(entries, archive.read(entries), strict=True):
            if stored:
                yield FailureEntry(stored, Outcome.DEAD_LETTERED, entry.asset == digest(self._urn))
        for batch in self._target.backstop.batches() if self._target.backstop else ():
            for stored in filter(self._may_matter, batch.letters(self._target.name)):
                yield FailureEntry(stored, Outcome.DEAD_LETTERED)

    def _parked(self) -> Iterator[FailedRecord]:
        for message in self._target.stores.retry.peek() or ():
            # Such a message names no event. The retry queue's reader makes it a dead letter.
            with suppress(UnreadableLetterError):
                if self._may_matter(letter := self._failures.open(message)):
                    yield letter

    @cached_property
    def _names(self) -> set[str]:
        return {name for past in self._events for name in (past.id, place_of(past.record))}

    def _may_matter(self, letter: FailedRecord) -> bool:
        return "alert" in letter.meta or _name_of(letter) in self._names


def _name_of(letter: FailedRecord) -> str:
    """Of a record that was too large for Lambda, only the place is stored."""
    return place_of(letter.record) if "fetch" in letter.record else record_id(letter.record)
