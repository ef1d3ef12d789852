"""What a real cluster does and the embedded one does not: lookups of offsets by time, and SASL tokens."""

import time

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from hubwire.clients import kafka_history
from hubwire.clients.kafka import consumer
from hubwire.core.errors import UnavailableError
from hubwire.testing import wire
from tests.support.history import make_past


class IndexedConsumer:
    """Answers as a broker does: with the first offset whose time is at or after the one asked for."""

    def __init__(self, settings, times, assigned):
        self._consumer, self._times, self._assigned = consumer(settings), times, assigned

    def __getattr__(self, name):
        return getattr(self._consumer, name)

    def assign(self, positions):
        self._assigned += [position.offset for position in positions]
        self._consumer.assign(positions)

    def offsets_for_times(self, positions, timeout):
        (wanted,) = positions
        offsets = (offset for offset, millis in enumerate(self._times) if millis >= wanted.offset)
        return [TopicPartition(wanted.topic, wanted.partition, next(offsets, OFFSET_END))]


@pytest.fixture
def replay(request, monkeypatch):
    """Replays events of these ages in hours. Returns the offsets sent, and those that reads began at."""

    def run(ages, *options):
        past, assigned = make_past("kafka", request), []
        times = [int((time.time() - hours * 3600) * 1000) for hours in ages]
        monkeypatch.setattr(
            "hubwire.clients.kafka.consumer", lambda settings: IndexedConsumer(settings, times, assigned)
        )
        past.write()
        for offset, millis in enumerate(times):
            past.publish(wire.tag_event(str(offset)), millis)
        assert past.replay("--apply", *options).status == 0
        return sorted(map(int, past.sent)), set(assigned)

    return run


def test_the_brokers_index_finds_a_period_without_a_search(replay):
    sent, sought = replay([9, 8.5, 8, 7, 5, 4, 2, 1.5, 1, 0.5], "--until", "3h")
    assert (sent, sought) == ([4, 5], {4, 7, 9})


def test_a_period_after_the_last_record_is_empty(replay):
    assert replay([9, 8, 7])[0] == []


@pytest.mark.parametrize(
    ("ages", "options", "expected"),
    [
        ([7, 5, -24, -24, 4, 2], (), [1, 4, 5]),
        ([7, 5, -24, 4.5, 4, 3.5, 2, 1], ("--until", "3h"), [1, 3, 4, 5]),
    ],
)
def test_a_producer_whose_clock_is_ahead_does_not_cut_the_period_short(replay, ages, options, expected):
    assert replay(ages, *options)[0] == expected


def signing_in(kafka, callback):
    sasl = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": callback}
    return kafka_history.KafkaHistory({"bootstrap.servers": kafka.bootstrap, "group.id": "group", **sasl}, 1)


def test_a_token_that_cannot_be_fetched_is_an_error_with_its_cause(kafka):
    def expired(_config):
        raise RuntimeError("the SSO session has expired")

    with pytest.raises(UnavailableError, match=r"signing in to Kafka.*the SSO session has expired"):
        signing_in(kafka, expired)


def test_the_first_token_is_fetched_once(kafka):
    calls = []

    def token(config):
        calls.append(config)
        return "token", time.time() + 900

    signing_in(kafka, token).close()
    assert len(calls) == 1
