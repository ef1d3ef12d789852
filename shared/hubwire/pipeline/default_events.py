"""The events that a pipeline's actions take where its file does not say."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from hubwire.builtin.filters.event_type import EventPredicates, EventTypeFilter
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.plugins.binding import PluginRef
from hubwire.plugins.registry import FILTER
from hubwire.plugins.services import PluginServices
from hubwire.plugins.spec import PluginSpec

if TYPE_CHECKING:
    from hubwire.builtin.expressions.compiled import Expression
    from hubwire.pipeline.plan import Plan

_IMPLIED_FILTER = PluginSpec.of(FILTER, "filter", EventTypeFilter, built_in=True)
_ASPECTS_BY_NAME = {
    "check": ("assertionRunEvent", "incidentInfo", "dataProcessInstanceRunEvent"),
    "columns": ("schemaMetadata",),
}
"""The change logs that give these names of an expression their values."""


class _Events(NamedTuple):
    whole_types: frozenset[str]
    aspects: frozenset[str]
    """The aspects whose change logs are wanted too."""

    def filter_config(self) -> EventTypeFilter.Config:
        logs = {CHANGE_LOG: EventPredicates(event=[{"aspectName": sorted(self.aspects)}])}
        whole = dict.fromkeys(sorted(self.whole_types), EventPredicates())
        return EventTypeFilter.Config(filter=(logs if self.aspects else {}) | whole)


def with_default_events(plan: "Plan") -> "Plan":
    """Add a prefilter for the events that some action takes, and tell each action which are its own."""
    if plan.source.needs.scans:
        return plan
    if not plan.actions or any(True for plugin in plan.prefilters for _ in plugin.checked.named_types()):
        return plan
    wanted = [_unless_filtered_out(_of_action(plan, action), plan) for action in plan.actions]
    union = _union(wanted)
    if plan.alert:
        # An alert's changes go to every action, whichever event caused them.
        union = _unless_filtered_out(_of_alert(plan), plan) or union
    else:
        actions = [
            action._replace(own_events=EventTypeFilter(events.filter_config(), PluginServices(plan.file)))
            if events and events != union
            else action
            for action, events in zip(plan.actions, wanted, strict=True)
        ]
        plan = plan._replace(actions=actions)
    if union is None:
        return plan
    implied = PluginRef(_IMPLIED_FILTER, plan.file.document, (), union.filter_config())
    return plan._replace(prefilters=[implied, *plan.prefilters])


def with_system_activity(plan: "Plan") -> "Plan":
    """Ingestion changes schemas and runs checks as the system account, which some actions skip by default."""
    setting, actions = "suppress_system_activity", []
    for action in plan.actions:
        plugin, is_asked_for = action.plugin, plan.alert or _aspects(_names(action.expressions))
        has_setting = plugin.built_in and plugin.spec.config and setting in plugin.spec.config.model_fields
        if is_asked_for and has_setting and plan.file.document.get((*plugin.at, setting)) is None:
            plugin = plugin._replace(implied={setting: False})
        actions.append(action._replace(plugin=plugin))
    return plan._replace(actions=actions)


def watched_aspects(action: PluginRef, file: PipelineFile) -> list[str]:
    """The aspects whose change logs an action's settings ask for, besides its default event types."""
    return (action.built_in and action.declared(file, "watched_aspects")) or []


def _of_action(plan: "Plan", action: PlannedAction) -> _Events | None:
    """The events that an action takes by default. None stands for every event."""
    types, names = set(action.plugin.spec.default_event_types), _names(action.expressions)
    if not types:
        return None
    if "check" in names and not action.plugin.spec.event_types:
        # DataHub may announce a verdict in both ways, and only the change log exists in every release.
        types.discard(ENTITY_CHANGE)
    if CLOUD_EVENT in plan.source.event_types:
        types.add(CLOUD_EVENT)
    return _Events(frozenset(types), _aspects(names).union(watched_aspects(action.plugin, plan.file)))


def _of_alert(plan: "Plan") -> _Events | None:
    """None if the alert's expressions say nothing of the events that they are about."""
    names = _names(plan.alert_expressions.values())
    # Hearing a verdict twice changes no alert. But `columns.breaking` is false for an entity change, which
    # would resolve the alert that the change log had just fired.
    types = [ENTITY_CHANGE] if "check" in names and "columns" not in names else []
    return _Events(frozenset(types), aspects) if (aspects := _aspects(names)) else None


def _unless_filtered_out(events: _Events | None, plan: "Plan") -> _Events | None:
    """Drop the default types if the filters pass none of them: the user has then chosen others."""
    if events is None:
        return None
    types = events.whole_types - {CLOUD_EVENT} or ({CHANGE_LOG} if events.aspects else set())
    types |= events.whole_types
    return events if all(plugin.checked.event_types() & types for plugin in plan.prefilters) else None


def _union(wanted: list[_Events | None]) -> _Events | None:
    if len(limited := [events for events in wanted if events]) < len(wanted):
        return None
    return _Events(
        frozenset(name for events in limited for name in events.whole_types),
        frozenset(aspect for events in limited for aspect in events.aspects),
    )


def _names(expressions: "Iterable[Expression]") -> set[str]:
    return {name for expression in expressions for name in expression.names}


def _aspects(names: set[str]) -> frozenset[str]:
    return frozenset(aspect for name in names for aspect in _ASPECTS_BY_NAME.get(name, ()))
