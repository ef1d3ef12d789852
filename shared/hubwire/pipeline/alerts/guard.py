"""Stands between the engine and an action, so that each recipient ends in its alert's present state."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hubwire.core.errors import TransientError
from hubwire.core.event import Event
from hubwire.pipeline.alerts.machine import FIRING, RESOLVED, Change
from hubwire.pipeline.alerts.recipients import Recipient, open_before
from hubwire.pipeline.alerts.store import AlertStore, json_hash
from hubwire.pipeline.steps import refuse_async
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import Value

Act = Callable[[Event], Any]
Flush = Callable[[], Any]

_OVERTAKEN = "The alert was resolved while its firing was being delivered. The retry resolves it there."


class _Call(NamedTuple):
    """An event to give to the action, for the delivery `delivery_id`."""

    recipient: Recipient
    event: Event
    delivery_id: str
    notified: Value
    """The recipient's state when the delivery began."""


class GuardedAction:
    def __init__(
        self,
        store: AlertStore,
        services: PluginServices,
        act: Act,
        flush: Flush | None,
        resolution_follows: Callable[[Change, str, str], bool],
    ) -> None:
        self._store = store
        self._services = services
        self._act = act
        self._flush = flush
        self._resolution_follows = resolution_follows
        self._held: list[tuple[_Call, bool]] = []
        """The calls that end with the flush, and whether each is confirmed by it alone."""

    def act(self, event: Event) -> bool:
        recipient = Recipient(self._store, self._services.action, event)
        delivery = _Call(recipient, event, event.id, recipient.read())
        return self._fire(delivery) if event.meta["alert"]["state"] == FIRING else self._end_open(delivery)

    def flush(self) -> None:
        assert self._flush is not None
        held, self._held = self._held, []
        acknowledged, flushed = self._services.acknowledged, False
        try:
            self._flush()
            flushed = True
        finally:
            failed = set()
            for call, by_flush in held:
                arrived = call.event.id in acknowledged or (flushed and by_flush)
                if not (arrived and self._confirm(call)):
                    failed.add(call.delivery_id)
            acknowledged |= {call.delivery_id for call, _ in held}
            acknowledged -= failed
        if any(by_flush and call.delivery_id in failed for call, by_flush in held):
            raise TransientError(_OVERTAKEN)

    def _fire(self, delivery: _Call) -> bool:
        recipient, event, _, notified = delivery
        change = event.meta["alert"]
        firing_id = change["id"]
        # A firing and its resolution in one batch are both delivered, in order.
        follows = self._resolution_follows(change, self._services.action, recipient.identity)

        def is_current() -> bool:
            return follows or self._store.get(change["key"]).alert.is_firing(firing_id)

        if notified["told"] >= change["change"] or not is_current():
            if notified["sending"] == firing_id and firing_id not in notified["open"]:
                # An earlier try may have reached the destination after the resolution did.
                ending = change | {"change": notified["told"]}
                ended = self._end(delivery, change, ending)
                recipient.change(lambda value: _without_sending(value, firing_id) if ended else {})
                return ended
            return True
        ended = self._end_open(delivery)
        # Stored before the alert is read again: either this sees a resolution, or that sees this recipient.
        recipient.change(lambda value: {"open": {firing_id: change} | value["open"], "sending": firing_id})
        if not is_current():
            if firing_id not in notified["open"]:
                recipient.change(
                    lambda value: _without(value, firing_id) | _without_sending(value, firing_id)
                )
            return ended
        if change["reminder"] and notified["told"] < notified["open"].get(firing_id, change)["change"]:
            # It is the first that this recipient hears of the alert.
            event = event.replace(meta=event.meta | {"alert": change | {"reminder": 0}})
        try:
            return self._send(delivery._replace(event=event)) and ended
        except Exception:
            recipient.change(
                lambda value: _without_sending(value, firing_id) if firing_id in value["open"] else {}
            )
            raise

    def _end_open(self, delivery: _Call) -> bool:
        """Resolve the recipient's earlier open firings, except those that the pending flush resolves."""
        change = delivery.event.meta["alert"]
        ending = {
            call.event.meta["alert"]["id"]
            for call, _ in self._held
            if call.event.meta["alert"]["state"] == RESOLVED and call.recipient.key == delivery.recipient.key
        }
        firings = [firing for firing in open_before(delivery.notified, change) if firing["id"] not in ending]
        results = [self._end(delivery, firing, change) for firing in firings]
        return all(results)

    def _end(self, delivery: _Call, firing: Change, change: Change) -> bool:
        """Send a firing's resolution: the delivery itself, or a stand-in for one that has not arrived."""
        event = delivery.event
        if (change["id"], change["state"]) != (firing["id"], RESOLVED):
            number = max(change["change"] - 1, firing["change"])
            resolution = firing | {"state": RESOLVED, "reminder": 0, "change": number}
            meta = event.meta | {"alert": resolution}
            event = event.replace(meta=meta, id=json_hash([event.id, firing["id"]]))
            if last := self._store.get(firing["key"]).events.get(RESOLVED):
                event = event.replace(event_type=last["event_type"], body=last["event"])
        return self._send(delivery._replace(event=event))

    def _send(self, call: _Call) -> bool:
        result = self._act(call.event)
        refuse_async(result)
        if self._flush:
            self._held.append((call, result is not False))
        elif result is not False and not self._confirm(call):
            raise TransientError(_OVERTAKEN)
        return result is not False

    def _confirm(self, call: _Call) -> bool:
        """Store that a call succeeded. False if a firing and its resolution were being sent at once."""
        change = call.event.meta["alert"]
        firing_id = change["id"]

        def crossed(value: Value) -> bool:
            if change["state"] == FIRING:
                return firing_id not in value["open"]
            # With a flush, this batch's own firing is confirmed between the call and now.
            return not self._flush and firing_id in value["open"] and value["told"] != call.notified["told"]

        def confirmed(value: Value) -> Value:
            if crossed(value):
                return {}
            rest = _without_sending if change["state"] == FIRING else _without
            return {"told": max(value["told"], change["change"]), **rest(value, firing_id)}

        return not crossed(call.recipient.change(confirmed))


def _without(notified: Value, firing_id: str) -> Value:
    return {"open": {name: firing for name, firing in notified["open"].items() if name != firing_id}}


def _without_sending(notified: Value, firing_id: str) -> Value:
    return {"sending": None} if notified["sending"] == firing_id else {}
