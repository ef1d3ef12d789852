"""One pipeline's function, role, queues and mappings."""

from typing import Any

from hubwire.catalog import ledger, old_journal
from hubwire.clients.ecs import action_definition
from hubwire.core.names import OUTPUT_SUFFIX, consumer_group, short_hash, slug
from hubwire.pipeline import batching
from hubwire.pipeline.plan import Plan
from hubwire.stack import needs
from hubwire.stack.cfn import NOTHING, Json, Parts, allow, attribute, policy, ref, resource, sub, when
from hubwire.stack.cluster import own_access, stack_access
from hubwire.stack.fargate import TaskDefinition, Tasks
from hubwire.stack.shared import (
    CONSUME,
    function,
    grants,
    json_text,
    on_state,
    own_secret,
    queue,
    schedule,
    switch_mappings,
)
from hubwire.stores.base import MAX_MESSAGES
from hubwire.stores.failures import ARCHIVE, LARGE_RECORDS

# The handler gives up after a day: about 130 receives, or 288 if a plugin kills the process each time.
_MAX_RECEIVES = 500
_SHORTEST_VISIBILITY = 300


class PipelineResources:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._id = needs.logical_name(plan.file)
        self._slug = slug(plan.file.name)
        self._settings = plan.file.lambda_settings
        self._needs = plan.source.needs
        self._kafka = own_access(self._settings.cluster) if self._settings.cluster else stack_access()
        self._has_secret = needs.pipeline_has_secret(plan)
        definitions = [
            TaskDefinition(f"{self._id}Task", action_definition(plan.file.name), *task)
            for task in needs.action_tasks(plan)
        ]
        # They run other people's code, so they get neither the config layer nor any right of the function's.
        self._tasks = Tasks(self._id, definitions, has_secret=True)

    def parts(self) -> Parts:
        prefix, window = self._id, batching.retry_batching_window(self._plan)
        retries = self._from_queue(
            "RetryQueue", batching.retry_batch_size(self._plan), batching.RETRY_POLLERS
        )
        resources = {
            f"{prefix}DeadLetterQueue": queue({}),
            f"{prefix}RetryQueue": self._retry_queue(window),
            **({f"{prefix}Secret": own_secret()} if self._has_secret else {}),
            **self._function(),
            f"{prefix}StopPolicy": self._stop_policy(),
            f"{prefix}RetryMapping": self._mapping(retries | {"MaximumBatchingWindowInSeconds": window}),
            **(self._inbox() if self._needs.inbox else {}),
            **(schedule(prefix) if needs.is_scheduled(self._plan) else {}),
            **dict(self._topic_mapping(route, topic) for route, topic in self._plan.routes.items()),
        }
        address = {"Description": "Read by `hubwire status` and `dlq`.", "Value": self._address()}
        outputs = {prefix + OUTPUT_SUFFIX: address}
        if self._has_secret:
            outputs[f"{prefix}Secret"] = {
                "Description": "Put the pipeline's variables here, as JSON.",
                "Value": self._ref("Secret"),
            }
        return Parts(resources, outputs) | self._tasks.parts()

    def _ref(self, name: str) -> Json:
        return ref(self._id + name)

    def _arn(self, name: str) -> Json:
        return attribute(self._id + name)

    def _group(self, route: str) -> str:
        return consumer_group("${AWS::StackName}", self._plan.file.name, route)

    def _address(self) -> Any:
        file = self._plan.file
        resources = {"function": "Function", "retry_url": "RetryQueue", "dead_url": "DeadLetterQueue"}
        refs = {key: self._ref(name) for key, name in resources.items()}
        kept = {"keep_fields": file.keep_fields} if file.keep_fields else {}
        return json_text({"name": file.name, "enabled": file.enabled, **refs, **kept})

    def _retry_queue(self, window: int) -> Json:
        redrive = {"deadLetterTargetArn": self._arn("DeadLetterQueue"), "maxReceiveCount": _MAX_RECEIVES}
        visibility = max(6 * self._settings.timeout + window, _SHORTEST_VISIBILITY)
        return queue({"VisibilityTimeout": visibility, "RedrivePolicy": redrive})

    def _function(self) -> Json:
        variables = {
            "HUBWIRE_PIPELINE": self._plan.file.name,
            "HUBWIRE_RETRY_QUEUE_URL": self._ref("RetryQueue"),
            "HUBWIRE_DEAD_LETTER_QUEUE_URL": self._ref("DeadLetterQueue"),
            "HUBWIRE_SECRET": self._ref("Secret") if self._has_secret else NOTHING,
            **self._tasks.function_variables(),
        }
        if self._needs.topics:
            variables |= {"HUBWIRE_KAFKA_FETCH_GROUP": sub(self._group("fetch")), **self._kafka.environment()}
        size = self._settings.memory, self._settings.timeout
        return function(self._id, "pipeline", size, self._kafka.vpc_config(), variables, self._statements())

    def _statements(self) -> list[Any]:
        # S3 answers 403 for a missing object unless the role may list, and that check may name no prefix.
        own_records = {"StringLikeIfExists": {"s3:prefix": f"{LARGE_RECORDS}/{self._slug}/*"}}
        return [
            allow([*CONSUME, "sqs:SendMessage"], self._arn("RetryQueue")),
            allow("sqs:SendMessage", self._arn("DeadLetterQueue")),
            on_state(["GetItem", "PutItem", *self._alert_operations()], f"{self._slug}#"),
            *self._ownership_statements(),
            allow("s3:PutObject", sub(f"${{Bucket.Arn}}/{ARCHIVE}/{self._slug}/*")),
            allow(["s3:GetObject", "s3:PutObject"], sub(f"${{Bucket.Arn}}/{LARGE_RECORDS}/{self._slug}/*")),
            allow("s3:ListBucket", attribute("Bucket"), own_records),
            *self._backstop_statements(),
            allow("secretsmanager:GetSecretValue", self._ref("Secret")) if self._has_secret else NOTHING,
            # A schema is asked for by its version's id, which says nothing of its registry.
            when("UsesGlue", allow("glue:GetSchemaVersion", "*")),
            allow(CONSUME, self._arn("InboxQueue")) if self._needs.inbox else NOTHING,
            *self._source_statements(),
            *self._tasks.function_statements(),
            *grants(needs.permissions(self._plan)),
        ]

    def _alert_operations(self) -> list[str]:
        if not self._plan.alert:
            return []
        return ["Query", "BatchGetItem"] if self._needs.scans else ["Query"]

    def _backstop_statements(self) -> list[Any]:
        if self._needs.schedule:
            return []
        own_account = {"StringEquals": {"s3:ResourceAccount": ref("AWS::AccountId")}}
        return [
            allow("s3:PutObject", sub("${BackstopBucket.Arn}/*"), own_account),
            allow("s3:ListBucket", attribute("BackstopBucket"), own_account),
        ]

    def _ownership_statements(self) -> list[Any]:
        if not any(action.spec.keeps_journal for action in self._plan.action_plugins):
            return []
        # After a scan, such an action lists the entities that it has written to.
        lists = self._needs.scans and any(action.spec.hears_verdicts for action in self._plan.action_plugins)
        # One request reads records and old journals, and one statement has to allow all of its keys.
        return [
            on_state(["BatchGetItem"], ledger.KEY_PREFIX, old_journal.ANY_PREFIX, f"{self._slug}#"),
            on_state(["Query"], old_journal.ANY_PREFIX),
            on_state(["GetItem", "PutItem", *(["Query"] if lists else [])], ledger.KEY_PREFIX),
        ]

    def _source_statements(self) -> list[Any]:
        if not self._needs.topics:
            return self._kafka.statements_without_kafka()
        routes = self._plan.routes or self._plan.source.routes
        return self._kafka.statements(list(routes.values()), list(map(self._group, (*routes, "fetch"))))

    def _inbox(self) -> Json:
        """The inbox needs no redrive policy: the function parks an event after four tries."""
        fifo = {
            "FifoQueue": True,
            "DeduplicationScope": "messageGroup",
            "FifoThroughputLimit": "perMessageGroupId",
        }
        source = self._from_queue("InboxQueue", min(batching.batch_size(self._plan), MAX_MESSAGES), 10)
        return {
            f"{self._id}InboxQueue": queue(fifo | {"VisibilityTimeout": 2 * self._settings.timeout}),
            f"{self._id}InboxMapping": self._mapping(source) | {"DependsOn": f"{self._id}StopPolicy"},
        }

    def _stop_policy(self) -> Json:
        """This policy is separate from the role because it names the function, which depends on the role."""
        statements = [allow("lambda:ListEventSourceMappings", "*"), switch_mappings(self._arn("Function"))]
        properties = {
            "PolicyName": "stop",
            "Roles": [self._ref("Role")],
            "PolicyDocument": policy(statements),
        }
        return resource("AWS::IAM::Policy", properties)

    def _mapping(self, source: Json, **attributes: str) -> Json:
        target = {"FunctionName": self._ref("Function"), "Enabled": self._plan.file.enabled}
        return resource("AWS::Lambda::EventSourceMapping", target | source, retain=False, **attributes)

    def _from_queue(self, name: str, size: int, concurrency: int) -> Json:
        return {
            "EventSourceArn": self._arn(name),
            "BatchSize": size,
            "ScalingConfig": {"MaximumConcurrency": concurrency},
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
        }

    def _topic_mapping(self, route: str, topic: str) -> tuple[str, Json]:
        properties = {
            "Topics": [topic],
            "StartingPosition": "TRIM_HORIZON" if self._plan.file.starts_at_earliest else "LATEST",
            "BatchSize": batching.batch_size(self._plan),
            "MaximumBatchingWindowInSeconds": batching.batching_window(self._plan),
            "DestinationConfig": {"OnFailure": {"Destination": attribute("BackstopBucket")}},
            **self._kafka.consumer_group(self._group(route)),
            **self._kafka.mapping_source(),
        }
        # CloudFormation reports success for a changed topic and changes nothing, so a new topic is a new id.
        name = f"{self._id}{route.title().replace('_', '')}Mapping{short_hash(topic)}"
        return name, self._mapping(properties, DependsOn=f"{self._id}StopPolicy")
