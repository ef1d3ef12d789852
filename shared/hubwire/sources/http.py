"""The `http` source: CloudEvents that the api function accepts and puts in a FIFO queue, the inbox."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hubwire.config.http_source import HttpSource
from hubwire.core.deadline import Deadline
from hubwire.core.errors import BatchFailedError, PipelineStoppedError, PluginHungError
from hubwire.core.event import CLOUD_EVENT
from hubwire.core.names import slug
from hubwire.core.outcome import Report
from hubwire.core.record import Record, file_record
from hubwire.pipeline.batch import process_batch
from hubwire.pipeline.item import BatchItem
from hubwire.pipeline.progress import LIFETIME, History
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.source import EventSource, SourceNeeds
from hubwire.stores.base import Queue, State, Value, update
from hubwire.stores.inbox import PLACE, record_in

if TYPE_CHECKING:
    from hubwire.pipeline.runner import Runner

log = logging.getLogger("hubwire")

_POLL_SECONDS = 0.2


class HttpEventSource(EventSource):
    Config = HttpSource
    needs = SourceNeeds(inbox=True, endpoint=True)
    event_types = {CLOUD_EVENT}

    def explain_missing(self, wanted: set[str]) -> str:
        return f"an `http` source gives only {CLOUD_EVENT}. DataHub's events need `source: {{type: kafka}}`."

    @staticmethod
    def handle(event: Any, runtime: Runtime, deadline: Deadline, report: Report) -> dict[str, Any] | None:
        match event:
            # The retry queue's messages come from SQS too.
            case {"Records": [{"eventSource": "aws:sqs"} as first, *_] as messages} if (
                first.get("eventSourceARN", "").endswith(".fifo") or record_in(first["body"], 0) is not None
            ):
                unfinished = _process(runtime, [message["body"] for message in messages], deadline, report)
                ids = [messages[position]["messageId"] for position in sorted(unfinished)]
                return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in ids]}
        return None

    def read(self, runner: "Runner") -> None:
        """Read what the api function, or `hubwire serve`, has queued."""
        name, clock = runner.runtime.name, runner.runtime.clock
        inbox = runner.inbox(name)
        runner.tell(f"{name}: reading its inbox.")
        busy_at = clock.monotonic()
        while not runner.interrupted:
            if _read_batch(runner, inbox) or runner.retry_due():
                busy_at = clock.monotonic()
            elif clock.monotonic() - busy_at >= runner.until_idle:
                break
            else:
                runner.new_deadline(math.inf).sleep(_POLL_SECONDS)


def _read_batch(runner: "Runner", inbox: Queue) -> bool:
    """Return False if the inbox was empty."""
    if not (messages := inbox.receive(2 * runner.timeout)):
        return False
    bodies, unfinished = [message.body for message in messages], set(range(len(messages)))
    try:
        unfinished = _process(runner.runtime, bodies, runner.new_deadline(runner.timeout), runner.report)
    finally:
        kept = [messages[position].receipt for position in unfinished]
        inbox.delete_many([message.receipt for message in messages if message.receipt not in kept])
        inbox.hide_many(dict.fromkeys(kept, 0))
    return True


def _process(runtime: Runtime, bodies: Sequence[str], deadline: Deadline, report: Report) -> set[int]:
    """Return the positions of the messages that have no outcome yet, and so must be received again."""
    records = [
        record_in(body, position) or file_record(PLACE, position, body.encode(errors="backslashreplace"))
        for position, body in enumerate(bodies)
    ]
    tries = _Tries(runtime.consumer_state, runtime.name)
    try:
        process_batch(runtime, records, deadline, report, tries.of)
    except (PipelineStoppedError, PluginHungError):
        raise
    except BatchFailedError as error:
        log.error("Some messages stay in the inbox. %s", error)
        return {item.record["offset"] for item in tries.items if item.outcome is None}
    return set()


class _Tries:
    """Counts a batch's tries that finish no record. The queue and the receipts track the finished ones."""

    def __init__(self, state: State, pipeline: str) -> None:
        self.items: list[BatchItem] = []
        self._state = state
        self._prefix = f"{slug(pipeline)}#tries#"
        self._id = ""
        self._counted = False

    def of(self, records: list[Record], items: list[BatchItem]) -> "_Tries":
        self.items, self._id = items, items[0].id
        return self

    def begin(self) -> list[History]:
        def count(value: Value) -> Value:
            # After a crash every message comes again, so every fatal one has to be remembered.
            fatal = [*value.get("fatal", []), *filter(None, [value.get("screening")])]
            # A try that found the message behind a crash made progress, so it is not counted.
            return {"tries": max(value.get("tries", 0) + (not value.get("screening")), 1), "fatal": fatal}

        value = self._write(count)
        self._counted = True
        return [History(self.items, value["tries"], fatal=value["fatal"])]

    def screening(self, item: BatchItem | None) -> None:
        self._write(lambda value: {**value, "screening": item.id if item else None})

    def note(self, item: BatchItem) -> None:
        """Do nothing: the item's outcome decides whether its message is deleted."""

    def save(self, *, forget_tries: bool = False) -> None:
        if self._counted and (forget_tries or any(item.outcome for item in self.items)):
            self._write(lambda value: {**value, "tries": 0})
            self._counted = False

    def finish(self) -> None:
        self._write(lambda _: {}, lifetime=1)

    def _write(self, change: Callable[[Value], Value], lifetime: float = LIFETIME) -> Value:
        return update(self._state, (self._prefix + self._id, "tries"), change, lifetime=lifetime).value
