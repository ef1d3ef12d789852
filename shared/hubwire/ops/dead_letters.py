"""Lists, redrives and drops dead letters. A redriven letter is deleted only after it is parked."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hubwire.config.models import SOLE_ACTION
from hubwire.core import jsonio
from hubwire.core.errors import DecodeError
from hubwire.core.event import EVENT_TYPES
from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Outcome
from hubwire.core.parallel import in_order
from hubwire.decode.decoder import Decoder
from hubwire.decode.schemas import Schemas
from hubwire.stores.archive import PAGE, ArchiveEntry, cause_of, digest
from hubwire.stores.backstop import AbandonedBatch, Backstop
from hubwire.stores.failures import FailureStore

_FEW_MESSAGES = 20
"""How far into the dead-letter queue a command about one letter looks."""
_MESSAGES_PER_COUNT = 200
_READERS = 8


@dataclass(frozen=True)
class LetterQuery:
    ids: tuple[str, ...] = ()
    """Whole ids, or prefixes of them."""
    error: str | None = None
    """Text in the error's type or message, or the stage."""
    before: float | None = None
    after: float | None = None
    cause: str | None = None
    asset: str | None = None
    """An entity's URN, or a CloudEvent's subject."""
    action: str | None = None

    def may_match(self, entry: ArchiveEntry) -> bool:
        """Whether the letter can match, judging by the archive's index alone."""
        return (
            self._in_period(entry.failed_at)
            and (self.cause is None or entry.cause in (None, self.cause))
            and (self.asset is None or entry.asset in (None, digest(self.asset)))
        )

    def matches(self, letter: FailedRecord) -> bool:
        failure = letter.failure
        text = f"{failure.stage} {failure.error_type}: {failure.message}".casefold()
        return (
            (not self.ids or letter.id.startswith(self.ids))
            and (self.error is None or self.error.casefold() in text)
            and self._in_period(letter.failed_at)
            and (self.cause is None or self.cause == cause_of(failure, letter.action))
            and (self.action is None or self.action == (letter.action or SOLE_ACTION))
            and (self.asset is None or self.asset == LetterEvents().asset_in(letter))
        )

    def _in_period(self, time: float) -> bool:
        return (self.before is None or time <= self.before) and (self.after is None or time >= self.after)


@dataclass
class StoredLetter:
    """A record's latest dead letter, and where all of its letters are stored: it may have failed often."""

    letter: FailedRecord
    entries: list[ArchiveEntry] = field(default_factory=list)
    batch: AbandonedBatch | None = None


class LetterCount(NamedTuple):
    number: int
    estimated: bool = False


@dataclass(frozen=True)
class Cause:
    id: str
    count: int
    newest: FailedRecord


