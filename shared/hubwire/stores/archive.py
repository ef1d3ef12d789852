"""One pipeline's dead letters in the bucket.

A letter's key is its index entry, so one write stores both and they cannot disagree. The key begins with the
id, which finds a letter in one call. It goes on with the time, the cause and the asset, so a listing can
sort, count and select letters without reading any.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, unquote

from hubwire.core import jsonio
from hubwire.core.errors import UnavailableError
from hubwire.core.failed_record import FailedRecord, NewerFormatError, iso_time
from hubwire.core.names import hex_digest, slug
from hubwire.core.outcome import Failure
from hubwire.core.parallel import in_order
from hubwire.stores.base import Blobs

ARCHIVE = "dead-letters"
VERSION = 2
"""The format of the keys. Format 1 is `<time>-<id>.json`."""

PAGE = 1000
"""The keys that S3 lists in one call."""
_READERS = 8
_TIME = r"(?P<time>\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z)"
_KEY = re.compile(rf"v2/(?P<id>[^/]*)/{_TIME}-(?P<cause>[0-9a-f]+)(-(?P<asset>[0-9a-f]+))?\.json")
_KEY_1 = re.compile(rf"{_TIME}-(?P<id>.*)\.json")
_VARYING = re.compile(r"""(answered \d{3})\b.*|urn:\S+|"[^"]*"|'[^']*'|[\w-]*\d[\w-]*""", re.DOTALL)


def cause_of(failure: Failure, action: str | None = None) -> str:
    """An id that an action's failures share if only URNs, numbers, quotes or a reply's body differ."""
    pattern = _VARYING.sub(r"\1", failure.message[:300])
    return digest(f"{failure.stage}{f' {action}' if action else ''}\n{failure.error_type}\n{pattern}")


def digest(text: str) -> str:
    """Keys appear in access logs, so they hold no text of an event."""
    return hex_digest(text, 6)


class ArchiveEntry(NamedTuple):
    """The fields that a dead letter's key holds. Entries sort oldest first."""

    failed_at: float
    id: str
    key: str
    cause: str | None
    """None for a key of format 1."""
    asset: str | None
    """A digest, or None if the asset was not known when the letter was stored."""


class Archive:
    def __init__(self, blobs: Blobs, pipeline: str) -> None:
        self._blobs = blobs
        self._folder = f"{ARCHIVE}/{slug(pipeline)}/"

    def put(self, letter: FailedRecord, content: bytes) -> ArchiveEntry:
        # With the time in the key, a redriven letter that fails again at once is not the one being deleted.
        asset = f"-{digest(letter.asset)}" if letter.asset else ""
        name = f"{_key_time(letter.failed_at)}-{cause_of(letter.failure, letter.action)}{asset}.json"
        key = f"{self._id_prefix(letter.id)}/{name}"
        self._blobs.put(key, content)
        return self._entry(key)

    def entries(self, ids: tuple[str, ...] = ()) -> list[ArchiveEntry]:
        """List the entries, oldest first. `ids` selects by id or id prefix."""
        # Keys of format 1 begin with the year. They are listed first, so a move under way hides none.
        prefixes = [f"{self._folder}2", *map(self._id_prefix, ids)] if ids else [self._folder]
        entries = {self._entry(key) for prefix in prefixes for key in self._blobs.keys(prefix)}
        return sorted(entry for entry in entries if not ids or entry.id.startswith(ids))

    def first_page(self) -> list[ArchiveEntry]:
        """Up to PAGE entries, in the order of their keys."""
        return list(map(self._entry, islice(self._blobs.keys(self._folder), PAGE)))

    def count(self) -> int:
        """How many records have a letter. It is several times quicker than counting `entries`."""
        folder = self._id_prefix("")
        return len(
            {
                key[len(folder) : key.rindex("/")] if key.startswith(folder) else self._entry(key).id
                for key in self._blobs.keys(self._folder)
            }
        )

    def is_empty(self) -> bool:
        return not any(self._blobs.keys(self._folder))

    def holds(self, letter_id: str, failed_at: float) -> bool:
        time = _key_time(failed_at)
        if self._blobs.get(f"{self._folder}{time}-{letter_id}.json") is not None:
            return True
        return any(self._blobs.keys(f"{self._id_prefix(letter_id)}/{time}"))

    def read(self, entries: list[ArchiveEntry]) -> Iterator[FailedRecord | None]:
        """Each entry's letter, or None if it has been removed since the listing."""
        return in_order(self._read, entries, _READERS)

    def delete(self, entry: ArchiveEntry) -> None:
        self._blobs.delete(entry.key)

    def upgrade(self, entries: Iterable[ArchiveEntry]) -> list[ArchiveEntry]:
        """Move those of format 1 to today's keys, and return the entries as they are then."""
        listed = list(entries)
        moved = in_order(self._move, [entry for entry in listed if not entry.cause], _READERS)
        return sorted({entry for entry in listed if entry.cause}.union(filter(None, moved)))

    def _move(self, entry: ArchiveEntry) -> ArchiveEntry | None:
        if (content := self._blobs.get(entry.key)) is None:
            return None
        moved = self.put(self._parse(entry, content), content)
        self.delete(entry)
        return moved

    def _read(self, entry: ArchiveEntry) -> FailedRecord | None:
        content = self._blobs.get(entry.key)
        return None if content is None else self._parse(entry, content)

    def _parse(self, entry: ArchiveEntry, content: bytes) -> FailedRecord:
        try:
            return FailedRecord.from_dict(jsonio.loads(content))
        except ValueError as error:
            raise UnavailableError(f"{self._blobs.uri(entry.key)} is not a letter: {error}.") from None

    def _id_prefix(self, letter_id: str) -> str:
        return f"{self._folder}v{VERSION}/{quote(str(letter_id), safe='', errors='backslashreplace')}"

    def _entry(self, key: str) -> ArchiveEntry:
        name = key.removeprefix(self._folder)
        if match := _KEY.fullmatch(name):
            letter_id, time, cause, asset = match.group("id", "time", "cause", "asset")
            return ArchiveEntry(_seconds(time), unquote(letter_id), key, cause, asset)
        if match := _KEY_1.fullmatch(name):
            return ArchiveEntry(_seconds(match["time"]), unquote(match["id"]), key, None, None)
        if (later := re.match(r"v(\d+)/", name)) and int(later[1]) > VERSION:
            raise NewerFormatError(self._blobs.uri(key), later[1], VERSION)
        raise UnavailableError(f"{self._blobs.uri(key)} is not a letter's key. Move it out of that folder.")


def _seconds(key_time: str) -> float:
    return datetime.fromisoformat(key_time).timestamp()


def _key_time(seconds: float) -> str:
    return iso_time(seconds).replace(":", "")
