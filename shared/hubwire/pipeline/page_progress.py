"""Remembers which events of a source's page have ended, so that its next try repeats none of them.

A page that is read again may be longer, shorter or in another order, so events are remembered by the start of
their id, and not by offset as in pipeline/progress.py. The fields mean the same as there: `ended`, `killers`
and each entry of `finished` are lists of ids.
"""

import threading
from collections.abc import Callable

from hubwire.core.record import Record
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.progress import History
from hubwire.stores.base import Value

_ID_LENGTH = 16
# An item holds 400 KB. What does not fit is forgotten, which can only repeat a delivery.
_MAX_ENDED = 10_000
_MAX_FINISHED_BYTES = 150_000


class PageProgress:
    """The Tracker of one page."""

    def __init__(self, write: Callable[[Callable[[Value], Value]], Value]) -> None:
        """`write` applies a change to the stored progress, and returns the result."""
        self._write = write
        self._lock = threading.Lock()
        self.items: list[BatchItem] = []
        """The records of the last try that passed screening."""
        self._unsaved: list[BatchItem] = []
        self._counted = False

    def of(self, records: list[Record], items: list[BatchItem]) -> "PageProgress":
        self.items, self._unsaved, self._counted = items, [], False
        return self

    def begin(self) -> list[History]:
        progress = self._write(_counted)
        self._counted = True
        ended, killers = set(progress.get("ended", [])), set(progress["killers"])
        left = [item for item in self.items if _short(item) not in ended]
        if finished := progress.get("finished"):
            by_id = {_short(item): item for item in left}
            for name, ids in finished.items():
                for item in filter(None, map(by_id.get, ids)):
                    item.finished = (item.finished or frozenset()) | {name}
        fatal = [item.id for item in left if _short(item) in killers] if killers else []
        return [History(left, progress["tries"], progress["invocations"], fatal)]

    def screening(self, item: BatchItem | None) -> None:
        with self._lock:
            self._write(lambda progress: {**progress, "screening": _short(item) if item else None})

    def note(self, item: BatchItem) -> None:
        self._unsaved.append(item)

    def save(self, *, forget_tries: bool = False) -> None:
        with self._lock:
            items = self._unsaved[:]
            if self._counted and (items or forget_tries):
                forgotten: Value = {"killers": [], "invocations": 0} if forget_tries else {}
                self._write(lambda progress: _with_items(progress, items) | forgotten)
                del self._unsaved[: len(items)]

    def finish(self) -> None:
        """Do nothing: the write that moves the position also stores what `beyond_page` returns."""

    def beyond_page(self, progress: Value) -> Value:
        """What an earlier try learnt about the events that this page did not have."""
        passed = (
            set(map(_short, self.items))
            if any(map(progress.get, ("ended", "killers", "finished")))
            else set()
        )
        return {
            "ended": _without(progress.get("ended", []), passed),
            "killers": _without(progress.get("killers", []), passed),
            "finished": _finished(progress.get("finished", {}), passed),
        }


ProcessPage = Callable[[list[Record], PageProgress], bool]
"""Takes a page through the pipeline. It returns True once each of the events has ended."""


def has_ended_in_page(progress: Value, event_id: str) -> bool | None:
    """Like `has_ended` in progress.py."""
    if (short := event_id[:_ID_LENGTH]) in progress.get("ended", []):
        return True
    return None if any(short in ids for ids in progress.get("finished", {}).values()) else False


def _short(item: BatchItem) -> str:
    return item.id[:_ID_LENGTH]


def _counted(progress: Value) -> Value:
    tries, killers = progress.get("tries", 0), progress.get("killers", [])
    if killer := progress.get("screening"):
        # The last try found a record that kills the process, which counts as progress.
        tries, killers = max(tries - 1, 0), [*killers, killer]
    invocations = progress.get("invocations", 0) + 1
    return {**progress, "tries": tries + 1, "invocations": invocations, "killers": killers, "screening": None}


def _with_items(progress: Value, items: list[BatchItem]) -> Value:
    ended = dict.fromkeys([*progress.get("ended", []), *(_short(item) for item in items if item.outcome)])
    finished = {name: list(ids) for name, ids in progress.get("finished", {}).items()}
    for item in items:
        for name in () if item.outcome else item.finished or ():
            finished.setdefault(name, []).append(_short(item))
    return {
        **progress,
        "tries": 0,
        "ended": list(ended)[-_MAX_ENDED:],
        "finished": _finished(finished, set(ended)),
    }


def _without(ids: list[str], unwanted: set[str]) -> list[str]:
    return [event_id for event_id in dict.fromkeys(ids) if event_id not in unwanted]


def _finished(finished: dict[str, list[str]], ended: set[str]) -> dict[str, list[str]]:
    """Leave out the events that have ended. If the rest is too much, the names that cover the least go."""
    kept, size = {}, 0
    for name in sorted(finished, key=lambda name: -len(finished[name])):
        if ids := _without(finished[name], ended):
            size += len(name) + 6 + len(ids) * (_ID_LENGTH + 4)
            if size > _MAX_FINISHED_BYTES:
                break
            kept[name] = ids
    return kept
