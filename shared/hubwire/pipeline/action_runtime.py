"""What a process keeps of one action from one batch to the next: its plugin, thread, rate and breaker."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hubwire.core.parallel import Worker
from hubwire.pipeline.breaker import DestinationHealth
from hubwire.pipeline.delivery import Destination, Policy
from hubwire.pipeline.pacing import Pacer
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.shared_rate import SharedPacer
from hubwire.pipeline.steps import Steps, plugins_of
from hubwire.plugins.services import PluginServices

if TYPE_CHECKING:
    from hubwire.pipeline.runtime import Runtime


class ActionRuntime:
    def __init__(self, runtime: "Runtime", action: PlannedAction | None, *, prepares: bool) -> None:
        """With `prepares` it has the filters and transformers. Without an action it has only those."""
        self.action = action
        # Without a worker, it runs on the batch's thread. That keeps a dry run's output in order.
        in_turn = prepares or runtime.dry_run or runtime.explainer or len(runtime.plan.actions) < 2
        self.worker = None if in_turn else Worker()
        self._runtime = runtime
        self._prepares = prepares
        self._plugins = plugins_of(runtime.plan, action, prepares)
        self._rate_limit = runtime.rate_limit if action else None
        self._pacer = Pacer()
        # No action's name has a space.
        name = action.name if action else "the transformers"
        self._health = DestinationHealth(runtime.consumer_state, runtime.name, name)
        self._steps: Steps | None = None

    def open(self, policy: Policy, services: Callable[[], PluginServices]) -> Destination:
        """Build the plugins when there is first something to deliver, and again when a secret changes."""
        runtime, plan = self._runtime, self._runtime.plan
        settings = [plugin.settings(plan.file.reader) for plugin in self._plugins]
        if self._steps is None or self._steps.settings != settings:
            self.close()
            self._steps = Steps(plan, self.action, self._prepares, settings, services(), runtime.explainer)
            if self.action and runtime.alerts:
                self._steps.guard(runtime.alerts)
            self._pacer.limit(self._rate_limit or self._steps.rate_limit)
        steps, pacer = self._steps, self._pacer
        if policy.shares_rate and (rate := self._rate_limit or steps.rate_limit):
            pacer = SharedPacer(pacer, runtime.stores.state, runtime.name, steps.services.own_name, rate)
        return Destination(steps, pacer, self._health)

    @property
    def is_open(self) -> bool:
        return self._steps is not None

    def close(self) -> None:
        steps, self._steps = self._steps, None
        if steps:
            steps.close()
