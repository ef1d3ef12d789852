"""Warnings for a pipeline whose source, filters and action leave no event, or not the intended ones."""

from collections.abc import Iterator
from typing import Any

from hubwire.builtin.filters.comparisons import clauses_of
from hubwire.config.document import KeyPath
from hubwire.core.changes import SYSTEM_ACTOR
from hubwire.core.event import CHANGE_LOG
from hubwire.pipeline.default_events import watched_aspects
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.plugins.binding import PluginRef
from hubwire.plugins.services import PluginServices

_DONE_BY_INGESTION = {
    "category": {"TECHNICAL_SCHEMA", "LIFECYCLE"},
    "parameters.modificationCategory": {"RENAME", "TYPE_CHANGE", "OTHER"},
    "aspectName": {"schemaMetadata", "datasetProperties", "viewProperties", "upstreamLineage", "status"},
    "relationshipType": {"DownstreamOf", "Consumes", "Produces"},
}
_DONE_BY_PEOPLE = {"actionRequest", "tag", "glossaryTerm", "glossaryNode", "domain", "dataProduct"}
"""Types of entity whose lifecycle is seldom ingestion's work."""
_RUN_LOG = {
    "entityType": "dataProcessInstance",
    "entityUrn": "urn:li:dataProcessInstance:1",
    "changeType": "UPSERT",
    "aspectName": "dataProcessInstanceRunEvent",
}


def unreachable(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    """The first place, from the source to the action, that no event gets past."""
    arriving = plan.source.event_types
    passing = set(plan.event_types)
    for plugin in (plugin for plugin in plan.prefilters if plugin.at):
        types = plugin.checked.event_types()
        if not types:
            yield plugin.at, "no event can pass this filter, whatever its type."
            return
        passing &= types
        if not passing:
            yield (
                plugin.at,
                "no event can pass, because it has to pass every filter. List all types in one filter.",
            )
            return
        if not passing & arriving:
            reason = plan.source.explain_missing(passing)
            yield plugin.at, f"never matches: it passes only {_names(passing)}, and {reason}"
            return
    # A user's transformer may turn any event into one that the action takes.
    if all(plugin.built_in for plugin in plan.transformers):
        for action in plan.action_plugins:
            yield from _unusable(plan, action, passing & arriving)


def _unusable(plan: Plan, action: PluginRef, passing: set[str]) -> Iterator[tuple[KeyPath, str]]:
    at, wanted, usable = action.type_at, set(action.spec.default_event_types), set(action.spec.event_types)
    if aspects := watched_aspects(action, plan.file):
        usable.add(CHANGE_LOG)
    if usable and not usable & plan.source.event_types:
        reason = plan.source.explain_missing(usable)
        yield at, f"never acts: {action.name} takes only {_names(usable)}, and {reason}"
    elif usable and not usable & passing:
        yield at, f"never acts: {action.name} takes only {_names(usable)}, which the filters do not pass."
    elif wanted and plan.source.needs.topics and not plan.routes:
        reason = plan.source.explain_missing(wanted)
        yield at, f"never acts: by default it takes {_names(wanted)}, and {reason}"
    elif category := action.spec.category:
        if not all(prefilter.may_concern({"category": category}) for prefilter in _prefilters(plan)):
            yield at, f"never acts: {action.name} takes only the category {category}, which no filter passes."
        elif aspects and CHANGE_LOG not in passing:
            yield (
                (*action.at, "follow_lineage_changes"),
                f"has no effect: it needs {CHANGE_LOG}, which the source or the filters leave out.",
            )


def runs_without_job(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    """An alert for each `check.id` that job runs' change logs can reach, with no DataHub to name the job."""
    key = plan.alert_expressions.get("key")
    if not key or "check.id" not in key.uses or plan.file.outline.datahub is not None:
        return
    if CHANGE_LOG in plan.source.event_types and all(
        prefilter.may_accept(_RUN_LOG) for prefilter in _prefilters(plan)
    ):
        yield (
            ("alert", "key"),
            "a job run's change log does not name its job, so a later run cannot resolve the alert. "
            "Add a `datahub:` block, or a filter such as `entity_type: [assertion, incident]`.",
        )


def _prefilters(plan: Plan) -> list[Any]:
    return [plugin.spec.cls(plugin.checked, PluginServices(plan.file)) for plugin in plan.prefilters]


def _names(event_types: set[str]) -> str:
    return " and ".join(sorted(event_types))


def suppressed(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    """Each place where a filter looks for changes that an action then skips as the system's."""
    for action in plan.actions:
        yield from _suppressed(plan, action)


def _suppressed(plan: Plan, planned: PlannedAction) -> Iterator[tuple[KeyPath, str]]:
    setting, action = "suppress_system_activity", planned.plugin
    if not (action.spec.config and (field := action.spec.config.model_fields.get(setting))):
        return
    is_written = plan.file.document.get((*action.at, setting)) is not None
    if action.checked is None:  # Its settings need a secret, so they are not known offline.
        skips = field.default and not is_written
    else:
        skips = action.checked.suppress_system_activity
    if setting in action.implied or not skips:
        return
    message = (
        f"looks for changes that ingestion makes as DataHub's system account, and {planned.label} skips that "
        f"account. Set `{setting}: false` in the action to send them."
    )
    # Whoever wrote `true` wants only people's changes, unless the filter asks for the system's.
    sought = {"actor": {SYSTEM_ACTOR}} | ({} if is_written else _DONE_BY_INGESTION)
    for plugin in plan.prefilters:
        for clause in clauses_of(plugin.checked):
            entity_types = clause.texts("entityType")
            if clause.negated or (entity_types and _DONE_BY_PEOPLE.issuperset(entity_types)):
                continue
            names = [name for name, values in sought.items() if values.intersection(clause.texts(name))]
            if names:
                yield (*plugin.at, *clause.comparisons[names[0]].at), message
