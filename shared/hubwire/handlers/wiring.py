"""Puts a pipeline's parts together."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from hubwire.clients.aws import Aws
from hubwire.clients.secrets import AwsSecrets
from hubwire.config.variables import Variables
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError
from hubwire.core.names import slug
from hubwire.decode.decoder import Decoder
from hubwire.handlers.environment import Environment
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.runtime import Runtime
from hubwire.sources.kafka.connection import KafkaConnection
from hubwire.stores.aws import SqsQueue, aws_stores
from hubwire.stores.base import Queue, State, Stores
from hubwire.stores.local import FILE_NAME, Database, LocalQueue

if TYPE_CHECKING:
    from hubwire.clients.groups import Group
    from hubwire.core.period import Stream
    from hubwire.pipeline.explain import Explainer


class Wiring:
    def __init__(self, environment: Environment, clock: Clock) -> None:
        self.environment = environment
        self.clock = clock
        self.aws = Aws()
        self._secrets = AwsSecrets(self.aws, clock)
        self.variables = Variables(
            environment.values,
            secrets=self._secrets,
            own_secret=environment.own_secret,
            deployed=environment.is_deployed,
        )

    def stores(self, pipeline: str) -> Stores:
        if names := self.environment.aws_stores:
            return aws_stores(self.aws, self.clock, **names)
        return self._database.stores(pipeline)

    def inbox(self, pipeline: str) -> Queue:
        if url := self.environment.by_slug("HUBWIRE_INBOXES").get(slug(pipeline)):
            return SqsQueue(self.aws, url)
        if self.environment.function_name:
            raise ConfigError.of(f"HUBWIRE_INBOXES names no queue for {pipeline}.")
        return LocalQueue(self._database, pipeline, "inbox")

    @cached_property
    def _database(self) -> Database:
        return Database(self.environment.home, self.clock)

    def stores_to_read(self, pipeline: str) -> Stores:
        """Like `stores`, but it creates no local database if there is none."""
        if self.environment.aws_stores or (self.environment.home / FILE_NAME).exists():
            return self.stores(pipeline)
        return Database(None, self.clock).stores(pipeline)

    def state_to_read(self, pipeline: str) -> State:
        return self.stores_to_read(pipeline).state

    def decoder(self, plan: Plan) -> Decoder:
        return KafkaConnection(plan.file, self.environment.values).decoder(self.aws)

    def stream(self, plan: Plan) -> "Stream":
        """The pipeline's topics, to read a period of them again."""
        from hubwire.sources.history import open_stream

        return open_stream(plan, KafkaConnection(plan.file, self.environment.values), self.aws, self._secrets)

    def group(self, plan: Plan, name: str) -> "Group":
        return KafkaConnection(plan.file, self.environment.values).group_to_read(
            self.aws, self._secrets, name
        )

    def runtime(
        self,
        plan: Plan,
        stores: Stores,
        *,
        consumer_state: State | None = None,
        dry_run: bool = False,
        explainer: "Explainer | None" = None,
    ) -> Runtime:
        kafka = KafkaConnection(plan.file, self.environment.values)
        return Runtime(
            plan,
            stores,
            kafka.decoder(self.aws),
            self.clock,
            partial(kafka.fetch_record, self.aws, self._secrets),
            consumer_state=consumer_state,
            plugin_state=self.state_to_read(plan.file.name) if dry_run else None,
            dry_run=dry_run,
            explainer=explainer,
            scratch=self.environment.scratch,
        )
