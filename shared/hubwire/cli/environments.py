"""`--env`: chooses a command's variables, local stores, AWS account and stack."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import Session
from hubwire.config.environments import (
    DEFAULT,
    ENV_VARIABLE,
    checked_name,
    environment_names,
    environment_variables,
)
from hubwire.config.samconfig import SamConfig
from hubwire.core.errors import ConfigError

Env = Annotated[
    str | None,
    typer.Option(
        "--env",
        metavar="NAME",
        help=f"An environment, which has a variables.NAME.yaml. Or set {ENV_VARIABLE}.",
    ),
]
Local = Annotated[bool, typer.Option("--local", help="Use the local stores, not the environment's stack.")]
Changes = dict[str, str | None]
"""Environment variables to set. None unsets one."""

# boto3 would prefer these to AWS_PROFILE. For SAM, the profile wins.
_OTHER_CREDENTIALS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("AWS_DEFAULT_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
)


def choose_environment(context: typer.Context, env: str | None, *, local: bool) -> tuple[str | None, Changes]:
    """Return the stack to act on, and the process's variables for the environment."""
    session: Session = context.obj
    root = session.environment.config_dir
    name, stack = _chosen(context, env, local=local)
    known = environment_names(root) if stack else []
    if name is None and not known:
        return stack, {}
    if name is not None and checked_name(name) != DEFAULT and root.is_dir():
        _check_variables(session, root, name)
    config = SamConfig.load(Path())
    owners = [other for other in (*known, DEFAULT) if stack and config.stack_name(other) == stack]
    if name is None and owners and owners[0] != DEFAULT:
        name = owners[0]
        session.tell(f"{stack} is the stack of {name}, so this runs with --env {name}.")
        _check_variables(session, root, name)
    if name is None:
        return stack, {}
    if owners and name not in owners:
        raise config.error(f"{stack} is the stack of {owners[0]}, not of {name}. Leave out --stack or --env.")
    needs_stack = "stack" in context.params and not local
    if needs_stack and not (stack := stack or config.stack_name(name)):
        raise config.error(
            f"names no stack for {name}. Set stack_name in [{name}.global.parameters], or add --stack NAME, "
            "or --local for the local stores."
        )
    return stack, {ENV_VARIABLE: name, **_aws_variables(config, name)}


def _check_variables(session: Session, root: Path, name: str) -> None:
    """A shell that was set up for another environment would otherwise win unseen."""
    document = environment_variables(root, name)
    for variable, value in (document.data or {}).items():
        if session.environment.values.get(variable, value) != value:
            session.warn(
                document.problem((variable,), "your shell sets another value, which is used instead.")
            )


def _aws_variables(config: SamConfig, name: str) -> Changes:
    variables: Changes = {}
    if region := config.setting(name, "deploy", "region"):
        variables |= {"AWS_REGION": region, "AWS_DEFAULT_REGION": region}
    if profile := config.setting(name, "deploy", "profile"):
        variables |= {"AWS_PROFILE": profile, **dict.fromkeys(_OTHER_CREDENTIALS)}
    return variables


@contextmanager
def process_variables(variables: Changes) -> Iterator[None]:
    """Set these while the block runs. Plugins and child processes read them too."""

    def assign(values: Changes) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    assign(variables)
    try:
        yield
    finally:
        assign(before)


def _chosen(context: typer.Context, env: str | None, *, local: bool) -> tuple[str | None, str | None]:
    """The environment and the stack. An option that is typed wins over HUBWIRE_ENV and HUBWIRE_STACK."""
    stack = context.params.get("stack")
    source = context.get_parameter_source("stack")
    if source and source.name == "ENVIRONMENT" and (local or env is not None):
        stack = None
    if stack and local:
        raise ConfigError.of("Give --stack or --local, not both.")
    name = os.environ.get(ENV_VARIABLE) or None if env is None else env
    return name, stack
