"""Starts, watches and stops the stack's Fargate tasks."""

import json
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple, Self

from hubwire.clients.aws import Aws, AwsError
from hubwire.core.errors import ConfigError, PermanentError, TransientError
from hubwire.core.names import short_hash, slug
from hubwire.core.parallel import chunks

CONTAINER = "hubwire"
CLUSTER = "HUBWIRE_ECS_CLUSTER"
SUBNETS = "HUBWIRE_ECS_SUBNETS"
SECURITY_GROUP = "HUBWIRE_ECS_SECURITY_GROUP"
PUBLIC_IP = "HUBWIRE_ECS_PUBLIC_IP"
SECRET = "HUBWIRE_ECS_SECRET"
TASK_SECRET = "HUBWIRE_TASK_SECRET"
"""The variable in which a task finds what `Ecs.share_secret` was given."""
MAX_OVERRIDES = 8192
VISIBLE_WITHIN = 300
"""Seconds in which ECS may still deny knowing a task that it has just started."""
_MAX_DESCRIBED = 100
_BOOTSTRAP_FAILURES = {
    77: "The task could not fetch Hubwire's layers, or they were damaged. See its log.",
    78: "The task's image needs Python 3.12 as `python3`, with boto3.",
}
"""By the exit codes of task_bootstrap.py."""
_NETWORK_HINT = " Check the task's image, and that its subnets have a route to the registry and to AWS."


def sync_definition(sync: str) -> str:
    return _definition("sync", sync)


def action_definition(pipeline: str) -> str:
    return _definition("action", pipeline)


def _definition(kind: str, name: str) -> str:
    safe = slug(name)
    return f"{kind}_{safe.replace('.', '-')}-{short_hash(name)}" if "." in safe else f"{kind}_{safe}"


def family(stack: str, definition: str) -> str:
    """A stack's name has no underscore, so two stacks never share a family."""
    return f"{stack}_{definition}"


class NotPlacedError(TransientError):
    """ECS took the request and started nothing. It may repeat that answer, so retry with a new token."""


class Task(NamedTuple):
    arn: str
    status: str
    """ECS's `lastStatus`, or MISSING."""
    exit_code: int | None = None
    cause: str = ""
    """Why it ended, as a sentence. Empty while it runs, and after a clean exit."""

    @property
    def stopped(self) -> bool:
        return self.status in ("STOPPED", "DELETED")

    @property
    def missing(self) -> bool:
        """ECS forgets a task an hour after it stops, and may not show a new one for some minutes."""
        return self.status == "MISSING"


