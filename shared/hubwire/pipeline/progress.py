"""What has ended of a batch that has not yet succeeded, so that its next try repeats none of it.

One item of state for each partition holds `ended`, the ranges of offsets; `newest`, the latest timestamp
among them; and `tries`, how many tries in a row began at the offset `stuck_at` and ended nothing.
"""

import threading
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

from hubwire.model.names import slug
from hubwire.model.record import Partition, Record, partition_of
from hubwire.pipeline.item import Item
from hubwire.stores.base import Entry, Key, State, Value, update

LIFETIME = 30 * 86_400

Ranges = list[list[int]]


class Tracker(Protocol):
    def begin(self) -> list[Item]: ...

    def tries(self, item: Item) -> int: ...

    def note(self, item: Item) -> None: ...

    def save(self, *, forget_tries: bool = False) -> None: ...

    def finish(self) -> None: ...


@dataclass
class _Part:
    key: Key
    items: list[Item] = field(default_factory=list)
    last_offset: int = -1
    newest: int = 0
    entry: Entry | None = None
    """As last written; None until the try has been counted."""
    unsaved: Ranges = field(default_factory=list)


class Progress:
    def __init__(self, state: State, pipeline: str, records: list[Record], items: list[Item]) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._ranges: dict[Item, tuple[_Part, list[int]]] = {}
        self._parts: dict[Partition, _Part] = {}
        for item in items:
            partition = partition_of(item.record)
            if partition not in self._parts:
                self._parts[partition] = _Part((f"{slug(pipeline)}#progress", "{}#{}".format(*partition)))
            part, offset = self._parts[partition], item.record["offset"]
            # An item's range takes in the filtered records before it, so that neighbours' ranges join.
            first = min(part.items[-1].record["offset"] + 1, offset) if part.items else offset
            self._ranges[item] = part, [first, offset]
            part.items.append(item)
        for partition, run in groupby(records, partition_of):
            if found := self._parts.get(partition):
                some = list(run)
                found.last_offset = max(found.last_offset, *[one["offset"] for one in some])
                found.newest = max(found.newest, *[one.get("timestamp") or 0 for one in some])

    def begin(self) -> list[Item]:
        """Count this try, and return the items that no earlier one ended."""
        for part in self._parts.values():
            if part.entry is None:
                self._write(part, lambda value, part=part: _counted(value, part.items))  # type: ignore[misc]
        return [
            item
            for item, (part, _) in self._ranges.items()
            if part.entry and not _covers(part.entry.value["ended"], item.record["offset"])
        ]

    def tries(self, item: Item) -> int:
        entry = self._ranges[item][0].entry
        return entry.value["tries"] if entry else 0

    def note(self, item: Item) -> None:
        part, span = self._ranges[item]
        part.unsaved.append(span)

    def save(self, *, forget_tries: bool = False) -> None:
        with self._lock:
            moved = forget_tries or any(part.unsaved for part in self._parts.values())
            for part in self._parts.values():
                if part.entry and (part.unsaved or (moved and part.entry.value["tries"])):
                    self._save(part)

    def finish(self) -> None:
        """Forget what the batch covered, so that a deliberate rewind replays it.

        Ranges beyond it stay: Lambda may have cut a failed batch in two.
        """
        with self._lock:
            for part in self._parts.values():
                self._write(part, lambda value, part=part: _pruned(value, part.last_offset))  # type: ignore[misc]

    def _save(self, part: _Part) -> None:
        spans = part.unsaved[:]
        self._write(
            part,
            lambda value: {
                "ended": _merged([*value.get("ended", []), *spans]),
                "newest": max(value.get("newest", 0), part.newest),
                "tries": 0,
            },
        )
        del part.unsaved[: len(spans)]

    def _write(self, part: _Part, change: Callable[[Value], Value]) -> None:
        part.entry = update(self._state, part.key, change, lifetime=LIFETIME, known=part.entry)


def _counted(value: Value, items: list[Item]) -> Value:
    ended, newest = value.get("ended", []), value.get("newest", 0)
    records = [item.record for item in items]
    if any(_covers(ended, one["offset"]) and (one.get("timestamp") or 0) > newest for one in records):
        # The topic was made anew, and these offsets now hold other records.
        ended, newest = [], 0
    stuck_at = next((one["offset"] for one in records if not _covers(ended, one["offset"])), None)
    tries = value.get("tries", 0) if value.get("stuck_at") == stuck_at else 0
    return {"ended": ended, "newest": newest, "tries": tries + 1, "stuck_at": stuck_at}


def _pruned(value: Value, through: int) -> Value:
    ended = [[max(first, through + 1), last] for first, last in value.get("ended", []) if last > through]
    return {"ended": ended, "newest": value.get("newest", 0) if ended else 0, "tries": 0}


def _covers(ranges: Ranges, offset: int) -> bool:
    index = bisect_right(ranges, offset, key=lambda span: span[0]) if ranges else 0
    return index > 0 and offset <= ranges[index - 1][1]


def _merged(ranges: Ranges) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    return merged
