"""Kafka through confluent-kafka: the consumer of `hubwire run`, and the fetching of one record."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, Message, TopicPartition

from hubwire.core.deadline import bounded
from hubwire.core.errors import ConfigError, PermanentError, UnavailableError
from hubwire.core.record import Partition, Record, kafka_record, partition_of, place_of

log = logging.getLogger("hubwire")

_TIMEOUT = 15
REASSIGNED = (KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID)


class KafkaClient:
    """Holds a consumer, and the cause of its last fault, which librdkafka tells only to a callback."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._last_error = ""
        self._settings = {**settings, "error_cb": self._on_error}
        self._consumer = consumer(self._settings)

    def close(self) -> None:
        self._consumer.close()

    def _commit(self, offsets: dict[Partition, int]) -> None:
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        for result in self._consumer.commit(offsets=positions, asynchronous=False):
            if result.error:
                raise KafkaException(result.error)

    def _cause(self, error: KafkaException) -> str:
        # Only a poll delivers the cause to `_on_error`.
        self._consumer.poll(0)
        return self._last_error or text_of(error)

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()


class KafkaReader(KafkaClient):
    """A member of a consumer group that commits only when it is told to."""

    def __init__(self, settings: dict[str, Any], topics: Iterable[str], *, commits: bool) -> None:
        self._earliest = settings["auto.offset.reset"] == "earliest"
        self._commits = commits
        self._topics = list(topics)
        self.assigned = False
        super().__init__(settings)

    def connect(self, timeout: float, cancelled: Callable[[], bool]) -> None:
        give_up = time.monotonic() + timeout
        waiting = list(self._topics)
        while waiting and not cancelled():
            try:
                # One topic at a time needs no right to describe the whole cluster.
                self._consumer.list_topics(waiting[-1], timeout=min(timeout, 2))
                waiting.pop()
            except KafkaException as error:
                cause = self._cause(error)
                if time.monotonic() >= give_up:
                    raise unreachable(cause) from None
        self._consumer.subscribe(self._topics, on_assign=self._on_assign)

    def poll(self, limit: int, timeout: float) -> list[Record]:
        records = []
        with as_unavailable():
            messages = self._consumer.consume(limit, timeout)
        for message in messages:
            failure = message.error()
            if failure is None:
                records.append(record_of(message))
            elif failure.fatal():
                raise UnavailableError(f"Kafka: {failure.str()}")
            else:
                self._on_error(failure)
        return records

    def commit(self, records: list[Record]) -> None:
        """Commit a batch in which every record has an outcome."""
        try:
            self._commit({partition_of(record): record["offset"] + 1 for record in records})
        except KafkaException as error:
            if error.args[0].code() not in REASSIGNED:
                raise UnavailableError(f"Kafka refused the commit: {text_of(error)}") from None
            log.warning("The partitions were reassigned before the commit, so the batch will come again.")

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Without a commit, a partition that stays quiet until a restart would begin again at its new end.
        positions = consumer.committed(partitions, timeout=_TIMEOUT) if partitions else []
        fresh = [position for position in positions if position.offset == OFFSET_INVALID]
        for position in fresh:
            low, high = consumer.get_watermark_offsets(position, timeout=_TIMEOUT)
            position.offset = low if self._earliest else high
        consumer.assign(positions)
        self._commit({(position.topic, position.partition): position.offset for position in fresh})
        self.assigned = True

    def _commit(self, offsets: dict[Partition, int]) -> None:
        if self._commits and offsets:
            super()._commit(offsets)

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and error.str() != self._last_error:
            self._last_error = error.str()
            log.warning("Kafka: %s", error.str())


def fetch_record(settings: dict[str, Any], position: Record) -> Record:
    """Read the record at one offset, without joining a group."""
    reader = consumer({**settings, "auto.offset.reset": "error", "enable.partition.eof": True})
    place = place_of(position)
    with closing(reader), as_unavailable():
        reader.assign([TopicPartition(*partition_of(position), position["offset"])])
        if (message := next_message(reader, 2 * _TIMEOUT)) is None:
            raise UnavailableError(f"Kafka did not give {place} in time. Can the function reach it?")
        failure = message.error()
        if failure is None and message.offset() == position["offset"]:
            return record_of(message)
        if failure is None or failure.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._PARTITION_EOF):
            raise PermanentError(f"Kafka no longer holds {place}: it is past retention, or compacted.")
        raise UnavailableError(f"Kafka refused to give {place}: {failure.str()}")


def next_message(reader: Consumer, timeout: float) -> Message | None:
    """None if nothing comes within the timeout, or before the invocation's deadline."""
    message = reader.poll(0)
    give_up = time.monotonic() + bounded(timeout) if message is None else 0
    while message is None and time.monotonic() < give_up:
        # In short waits, so that Ctrl-C is heard.
        message = reader.poll(0.2)
    return message


def consumer(settings: dict[str, Any]) -> Consumer:
    fixed = {
        "enable.auto.commit": False,
        # `_on_assign` gives the whole assignment, which the incremental protocols do not allow.
        "partition.assignment.strategy": "range",
        "logger": logging.getLogger("hubwire.librdkafka"),
    }
    if callback := settings.get("oauth_cb"):
        fixed["oauth_cb"] = _with_first_token(callback, settings.get("sasl.oauthbearer.config"))
    try:
        return Consumer({**settings, **fixed})
    except KafkaException as error:
        raise ConfigError.of(f"consumer_config: {text_of(error)}") from None


def _with_first_token(callback: Callable[[Any], Any], config: str | None) -> Callable[[Any], Any]:
    """Fetch the first token here. If the client's own call fails, it waits 10 seconds and hides the cause."""
    try:
        tokens = [callback(config)]
    except Exception as error:  # noqa: BLE001 - the callback may be the user's
        reason = f"{type(error).__name__}: {error}"
        raise UnavailableError(f"No token for signing in to Kafka could be fetched: {reason}") from None
    return lambda config: tokens.pop() if tokens else callback(config)


def record_of(message: Message) -> Record:
    raw: Any = message
    return kafka_record(
        raw.topic(), raw.partition(), raw.offset(), raw.timestamp()[1], raw.value(), raw.key(), raw.headers()
    )


def text_of(error: KafkaException) -> str:
    return str(error.args[0].str())


@contextmanager
def as_unavailable(explain: Callable[[KafkaException], str] = text_of) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise UnavailableError(f"Kafka: {explain(error)}") from None


def unreachable(cause: str) -> UnavailableError:
    return UnavailableError(f"Kafka cannot be reached: {cause}", no_answer=True)
