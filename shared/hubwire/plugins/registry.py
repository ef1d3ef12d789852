"""Names the built-in plugins, and finds a plugin by its built-in name, entry point, dotted path or file."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from hubwire.core.errors import describe
from hubwire.core.names import closest, short_hash, suggest
from hubwire.plugins.spec import LoadError, PluginKind, PluginSpec

_ANY_KIND = ("DeployConfig", "file_permissions", "check_file", "needs_sdk")
_STEP = (*_ANY_KIND, "rate", "concurrency", "prefetch", "needs_datahub", "needs_daemon", "wraps")
_ACTION = (
    *("wants", "why_not", "preview", "flush", "wind_up", "shut_down", "backfill"),
    *("send_once", "rate_limit", "retries", "writes_datahub", "keeps_journal", "ignored_settings"),
    *("default_event_types", "event_types", "category", "unused_routes"),
)
_SOURCE_METHODS = ("gone", "removal_cap", "close", "test_connection", "preview")

FILTER = PluginKind(
    "filter",
    "matches",
    _STEP,
    {
        "event_type": "builtin.filters.event_type:EventTypeFilter",
        "match": "builtin.filters.match:MatchFilter",
    },
)
TRANSFORMER = PluginKind(
    "transformer",
    "transform",
    (*_STEP, "produces", "produces_any"),
    {"enrich": "builtin.enrich.transformer:EnrichTransformer"},
)
ACTION = PluginKind(
    "action",
    "act",
    (*_STEP, *_ACTION),
    {
        "apply_transformers": "builtin.rules.action:ApplyTransformersAction",
        "cloudevents": "builtin.cloudevents.action:CloudEventsAction",
        "gravitino_mirror": "integrations.gravitino.action:GravitinoMirrorAction",
        "doc_propagation": "builtin.propagation.actions:DocPropagationAction",
        "metadata_change_sync": "builtin.metadata_change_sync:MetadataChangeSyncAction",
        "tag_propagation": "builtin.propagation.actions:TagPropagationAction",
        "term_propagation": "builtin.propagation.actions:TermPropagationAction",
        "audit": "integrations.aws.audit:AuditAction",
        "email": "integrations.aws.email:EmailAction",
        "eventbridge": "integrations.aws.eventbridge:EventBridgeAction",
        "executor": "integrations.executor.action:ExecutorAction",
        "file": "builtin.file:FileAction",
        "hello_world": "builtin.hello_world:HelloWorldAction",
        "jira": "integrations.jira.action:JiraAction",
        "label": "builtin.label.action:LabelAction",
        "test_result": "builtin.test_result:TestResultAction",
        "pagerduty": "integrations.pagerduty:PagerDutyAction",
        "slack": "integrations.slack.action:SlackAction",
        "snowflake_tag_propagation": "integrations.snowflake.action:SnowflakeTagAction",
        "sns": "integrations.aws.sns:SnsAction",
        "sqs": "integrations.aws.sqs:SqsAction",
        "teams": "integrations.teams.action:TeamsAction",
        "webhook": "builtin.webhook:WebhookAction",
    },
)
SYNC_SOURCE = PluginKind(
    "sync source",
    "read",
    ("DeployConfig", "ApiSettings", "needs_sdk", "writers", "compares_all", *_SOURCE_METHODS),
    {
        "rawtree": "integrations.rawtree.source:RawTreeSource",
        "gravitino": "integrations.gravitino.source:GravitinoSource",
    },
    first_api=2,
)
KINDS = (FILTER, TRANSFORMER, ACTION, SYNC_SOURCE)
"""The kinds that a user can write."""
EVENT_SOURCE = PluginKind(
    "event source",
    "read",
    (),
    {
        "kafka": "sources.kafka.source:KafkaEventSource",
        "http": "sources.http:HttpEventSource",
        "datahub-cloud": "sources.datahub_cloud.source:DataHubCloudEventSource",
        "search": "sources.search.source:SearchEventSource",
    },
)

_DAEMON_TRANSFORMERS = {
    "__filter": "datahub_actions.plugin.transform.filter.filter_transformer:FilterTransformer"
}


class _NoModuleError(LoadError):
    """The module that a file names, or one that it imports, is not installed."""


def load_plugin(kind: PluginKind, name: str, folders: Sequence[Path] = ()) -> PluginSpec:
    """A user's module or file is looked for in `folders`."""
    if name in kind.built_in:
        module, _, class_name = kind.built_in[name].partition(":")
        return _spec(kind, name, getattr(importlib.import_module(f"hubwire.{module}"), class_name))
    installed = _entry_points(kind, name)
    if name not in installed and "." not in name and ":" not in name:
        near = closest(name, [*kind.built_in, *installed])
        advice = "If it is a plugin, install its package; docs/reference.md lists the built-in ones."
        raise LoadError(f"there is no {kind.name} {name}. {f'Did you mean {near}?' if near else advice}")
    cls: type = import_attribute(installed.get(name, name), folders, kind.method)
    return _spec(kind, name, cls)


