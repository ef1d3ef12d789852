"""The one function, queue and schedule that all syncs share."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from hubwire.config.sync_file import SOURCE, SyncFile
from hubwire.model.errors import Problem
from hubwire.model.names import slug
from hubwire.stack import needs
from hubwire.stack.cfn import NOTHING, Json, Parts, allow, attribute, ref, resource, sub, when
from hubwire.stack.cluster import NETWORK_ACTIONS, stack_access
from hubwire.stack.shared import function, log_group, own_secret, queue, role
from hubwire.sync.run import GRACE
from hubwire.sync.sources import BUILT_IN
from hubwire.sync.state import BLOB_PREFIX, KEY_PREFIX

MAX_OWN_SECRETS = 20
"""Their names go into the function's environment, which holds 4 KB."""


def obstacles(files: list[SyncFile], project: Path) -> Iterator[Problem]:
    has_sdk = re.search(r"^\s*acryl-datahub", needs.extra_packages(project), re.MULTILINE)
    for file in files:
        if file.enabled and file.source_type not in BUILT_IN and not has_sdk:
            package = f"acryl-datahub[{file.source_type}]"
            message = f"the layer lacks this source. Add {package} to {needs.EXTRA_REQUIREMENTS}."
            yield file.document.problem(("source", "type"), message)
    first: dict[str, SyncFile] = {}
    for file in files:
        if (other := first.setdefault(needs.logical_name(file), file)).name != file.name:
            yield file.document.problem(("name",), f"gives the same logical ids as {other.path}. Rename one.")
    for file in list(filter(_has_secret, files))[MAX_OWN_SECRETS:]:
        message = (
            f"only {MAX_OWN_SECRETS} syncs can have a secret of their own. Use ${{aws:secret:ID#key}} here."
        )
        yield file.document.problem((), message)


def sync_parts(files: list[SyncFile]) -> Parts:
    timeout = int(max(file.schedule.limits.duration for file in files)) + GRACE
    secrets = {
        slug(file.name): f"{needs.logical_name(file)}SyncSecret" for file in files if _has_secret(file)
    }
    variables = {
        "HUBWIRE_SYNC_QUEUE_URL": ref("SyncQueue"),
        "HUBWIRE_SYNC_SECRETS": sub(json.dumps({name: f"${{{secret}}}" for name, secret in secrets.items()})),
    }
    memory = max(file.schedule.lambda_.memory for file in files)
    mapping = {"FunctionName": ref("SyncFunction"), "EventSourceArn": attribute("SyncQueue"), "BatchSize": 1}
    resources = {
        # A message only wakes a worker, and the dispatcher replaces one that is lost, so none need be kept.
        "SyncQueue": queue({"VisibilityTimeout": 6 * timeout, "MessageRetentionPeriod": 3600}),
        **{secret: own_secret() for secret in secrets.values()},
        "SyncLogs": log_group(),
        "SyncRole": _role(files, list(secrets.values())),
        "SyncFunction": function("Sync", "sync", memory, timeout, stack_access().vpc_config(), variables),
        "SyncMapping": resource("AWS::Lambda::EventSourceMapping", mapping),
        "SyncScheduleRole": role([allow("lambda:InvokeFunction", attribute("SyncFunction"))], "scheduler"),
        "SyncSchedule": _schedule(),
    }
    return Parts(resources, {name: {"Value": ref(name)} for name in ("SyncQueue", *secrets.values())})


def _role(files: list[SyncFile], secrets: list[str]) -> Json:
    own_keys = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [f"{KEY_PREFIX}*"]}}
    named = {one: None for file in files for one in needs.secret_permissions(_texts(file))}
    messages = [
        f"sqs:{name}" for name in ("DeleteMessage", "GetQueueAttributes", "ReceiveMessage", "SendMessage")
    ]
    return role(
        [
            allow(["logs:CreateLogStream", "logs:PutLogEvents"], attribute("SyncLogs")),
            allow(messages, attribute("SyncQueue")),
            allow(["dynamodb:GetItem", "dynamodb:PutItem"], attribute("StateTable"), own_keys),
            allow(["s3:GetObject", "s3:PutObject"], sub(f"${{Bucket.Arn}}/{BLOB_PREFIX}/*")),
            # Without this, S3 answers "access denied" for a first run's missing object.
            allow("s3:ListBucket", attribute("Bucket")),
            allow("secretsmanager:GetSecretValue", list(map(ref, secrets))) if secrets else NOTHING,
            when("HasSecretsKmsKeyArn", allow("kms:Decrypt", ref("SecretsKmsKeyArn"))),
            when("HasSecurityGroup", allow(NETWORK_ACTIONS, "*")),
            *(allow(needed.action, sub(needed.resource)) for needed in named),
        ]
    )


def _schedule() -> Json:
    target = {
        "Arn": attribute("SyncFunction"),
        "RoleArn": attribute("SyncScheduleRole"),
        "Input": json.dumps({"source": "aws.scheduler"}),
        "RetryPolicy": {"MaximumRetryAttempts": 0},
    }
    properties = {
        "ScheduleExpression": "rate(1 minute)",
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": target,
    }
    return resource("AWS::Scheduler::Schedule", properties)


def _texts(file: SyncFile) -> list[str]:
    return needs.texts_at(file, [SOURCE, ("transformers",), file.destination])


def _has_secret(file: SyncFile) -> bool:
    return needs.has_own_secret(file, _texts(file))
