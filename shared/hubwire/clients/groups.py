"""Looks at Kafka's topics and consumer groups from outside, and sets a group's offsets."""

import time
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from hubwire.clients import kafka
from hubwire.core.errors import HubwireError
from hubwire.core.record import Partition

_JOIN_TIMEOUT = 120
"""A group first waits out the session of a member that disconnected without leaving."""


class GroupInUseError(HubwireError):
    def __init__(self, group: str) -> None:
        super().__init__(f"The consumer group {group} still has a member.")


class Group(kafka.KafkaClient):
    """A consumer group. It reads no records, and joins only if the broker cannot describe groups."""

    def __init__(self, settings: dict[str, Any], name: str, timeout: float) -> None:
        super().__init__({"session.timeout.ms": 6000, **settings, "group.id": name})
        self.name = name
        self._timeout = timeout
        self._is_sole_member = False

    def topics(self) -> dict[str, list[Partition]]:
        with kafka.as_unavailable(self._cause):
            # A SASL token is fetched by the first poll.
            self._consumer.poll(0)
            topics = self._consumer.list_topics(timeout=self._timeout).topics
        return {
            name: [(name, number) for number in sorted(topic.partitions)] for name, topic in topics.items()
        }

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """The oldest offset, and the next one."""
        with kafka.as_unavailable(self._cause):
            return self._consumer.get_watermark_offsets(TopicPartition(*partition), timeout=self._timeout)

    def committed(self, partitions: list[Partition]) -> dict[Partition, int]:
        with kafka.as_unavailable(self._cause):
            positions = self._consumer.committed(
                [TopicPartition(*partition) for partition in partitions], timeout=self._timeout
            )
            for error in filter(None, (position.error for position in positions)):
                raise KafkaException(error)
        return {
            (position.topic, position.partition): position.offset
            for position in positions
            if position.offset >= 0
        }

    def require_idle(self, partitions: list[Partition]) -> None:
        if self._is_sole_member:
            return
        with kafka.as_unavailable(self._cause):
            members = self._members()
            if members is None:
                self._is_sole_member = self._join(partitions) >= set(partitions)
        if not (members == 0 or self._is_sole_member):
            raise GroupInUseError(self.name)

    def commit(self, offsets: dict[Partition, int], partitions: list[Partition]) -> None:
        with kafka.as_unavailable(self._cause):
            try:
                self._commit(offsets)
            except KafkaException as error:
                if error.args[0].code() not in kafka.REASSIGNED:
                    raise
                # Some brokers take a commit only from a member, once the group has had one.
                self.require_idle(partitions)
                self._commit(offsets)

    def _members(self) -> int | None:
        consumer_only = ("group.id", "session.timeout.ms", "auto.offset.reset", "max.poll.interval.ms")
        admin = AdminClient(
            {key: value for key, value in self._settings.items() if key not in consumer_only}
            | {"log_level": 2}
        )
        admin.poll(0)
        try:
            futures = admin.describe_consumer_groups([self.name], request_timeout=self._timeout)
            return len(futures[self.name].result().members)
        except KafkaException as error:
            members_by_error = {KafkaError._UNSUPPORTED_FEATURE: None, KafkaError.GROUP_ID_NOT_FOUND: 0}
            if error.args[0].code() not in members_by_error:
                raise
            return members_by_error[error.args[0].code()]

    def _join(self, partitions: list[Partition]) -> set[Partition]:
        """Join and return the assignment, which is incomplete if the group has another member."""
        assignments: list[set[Partition]] = []

        def on_assign(consumer: Consumer, assigned: list[TopicPartition]) -> None:
            assignments.append({(position.topic, position.partition) for position in assigned})
            consumer.assign([])

        self._consumer.subscribe(sorted({topic for topic, _ in partitions}), on_assign=on_assign)
        give_up = time.monotonic() + _JOIN_TIMEOUT
        while not assignments and time.monotonic() < give_up:
            self._consumer.poll(0.1)
        return assignments[0] if assignments else set()