class Ecs:
    """Every method raises TransientError or PermanentError."""

    def __init__(self, aws: Aws, values: Mapping[str, str]) -> None:
        needed = (CLUSTER, SUBNETS, SECURITY_GROUP, "HUBWIRE_STACK")
        if missing := [name for name in needed if not values.get(name)]:
            raise ConfigError.of(f"{', '.join(missing)} not set, so no Fargate task can be started.")
        self._aws = aws
        self._cluster, subnets, group, self._stack = (values[name] for name in needed)
        self._secret = values.get(SECRET)
        self._network = {
            "subnets": re.findall(r"[^,\s]+", subnets),
            "securityGroups": [group],
            "assignPublicIp": values.get(PUBLIC_IP) or "DISABLED",
        }

    @classmethod
    def from_environment(cls, aws: Aws, values: Mapping[str, str]) -> Self | None:
        """None if there is no cluster, or under `sam local`, where the variables name nothing."""
        return cls(aws, values) if values.get(CLUSTER) and values.get("AWS_SAM_LOCAL") != "true" else None

    def run(self, definition: str, token: str, environment: Mapping[str, str]) -> str:
        """Start a task and return its ARN. The same token gives the same task, for up to a day.

        ECS forgets a token an hour after its task stops. After an error with `no_answer`, a task may have
        started. Anyone who may describe tasks can read `environment`, so it must hold no secret.
        """
        variables = [{"name": name, "value": value} for name, value in sorted(environment.items())]
        overrides = {"containerOverrides": [{"name": CONTAINER, "environment": variables}]}
        if (size := len(json.dumps(overrides))) > MAX_OVERRIDES:
            raise PermanentError(
                f"The task's overrides are {size:,} characters; ECS takes {MAX_OVERRIDES:,}."
            )
        try:
            reply = self._call(
                "run_task",
                # With no revision ECS takes the latest, so this holds while the stack is being updated.
                taskDefinition=family(self._stack, definition),
                clientToken=sha256(f"{definition} {token}".encode()).hexdigest(),
                launchType="FARGATE",
                networkConfiguration={"awsvpcConfiguration": self._network},
                overrides=overrides,
                startedBy="hubwire",
            )
        except AwsError as error:
            if error.code == "ConflictException" and (earlier := error.reply.get("resourceIds")):
                return str(earlier[0])
            failure = error.classified("The task could not start. ")
            failure.no_answer = error.http_status is None or error.http_status >= 500
            raise failure from None
        if not reply.get("tasks"):
            reasons = " ".join(failure.get("reason", "") for failure in reply.get("failures", []))
            raise NotPlacedError(f"The task could not start. ECS says: {reasons}")
        return str(reply["tasks"][0]["taskArn"])

    def describe(self, arns: Iterable[str]) -> dict[str, Task]:
        wanted = list(arns)
        cause = "The task has disappeared: ECS no longer knows it."
        tasks = {arn: Task(arn, "MISSING", cause=cause) for arn in wanted}
        for chunk in chunks(wanted, _MAX_DESCRIBED):
            try:
                reply = self._call("describe_tasks", tasks=chunk)
            except AwsError as error:
                raise error.classified() from None
            for failure in reply.get("failures", []):
                if failure.get("reason") != "MISSING":
                    raise TransientError(f"ECS cannot describe {failure.get('arn')}: {failure.get('reason')}")
            tasks |= {task["taskArn"]: _task(task) for task in reply["tasks"]}
        return tasks

    def stop(self, arn: str, reason: str) -> None:
        """Send the task SIGTERM, and SIGKILL two minutes later. A task that is gone needs neither."""
        try:
            self._call("stop_task", task=arn, reason=reason[:255])
        except AwsError as error:
            if not (error.code == "InvalidParameterException" and "not found" in str(error)):
                raise error.classified() from None

    def share_secret(self, value: str) -> None:
        """Give this text to the tasks that start from now on. ECS fetches it, not their role."""
        if not self._secret:
            raise PermanentError(f"{SECRET} is not set, so the task cannot be given its secrets.")
        try:
            current = self._aws.call("secretsmanager", "get_secret_value", SecretId=self._secret)
            # Each write is a version, and a secret holds only 100 that are less than a day old.
            if current.get("SecretString") != value:
                self._aws.call(
                    "secretsmanager", "put_secret_value", SecretId=self._secret, SecretString=value
                )
        except AwsError as error:
            raise error.classified() from None

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self._aws.call("ecs", operation, cluster=self._cluster, **parameters)


def _task(described: dict[str, Any]) -> Task:
    container = {entry["name"]: entry for entry in described.get("containers", [])}.get(CONTAINER, {})
    task = Task(described["taskArn"], described["lastStatus"], container.get("exitCode"))
    return task._replace(cause=_cause(described, container)) if task.stopped else task


def _cause(task: dict[str, Any], container: dict[str, Any]) -> str:
    exit_code, stop_code = container.get("exitCode"), task.get("stopCode")
    reasons = dict.fromkeys(filter(None, (task.get("stoppedReason"), container.get("reason"))))
    reason = ". ".join(text.rstrip(". ") for text in reasons) or "ECS gives no reason"
    if "OutOfMemory" in reason:
        return f"The task ran out of memory, at {task.get('memory')} MiB. Raise fargate.memory."
    if stop_code == "TaskFailedToStart":
        hint = _NETWORK_HINT if re.search("CannotPull|ResourceInitialization", reason) else ""
        return f"The task could not start: {reason}.{hint}"
    if stop_code != "EssentialContainerExited" or exit_code is None:
        return f"The task was stopped: {reason}."
    if exit_code == 137:
        # The kernel may kill a child process, and then ECS does not name the cause.
        return "The task was killed (exit code 137), most often for lack of memory. Raise fargate.memory."
    unexplained = f"The task ended with exit code {exit_code}. See its log." if exit_code else ""
    return _BOOTSTRAP_FAILURES.get(exit_code, unexplained)
