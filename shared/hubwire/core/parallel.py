"""Every way in which Hubwire runs work on other threads."""

import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import TypeVar

from hubwire.core.deadline import Deadline
from hubwire.core.errors import PluginHungError

Work = Callable[[], None]
A = TypeVar("A")
B = TypeVar("B")

_SHORT_WAIT, _LONG_WAIT = 0.05, 1


def in_order(work: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """Like `map`. It runs only a little ahead of its reader, so memory does not grow with the stream."""
    # For a stream, even one thread is of use: it works while the next item is being made.
    if isinstance(items, Sized) and min(len(items), threads) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[B]] = deque()
    try:
        for item in items:
            # The context carries the invocation's deadline.
            ahead.append(pool.submit(copy_context().run, work, item))
            if len(ahead) >= 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def chunks(items: Iterable[A], size: int) -> Iterator[list[A]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


class Worker:
    """Runs one job after another, always on the same thread.

    A plugin may hold something, such as an SQLite connection, that works only on the thread that made it.
    It is a daemon thread, because a hung one cannot be joined.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Work | None] | None = None

    def start(self, work: Work, raised: list[BaseException], when_done: Work) -> None:
        # The queue is put back when the job ends, so a job that hangs leaves the next one a new thread.
        jobs, self._jobs = self._jobs or self._new_thread(), None

        def job() -> None:
            _collect_error(work, raised)
            self._jobs = self._jobs or jobs
            when_done()

        jobs.put(job)

    def _new_thread(self) -> "queue.SimpleQueue[Work | None]":
        jobs: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=[jobs], name="hubwire-worker", daemon=True).start()
        weakref.finalize(self, jobs.put, None)
        return jobs


class Watchdog:
    """Runs each batch on a worker, so that the caller is free to save progress when a plugin hangs."""

    def __init__(self) -> None:
        self._worker = Worker()

    def run(self, work: Work, deadline: Deadline) -> None:
        done = threading.Event()
        raised: list[BaseException] = []

        def job() -> None:
            with deadline.in_force():
                work()

        self._worker.start(job, raised, done.set)
        if not deadline.clock.join(done, max(deadline.to_finish(), 0)):
            deadline.cut()
            raise PluginHungError("A call was still running when the invocation's time was up.")
        if raised:
            raise raised.pop()


def run_on_workers(jobs: Sequence[tuple[Worker | None, Work]], while_waiting: Work) -> None:
    """Run each job on its worker, or here if it has none. When all are done, raise what one of them raised.

    `while_waiting` is called shortly after a job ends, and every second, as long as other jobs still run.
    """
    raised: list[BaseException] = []
    ended: queue.SimpleQueue[None] = queue.SimpleQueue()
    running = 0
    for worker, work in jobs:
        if worker:
            running += 1
            worker.start(partial(copy_context().run, work), raised, partial(ended.put, None))
        else:
            _collect_error(work, raised)
    wait: float = _LONG_WAIT
    while running:
        try:
            ended.get(timeout=wait)
            running, wait = running - 1, _SHORT_WAIT
        except queue.Empty:
            _collect_error(while_waiting, raised)
            wait = _LONG_WAIT
    if raised:
        # An exit or an interrupt outranks an error.
        raise min(raised, key=lambda error: isinstance(error, Exception))


def side_by_side(work: Work, count: int) -> None:
    """Run `work` on `count - 1` new threads and on this one, as `run_on_workers` does."""
    run_on_workers([*((Worker(), work) for _ in range(count - 1)), (None, work)], lambda: None)


def _collect_error(work: Work, raised: list[BaseException]) -> None:
    try:
        work()
    except BaseException as error:  # noqa: BLE001 - raised again on the caller's thread
        raised.append(error)


def _serve(jobs: "queue.SimpleQueue[Work | None]") -> None:
    while job := jobs.get():
        job()
        # Otherwise the last batch's records would stay in memory beside the next one's.
        del job
