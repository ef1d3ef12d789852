"""The Events API (ExternalEventsController, KafkaExternalEventsPollHandler), and the topics behind it."""

import json
import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from hubwire.testing import layouts
from hubwire.testing.datahub.registry import ASPECTS, Json
from hubwire.testing.datahub.store import Store
from hubwire.testing.servers import Reply, json_reply

PLATFORM, VERSIONED, TIMESERIES = (
    "PlatformEvent_v1",
    "MetadataChangeLog_Versioned_v1",
    "MetadataChangeLog_Timeseries_v1",
)
_PRIVILEGES = {
    PLATFORM: "GET_PLATFORM_EVENTS",
    VERSIONED: "GET_METADATA_CHANGE_LOG_EVENTS",
    TIMESERIES: "GET_METADATA_CHANGE_LOG_EVENTS",
}
_DAY = 86_400
_PLATFORM_EVENT, _CHANGE_LOG = layouts.platform_event(), layouts.change_log()


@dataclass
class _Partition:
    records: list[tuple[float, str]] = field(default_factory=list)
    """Each record's time of arrival and its text, by offset."""
    oldest: int = 0
    """Retention has deleted the records before this offset."""


class EventsEndpoint:
    def __init__(self, store: Store) -> None:
        self.enabled = True
        self.partitions = 1
        """Of each topic. It may grow."""
        self.failures: list[int] = []
        """Statuses with which to answer the next polls."""
        self.time_scale = 0.01
        """The share of its timeout that a poll really waits for more events."""
        self._store = store
        self._topics: dict[str, list[_Partition]] = {topic: [] for topic in _PRIVILEGES}
        self._polls = 0

    def add(self, event: Json, *, age_days: float = 0) -> None:
        """Publish an entity change, a relationship change or a change log."""
        with self._store.lock:
            self._take_writes()
            self._publish(event, time.time() - age_days * _DAY)

    def add_text(self, topic: str, text: str, key: str = "") -> None:
        with self._store.lock:
            self._take_writes()
            self._append(topic, key, time.time(), text)

    def expire(self, topic: str) -> None:
        """Retention deletes all that the topic holds."""
        with self._store.lock:
            self._take_writes()
            for partition in self._topics[topic]:
                partition.oldest = len(partition.records)

    def recreate(self, topic: str) -> None:
        with self._store.lock:
            self._take_writes()
            self._topics[topic] = []

    def poll(self, query: dict[str, str], privileges: Collection[str]) -> Reply:
        topic, release = query.get("topic"), self._store.release
        if not self.enabled or release < (1, 1):
            return json_reply({"error": "No endpoint GET /openapi/v1/events/poll."}, 404)
        if topic is None:
            return json_reply({"error": "Required parameter 'topic' is not present."}, 400)
        needed = _PRIVILEGES.get(topic) if topic == PLATFORM or release >= (1, 3) else None
        if needed not in privileges and not (release >= (1, 5) and "GET_TOPIC_EVENTS" in privileges):
            return Reply(403)
        if topic not in self._topics:
            return _failure(500, f"Unsupported events topic provided: {topic}")
        if self.failures:
            return _failure(self.failures.pop(0), "Timeout expired while fetching topic metadata")
        limit = min(int(query.get("limit", 100)), 5000)
        timeout = min(int(query.get("pollTimeoutSeconds", 5)), 10)
        if timeout <= 0:
            return _failure(429, "")
        try:
            values, offsets = self._consume(topic, query, limit, timeout * self.time_scale)
        except ValueError as error:
            return _failure(500, str(error))
        events = [{"contentType": "application/json", "value": value} for value in values]
        position = b64encode(json.dumps(offsets, separators=(",", ":")).encode()).decode()
        return json_reply({"offsetId": position, "count": len(events), "events": events})

    def _consume(
        self, topic: str, query: dict[str, str], limit: int, seconds: float
    ) -> tuple[list[str], dict[str, int]]:
        """Returns when it has `limit` records or the time is up, and not at the first record."""
        with self._store.lock:
            self._take_writes()
            partitions = {f"{topic}-{index}": part for index, part in enumerate(self._partitions(topic))}
            offsets = _start(query, partitions)
            # Kafka's consumer moves to the end if it has no offset, or one that is out of range.
            cursors = {
                name: offsets[name] if part.oldest <= offsets.get(name, -1) <= end else end
                for name, part in partitions.items()
                for end in [len(part.records)]
            }
            # Which partition's records come first differs from one poll to the next.
            self._polls += 1
            names = sorted(partitions, key=lambda name: zlib.crc32(f"{name}{self._polls}".encode()) % 997)
        values: list[str] = []
        deadline = time.monotonic() + seconds
        while True:
            with self._store.lock:
                self._take_writes()
                for name in names:
                    at = cursors[name]
                    if taken := partitions[name].records[at : at + max(limit - len(values), 0)]:
                        values += [text for _, text in taken]
                        offsets[name] = cursors[name] = at + len(taken)
            if len(values) >= limit or (left := deadline - time.monotonic()) <= 0:
                return values, offsets
            time.sleep(min(left, 0.05))

    def _take_writes(self) -> None:
        for event in self._store.take_events():
            self._publish(event, (event.get("created") or event["auditStamp"])["time"] / 1000)

    def _publish(self, event: Json, arrived: float) -> None:
        key = event.get("entityUrn") or event.get("sourceUrn", "")
        if "changeType" in event:
            aspect = ASPECTS.get(event.get("aspectName", ""))
            topic = TIMESERIES if aspect and aspect.time_series else VERSIONED
            self._append(topic, key, arrived, avro_json(_CHANGE_LOG, event))
            return
        payload = json.dumps(event, separators=(",", ":"), ensure_ascii=False)
        platform_event = {
            "header": {"timestampMillis": int(arrived * 1000)},
            "name": "relationshipChangeEvent" if "relationshipType" in event else "entityChangeEvent",
            "payload": {"value": payload, "contentType": "application/json"},
        }
        self._append(PLATFORM, key, arrived, avro_json(_PLATFORM_EVENT, platform_event))

    def _append(self, topic: str, key: str, arrived: float, text: str) -> None:
        partitions = self._partitions(topic)
        partitions[zlib.crc32(key.encode()) % len(partitions)].records.append((arrived, text))

    def _partitions(self, topic: str) -> list[_Partition]:
        partitions = self._topics[topic]
        partitions += [_Partition() for _ in range(self.partitions - len(partitions))]
        return partitions


