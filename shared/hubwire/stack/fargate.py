"""The Fargate tasks that a function starts: their definitions, roles and logs, and their cluster."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hubwire.clients import ecs, task_bootstrap
from hubwire.config.fargate import FargateSettings
from hubwire.stack.cfn import NOTHING, Json, Parts, allow, arn, attribute, ref, resource, sub, when
from hubwire.stack.shared import log_group, own_secret, role, write_logs

IMAGE = "public.ecr.aws/lambda/python:3.12"
"""Lambda's own image, for which the runtime layer is built."""
CLUSTER = "TaskCluster"
_STOP_TIMEOUT = 120
_PRIVATE_IMAGE = re.compile(r"(\d{12})\.dkr\.ecr(?:-fips)?\.([\w-]+)\.amazonaws\.com(?:\.cn)?/([^:@]+)")


class TaskDefinition(NamedTuple):
    logical_id: str
    name: str
    """What the function calls it in `Ecs.run`."""
    module: str
    settings: FargateSettings


@dataclass(frozen=True)
class Tasks:
    """The tasks of `<prefix>Function`, which share a role. With no definition, they add nothing."""

    prefix: str
    definitions: list[TaskDefinition]
    layers: tuple[str, ...] = ("RuntimeLayer",)
    variables: Json = field(default_factory=dict)
    statements: list[Any] = field(default_factory=list)
    """What the tasks may do, beyond fetching their layers."""
    has_secret: bool = False
    """Whether the function hands them a secret, with `Ecs.share_secret`."""

    def parts(self) -> Parts:
        if not self.definitions:
            return Parts()
        layers = list(map(ref, self.layers))
        name = f"/hubwire/${{AWS::StackName}}/{self._id('Layers')}"
        bootstrap = [
            allow("ssm:GetParameter", sub(arn("ssm", f"parameter{name}"))),
            allow("lambda:GetLayerVersion", layers),
        ]
        current_layers = {
            "Name": sub(name),
            "Description": "The layers that Hubwire's tasks fetch when they start.",
            "Type": "String",
            "Value": {"Fn::Join": [",", layers]},
        }
        resources = {
            self._id("Logs"): log_group(),
            self._id("Layers"): resource("AWS::SSM::Parameter", current_layers),
            **({self._id("Secret"): own_secret()} if self.has_secret else {}),
            self._id("Role"): role([*bootstrap, *self.statements], "ecs-tasks"),
            self._id("ExecutionRole"): role(list(self._execution_statements()), "ecs-tasks"),
            **{definition.logical_id: self._definition(definition) for definition in self.definitions},
        }
        return Parts(resources).with_outputs(self._id("Role"), self._id("Logs"))

    def function_variables(self) -> Json:
        if not self.definitions:
            return {}
        return {
            ecs.CLUSTER: ref(CLUSTER),
            ecs.SUBNETS: when("HasTaskSubnets", ref("TaskSubnets"), sub("${Subnet1},${Subnet2},${Subnet3}")),
            ecs.SECURITY_GROUP: when("HasTaskSecurityGroup", ref("TaskSecurityGroup"), ref("SecurityGroup")),
            ecs.PUBLIC_IP: ref("TaskPublicIp"),
            ecs.SECRET: ref(self._id("Secret")) if self.has_secret else NOTHING,
        }

    def function_statements(self) -> list[Any]:
        if not self.definitions:
            return []
        in_cluster = {"ArnEquals": {"ecs:cluster": attribute(CLUSTER)}}
        families = [sub(arn("ecs", f"task-definition/{_family(entry)}:*")) for entry in self.definitions]
        roles = [attribute(self._id(name)) for name in ("Role", "ExecutionRole")]
        secret = ["secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"]
        return [
            allow("ecs:RunTask", families, in_cluster),
            allow(
                "iam:PassRole", roles, {"StringEquals": {"iam:PassedToService": "ecs-tasks.amazonaws.com"}}
            ),
            allow(["ecs:DescribeTasks", "ecs:StopTask"], sub(arn("ecs", f"task/${{{CLUSTER}}}/*"))),
            allow(secret, ref(self._id("Secret"))) if self.has_secret else NOTHING,
        ]

    def _id(self, name: str) -> str:
        return f"{self.prefix}Task{name}"

    def _execution_statements(self) -> Iterator[Json]:
        """ECS itself uses this role, to start a task. The task cannot."""
        yield write_logs(self._id("Logs"))
        if self.has_secret:
            yield allow("secretsmanager:GetSecretValue", ref(self._id("Secret")))
        images = (_PRIVATE_IMAGE.match(definition.settings.image or "") for definition in self.definitions)
        repositories = [
            sub(f"arn:${{AWS::Partition}}:ecr:{region}:{account}:repository/{name}")
            for account, region, name in dict.fromkeys(image.groups() for image in images if image)
        ]
        if repositories:
            pull = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
            yield allow(pull, repositories)
            yield allow("ecr:GetAuthorizationToken", "*")

    def _definition(self, definition: TaskDefinition) -> Json:
        settings = definition.settings
        cpu, memory = settings.size
        logs = {
            "awslogs-group": ref(self._id("Logs")),
            "awslogs-region": ref("AWS::Region"),
            "awslogs-stream-prefix": definition.name,
        }
        variables = {"HUBWIRE_TASK": "1", **self.variables}
        secrets = [{"Name": ecs.TASK_SECRET, "ValueFrom": ref(self._id("Secret"))}]
        container = {
            "Name": ecs.CONTAINER,
            "Image": settings.image or IMAGE,
            "EntryPoint": ["python3", "-c", inspect.getsource(task_bootstrap)],
            "Command": [ref(self._id("Layers")), definition.module],
            "Environment": [_variable(name, value) for name, value in variables.items()],
            "Secrets": secrets if self.has_secret else NOTHING,
            # As process 1, Python would ignore SIGTERM until it has a handler, and would reap no orphans.
            "LinuxParameters": {"InitProcessEnabled": True},
            "StopTimeout": _STOP_TIMEOUT,
            "LogConfiguration": {"LogDriver": "awslogs", "Options": logs},
        }
        properties = {
            "Family": sub(_family(definition)),
            "RequiresCompatibilities": ["FARGATE"],
            "NetworkMode": "awsvpc",
            "RuntimePlatform": {"CpuArchitecture": "X86_64", "OperatingSystemFamily": "LINUX"},
            "Cpu": str(cpu),
            "Memory": str(memory),
            "EphemeralStorage": {"SizeInGiB": settings.storage} if settings.storage else NOTHING,
            "TaskRoleArn": attribute(self._id("Role")),
            "ExecutionRoleArn": attribute(self._id("ExecutionRole")),
            "ContainerDefinitions": [container],
        }
        return resource("AWS::ECS::TaskDefinition", properties)


def cluster_parts() -> Parts:
    """A cluster costs nothing while no task runs."""
    return Parts({CLUSTER: resource("AWS::ECS::Cluster", {})}).with_outputs(CLUSTER)


def _family(definition: TaskDefinition) -> str:
    return ecs.family("${AWS::StackName}", definition.name)


def _variable(name: str, value: Any) -> Any:
    match value:
        case {"Fn::If": [condition, then, otherwise]} if otherwise == NOTHING:
            return when(condition, {"Name": name, "Value": then})
    return {"Name": name, "Value": value}
