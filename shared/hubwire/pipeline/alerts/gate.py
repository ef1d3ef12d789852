"""Where alerts enter the engine: after the transformers, and before the actions are chosen."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from hubwire.builtin.expressions.compiled import compile_expression
from hubwire.core import jsonio
from hubwire.core.deadline import Deadline
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.failed_record import is_millis
from hubwire.core.parallel import in_order
from hubwire.pipeline.alerts import machine
from hubwire.pipeline.alerts.guard import Act, Flush, GuardedAction
from hubwire.pipeline.alerts.machine import FIRING, RESOLVED, Alert, AlertTiming, Change, Verdict
from hubwire.pipeline.alerts.recipients import Recipients, identity
from hubwire.pipeline.alerts.store import envelope
from hubwire.pipeline.alerts.times import time_of
from hubwire.pipeline.alerts.waking import Waker
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.settlement import logging_outage
from hubwire.plugins.services import PluginServices

if TYPE_CHECKING:
    from hubwire.pipeline.alerts.policy import PolicyAlerts
    from hubwire.pipeline.runtime import Runtime

MAX_KEY = 2000
_FIRINGS_KEPT = 10_000
"""The largest number of records in a batch."""


class JudgedItem(NamedTuple):
    item: BatchItem
    original: Event
    event: Event
    """After the transformers."""
    key: str
    verdict: Verdict

    @property
    def entity(self) -> str:
        return self.original.key


@dataclass
class _Unsent:
    """The deliveries of a firing that this process has routed and not yet begun."""

    items: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By action and identity."""
    resolved_for: set[str] = field(default_factory=set)
    """The actions to which its resolution has been routed since."""


