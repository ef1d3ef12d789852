"""How many records a pipeline takes at once, and how long it lets them gather."""

from hubwire.pipeline.plan import Plan
from hubwire.plugins.binding import PluginRef
from hubwire.plugins.registry import ACTION
from hubwire.plugins.spec import DEFAULT_RATE

_ONE_ENTITY_RECORDS = 10
"""Records a batch may hold for each second of the timeout. One entity's then take 7 tries at 0.5 s each."""
RETRY_POLLERS = 2
"""Invocations that read the retry queue at once. It is the least that Lambda allows."""
_MAX_RETRY_BATCH = 1000


def batch_size(plan: Plan) -> int:
    """As many records as could all be delivered in half the timeout."""
    settings = plan.file.lambda_settings
    if plan.actions and all(_window_of(action, plan) for action in plan.action_plugins):
        return settings.batch_size or 10_000
    rates = [plugin.spec.rate for plugin in plan.steps if not _window_of(plugin, plan)]
    rate = min(filter(None, [*rates, plan.options.rate_limit]), default=DEFAULT_RATE)
    size = min(int(rate * settings.timeout / 2), 10_000)
    if not all(action.spec.batches or _window_of(action, plan) for action in plan.action_plugins):
        size = min(size, _ONE_ENTITY_RECORDS * settings.timeout)
    return settings.batch_size or max(size, 1)


def batching_window(plan: Plan) -> int:
    return _digest_window(plan) or plan.file.lambda_settings.batching_window


def retry_batch_size(plan: Plan) -> int:
    """The pollers share the action's rate, so together they take one Kafka batch's worth."""
    return max(min(batch_size(plan) // RETRY_POLLERS, _MAX_RETRY_BATCH), 1)


def retry_batching_window(plan: Plan) -> int:
    """Lambda requires a window for a batch of more than ten messages."""
    return _digest_window(plan) or 1


def _digest_window(plan: Plan) -> int | None:
    """The actions share each batch, so the longest window holds for all."""
    return max(filter(None, (_window_of(action, plan) for action in plan.action_plugins)), default=None)


def _window_of(plugin: PluginRef, plan: Plan) -> int | None:
    if not (plugin.spec.kind is ACTION and plugin.spec.deploy_config and plan.file.enabled):
        return None
    window = plugin.declared(plan.file, "window")
    return window if isinstance(window, int) else None
