"""The `sqs` action."""

from typing import ClassVar

from pydantic import Field

from hubwire.core.event import Event
from hubwire.core.settings import StrictModel
from hubwire.integrations.aws.settings import AwsSettings, queue_message
from hubwire.plugins.contract import Permission
from hubwire.plugins.services import PluginServices


class SqsAction:
    """Send each envelope to an SQS queue."""

    rate = 50
    send_once = True

    class DeployConfig(StrictModel):
        queue_url: str = Field(pattern=r"^https?://[^/]+/\d{12}/[\w.-]+$", description="Standard or FIFO.")
        region: str | None = None

        @property
        def queue_region(self) -> str | None:
            host = self.queue_url.split("/")[2].split(".")
            return self.region or (host[1] if host[0] == "sqs" else None)

        def permissions(self) -> list[Permission]:
            account, name = self.queue_url.split("/")[3:]
            region = self.queue_region or "${AWS::Region}"
            return [Permission("sqs:SendMessage", f"arn:${{AWS::Partition}}:sqs:{region}:{account}:{name}")]

    class Config(DeployConfig, AwsSettings):
        sends_envelope: ClassVar = True

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._url = config.queue_url
        self._aws = services.aws(config.queue_region, config.endpoint_url)

    def act(self, event: Event) -> None:
        body, others = queue_message(event, fifo=self._url.endswith(".fifo"))
        self._aws.call("sqs", "send_message", QueueUrl=self._url, MessageBody=body, **others)
