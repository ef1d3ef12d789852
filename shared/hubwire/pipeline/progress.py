"""Remembers which records of an unfinished batch have ended, so that its next try repeats none of them.

One item of state for each partition holds `ended`, the ranges of offsets; `newest`, the latest timestamp
among them; and `tries`, how many tries in a row began at the offset `stuck_at` and ended nothing.
`invocations` counts every try of the batch that begins at the offset `first`, and `screening` is the id of
the record that a try was screening when it last wrote. The next try adds that id to `killers`, which, like
`invocations`, are remembered until the batch ends or the pipeline stops.

While a record's deliveries have only partly ended, `finished` maps each action that is done with it, and
the id of each other delivery that has ended, to ranges of offsets.

A mapping's batch that ends at its first try leaves its count in place, which saves a write. The next batch
begins at another offset, and so starts a new count.
"""

import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from itertools import chain, groupby
from typing import NamedTuple, Protocol

from hubwire.core.names import slug
from hubwire.core.record import Partition, Record, partition_of
from hubwire.pipeline.item import BatchItem
from hubwire.stores.base import PROGRESS, Key, State, StateItem, Value, read, update

LIFETIME = 30 * 86_400
_MAX_FINISHED = 4000
"""About 220 KB, of the 400 KB that an item holds."""

Ranges = list[list[int]]


class History(NamedTuple):
    """What the tries so far tell about some items. Both counts include this try."""

    items: list[BatchItem]
    """Those that no earlier try ended."""
    tries: int
    """In a row, with no record ended."""
    invocations: int = 1
    fatal: Collection[str] = ()
    """Ids of the records that a process was screening when it died."""


class Tracker(Protocol):
    """Keeps the progress of a batch from one try to the next."""

    def begin(self) -> list[History]:
        """Count this try."""

    def screening(self, item: BatchItem | None) -> None:
        """Store which record is about to be screened, or that none is."""

    def note(self, item: BatchItem) -> None:
        """The item has ended, or its `finished` has grown."""

    def save(self, *, forget_tries: bool = False) -> None: ...

    def finish(self) -> None: ...


class _PartitionProgress:
    def __init__(self, pipeline: str, partition: Partition, batch: list[Record]) -> None:
        self.key: Key = _key(pipeline, partition)
        self._partition = partition
        self._batch = batch
        self.items: list[BatchItem] = []
        self.unsaved: list[BatchItem] = []
        self.first_offset = 0
        """Of the partition's first record in this batch, even if that was filtered."""
        self.entry: StateItem | None = None
        """As last written; None until the try has been counted."""

    def _records(self) -> Iterator[Record]:
        """The partition's records, filtered ones too. A batch that ends at its first try never reads them."""
        return (record for record in self._batch if partition_of(record) == self._partition)

    def without_batch(self, value: Value) -> Value:
        last = (
            max(record["offset"] for record in self._records())
            if value.get("ended") or value.get("finished")
            else -1
        )
        return _pruned(value, last)

    @cached_property
    def newest(self) -> int:
        return max(record.get("timestamp") or 0 for record in self._records())

    @cached_property
    def ranges(self) -> dict[BatchItem, list[int]]:
        """An item's range takes in the filtered records before it, so that neighbours' ranges join."""
        offsets = [item.record["offset"] for item in self.items]
        return {
            item: [min(before + 1, offset), offset]
            for item, before, offset in zip(self.items, [offsets[0], *offsets], offsets, strict=False)
        }


