"""Operating on dead letters and the backstop. A redriven letter is deleted only once it is parked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from hubwire.model.letter import Letter
from hubwire.stores.backstop import AbandonedBatch, Backstop
from hubwire.stores.mailbox import Mailbox


@dataclass(frozen=True)
class Selection:
    ids: tuple[str, ...] = ()
    """Whole ids, or their beginnings."""
    error: str | None = None
    """Text in the error's type or message, or the stage."""
    before: float | None = None
    after: float | None = None

    def holds(self, letter: Letter) -> bool:
        failure = letter.failure
        text = f"{failure.stage} {failure.error_type}: {failure.message}".casefold()
        return (
            (not self.ids or letter.id.startswith(self.ids))
            and (self.error is None or self.error.casefold() in text)
            and (self.before is None or letter.failed_at <= self.before)
            and (self.after is None or letter.failed_at >= self.after)
        )


@dataclass
class Found:
    """A letter, and each place that holds it: a record may have failed more than once."""

    letter: Letter
    keys: list[str] = field(default_factory=list)
    batch: AbandonedBatch | None = None


@dataclass(frozen=True)
class DeadLetters:
    mailbox: Mailbox
    backstop: Backstop | None

    def find(self, selection: Selection) -> list[Found]:
        """Oldest first."""
        self.mailbox.reconcile()
        archived: dict[str, Found] = {}
        for key, letter in self.mailbox.dead_letters():
            if selection.holds(letter):
                earlier = archived.get(letter.id)
                archived[letter.id] = Found(letter, [*(earlier.keys if earlier else []), key])
        abandoned = [
            Found(letter, batch=batch)
            for batch in self._abandoned()
            for letter in batch.letters(self.mailbox.pipeline)
            if selection.holds(letter)
        ]
        return sorted([*archived.values(), *abandoned], key=lambda found: found.letter.failed_at)

    def count(self) -> int:
        """Without reading any. The queue may hold letters that the archive does not yet."""
        return max(self.mailbox.count_archived(), self.mailbox.stores.dead.depth())

    def redrive(self, found: list[Found]) -> None:
        """Park each letter again, so that the function delivers it with its own network and secrets."""
        by_letter = {id(one.letter): one for one in found}
        self._remove(by_letter[id(letter)] for letter in self.mailbox.park(one.letter for one in found))

    def drop(self, found: list[Found]) -> None:
        self._remove(found)

    def replay_backstop(self, invoke: Callable[[dict[str, Any]], None]) -> int:
        """Give the function each abandoned batch again, oldest first. Return how many there were."""
        batches = sorted(self._abandoned(), key=lambda batch: (batch.failed_at, batch.records[0]["offset"]))
        for batch in batches:
            if batch.event:
                invoke(batch.event)
            else:
                list(self.mailbox.park(batch.letters(self.mailbox.pipeline)))
            self._delete(batch)
        return len(batches)

    def _remove(self, found: Iterable[Found]) -> None:
        taken: dict[str, tuple[AbandonedBatch, set[str]]] = {}
        for one in found:
            for key in one.keys:
                self.mailbox.stores.blobs.delete(key)
            if one.batch:
                taken.setdefault(one.batch.key, (one.batch, set()))[1].add(one.letter.id)
        for batch, ids in taken.values():
            # A batch is one object, so what was not selected of it moves to the archive.
            list(self.mailbox.bury(one for one in batch.letters(self.mailbox.pipeline) if one.id not in ids))
            self._delete(batch)
        self.mailbox.reconcile()

    def _abandoned(self) -> Iterable[AbandonedBatch]:
        return self.backstop.batches() if self.backstop else []

    def _delete(self, batch: AbandonedBatch) -> None:
        assert self.backstop is not None
        self.backstop.blobs.delete(batch.key)
