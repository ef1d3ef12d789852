"""hubwire validate: checks pipeline files and sync recipes offline."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import AsJson, Session, print_json, print_text
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import is_recipe, is_suite, misspelt_variables, pipeline_paths, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import ConfigError, Problem
from hubwire.jobs.sync.sources import check_syncs, is_isolated
from hubwire.ops.lint import warnings_of
from hubwire.pipeline.plan import plan_files


def validate(
    session: Session,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Files, or folders of them. Default: layers/config.")
    ] = None,
    allow_unset: Annotated[
        bool, typer.Option("--allow-unset", help="Accept variables that will be set only when deployed.")
    ] = False,
    install: Annotated[
        bool,
        typer.Option(
            "--install", help="Install each source that has its own environment, to check its settings."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check pipeline files and sync recipes. Nothing is sent, and only --install fetches anything.

    Example: hubwire validate layers/config/pipelines/pii.yaml
    """
    paths = paths or [session.environment.config_dir]
    variables = replace(session.wiring.variables, allow_unset=allow_unset)
    listed = [path for given in paths for path in [*pipeline_paths(given), *sync_paths(given)]]
    unique = {path.resolve(): path for path in listed}.values()
    recipes = list(filter(is_recipe, unique))
    others = [path for path in unique if path not in recipes and not is_suite(path)]
    plans, problems = plan_files(others, variables, needs_connections=True)
    syncs, sync_problems, warnings = check_syncs(recipes, variables, install=install)
    problems += sync_problems
    warnings += [warning for plan in plans for warning in warnings_of(plan)]
    if (environment := session.environment.name) and session.environment.config_dir.is_dir():
        warnings += misspelt_variables(session.environment.config_dir, environment)
    unchecked = (
        "its settings and the transformers' were not checked. `hubwire validate --install` checks them."
    )
    warnings += [
        file.document.problem(("source",), unchecked)
        for file in syncs
        if file.enabled and not install and is_isolated(file)
    ]
    if not unique:
        problems = [Problem(", ".join(map(str, paths)), None, "", "holds no .yaml or .yml file.")]
    faulty = {problem.file for problem in problems}
    files: list[PipelineFile | SyncFile] = [*(plan.file for plan in plans), *syncs]
    valid = [file for file in files if str(file.path) not in faulty]
    if as_json:
        pipelines = [{"file": str(file.path), "name": file.name, "enabled": file.enabled} for file in valid]
        findings = {
            "problems": list(map(Problem._asdict, problems)),
            "warnings": list(map(Problem._asdict, warnings)),
        }
        print_json({"valid": pipelines, **findings})
    else:
        session.warn(*warnings)
        for file in valid:
            print_text(f"{file.path}: {file.name} is valid{'' if file.enabled else ', and disabled'}.")
    if problems:
        raise ConfigError(*problems)
