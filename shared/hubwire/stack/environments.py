"""One template for each environment, because its values can shape the stack: sizes, topics, permissions."""

from pathlib import Path

from hubwire.config.environments import DEFAULT, ENV_VARIABLE, checked_name, environment_names
from hubwire.config.samconfig import SamConfig
from hubwire.core.errors import ConfigError
from hubwire.stack import overrides
from hubwire.stack.cfn import Json, ref

PARAMETER = "HubwireEnv"


def template_path(environment: str | None) -> Path:
    return Path(f"template.{environment}.yaml" if environment else "template.yaml")


def header(environment: str | None) -> str:
    origin = f"for the environment {environment}" if environment else "from layers/config"
    return f"# Written by `hubwire stack` {origin}. Make your own changes in {overrides.FILE_NAME}.\n"


def sam_sections(environment: str) -> str:
    """What samconfig.toml needs for an environment. SAM takes nothing from `default` for it."""
    return f"""\
[{environment}.global.parameters]
stack_name = "hubwire-{environment.replace("_", "-")}"

[{environment}.build.parameters]
template_file = "{template_path(environment)}"

[{environment}.deploy.parameters]
capabilities = "CAPABILITY_IAM"
confirm_changeset = true
resolve_s3 = true
parameter_overrides = ["{PARAMETER}={environment}"]
"""


def deployed_environments(project: Path, config: Path) -> list[str | None]:
    """Those that get a template: each that SAM knows, and None for template.yaml, unless that was deleted."""
    names = environment_names(config)
    sections = SamConfig.load(project).sections if names else {}
    named = [checked_name(name) for name in names if name in sections]
    return [*named] if named and not (project / template_path(None)).exists() else [None, *named]


def check_sam_config(project: Path, deployed: list[str | None], chosen: str | None) -> None:
    """Refuse what would give an environment another's template, stack or consumer groups."""
    for path in sorted(project.glob("template.*.yaml")):
        name = path.name.split(".")[1]
        if name not in deployed and path.read_bytes().startswith(header(name).strip().encode()):
            message = (
                f"{name} no longer has both its variables.{name}.yaml and its section in samconfig.toml."
            )
            raise ConfigError.of(f"{message} Restore them, or delete this template.", path)
    if not (chosen or any(deployed)):
        return
    sam = SamConfig.load(project)
    if chosen and chosen not in deployed:
        raise sam.error(f"has no section for {chosen}. Add this:\n\n{sam_sections(chosen)}")
    for name in filter(None, deployed):
        template = template_path(name)
        if _template_of(sam, name, "build") != template:
            raise sam.error(f'[{name}.build.parameters] needs template_file = "{template}".')
        if _template_of(sam, name, "deploy") == template:
            raise sam.error(
                f"{name} would be deployed unbuilt. Keep template_file to [{name}.build.parameters]."
            )
    owners: dict[str, str] = {}
    for name in (name or DEFAULT for name in deployed):
        if (stack := sam.stack_name(name)) and owners.setdefault(stack, name) != name:
            raise sam.error(
                f"{owners[stack]} and {name} have the same stack_name, {stack}, "
                "and so the same consumer groups. "
                + ("Rename one, or delete template.yaml." if owners[stack] == DEFAULT else "Rename one.")
            )


def _template_of(sam: SamConfig, environment: str, command: str) -> Path | None:
    name = sam.setting(environment, command, "template_file") or sam.setting(environment, command, "template")
    return Path(name) if name else None


def bind(template: Json, environment: str | None) -> Json:
    """Tie a template to its environment: CloudFormation then refuses to deploy it as another."""
    name = environment or DEFAULT
    parameter = {
        "Type": "String",
        # A named environment has no default, or its build could be deployed as a new default stack.
        **({} if environment else {"Default": DEFAULT}),
        "AllowedValues": [name],
        "Description": "The environment that this template was written for.",
        "ConstraintDescription": f"must be {name}. Give sam build and sam deploy the same --config-env",
    }
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        if "HUBWIRE_CONFIG_DIR" in (variables := properties.get("Environment", {}).get("Variables", {})):
            variables[ENV_VARIABLE] = ref(PARAMETER)
        for container in properties.get("ContainerDefinitions", []):
            # An executor's task gets none of the stack's variables, and reads no file of the project.
            if any(entry.get("Name") == "HUBWIRE_STACK" for entry in container["Environment"]):
                container["Environment"].append({"Name": ENV_VARIABLE, "Value": ref(PARAMETER)})
    return template | {
        "Parameters": {PARAMETER: parameter, **template["Parameters"]},
        "Outputs": {PARAMETER: {"Value": ref(PARAMETER)}, **template["Outputs"]},
    }
