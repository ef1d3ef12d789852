"""What Lambda itself gave up on, as its on-failure destination wrote it to S3."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hubwire.model import jsonio
from hubwire.model.errors import UnavailableError
from hubwire.model.letter import Letter
from hubwire.model.outcome import Failure
from hubwire.model.record import Record, position_record, record_id
from hubwire.stores.base import Blobs

PREFIX = "aws/lambda/"
STAGE = "backstop"
_MAX_BATCH = 10_000


@dataclass(frozen=True)
class AbandonedBatch:
    key: str
    failure: Failure
    failed_at: float
    records: list[Record]
    event: dict[str, Any] | None
    """What the function was called with. None if Lambda kept only positions."""

    def letters(self, pipeline: str) -> list[Letter]:
        return [Letter(pipeline, record_id(one), self.failure, self.failed_at, one) for one in self.records]


@dataclass(frozen=True)
class Backstop:
    blobs: Blobs
    function: str | None
    """All pipelines share the bucket, and only the function's name tells their batches apart."""

    def batches(self) -> Iterator[AbandonedBatch]:
        for key in self.blobs.keys(PREFIX):
            if batch := self.batch(key):
                yield batch

    def batch(self, key: str) -> AbandonedBatch | None:
        """None if it is gone, or another function's."""
        content = self.blobs.get(key)
        if content is None:
            return None
        try:
            data = jsonio.loads(content)
            if self.function not in (None, data["requestContext"]["functionArn"].split(":")[6]):
                return None
            return _parse(key, data)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"{self.blobs.uri(key)} is not one of Lambda's failure records: {error!r}"
            raise UnavailableError(message) from None


def _parse(key: str, data: dict[str, Any]) -> AbandonedBatch:
    request = data["requestContext"]
    event = data.get("payload")
    if isinstance(event, str):
        event = jsonio.loads(event) if event else None
    records = [record for part in (event or {}).get("records", {}).values() for record in part]
    if not records:
        event, records = None, list(_positions(data["KafkaBatchInfo"]["recordsInfo"]))
    failure = Failure(
        STAGE,
        request.get("condition", "RetryAttemptsExhausted"),
        "Lambda gave up on the batch." if event else "Lambda kept only the record's position in Kafka.",
        request.get("approximateInvokeCount", 0),
    )
    return AbandonedBatch(key, failure, datetime.fromisoformat(data["timestamp"]).timestamp(), records, event)


def _positions(spans: dict[str, Any]) -> Iterator[Record]:
    for name, span in spans.items():
        topic, _, partition = name.rpartition("-")
        first, last = int(span["firstRecordOffset"]), int(span["lastRecordOffset"])
        if not 0 <= last - first < _MAX_BATCH:
            raise ValueError(f"offsets {first} to {last} of {name} are not one batch")
        yield from (position_record(topic, int(partition), offset) for offset in range(first, last + 1))
