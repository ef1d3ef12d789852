"""A record that needs more than a glance, while its batch lasts."""

import logging
from dataclasses import dataclass
from typing import Any

from hubwire.model.errors import TransientError, UnavailableError, describe
from hubwire.model.event import Event
from hubwire.model.outcome import Failure, Outcome
from hubwire.model.record import Record, place_of
from hubwire.model.redaction import Redactor

log = logging.getLogger("hubwire")

_MAX_MESSAGE = 2000


@dataclass(slots=True, eq=False)
class Item:
    """It has an event, or a failure, or neither while the registry or a secret is out of reach."""

    record: Record
    id: str
    event: Event | None = None
    failure: Failure | None = None
    outcome: Outcome | None = None

    @property
    def undecided(self) -> bool:
        return self.event is None and self.failure is None and self.outcome is None

    def log(self, level: int, what: str, failure: Failure) -> None:
        fields: dict[str, Any] = {name: self.record.get(name) for name in ("topic", "partition", "offset")}
        fields |= {"event_id": self.id, "stage": failure.stage, "attempts": failure.attempts}
        message = "%s %s: %s: %s"
        log.log(
            level, message, place_of(self.record), what, failure.error_type, failure.message, extra=fields
        )


def failure_of(stage: str, error: BaseException, redactor: Redactor, attempts: int = 1) -> Failure:
    kinds = (TransientError, UnavailableError)
    return Failure(
        stage,
        type(error).__name__,
        # Redact first: cutting could leave half a secret.
        redactor(describe(error))[:_MAX_MESSAGE],
        attempts,
        transient=isinstance(error, kinds),
        retry_after=error.retry_after if isinstance(error, TransientError) else None,
    )
