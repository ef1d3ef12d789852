"""What a pipeline's or a sync's file implies for its deployment."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import cast

from hubwire.config.document import KeyPath, texts_in
from hubwire.config.fargate import FargateSettings
from hubwire.config.file import ConfigFile
from hubwire.config.pipeline_file import CONNECTION, SOURCE
from hubwire.config.project import load_all, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.config.text import read_text
from hubwire.config.variables import Reference, VariableError, Variables, names_in, references_in
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.names import short_hash, slug
from hubwire.pipeline.plan import Plan, plan_files, without_topics
from hubwire.pipeline.source import ScheduledSource
from hubwire.plugins.binding import PluginRef, source_plugin
from hubwire.plugins.contract import Permission
from hubwire.plugins.spec import PluginSpec
from hubwire.stack.cfn import arn
from hubwire.stack.environments import deployed_environments

CONFIG = Path("layers/config")
EXTRA_REQUIREMENTS = Path("layers/runtime/extra-requirements.txt")
STACK_VARIABLES = {"SCHEMA_REGISTRY_URL": "SchemaRegistryUrl", "DATAHUB_GMS_URL": "DataHubGmsUrl"}
_READ_BY_FUNCTION: list[KeyPath] = [
    *((block,) for block in ("filter", "filters", "transform", "action", "actions", "datahub", "options")),
    (*CONNECTION, "schema_registry_url"),
    (*CONNECTION, "schema_registry_config"),
]


def logical_name(file: ConfigFile) -> str:
    """The start of each of a file's logical ids. It depends on the name alone, so queues stay put."""
    name = file.name
    words = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", slug(name)))
    return words or short_hash(name)


def has_own_secret(file: ConfigFile, blocks: list[KeyPath]) -> bool:
    return bool(_variable_names(file, blocks) - set(file.variables.committed) - set(STACK_VARIABLES))


def pipeline_has_secret(plan: Plan) -> bool:
    blocks = [*_read_by_function(plan), *([SOURCE] if plan.source.needs.endpoint else [])]
    return has_own_secret(plan.file, blocks)


def _variable_names(file: ConfigFile, blocks: list[KeyPath]) -> set[str]:
    return {name for at in blocks for _, text in texts_in(file.document.get(at)) for name in names_in(text)}


def _read_by_function(plan: Plan) -> list[KeyPath]:
    return [*_READ_BY_FUNCTION, *([SOURCE] if plan.source.needs.schedule else [])]


def uses_registry(plans: list[Plan], syncs: list[SyncFile]) -> bool:
    files = [*(plan.file for plan in plans), *syncs]
    return any(plan.source.needs.topics for plan in plans) or any(
        "SCHEMA_REGISTRY_URL" in _variable_names(file, [()]) for file in files
    )


def action_tasks(plan: Plan) -> list[tuple[str, FargateSettings]]:
    """The module and the size of the task of each action that starts tasks."""
    return [task for action in plan.action_plugins if plan.file.enabled and (task := action.task(plan.file))]


def is_scheduled(plan: Plan) -> bool:
    """Whether the function is called every minute: to poll, to wake alerts, or to look after tasks."""
    sweeps = any(action.spec.sweep for action in plan.action_plugins)
    return plan.file.enabled and bool(plan.source.needs.schedule or plan.alert or sweeps)


def secret_permissions(file: ConfigFile, blocks: list[KeyPath]) -> list[Permission]:
    """The permissions to read each `${aws:...}` in these blocks."""
    needed: list[Permission] = []
    for block in blocks:
        for at, text in texts_in(file.document.get(block), block):
            try:
                needed += map(_permission, references_in(text))
            except VariableError as error:
                raise file.document.error(at, str(error)) from None
    return needed


def permissions(plan: Plan) -> list[Permission]:
    """The IAM permissions that the plugins need, and those for the secrets that the file names."""
    needed = secret_permissions(plan.file, _read_by_function(plan))
    for plugin in plan.plugins if plan.file.enabled else []:
        needed += plugin.permissions(plan.file)
    return list(dict.fromkeys(needed))


def obstacles(plan: Plan, project: Path) -> Iterator[Problem]:
    """Why a valid pipeline cannot be deployed."""
    file = plan.file
    if not file.enabled:
        return
    if plan.source.needs.topics and not plan.routes:
        yield without_topics(plan)
    if plan.source.needs.schedule:
        try:
            cast(ScheduledSource, plan.source).check_deployable(plan)
        except ConfigError as error:
            yield from error.problems
    cluster = file.lambda_settings.cluster
    if plan.routes and cluster and cluster.auth == "NONE" and not (cluster.msk_arn or cluster.subnet_ids):
        message = (
            "Lambda reads self-managed Kafka with NONE only in a VPC. Set subnet_ids and security_group_ids."
        )
        yield file.document.problem(("lambda", "cluster", "auth"), message)
    if len(action_tasks(plan)) > 1:
        message = "only one action of a pipeline can start tasks. Give each its own pipeline."
        yield file.document.problem(("actions",), message)
    for plugin in plan.plugins:
        yield from _plugin_obstacles(plugin, file, project)