class AlertGate:
    def __init__(self, runtime: "Runtime") -> None:
        settings = runtime.plan.alert
        assert settings is not None
        self._runtime = runtime
        self._timing = AlertTiming(settings.for_ or 0, settings.repeat)
        self._waker = Waker(runtime.stores, runtime.name)
        self.store = self._waker.store
        self._recipients = Recipients(self.store)
        self._unsent: OrderedDict[tuple[str, str], _Unsent] = OrderedDict()
        self._woken_at = -math.inf
        self.policy: PolicyAlerts | None = None
        if runtime.plan.source.needs.scans:
            from hubwire.pipeline.alerts import policy

            self.policy = policy.PolicyAlerts(runtime, self._waker, self._timing, self._note)
        self.listeners: list[Callable[[Event, bool | None], None]] = []
        """Each is told every event's `firing`, or None if it has no value or fails."""

    def equip(self, services: PluginServices) -> None:
        services.alert_handles = self._recipients
        if self.policy:
            services.policy_digests, services.report_problem = self.policy.digests, self.policy.report_problem

    def observe(self, items: list[BatchItem]) -> None:
        """Apply each event to its alert. `prepared` becomes the event to announce, or None."""
        judged = []
        for item in items:
            original, event, firing = item.event, item.prepared, None
            assert original is not None
            assert event is not None
            try:
                if result := self.judge(item):
                    judged.append(JudgedItem(item, original, event, *result))
                    firing = result[1].firing
                else:
                    self._note(item, "`firing` is undefined, so the event says nothing")
                    item.prepared = None
            except PermanentError as error:
                item.failure = failure_of("alert", error, self._runtime.redactor)
            for listener in self.listeners:
                listener(event, firing)
        if self.policy:
            self.policy.observe(judged)
        else:
            by_key: dict[str, list[JudgedItem]] = {}
            for entry in judged:
                by_key.setdefault(entry.key, []).append(entry)
            list(in_order(self._apply, by_key.values(), self._runtime.stores.concurrency))
        for item, *_ in judged:
            change = item.prepared.meta.get("alert") if item.prepared and not item.failure else None
            if change and change["state"] == FIRING:
                self._unsent.pop(_firing_of(change), None)
                self._unsent[_firing_of(change)] = _Unsent()
        while len(self._unsent) > _FIRINGS_KEPT:
            self._unsent.popitem(last=False)

    def confirm(self, items: list[BatchItem]) -> None:
        """Call it with the items that were observed, once their deliveries have had their turn."""
        if self.policy:
            with logging_outage("Some changes will be queued again, and not sent twice."):
                self.policy.confirm(items)

    def take_letters(self, items: list[BatchItem]) -> None:
        """Put each parked item's alert change back into its event. The guard drops an outdated one."""
        for item in items:
            if item.prepared and (change := (item.meta or {}).get("alert")):
                self._unsent.pop(_firing_of(change), None)
                meta = item.prepared.meta | {"alert": change}
                item.prepared = item.prepared.replace(meta=meta, key=change["key"])
        if self.policy:
            self.policy.update_letters(items)

    def hears_changes(self, action: str) -> bool:
        return self.policy is None or self.policy.hears_changes(action)

    def audience(self, event: Event, action: str, choose: Callable[[], list[Any]]) -> list[Any]:
        """Who gets a change: `choose`'s items for a firing, and that firing's recipients for a resolution."""
        change = event.meta["alert"]
        unsent = self._unsent.get(_firing_of(change), _Unsent())
        if change["state"] == FIRING:
            items = choose()
            unsent.items[action] = {identity(item): item for item in items}
            # A firing that comes again, on another partition, can be routed after its resolution.
            unsent.resolved_for.discard(action)
            return items
        unsent.resolved_for.add(action)
        # Copied first, since a delivery that begins meanwhile moves from here to the store.
        waiting = dict(unsent.items.get(action, {}))
        return list((waiting | self._recipients.who_heard(change, action)).values())

    def guard(self, services: PluginServices, act: Act, flush: Flush | None) -> tuple[Act, Flush | None]:
        if not self.hears_changes(services.action):
            return act, flush
        guarded = GuardedAction(self.store, services, act, flush, self._resolution_follows)
        return guarded.act, guarded.flush if flush else None

    def wake(self, deadline: Deadline | None = None, *, every: float = 0) -> int:
        """Put the changes that are due on the retry queue, and return their number. A policy has none."""
        clock = self._runtime.clock
        if self.policy or clock.monotonic() < self._woken_at + every:
            return 0
        self._woken_at = clock.monotonic()
        if self._runtime.control.read().why_halted:
            return 0
        return self._waker.wake(self._timing, clock.now(), lambda: not deadline or deadline.to_start() > 0)

    def next_wake(self) -> float | None:
        times = [] if self.policy else [entry["wake_at"] for entry in self.store.entries()]
        return min((time for time in times if time is not None), default=None)

    def _resolution_follows(self, change: Change, action: str, recipient: str) -> bool:
        unsent = self._unsent.get(_firing_of(change), _Unsent())
        waiting = unsent.items.get(action, {})
        if action in unsent.resolved_for:
            return recipient in waiting
        waiting.pop(recipient, None)
        return False

    def judge(self, item: BatchItem) -> tuple[str, Verdict] | None:
        """A prepared item's alert key and verdict, or None if it has no verdict. Stores nothing."""
        event, original = item.prepared, item.event
        assert event is not None
        assert original is not None
        firing = self._evaluate("firing", event)
        if firing is None:
            return None
        key = self._evaluate("key", event) if "key" in self._runtime.plan.alert_expressions else event.key
        if key in (None, "", [], {}):
            raise PermanentError("alert.key gives nothing for this event.")
        key = key if isinstance(key, str) else jsonio.ascii_text(key)
        if len(key) > MAX_KEY:
            raise PermanentError(f"alert.key gives {len(key):,} characters, and {MAX_KEY:,} is the limit.")
        arrived = item.record.get("timestamp")
        fallback = item.record["timestamp"] / 1000 if is_millis(arrived) else self._runtime.clock.now()
        sequence = item.record["offset"] if "topic" in item.record else 0
        return key, Verdict(original.id, bool(firing), time_of(original) or fallback, sequence)

    def _evaluate(self, setting: str, event: Event) -> Any:
        expression = self._runtime.plan.alert_expressions[setting]
        try:
            return expression.evaluate(event)
        except PermanentError as error:
            is_undefined = f"({expression.text}) is undefined"
            with suppress(PermanentError):
                if setting == "firing" and compile_expression(is_undefined).evaluate(event):
                    return None
            raise PermanentError(f"alert.{setting}: {error}") from None

    def _apply(self, entries: list[JudgedItem]) -> None:
        for entry in entries:
            item, _, event, key, verdict = entry
            step = partial(
                machine.observe, verdict=verdict, timing=self._timing, now=self._runtime.clock.now()
            )
            try:
                alert = self.store.change(key, step, partial(_events_to_keep, entry)).alert
            except PermanentError as error:
                item.failure = failure_of("alert", error, self._runtime.redactor)
                continue
            if change := alert.caused_by(verdict.event_id):
                self._note(item, f"{key} is now {change['state']}")
                item.prepared = event.replace(meta=event.meta | {"alert": change}, key=key)
            else:
                late = verdict.event_id not in alert.seen
                self._note(
                    item, f"{key} is {alert.state}{', by a newer event' if late else ''}: nothing to send"
                )
                item.prepared = None

    def _note(self, item: BatchItem, step: str) -> None:
        if self._runtime.explainer and item.event:
            self._runtime.explainer.note(item.event, f"alert: {step}")


def _firing_of(change: Change) -> tuple[str, str]:
    return change["key"], change["id"]


def _events_to_keep(entry: JudgedItem, alert: Alert) -> dict[str, Any]:
    """A firing event is kept as it was decoded, since a reminder takes it through the transformers again."""
    if entry.verdict.firing:
        return {FIRING: envelope(entry.original)}
    return {RESOLVED: envelope(entry.event.replace(meta={}))} if alert.caused_by(entry.original.id) else {}
