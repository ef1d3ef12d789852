"""The HTTP API and its function."""

from collections.abc import Iterator

from hubwire.config.pipeline_file import SOURCE
from hubwire.core.errors import Problem
from hubwire.core.names import slug
from hubwire.pipeline.plan import Plan
from hubwire.stack import console, needs
from hubwire.stack.cfn import Condition, Json, Parts, allow, arn, attribute, policy, ref, resource, sub, when
from hubwire.stack.cluster import NETWORK_ACTIONS, stack_access
from hubwire.stack.shared import by_slug, function, grants, on_keys, switch_mappings

MAX_INBOXES = 8
"""Their queues' and secrets' names go into the function's environment, which holds 4 KB."""
_TIMEOUT = 29


def obstacles(plans: list[Plan]) -> Iterator[Problem]:
    for plan in _with_endpoint(plans)[MAX_INBOXES:]:
        message = f"only {MAX_INBOXES} pipelines of a stack can take events over HTTP."
        yield plan.file.document.problem(("source", "type"), message)


def _with_endpoint(plans: list[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.source.needs.endpoint]


def api_parts(plans: list[Plan], has_console: Condition) -> Parts:
    receiving = {slug(plan.file.name): plan for plan in _with_endpoint(plans)}
    ids = {name: needs.logical_name(plan.file) for name, plan in receiving.items()}
    secrets = {
        name: f"{ids[name]}Secret" for name, plan in receiving.items() if needs.pipeline_has_secret(plan)
    }
    # If only the console needs the function, the whole function is already conditional on it.
    with_console = has_console if receiving else True
    variables = {
        "HUBWIRE_INBOXES": by_slug({name: f"{prefix}InboxQueue" for name, prefix in ids.items()}),
        "HUBWIRE_PIPELINE_SECRETS": by_slug(secrets),
        **{name: when(with_console, value) for name, value in console.variables().items()},
    }
    to_read = [
        needed for plan in receiving.values() for needed in needs.secret_permissions(plan.file, [SOURCE])
    ]
    statements = [
        *(allow("sqs:SendMessage", attribute(f"{prefix}InboxQueue")) for prefix in ids.values()),
        *(allow("secretsmanager:GetSecretValue", ref(secret)) for secret in secrets.values()),
        *grants(to_read),
        *(when(with_console, statement) for statement in console.statements(plans)),
        *(when(with_console, statement) for statement in _pipeline_state() if plans),
        when(bool(receiving) and "HasSecretsKmsKeyArn", allow("kms:Decrypt", ref("SecretsKmsKeyArn"))),
        when("HasSecurityGroup", allow(NETWORK_ACTIONS, "*")),
    ]
    resources = {
        **function("Api", "api", (1024, _TIMEOUT), stack_access().vpc_config(), variables, statements),
        **_gateway(),
        **{
            f"ApiEvents{method.title()}Route": _route(f"{method} /events/{{pipeline}}")
            for method in ("POST", "OPTIONS")
            if receiving
        },
    }
    common = Parts(resources, {"ApiUrl": {"Value": attribute("Api", "ApiEndpoint")}})
    console_parts = Parts(
        {"ApiConsoleRoute": _route("$default"), "TokenKey": console.token_key(), **_pause_policy(plans)},
        {"ConsoleUrl": {"Value": sub("${Api.ApiEndpoint}/")}},
    )
    return common.only_if(bool(receiving) or has_console) | console_parts.only_if(has_console)


def _pipeline_state() -> list[Json]:
    """What the console may do with pipelines' state. Patterns keep the role small with many pipelines."""
    return [
        on_keys("dynamodb:GetItem", ["*#control", "*#poll", "*#parked", "*#scores"]),
        on_keys("dynamodb:PutItem", ["*#control"]),
        on_keys("dynamodb:Query", ["*#alerts"]),
        on_keys("dynamodb:BatchGetItem", ["*#alert#*"]),
    ]


def _pause_policy(plans: list[Plan]) -> Json:
    """A managed policy, because it names every pipeline's function and a role's own policies share 10 KB."""
    if not plans:
        return {}
    functions = [attribute(f"{needs.logical_name(plan.file)}Function") for plan in plans]
    properties = {"Roles": [ref("ApiRole")], "PolicyDocument": policy([switch_mappings(functions)])}
    return {"ApiPausePolicy": resource("AWS::IAM::ManagedPolicy", properties)}


def _gateway() -> Json:
    integration = {
        "ApiId": ref("Api"),
        "IntegrationType": "AWS_PROXY",
        "IntegrationUri": attribute("ApiFunction"),
        "PayloadFormatVersion": "2.0",
    }
    stage = {
        "ApiId": ref("Api"),
        "StageName": "$default",
        "AutoDeploy": True,
        "DefaultRouteSettings": {"ThrottlingRateLimit": 200, "ThrottlingBurstLimit": 400},
    }
    permission = {
        "Action": "lambda:InvokeFunction",
        "FunctionName": ref("ApiFunction"),
        "Principal": "apigateway.amazonaws.com",
        "SourceArn": sub(arn("execute-api", "${Api}/*")),
    }
    return {
        "Api": resource("AWS::ApiGatewayV2::Api", {"Name": ref("AWS::StackName"), "ProtocolType": "HTTP"}),
        "ApiIntegration": resource("AWS::ApiGatewayV2::Integration", integration),
        "ApiStage": resource("AWS::ApiGatewayV2::Stage", stage),
        "ApiPermission": resource("AWS::Lambda::Permission", permission),
    }


def _route(key: str) -> Json:
    properties = {"ApiId": ref("Api"), "RouteKey": key, "Target": sub("integrations/${ApiIntegration}")}
    return resource("AWS::ApiGatewayV2::Route", properties)
