from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import AsJson, print_json, printable, session_of
from hubwire.model.errors import ConfigError, Problem
from hubwire.pipeline.plan import plan_files


def validate(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Pipeline files, or folders of them. Default: layers/config.")
    ] = None,
    allow_unset: Annotated[
        bool, typer.Option("--allow-unset", help="Accept variables that will be set only when deployed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check pipeline files. Nothing is constructed, fetched or sent.

    Example: hubwire validate layers/config/pipelines/pii.yaml
    """
    session = session_of(context)
    paths = paths or [session.environment.config_dir]
    variables = replace(session.wiring.variables, allow_unset=allow_unset)
    plans, problems = plan_files(paths, variables, needs_connections=True)
    if not plans and not problems:
        problems = [Problem(", ".join(map(str, paths)), None, "", "holds no .yaml or .yml file.")]
    faulty = {problem.file for problem in problems}
    valid = [plan.file for plan in plans if str(plan.file.path) not in faulty]
    if as_json:
        pipelines = [{"file": str(file.path), "name": file.name, "enabled": file.enabled} for file in valid]
        print_json({"valid": pipelines, "problems": [asdict(problem) for problem in problems]})
    else:
        for file in valid:
            print(printable(f"{file.path}: {file.name} is valid{'' if file.enabled else ', and disabled'}."))
    if problems:
        raise ConfigError(*problems)