@dataclass(frozen=True)
class DeadLetters:
    failure_store: FailureStore
    backstop: Backstop | None
    max_messages: float = math.inf
    """How many messages of the dead-letter queue one call may look at."""

    def find(self, query: LetterQuery) -> list[StoredLetter]:
        """Return the matching letters, oldest first."""
        entries = self._entries_by_id(query.ids) if query.ids else self._all_entries()
        records = [failures for failures in _by_record(entries) if query.may_match(failures[-1])]
        matches = [*self.read(records), *self.abandoned_letters()]
        return _oldest_first(match for match in matches if query.matches(match.letter))

    def index(self) -> list[list[ArchiveEntry]]:
        """Each archived record's entries, in the order of the records' latest failures. No letter is read."""
        return _by_record(self._counted_entries())

    def count(self, *, may_estimate: bool = False) -> LetterCount:
        """How many records have a letter in the archive. An estimate lists only the first page of keys."""
        archive = self.failure_store.archive
        first = archive.first_page()
        if len(first) < PAGE:
            return LetterCount(len({entry.id for entry in self._with_moved(first)}))
        if may_estimate and (estimate := _estimate_from(first)):
            return LetterCount(estimate, estimated=True)
        return LetterCount(archive.count())

    def causes(self, most: int | None = None) -> tuple[list[Cause], int]:
        """Return the `most` frequent causes, and the number of all letters. One letter of each is read."""
        archive = self.failure_store.archive
        groups: dict[str, list[ArchiveEntry]] = {}
        for *_, latest in _by_record(archive.upgrade(self._counted_entries())):
            groups.setdefault(str(latest.cause), []).append(latest)

        def newest_of(name: str) -> FailedRecord | None:
            letters = (letter for entry in reversed(groups[name]) for letter in archive.read([entry]))
            return next(filter(None, letters), None)

        names = sorted(groups, key=lambda name: -len(groups[name]))[:most]
        newest = in_order(newest_of, names, min(self.failure_store.stores.concurrency, _READERS))
        causes = {
            name: Cause(name, len(groups[name]), letter)
            for name, letter in zip(names, newest, strict=True)
            if letter
        }
        abandoned = _oldest_first(self.abandoned_letters())
        for match in abandoned:
            name = cause_of(match.letter.failure, match.letter.action)
            causes[name] = Cause(name, causes[name].count + 1 if name in causes else 1, match.letter)
        total = len(abandoned) + sum(map(len, groups.values()))
        return sorted(causes.values(), key=lambda cause: -cause.count)[:most], total

    def redrive(self, matches: list[StoredLetter]) -> None:
        """Park each letter again, so that the function delivers it with its own network and secrets."""
        by_letter = {id(match.letter): match for match in matches}
        parked = self.failure_store.park(match.letter for match in matches)
        self.drop(by_letter[id(letter)] for letter in parked)

    def drop(self, matches: Iterable[StoredLetter]) -> None:
        taken: dict[str, tuple[AbandonedBatch, set[str]]] = {}
        removed: list[ArchiveEntry] = []
        for match in matches:
            self.failure_store.remove(match.entries)
            removed += match.entries
            if match.batch:
                taken.setdefault(match.batch.key, (match.batch, set()))[1].add(match.letter.id)
        for batch, ids in taken.values():
            # A batch is one object, so what was not selected of it moves to the archive.
            letters = batch.letters(self.failure_store.pipeline)
            list(self.failure_store.dead_letter(letter for letter in letters if letter.id not in ids))
            self._delete(batch)
        self.delete_copies(removed)

    def delete_copies(
        self, removed: list[ArchiveEntry], has_time: Callable[[], bool] = lambda: False
    ) -> bool:
        """Delete the queue's copies of removed letters. Return False if another call has more to delete."""
        store = self.failure_store
        # SQS cannot find a message by its content, so copies may stay behind. The alarm watches the queue,
        # so all of them have to go with the last letter.
        if not store.archive.is_empty():
            store.reconcile(min(self.max_messages, _FEW_MESSAGES * len(removed)), removed=removed)
            return True
        while store.reconcile(self.max_messages, removed=removed).read >= self.max_messages:
            if not store.archive.is_empty():
                break
            if not has_time():
                return False
        return True

    def replay_backstop(self, invoke: Callable[[dict[str, Any]], object]) -> int:
        """Give the function each abandoned batch again, oldest first. Return how many there were."""
        batches = sorted(self._abandoned(), key=lambda batch: (batch.failed_at, batch.records[0]["offset"]))
        for batch in batches:
            for part in batch.parts():
                if event := part.invocation():
                    invoke(event)
                else:
                    list(self.failure_store.park(part.letters(self.failure_store.pipeline)))
            self._delete(batch)
        return len(batches)

    def _all_entries(self) -> list[ArchiveEntry]:
        archive = self.failure_store.archive
        entries = archive.entries()
        if self.failure_store.reconcile(self.max_messages, listed=entries).gained:
            entries = archive.entries()
        return archive.upgrade(entries)

    def _counted_entries(self) -> list[ArchiveEntry]:
        return self._with_moved(self.failure_store.archive.entries())

    def _with_moved(self, entries: list[ArchiveEntry]) -> list[ArchiveEntry]:
        """Add the letters that SQS moved. The queue is read only if its depth differs from the archive's."""
        if self.failure_store.stores.dead.depth() in (0, len(entries)):
            return entries
        moved = self.failure_store.reconcile(min(self.max_messages, _MESSAGES_PER_COUNT), listed=entries)
        return self.failure_store.archive.entries() if moved.gained else entries

    def _entries_by_id(self, ids: tuple[str, ...]) -> list[ArchiveEntry]:
        entries = self.failure_store.archive.entries(ids)
        missing = not all(any(entry.id.startswith(wanted) for entry in entries) for wanted in ids)
        store = self.failure_store
        if missing and store.stores.dead.depth() and store.reconcile(_FEW_MESSAGES).gained:
            return self.failure_store.archive.entries(ids)
        return entries

    def read(self, records: list[list[ArchiveEntry]]) -> list[StoredLetter]:
        """Each record's latest letter, unless that has been removed since the listing."""
        letters = self.failure_store.archive.read([failures[-1] for failures in records])
        pairs = zip(letters, records, strict=True)
        return [StoredLetter(letter, failures) for letter, failures in pairs if letter]

    def abandoned_letters(self) -> list[StoredLetter]:
        name, batches = self.failure_store.pipeline, self._abandoned()
        return [StoredLetter(letter, batch=batch) for batch in batches for letter in batch.letters(name)]

    def _abandoned(self) -> Iterable[AbandonedBatch]:
        return self.backstop.batches() if self.backstop else []

    def _delete(self, batch: AbandonedBatch) -> None:
        assert self.backstop is not None
        self.backstop.blobs.delete(batch.key)


