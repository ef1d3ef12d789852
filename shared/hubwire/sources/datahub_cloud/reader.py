"""Reads one topic of the Events API a page at a time, and moves its position once a page has ended."""

import logging
from collections.abc import Callable

from hubwire.clients.events_api import MAX_LIMIT, EventsApi, PositionError
from hubwire.core.errors import PipelineStoppedError
from hubwire.core.names import short_hash
from hubwire.pipeline.item import failure_of
from hubwire.pipeline.page_progress import PageProgress, ProcessPage
from hubwire.pipeline.runtime import Runtime
from hubwire.sources.datahub_cloud.position import Positions
from hubwire.stores.base import Value

log = logging.getLogger("hubwire")

_PAGE_BYTES = 8 * 2**20
"""The API limits a page only by count, so each page's size sets the next one's limit."""


class TopicReader:
    def __init__(self, runtime: Runtime, topic: str, batch_size: int) -> None:
        self.topic = topic
        self.lag: int | None = None
        """How many events are known to wait. None if DataHub's positions do not show that."""
        self.has_more = False
        """Whether the next page should be read at once."""
        self._runtime = runtime
        self._positions = Positions(runtime.consumer_state, runtime.name)
        self._position = ""
        self._limit = self._max_limit = min(batch_size, MAX_LIMIT)

    @property
    def is_open(self) -> bool:
        return bool(self._position)

    def open(self, start: Callable[[], str], *, reset: bool, reset_again: bool) -> None:
        """Take the saved position, or else save `start()`, so that no event after this moment is missed."""
        saved = self._positions.read(self.topic)
        position = saved.get("position")
        if not position or (reset and (reset_again or not saved.get("reset"))):
            self._positions.set(self.topic, position := start(), reset=reset)
        elif saved.get("reset") and not reset:
            self._positions.change(self.topic, lambda value: {**value, "reset": False})
        self._position = position

    def read_page(self, api: EventsApi, process: ProcessPage) -> int:
        """Return the number of events, or 0 if some have not ended."""
        self.has_more = False
        try:
            # DataHub holds one of its few consumers until a page is full, so ask only for what is there.
            self.lag = self.lag or api.waiting(self.topic, self._position)
            if self.lag == 0:
                return 0
            limit = min(self._limit, self.lag or self._limit)
            page = api.read(self.topic, self._position, limit=limit)
        except PositionError as error:
            self._skip_or_stop(api, error)
            return 0
        progress = PageProgress(self._write_progress)
        if count := len(page.records):
            size = sum(len(record.get("value") or "") for record in page.records)
            self._limit = max(min(_PAGE_BYTES * count // max(size, 1), self._max_limit), 1)
            if not process(page.records, progress):
                return 0
        if self.lag:
            self.lag = max(self.lag - count, 0) if count else 0
        self.has_more = count >= limit if self.lag is None else self.lag > 0
        if page.position != self._position:
            self._move(page.position, progress)
        return count

    def _write_progress(self, change: Callable[[Value], Value]) -> Value:
        stored = self._positions.change(
            self.topic, lambda value: {**value, "progress": change(value.get("progress", {}))}
        )
        return dict(stored["progress"])

    def _move(self, position: str, progress: PageProgress) -> None:
        def moved(value: Value) -> Value:
            if value.get("position") not in (self._position, position):
                return value
            return {
                **value,
                "position": position,
                "progress": progress.beyond_page(value.get("progress", {})),
            }

        self._position = self._positions.change(self.topic, moved).get("position") or self._position
        if self._position != position:
            log.warning("A cutover or another run has moved the position in %s. Going on there.", self.topic)
            self.lag = None

    def _skip_or_stop(self, api: EventsApi, error: PositionError) -> None:
        runtime, self.lag = self._runtime, None
        stop_id = f"position-{short_hash(self.topic + self._position)}"
        if any(skip["id"] == stop_id for skip in runtime.control.read().skips):
            log.warning("As `hubwire resume --skip` asked, %s goes on with what DataHub has.", self.topic)
            self._move(api.nearest(self.topic, self._position), PageProgress(self._write_progress))
            self.has_more = True
            return
        failure = failure_of("source", error, runtime.redactor)
        marks = runtime.control.stop_at(
            stop_id, f"its position in {self.topic}", failure, runtime.clock.now()
        )
        raise PipelineStoppedError(f"{runtime.name} was {marks.why_halted}") from None
