"""Keeps the garbage collector from walking events and aspects, which are many containers with no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_YOUNG_OBJECTS = 20_000
"""More than the batches in flight hold. At the default of 700, each of their objects is walked many times."""

_postponed: list[tuple[int, int]] = []
"""While a collection is put off: the usual threshold, and the raised one."""


@cache
def tune() -> None:
    """Call it when the modules are imported. Only the first call counts."""
    # They last as long as the process, so the collector need not walk them.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


def postpone(objects: int) -> None:
    """Leave room for that many more containers before the next collection. The usual pace follows it."""
    _end_postponement()
    if usual := gc.get_threshold()[0]:
        _postponed.append((usual, usual + objects))
        gc.set_threshold(usual + objects)


@contextmanager
def paused() -> Iterator[None]:
    """Collect nothing meanwhile. The objects made so far do not count toward the next collection."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        postpone(gc.get_count()[0])
        if was_on:
            gc.enable()


def _end_postponement(*_: object) -> None:
    with suppress(IndexError):
        usual, raised = _postponed.pop()
        # Otherwise somebody has set a threshold of their own since.
        if gc.get_threshold()[0] == raised:
            gc.set_threshold(usual)


gc.callbacks.append(_end_postponement)
