"""A record that screening did not rule out, with its event and its outcome so far."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from hubwire.config.models import SOLE_ACTION
from hubwire.core.errors import TransientError, UnavailableError, describe
from hubwire.core.event import Event
from hubwire.core.outcome import Failure, Outcome, Report
from hubwire.core.record import Record, place_of
from hubwire.core.redaction import Redactor

log = logging.getLogger("hubwire")

_MAX_MESSAGE = 2000
_BY_URGENCY = (Outcome.DEAD_LETTERED, Outcome.PARKED, Outcome.DELIVERED, Outcome.IGNORED, Outcome.FILTERED)

PROCESS_DIED = Failure(
    "decode",
    "ProcessDied",
    "The process died or timed out while it decoded and filtered this record. If it ran out of memory, "
    "raise lambda.memory.",
    # The death may have had another cause. The retry queue tries the record again, alone.
    transient=True,
)


@dataclass(slots=True, eq=False, repr=False)
class BatchItem:
    """The engine's unit of work. It has an event or a failure, or neither while its screening is put off.

    It stands for a record, or for one of a record's deliveries if the pipeline fans out (fanout.py).
    """

    record: Record
    id: str
    event: Event | None = None
    parent: "BatchItem | None" = None
    """Of a delivery: its record's item."""
    action: str | None = None
    """The one action that it is for."""
    meta: dict[str, Any] | None = None
    """What it adds to its event's `meta`. A letter keeps this."""
    failure: Failure | None = None
    outcome: Outcome | None = None
    size: int = 0
    """Bytes of the decoded event, if the record is compressed or large."""
    prepared: Event | None = None
    """Of a record: its event after the filters and transformers."""
    deliveries: "list[BatchItem] | None" = None
    """Of a record that has been routed."""
    finished: frozenset[str] | None = None
    """The names of the actions, and the ids of the deliveries, that have ended while the record has not."""

    @property
    def undecided(self) -> bool:
        return self.event is None and self.failure is None and self.outcome is None

    @property
    def own_action(self) -> str | None:
        """The action's name as logs and metrics give it: only for an entry of `actions:`."""
        return None if self.action == SOLE_ACTION else self.action

    def release(self) -> None:
        """Free its events."""
        self.event = self.prepared = None
        for delivery in self.deliveries or ():
            # Without a cycle, the record is freed with its batch, and not only at the next collection.
            delivery.event = delivery.parent = None

    def log(self, level: int, what: str, failure: Failure) -> None:
        fields: dict[str, Any] = {name: self.record.get(name) for name in ("topic", "partition", "offset")}
        fields |= {"event_id": self.id, "stage": failure.stage, "attempts": failure.attempts}
        subject = place_of(self.record)
        if action := self.own_action:
            fields["action"], subject = action, f"{subject} for {action}"
        log.log(level, "%s %s: %s: %s", subject, what, failure.error_type, failure.message, extra=fields)


def overall_outcome(deliveries: list[BatchItem]) -> Outcome:
    """A record's outcome is the one among its deliveries that most needs attention."""
    return min({delivery.outcome for delivery in deliveries if delivery.outcome}, key=_BY_URGENCY.index)


def count_outcomes(items: Iterable[BatchItem], report: Report) -> None:
    """Count each record's deliveries, or the record itself if it has none."""
    counted = list(items)
    if any(map(attrgetter("deliveries"), counted)):
        counted = [part for item in counted for part in item.deliveries or (item,)]
    report.counts.update(filter(None, map(attrgetter("outcome"), counted)))
    for item in filter(attrgetter("action"), counted):
        if item.outcome and (action := item.own_action):
            report.by_action[action][item.outcome] += 1


def failure_of(stage: str, error: BaseException, redactor: Redactor, attempts: int = 1) -> Failure:
    kinds = (TransientError, UnavailableError)
    return Failure(
        stage,
        type(error).__name__,
        # Redact first: cutting could leave half a secret.
        redactor(_message(error))[:_MAX_MESSAGE],
        attempts,
        transient=isinstance(error, kinds),
        retry_after=error.retry_after if isinstance(error, TransientError) else None,
    )


def _message(error: BaseException) -> str:
    try:
        # Half of a surrogate pair can be neither stored nor logged.
        return describe(error).encode(errors="backslashreplace").decode()
    except Exception as second:  # noqa: BLE001 - a plugin's own exception class may fail to print
        return f"Printing the error raised {type(second).__name__}."