def _start(query: dict[str, str], partitions: dict[str, _Partition]) -> dict[str, int]:
    if "offsetId" in query:
        try:
            given = json.loads(b64decode(query["offsetId"], validate=True))
            offsets = {name: int(offset) for name, offset in given.items()}
        except (ValueError, TypeError, AttributeError):
            raise ValueError(f"Failed to decode and parse offsetId: {query['offsetId']}") from None
        for name in offsets.keys() - partitions.keys():
            raise ValueError(f"No current assignment for partition {name}")
        return offsets
    if (days := int(query.get("lookbackWindowDays", 0))) <= 0:
        return {name: len(part.records) for name, part in partitions.items()}
    since = time.time() - days * _DAY
    # A partition with nothing inside the window is read from its beginning.
    return {
        name: next(
            (at for at in range(part.oldest, len(part.records)) if part.records[at][0] >= since), part.oldest
        )
        for name, part in partitions.items()
    }


def _failure(status: int, cause: str) -> Reply:
    busy = "Too many simultaneous requests, retry again later."
    return json_reply(
        {"errorMessage": busy if status == 429 else f"An unexpected error occurred: {cause}"}, status
    )


def avro_json(schema: Json, record: Json) -> str:
    """A record as Java's JsonEncoder writes it. Bytes may be given as text."""
    named: dict[str, Json] = {}

    def learn(kind: Any) -> None:
        if isinstance(kind, list):
            for branch in kind:
                learn(branch)
        elif isinstance(kind, dict) and "name" in kind:
            named[kind["name"]] = kind
            learn([field["type"] for field in kind.get("fields", ())])

    def encode(kind: Any, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(kind, list):
            branch = next(branch for branch in kind if branch != "null")
            name = branch if isinstance(branch, str) else branch.get("name", branch["type"])
            return {name: encode(branch, value)}
        kind = named.get(kind, kind) if isinstance(kind, str) else kind
        if isinstance(kind, dict) and kind["type"] == "record":
            return {
                field["name"]: encode(field["type"], value.get(field["name"])) for field in kind["fields"]
            }
        if kind == "bytes" and isinstance(value, str):
            value = value.encode()
        return value.decode("latin-1") if isinstance(value, bytes) else value

    learn(schema)
    return json.dumps(encode(schema, record), separators=(",", ":"), ensure_ascii=False)
