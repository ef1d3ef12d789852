"""acryl-datahub-actions' own pipeline and consume loop, fed from a list in place of a broker."""

import json
import tempfile
import warnings
from unittest import mock

from confluent_kafka.serialization import MessageField, SerializationContext
from datahub_actions.pipeline.pipeline import Pipeline


class _Message:
    def __init__(self, record, value):
        self._record, self._value = record, value

    def topic(self):
        return self._record["topic"]

    def partition(self):
        return self._record["partition"]

    def offset(self):
        return self._record["offset"]

    def value(self):
        return self._value

    def error(self):
        return None


class _Consumer:
    """Does what a DeserializingConsumer does, with the deserializer that the daemon set up."""

    def __init__(self, settings):
        self._deserialize = settings["value.deserializer"]
        self.pending = iter(())
        self.source = None

    def poll(self, timeout):
        for record, raw in self.pending:
            return _Message(
                record, self._deserialize(raw, SerializationContext(record["topic"], MessageField.VALUE))
            )
        self.source.running = False
        return None

    def _nothing(self, *arguments, **options):
        return None

    list_topics = subscribe = store_offsets = close = _nothing


class Daemon:
    def __init__(self, registry_url, action, **blocks):
        self._failures = tempfile.TemporaryDirectory()
        config = {
            "name": "daemon",
            "source": {"type": "kafka", "config": {"connection": {"schema_registry_url": registry_url}}},
            "action": {"type": "hello_world"},
            "options": {"failed_events_dir": self._failures.name, "failure_mode": "THROW"},
            **blocks,
        }
        with mock.patch("confluent_kafka.DeserializingConsumer", _Consumer), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pipeline = Pipeline.create(config)
        self._pipeline.action.act = action
        self._pipeline.source.consumer.source = self._pipeline.source

    def consume(self, records_and_values):
        self._pipeline.source.consumer.pending = iter(records_and_values)
        self._pipeline.run()


def daemon_envelopes(registry_url, **blocks):
    """A function from records and their raw values to the envelopes that the daemon delivers."""
    delivered = []
    daemon = Daemon(registry_url, lambda event: delivered.append(json.loads(event.as_json())), **blocks)

    def consume(records, values):
        delivered.clear()
        daemon.consume(zip(records, values, strict=True))
        return list(delivered)

    return consume
