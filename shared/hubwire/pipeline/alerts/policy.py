"""The alerts of a policy: a pipeline whose source scans the catalog, and so judges every entity each time.

Only a scan fires, repeats or resolves such an alert, and time is counted by the scans. A verdict that changes
nothing is not stored, so the scan's time, and not each alert, tells which verdicts are out of date.

A change is stored as unqueued, delivered by its batch, and then marked as queued. If the process dies in
between, the entity's next verdict or the end of a scan announces the change again.
"""

import logging
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hubwire.core.event import Event
from hubwire.core.failed_record import FailedRecord
from hubwire.core.parallel import chunks, in_order
from hubwire.core.scan import scan_record
from hubwire.pipeline.alerts import machine
from hubwire.pipeline.alerts.digests import Digests
from hubwire.pipeline.alerts.gate import JudgedItem
from hubwire.pipeline.alerts.machine import FIRING, OUT_OF_SCOPE, RESOLVED, Alert, AlertTiming
from hubwire.pipeline.alerts.scan_log import ScanLog, ScanSummary
from hubwire.pipeline.alerts.store import StoredAlert, envelope, json_hash
from hubwire.pipeline.alerts.times import time_of
from hubwire.pipeline.alerts.waking import DUE, Waker
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.scores import about
from hubwire.plugins.services import PluginServices

if TYPE_CHECKING:
    from hubwire.pipeline.runtime import Runtime

log = logging.getLogger("hubwire")

_FOR_ROUTING = ("alert", "verdict", "listing")
_LETTERS_PER_STEP = 100


