"""Records: what arrives, before it is decoded.

A record stays the dict that Lambda sent, because most are filtered out and a dead letter must hold it as it
arrived. One from Kafka has `topic`, `partition`, `offset`, `timestamp` and a base64 `value`. One from a
file has `file`, `offset` (its position there) and `value`. One that was too large for Lambda has a Kafka
position and `fetch` in place of a value. One from DataHub's Events API has `encoding`, and its value as text.
"""

import re
from collections import Counter
from hashlib import blake2b
from operator import itemgetter
from typing import Any

import pybase64

Record = dict[str, Any]
Partition = tuple[str, int]

AVRO_JSON = "avro-json"
_PLATFORM_TIME = re.compile(r'\{"header":\{"timestampMillis":(\d{1,15})\}')
_CHANGE_TIME = re.compile(r'"created":\{"[\w.]+":\{"time":(\d{1,15}),')
_new_digest = blake2b(digest_size=16).copy
"""A copy takes half the time of a new one."""


def file_record(file: str, position: int, content: bytes) -> Record:
    return {"file": file, "offset": position, "value": pybase64.b64encode_as_string(content)}


def position_record(topic: str, partition: int, offset: int) -> Record:
    return {"topic": topic, "partition": partition, "offset": offset, "fetch": True}


def kafka_record(
    topic: str,
    partition: int,
    offset: int,
    timestamp: int,
    value: bytes | None,
    key: bytes | None = None,
    headers: list[tuple[str, bytes | None]] | None = None,
) -> Record:
    """A Kafka message in the form that Lambda gives it."""
    record: Record = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "timestamp": timestamp,
        "timestampType": "CREATE_TIME",
        "headers": [{name: list(content or b"")} for name, content in headers or ()],
    }
    for name, content in (("key", key), ("value", value)):
        if content is not None:
            record[name] = pybase64.b64encode_as_string(content)
    return record


def events_api_records(topic: str, first: int, values: list[str]) -> list[Record]:
    """One reply of the Events API, which gives an event no partition, offset or timestamp.

    `offset` counts the topic's events and only puts them in order. If the topic has several partitions, a
    second read may order them differently. `timestamp` is the event's own. `repeat` tells equal events apart.
    """
    records = []
    for offset, value in enumerate(values, first):
        record = {"topic": topic, "partition": 0, "offset": offset, "encoding": AVRO_JSON, "value": value}
        if match := _PLATFORM_TIME.match(value) or _CHANGE_TIME.match(value, value.rfind('"created":')):
            record["timestamp"] = int(match[1])
        records.append(record)
    if len(set(values)) < len(values):
        seen: Counter[str] = Counter()
        for record, value in zip(records, values, strict=True):
            if seen[value]:
                record["repeat"] = seen[value]
            seen[value] += 1
    return records


def record_id(record: Record) -> str:
    """The event's id. The timestamp keeps it unique when a topic is re-created."""
    if "encoding" in record:
        identity = f"{record.get('topic')}:{record.get('repeat', 0)}:{record.get('value')}"
    elif "topic" in record:
        identity = f"{record['topic']}:{record['partition']}:{record['offset']}:{record.get('timestamp')}"
    else:
        identity = f"{record['offset']}:{record['value']}"
    digest = _new_digest()
    digest.update(identity.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


def headers_of(record: Record) -> dict[str, bytes]:
    """By lower-case name. Lambda gives each byte as a number, and some as negative ones."""
    try:
        listed = [pair for header in record.get("headers") or [] for pair in header.items()]
        return {name.lower(): bytes(number % 256 for number in value or []) for name, value in listed}
    except (TypeError, AttributeError):
        raise ValueError("they are not as Lambda gives them") from None


def partition_of(record: Record) -> Partition:
    return record.get("topic", ""), record.get("partition", 0)


def oldest_timestamp(records: list[Record]) -> int | None:
    try:
        oldest: int | None = min(map(itemgetter("timestamp"), records))
    except (KeyError, TypeError, ValueError):
        oldest = None
    return oldest or min(filter(None, (record.get("timestamp") for record in records)), default=None)


def place_of(record: Record) -> str:
    """Where a record came from, as shown in logs and errors."""
    if "topic" in record:
        return f"{record['topic']}-{record['partition']}@{record['offset']}"
    return f"{record['file']}#{record['offset']}"


def is_record(value: object) -> bool:
    """Whether a value from outside has the fields that the functions above rely on."""
    if not isinstance(value, dict) or not isinstance(value.get("offset"), int):
        return False
    if not isinstance(value.get("timestamp") or 0, int):
        return False
    if "topic" in value:
        return isinstance(value["topic"], str) and isinstance(value.get("partition"), int)
    return "file" in value and "value" in value
