"""Takes an event through today's file as a dry run does, but stops short of every action."""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, HubwireError, describe
from hubwire.core.event import Event
from hubwire.core.outcome import Outcome
from hubwire.core.record import Record, record_id
from hubwire.decode.decoder import Decoder
from hubwire.decode.schemas import Schemas
from hubwire.pipeline.alerts.machine import Verdict
from hubwire.pipeline.explain import Explainer
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.routing import Router
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.steps import StepError, Steps
from hubwire.stores.base import State
from hubwire.stores.local import Database


class Stop(NamedTuple):
    """Why an event does not reach an action. `unknown` if a step cannot be run now."""

    outcome: str
    reason: str
    is_certain: bool = False
    """Whether the file and the event alone decide it, whatever the catalog holds."""


class _Reasons(Explainer):
    def note_action(self, event: Event, label: str, what: object) -> None:
        """Leave the label out, since an outcome names its action beside the reason."""
        self.note(event, str(what))


class Reevaluator:
    def __init__(self, plan: Plan, state: State, clock: Clock) -> None:
        """Plugins may read `state`. Whatever the engine would write goes to stores in memory."""
        self._plan = plan
        self._explainer = _Reasons(lambda _: None)
        self._runtime = Runtime(
            plan,
            Database(None, clock).stores(plan.file.name),
            Decoder.for_pipeline(plan.file, Schemas()),
            clock,
            dict,
            plugin_state=state,
            dry_run=True,
            explainer=self._explainer,
        )
        self._choosers: dict[str, Steps] = {}

    def prepare(self, record: Record, schema: str | None = None) -> BatchItem | Stop:
        """The filters and the transformers."""
        runtime, item = self._runtime, BatchItem(record, record_id(record))
        try:
            if schema:
                runtime.decoder.offer_schema(record, schema)
            for _, outcome in runtime.screener.decide([item]):
                return Stop(str(outcome), self._last_step(item), is_certain=True)
            if item.event is None:
                assert item.failure is not None
                return Stop("unknown", f"It cannot be decoded: {item.failure.message}")
            prepared = self._preparation.prepare(item.event)
        except (StepError, HubwireError) as error:
            return _failed(error)
        if not isinstance(prepared, Event):
            return Stop(str(prepared), self._last_step(item))
        item.prepared = prepared
        return item

    def judge(self, item: BatchItem) -> tuple[str, Verdict] | Stop:
        """The alert's key, and what the event says of it."""
        assert self._runtime.alerts is not None
        try:
            judged = self._runtime.alerts.judge(item)
        except HubwireError as error:
            return _failed(error)
        return judged or Stop("no_change", "`firing` is undefined, so the event says nothing of the alert.")

    def choose(self, item: BatchItem, action: PlannedAction) -> list[Any] | Stop:
        """The `for_each` items that the action takes. Without `for_each`, the one item is None."""
        original, event = item.event, item.prepared
        assert original is not None
        assert event is not None
        if not action.takes(original.event_type, original.body):
            reason = "The action takes other kinds of event, unless a filter names this one."
            return Stop("skipped", reason, is_certain=True)
        try:
            if not (items := Router(self._runtime).choose(event, action)):
                return Stop("skipped", self._last_step(item))
            if "wants" in action.plugin.spec.methods:
                wanted = self._chooser(action).prepare(event)
                if isinstance(wanted, Outcome):
                    return Stop("skipped", self._last_step(item))
        except (StepError, HubwireError) as error:
            return _failed(error)
        return items

    @cached_property
    def _preparation(self) -> Steps:
        return self._runtime.open_preparation(self._runtime.policy).steps

    def _chooser(self, action: PlannedAction) -> Steps:
        """Steps that only ask the action's `wants`."""
        plan, plugin = self._plan, action.plugin
        if not plugin.spec.previews:
            raise ConfigError.of(f"{action.label} chooses its own events, and is not run to ask it.")
        if action.name not in self._choosers:
            settings = plugin.checked
            # What an action wants does not depend on its secrets, which may be out of this machine's reach.
            with suppress(*([] if settings is None else [HubwireError])):
                settings = plugin.settings(plan.file.reader)
            services = self._preparation.services.for_action(action.name)
            self._choosers[action.name] = Steps(plan, action, False, [settings], services, self._explainer)
        return self._choosers[action.name]

    def _last_step(self, item: BatchItem) -> str:
        """The explanation of the step that stopped the event, on one line."""
        step, *details = self._explainer.of(item.record).steps[-1].split("\n  ")
        return f"{step}: {'; '.join(details)}" if details else step


def _failed(error: StepError | HubwireError) -> Stop:
    if isinstance(error, StepError):
        return Stop("unknown", f"Its {error.stage} step fails when tried now: {describe(error.cause)}")
    return Stop("unknown", f"Its steps cannot be tried here: {error}")
