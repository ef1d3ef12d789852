"""One Lambda invocation: a batch from an event source, or messages of the retry queue."""

from collections.abc import Callable
from typing import Any

from hubwire.core.deadline import Deadline
from hubwire.core.errors import HubwireError, PipelineStoppedError
from hubwire.core.outcome import Report
from hubwire.core.retry import retry_unavailable
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.settlement import logging_outage
from hubwire.pipeline.source import source_class
from hubwire.plugins.registry import EVENT_SOURCE
from hubwire.stores.base import QueueMessage


def invoke(
    runtime: Runtime, event: Any, deadline: Deadline, report: Report, disable_mappings: Callable[[], None]
) -> dict[str, Any]:
    try:
        # The event's shape decides: a mapping may still deliver after the file has changed its source.
        for source in map(source_class, EVENT_SOURCE.built_in):
            if (response := source.handle(event, runtime, deadline, report)) is not None:
                return response
    except PipelineStoppedError:
        stop_mappings(deadline, disable_mappings)
        # A mapping takes a while to stop, and failing fast would use up Lambda's retries meanwhile.
        deadline.sleep(min(deadline.to_start(), deadline.patience))
        raise
    match event:
        case {"Records": [{"eventSource": "aws:sqs"}, *_] as messages}:
            from hubwire.pipeline.parked import retry_parked

            parked = [_queue_message(message, runtime.clock.now()) for message in messages]
            ended = retry_parked(runtime, parked, deadline, report)
            kept = [message.id for message in parked if message.id not in ended]
            return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in kept]}
    raise HubwireError(
        "This is not an event from aws:kafka, SelfManagedKafka or aws:sqs. See events/ for one."
    )


def stop_mappings(deadline: Deadline, disable_mappings: Callable[[], None]) -> None:
    with logging_outage("The mappings are still enabled; the next invocation will try again."):
        retry_unavailable(deadline, disable_mappings)


def _queue_message(message: dict[str, Any], now: float) -> QueueMessage:
    attributes = message.get("attributes", {})
    return QueueMessage(
        message["messageId"],
        message["body"],
        message["receiptHandle"],
        int(attributes.get("SentTimestamp", now * 1000)) / 1000,
        int(attributes.get("ApproximateReceiveCount", 1)),
    )
