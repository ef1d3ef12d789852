"""The engine as a replay uses it.

It shares the pipeline's receipts, alerts and plugins' state. It has its own progress, stop mark and outage
memory, and it reports a failure instead of parking it, so the live pipeline is not affected. Every action
gets receipts, so that running a replay again repeats only what failed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import BatchFailedError, HubwireError, PluginHungError
from hubwire.core.outcome import Outcome, Report
from hubwire.core.record import Record, place_of
from hubwire.decode.decoder import Decoder
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.page_progress import PageProgress
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.receipts import Receipts
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.settlement import BatchSettlement
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import State, Value
from hubwire.stores.local import Database
from hubwire.stores.overlay import OverlayState

if TYPE_CHECKING:
    from hubwire.pipeline.alerts.replay import ReplayGate

MAX_FAILURES = 10
"""Those that are described. All are counted."""


@dataclass
class Tally:
    events: Counter[str] = field(default_factory=Counter)
    """`read`, and of those that reached no action: `filtered`, `failed`, `outdated` and `pending`."""
    actions: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Each action's deliveries: `sent`, `already_sent`, `filtered` and `failed`."""
    failures: list[str] = field(default_factory=list)
    previews: list[str] = field(default_factory=list)


class _ReplayReceipts(Receipts):
    def __init__(self, state: State, pipeline: str, *, dry_run: bool, resend: bool) -> None:
        super().__init__(state, pipeline)
        self._dry_run = dry_run
        self._resend = resend
        self.skipped: set[str] = set()

    def exists(self, event_id: str) -> bool:
        if has_receipt := not self._resend and super().exists(event_id):
            self.skipped.add(event_id)
        return has_receipt

    def store(self, event_ids: list[str]) -> None:
        if not self._dry_run:
            super().store(event_ids)


class _ReplaySettlement(BatchSettlement):
    def failed(self, items: list[BatchItem]) -> None:
        if not self._may_park:
            super().failed(items)
        for item in items:
            # What a slow action has left stays open, for the next step.
            if item.failure and item.failure.error_type != "TooSlow":
                self.ended(item, Outcome.DEAD_LETTERED)

    def stop_if_blocked(self) -> None:
        if self.blocker:
            self.blocker.outcome = Outcome.DEAD_LETTERED
            raise HubwireError("With `failure_mode: THROW`, the replay ends at the first event that fails.")


class ReplayRuntime(Runtime):
    def __init__(
        self, plan: Plan, state: State, decoder: Decoder, clock: Clock, *, dry_run: bool, resend: bool
    ) -> None:
        own = Database(None, clock).stores(plan.file.name)
        self._overlay = OverlayState(state)
        stores = own._replace(state=self._overlay if dry_run else state)
        super().__init__(plan, stores, decoder, clock, dict, consumer_state=own.state, dry_run=dry_run)
        self.receipts = self._receipts = _ReplayReceipts(state, self.name, dry_run=dry_run, resend=resend)
        self.tally = Tally()
        self.gate: ReplayGate | None = None
        if plan.alert:
            from hubwire.pipeline.alerts import replay

            self.alerts = self.gate = replay.ReplayGate(self)

    def _new_services(self) -> PluginServices:
        shared = super()._new_services()
        for services in (shared, *self._services.values()):
            services.is_replay, services.show_preview = True, self._keep_preview
        return shared

    def _keep_preview(self, text: str) -> None:
        self.tally.previews.append(self.redactor(text))

    def process(self, records: list[Record], progress: Value, deadline: Deadline) -> bool:
        """Return False if time ran out. `progress` then says what the next try of the batch leaves out."""

        def write(change: Callable[[Value], Value]) -> Value:
            # Unlike a mapping, a replay never gives up on a batch that is getting on.
            progress.update(change(progress), invocations=1)
            return progress

        page = PageProgress(write)
        try:
            process_batch(self, records, deadline, Report(), page.of, settle=_ReplaySettlement)
        except BatchFailedError as error:
            if error.__cause__ or isinstance(error, PluginHungError):
                raise
            return False
        finally:
            self._count(page.items)
        progress.clear()
        if not (self.gate and self.gate.is_survey):
            self.tally.events.update(read=len(records), filtered=len(records) - len(page.items))
        return True

    def _count(self, items: list[BatchItem]) -> None:
        gate = self.gate
        if gate and gate.is_survey:
            for item in items:
                if item.outcome and item.failure and item.failure.transient:
                    reason = f"{place_of(item.record)}: {item.failure.message}"
                    raise HubwireError(
                        f"Nothing was sent, as the alerts' newest events are unknown. {reason}"
                    )
            return
        labels: dict[Any, str] = {action.name: action.label for action in self.plan.actions}
        ended = [part for item in items for part in item.deliveries or (item,) if part.outcome]
        for item in ended:
            result = self._result(item)
            # With a plain `action:`, a record is its one delivery.
            is_own = not self.fans_out and item.event and result != "filtered"
            label = self.plan.actions[0].label if is_own else labels.get(item.action)
            (self.tally.actions[label] if label else self.tally.events)[result] += 1
            if result == "failed" and item.failure and len(self.tally.failures) < MAX_FAILURES:
                subject = " ".join(filter(None, [place_of(item.record), label and f"for {label}"]))
                self.tally.failures.append(f"{subject}: {item.failure.error_type}: {item.failure.message}")
        self._receipts.skipped.clear()
        self._overlay.written.clear()
        if gate:
            gate.called.clear()
            gate.set_aside.clear()

    def _result(self, item: BatchItem) -> str:
        if item.outcome is Outcome.DEAD_LETTERED:
            return "failed"
        if item.id in self._receipts.skipped:
            return "already_sent"
        if item.outcome is Outcome.DELIVERED:
            return "already_sent" if self.gate and item.id not in self.gate.called else "sent"
        return self.gate.set_aside.get(item.id, "filtered") if self.gate else "filtered"
