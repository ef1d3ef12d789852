"""The settings of the `executor` action, and the part of them that a task is given."""

from typing import Annotated, Any

from pydantic import Field

from hubwire.clients.environments import SDK_VERSION
from hubwire.config.datahub import DataHubSettings
from hubwire.config.fargate import FargateSettings
from hubwire.config.packages import Requirements
from hubwire.core.settings import Duration, SecureUrl, StrictModel
from hubwire.plugins.privileges import EntityWrite

TASK_MODULE = "hubwire.integrations.executor.task"
REQUEST_VARIABLE = "HUBWIRE_EXECUTION_REQUEST"
TLS_FILES = ("ca_certificate_path", "client_certificate_path", "client_key_path")


class TaskType(StrictModel):
    name: str = Field(description="The `task` of the requests that it runs, such as RUN_INGEST.")
    type: str = Field(description="The dotted path of its class.")
    configs: dict[str, Any] = Field({}, description="That class's settings.")


class DeploySettings(StrictModel):
    fargate: FargateSettings = Field(default_factory=FargateSettings, description="The size of each task.")

    @property
    def task(self) -> tuple[str, FargateSettings]:
        return TASK_MODULE, self.fargate

    def datahub_writes(self) -> list[EntityWrite]:
        return [EntityWrite("dataHubExecutionRequest")]


class ExecutorSettings(DeploySettings):
    executor_id: str = Field("default", description="Only the requests for this executor are run.")
    task_configs: list[TaskType] = Field(
        [], description="As in the daemon. By default, DataHub's own ingestion and connection test."
    )
    max_tasks: int = Field(4, ge=1, le=100, description="How many requests run at once. The others wait.")
    max_duration: Duration = Field(
        "24h", gt=0, validate_default=True, description="A request that runs longer is aborted."
    )
    environment: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str] = Field(
        {}, description="Variables for each task. Every recipe can read them, as `${NAME}`."
    )
    packages: Requirements = Field(
        [f"acryl-datahub=={SDK_VERSION}"],
        min_length=1,
        description="The executor's own environment. A recipe whose CLI version is `native` runs in it too.",
    )
    package_index: SecureUrl | None = Field(None, description="A package index to use in place of PyPI.")


class TaskSettings(StrictModel):
    """All that a task learns of the pipeline. It travels as a secret, since it holds credentials."""

    version: int = 1
    executor_id: str
    task_configs: list[TaskType]
    environment: dict[str, str]
    packages: list[str]
    package_index: str | None = None
    datahub: DataHubSettings
    files: dict[str, str]
    """The content of each of `TLS_FILES` that is set: the task cannot read the config folder."""