def _oldest_first(matches: Iterable[StoredLetter]) -> list[StoredLetter]:
    return sorted(matches, key=lambda match: match.letter.failed_at)


def _by_record(entries: list[ArchiveEntry]) -> list[list[ArchiveEntry]]:
    """Each record's entries, oldest first. The records are in the order of their latest failures."""
    records: dict[str, list[ArchiveEntry]] = {}
    for entry in entries:
        records[entry.id] = [*records.pop(entry.id, []), entry]
    return list(records.values())


def _estimate_from(first: list[ArchiveEntry]) -> int | None:
    """Ids are digests, so the last id of the first page shows what share of all letters that page holds."""
    if not (first[0].cause and re.fullmatch("[0-9a-f]{32}", first[-1].id)):
        return None
    share = (int(first[-1].id, 16) + 1) / 16**32
    return int(float(f"{len({entry.id for entry in first}) / share:.2g}"))


class LetterEvents:
    """Decodes letters with the schemas that are stored in them, and parses each schema once."""

    def __init__(self) -> None:
        self._decoders: dict[tuple[str | None, tuple[str, ...]], Decoder] = {}

    def event_in(self, letter: FailedRecord) -> dict[str, Any]:
        kind = letter.writer_schema, letter.keep_fields
        if kind not in self._decoders:
            self._decoders[kind] = Decoder(Schemas(_no_registry), keep_fields=letter.keep_fields)
        decoder = self._decoders[kind]
        try:
            if letter.writer_schema:
                decoder.offer_schema(letter.record, letter.writer_schema)
            has_value = letter.record.get("value")
            decoded = decoder.decode(letter.record, EVENT_TYPES) if has_value else Outcome.IGNORED
            if not isinstance(decoded, Outcome):
                # Raises for a number that JSON cannot hold.
                jsonio.dumps(decoded[1])
        except DecodeError as error:
            return {"undecodable": str(error)}
        return {} if isinstance(decoded, Outcome) else {"event_type": decoded[0], "event": decoded[1]}

    def asset_in(self, letter: FailedRecord) -> str | None:
        event = self.event_in(letter).get("event", {})
        asset = event.get("entityUrn") or event.get("sourceUrn") or event.get("subject")
        return asset if isinstance(asset, str) else None


def _no_registry(schema_id: object) -> str:
    raise DecodeError(f"The letter has no schema that fits; its record names schema {schema_id}.")