class Progress:
    def __init__(
        self,
        state: State,
        pipeline: str,
        records: list[Record],
        items: list[BatchItem],
        in_turn: bool,
        left_counts: dict[Key, StateItem] | None,
    ) -> None:
        """`in_turn` says that a later try takes the records one by one, so that only the first can be stuck.

        `left_counts` has the counts that this process has left in place. Without it, none is left.
        """
        self._in_turn = in_turn
        self._state = state
        self._left_counts = left_counts
        self._lock = threading.Lock()
        self._parts: dict[Partition, _PartitionProgress] = {}
        self._screening: _PartitionProgress | None = None
        for partition, run in groupby(items, lambda item: partition_of(item.record)):
            if partition not in self._parts:
                self._parts[partition] = _PartitionProgress(pipeline, partition, records)
            self._parts[partition].items += run
        self._noted: deque[BatchItem] = deque()
        """Not yet sorted by partition. A batch that ends soon never needs that."""
        unseen = dict(self._parts)
        for record in records:
            if (partition := partition_of(record)) in unseen:
                unseen.pop(partition).first_offset = record["offset"]
            if not unseen:
                break

    def begin(self) -> list[History]:
        histories: list[History] = []
        for part in self._parts.values():
            waits = self._in_turn and any(history.items for history in histories)
            histories.append(self._begin(part, waits=waits))
        return histories

    def screening(self, item: BatchItem | None) -> None:
        part = self._parts[partition_of(item.record)] if item else None
        with self._lock:
            if self._screening and self._screening is not part:
                self._write(self._screening, lambda value: {**value, "screening": None})
            self._screening = part
            if item and part:
                self._write(part, lambda value: {**value, "screening": item.id})

    def note(self, item: BatchItem) -> None:
        self._noted.append(item)

    def save(self, *, forget_tries: bool = False) -> None:
        with self._lock:
            while self._noted:
                item = self._noted.popleft()
                self._parts[partition_of(item.record)].unsaved.append(item)
            moved = any(part.unsaved for part in self._parts.values())
            for part in self._parts.values():
                value = part.entry.value if part.entry else None
                if value and (part.unsaved or forget_tries or (moved and value["tries"])):
                    self._save(part, forget_tries=forget_tries)

    def finish(self) -> None:
        """Forget what the batch covered, so that a deliberate rewind replays it.

        Ranges beyond it stay: Lambda may have cut a failed batch in two.
        """
        with self._lock:
            for part in self._parts.values():
                if self._left_counts is not None and part.entry and _is_first_count(part.entry.value):
                    self._left_counts[part.key] = part.entry
                else:
                    self._write(part, part.without_batch)

    def _begin(self, part: _PartitionProgress, *, waits: bool) -> History:
        if part.entry is None:
            stored = read(self._state, part.key)
            if self._left_counts and self._left_counts.get(part.key) == stored:
                # That batch ended, so even if this is the same one again, it is no retry.
                stored = StateItem({}, stored.revision)
            count = partial(_counted, items=part.items, first=part.first_offset, waits=waits)
            part.entry = update(self._state, part.key, count, lifetime=LIFETIME, known=stored)
        value, items = part.entry.value, part.items
        if ended := value["ended"]:
            items = [item for item in items if not _covers(ended, item.record["offset"])]
        if finished := value.get("finished"):
            _mark_finished(items, finished)
        return History(items, value["tries"], value["invocations"], value["killers"])

    def _save(self, part: _PartitionProgress, *, forget_tries: bool) -> None:
        items = part.unsaved[:]
        spans = [part.ranges[item] for item in items if item.outcome]
        partly: dict[str, Ranges] = {}
        for item in items:
            for name in () if item.outcome else item.finished or ():
                partly.setdefault(name, []).append(part.ranges[item])

        def change(value: Value) -> Value:
            ended = _merged([*value.get("ended", []), *spans])
            changed = {
                **value,
                "ended": ended,
                "newest": max(value.get("newest", 0), part.newest),
                "tries": 0,
                **({"killers": [], "invocations": 0} if forget_tries else {}),
            }
            if partly or "finished" in value:
                changed["finished"] = _finished(value.get("finished", {}), partly, ended)
            return changed

        self._write(part, change)
        del part.unsaved[: len(items)]

    def _write(self, part: _PartitionProgress, change: Callable[[Value], Value]) -> None:
        part.entry = update(self._state, part.key, change, lifetime=LIFETIME, known=part.entry)


