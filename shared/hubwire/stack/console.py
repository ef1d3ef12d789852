"""What the api function needs for the sync API and the console."""

from typing import Any

from hubwire.jobs.sync.state import BLOB_PREFIX
from hubwire.pipeline.plan import Plan
from hubwire.stack.cfn import Json, allow, arn, attribute, policy, ref, resource, sub
from hubwire.stack.needs import logical_name
from hubwire.stack.parameters import CONSOLE_SETTINGS
from hubwire.stack.shared import CONSUME
from hubwire.stack.sync import state_access
from hubwire.stores import backstop
from hubwire.stores.failures import ARCHIVE, LARGE_RECORDS


def variables() -> Json:
    return {
        "HUBWIRE_OIDC_ISSUER": ref("OidcIssuer"),
        **{variable: ref(name) for name, (variable, _, _) in CONSOLE_SETTINGS.items()},
        "HUBWIRE_SYNC_QUEUE_URL": ref("SyncQueue"),
        "HUBWIRE_TOKEN_KEY": attribute("TokenKey"),
    }


def statements(plans: list[Plan]) -> list[Any]:
    """Return the console's IAM statements. None lets it read a pipeline's or a recipe's secrets."""
    return [
        state_access(),
        allow("sqs:SendMessage", attribute("SyncQueue")),
        allow("s3:DeleteObject", sub(f"${{Bucket.Arn}}/{BLOB_PREFIX}/*")),
        allow(["kms:Decrypt", "kms:Encrypt"], attribute("TokenKey")),
        allow("cloudformation:DescribeStacks", sub(arn("cloudformation", "stack/${AWS::StackName}/*"))),
        *(_for_pipelines(plans) if plans else []),
    ]


def token_key() -> Json:
    by_iam = allow("kms:*", "*") | {
        "Principal": {"AWS": sub("arn:${AWS::Partition}:iam::${AWS::AccountId}:root")}
    }
    properties = {
        "Description": "Encrypts the tokens of syncs that are saved through Hubwire's API.",
        "EnableKeyRotation": True,
        "KeyPolicy": policy([by_iam]),
    }
    return resource("AWS::KMS::Key", properties, retain=True)


def _for_pipelines(plans: list[Plan]) -> list[Any]:
    def queues(role: str) -> list[Json]:
        return [attribute(f"{logical_name(plan.file)}{role}Queue") for plan in plans]

    return [
        allow(["sqs:GetQueueAttributes", "sqs:SendMessage"], queues("Retry")),
        allow([*CONSUME, "sqs:SendMessage"], queues("DeadLetter")),
        allow("s3:ListBucket", [attribute("Bucket"), attribute("BackstopBucket")]),
        allow(["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], sub(f"${{Bucket.Arn}}/{ARCHIVE}/*")),
        allow(["s3:GetObject", "s3:PutObject"], sub(f"${{Bucket.Arn}}/{LARGE_RECORDS}/*")),
        allow(["s3:DeleteObject", "s3:GetObject"], sub(f"${{BackstopBucket.Arn}}/{backstop.PREFIX}*")),
        # Neither can be limited to a resource.
        allow(["cloudwatch:GetMetricStatistics", "lambda:ListEventSourceMappings"], "*"),
    ]
