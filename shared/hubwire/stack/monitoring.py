"""Alarms, all to one topic, and the dashboard. docs/reliability.md has a runbook for each alarm."""

import json
from typing import Any

from hubwire.config.sync_file import SyncFile
from hubwire.core.metrics import (
    EVENT_AGE,
    FAILING,
    IMPAIRED,
    NAMESPACE,
    OUTCOME_METRICS,
    OVERDUE,
    PARKED_AGE,
    SAVED_SYNCS,
    SILENT,
    STOPPED,
)
from hubwire.core.names import slug
from hubwire.pipeline.plan import Plan
from hubwire.stack.cfn import Condition, Json, Parts, attribute, policy, ref, resource, sub
from hubwire.stack.needs import logical_name
from hubwire.stack.shared import queue

Metric = tuple[str, str, dict[str, str]]
"""A namespace, a name, and dimensions whose values may use `${...}`."""


def monitoring_parts(plans: list[Plan], syncs: list[SyncFile], has_console: Condition) -> Parts:
    subscription = {"TopicArn": ref("AlarmTopic"), "Protocol": "email", "Endpoint": ref("AlarmEmail")}
    resources = {
        # CloudWatch cannot publish to a topic under AWS's own key, and an alarm holds no event.
        "AlarmTopic": resource("AWS::SNS::Topic", {"DisplayName": "Hubwire"}),
        "AlarmSubscription": resource("AWS::SNS::Subscription", subscription, Condition="HasAlarmEmail"),
        **_backstop_alarm(),
        "Dashboard": resource("AWS::CloudWatch::Dashboard", {"DashboardBody": _dashboard(plans, syncs)}),
    }
    for plan in plans:
        resources |= {f"{logical_name(plan.file)}{name}Alarm": value for name, value in _alarms(plan).items()}
    for file in (file for file in syncs if file.enabled):
        resources |= _sync_alarms(f"{logical_name(file)}Sync", file.name, slug(file.name))
    saved = Parts(_sync_alarms("SavedSyncs", SAVED_SYNCS, "A sync that was saved through the API"))
    return Parts(resources).with_outputs("AlarmTopic", "Dashboard") | saved.only_if(has_console)


def _sync_alarms(prefix: str, name: str, subject: str) -> Json:
    (failing, overdue), hint = _health(name), "See `hubwire sync status`."
    return {
        f"{prefix}FailingAlarm": alarm(f"{subject} is failing. {hint}", failing, 1),
        # The dispatcher publishes this every minute, so silence means that it is not running.
        f"{prefix}OverdueAlarm": alarm(
            f"{subject} is overdue. {hint}", overdue, 1, periods=3, missing="breaching"
        ),
    }


class _Metrics:
    def __init__(self, plan: Plan) -> None:
        self._id = logical_name(plan.file)
        self._slug = slug(plan.file.name)

    def own(self, name: str) -> Metric:
        return NAMESPACE, name, {"Stack": "${AWS::StackName}", "Pipeline": self._slug}

    def function(self, name: str) -> Metric:
        return "AWS/Lambda", name, {"FunctionName": f"${{{self._id}Function}}"}

    def queue(self, role: str, name: str) -> Metric:
        return "AWS/SQS", name, {"QueueName": f"${{{self._id}{role}Queue.QueueName}}"}


def _health(sync: str) -> list[Metric]:
    return [
        (NAMESPACE, name, {"Stack": "${AWS::StackName}", "Sync": slug(sync)}) for name in (FAILING, OVERDUE)
    ]


def _alarms(plan: Plan) -> Json:
    name, metrics = slug(plan.file.name), _Metrics(plan)
    dead = metrics.queue("DeadLetter", "ApproximateNumberOfMessagesVisible")
    waiting = metrics.queue("Inbox", "ApproximateAgeOfOldestMessage")
    alarms = {
        "DeadLetters": alarm(f"{name} has dead letters. See `hubwire dlq list`.", dead, 1),
        # The age comes with each retry, and those are up to 15 minutes apart.
        "Parked": alarm(
            f"{name} has had events parked for an hour.", metrics.own(PARKED_AGE), 3600, out_of=4
        ),
        "Errors": alarm(f"{name} keeps failing its batches.", metrics.function("Errors"), 1, periods=2),
        "Lag": alarm(f"{name} has had events queued for 15 minutes.", waiting, 900)
        if plan.source.needs.inbox
        else alarm(f"{name} is 10,000 records behind.", metrics.function("OffsetLag"), 10_000, periods=3),
        "Late": alarm(f"{name} is handling events 15 minutes old.", metrics.own(EVENT_AGE), 900),
        # A stopped pipeline publishes nothing more, so the alarm has to hold its state.
        "Stopped": alarm(
            f"{name} has stopped. See `hubwire status`.", metrics.own(STOPPED), 1, missing="ignore"
        ),
        "BackstopFailed": alarm(
            f"Lambda could not write to the backstop for {name}.",
            metrics.function("DestinationDeliveryFailures"),
            1,
        ),
    }
    if plan.source.needs.schedule:
        # Both are about a mapping. The Late alarm shows a poll that falls behind.
        del alarms["Lag"], alarms["BackstopFailed"]
    if plan.source.needs.scans:
        # A scan's events have no age. The Impaired alarm shows a scan that is overdue.
        del alarms["Late"]
    if not plan.file.enabled:
        return alarms
    if plan.source.needs.schedule:
        unpolled = f"{name} has not been called for 15 minutes. Check that its schedule is enabled."
        calls = metrics.function("Invocations")
        alarms["Unpolled"] = alarm(unpolled, calls, 1, periods=3, missing="breaching", below=True)
    scan = "a scan that is failing or overdue, or " if plan.source.needs.scans else ""
    impaired = f"{name} has {scan}a mapping that does not deliver. See `hubwire status`."
    # A mapping takes several minutes to be created, updated or enabled.
    alarms["Impaired"] = alarm(impaired, metrics.own(IMPAIRED), 1, periods=3)
    if plan.file.lambda_settings.max_silence:
        silent = f"{name} has received no record for longer than its max_silence."
        alarms["Silent"] = alarm(silent, metrics.own(SILENT), 1)
    return alarms


