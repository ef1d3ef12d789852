"""A pipeline file checked from end to end, with its plugins' classes loaded and nothing constructed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from hubwire.builtin.filters.event_type import LegacyFilter
from hubwire.config.document import KeyPath, texts_in
from hubwire.config.models import ROUTE_EVENT_TYPES, SOLE_ACTION, ActionSettings, Options, is_action_name
from hubwire.config.pipeline_file import SOURCE, PipelineFile
from hubwire.config.project import duplicate_names, pipeline_paths
from hubwire.config.reader import SettingsReader
from hubwire.config.variables import Variables
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.event import CLOUD_EVENT, EVENT_TYPES
from hubwire.core.names import suggest
from hubwire.pipeline.default_events import with_default_events, with_system_activity
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.source import EventSource, load_source
from hubwire.plugins.binding import PluginRef, bind
from hubwire.plugins.registry import ACTION, FILTER, TRANSFORMER, load_plugin
from hubwire.plugins.spec import PluginKind, PluginSpec

if TYPE_CHECKING:
    from hubwire.builtin.expressions.compiled import Expression
    from hubwire.config.alert import AlertSettings
    from hubwire.config.search_source import SearchSource

T = TypeVar("T")
_LEGACY_FILTER = PluginSpec.of(FILTER, "filter", LegacyFilter, built_in=True)
"""The `filter:` block, which has no `type`."""


class Plan(NamedTuple):
    file: PipelineFile
    source: EventSource
    prefilters: list[PluginRef]
    """The built-in filters. They do no I/O, so they run before a record is fully decoded."""
    filters: list[PluginRef]
    transformers: list[PluginRef]
    actions: list[PlannedAction]
    """A disabled pipeline lacks those of the user's own, which are not loaded."""
    options: Options
    warnings: list[Problem]
    alert: "AlertSettings | None"
    alert_expressions: "dict[str, Expression]"
    """The alert's `firing`, and its `key` if the file sets one."""

    @property
    def expressions(self) -> "list[Expression]":
        of_actions = (expression for action in self.actions for expression in action.expressions)
        return [*self.alert_expressions.values(), *of_actions]

    @property
    def fans_out(self) -> bool:
        """False for a plain `action:`, where a record is its one delivery."""
        return bool(self.alert) or any(action.named or action.expressions for action in self.actions)

    @property
    def only_forwards(self) -> bool:
        """Whether all that happens to an event after the prefilters is that its envelope is sent."""
        # A scan's events are given their entity's context, although the file lists no transformer.
        if self.fans_out or self.source.needs.scans:
            return False
        return all(step.sends_envelope(self.file) for step in self.steps)

    @property
    def scan_settings(self) -> "SearchSource | None":
        """The source's settings, if it scans."""
        if not self.source.needs.scans:
            return None
        return cast("SearchSource", self.file.reader.read(SOURCE, self.source.Config))

    @property
    def has_own_transformer(self) -> bool:
        """Those of a disabled pipeline count, although they are not loaded."""
        return len(self.file.outline.transform) > sum(plugin.built_in for plugin in self.transformers)

    @property
    def action_plugins(self) -> list[PluginRef]:
        return [action.plugin for action in self.actions]

    @property
    def plugins(self) -> list[PluginRef]:
        return [*self.prefilters, *self.steps]

    @property
    def steps(self) -> list[PluginRef]:
        """The plugins that an event goes through after the prefilters, in order."""
        return [*self.filters, *self.transformers, *self.action_plugins]

    @property
    def event_types(self) -> frozenset[str]:
        return EVENT_TYPES.union(*(plugin.spec.produces for plugin in self.transformers))

    @property
    def passing_types(self) -> set[str]:
        """The types of event that the built-in filters can pass."""
        return set(EVENT_TYPES).intersection(*(plugin.checked.event_types() for plugin in self.prefilters))

    @property
    def routes(self) -> dict[str, str]:
        """The Kafka topics to read, by route."""
        return self.usable_routes(self.source.routes)

    def usable_routes(self, topics: dict[str, str]) -> dict[str, str]:
        """Of some topics by route, those that can hold an event which the filters pass."""
        wanted = self.passing_types
        routes = {
            route: topic
            for route, topic in topics.items()
            if wanted & ROUTE_EVENT_TYPES[route] and self._is_used(route)
        }
        # Two routes may share a topic, which is still read only once.
        return {
            route: topic
            for topic, route in {topic: route for route, topic in reversed(routes.items())}.items()
        }

    def _is_used(self, route: str) -> bool:
        if not self.actions or any("check" in expression.names for expression in self.expressions):
            return True
        return any(route not in action.spec.unused_routes for action in self.action_plugins)


