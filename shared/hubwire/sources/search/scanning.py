"""Drives a scan: a minute at a time in Lambda, or from end to end in `hubwire run`."""

import logging
import math
from typing import TYPE_CHECKING

from hubwire.config.search_source import SearchSource
from hubwire.core.errors import BatchFailedError, HubwireError
from hubwire.core.failed_record import iso_time
from hubwire.core.record import Record
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.page_progress import PageProgress
from hubwire.pipeline.source import PollRequest, PollResult
from hubwire.sources.search.scanner import Scanner

if TYPE_CHECKING:
    from hubwire.pipeline.runner import Runner

log = logging.getLogger("hubwire")

_LEAST_GRACE, _MOST_GRACE = 3600, 6 * 3600
"""A scan is overdue once it is late by the time between two scans, within these bounds."""


def scan_scheduled(request: PollRequest, settings: SearchSource, page_size: int) -> PollResult:
    runtime, deadline, report = request.runtime, request.deadline, request.report
    clock, scanner = runtime.clock, Scanner(runtime, settings, page_size)
    slowest_page = 0.0

    def process(records: list[Record], progress: PageProgress) -> bool:
        try:
            process_batch(runtime, records, deadline, report, progress.of)
        except BatchFailedError as error:
            # A page may well need several invocations. That is a fault only if it gets nowhere.
            is_out_of_time = type(error) is BatchFailedError and not error.__cause__
            if not (is_out_of_time and any(item.outcome for item in progress.items)):
                raise
            log.info("The page goes on in the next call. %s", error)
            return False
        return True

    goes_on = scanner.begin()
    while goes_on and not scanner.scan.searched:
        began = clock.monotonic()
        goes_on = scanner.next_page(deadline, process)
        slowest_page = max(slowest_page, clock.monotonic() - began)
        goes_on = goes_on and clock.monotonic() < request.until and deadline.to_start() > slowest_page
    if goes_on and (ended := scanner.end(deadline, report)):
        log.info("The scan has ended, with %d in scope.", ended.entities)
        if ended.problem:
            log.error("%s", ended.problem)
    current, last, due_at = scanner.state.current, scanner.state.last, scanner.due_at()
    grace = min(max(settings.next_after(due_at) - due_at, _LEAST_GRACE), _MOST_GRACE)
    return PollResult(
        lag=max((current.total or 0) - current.entities, 0) if current else 0,
        next_at=None if current or scanner.is_requested else due_at,
        problem=last.problem if last else None,
        overdue_at=due_at + grace,
    )


def scan_locally(runner: "Runner", settings: SearchSource, page_size: int) -> None:
    runtime = runner.runtime
    scanner = Scanner(runtime, settings, page_size)
    scanner.begin(at_once=True)
    if scanner.scan.pages:
        runner.tell(f"{runtime.name}: going on with the scan of {iso_time(scanner.scan.started_at)}.")
    while not (scanner.scan.searched or runner.interrupted):
        scanner.next_page(runner.new_deadline(math.inf), runner.process_until_done)
        runner.on_progress(scanner.scan.entities, scanner.scan.total)
    counts = scanner.scan.counts
    if runner.interrupted or not (ended := scanner.end(runner.new_deadline(math.inf), runner.report)):
        raise HubwireError(f"{runtime.name}: the scan is unfinished. A run within the hour goes on with it.")
    while not runner.interrupted and runner.retry_due():
        pass
    score = "; {:,} passing, {:,} failing, {:,} undecided".format(*counts) if runtime.alerts else ""
    runner.tell(f"{runtime.name}: {ended.entities:,} in scope{score}.")
    if ended.problem:
        raise HubwireError(ended.problem)
