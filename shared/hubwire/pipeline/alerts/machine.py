"""The life of one alert, as pure functions. Times are in seconds since 1970."""

from dataclasses import dataclass, field, replace
from typing import Any

from hubwire.core.failed_record import iso_time

PENDING, FIRING, RESOLVED = "pending", "firing", "resolved"
REMINDER = "reminder"
MANUAL, OUT_OF_SCOPE = "manual", "out_of_scope"
"""The reasons for a resolution that no event caused."""
_IDS_KEPT = 20

Change = dict[str, Any]
"""What the actions are told, as `meta.alert`."""


@dataclass(frozen=True)
class Verdict:
    """What one event says of an alert."""

    event_id: str
    firing: bool
    time: float
    sequence: int = 0
    """Orders the events that have the same time."""


@dataclass(frozen=True)
class Alert:
    """A stored format: each field is a key of the state item."""

    key: str
    state: str = RESOLVED
    id: str = ""
    """The same from one firing to its resolution."""
    since: float = 0
    due: float | None = None
    """When it is to fire, or to be repeated, unless it is silenced."""
    silenced_until: float = 0
    reminders: int = 0
    number: int = 0
    """Of the last change."""
    latest: list[float] = field(default_factory=list)
    """The time and sequence of the newest event."""
    seen: list[str] = field(default_factory=list)
    """The ids of the last events, for those whose time does not tell them apart."""
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The last firing, reminder and resolution: each is a `change`, and the event id that is its `cause`.

    A change without a cause is one that no event will bring again. It stays until it has been queued.
    """
    entity: str = ""
    """In a policy: the URN whose verdict opened it."""
    fired: float = 0
    """When it began to fire."""

    @property
    def wake_at(self) -> float | None:
        if self.unqueued:
            return 0
        return None if self.due is None else max(self.due, self.silenced_until)

    @property
    def unqueued(self) -> list[Change]:
        changes = [entry["change"] for entry in self.changes.values() if entry["cause"] is None]
        return sorted(changes, key=lambda change: change["change"])

    def caused_by(self, event_id: str) -> Change | None:
        return next((entry["change"] for entry in self.changes.values() if entry["cause"] == event_id), None)

    def is_firing(self, firing_id: str) -> bool:
        return self.state == FIRING and self.id == firing_id


@dataclass(frozen=True)
class AlertTiming:
    wait: float = 0
    """The setting `for`."""
    repeat: float | None = None


def observe(alert: Alert, verdict: Verdict, timing: AlertTiming, now: float) -> Alert:
    """Apply an event. One that is late or redelivered returns the same alert."""
    moment = [verdict.time, verdict.sequence]
    if moment < alert.latest or verdict.event_id in alert.seen:
        return alert
    alert = replace(alert, latest=moment, seen=[*alert.seen, verdict.event_id][-_IDS_KEPT:])
    if not verdict.firing:
        return resolve(alert, now, verdict.event_id)
    if alert.state == RESOLVED:
        # A producer's clock may be ahead of ours.
        due = min(verdict.time, now) + timing.wait
        alert = replace(alert, state=PENDING, id=verdict.event_id, since=verdict.time, due=due, reminders=0)
    # By the events' time, so that a backlog does not fire what had recovered within `for`.
    if alert.state == PENDING and verdict.time - alert.since >= timing.wait and now >= alert.silenced_until:
        return _fire(alert, timing, now, verdict.event_id)
    if alert.state == FIRING and alert.due is None and timing.repeat:
        # The file has gained a `repeat` since the alert fired.
        return replace(alert, due=now + timing.repeat)
    return alert


def scanned(
    alert: Alert, verdict: Verdict, timing: AlertTiming, entity: str, *, may_fire: bool = True
) -> Alert:
    """Apply a scan's verdict, at the scan's time. One that changes nothing returns the same alert."""
    now = verdict.time
    if not verdict.firing:
        return resolve(alert, now) if alert.entity in ("", entity) else alert
    if alert.state == RESOLVED:
        due = now + timing.wait
        alert = replace(alert, state=PENDING, id=verdict.event_id, since=now, due=due, entity=entity)
    elif not alert.entity:
        # The pipeline had another source when the alert opened.
        alert = replace(alert, entity=entity)
    if now < alert.silenced_until:
        return alert
    if alert.state == PENDING:
        is_due = may_fire and has_reached(now, alert.since + timing.wait)
        return _fire(alert, timing, now, None) if is_due else alert
    if alert.due is None:
        return replace(alert, due=now + timing.repeat) if timing.repeat else alert
    return _remind(alert, timing, now) if has_reached(now, alert.due) else alert


def has_reached(scan_time: float, moment: float) -> bool:
    """A scan's time is rounded to the millisecond."""
    return scan_time > moment - 0.0015


def wake(alert: Alert, timing: AlertTiming, now: float) -> Alert:
    """Fire or repeat the alert, if that is due."""
    if alert.due is None or now < max(alert.due, alert.silenced_until):
        return alert
    if alert.state == PENDING:
        return _fire(alert, timing, now, None)
    return _remind(alert, timing, now)


def resolve(alert: Alert, now: float, cause: str | None = None, reason: str | None = None) -> Alert:
    """Nobody heard of a pending alert, so nobody hears of its end."""
    if alert.state == RESOLVED:
        # The same object tells the store that this may be a repeat, whose index entry is still to be removed.
        return alert
    resolved = replace(alert, state=RESOLVED, due=None, reminders=0)
    return _announce(resolved, now, cause, reason) if alert.state == FIRING else resolved


def queued(alert: Alert, changes: list[Change]) -> Alert:
    """Forget the changes that the retry queue now holds."""
    return replace(
        alert,
        changes={kind: entry for kind, entry in alert.changes.items() if entry["change"] not in changes},
    )


def change_of(alert: Alert) -> Change:
    return {
        "id": alert.id,
        "state": alert.state,
        "key": alert.key,
        "since": iso_time(alert.since),
        "reminder": alert.reminders,
        "change": alert.number,
    }


def _fire(alert: Alert, timing: AlertTiming, now: float, cause: str | None) -> Alert:
    due = now + timing.repeat if timing.repeat else None
    return _announce(replace(alert, state=FIRING, due=due, fired=now), now, cause)


def _remind(alert: Alert, timing: AlertTiming, now: float) -> Alert:
    if not timing.repeat:
        return replace(alert, due=None)
    return _announce(replace(alert, reminders=alert.reminders + 1, due=now + timing.repeat), now, None)


def _announce(alert: Alert, now: float, cause: str | None, reason: str | None = None) -> Alert:
    # Starting from the time keeps the numbers growing after a resolved alert's state has expired.
    alert = replace(alert, number=(alert.number or int(now * 1000)) + 1)
    change = change_of(alert) | ({"reason": reason} if reason else {})
    kind = REMINDER if alert.reminders else alert.state
    return replace(alert, changes=alert.changes | {kind: {"change": change, "cause": cause}})