def without_topics(plan: Plan) -> Problem:
    """The problem of a pipeline on Kafka that has no topic to read."""
    only_cloud = all(CLOUD_EVENT in plugin.checked.event_types() for plugin in plan.prefilters)
    advice = " Name the topic of the CloudEvents in topic_routes.cloudevents." if only_cloud else ""
    return plan.file.document.problem(
        ("filters",), f"no event of the pipeline's topics can pass these filters.{advice}"
    )


def plan_pipeline(file: PipelineFile, *, needs_connections: bool = False) -> Plan:
    """Raise one ConfigError with every mistake found.

    A variable in `source:` or `datahub:` has to be set only when it is used, unless `needs_connections`.
    """
    return _Planner(file, needs_connections).plan()


def plan_files(
    paths: list[Path], variables: Variables, *, needs_connections: bool = False
) -> tuple[list[Plan], list[Problem]]:
    """Plan each pipeline in some files and folders, and gather all that is wrong with them."""
    plans: list[Plan] = []
    named: list[PipelineFile] = []
    problems: list[Problem] = []
    for path in {path.resolve(): path for given in paths for path in pipeline_paths(given)}.values():
        try:
            file = PipelineFile.load(path, variables)
            if file.outline and file.name:
                named.append(file)
            plans.append(plan_pipeline(file, needs_connections=needs_connections))
        except ConfigError as error:
            problems += error.problems
    return plans, list(dict.fromkeys([*problems, *duplicate_names(named)]))