def built_in_plugins(kind: PluginKind) -> dict[str, PluginSpec]:
    return {name: load_plugin(kind, name) for name in kind.built_in}


def known_plugins(kind: PluginKind, own: Sequence[PluginSpec]) -> list[PluginSpec]:
    """The built-in plugins of a kind and a project's own, sorted by name."""
    specs = built_in_plugins(kind) | {spec.name: spec for spec in own if spec.kind is kind}
    return [specs[name] for name in sorted(specs)]


def find_source(name: str, folders: Sequence[Path]) -> PluginSpec | None:
    """None for a name that is left to DataHub's SDK, whose packages need not be installed here."""
    if name in SYNC_SOURCE.built_in or name in _entry_points(SYNC_SOURCE, name):
        return load_plugin(SYNC_SOURCE, name, folders)
    if name.startswith("datahub.") or not ("." in name or ":" in name):
        return None
    try:
        cls: type = import_attribute(name, folders, SYNC_SOURCE.method)
    except _NoModuleError:
        if ".py:" in name:
            raise
        return None
    return None if _derives_from(cls, "datahub") else _spec(SYNC_SOURCE, name, cls)


@cache
def _spec(kind: PluginKind, name: str, cls: Any) -> PluginSpec:
    if _derives_from(cls, "datahub_actions") and callable(getattr(cls, kind.method, None)):
        cls = importlib.import_module("hubwire.compat.daemon").adapted(kind.name, cls)
    return PluginSpec.of(kind, name, cls, built_in=name in kind.built_in)


def _derives_from(cls: type[Any], package: str) -> bool:
    return any(base.__module__.startswith(f"{package}.") for base in cls.__mro__)


def make_importable(folders: Sequence[Path]) -> None:
    sys.path += [str(folder) for folder in folders if folder.is_dir() and str(folder) not in sys.path]


def import_attribute(name: str, folders: Sequence[Path], method: str) -> type[Any]:
    """The class at `module:Class`, `module.Class` or `file.py:Class`."""
    source, separator, attribute = name.rpartition(":")
    if not separator:
        source, _, attribute = attribute.rpartition(".")
    if not source or attribute == "py":
        raise LoadError("should name a class too, as in ./mine.py:MyClass or my_package.module:MyClass.")
    make_importable(folders)
    # The module may import the SDK, whose telemetry this switches off.
    importlib.import_module("hubwire.compat")
    try:
        module = _from_file(source, folders) if source.endswith(".py") else importlib.import_module(source)
    except LoadError:
        raise
    except ModuleNotFoundError as error:
        advice = "Install it, or put it in the config folder's plugins/."
        advice = "Install hubwire[actions]." if error.name == "datahub_actions" else advice
        raise _NoModuleError(f"there is no module {error.name}. {advice}") from None
    except (Exception, SystemExit) as error:
        raise LoadError(f"{source} cannot be imported: {type(error).__name__}: {describe(error)}") from error
    cls = getattr(module, attribute, None)
    if not isinstance(cls, type):
        classes = [key for key, value in vars(module).items() if hasattr(value, method)]
        raise LoadError(f"{source} has no class {attribute}. {suggest(attribute, classes)}")
    return cls


def _entry_points(kind: PluginKind, name: str) -> dict[str, str]:
    """The installed plugins. A name with a colon cannot be one of them, which saves the search."""
    if ":" in name:
        return {}
    from importlib.metadata import entry_points

    groups = (f"datahub_actions.{kind.name}.plugins", f"hubwire.{kind.name.replace(' ', '_')}s")
    installed = {point.name: point.value for group in groups for point in entry_points(group=group)}
    installed |= _DAEMON_TRANSFORMERS if kind is TRANSFORMER else {}
    return installed


def _from_file(source: str, folders: Sequence[Path]) -> ModuleType:
    path = next((file.resolve() for folder in folders if (file := folder / source).is_file()), None)
    if path is None:
        raise LoadError(f"there is no file {source} in {', '.join(map(str, dict.fromkeys(folders)))}.")
    name = f"_hubwire_plugin_{path.stem}_{short_hash(str(path))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        # Dataclasses and pydantic look a class's module up while the class is being made.
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
