"""hubwire test: runs the test cases of pipelines."""
# ruff: noqa: PT028 - a command whose name begins with "test" is not a pytest test

from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import AsJson, Session, format_explanation, print_json, print_text
from hubwire.config.project import suite_paths
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.plurals import count


def test(
    session: Session,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Files of cases, or folders. Default: layers/config.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the cases in each pipeline's NAME.test.yaml, offline.

    Example: hubwire test layers/config/pipelines/pii.test.yaml
    """
    from hubwire.testing.cases.running import CaseResult, run_suite

    environment = session.environment
    paths = paths or [environment.config_dir]
    suites = [suite for path in paths for suite in suite_paths(path)]
    if not suites:
        raise ConfigError.of("holds no NAME.test.yaml file.", ", ".join(map(str, paths)))
    results: list[CaseResult] = []
    problems: list[Problem] = []
    for path in suites:
        try:
            results += run_suite(path, environment.name)
        except ConfigError as error:
            problems += error.problems
    failed = sum(bool(result.problems) for result in results)
    if as_json:
        print_json(
            [
                {
                    "file": case.file,
                    "name": case.name,
                    "problems": [problem._asdict() for problem in case.problems],
                }
                for case in results
            ]
        )
    else:
        for result in results:
            details = [*map(str, result.problems), *map(format_explanation, result.explanations)]
            lines = "".join(f"\n    {line}" for detail in details for line in detail.splitlines())
            title = f"{result.file}: {result.name}"
            print_text(f"FAILED {title}{lines}" if result.problems else f"ok     {title}")
        print(f"{count(len(results), 'case')}, {failed:,} failed.")
    if problems:
        raise ConfigError(*problems)
    if failed:
        raise typer.Exit(1)