def has_ended(state: State, pipeline: str, record: Record) -> bool | None:
    """Whether a try of an unfinished batch has ended the record. None if only some of its deliveries."""
    value, offset = read(state, _key(pipeline, partition_of(record))).value, record["offset"]
    if _covers(value.get("ended", []), offset):
        return True
    return None if any(_covers(ranges, offset) for ranges in value.get("finished", {}).values()) else False


def _key(pipeline: str, partition: Partition) -> Key:
    return f"{slug(pipeline)}{PROGRESS}", "{}#{}".format(*partition)


def _counted(value: Value, items: list[BatchItem], first: int, waits: bool) -> Value:
    """If the partition `waits` behind another, a try that ends nothing is not its fault."""
    ended, newest = value.get("ended", []), value.get("newest", 0)
    finished = value.get("finished", {})
    known = _merged([*ended, *chain.from_iterable(finished.values())])
    records = [item.record for item in (items if known else items[:1])]
    if any(
        _covers(known, record["offset"]) and (record.get("timestamp") or 0) > newest for record in records
    ):
        # The topic was re-created, and these offsets now hold other records.
        ended, finished, newest = [], {}, 0
    stuck_at = next((record["offset"] for record in records if not _covers(ended, record["offset"])), None)
    tries = value.get("tries", 0) if value.get("stuck_at") == stuck_at else 0
    invocations = value.get("invocations", 0) if value.get("first") == first else 0
    killers = value.get("killers", []) if invocations else []
    if killer := value.get("screening"):
        # The last try found a record that kills the process, which counts as progress.
        killers, tries = [*killers, killer], max(tries - 1, 0)
    return {
        "ended": ended,
        "newest": newest,
        "tries": tries if waits else tries + 1,
        "stuck_at": stuck_at,
        "invocations": invocations + 1,
        "first": first,
        "killers": killers,
        **({"finished": finished} if finished else {}),
    }


def _is_first_count(value: Value) -> bool:
    """Whether the item holds nothing but the count of a batch's first try."""
    is_first = value["invocations"] == 1 and value["tries"] <= 1
    return is_first and not (value["ended"] or value.get("finished"))


def _pruned(value: Value, through: int) -> Value:
    def beyond(ranges: Ranges) -> Ranges:
        return [[max(first, through + 1), last] for first, last in ranges if last > through]

    ended = beyond(value.get("ended", []))
    finished = {name: left for name, ranges in value.get("finished", {}).items() if (left := beyond(ranges))}
    pruned = {"ended": ended, "newest": value.get("newest", 0) if ended or finished else 0, "tries": 0}
    return {**pruned, "finished": finished} if finished else pruned


def _finished(stored: dict[str, Ranges], added: dict[str, Ranges], ended: Ranges) -> dict[str, Ranges]:
    """Leave out what `ended` says already. If there are too many, those that cover the least go."""
    merged = {name: _merged([*stored.get(name, []), *added.get(name, [])]) for name in {**stored, **added}}
    needed = [name for name, ranges in merged.items() if not all(_covers(ended, *span) for span in ranges)]
    needed.sort(key=lambda name: (merged[name][-1][1] - merged[name][0][0], -len(name)), reverse=True)
    return {name: merged[name] for name in needed[:_MAX_FINISHED]}


def _mark_finished(items: list[BatchItem], finished: dict[str, Ranges]) -> None:
    by_offset = sorted(items, key=lambda item: item.record["offset"])
    offsets = [item.record["offset"] for item in by_offset]
    for name, ranges in finished.items():
        for first, last in ranges:
            for item in by_offset[bisect_left(offsets, first) : bisect_right(offsets, last)]:
                item.finished = (item.finished or frozenset()) | {name}


def _covers(ranges: Ranges, offset: int, last: int | None = None) -> bool:
    index = bisect_right(ranges, offset, key=lambda span: span[0]) if ranges else 0
    return index > 0 and (last or offset) <= ranges[index - 1][1]


def _merged(ranges: Ranges) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    return merged