class _Planner:
    def __init__(self, file: PipelineFile, needs_connections: bool) -> None:
        self._file = file
        self._outline = file.outline
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []
        variables = file.variables.offline()
        lenient = SettingsReader(file.document, replace(variables, allow_unset=True))
        self._reader = SettingsReader(file.document, variables) if file.enabled else lenient
        self._connections = self._reader if needs_connections else lenient

    def plan(self) -> Plan:
        file, outline = self._file, self._outline
        source = load_source(file)
        self._try(lambda: source.event_types)
        self._try(lambda: self._connections.check(SOURCE, source.Config))
        self._try(lambda: file.lambda_settings)
        if outline.datahub is not None:
            from hubwire.config.datahub import DataHubSettings

            self._try(lambda: self._connections.check(("datahub",), DataHubSettings))
        options = self._try(lambda: self._reader.check(("options",), Options))
        filters = self._load_all(FILTER, [("filters", index) for index in range(len(outline.filters))])
        if outline.filter is not None:
            filters += filter(None, [self._try(self._load_legacy_filter)])
        alert = self._try(self._load_alert)
        plan = Plan(
            file,
            source,
            [plugin for plugin in filters if plugin.built_in],
            [plugin for plugin in filters if not plugin.built_in],
            self._load_all(TRANSFORMER, [("transform", index) for index in range(len(outline.transform))]),
            self._load_actions(),
            options or Options(),
            self._warnings,
            alert,
            self._alert_expressions(alert) if alert else {},
        )
        for plugin in plan.prefilters:
            self._check_event_types(plugin, plan.event_types)
        self._check_needs(plan)
        self._check_entity_fields(plan)
        if self._problems:
            raise ConfigError(*sorted(self._problems, key=lambda problem: problem.line or 0))
        return with_default_events(with_system_activity(plan))

    def _check_needs(self, plan: Plan) -> None:
        document = self._file.document
        if plan.source.needs.datahub and self._outline.datahub is None:
            message = f"{self._file.source_type} needs a `datahub:` block, with `server` and `token`."
            self._problems.append(document.problem(("source", "type"), message))
        for at, reason in plan.source.ignored_settings.items():
            if document.get(at) is not None:
                self._warnings.append(document.problem(at, f"has no effect: {reason}"))
        for plugin in plan.plugins:
            problem = partial(self._file.document.problem, plugin.type_at)
            if plugin.spec.needs_datahub and self._outline.datahub is None:
                self._problems.append(problem(f"{plugin.name} needs a `datahub:` block."))
            has_entity = self._outline.transform or plan.source.needs.scans
            if plugin.declared(self._file, "needs_enrich") and not has_entity:
                message = "the owners come from a transformer. Add `transform: [{type: enrich}]`."
                self._problems.append(problem(message))

    def _check_entity_fields(self, plan: Plan) -> None:
        """A user's transformer may add any field. A file that never names `entity` is spared the imports."""
        document = self._file.document
        if plan.has_own_transformer or not any("entity." in text for _, text in texts_in(document.get(()))):
            return
        from hubwire.pipeline.used_names import unknown_entity_fields

        # Files with `action:` are older than this check, and may rely on `entity.field | default(...)`.
        is_older_form = self._file.action_blocks == [("action",)] and not plan.expressions
        unknown = unknown_entity_fields(plan, self._reader.variables)
        (self._warnings if is_older_form else self._problems).extend(unknown)

    def _load_alert(self) -> "AlertSettings | None":
        # An empty block is a mistake too: without it, the actions would hear of every event.
        if ("alert",) not in self._file.document.lines:
            return None
        from hubwire.config.alert import AlertSettings

        return self._file.deploy_reader.read(("alert",), AlertSettings)

    def _alert_expressions(self, alert: "AlertSettings") -> "dict[str, Expression]":
        return {
            key: expression
            for key, text in (("firing", alert.firing), ("key", alert.key))
            if text and (expression := self._try(partial(self._compile, ("alert", key), text)))
        }

    def _load_actions(self) -> list[PlannedAction]:
        actions = []
        places: dict[str, KeyPath] = {}
        for at in self._file.action_blocks:
            plugin = self._try(partial(self._load, ACTION, at))
            name = self._try(partial(self._action_name, at, places))
            when, for_each = (
                self._try(partial(self._action_expression, at, key)) for key in ("when", "for_each")
            )
            if plugin and name:
                actions.append(PlannedAction(name, plugin, when, for_each))
        return actions

    def _action_setting(self, at: KeyPath, key: str) -> str | None:
        """These decide the topics and the state keys, so none may come from a secret."""
        reader = self._file.deploy_reader
        setting: str | None = getattr(reader.validate(at, ActionSettings, reader.value(at, [key])), key)
        return setting

    def _action_name(self, at: KeyPath, places: dict[str, KeyPath]) -> str:
        if at == ("action",):
            return SOLE_ACTION
        document, name_at = self._file.document, (*at, "name")
        name = self._action_setting(at, "name") or str(self._file.deploy_reader.value((*at, "type")))
        if not is_action_name(name):
            raise document.error(name_at, "is missing, and this action's type cannot serve as a name.")
        if (first := places.setdefault(name, at)) != at:
            message = f"the action on line {document.lines[first]} is called {name} too. Give each its own."
            raise document.error(name_at, message)
        return name

    def _action_expression(self, at: KeyPath, key: str) -> "Expression | None":
        text = self._action_setting(at, key) if self._file.document.get((*at, key)) is not None else None
        return self._compile((*at, key), text) if text else None

    def _compile(self, at: KeyPath, text: str) -> "Expression":
        from hubwire.builtin.expressions.compiled import compile_expression

        outline, error = self._outline, partial(self._file.document.error, at)
        try:
            expression = compile_expression(text)
        except ValueError as fault:
            raise error(self._file.variables.redactor(str(fault))) from None
        if "item" in expression.names:
            raise error(
                "has no `item`, which only templates have. To choose items, filter the for_each list."
            )
        if "alert" in expression.names and at[0] == "alert":
            raise error("cannot use `alert`, whose state it decides.")
        if "alert" in expression.names and outline.alert is None:
            raise error("uses `alert`, and the pipeline has no `alert:` block.")
        if "entity" in expression.names and outline.datahub is None and not outline.transform:
            raise error("uses `entity`, which is read from DataHub. Add a `datahub:` block.")
        return expression

    def _load_all(self, kind: PluginKind, blocks: list[KeyPath]) -> list[PluginRef]:
        return [plugin for at in blocks if (plugin := self._try(partial(self._load, kind, at)))]

    def _load(self, kind: PluginKind, at: KeyPath) -> PluginRef | None:
        name = str(self._file.deploy_reader.value((*at, "type")))
        if name not in kind.built_in and not self._file.enabled:
            message = "is not loaded while the pipeline is disabled. `hubwire test` and a dry run load it."
            self._warnings.append(self._file.document.problem((*at, "type"), message))
            return None
        plugin = bind(self._file, at, self._reader, lambda: load_plugin(kind, name, self._file.folders))
        if plugin and plugin.spec.check_file and self._file.enabled:
            self._warnings += plugin.spec.check_file(self._file, self._reader, plugin.at)
        return plugin

    def _load_legacy_filter(self) -> PluginRef:
        at = ("filter",)
        return PluginRef(_LEGACY_FILTER, self._file.document, at, self._reader.check(at, LegacyFilter.Config))

    def _check_event_types(self, plugin: PluginRef, known: frozenset[str]) -> None:
        if plugin.checked is None:
            self._problems.append(
                self._file.document.problem(plugin.at, "cannot take its shape from a variable.")
            )
            return
        for at, event_type in plugin.checked.named_types():
            if event_type not in known:
                message = f"{event_type} is not an event type. {suggest(event_type, known)}"
                self._problems.append(self._file.document.problem((*plugin.at, *at), message))

    def _try(self, check: Callable[[], T]) -> T | None:
        try:
            return check()
        except ConfigError as error:
            self._problems += error.problems
            return None
