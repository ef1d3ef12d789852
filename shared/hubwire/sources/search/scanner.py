"""Takes one scan through its pages, and ends it. All that it has done is stored, so any call can go on."""

import logging
import math
from collections.abc import Callable
from functools import partial

from hubwire.clients.search import SearchPage, search
from hubwire.config.search_source import SearchSource
from hubwire.core.deadline import Deadline
from hubwire.core.errors import HubwireError, PermanentError
from hubwire.core.event import Event
from hubwire.core.outcome import Outcome, Report
from hubwire.core.record import record_id
from hubwire.core.retry import RetryPolicy
from hubwire.core.scan import scan_record
from hubwire.pipeline.page_progress import PageProgress, ProcessPage
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.scores import Counts, keep_score
from hubwire.plugins.services import PluginServices
from hubwire.sources.search.scope import scope_of, why_empty
from hubwire.sources.search.seen import SeenEntities
from hubwire.sources.search.state import (
    DROPPED,
    EndedScan,
    LostPageError,
    Scan,
    ScanState,
    ScanStore,
    short_digest,
)
from hubwire.stores.base import Value

log = logging.getLogger("hubwire")

_RETRY = RetryPolicy()
_STALE_AFTER = 3600
"""A scan that makes no progress for this long restarts, since its events carry its start time."""
_ON_TIME = 600
"""A scan that starts this soon after it was due counts as started on time, so the schedule cannot drift."""
_AFTER_DOUBT = 3600
"""Seconds until a scan that found suspiciously few entities is repeated."""
_ALWAYS_CREDIBLE_LOSS = 2
"""Losing this many entities is never suspicious, although it is a large share of a small scope."""


