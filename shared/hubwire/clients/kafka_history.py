"""Reads a period of Kafka's topics. Partitions are assigned by hand, so no group is joined or moved."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from hubwire.clients.kafka import KafkaClient, next_message, record_of, text_of, unreachable
from hubwire.core.deadline import bounded
from hubwire.core.errors import PermanentError, UnavailableError
from hubwire.core.period import DISORDER, Period, Span, first_offset_at
from hubwire.core.record import Record

_SETTINGS = {
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
    "queued.max.messages.kbytes": 8192,
    # A fetch that waits at the end of one partition holds up the first fetch of the next.
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 10,
}


class KafkaHistory(KafkaClient):
    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        super().__init__({**settings, **_SETTINGS, "log_level": 2})
        self._timeout = timeout
        # Older releases of confluent-kafka take their SASL token only in a poll.
        self._consumer.poll(0)

    def locate(self, topic: str, period: Period) -> tuple[list[Span], list[int | None]]:
        spans: list[Span] = []
        cuts: list[int | None] = []
        with self._errors():
            for partition in self._partitions(topic):
                place = TopicPartition(topic, partition)
                low, high = self._consumer.get_watermark_offsets(place, timeout=bounded(self._timeout))
                if low > 0:
                    oldest = self._time_at(topic, partition, low) if low < high else math.inf
                    if oldest > period.since * 1000:
                        cuts.append(None if oldest == math.inf else int(oldest))
                first = self._start_at(topic, partition, period.since - DISORDER, low, high)
                end = self._end_at(topic, partition, period.until + DISORDER, first, high)
                if first < end:
                    spans.append({"topic": topic, "partition": partition, "next": first, "end": end})
        return spans, cuts

    def read(self, span: Span) -> Iterator[tuple[list[Record], Span | None]]:
        with self._errors():
            for record in self._records(span["topic"], span["partition"], span["next"]):
                following = record["offset"] + 1
                if following >= span["end"]:
                    yield [record] if following == span["end"] else [], None
                    return
                yield [record], {**span, "next": following}
        yield [], None

    def _partitions(self, topic: str) -> list[int]:
        metadata = self._consumer.list_topics(topic, timeout=bounded(self._timeout)).topics[topic]
        if metadata.error:
            raise PermanentError(f"Kafka cannot describe the topic {topic}: {metadata.error.str()}")
        return sorted(metadata.partitions)

    def _start_at(self, topic: str, partition: int, moment: float, low: int, high: int) -> int:
        if (offset := self._indexed_offset(topic, partition, moment, low, high)) is not None:
            return offset
        return first_offset_at(moment, low, high, partial(self._time_at, topic, partition))

    def _end_at(self, topic: str, partition: int, moment: float, low: int, high: int) -> int:
        time_at = partial(self._time_at, topic, partition)
        offset = self._indexed_offset(topic, partition, moment, low, high)
        # The index stops at the first record from a producer whose clock is ahead, which would cut off the
        # rest of the period. So the next record and the last have to be past the moment too.
        if offset is not None and all(
            time_at(later) >= moment * 1000 for later in {min(offset + 1, high - 1), high - 1}
        ):
            return offset
        return first_offset_at(moment, low, high, time_at)

    def _indexed_offset(self, topic: str, partition: int, moment: float, low: int, high: int) -> int | None:
        """The broker's own answer. None if it has no such record, or no index of times: both look alike."""
        if low >= high:
            return None
        wanted = TopicPartition(topic, partition, max(int(moment * 1000), 0))
        (answer,) = self._consumer.offsets_for_times([wanted], timeout=bounded(self._timeout))
        return None if answer.error or answer.offset < 0 else int(min(max(answer.offset, low), high))

    def _time_at(self, topic: str, partition: int, offset: int) -> float:
        record = next(self._records(topic, partition, offset), None)
        return record["timestamp"] if record else math.inf

    def _records(self, topic: str, partition: int, offset: int) -> Iterator[Record]:
        """Up to the partition's end. Compaction and transactions leave gaps between the offsets."""
        self._consumer.assign([TopicPartition(topic, partition, offset)])
        while (message := next_message(self._consumer, self._timeout)) is not None:
            failure = message.error()
            if failure is None:
                yield record_of(message)
            elif failure.code() == KafkaError._PARTITION_EOF:
                return
            elif failure.code() == KafkaError._AUTO_OFFSET_RESET:
                raise PermanentError(
                    f"Kafka's retention deleted records of {topic} while they were being read. Try again."
                )
            else:
                raise UnavailableError(f"Kafka refused to give {topic}-{partition}: {failure.str()}")
        raise unreachable(self._last_error or f"it did not give {topic}-{partition} in time")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if error.args[0].code() not in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
                raise UnavailableError(f"Kafka: {text_of(error)}") from None
            raise unreachable(self._cause(error)) from None
