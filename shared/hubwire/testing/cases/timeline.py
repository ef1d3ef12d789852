"""Plays a case's events, waits and scans on a clock that takes no time."""

import json
import math
import threading
from collections import Counter
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Any, cast

from hubwire.config.document import Document, KeyPath
from hubwire.config.reader import SettingsReader
from hubwire.config.suite import STEPS, Case, Catalog, CatalogChange, ScanNow, Wait
from hubwire.config.variables import Variables
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import BatchFailedError, ConfigError, DecodeError, HubwireError
from hubwire.core.event import Event
from hubwire.core.outcome import Outcome, Report
from hubwire.core.record import Record, file_record
from hubwire.decode.files import read_events
from hubwire.pipeline.alerts.times import time_of
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.parked import FIRST_WAIT, LONGEST_WAIT, retry_parked
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.source import PollRequest, ScheduledSource
from hubwire.sources.search.state import ScanStore
from hubwire.testing.datahub import PERSON, DataHub
from hubwire.testing.wire import TIMESTAMP

Step = Wait | CatalogChange | ScanNow | list[Record] | dict[str, Any]
"""A list is a file's records, and a dict is an event that is written in the case."""
_POLL_EVERY = 60


class ScanFailedError(HubwireError):
    """A scan raised, or ended with a problem for the operator."""


class CaseClock(Clock):
    """A clock whose sleep moves the time ahead instead of waiting."""

    def __init__(self) -> None:
        self.ahead = 0.0
        self.start: float | None = None
        """If set, the date is this plus the sleeps, so that a case gives the same result on any day."""

    def now(self) -> float:
        return (super().now() if self.start is None else self.start) + self.ahead

    def monotonic(self) -> float:
        return super().monotonic() + self.ahead

    def sleep(self, seconds: float, wake: threading.Event) -> None:
        self.ahead += seconds


def steps_of(document: Document, at: KeyPath, case: Case, plan: Plan) -> list[Step]:
    scans = plan.source.needs.scans
    if not (case.events or scans):
        raise document.error((*at, "events"), "should list at least one event.")
    if case.expect.score and not (scans and plan.alert):
        raise document.error(
            (*at, "expect", "score"), "needs a pipeline with `alert:` on the `search` source."
        )
    steps: list[Step] = [ScanNow(scan="now")] if scans else []
    for index, entry in enumerate(case.events):
        place = (*at, "events", index)
        if kind := None if isinstance(entry, str) else next(filter(STEPS.__contains__, entry), None):
            if kind == "scan" and not scans:
                raise document.error(place, "can scan only in a pipeline on the `search` source.")
            steps.append(SettingsReader(document, Variables({})).validate(place, STEPS[kind], entry))
        elif scans and not (isinstance(entry, dict) and entry.keys() & {"entityUrn", "event"}):
            raise document.error(place, "should be `wait: 1d`, `change:` or `scan: now` in a policy's case.")
        else:
            steps.append(read_events(document.path.parent / entry) if isinstance(entry, str) else entry)
    return steps