class Scanner:
    def __init__(self, runtime: Runtime, settings: SearchSource, page_size: int) -> None:
        self._runtime = runtime
        self._settings = settings
        self._page_size = page_size
        self._services = PluginServices(runtime.plan.file)
        self._scope = scope_of(settings)
        self._scope_digest = short_digest(repr(self._scope))
        self._store = ScanStore(runtime.consumer_state, runtime.name)
        self.state = self._store.read()

    def due_at(self) -> float:
        """When the next scan is to begin, or the unfinished one was."""
        state, settings = self.state, self._settings
        if state.since is None:
            state = self._change(lambda state: setattr(state, "since", self._runtime.clock.now()))
        assert state.since is not None
        if (last := state.last) is None:
            return settings.next_after(state.since) if settings.cron else state.since
        due_at = settings.next_after(last.ended_at if settings.cron else last.started_at)
        return due_at if last == state.last_credible else min(due_at, last.ended_at + _AFTER_DOUBT)

    def begin(self, *, at_once: bool = False) -> bool:
        """Begin a scan if one is due, or take up the unfinished one. False if there is nothing to do."""
        now, due_at, request = self._runtime.clock.now(), self.due_at(), self._store.request()
        current, is_requested = self.state.current, request.revision != self.state.request
        if current and current.scope == self._scope_digest and now - current.moved_at < _STALE_AFTER:
            return True
        if not (current or at_once or is_requested or now >= due_at):
            return False
        accepts = (is_requested and request.value.get("accept_fewer")) or (current and current.accepts_fewer)
        started_at = due_at if 0 <= now - due_at < _ON_TIME and not at_once else now
        started_at = math.floor(started_at * 1000) / 1000
        if earlier := current or self.state.last:
            # The time, in milliseconds, identifies the scan and orders its verdicts.
            started_at = max(started_at, earlier.started_at + 0.001)
        scan = Scan(
            started_at=round(started_at, 3),
            moved_at=now,
            scope=self._scope_digest,
            accepts_fewer=bool(accepts),
        )

        def begun(state: ScanState) -> None:
            state.current, state.request = scan, request.revision

        self._change(begun)
        return True

    @property
    def is_requested(self) -> bool:
        return self._store.request().revision != self.state.request

    @property
    def scan(self) -> Scan:
        assert self.state.current is not None
        return self.state.current

    def next_page(self, deadline: Deadline, process: ProcessPage) -> bool:
        """Process one page, and move past it. False if it has not finished."""
        self._runtime.control.refuse_if_halted()
        scan, page = self.scan, self._search(deadline)
        records = {short_digest(urn): scan_record(urn, scan.started_at) for urn in page.urns}
        verdicts = dict(scan.verdicts)

        def note_verdict(event: Event, firing: bool | None) -> None:
            verdicts[short_digest(event.body.get("entityUrn") or event.key)] = firing

        def save_progress(change: Callable[[Value], Value]) -> Value:
            def edit(current: Scan) -> None:
                progress = change(current.progress)
                if any(progress.get(name) != current.progress.get(name) for name in ("ended", "finished")):
                    current.moved_at = self._runtime.clock.now()
                current.progress, current.verdicts = progress, dict(verdicts)

            return self._change_scan(edit).progress

        page_progress = PageProgress(save_progress)
        listeners = self._runtime.alerts.listeners if self._runtime.alerts else []
        listeners.append(note_verdict)
        try:
            if records and not process(list(records.values()), page_progress):
                return False
        finally:
            listeners.remove(note_verdict)
        # An entity that failed before it was judged may still be at fault, so it counts as seen.
        not_dropped = {item.id for item in page_progress.items if item.outcome is not Outcome.FILTERED}
        seen = [key for key, record in records.items() if key in verdicts or record_id(record) in not_dropped]
        if self._runtime.alerts:
            self._store.keep_seen(scan, [*seen, *(DROPPED + key for key in records.keys() - seen)])
        self._change_scan(partial(self._move_past, page, Counts.of(map(verdicts.get, seen))))
        return True

    def _search(self, deadline: Deadline) -> SearchPage:
        scan = self.scan

        def read() -> SearchPage:
            return search(self._services.datahub_client(), self._scope, self._page_size, scan.after)

        try:
            with deadline.in_force():
                return _RETRY.call(read, time_left=deadline.to_start, sleep=deadline.sleep)
        except HubwireError as error:
            outlook = "It goes on from there."
            if isinstance(error, PermanentError) and scan.after:
                # DataHub may have forgotten the place.
                self._change_scan(lambda current: setattr(current, "moved_at", 0))
                outlook = "It begins again."
            if scan.pages:
                summary = (
                    f"The scan's search failed after {scan.entities:,} entities, so no alert is resolved."
                )
                error.args = (f"{summary} {outlook} {error}",)
            raise

    def _move_past(self, page: SearchPage, counts: Counts, scan: Scan) -> None:
        scan.after, scan.searched, scan.moved_at = page.after, page.after is None, self._runtime.clock.now()
        scan.pages += 1
        scan.entities += len(page.urns)
        scan.total = max(scan.total or 0, page.total or 0) or None
        scan.counts, scan.progress, scan.verdicts = Counts(*scan.counts).plus(counts), {}, {}

    def end(self, deadline: Deadline, report: Report) -> EndedScan | None:
        """Resolve the alerts of the entities that were not seen. None if time ran out first."""
        runtime, scan = self._runtime, self.scan
        doubt = self._doubt(scan)
        if not scan.entities:
            with deadline.in_force():
                log.warning("%s", why_empty(self._services.datahub_client(), self._settings))
        if (alerts := runtime.alerts) and alerts.policy:
            try:
                seen = None if doubt else self._seen(scan)
            except LostPageError:
                seen = None
                doubt = "The list of what the scan has seen is incomplete, so it resolved nothing."
            with deadline.in_force():
                if seen is not None:
                    seen.look_up(str(entry.get("entity", entry["key"])) for entry in alerts.store.entries())
                if not alerts.policy.end_scan(scan.started_at, seen, lambda: deadline.to_start() > 0):
                    self._change_scan(lambda current: setattr(current, "moved_at", runtime.clock.now()))
                    return None
            if seen is not None and seen.unindexed:
                log.warning(
                    "DataHub's search index lacks %d entities that are in scope. Their alerts stay open.",
                    seen.unindexed,
                )
        problem = " ".join(filter(None, [doubt, runtime.scan_problem(scan.started_at)])) or None
        if not doubt:
            keep_score(
                runtime, report, str(round(scan.started_at * 1000)), scan.started_at, Counts(*scan.counts)
            )
        ended = EndedScan(
            started_at=scan.started_at,
            ended_at=runtime.clock.now(),
            scope=scan.scope,
            entities=scan.entities,
            problem=problem,
        )

        def finish(state: ScanState) -> None:
            state.current, state.last = None, ended
            state.last_credible = state.last_credible if doubt else ended

        self._change(finish)
        return ended

    def _seen(self, scan: Scan) -> SeenEntities:
        digests = self._store.seen(scan, self._runtime.stores.concurrency)
        return SeenEntities(
            digests, self._settings, None if scan.accepts_fewer else self._services.datahub_client
        )

    def _doubt(self, scan: Scan) -> str | None:
        """Why the result looks incomplete, or None. An index that is being rebuilt gives no error."""
        last, expected, whose = self.state.last_credible, scan.total or 0, "DataHub had announced"
        # A narrower scope finds fewer, but one that finds nothing is more likely a typo.
        if last and last.entities >= expected and (last.scope == scan.scope or not scan.entities):
            expected, whose = last.entities, "the last complete scan found"
        needed = min(math.ceil(expected * self._settings.min_share), expected - _ALWAYS_CREDIBLE_LOSS)
        if scan.entities >= needed or scan.accepts_fewer or not self._runtime.alerts:
            return None
        return (
            f"The scan found {scan.entities:,} entities where {whose} {expected:,}, so the missing ones "
            "keep their alerts. DataHub may be rebuilding its search index. If the scope has really shrunk, "
            f"run `hubwire scan {self._runtime.name} --accept-fewer`."
        )

    def _change(self, edit: Callable[[ScanState], object]) -> ScanState:
        self.state = self._store.change(edit)
        return self.state

    def _change_scan(self, edit: Callable[[Scan], object]) -> Scan:
        place = self.scan.started_at, self.scan.pages

        def checked(state: ScanState) -> None:
            if state.current is None or (state.current.started_at, state.current.pages) != place:
                raise HubwireError("Another process is working on this pipeline's scan.")
            edit(state.current)

        self._change(checked)
        return self.scan
