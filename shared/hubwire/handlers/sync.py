"""The sync function: the schedule's tick, and the sync queue's messages."""

from functools import cached_property
from typing import Any

from hubwire.clients.aws import Aws
from hubwire.clients.ecs import Ecs
from hubwire.clients.public import origin
from hubwire.core import collector
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.metrics import FAILING, OVERDUE, SAVED_SYNCS
from hubwire.handlers.base import Handler
from hubwire.handlers.wiring import Wiring
from hubwire.jobs.fargate import SyncTasks
from hubwire.jobs.sync.definitions import Definitions
from hubwire.jobs.sync.service import SyncService
from hubwire.jobs.sync.state import SyncStores
from hubwire.stores.aws import DynamoState, S3Blobs, SqsQueue
from hubwire.stores.local import Database, LocalBlobs, LocalQueue, LocalState
from hubwire.stores.token_cipher import KmsTokenCipher, LocalTokenCipher, TokenCipher

_LONGEST_INVOCATION = 900


def sync_stores(wiring: Wiring) -> SyncStores:
    if names := wiring.environment.aws_sync_stores:
        return aws_sync_stores(wiring.aws, wiring.clock, **names)
    return local_sync_stores(Database(wiring.environment.home, wiring.clock))


def aws_sync_stores(aws: Aws, clock: Clock, *, queue_url: str, table: str, bucket: str) -> SyncStores:
    return SyncStores(DynamoState(aws, table, clock), SqsQueue(aws, queue_url), S3Blobs(aws, bucket))


def local_sync_stores(database: Database) -> SyncStores:
    return SyncStores(LocalState(database), LocalQueue(database, "", "sync"), LocalBlobs(database))


def definitions(wiring: Wiring) -> Definitions:
    environment = wiring.environment
    cipher: TokenCipher = LocalTokenCipher(environment.home)
    if environment.aws_sync_stores:
        cipher = KmsTokenCipher(wiring.aws, environment.get("HUBWIRE_TOKEN_KEY"))
    try:
        allowed = frozenset(map(origin, environment.listed("HUBWIRE_ALLOWED_ORIGINS")))
    except ValueError:
        message = "HUBWIRE_ALLOWED_ORIGINS should be origins like https://host:8443, with commas between."
        raise ConfigError.of(message) from None
    return Definitions(sync_stores(wiring), cipher, wiring.variables.redactor, allowed)


def sync_service(wiring: Wiring) -> SyncService:
    environment = wiring.environment
    secrets = environment.by_slug("HUBWIRE_SYNC_SECRETS")
    saved = definitions(wiring)
    ecs = Ecs.from_environment(wiring.aws, environment.values)
    tasks = SyncTasks(ecs, saved.stores, wiring.clock) if ecs or environment.function_name else None
    return SyncService(environment.config_dir, wiring.variables, secrets, saved, wiring.clock, tasks)


class SyncHandler(Handler):
    def __call__(self, event: Any, context: Any) -> dict[str, Any]:
        try:
            return self._handle(event, context)
        except Exception as error:  # noqa: BLE001 - raised again, without its secrets
            raise self._telemetry.report_failure(error) from None

    def _handle(self, event: Any, context: Any) -> dict[str, Any]:
        self._telemetry.begin(getattr(context, "aws_request_id", None))
        match event:
            case {"Records": [{"eventSource": "aws:sqs"}, *_] as messages}:
                for message in messages:
                    self._work(message["body"], context)
                return {"batchItemFailures": []}
            case {"source": "aws.scheduler" | "aws.events"}:
                totals = self._service.tick(self._publish_health)
                queue = self._service.stores.queue
                # No mapping polls a local queue.
                for message in queue.receive(_LONGEST_INVOCATION) if not queue.has_consumer else []:
                    self._work(message.body, context)
                    queue.delete_many([message.receipt])
                return totals
        raise HubwireError(
            "This is not an event from the scheduler or from aws:sqs. See events/schedule.json."
        )

    def _publish_health(self, name: str, failing: bool, overdue: bool) -> None:
        # A stack without the API should not pay for these metrics.
        if name != SAVED_SYNCS or self._environment.get("HUBWIRE_TOKEN_KEY"):
            self._telemetry.publish_metrics({FAILING: int(failing), OVERDUE: int(overdue)}, Sync=name)

    def _work(self, body: str, context: Any) -> None:
        seconds = context.get_remaining_time_in_millis() / 1000 if context else _LONGEST_INVOCATION
        if (ending := self._service.work(body, seconds)) and ending.hung:
            # The source's thread cannot be stopped any other way.
            raise SystemExit(1)

    @cached_property
    def _service(self) -> SyncService:
        collector.tune()
        return sync_service(self._wiring)
