"""The scheduled health check: one function for all of a stack's pipelines."""

from hubwire.core.metrics import NAMESPACE, UNCHECKED
from hubwire.core.names import slug
from hubwire.pipeline.plan import Plan
from hubwire.stack.cfn import NOTHING, Json, Parts, allow, ref
from hubwire.stack.monitoring import alarm
from hubwire.stack.needs import logical_name
from hubwire.stack.shared import function, json_text, on_keys, schedule


def health_parts(plans: list[Plan]) -> Parts:
    enabled = [plan for plan in plans if plan.file.enabled]
    if not enabled:
        return Parts()
    prefix = "HealthCheck"
    # A pipeline may be named health_check, and its logical ids must not move.
    while any(logical_name(plan.file).startswith(prefix) for plan in plans):
        prefix = f"Stack{prefix}"
    watches_silence = any(plan.file.lambda_settings.max_silence for plan in enabled)
    # Whether each pipeline is paused or stopped, and how each policy's last scan went.
    keys = [f"{slug(plan.file.name)}#control" for plan in enabled]
    keys += [f"{slug(plan.file.name)}#poll" for plan in enabled if plan.source.needs.scans]
    statements = [
        on_keys("dynamodb:GetItem", keys, "StringEquals"),
        # Neither can be limited to a resource.
        allow("lambda:ListEventSourceMappings", "*"),
        allow("cloudwatch:GetMetricStatistics", "*") if watches_silence else NOTHING,
    ]
    # Outside the VPC, because a VPC with no route out is one of the faults that it reports.
    resources = function(prefix, "pipeline", (256, 120), NOTHING, {}, statements)
    code = {"Handler": "hubwire.handlers.health.handler", "Layers": [ref("RuntimeLayer")]}
    resources[f"{prefix}Function"]["Properties"] |= code
    unchecked = alarm(
        "The health check is failing or not running, so other faults may go unnoticed.",
        (NAMESPACE, UNCHECKED, {"Stack": "${AWS::StackName}"}),
        1,
        periods=3,
        missing="breaching",
    )
    event = json_text({"pipelines": list(map(_entry, enabled))})
    resources |= schedule(prefix, "rate(5 minutes)", event)
    return Parts(resources | {f"{prefix}Alarm": unchecked | {"DependsOn": f"{prefix}Schedule"}})


def _entry(plan: Plan) -> Json:
    marks = {"scheduled": plan.source.needs.schedule, "scans": plan.source.needs.scans}
    return {
        "name": plan.file.name,
        "function": ref(f"{logical_name(plan.file)}Function"),
        "max_silence": plan.file.lambda_settings.max_silence,
        **{mark: True for mark, applies in marks.items() if applies},
    }