def alarm(
    description: str,
    metric: Metric,
    threshold: int,
    *,
    periods: int = 1,
    out_of: int | None = None,
    missing: str = "notBreaching",
    below: bool = False,
) -> Json:
    """Fire when `periods` five-minute periods reach the threshold: in a row, or among the last `out_of`.

    With `below`, fire when they stay under it.
    """
    namespace, name, dimensions = metric
    properties = {
        "AlarmDescription": description,
        "Namespace": namespace,
        "MetricName": name,
        "Dimensions": [{"Name": key, "Value": sub(value)} for key, value in dimensions.items()],
        "Statistic": "Maximum",
        "Period": 300,
        "EvaluationPeriods": out_of or periods,
        **({"DatapointsToAlarm": periods} if out_of else {}),
        "ComparisonOperator": "LessThanThreshold" if below else "GreaterThanOrEqualToThreshold",
        "Threshold": threshold,
        "TreatMissingData": missing,
        "AlarmActions": [ref("AlarmTopic")],
    }
    return resource("AWS::CloudWatch::Alarm", properties)


def _backstop_alarm() -> Json:
    """An on-demand mapping has no metric for what it abandons, so each object leaves a queued notice."""
    pattern = {
        "source": ["aws.s3"],
        "detail-type": ["Object Created"],
        "detail": {"bucket": {"name": [ref("BackstopBucket")]}},
    }
    may_send = {
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": attribute("BackstopNotices"),
        "Condition": {"ArnEquals": {"aws:SourceArn": attribute("BackstopRule")}},
    }
    notices = ("AWS/SQS", "ApproximateNumberOfMessagesVisible", {"QueueName": "${BackstopNotices.QueueName}"})
    target = {"Id": "notices", "Arn": attribute("BackstopNotices")}
    return {
        "BackstopNotices": queue({"MessageRetentionPeriod": 3600}),
        "BackstopRule": resource("AWS::Events::Rule", {"EventPattern": pattern, "Targets": [target]}),
        "BackstopNoticesPolicy": resource(
            "AWS::SQS::QueuePolicy",
            {"Queues": [ref("BackstopNotices")], "PolicyDocument": policy([may_send])},
        ),
        "BackstopAlarm": alarm("Lambda gave up on a record or a batch. See `hubwire dlq list`.", notices, 1),
    }


def _dashboard(plans: list[Plan], syncs: list[SyncFile]) -> Any:
    widgets = []
    for plan in plans:
        name, metrics = slug(plan.file.name), _Metrics(plan)
        calls = ("Invocations", "Errors", "Throttles")
        lag = [] if plan.source.needs.schedule else [metrics.function("OffsetLag")]
        depths = [
            metrics.queue(role, "ApproximateNumberOfMessagesVisible") for role in ("Retry", "DeadLetter")
        ]
        widgets += [
            _graph(f"{name}: outcomes", "Sum", list(map(metrics.own, OUTCOME_METRICS.values()))),
            _graph(f"{name}: lag", "Maximum", [*lag, metrics.own(EVENT_AGE)]),
            _graph(f"{name}: queues", "Maximum", depths),
            _graph(f"{name}: calls", "Sum", list(map(metrics.function, calls))),
        ]
    widgets += [_graph(f"{slug(file.name)}: sync", "Maximum", _health(file.name)) for file in syncs]
    return sub('{"widgets": [\n' + ",\n".join(map(json.dumps, widgets)) + "\n]}\n")


def _graph(title: str, statistic: str, metrics: list[Metric]) -> Json:
    rows = [
        [namespace, name, *(part for pair in dimensions.items() for part in pair)]
        for namespace, name, dimensions in metrics
    ]
    properties = {
        "title": title,
        "region": "${AWS::Region}",
        "stat": statistic,
        "period": 60,
        "metrics": rows,
    }
    return {"type": "metric", "width": 6, "height": 6, "properties": properties}
