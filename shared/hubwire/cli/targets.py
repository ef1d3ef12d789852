"""The pipelines that an operator's command acts on: a stack's, or this machine's."""

from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import Session
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, pipeline_paths
from hubwire.handlers.operating import Target, targets_in_stack
from hubwire.model.errors import ConfigError
from hubwire.model.names import suggest
from hubwire.stores.local import Database

StackName = Annotated[
    str | None,
    typer.Option("--stack", envvar="HUBWIRE_STACK", help="A deployed stack. Without it, the local stores."),
]
Region = Annotated[str | None, typer.Option(help="The stack's region. Default: that of your AWS profile.")]


def find_targets(
    session: Session, stack: str | None, region: str | None, pipeline: str | None
) -> list[Target]:
    """All of them, or the one that is named."""
    if pipeline and Path(pipeline).is_file():
        pipeline = session.pipeline_file(pipeline).name
        if not stack:
            return [_here(session, pipeline)]
    targets = targets_in_stack(session.clock, stack, region) if stack else _all_here(session, pipeline)
    if pipeline is None:
        return targets
    if named := [target for target in targets if target.name == pipeline]:
        return named
    where = f"The stack {stack}" if stack else f"The local store {session.environment.home}"
    raise ConfigError.of(
        f"{where} has no pipeline {pipeline}. {suggest(pipeline, [one.name for one in targets])}"
    )


def _all_here(session: Session, pipeline: str | None) -> list[Target]:
    environment = session.environment
    if environment.aws_stores:
        # Those queues are one pipeline's, and only the environment or the call can say whose.
        if name := environment.get("HUBWIRE_PIPELINE") or pipeline:
            return [_here(session, name)]
        raise ConfigError.of(
            "The environment names stores in AWS. Set HUBWIRE_PIPELINE to say whose they are."
        )
    names = Database(environment.home, session.clock).pipelines()
    paths = pipeline_paths(environment.config_dir) if environment.config_dir.is_dir() else []
    files, problems = load_all(PipelineFile, paths, session.wiring.variables)
    names |= {file.name for file in files}
    for problem in problems:
        session.tell(str(problem))
    return [_here(session, name) for name in sorted(names)]


def _here(session: Session, name: str) -> Target:
    return Target(name, session.wiring.stores(name))
