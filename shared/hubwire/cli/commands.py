"""Builds Typer's groups of commands, and lets commands share a set of options."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import typer

from hubwire.cli.environments import Env, Local, choose_environment, process_variables

Command = Callable[..., None]


def group(description: str, *commands: Command) -> typer.Typer:
    """Each command is named after its function, without a trailing underscore."""
    # Typer's tracebacks can show local variables, and those hold secrets.
    app = typer.Typer(
        help=description, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for command in commands:
        app.command(command.__name__.rstrip("_").replace("_", "-"))(with_environment(command))
    app.callback()(with_environment(lambda: None))
    return app


def with_environment(command: Command) -> Command:
    """Add `--env` to a command or to a group's callback, and `--local` if it has `--stack`.

    A command that declares `env` itself is given the name, which need not exist yet. One that declares
    `session` is given the process's Session.
    """
    command = _with_shared_options(command)
    own = inspect.signature(command).parameters

    @wraps(command)
    def call(env: str | None, local: bool = False, **given: Any) -> None:
        context = given["context"] if "context" in own else given.pop("context")
        # `meta` is shared by a group and its command, so these options may stand on either side of its name.
        earlier = context.meta.get("env")
        if None not in (env, earlier) and env != earlier:
            raise typer.BadParameter(f"it is both {earlier} and {env}.", param_hint="--env")
        env = context.meta["env"] = earlier if env is None else env
        local = context.meta["local"] = local or context.meta.get("local", False)
        if "session" in own:
            given["session"] = context.obj
        if "env" in own:
            given["env"] = env
        if context.invoked_subcommand or "env" in own:
            command(**given)
            return
        stack, variables = choose_environment(context, env, local=local)
        if "stack" in own:
            given["stack"] = stack
        with process_variables(variables):
            command(**given)

    added = [
        *([] if "context" in own else [_option("context", typer.Context, inspect.Parameter.empty)]),
        *([] if "env" in own else [_option("env", Env, None)]),
        *([_option("local", Local, False)] if "stack" in own else []),
    ]
    return _with_signature(call, [*(own[name] for name in own if name != "session"), *added])


def _option(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _with_shared_options(command: Command) -> Command:
    """Show Typer the fields of each dataclass parameter in its place, and give the command the dataclass."""
    own = inspect.signature(command).parameters
    shared = {
        name: inspect.signature(own[name].annotation).parameters
        for name in own
        if is_dataclass(own[name].annotation)
    }
    options = [
        option for name in own for option in (shared[name].values() if name in shared else [own[name]])
    ]

    @wraps(command)
    def call(**given: Any) -> None:
        for name, fields in shared.items():
            given[name] = own[name].annotation(**{field: given.pop(field) for field in fields})
        command(**given)

    return _with_signature(call, options)


def _with_signature(call: Command, options: list[inspect.Parameter]) -> Command:
    signature = inspect.Signature([option.replace(kind=option.KEYWORD_ONLY) for option in options])
    vars(call)["__signature__"] = signature
    call.__annotations__ = {option.name: option.annotation for option in options}
    return call
