"""Splits an event into deliveries: one for each action that takes it, and for each `for_each` item."""

import json
import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.names import hex_digest
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.steps import StepError

if TYPE_CHECKING:
    from hubwire.builtin.expressions.compiled import Expression

log = logging.getLogger("hubwire")

MAX_ITEMS = 100
"""The deliveries that one `for_each` makes of one event."""


class _SharedEvent(Event):
    """An event that differs from its siblings only in its id, so that they serialize their envelope once.

    Only built-in actions see it, and they change no event. Any other gets a copy.
    """

    __slots__ = ("envelope",)
    envelope: list[bytes]

    def to_bytes(self) -> bytes:
        if not self.envelope:
            self.envelope.append(Event.to_bytes(self))
        return self.envelope[0]

    def replace(self, **changes: Any) -> Event:
        return replace(Event(self.event_type, self.body, self.meta, self.id, self.key), **changes)


def is_routed(item: BatchItem) -> bool:
    """Whether a letter's item is one delivery already, so that `when` and `for_each` were applied."""
    return item.action is not None and item.finished is None


class Router:
    def __init__(self, runtime: Runtime) -> None:
        self._actions = runtime.plan.actions
        self._alerts = runtime.alerts
        self._explainer = runtime.explainer
        self._redactor = runtime.redactor
        self._omitted = 0
        """The items that the cap cut from the latest `for_each`."""

    def route(self, source: BatchItem) -> list[BatchItem]:
        """The deliveries of a prepared record that no earlier try has ended."""
        original, event = source.event, source.prepared
        assert original is not None
        assert event is not None
        if is_routed(source):
            deliveries = [_delivery(source, event, source.id, source.action, source.meta)]
        else:
            deliveries = self._split(source, original, event)
        if self._explainer:
            for delivery in deliveries:
                if delivery.event:
                    self._explainer.alias(delivery.event, original)
        return deliveries

    def _split(self, source: BatchItem, original: Event, prepared: Event) -> list[BatchItem]:
        alerts = self._alerts
        policy = alerts.policy if alerts else None
        event = prepared
        meta = {"alert": event.meta["alert"]} if alerts and "alert" in event.meta else None
        base = _base_id(original.id, meta)
        finished = source.finished or ()
        envelope: list[bytes] = []
        deliveries = []
        for action in self._actions:
            name = action.name
            if name in finished or (source.action and source.action != name):
                continue
            if not action.takes(original.event_type, original.body):
                self._note(original, action, "takes other kinds of event, unless a filter names this one")
                continue
            if policy:
                if (view := policy.view(prepared, name)) is None:
                    continue
                (event, meta), envelope = view, []
            delivery_id = _action_id(base, action)
            try:
                if alerts and meta and alerts.hears_changes(name):
                    self._omitted = 0
                    items = alerts.audience(event, name, partial(self.choose, event, action))
                else:
                    items = self.choose(event, action)
            except StepError as error:
                failed = BatchItem(source.record, delivery_id, None, source, name, meta, finished=frozenset())
                failed.failure = failure_of(error.stage, error.cause, self._redactor)
                deliveries.append(failed)
                continue
            for item in items:
                if item is None:
                    shared = _SharedEvent(event.event_type, event.body, event.meta, delivery_id, event.key)
                    shared.envelope = envelope
                    deliveries.append(BatchItem(source.record, delivery_id, shared, source, name, meta))
                else:
                    own = {**(meta or {}), "item": item}
                    if self._omitted:
                        own["items_omitted"] = self._omitted
                    deliveries.append(_delivery(source, event, _item_id(delivery_id, item), name, own))
        return (
            [delivery for delivery in deliveries if delivery.id not in finished] if finished else deliveries
        )

    def choose(self, event: Event, action: PlannedAction) -> list[Any]:
        """The items to deliver: none if `when` is false, and only None without `for_each`."""
        if action.when and not _evaluate("when", action.when, event):
            self._note(event, action, f"`when: {action.when.text}` is false")
            return []
        if not action.for_each:
            return [None]
        values, text = _evaluate("for_each", action.for_each, event), action.for_each.text
        if not isinstance(values, list | None):
            message = f"`for_each: {text}` gives a {type(values).__name__}, and needs a list."
            raise StepError("for_each", PermanentError(message))
        items = list({_identity(value): value for value in values or () if value is not None}.values())
        self._note(event, action, f"`for_each: {text}` gives {len(items)} item{'s' * (len(items) != 1)}")
        self._omitted = max(len(items) - MAX_ITEMS, 0)
        if self._omitted:
            message = "for_each of %s gives %d items for %s, and only the first %d are delivered."
            log.warning(
                message, action.label, len(items), event.key, MAX_ITEMS, extra={"action": action.name}
            )
        return items[:MAX_ITEMS]

    def _note(self, event: Event, action: PlannedAction, what: str) -> None:
        if self._explainer:
            self._explainer.note_action(event, action.label, what)


def _evaluate(stage: str, expression: "Expression", event: Event) -> Any:
    try:
        return expression.evaluate(event)
    except Exception as error:
        raise StepError(stage, error) from error


def _delivery(
    source: BatchItem, event: Event, delivery_id: str, action: str | None, meta: dict[str, Any] | None
) -> BatchItem:
    own = Event(event.event_type, event.body, event.meta | (meta or {}), delivery_id, event.key)
    return BatchItem(source.record, delivery_id, own, source, action, meta)


def id_of_delivery(event_id: str, change: dict[str, Any] | None, action: PlannedAction, item: Any) -> str:
    """The id that `route` gives. `change` is the alert's, and `item` is None without `for_each`."""
    delivery_id = _action_id(_base_id(event_id, change and {"alert": change}), action)
    return delivery_id if item is None else _item_id(delivery_id, item)


def _base_id(event_id: str, meta: dict[str, Any] | None) -> str:
    # One event may both fire an alert and, later, remind of it.
    return hex_digest(f"{event_id} {_identity(meta)}") if meta else event_id


def _action_id(base: str, action: PlannedAction) -> str:
    return hex_digest(f"{base} {action.name}") if action.named else base


def _item_id(delivery_id: str, item: Any) -> str:
    return hex_digest(f"{delivery_id} {_identity(item)}")


def _identity(value: Any) -> str:
    """Part of a delivery's id, so it must never change. An owner's does not depend on their profile."""
    urn = value.get("urn") if isinstance(value, dict) else None
    return json.dumps(urn or value, sort_keys=True)
