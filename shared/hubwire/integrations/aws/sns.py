"""The `sns` action."""

from typing import ClassVar

from pydantic import Field

from hubwire.core.event import Event
from hubwire.core.settings import StrictModel
from hubwire.integrations.aws.settings import AwsSettings, queue_message
from hubwire.plugins.contract import Permission
from hubwire.plugins.services import PluginServices


class SnsAction:
    """Publish each envelope to an SNS topic."""

    rate = 50
    send_once = True

    class DeployConfig(StrictModel):
        topic_arn: str = Field(
            pattern=r"^arn:[\w-]+:sns:[\w-]+:\d{12}:[\w.-]+$", description="Standard or FIFO."
        )

        def permissions(self) -> list[Permission]:
            return [Permission("sns:Publish", self.topic_arn)]

    class Config(DeployConfig, AwsSettings):
        sends_envelope: ClassVar = True

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._arn = config.topic_arn
        self._aws = services.aws(config.region or config.topic_arn.split(":")[3], config.endpoint_url)

    def act(self, event: Event) -> None:
        body, others = queue_message(event, fifo=self._arn.endswith(".fifo"))
        self._aws.call("sns", "publish", TopicArn=self._arn, Message=body, **others)
