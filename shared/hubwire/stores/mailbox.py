"""One pipeline's letters: parked ones in the retry queue, dead ones in their queue and the archive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hubwire.model import jsonio
from hubwire.model.errors import UnavailableError
from hubwire.model.letter import VERSION, Letter, NewerFormatError, iso_time
from hubwire.model.names import slug
from hubwire.model.outcome import Failure
from hubwire.model.parallel import in_order
from hubwire.model.record import file_record, record_id
from hubwire.stores.base import MAX_MESSAGE_BYTES, Message, Queue, Stores, in_calls

ARCHIVE = "dead-letters"
LARGE_RECORDS = "records"
MAX_DELAY = 900
"""The longest that SQS holds a new message back."""
_BROWSING_SECONDS = 600
_READERS = 8


class UnreadableLetterError(Exception):
    """A message that is no letter, or whose record is gone. `letter` keeps what there is of it."""

    def __init__(self, letter: Letter) -> None:
        super().__init__(letter.failure.message)
        self.letter = letter


@dataclass(frozen=True)
class Mailbox:
    pipeline: str
    stores: Stores

    def park(self, letters: Iterable[Letter], delay: float = 0) -> Iterator[Letter]:
        """Yield each letter once it is safe; raise at the first that is not."""
        return self._send(self.stores.retry, letters, int(min(delay, MAX_DELAY)), archive=False)

    def bury(self, letters: Iterable[Letter]) -> Iterator[Letter]:
        """Like `park`, for dead letters."""
        return self._send(self.stores.dead, letters, 0, archive=True)

    def open(self, message: Message) -> Letter:
        """The letter in a message, with its record."""
        try:
            data = jsonio.loads(message.body)
            if isinstance(data, dict) and "record_uri" in data:
                key = str(data["record_uri"]).removeprefix(self.stores.blobs.uri(""))
                content = self.stores.blobs.get(key)
                if content is None:
                    raise ValueError(f"its record is no longer at {data['record_uri']}")
                data["record"] = jsonio.loads(content)
            return Letter.from_dict(data)
        except ValueError as error:
            record = file_record("queue", 0, message.body.encode(errors="backslashreplace"))
            failure = Failure("decode", "DecodeError", f"The message is not a whole letter: {error}.")
            letter = Letter(self.pipeline, record_id(record), failure, message.sent_at, record)
            raise UnreadableLetterError(letter) from None

    def archived(self, ids: tuple[str, ...] = ()) -> list[str]:
        """The archive's keys, oldest first. With ids or their beginnings, only those letters'."""
        return [
            key
            for key in self._archive_keys()
            if not ids or key.rpartition("/")[2].partition("Z-")[2].startswith(ids)
        ]

    def dead_letters(self, keys: list[str]) -> Iterator[tuple[str, Letter]]:
        for key, content in zip(keys, in_order(self.stores.blobs.get, keys, _READERS), strict=True):
            if content is not None:
                try:
                    yield key, Letter.from_dict(jsonio.loads(content))
                except ValueError as error:
                    raise UnavailableError(
                        f"{self.stores.blobs.uri(key)} is not a letter: {error}."
                    ) from None

    def count_archived(self) -> int:
        return sum(1 for _ in self._archive_keys())

    def reconcile(self, most: float) -> None:
        """Make the dead-letter queue and the archive agree, as far as `most` messages go.

        The queue loses its copies of letters that have left the archive. The archive gains what the retry
        queue's redrive policy moved to the dead-letter queue without the handler.
        """
        queue, archived = self.stores.dead, set(self._archive_keys())
        kept: dict[str, str] = {}
        try:
            while most > 0 and (messages := queue.receive(_BROWSING_SECONDS)):
                most -= len(messages)
                seen_before = all(message.id in kept for message in messages)
                for message in messages:
                    kept[message.id] = message.receipt
                    if not message.archived:
                        list(self.bury([self._salvage(message)]))
                    elif self._is_archived(message, archived):
                        continue
                    queue.delete(kept.pop(message.id))
                if seen_before:
                    break
        finally:
            for receipt in kept.values():
                queue.hide(receipt, 0)

    def _salvage(self, message: Message) -> Letter:
        try:
            return self.open(message)
        except UnreadableLetterError as error:
            return error.letter

    def _is_archived(self, message: Message, listed: set[str]) -> bool:
        data = jsonio.loads(message.body)
        if data["version"] > VERSION:
            raise NewerFormatError("A letter", data["version"], VERSION)
        key = self._archive_key(data["failed_at"], data["id"])
        # A letter may have been written since the listing.
        return key in listed or self.stores.blobs.get(key) is not None

    def _archive_keys(self) -> Iterator[str]:
        return self.stores.blobs.keys(f"{ARCHIVE}/{slug(self.pipeline)}/")

    def _archive_key(self, failed_at: str, letter_id: str) -> str:
        # With the time in the key, a redriven letter that fails again at once is not the one being deleted.
        return f"{ARCHIVE}/{slug(self.pipeline)}/{failed_at.replace(':', '')}-{letter_id}.json"

    def _send(self, queue: Queue, letters: Iterable[Letter], delay: int, archive: bool) -> Iterator[Letter]:
        for chunk in in_calls((letter, self._body(letter, archive)) for letter in letters):
            refused = queue.send([body for _, body in chunk], delay=delay, archived=archive)
            yield from (letter for index, (letter, _) in enumerate(chunk) if index not in refused)
            for reason in refused.values():
                raise UnavailableError(f"The queue refused {len(refused)} of {len(chunk)} letters: {reason}")

    def _body(self, letter: Letter, archive: bool) -> str:
        """The message for a letter, once whatever it points to is stored."""
        data = letter.to_dict()
        body = jsonio.ascii_text(data)
        if archive:
            self.stores.blobs.put(self._archive_key(iso_time(letter.failed_at), letter.id), body.encode())
        if len(body) <= MAX_MESSAGE_BYTES:
            return body
        key = f"{LARGE_RECORDS}/{slug(self.pipeline)}/{letter.id}.json"
        self.stores.blobs.put(key, jsonio.dumps(data.pop("record")))
        return jsonio.ascii_text({**data, "record_uri": self.stores.blobs.uri(key)})
