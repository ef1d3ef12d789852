"""A pipeline's plugins, constructed: what one event goes through on one try."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from hubwire.builtin.expressions.context import context_reader
from hubwire.core.errors import ConfigError, HubwireError, UnavailableError, describe
from hubwire.core.event import Event, deep_copy
from hubwire.core.outcome import Outcome
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.plugins.binding import PluginRef
from hubwire.plugins.services import PluginServices
from hubwire.plugins.spec import Hooks

if TYPE_CHECKING:
    from hubwire.pipeline.alerts.gate import AlertGate
    from hubwire.pipeline.explain import Explainer


class StepError(Exception):
    """A plugin raised `cause`."""

    def __init__(self, stage: str, cause: BaseException) -> None:
        self.stage = stage
        self.cause = cause


class Steps:
    """The filters and transformers, one action, or both."""

    def __init__(
        self,
        plan: Plan,
        action: PlannedAction | None,
        prepares: bool,
        settings: list[Any],
        services: PluginServices,
        explainer: "Explainer | None",
    ) -> None:
        """`settings` are those of `plugins_of`, in order."""
        # A plugin may change the dict that it is given.
        self.settings = copy.deepcopy(settings)
        self.services = services
        self._explainer = explainer
        self._has_alert = plan.alert is not None
        self._event_types = plan.event_types
        self._any_type = any(step.spec.produces_any for step in plan.transformers)
        self._prefetches: list[tuple[str, Callable[..., Any]]] = []
        refs, configs = plugins_of(plan, action, prepares), iter(settings)

        def construct(stage: str, ref: PluginRef) -> tuple[Any, Hooks]:
            plugin = ref.construct(plan.file, next(configs), services)
            hooks = ref.spec.hooks(plugin)
            if hooks.prefetch:
                self._prefetches.append((stage, hooks.prefetch))
            return plugin, hooks

        self._filters = [(ref.name, construct("filter", ref)[0]) for ref in plan.filters if prepares]
        self._transformers: list[tuple[str | None, Any]] = [
            (ref.name, construct("transform", ref)[0]) for ref in plan.transformers if prepares
        ]
        if prepares and (
            reader := context_reader(
                plan.expressions,
                _action_settings(plan),
                services,
                own_entity=plan.has_own_transformer,
                scan=plan.scan_settings,
            )
        ):
            # It has no name, because the file does not list it.
            self._transformers.append((None, reader))
            self._prefetches.append(("transform", reader.prefetch))
        plugin, hooks = None, Hooks()
        # A user's constructor may open connections, so a dry run calls it only to get at `preview`.
        if action and (not services.dry_run or action.plugin.spec.previews):
            plugin, hooks = construct("action", action.plugin)
        self._label = action.label if action else ""
        self._wants, self._why_not = hooks.wants, hooks.why_not
        prefix = f"[{action.name}] " if action and action.named else ""
        delivers = action and not services.dry_run
        self.preview: Callable[[Event], str] = hooks.preview or Event.to_json
        self._act: Callable[[Event], Any] = (
            plugin.act if plugin is not None and delivers else partial(_show, services, prefix, self.preview)
        )
        delivery = hooks if delivers else Hooks()
        self._flush, self._shut_down = delivery.flush or delivery.wind_up, delivery.shut_down
        self.batches = delivery.flush is not None
        self.rate_limit = delivery.rate_limit
        self.retries = delivery.retries
        self.send_once = delivery.send_once or (services.is_replay and action is not None)
        self.concurrency = min((ref.spec.concurrency for ref in refs), default=1)
        self.is_empty = not (action or self._filters or self._transformers)
        self._may_edit = bool(self._transformers) or not all(ref.built_in for ref in refs)

    def guard(self, alerts: "AlertGate") -> None:
        """Send each delivery only if it still agrees with its alert."""
        self._act, self._flush = alerts.guard(self.services, self._act, self._flush)

    def prepare(self, original: Event) -> Event | Outcome:
        """Filter and transform a copy, so that every try starts from the original."""
        event: Event = _call("decode", deep_copy, original) if self._may_edit else original
        for name, plugin in self._filters:
            passes = _call("filter", plugin.matches, event)
            self._note(original, f"filter {name}: {'passes' if passes else 'does not pass'}")
            if not passes:
                return Outcome.FILTERED
        for listed, plugin in self._transformers:
            result = _call("transform", self._transform, plugin, event, original)
            if listed:
                effect = f"gives {result.event_type}" if result else "drops it"
                self._note(original, f"transformer {listed}: {effect}")
            if result is None:
                return Outcome.FILTERED
            event = result
        # Whoever heard of an alert's firing has to hear of its end, whatever caused that.
        if self._wants is None or (
            self._has_alert and event.meta.get("alert", {}).get("state") == "resolved"
        ):
            return event
        verdict = _call("action", self._wants, event)
        if verdict and not isinstance(verdict, Outcome):
            return event
        if self._explainer:
            reason = _call("action", self._why_not, event) if self._why_not else "has no use for it"
            self._explainer.note_action(original, self._label, reason)
        return verdict or Outcome.FILTERED

    def prefetch(self, events: Iterable[Event]) -> None:
        """Let the plugins read what they need for a whole batch at once."""
        batch = list(events) if self._prefetches else []
        for stage, prefetch in self._prefetches:
            _call(stage, prefetch, batch)

    def act(self, event: Event) -> bool:
        """False if the action will acknowledge the event later."""
        if self._explainer:
            called = "would be called" if self.services.dry_run else "is called"
            if (item := event.meta.get("item")) is not None:
                called += f" for {item.get('urn', item) if isinstance(item, dict) else item}"
            self._explainer.note_action(event, self._label, called)
        return _call("action", self._act, event) is not False

    def flush(self) -> None:
        if self._flush:
            _call("action", self._flush)

    def close(self) -> None:
        try:
            if self._shut_down:
                _call("action", self._shut_down)
        except StepError as error:
            raise HubwireError(f"The action's close() failed: {describe(error.cause)}") from error.cause

    def _note(self, event: Event, step: str) -> None:
        if self._explainer:
            self._explainer.note(event, step)

    def _transform(self, plugin: Any, event: Event, original: Event) -> Event | None:
        result = plugin.transform(event)
        name = type(plugin).__name__
        if result is None:
            return None
        if not isinstance(result, Event):
            raise TypeError(f"{name}.transform returned a {type(result).__name__}, not an Event or None.")
        if result.event_type not in self._event_types and not self._any_type:
            raise TypeError(f"{result.event_type} is not an event type. List it in {name}.produces.")
        return result.replace(id=original.id, key=original.key, meta=result.meta or event.meta)


def plugins_of(plan: Plan, action: PlannedAction | None, prepares: bool) -> list[PluginRef]:
    return [*(plan.filters + plan.transformers if prepares else []), *([action.plugin] if action else [])]


def _action_settings(plan: Plan) -> Iterator[Any]:
    """Those of the built-in actions, whose templates may use the entity's context."""
    for ref in plan.action_plugins:
        if ref.built_in:
            try:
                yield ref.settings(plan.file.reader)
            except (UnavailableError, ConfigError):
                # The action meets the error when it is constructed. It must not hold up the other actions.
                yield ref.checked


def refuse_async(result: Any) -> None:
    """Taking a coroutine for a result would count an event as delivered that nobody sent."""
    if hasattr(result, "__await__"):
        result.close()
        raise TypeError("A plugin's methods cannot be async.")


def _call(stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = function(*arguments)
        if result is not None:
            refuse_async(result)
    except (UnavailableError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        raise StepError(stage, error) from error
    return result


def _show(services: PluginServices, prefix: str, preview: Callable[[Event], str], event: Event) -> None:
    """Takes the action's place in a dry run."""
    services.show_preview(f"{prefix}{preview(event)}")
