"""The options that commands share, and what they select: a stack's pipelines, or this machine's."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer

from hubwire.cli.session import AsJson, Session, print_json, print_text
from hubwire.clients.aws import Aws
from hubwire.clients.secrets import AwsSecrets
from hubwire.core.errors import ConfigError
from hubwire.core.names import suggest
from hubwire.handlers.operating import describe_stack, targets_here, targets_in_stack
from hubwire.ops.deployment import Deployment
from hubwire.ops.status import OperatedPipeline
from hubwire.stack.needs import STACK_VARIABLES

PipelinePath = Annotated[str, typer.Argument(help="A pipeline's file, or its name in layers/config.")]
PipelineName = Annotated[str, typer.Argument(help="A pipeline's name, or its file.")]
PipelineOrAll = Annotated[str | None, typer.Argument(help="A pipeline's name, or its file. Default: all.")]
ActionName = Annotated[str | None, typer.Option(metavar="NAME", help="Only this entry of `actions:`.")]
Apply = Annotated[bool, typer.Option("--apply", help="Write the changes. Without it, they are only printed.")]
StackName = Annotated[
    str | None,
    typer.Option("--stack", envvar="HUBWIRE_STACK", help="A deployed stack. Without it, the local stores."),
]
Region = Annotated[str | None, typer.Option(help="The stack's region. Default: that of your AWS profile.")]


@dataclass(frozen=True)
class StackOptions:
    """The options that say where a command acts."""

    session: Session
    stack: StackName = None
    region: Region = None

    @cached_property
    def aws(self) -> Aws:
        return Aws(region=self.region)

    @cached_property
    def outputs(self) -> dict[str, str]:
        """The stack's outputs. Without a stack there are none."""
        return describe_stack(self.aws, self.stack)[1] if self.stack else {}

    def targets(self, pipeline: str | None) -> list[OperatedPipeline]:
        """Return the named pipeline, or all pipelines if none is named."""
        session, stack = self.session, self.stack
        if pipeline and Path(pipeline).is_file():
            pipeline = session.pipeline_file(pipeline).name
            if not stack:
                return [OperatedPipeline(pipeline, session.wiring.stores(pipeline), clock=session.clock)]
        if stack:
            targets = targets_in_stack(session.clock, stack, self.region)
        else:
            targets = targets_here(session.wiring, pipeline)
        if pipeline is None:
            return targets
        if named := [target for target in targets if target.name == pipeline]:
            return named
        where = f"The stack {stack}" if stack else f"The local store {session.environment.home}"
        hint = suggest(pipeline, [target.name for target in targets])
        raise ConfigError.of(f"{where} has no pipeline {pipeline}. {hint}")

    def deployment(self) -> Deployment | None:
        if not self.stack:
            return None
        parameters, outputs = describe_stack(self.aws, self.stack)
        targets = {target.name: target for target in self.targets(None)}
        secrets = AwsSecrets(self.aws, self.session.clock)
        return Deployment(self.aws, secrets, parameters, outputs, targets, STACK_VARIABLES)


@dataclass(frozen=True)
class CommonOptions(StackOptions):
    """The options of a command that also offers its result as JSON."""

    as_json: AsJson = False

    def report(self, result: Any, text: str) -> None:
        """Print the result as JSON if that was asked for, or else the text."""
        if self.as_json:
            print_json(result)
        else:
            print_text(text)

    def conclude(self, name: str, done: str) -> None:
        self.report({done: name}, f"{name} is {done}.")
