"""Stores the ownership records of one DataHub server, which all writers of a stack share.

ownership:SERVER#SHARD           an entity's record, or the names of its parts
ownership:SERVER#parts#SHARD     a part of a record that is too large for one item
ownership:SERVER#WRITER#SHARD    some URNs that a writer has touched, stored before their records name it
"""

import base64
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from uuid import uuid4

from hubwire.catalog import old_journal
from hubwire.catalog.facts import digest
from hubwire.catalog.policy import SOFT_DELETED
from hubwire.catalog.record import AspectRecord, OwnershipRecord, WriterRole
from hubwire.catalog.wants import PIPELINE, Author
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError
from hubwire.core.names import hex_digest
from hubwire.core.parallel import chunks
from hubwire.stores.base import STATE_VERSION, Key, State, StateItem, Value, checked

KEY_PREFIX = "ownership:"
"""The colon keeps these keys apart from those of any pipeline, even one named `ownership`."""
AT_ONCE = 100
"""How many entities are read or written together, in DataHub and in the ledger."""
_SHARDS = "0123456789abcdef"
"""One partition of DynamoDB takes only a thousand writes a second."""
_PART_BYTES = 350_000
"""An item of DynamoDB holds 400 KB."""


class Ledger:
    def __init__(
        self, state: State, server: str, author: Author, dry_run: bool = False, journals: Sequence[str] = ()
    ) -> None:
        """`server` is the DataHub client's `identity()`. `journals` are pipelines with an old journal."""
        self.author = author
        self.source = author.source or author.name
        self._state = state
        # What was written to another server says nothing about this one.
        self._prefix = f"{KEY_PREFIX}{digest(server)}#"
        self._index = f"{self._prefix}{digest(author.name)}#"
        self._journals = {name: old_journal.prefix(name) for name in (author.journal, *journals) if name}
        self.dry_run = dry_run
        self._unsaved: dict[str, OwnershipRecord] = {}
        """In a dry run, takes the place of the store."""

    def read(self, urns: Iterable[str]) -> dict[str, OwnershipRecord]:
        """The records, with what the old journals add to them."""
        names = {urn: hex_digest(urn) for urn in urns}
        prefixes = [self._prefix, *self._journals.values()]
        items = self._state.get_many([_key(prefix, name) for name in names.values() for prefix in prefixes])
        records = {}
        for urn, name in names.items():
            record = self._unsaved.get(urn) or self._open(urn, items.get(_key(self._prefix, name)))
            for pipeline, prefix in self._journals.items():
                if (key := _key(prefix, name)) in items and PIPELINE + pipeline not in record.writers:
                    record = old_journal.merged(record, PIPELINE + pipeline, checked(key, items[key]).value)
            records[urn] = record
        return records

    def save(self, records: Sequence[OwnershipRecord]) -> list[OwnershipRecord | None]:
        """Store each record, or give None for it if another worker has written since it was read."""
        if self.dry_run:
            self._unsaved |= {record.urn: record for record in records}
            return list(records)
        heads = [self._head(record) for record in records]
        puts = [
            (_key(self._prefix, hex_digest(record.urn)), head, record.revision)
            for record, head in zip(records, heads, strict=True)
        ]
        saved: list[OwnershipRecord | None] = []
        for record, head, stored in zip(records, heads, self._state.put_many(puts), strict=True):
            parts = tuple(head.get("parts", ()))
            for part in record.parts if stored else parts:
                self._state.put(self._part_key(part), {}, 1, lifetime=0)
            new = record._replace(revision=record.revision + 1, parts=parts, carried_over=False)
            saved.append(new if stored else None)
        return saved

    def update(
        self, records: Iterable[OwnershipRecord], change: Callable[[OwnershipRecord], OwnershipRecord]
    ) -> None:
        """Apply a change to the latest form of each record."""
        while changed := [new for record in records if (new := change(record)) != record]:
            outcomes = zip(changed, self.save(changed), strict=True)
            records = self.read([record.urn for record, saved in outcomes if not saved]).values()

    def enlist(self, urns: Iterable[str]) -> None:
        """Add URNs to the author's index, which `entities` reads. Call it before saving their records."""
        for chunk in chunks(() if self.dry_run else urns, AT_ONCE):
            self._state.put(
                _key(self._index, digest(chunk)), {"version": STATE_VERSION, "urns": chunk}, 0, None
            )

    def entities(self) -> Iterator[str]:
        """Every entity that the author has touched, once, in the order of their URNs."""
        from hubwire.stores.disk_set import DiskSet

        urns = DiskSet()
        urns.update(self._unsaved)
        for shard in _SHARDS:
            for value in self._state.values(self._index + shard):
                urns.update(value["urns"])
        if self.author.journal:
            urns.update(old_journal.entities(self._state, self.author.journal))
        return iter(urns)

    def live(self) -> Iterator[str]:
        """The entities that the author's source has given, and that it has not soft-deleted."""
        writer = self.author.name
        return (
            urn
            for chunk in chunks(self.entities(), AT_ONCE)
            for urn, record in self.read(chunk).items()
            if record.writers.get(writer) in (WriterRole.SOURCE, WriterRole.GONE)
            and SOFT_DELETED not in record.aspect("status").sent.get(writer, ())
        )

    def mark_gone(self, urns: Iterable[str]) -> None:
        self.assign(urns, WriterRole.GONE)

    def assign(self, urns: Iterable[str], role: WriterRole) -> None:
        writer = self.author.name
        for chunk in chunks(urns, AT_ONCE):
            records = self.read(chunk).values()
            self.enlist(record.urn for record in records if writer not in record.writers)
            self.update(records, lambda record: record._replace(writers={**record.writers, writer: role}))

    def forget(self, urn: str, deleted_at: float) -> None:
        """Drop what is known of a deleted entity, so that a new one with its URN starts afresh."""

        def later(aspect: AspectRecord) -> AspectRecord:
            lines = {path: line for path, line in aspect.lines.items() if line.at > deleted_at}
            intents = tuple(intent for intent in aspect.intents if intent.at > deleted_at)
            return AspectRecord(lines, dict.fromkeys(aspect.sent, ("",)), intents)

        def change(record: OwnershipRecord) -> OwnershipRecord:
            aspects = {name: later(aspect) for name, aspect in record.aspects.items()}
            # What is left is about the new entity, and must not be dropped for having the old one's time.
            return record._replace(aspects=aspects, created_at=None)

        self.update(self.read([urn]).values(), change)

    def _head(self, record: OwnershipRecord) -> Value:
        """The record's item. The parts of a large one are stored first, under names that are used once."""
        head, value = {"version": STATE_VERSION, "urn": record.urn}, record.to_value()
        if len(content := jsonio.dumps(value)) <= _PART_BYTES:
            return head | value
        text = base64.b64encode(zlib.compress(content)).decode()
        parts = {uuid4().hex: text[start : start + _PART_BYTES] for start in range(0, len(text), _PART_BYTES)}
        for name, part in parts.items():
            self._state.put(self._part_key(name), {"version": STATE_VERSION, "text": part}, 0, None)
        return head | {"parts": list(parts)}

    def _open(self, urn: str, item: StateItem | None) -> OwnershipRecord:
        if item is None:
            return OwnershipRecord(urn)
        key = _key(self._prefix, hex_digest(urn))
        value = checked(key, item).value
        if parts := tuple(value.get("parts", ())):
            texts = [self._state.get(self._part_key(part)).value.get("text", "") for part in parts]
            if not all(texts):
                # Another worker has replaced the record, and cleared its parts.
                if (latest := self._state.get(key)).revision == item.revision:
                    raise PermanentError(f"A part of the ownership record of {urn} is missing.")
                return self._open(urn, latest)
            value = jsonio.loads(zlib.decompress(base64.b64decode("".join(texts))))
        return OwnershipRecord.from_value(urn, value, item.revision, parts)

    def _part_key(self, name: str) -> Key:
        return _key(f"{self._prefix}parts#", name)


def _key(prefix: str, name: str) -> Key:
    return prefix + name[0], name