class Timeline:
    def __init__(self, runtime: Runtime, clock: CaseClock, report: Report, datahub: DataHub) -> None:
        self._runtime = runtime
        self._clock = clock
        self._report = report
        self._datahub = datahub
        self._scan_at: float | None = None

    def play(self, steps: list[Step], start: datetime | None) -> None:
        """Events that follow each other are one batch."""
        for step in steps:
            if isinstance(step, list):
                self._runtime.decoder.take_schemas(step)
        scans = self._runtime.plan.source.needs.scans
        if start or scans or self._runtime.alerts:
            self._clock.start = start.timestamp() if start else self._first_time(steps)
        for are_events, group in groupby(enumerate(steps, 1), lambda pair: isinstance(pair[1], list | dict)):
            if are_events:
                records = [record for position, step in group for record in self._records(position, step)]
                process_batch(self._runtime, records, self._deadline(), self._report)
                continue
            for _, step in group:
                if isinstance(step, Wait):
                    self._wait(step.wait)
                elif isinstance(step, CatalogChange):
                    edit_catalog(self._datahub, step.change)
                else:
                    ScanStore(self._runtime.stores.state, self._runtime.name).ask(accept_fewer=False)
                    self._scan_at = self._clock.now()
                    self._wait(0)
        if any(isinstance(step, Wait | ScanNow) for step in steps):
            self._count_parked()

    def _first_time(self, steps: list[Step]) -> float:
        for record in (record for step in steps for record in self._records(0, step)):
            # The batch reports a record that cannot be read.
            with suppress(DecodeError):
                decoded = self._runtime.decoder.decode(record, self._runtime.plan.event_types)
                if isinstance(decoded, tuple) and (time := time_of(Event(decoded[0], decoded[1]))):
                    return time
        return TIMESTAMP / 1000

    def _records(self, position: int, step: Step) -> list[Record]:
        if not isinstance(step, dict):
            return step if isinstance(step, list) else []
        millis = TIMESTAMP if self._clock.start is None else math.ceil(self._clock.now() * 1000)
        content = json.dumps(_completed(step, millis), default=lambda moment: moment.isoformat())
        return [file_record("events", position, content.encode())]

    def _wait(self, seconds: float) -> None:
        """Stop wherever a scan, an alert or a retry may be due."""
        alerts, queue, clock = self._runtime.alerts, self._runtime.stores.retry, self._clock
        end = clock.ahead + seconds
        while True:
            if self._scan_at is not None and self._scan_at <= clock.now():
                self._scan()
            if alerts:
                alerts.wake()
            while messages := queue.receive(LONGEST_WAIT):
                retry_parked(self._runtime, messages, self._deadline(), self._report)
            if clock.ahead >= end:
                return
            due = [self._scan_at, alerts.next_wake() if alerts else None]
            # A millisecond, so that rounding cannot stop the clock just short of what is due.
            gaps = [max(time - clock.now(), 0.001) for time in due if time is not None]
            clock.ahead = min(end, clock.ahead + min([*gaps, FIRST_WAIT if queue.depth() else math.inf]))

    def _scan(self) -> None:
        source = cast(ScheduledSource, self._runtime.plan.source)
        request = PollRequest(self._runtime, self._deadline(), self._report, math.inf)
        try:
            result = source.poll(request)
        except (BatchFailedError, ConfigError):
            raise
        except HubwireError as error:
            raise ScanFailedError(str(error)) from error
        if result.problem:
            raise ScanFailedError(result.problem)
        self._scan_at = result.next_at or self._clock.now() + _POLL_EVERY

    def _count_parked(self) -> None:
        """Count what is parked at the end, and not each time that it was put off."""
        queue, parked = self._runtime.stores.retry, Counter[str | None]()
        queue.make_all_due()
        while messages := queue.receive(LONGEST_WAIT):
            parked.update(self._runtime.failure_store.open(message).action for message in messages)
        self._report.counts[Outcome.PARKED] = parked.total()
        for action, counts in self._report.by_action.items():
            counts[Outcome.PARKED] = parked[action]

    def _deadline(self) -> Deadline:
        return Deadline(math.inf, self._clock, patience=0)


def edit_catalog(datahub: DataHub, catalog: Catalog) -> None:
    for urn, aspects in catalog.items():
        for name, value in aspects.items():
            datahub.edit(urn, name, value)


def _completed(event: Any, millis: int) -> Any:
    """Add the fields that DataHub puts in every entity change, and that the daemon's classes require."""
    if isinstance(event, dict) and "event_type" in event and "event" in event:
        return event | {"event": _completed(event["event"], millis)}
    if isinstance(event, dict) and event.keys() >= {"entityUrn", "category"}:
        defaults = {"auditStamp": {"time": millis, "actor": PERSON}, "version": 0}
        return event | {key: event.get(key, value) for key, value in defaults.items()}
    return event
