"""The pipelines that an operator's command acts on: a stack's, or this machine's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import Session
from hubwire.clients.aws import Aws, AwsError
from hubwire.clients.mappings import Function
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, pipeline_paths
from hubwire.model import jsonio
from hubwire.model.errors import ConfigError
from hubwire.model.names import suggest
from hubwire.pipeline.control import Control
from hubwire.pipeline.letters import DeadLetters
from hubwire.stack.pipeline import OUTPUT_SUFFIX
from hubwire.stores.aws import S3Blobs, aws_stores
from hubwire.stores.backstop import Backstop
from hubwire.stores.base import Stores
from hubwire.stores.local import Database
from hubwire.stores.mailbox import Mailbox

StackName = Annotated[
    str | None,
    typer.Option("--stack", envvar="HUBWIRE_STACK", help="A deployed stack. Without it, the local stores."),
]
Region = Annotated[str | None, typer.Option(help="The stack's region. Default: that of your AWS profile.")]

_LONGEST_INVOCATION = 900


@dataclass(frozen=True)
class Target:
    name: str
    stores: Stores
    function: Function | None = None
    backstop: Backstop | None = None
    enabled: bool = True

    @property
    def control(self) -> Control:
        return Control(self.stores.state, self.name)

    @property
    def dead_letters(self) -> DeadLetters:
        return DeadLetters(Mailbox(self.name, self.stores), self.backstop)


def find_targets(
    session: Session, stack: str | None, region: str | None, pipeline: str | None
) -> list[Target]:
    """All of them, or the one that is named."""
    if pipeline and Path(pipeline).is_file():
        pipeline = session.pipeline_file(pipeline).name
        if not stack:
            return [_here(session, pipeline)]
    targets = _in_stack(session, stack, region) if stack else _all_here(session, pipeline)
    if pipeline is None:
        return targets
    if named := [target for target in targets if target.name == pipeline]:
        return named
    where = f"The stack {stack}" if stack else f"The local store {session.environment.home}"
    raise ConfigError.of(
        f"{where} has no pipeline {pipeline}. {suggest(pipeline, [one.name for one in targets])}"
    )


def stack_outputs(aws: Aws, stack: str) -> dict[str, str]:
    try:
        described = aws.call("cloudformation", "describe_stacks", StackName=stack)["Stacks"][0]
    except AwsError as error:
        if error.code == "ValidationError":
            raise ConfigError.of(f"There is no stack {stack} in this account and region.") from None
        raise
    outputs = {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", [])}
    if "BackstopBucket" not in outputs:
        raise ConfigError.of(f"{stack} is not a Hubwire stack, or has not finished deploying.")
    return outputs


def _in_stack(session: Session, stack: str, region: str | None) -> list[Target]:
    aws = Aws(region=region)
    outputs = stack_outputs(aws, stack)
    patient = Aws(region=region, read_timeout=_LONGEST_INVOCATION)
    found = [jsonio.loads(value) for key, value in outputs.items() if key.endswith(OUTPUT_SUFFIX)]
    return [
        Target(
            one["name"],
            aws_stores(
                aws,
                session.clock,
                table=outputs["StateTable"],
                bucket=outputs["Bucket"],
                retry_url=one["retry_url"],
                dead_url=one["dead_url"],
            ),
            Function(patient, one["function"]),
            Backstop(S3Blobs(aws, outputs["BackstopBucket"]), one["function"]),
            one["enabled"],
        )
        for one in sorted(found, key=lambda one: one["name"])
    ]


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
