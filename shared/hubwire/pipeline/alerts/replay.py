"""Alerts in a replay. Only the newest event of each alert counts, so that old changes are not sent again.

A replay therefore reads twice: a survey up to the present finds each alert's newest event, and the second
pass applies those that lie in the period.
"""

from typing import TYPE_CHECKING, Any

from hubwire.core.errors import ConfigError, PermanentError
from hubwire.core.event import Event
from hubwire.pipeline.alerts.gate import AlertGate
from hubwire.pipeline.alerts.guard import Act, Flush
from hubwire.pipeline.alerts.machine import FIRING, PENDING, RESOLVED, Verdict
from hubwire.pipeline.alerts.store import LIFETIME, json_hash
from hubwire.pipeline.alerts.times import time_of
from hubwire.pipeline.item import BatchItem
from hubwire.plugins.services import PluginServices

if TYPE_CHECKING:
    from hubwire.pipeline.runtime import Runtime

MAX_ALERTS = 50_000
"""Their newest events travel with each call of the function, which takes 6 MB."""
_ID_LENGTH = 16


class ReplayGate(AlertGate):
    def __init__(self, runtime: "Runtime") -> None:
        super().__init__(runtime)
        self.is_survey = False
        self.newest: dict[str, list[Any]] = {}
        """The time, sequence and id of each alert's newest event, by a hash of its key."""
        self.set_aside: dict[str, str] = {}
        """By event id: `outdated`, or `pending` if its alert now waits for `for`."""
        self.called: set[str] = set()
        """The deliveries that reached an action. The others were for someone who had been told already."""

    def observe(self, items: list[BatchItem]) -> None:
        current: dict[BatchItem, str | None] = {}
        for item in items:
            try:
                judged = self.judge(item)
            except PermanentError:
                judged = None  # The gate meets the error again, and makes it the item's failure.
            if self.is_survey:
                item.prepared = None
                if judged:
                    self._note_newest(*judged)
            elif judged and self._is_outdated(*judged):
                item.prepared, self.set_aside[item.id] = None, "outdated"
            else:
                current[item] = judged[0] if judged else None
        super().observe(list(current))
        for item, key in current.items():
            if key and not item.prepared and self.store.get(key).alert.state == PENDING:
                self.set_aside[item.id] = "pending"

    def guard(self, services: PluginServices, act: Act, flush: Flush | None) -> tuple[Act, Flush | None]:
        def noting(event: Event) -> Any:
            self.called.add(event.id)
            return act(event)

        return super().guard(services, noting, flush)

    def _note_newest(self, key: str, verdict: Verdict) -> None:
        name = json_hash(key)[:_ID_LENGTH]
        entry = [verdict.time, verdict.sequence, verdict.event_id[:_ID_LENGTH]]
        self.newest[name] = max(self.newest.get(name, entry), entry)
        if len(self.newest) > MAX_ALERTS:
            raise ConfigError.of(f"A replay takes at most {MAX_ALERTS:,} alerts. Choose a later --since.")

    def _is_outdated(self, key: str, verdict: Verdict) -> bool:
        newest = self.newest.get(json_hash(key)[:_ID_LENGTH])
        if newest is None or newest[2] != verdict.event_id[:_ID_LENGTH]:
            return True
        stored = self.store.get(key)
        if not verdict.firing or stored.alert.state != RESOLVED:
            return False
        if firing := stored.events.get(FIRING):
            # If the last event that it saw was a firing one, a person resolved it, perhaps after this event.
            return time_of(Event(firing["event_type"], firing["event"])) in (None, *stored.alert.latest[:1])
        # The state of an alert that was resolved so long ago is gone.
        return verdict.time < self._runtime.clock.now() - LIFETIME
