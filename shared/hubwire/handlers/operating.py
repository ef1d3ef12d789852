"""A deployed stack's pipelines, found through its outputs."""

from dataclasses import dataclass

from hubwire.clients.aws import Aws, AwsError
from hubwire.clients.mappings import Function
from hubwire.model import jsonio
from hubwire.model.deadline import Clock
from hubwire.model.errors import ConfigError
from hubwire.model.names import OUTPUT_SUFFIX
from hubwire.pipeline.control import Control
from hubwire.pipeline.letters import DeadLetters
from hubwire.stores.aws import S3Blobs, aws_stores
from hubwire.stores.backstop import Backstop
from hubwire.stores.base import Stores
from hubwire.stores.mailbox import Mailbox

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


def targets_in_stack(clock: Clock, stack: str, region: str | None) -> list[Target]:
    aws = Aws(region=region)
    outputs = stack_outputs(aws, stack)
    patient = Aws(region=region, read_timeout=_LONGEST_INVOCATION)
    found = [jsonio.loads(value) for key, value in outputs.items() if key.endswith(OUTPUT_SUFFIX)]
    return [
        Target(
            one["name"],
            aws_stores(
                aws,
                clock,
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
