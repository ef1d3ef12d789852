"""An alert's last changes of state, from which `hubwire why` tells what an earlier event did to it."""

from dataclasses import asdict, dataclass

from hubwire.pipeline.alerts.machine import Alert, Change
from hubwire.stores.base import Value, from_stored

KEPT = 12
"""Every event of the alert writes them again, and DynamoDB charges by the kilobyte."""


@dataclass(frozen=True)
class Transition:
    """A stored format: each field is a key of an entry of the alert's `history`."""

    at: float
    state: str
    latest: list[float]
    """The time and sequence of the newest event then, which place the transition among the events."""
    silenced_until: float = 0
    cause: str | None = None
    """The id of the event that made it."""
    change: Change | None = None
    """What the actions were to be told, without its `key`."""


def extended(history: list[Value], before: Alert, after: Alert, now: float) -> list[Value]:
    """Reminders are left out. So is a policy's history, since its scans judge every entity afresh."""
    if after.entity or (before.state, before.silenced_until) == (after.state, after.silenced_until):
        return history
    change = after.changes[after.state]["change"] if after.number != before.number else None
    transition = Transition(
        round(now, 3),
        after.state,
        after.latest,
        after.silenced_until,
        cause=after.seen[-1] if after.seen != before.seen else None,
        change=change and {name: value for name, value in change.items() if name != "key"},
    )
    entry = {name: value for name, value in asdict(transition).items() if value or name in ("at", "latest")}
    return [*history, entry][-KEPT:]


def transitions(history: list[Value]) -> list[Transition]:
    return [from_stored(Transition, entry) for entry in history]
