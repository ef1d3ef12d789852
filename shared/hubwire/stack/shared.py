"""The resources that everything shares, and builders for those that pipelines and syncs both have."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hubwire.plugins.contract import Permission
from hubwire.stack.cfn import Json, Parts, allow, arn, attribute, policy, ref, resource, sub, when
from hubwire.stack.needs import STACK_VARIABLES
from hubwire.stores.failures import LARGE_RECORDS

RUNTIME = "python3.12"
ARCHITECTURE = "x86_64"
_TICK = json.dumps({"source": "aws.scheduler"})
CONSUME = [
    f"sqs:{name}"
    for name in ("ChangeMessageVisibility", "DeleteMessage", "GetQueueAttributes", "ReceiveMessage")
]


def shared_parts() -> Parts:
    # A message lasts 14 days in each of two queues; the archive has its own copy of a large record.
    expire_records = {
        "Id": "large-records",
        "Status": "Enabled",
        "Prefix": f"{LARGE_RECORDS}/",
        "ExpirationInDays": 30,
    }
    resources = {
        "RuntimeLayer": _layer(
            "layers/runtime",
            "Hubwire and its dependencies",
            Metadata={"BuildMethod": "makefile", "BuildArchitecture": ARCHITECTURE, "WorkingDirectory": "."},
        ),
        "ConfigLayer": _layer("layers/config", "Pipeline files, variables and plugins"),
        "StateTable": _table(),
        **_bucket("Bucket", {"LifecycleConfiguration": {"Rules": [expire_records]}}),
        # Lambda picks the keys here, so each role may write to the whole bucket. It is a separate bucket
        # so that no pipeline can read it, or overwrite another's archive.
        **_bucket(
            "BackstopBucket",
            {"NotificationConfiguration": {"EventBridgeConfiguration": {"EventBridgeEnabled": True}}},
        ),
    }
    return Parts(resources).with_outputs("StateTable", "Bucket", "BackstopBucket")


def queue(properties: Json) -> Json:
    common = {
        "SqsManagedSseEnabled": True,
        "MessageRetentionPeriod": 14 * 86_400,
        "MaximumMessageSize": 2**20,
    }
    return resource("AWS::SQS::Queue", common | properties, retain=True)


def function(
    prefix: str, folder: str, size: tuple[Any, Any], vpc: Any, variables: Json, statements: list[Any]
) -> Json:
    """Build `<prefix>Function` with its log group and its role. `size` is its memory and its timeout."""
    properties = {
        "CodeUri": f"functions/{folder}",
        "Handler": "app.handler",
        "Runtime": RUNTIME,
        "Architectures": [ARCHITECTURE],
        "MemorySize": size[0],
        "Timeout": size[1],
        "Layers": [ref("RuntimeLayer"), ref("ConfigLayer")],
        "Role": attribute(f"{prefix}Role"),
        "LoggingConfig": {"LogGroup": ref(f"{prefix}Logs")},
        "VpcConfig": vpc,
        "Environment": {"Variables": {"HUBWIRE_CONFIG_DIR": "/opt", **common_variables(), **variables}},
    }
    build = {"BuildMethod": "makefile"}
    return {
        f"{prefix}Logs": log_group(),
        f"{prefix}Role": role([write_logs(f"{prefix}Logs"), *statements]),
        f"{prefix}Function": resource("AWS::Serverless::Function", properties, Metadata=build),
    }


def common_variables() -> Json:
    return {
        "HUBWIRE_STATE_TABLE": ref("StateTable"),
        "HUBWIRE_BUCKET": ref("Bucket"),
        "HUBWIRE_STACK": ref("AWS::StackName"),
        **{name: when(f"Has{source}", ref(source)) for name, source in STACK_VARIABLES.items()},
    }


def log_group() -> Json:
    return resource("AWS::Logs::LogGroup", {"RetentionInDays": ref("LogRetentionDays")})


def write_logs(group: str) -> Json:
    return allow(["logs:CreateLogStream", "logs:PutLogEvents"], attribute(group))


def role(statements: list[Any], service: str = "lambda") -> Json:
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    properties = {
        "AssumeRolePolicyDocument": policy([trust]),
        "Policies": [{"PolicyName": "hubwire", "PolicyDocument": policy(statements)}],
    }
    return resource("AWS::IAM::Role", properties)


def grants(permissions: list[Permission]) -> Iterator[Json]:
    """Turn permissions into IAM statements, without duplicates."""
    for needed in dict.fromkeys(permissions):
        condition = {"StringEquals": dict([needed.condition])} if needed.condition else None
        yield allow(needed.action, sub(needed.resource), condition)


def schedule(prefix: str, rate: str = "rate(1 minute)", event: Any = _TICK) -> Json:
    """A schedule that calls `<prefix>Function`, and its role."""
    target = {
        "Arn": attribute(f"{prefix}Function"),
        "RoleArn": attribute(f"{prefix}ScheduleRole"),
        "Input": event,
        "RetryPolicy": {"MaximumRetryAttempts": 0},
    }
    properties = {"ScheduleExpression": rate, "FlexibleTimeWindow": {"Mode": "OFF"}, "Target": target}
    return {
        f"{prefix}ScheduleRole": role([allow("lambda:InvokeFunction", target["Arn"])], "scheduler"),
        f"{prefix}Schedule": resource("AWS::Scheduler::Schedule", properties),
    }


def on_state(operations: list[str], *prefixes: str) -> Json:
    """Allow these DynamoDB operations on the items whose partition key begins with one of `prefixes`."""
    return on_keys([f"dynamodb:{name}" for name in operations], [f"{prefix}*" for prefix in prefixes])


def on_keys(actions: str | list[str], keys: list[str], operator: str = "StringLike") -> Json:
    """Allow these IAM actions on the state items whose partition key matches one of `keys`."""
    condition = {f"ForAllValues:{operator}": {"dynamodb:LeadingKeys": keys}}
    return allow(actions, attribute("StateTable"), condition)


def switch_mappings(functions: Json | list[Json]) -> Json:
    """Allow switching the mappings of these functions off and on."""
    mappings = sub(arn("lambda", "event-source-mapping:*"))
    return allow(
        "lambda:UpdateEventSourceMapping", mappings, {"ArnEquals": {"lambda:FunctionArn": functions}}
    )


def json_text(value: Json) -> Any:
    """JSON as text, in which CloudFormation fills in each `ref`. Any other `$` is escaped."""
    text = json.dumps(value).replace("$", "\\u0024")
    return sub(re.sub(r'\{"Ref": "(\w+)"\}', r'"${\1}"', text))


def by_slug(resources: dict[str, str]) -> object:
    """Build the value of a variable that `Environment.by_slug` reads."""
    return json_text({name: ref(resource_id) for name, resource_id in resources.items()})


def own_secret() -> Json:
    # CloudFormation rewrites a secret only when these properties change, so they never do.
    properties = {"Description": "Variables for a Hubwire file, as a JSON object.", "SecretString": "{}"}
    return resource("AWS::SecretsManager::Secret", properties, retain=True)


def _layer(folder: str, description: str, **attributes: Json) -> Json:
    properties = {
        "Description": description,
        "ContentUri": folder,
        "CompatibleRuntimes": [RUNTIME],
        "CompatibleArchitectures": [ARCHITECTURE],
        "RetentionPolicy": "Delete",
    }
    return resource("AWS::Serverless::LayerVersion", properties, retain=False, **attributes)


def _table() -> Json:
    properties = {
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
        "KeySchema": [
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
        "TimeToLiveSpecification": {"AttributeName": "expires_at", "Enabled": True},
        "SSESpecification": {"SSEEnabled": True},
        "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": True},
    }
    return resource("AWS::DynamoDB::Table", properties, retain=True)


def _bucket(name: str, properties: Json) -> Json:
    blocks = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")
    encryption = {"ServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    private = {
        "BucketEncryption": {"ServerSideEncryptionConfiguration": [encryption]},
        "PublicAccessBlockConfiguration": dict.fromkeys(blocks, True),
    }
    only_tls = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": [attribute(name), sub(f"${{{name}.Arn}}/*")],
        "Condition": {"Bool": {"aws:SecureTransport": "false"}},
    }
    return {
        name: resource("AWS::S3::Bucket", private | properties, retain=True),
        f"{name}Policy": resource(
            "AWS::S3::BucketPolicy", {"Bucket": ref(name), "PolicyDocument": policy([only_tls])}, retain=True
        ),
    }
