"""What an event did to its alert, by the alert's stored history."""

from typing import NamedTuple

from hubwire.core.period import whole_second
from hubwire.pipeline.alerts.history import KEPT, Transition, transitions
from hubwire.pipeline.alerts.machine import FIRING, PENDING, RESOLVED, Change, Verdict
from hubwire.pipeline.alerts.store import StoredAlert


class Announced(NamedTuple):
    """The actions were to hear of a change."""

    change: Change
    waited: str | None = None
    """If the alert was pending first, a sentence that says so."""


class Suppressed(NamedTuple):
    """The actions were to hear nothing."""

    outcome: str
    reason: str
    inferred_from: str | None = None


def effect_of(verdict: Verdict, stored: StoredAlert) -> Announced | Suppressed | None:
    """None if the alert shows no sign of having seen the event."""
    alert, history = stored.alert, transitions(stored.history)
    moment = [verdict.time, verdict.sequence]
    for index, transition in enumerate(history):
        if transition.cause == verdict.event_id:
            return _made(transition, history[index + 1 :], stored)
    was_seen = verdict.event_id in alert.seen
    if not was_seen and moment > alert.latest:
        return None
    earlier = [transition for transition in history if transition.latest < moment]
    if not earlier and (len(history) == KEPT or (alert.id and not history)):
        return Suppressed("unknown", f"The alert keeps its last {KEPT} changes, and this event is older.")
    basis = None if was_seen else "the alert's changes of state before and after it"
    state = earlier[-1].state if earlier else RESOLVED
    if verdict.firing == (state == RESOLVED):
        # It would have changed the alert, so it came late, is unread, or met another file.
        return None
    if state == RESOLVED:
        return Suppressed("no_change", "`firing` is false, and the alert was not open.", basis)
    if state == FIRING:
        fired = [f", since {whole_second(past.at)}" for past in earlier if past.change]
        return Suppressed("already_firing", f"The alert was already firing{''.join(fired[-1:])}.", basis)
    if (until := earlier[-1].silenced_until) > verdict.time:
        return Suppressed("silenced", f"The alert was silenced until {whole_second(until)}.", basis)
    return Suppressed("pending", "The alert was already pending, and `for` had not passed.", basis)


def _made(own: Transition, later: list[Transition], stored: StoredAlert) -> Announced | Suppressed:
    key = {"key": stored.alert.key}
    if own.change:
        return Announced(own.change | key)
    if own.state == RESOLVED:
        return Suppressed("no_change", "It ended a pending alert, of which nobody had been told.")
    end = next((transition for transition in later if transition.state != PENDING), None)
    while_pending = [own, *later[: later.index(end) if end else None]]
    silenced_until = while_pending[-1].silenced_until
    outcome, held = "pending", "It made the alert pending, to wait for `for`."
    if silenced_until > while_pending[-1].at:
        outcome = "silenced"
        held = f"It made the alert pending, which was silenced until {whole_second(silenced_until)}."
    if end is None:
        return Suppressed(outcome, f"{held} It is due to fire at {whole_second(stored.alert.wake_at or 0)}.")
    if end.change is None:
        return Suppressed(outcome, f"{held} It was resolved at {whole_second(end.at)}, without having fired.")
    if end.cause:
        return Suppressed(outcome, f"{held} A later event fired it, at {whole_second(end.at)}.")
    return Announced(end.change | key, f"The alert was {outcome}, and fired at {whole_second(end.at)}.")