class PolicyAlerts:
    def __init__(
        self, runtime: "Runtime", waker: Waker, timing: AlertTiming, note: Callable[[BatchItem, str], None]
    ) -> None:
        plan = runtime.plan
        assert plan.alert is not None
        self._runtime = runtime
        self._waker = waker
        self._store = waker.store
        self._note = note
        self._cap = plan.alert.max_new
        self._scans = ScanLog(runtime.stores.state, runtime.name)
        self._reported: set[tuple[float, str]] = set()
        self.digests = Digests(runtime, self._store, self._scans, timing.repeat)
        self._digest_actions = {action.name for action in plan.actions if self._sends_digests(action)}
        self._verdict_actions = {
            action.name
            for action in plan.actions
            if action.plugin.spec.hears_verdicts and not action.expressions
        }
        self._announces = any(self.hears_changes(action.name) for action in plan.actions)
        # A reminder that no action would hear is not worth a write.
        self._timing = timing if self._announces else replace(timing, repeat=None)

    def hears_changes(self, action: str) -> bool:
        """Whether the action gets only alerts' changes. The others get every verdict, or send digests."""
        return action not in self._digest_actions and action not in self._verdict_actions

    def observe(self, judged: list[JudgedItem]) -> None:
        """Apply the verdicts. `prepared` becomes the event to route, or None if no action needs it."""
        if not judged:
            return
        scan = self._scans.begin(max(entry.verdict.time for entry in judged))
        by_key: dict[str, list[JudgedItem]] = {}
        for entry in judged:
            if entry.verdict.time < scan.time:
                self._note(entry.item, f"a later scan has begun, and judges {entry.key}")
                entry.item.prepared = None
            else:
                by_key.setdefault(entry.key, []).append(entry)
        stored = self._store.get_many(list(by_key))
        self._store.mend_index([previous.alert for previous in stored.values()])
        stored = {key: stored.get(key) or StoredAlert(Alert(key), {}) for key in by_key}
        held = self._over_cap(scan, by_key, stored)
        changing = []
        for key, entries in by_key.items():
            previous = stored[key]
            if all(
                self._step(entry, previous, key in held)(previous.alert) is previous.alert
                for entry in entries
            ):
                self._prepare(entries, previous.alert, scan)
            else:
                changing.append(key)

        def apply(key: str) -> None:
            previous = stored[key]
            for entry in by_key[key]:
                step = self._step(entry, previous, key in held)
                previous = self._store.change(key, step, partial(_events_to_keep, entry))
            self._prepare(by_key[key], previous.alert, scan)

        list(in_order(apply, changing, self._runtime.stores.concurrency))

    def confirm(self, items: list[BatchItem]) -> None:
        """Mark the changes whose deliveries have all ended or been parked."""
        ended = (item.prepared for item in items if item.outcome and item.deliveries is not None)
        changes = [event.meta["alert"] for event in ended if event and "alert" in event.meta]
        marks = in_order(
            lambda change: self._store.change(change["key"], partial(machine.queued, changes=[change])),
            changes,
            self._runtime.stores.concurrency,
        )
        list(marks)

    def view(self, event: Event, action: str) -> tuple[Event, dict[str, Any]] | None:
        """The event as an action is to see it, and the part of its `meta` that a letter has to keep."""
        if action in self._digest_actions:
            names = {"alert": "listing"}
        elif action in self._verdict_actions:
            names = {"alert": "alert", "verdict": "verdict"}
        else:
            names = {"alert": "alert"}
        if not (own := {name: event.meta[source] for name, source in names.items() if source in event.meta}):
            return None
        own["policy"] = self._runtime.name
        rest = {name: value for name, value in event.meta.items() if name not in _FOR_ROUTING}
        return event.replace(meta=rest | own), own

    def update_letters(self, items: list[BatchItem]) -> None:
        """Update parked verdicts and digests with their alerts' current state."""
        verdicts = []
        for item in items:
            assert item.prepared is not None
            meta = item.meta or {}
            if "digest_to" in meta:
                lines = self.digests.current_lines(item.record)
                item.prepared = item.prepared.replace(meta={"digest_lines": lines}) if lines else None
            elif self._verdict_actions and (item.action is None or item.action in self._verdict_actions):
                parked = meta.get("verdict") or meta.get("alert")
                verdicts += [(item, parked)] if parked else []
        stored = self._store.get_many([parked["key"] for _, parked in verdicts])
        for item, parked in verdicts:
            assert item.prepared is not None
            state = stored[parked["key"]].alert.state if parked["key"] in stored else RESOLVED
            unknown = "reason" in parked or parked.get("firing", False) is None
            firing = True if state != RESOLVED else None if unknown else False
            verdict = {"verdict": {"key": parked["key"], "firing": firing, "state": state}}
            item.meta = (item.meta or {}) | verdict
            item.prepared = item.prepared.replace(meta=item.prepared.meta | verdict)

    def end_scan(self, time: float, seen: Container[str] | None, has_time: Callable[[], bool]) -> bool:
        """Resolve the alerts of the entities that were not `seen`, and queue the digests.

        `seen` is None if the scan is not credible. False asks for another call, since time ran out.
        """
        self._scans.begin(time)
        gone, unqueued = [], []
        for entry in self._store.entries():
            if seen is not None and entry.get("entity", entry["key"]) not in seen:
                gone.append(entry["key"])
            elif entry["wake_at"] == 0:
                unqueued.append(entry["key"])
        now = self._runtime.clock.now()
        self._waker.apply_all(partial(machine.resolve, now=now, reason=OUT_OF_SCOPE), gone, now, has_time)
        self._waker.apply_all(lambda alert: alert, unqueued, now, has_time)
        if seen is None:
            return has_time()
        return (
            has_time() and self.digests.queue(time, has_time) and self._queue_leftovers(time, seen, has_time)
        )

    def report_problem(self, event: Event, problem: str) -> None:
        """For the actions: make the event's scan count as failed, though it goes on."""
        self._report(time_of(event) or 0, problem)

    def _report(self, time: float, problem: str) -> None:
        if (time, problem) not in self._reported:
            log.error("%s", problem)
            self._scans.report(time, problem)
            self._reported = {report for report in self._reported if report[0] == time} | {(time, problem)}

    def _sends_digests(self, action: PlannedAction) -> bool:
        plugin = action.plugin
        return bool(plugin.spec.digests_policies and plugin.declared(self._runtime.plan.file, "window"))

    def _over_cap(
        self, scan: ScanSummary, by_key: dict[str, list[JudgedItem]], stored: dict[str, StoredAlert]
    ) -> set[str]:
        """The alerts that are due to fire, and have to stay pending."""
        fired, due = 0, []
        for key, entries in by_key.items():
            alert = stored[key].alert
            if alert.state == FIRING:
                fired += alert.fired == scan.time
            elif any(
                machine.scanned(alert, entry.verdict, self._timing, entry.entity).state == FIRING
                for entry in entries
            ):
                due.append(key)
        if not due:
            return set()
        room = self._scans.admit(json_hash(list(by_key))[:12], fired + len(due), self._cap) - fired
        if held := due[max(room, 0) :]:
            self._report(
                scan.time,
                f"More than {self._cap:,} alerts were due to fire in one scan, so the rest stay pending. "
                "Check `alert.firing` with `hubwire run --dry-run`, then raise `alert.max_new`.",
            )
        return set(held)

    def _step(self, entry: JudgedItem, previous: StoredAlert, held: bool) -> Callable[[Alert], Alert]:
        def step(before: Alert) -> Alert:
            alert = machine.scanned(before, entry.verdict, self._timing, entry.entity, may_fire=not held)
            if alert is not before:
                return alert if self._announces else machine.queued(alert, alert.unqueued)
            is_own = alert.state != RESOLVED and alert.entity == entry.entity
            # A copy counts as a change, so that the new owners or name are stored.
            return replace(alert) if is_own and previous.events.get("about") != about(entry.event) else alert

        return step

    def _prepare(self, entries: list[JudgedItem], alert: Alert, scan: ScanSummary) -> None:
        """If entities share an alert key, only the one that opened the alert announces its changes."""
        for entry in entries:
            item, _, event, key, verdict = entry
            meta: dict[str, Any] = {}
            is_own = alert.entity in ("", entry.entity)
            if is_own and (changes := alert.unqueued):
                meta["alert"] = changes[-1]
            if is_own and self._digest_actions and (listing := self.digests.listing(alert, scan)):
                meta["listing"] = listing
            if self._verdict_actions:
                meta["verdict"] = {"key": key, "firing": verdict.firing, "state": alert.state}
            self._note(item, f"{key} is {'now ' * ('alert' in meta)}{alert.state}")
            item.prepared = event.replace(meta=event.meta | meta, key=key) if meta else None

    def _queue_leftovers(self, time: float, seen: Container[str], has_time: Callable[[], bool]) -> bool:
        """Queue the clean-up of unseen entities that an action marked, even those without an alert."""
        runtime, file = self._runtime, self._runtime.plan.file
        for name, plugin, *_ in runtime.plan.actions:
            if name not in self._verdict_actions:
                continue
            services = PluginServices(file, runtime.stores.state, dry_run=runtime.dry_run).for_action(name)
            action = plugin.open(file, services)
            for urns in chunks(action.leftovers(seen.__contains__), _LETTERS_PER_STEP):
                if not has_time():
                    return False
                list(runtime.failure_store.park(self._leftover(name, urn, time) for urn in urns))
        return True

    def _leftover(self, action: str, urn: str, time: float) -> FailedRecord:
        runtime, meta = self._runtime, {"verdict": {"key": urn, "firing": None, "state": RESOLVED}}
        letter_id, record = json_hash([action, urn, time]), scan_record(urn, time)
        return FailedRecord(
            runtime.name, letter_id, DUE, runtime.clock.now(), record, action=action, meta=meta
        )


def _events_to_keep(entry: JudgedItem, alert: Alert) -> dict[str, Any]:
    if alert.state == RESOLVED:
        return {RESOLVED: envelope(entry.event.replace(meta={}))}
    if alert.entity != entry.entity:
        return {}
    return {FIRING: envelope(entry.original), "about": about(entry.event)}