def source_permissions(file: SyncFile) -> list[Permission]:
    source = source_plugin(file) if file.enabled else None
    return source.permissions(file) if source else []


def source_obstacles(file: SyncFile, project: Path) -> Iterator[Problem]:
    """Why a valid sync's source cannot be deployed."""
    if not file.enabled:
        return
    if source := source_plugin(file):
        yield from _plugin_obstacles(source, file, project)
    elif file.has_own_environment:
        if not file.schedule.fargate:
            key = "packages" if file.recipe.packages else "package_index"
            yield file.document.problem((key,), "a function cannot install packages. Add `fargate: {}`.")
    elif not re.search(r"^\s*acryl-datahub", extra_packages(project), re.MULTILINE):
        message = (
            f"the layer lacks this source. Add acryl-datahub[{file.source_type}] to {EXTRA_REQUIREMENTS}. "
            "Or add `fargate: {}`, to run it in an environment of its own."
        )
        yield file.document.problem(("source", "type"), message)


def _plugin_obstacles(plugin: PluginRef, file: ConfigFile, project: Path) -> Iterator[Problem]:
    if (undeployable := plugin.declared(file, "undeployable")) and (reason := undeployable()):
        yield file.document.problem(plugin.at, reason)
    if not plugin.built_in and (missing := _missing_from_layers(plugin, file.root, project)):
        yield file.document.problem(plugin.type_at, missing)
    model = plugin.spec.model_with("permissions")
    if (
        model
        and model is plugin.spec.config
        and (plugin.checked is None or _unresolved(plugin.permissions(file)))
    ):
        message = f"its IAM permissions depend on a variable that {file.variables.file_name} does not set."
        yield file.document.problem(plugin.at, message)


def _stack_variables(project: Path) -> list[Variables]:
    """Those of each deployed environment. The layer serves all, since its build is told of none."""
    return list(map(Variables.for_stack, deployed_environments(project, project / CONFIG)))


def enabled_syncs(project: Path) -> Iterator[SyncFile]:
    """The project's enabled recipes, once for each environment."""
    paths = sync_paths(project / CONFIG)
    for variables in _stack_variables(project):
        yield from (file for file in load_all(SyncFile, paths, variables)[0] if file.enabled)


def enabled_plugins(project: Path) -> list[PluginRef]:
    """The plugins of the project's enabled files. Invalid files are left for `validate` to report."""
    plugins: list[PluginRef] = []
    for variables in _stack_variables(project):
        plans = plan_files([project / CONFIG], variables)[0] if (project / CONFIG).is_dir() else []
        plugins += [plugin for plan in plans if plan.file.enabled for plugin in plan.plugins]
    for file in enabled_syncs(project):
        with suppress(ConfigError):
            plugins += filter(None, [source_plugin(file)])
    return plugins


def project_plugins(project: Path) -> list[PluginSpec]:
    """The project's own plugins, for its schemas and its reference."""
    specs = (plugin.spec for plugin in enabled_plugins(project) if not plugin.built_in)
    return list({(spec.kind, spec.name, spec.cls): spec for spec in specs}.values())


def plugin_warnings(project: Path) -> list[Problem]:
    return list(dict.fromkeys(warning for plugin in enabled_plugins(project) for warning in plugin.warnings))


def extra_packages(project: Path) -> str:
    """The lines of the user's requirements, spelt so that a package's name can be looked for."""
    path = project / EXTRA_REQUIREMENTS
    return _normalized(re.sub(r"(?m)(^|\s)#.*", "", read_text(path, 1))) if path.exists() else ""


def _normalized(name: str) -> str:
    return name.lower().replace("_", "-")


def _missing_from_layers(plugin: PluginRef, config: Path, project: Path) -> str | None:
    cls = plugin.spec.wraps or plugin.spec.cls
    if Path(inspect.getfile(cls)).resolve().is_relative_to(config.resolve()):
        return None
    packages = packages_distributions().get(cls.__module__.partition(".")[0], [])
    listed = f"{extra_packages(project)} acryl-datahub-actions"
    if any(re.search(rf"(?<![\w-]){re.escape(_normalized(name))}(?!-?[a-z])", listed) for name in packages):
        return None
    advice = f"Add {packages[0]} to {EXTRA_REQUIREMENTS}." if packages else "Move it to plugins/."
    return f"{plugin.name} is outside the config folder, so no function would have it. {advice}"


def _unresolved(needed: list[Permission]) -> bool:
    return any(re.search(r"\$\{(?!AWS::)", permission.resource) for permission in needed)


def _permission(reference: Reference) -> Permission:
    name = reference.name
    if reference.service == "ssm":
        action, by_name = "ssm:GetParameter", arn("ssm", f"parameter/{name.lstrip('/')}")
    else:
        # Secrets Manager ends each ARN with six random characters.
        action, by_name = "secretsmanager:GetSecretValue", arn("secretsmanager", f"secret:{name}-??????")
    return Permission(action, name if name.startswith("arn:") else by_name)
