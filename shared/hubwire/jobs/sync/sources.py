"""Checks a recipe, and builds its source and its DataHub client."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from hubwire.builtin.rules.rule import check_rules, load_rules
from hubwire.clients.datahub import DataHubClient
from hubwire.clients.http import HttpClient
from hubwire.clients.public import PublicClient
from hubwire.config.datahub import DataHubSettings
from hubwire.config.models import Block
from hubwire.config.project import duplicate_names, load_all
from hubwire.config.reader import SettingsReader
from hubwire.config.saved_sync import SavedSync
from hubwire.config.sync_file import SOURCE, Packages, RestSink, SyncFile
from hubwire.config.sync_order import order_problems
from hubwire.config.variables import Variables
from hubwire.core.errors import ConfigError, HubwireError, Problem
from hubwire.core.urn_limits import platform_instance_fault
from hubwire.jobs.sync.attempt import RunningAttempt
from hubwire.plugins.binding import open_source, source_plugin
from hubwire.plugins.services import PluginServices
from hubwire.plugins.spec import LoadError
from hubwire.stores.base import State

_TYPE = ("source", "type")
_INSTANCE = (*SOURCE, "platform_instance")


def check_syncs(
    paths: list[Path], variables: Variables, *, load_sources: bool = True, install: bool = False
) -> tuple[list[SyncFile], list[Problem], list[Problem]]:
    """Return the valid recipes, the problems of the others, and the warnings."""
    files, problems = load_all(SyncFile, paths, variables)
    valid, warnings = [], []
    for file in files:
        try:
            warnings += check_sync(file, load_source=load_sources, install=install)
            valid.append(file)
        except ConfigError as error:
            problems += error.problems
        except HubwireError as error:
            # Its packages cannot be installed, or the process that checks it has died.
            problems.append(
                file.document.problem(("packages",) if file.recipe.packages else _TYPE, str(error))
            )
    return valid, problems + duplicate_names(files) + order_problems(files), warnings


def check_sync(file: SyncFile, *, load_source: bool = True, install: bool = False) -> list[Problem]:
    """Raise for any problem that can be found without secrets or a connection. Return the warnings.

    A source in an environment of its own, and its transformers, are checked only with `install`.
    """
    variables = file.variables.offline()
    reader = SettingsReader(
        file.document, variables if file.enabled else replace(variables, allow_unset=True)
    )
    if (plugin := source_plugin(file, reader)) is None:
        reader.check(SOURCE, None)
    reader.check(file.destination, RestSink)
    warnings = [*(plugin.warnings if plugin else []), *_check_platform_instance(file, reader)]
    if file.schedule.fargate and "memory" in file.schedule.lambda_.model_fields_set:
        warnings.append(file.document.problem(("lambda", "memory"), "has no effect. Set fargate.memory."))
    _check_packages(file, reader, applies=plugin is None)
    if not file.enabled:
        return warnings
    if is_isolated(file):
        reader.check(("transformers",), None)
        if not install:
            return warnings
        # Imported late, since no function needs it.
        from hubwire.jobs.sync.isolated import check_in_environment

        return warnings + check_in_environment(file)
    if plugin is None and load_source:
        _sdk(file)
    return warnings + check_rules(file, reader, ("transformers",), live=False)


def is_isolated(file: SyncFile) -> bool:
    """Whether its source and transformers run in a child process, with packages of their own."""
    return file.has_own_environment and source_plugin(file) is None


def _check_packages(file: SyncFile, reader: SettingsReader, *, applies: bool) -> None:
    for key in Packages.model_fields:
        if not file.document.get((key,)):
            continue
        if not applies:
            message = (
                f"is only for DataHub's sources, and {file.source_type} runs in Hubwire's own process. "
                "List what it needs in layers/runtime/extra-requirements.txt."
            )
            raise file.document.error((key,), message)
        reader.check((key,), None)
        try:
            settings = reader.value((), [key])
        except ConfigError:
            # It comes from a secret, and is checked by the run.
            continue
        reader.validate((), Packages, settings)


def _check_platform_instance(file: SyncFile, reader: SettingsReader) -> list[Problem]:
    """The sync may have run before, so a fault that stops only a first run is a warning."""
    try:
        instance = str(reader.value(SOURCE, ["platform_instance"]).get("platform_instance"))
    except ConfigError:
        # It comes from a secret, and is checked by the first run.
        return []
    if fault := platform_instance_fault(instance, is_new=False):
        raise file.document.error(_INSTANCE, fault)
    fault = platform_instance_fault(instance)
    return (
        [file.document.problem(_INSTANCE, f"{fault} A sync that has never run is refused.")] if fault else []
    )


def checked_identity(file: SyncFile, saved: dict[str, str | None]) -> dict[str, str | None]:
    """What goes into the URNs. It may never change once it is `saved`, so it is checked before that."""
    chosen = file.reader.value(SOURCE, ["platform_instance", "env"])
    instance = chosen.get("platform_instance")
    identity = {
        "platform_instance": None if instance is None else str(instance),
        "env": str(chosen.get("env") or "PROD").upper(),
    }
    if not saved and (fault := platform_instance_fault(identity["platform_instance"] or "")):
        raise file.document.error(_INSTANCE, fault)
    for key, value in saved.items():
        if identity[key] != value:
            message = f"was {value}, and is part of every URN. Put it back, or rename the sync."
            raise file.document.error((*SOURCE, key), message)
    return identity


def datahub_client(file: SyncFile) -> DataHubClient:
    return PluginServices(file, http=_public_only_client(file)).datahub_client()


def build_source(
    file: SyncFile, run: RunningAttempt, *, dry_run: bool = False, store: State | None = None
) -> Any:
    """Build a built-in source or a user's own, or else the one of that name in DataHub's SDK."""
    plugin = source_plugin(file)
    if plugin is None:
        recipe = _sdk_recipe(file) | {"datahub_api": _sdk_client_settings(file)}
        if not file.has_own_environment:
            return _sdk(file).SdkSource(_ingestion_run(file, recipe, run, dry_run))
        from hubwire.jobs.sync.isolated import IsolatedSource

        return IsolatedSource(file, recipe, datahub_client(file), run, dry_run=dry_run)
    services = PluginServices(file, store, dry_run=dry_run, http=_public_only_client(file), run=run)
    if not file.recipe.transformers:
        return open_source(plugin, file, services)
    ingestion = _ingestion_run(file, _sdk_recipe(file), run, dry_run)
    from hubwire.compat.sources import TransformedSource

    return TransformedSource(open_source(plugin, file, services), ingestion)


def _ingestion_run(file: SyncFile, recipe: dict[str, Any], run: RunningAttempt, dry_run: bool) -> Any:
    rules = load_rules([Block(**block) for block in recipe["transformers"]], file.folders)
    from hubwire.compat.pipeline import IngestionRun

    return IngestionRun(recipe, rules, cache(lambda: datahub_client(file)), run, dry_run=dry_run)


def _sdk_recipe(file: SyncFile) -> dict[str, Any]:
    reader = file.reader
    blocks = [reader.read(("transformers", index), Block) for index in range(len(file.recipe.transformers))]
    recipe: dict[str, Any] = reader.value((), ["pipeline_name", "flags"]) | {
        "source": {"type": file.source_type, "config": reader.value(SOURCE)},
        "transformers": [{"type": block.type, "config": block.config} for block in blocks],
    }
    if sink := file.recipe.sink:
        # Another sink's settings are not used, so their secrets need not exist.
        config = reader.value(file.destination) if sink.type == "datahub-rest" else {}
        recipe["sink"] = {"type": sink.type, "config": config}
    return recipe


def _sdk_client_settings(file: SyncFile) -> dict[str, Any]:
    settings = file.reader.read(file.destination, RestSink).model_dump(
        include=set(DataHubSettings.model_fields), exclude_none=True
    )
    if "auth" in settings:
        # The SDK refuses even an empty token beside it.
        settings.pop("token", None)
    settings |= {name: file.locate(value) for name, value in settings.items() if name.endswith("_path")}
    # Left to itself, the SDK's client can retry for eight minutes.
    return settings | {"retry_max_times": 1}


def _public_only_client(file: SyncFile) -> HttpClient | None:
    return PublicClient(file.allowed_origins) if isinstance(file, SavedSync) else None


def _sdk(file: SyncFile) -> ModuleType:
    name = file.source_type
    try:
        from hubwire.compat import sources
    except ModuleNotFoundError:
        advice = (
            f"pip install 'acryl-datahub[{name}]', and list it in layers/runtime/extra-requirements.txt. "
            "Or add `fargate: {}`, and it is installed when the sync runs."
        )
        raise file.document.error(_TYPE, f"{name} is not built in. For DataHub's source, {advice}") from None
    try:
        sources.source_class(name)
    except LoadError as error:
        raise file.document.error(_TYPE, str(error)) from error
    return sources
