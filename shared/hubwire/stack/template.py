"""Assembles the whole template, and checks that it fits into one stack."""

import json
import logging
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from hubwire.config.project import sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.config.variables import Variables
from hubwire.core.errors import ConfigError, Problem
from hubwire.jobs.sync.sources import check_syncs
from hubwire.pipeline.plan import Plan, plan_files
from hubwire.stack import api, environments, fargate, needs, overrides, sync
from hubwire.stack.cfn import Condition, Json, simplified
from hubwire.stack.health import health_parts
from hubwire.stack.monitoring import monitoring_parts
from hubwire.stack.parameters import HAS_CONSOLE, conditions, parameters, rules
from hubwire.stack.pipeline import PipelineResources
from hubwire.stack.shared import shared_parts

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeDumper
else:
    from yaml import CSafeDumper as SafeDumper

log = logging.getLogger("hubwire")

MAX_RESOURCES = 500
MAX_BYTES = 1_000_000
_MENTION = re.compile(r'(?<=")[\w.:-]+(?=")|(?<=\$\{)\w+(?=\})')


def render_template(project: Path, environment: str | None = None) -> str:
    """Render the template from the project's files alone. No variable comes from the shell."""
    config = project / needs.CONFIG
    if not config.is_dir():
        raise ConfigError.of("there is no such folder. Run this at the project's root.", config)
    variables = Variables.for_stack(environment)
    plans, problems = plan_files([config], variables)
    problems += [problem for plan in plans for problem in needs.obstacles(plan, project)]
    # A source of DataHub's SDK need not be installed here, only in the layer.
    syncs, sync_problems, _ = check_syncs(sync_paths(config), variables, load_sources=False)
    problems += [*sync_problems, *sync.obstacles(syncs, project), *api.obstacles(plans)]
    if problems:
        raise ConfigError(*problems)
    plans.sort(key=lambda plan: plan.file.name)
    syncs.sort(key=lambda file: file.name)
    try:
        return _render(project, environment, plans, syncs, HAS_CONSOLE)
    except ConfigError as error:
        # A pipeline's logical ids may clash with the console's, or the stack may be too full for it.
        text = _render(project, environment, plans, syncs, False)
        log.warning("warning: The template offers no console, because with it: %s", error)
        return text


def _render(
    project: Path, environment: str | None, plans: list[Plan], syncs: list[SyncFile], has_console: Condition
) -> str:
    template = _generate(plans, syncs, has_console)
    if environment or any(environments.deployed_environments(project, project / needs.CONFIG)):
        template = environments.bind(template, environment)
    template = overrides.apply_overrides(template, project / overrides.FILE_NAME)
    # Counted first, because writing the YAML is most of the work.
    if (resources := len(template["Resources"])) > MAX_RESOURCES:
        raise _too_large(project, plans, f"{resources} resources", MAX_RESOURCES)
    template = _without_unused(template)
    header = environments.header(environment)
    text = header + yaml.dump(template, Dumper=_Dumper, sort_keys=False, width=120, default_flow_style=False)
    if len(text) > MAX_BYTES:
        raise _too_large(project, plans, f"{len(text):,} bytes", MAX_BYTES)
    return text


def _too_large(project: Path, plans: list[Plan], need: str, limit: int) -> ConfigError:
    message = f"these {len(plans)} pipelines need {need}, and a stack holds {limit:,}."
    return ConfigError.of(f"{message} Split them over two projects.", project / needs.CONFIG)


def _generate(plans: list[Plan], syncs: list[SyncFile], has_console: Condition) -> Json:
    runs_tasks = bool(sync.on_fargate(syncs)) or any(map(needs.action_tasks, plans))
    parts = (
        shared_parts()
        | monitoring_parts(plans, syncs, has_console)
        | health_parts(plans)
        | api.api_parts(plans, has_console)
        | sync.sync_parts(syncs, has_console)
        | fargate.cluster_parts().only_if(runs_tasks)
    )
    owners = dict.fromkeys(parts.resources, "the stack itself")
    problems: list[Problem] = []
    for plan in plans:
        own = PipelineResources(plan).parts()
        if taken := [name for name in own.resources if name in owners]:
            message = f"gives the logical id {taken[0]}, as does {owners[taken[0]]}. Rename one."
            problems.append(plan.file.document.problem(("name",), message))
        owners |= dict.fromkeys(own.resources, str(plan.file.path))
        parts |= own
    if problems:
        raise ConfigError(*problems)
    uses_cluster = any(plan.source.needs.topics and not plan.file.lambda_settings.cluster for plan in plans)
    polls = any(plan.source.needs.schedule for plan in plans)
    # Any other stack keeps these parameters, since its deployment may already pass them.
    if polls and not needs.uses_registry(plans, syncs):
        parts.resources = simplified(parts.resources, "HasSchemaRegistryUrl", "UsesGlue")
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Transform": "AWS::Serverless-2016-10-31",
        "Description": "Hubwire pipelines for DataHub",
        "Parameters": parameters(),
        "Rules": rules(
            uses_cluster=uses_cluster,
            checks_vpc=uses_cluster or polls or runs_tasks,
            runs_tasks=runs_tasks,
            offers_console=bool(has_console),
        ),
        "Conditions": conditions(),
        "Resources": parts.resources,
        "Outputs": parts.outputs,
    }


def _without_unused(template: Json) -> Json:
    """Drop unused conditions and parameters, so that `sam deploy --guided` does not ask for them."""
    conditions, parameters = template["Conditions"], template["Parameters"]
    mentions = _mentions({**template, "Parameters": None})
    # From the last, since a condition refers to earlier ones.
    for name in reversed(list(conditions)):
        own = _mentions({name: conditions[name]})
        if mentions[name] == own[name]:
            del conditions[name]
            mentions.subtract(own)
    template["Parameters"] = {name: value for name, value in parameters.items() if mentions[name]}
    return {section: content for section, content in template.items() if content}


def _mentions(value: Json) -> Counter[str]:
    """How often each name appears, as a whole text or as `${Name}`."""
    return Counter(_MENTION.findall(json.dumps(value)))


class _Dumper(SafeDumper):
    """Writes no aliases, which CloudFormation refuses, and keeps each short function call on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        is_call = len(mapping) == 1 and any(key == "Ref" or str(key).startswith("Fn::") for key in mapping)
        return super().represent_mapping(tag, mapping, is_call and len(json.dumps(mapping)) < 200)

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
