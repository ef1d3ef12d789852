"""The `cloudevents` action, with its Kafka and HTTP transports."""

from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

from hubwire.builtin.cloudevents.documents import document_of, operation_of
from hubwire.builtin.cloudevents.settings import CloudEventsSettings, HttpDestination, KafkaDestination
from hubwire.clients.http import HttpClient, Tls
from hubwire.clients.oauth import bearer
from hubwire.config.document import KeyPath
from hubwire.config.reader import SettingsReader
from hubwire.core import jsonio
from hubwire.core.aspects import SECRET_BEARING
from hubwire.core.event import CHANGE_LOG, Event
from hubwire.core.redaction import origin_of
from hubwire.core.retry import RetryPolicy
from hubwire.plugins.contract import Permission
from hubwire.plugins.services import PluginServices

_CONTENT_TYPE = "application/cloudevents+json; charset=UTF-8"


class CloudEventsAction:
    """Publish each change as a CloudEvent, to Kafka or over HTTPS, at least once."""

    rate = 50
    Config = CloudEventsSettings

    def __init__(self, config: CloudEventsSettings, services: PluginServices) -> None:
        self._config = config
        self._transport: _KafkaTransport | _HttpTransport
        if config.kafka:
            self._transport = _KafkaTransport(config.kafka, services)
            self.flush = self._transport.flush
        elif http := config.http:
            self._transport = _HttpTransport(http, services)
            waits = http.initial_backoff_ms / 1000, http.max_backoff_ms / 1000
            self.retries = RetryPolicy(http.max_attempts - 1, *waits)

    @staticmethod
    def file_permissions(reader: SettingsReader, at: KeyPath) -> list[Permission]:
        cluster = reader.value((*at, "kafka"), ["msk_arn"]).get("msk_arn")
        if not cluster:
            return []
        topic = f"{cluster.replace(':cluster/', ':topic/')}/{reader.value((*at, 'kafka', 'topic'))}"
        needed = {cluster: ("Connect", "WriteDataIdempotently"), topic: ("DescribeTopic", "WriteData")}
        return [Permission(f"kafka-cluster:{name}", arn) for arn, names in needed.items() for name in names]

    def wants(self, event: Event) -> bool:
        """Secret-bearing aspects and RESTATE changes need their exact operation: `*` skips them."""
        operation, named = operation_of(event), self._config.operations
        body = event.body if event.event_type == CHANGE_LOG else {}
        if body.get("aspectName") in SECRET_BEARING or body.get("changeType") == "RESTATE":
            return operation in named
        return any(fnmatchcase(operation, pattern) for pattern in named)

    def act(self, event: Event) -> bool:
        return self._transport.send(event, document_of(event, self._config.source))

    def preview(self, event: Event) -> str:
        document = document_of(event, self._config.source)
        return f"{self._transport.destination}\n{jsonio.dumps(document).decode()}"


class _KafkaTransport:
    def __init__(self, config: KafkaDestination, services: PluginServices) -> None:
        from hubwire.clients.kafka_auth import iam_settings
        from hubwire.clients.producer import KafkaWriter

        self._config = config
        self._services = services
        given = config.producer_config
        files = {key: services.locate(given[key]) for key in given if key.endswith(".location")}
        settings = {
            "bootstrap.servers": ",".join(config.bootstrap_servers),
            "delivery.timeout.ms": config.delivery_timeout_ms,
            "request.timeout.ms": config.request_timeout_ms,
            "socket.connection.setup.timeout.ms": config.max_block_ms,
            # Java's default, so that other producers put a subject in the same partition.
            "partitioner": "murmur2_random",
            **(iam_settings(config.msk_arn) if config.msk_arn else {}),
        }
        self._writer = KafkaWriter(settings | given | files, config.topic)
        self.destination = f"To the topic {config.topic}"

    def send(self, event: Event, document: dict[str, Any]) -> bool:
        key, headers = document.get("subject", event.key), {"content-type": _CONTENT_TYPE}
        self._writer.send(key, jsonio.dumps(document), headers, lambda: self._services.acknowledge(event))
        return False

    def flush(self) -> None:
        self._writer.flush(self._config.delivery_timeout_ms / 1000 + 1)


class _HttpTransport:
    def __init__(self, config: HttpDestination, services: PluginServices) -> None:
        self._config = config
        mtls, locate = config.mtls, services.locate
        files = (locate(mtls.certificate), locate(mtls.key), mtls.key_password) if mtls else ()
        self._http = HttpClient(
            Tls(locate(config.ca), *files), connect_timeout=config.connect_timeout_ms / 1000
        )
        self._oauth = config.oauth2.credentials(self._http, services.redactor) if config.oauth2 else None
        self.destination = f"POST {origin_of(config.url)}"

    def send(self, event: Event, document: dict[str, Any]) -> bool:
        config = self._config
        key = quote(document["id"], safe="/:@", errors="replace")
        headers = {**config.headers, "Content-Type": _CONTENT_TYPE, "Idempotency-Key": key}
        body, timeout = jsonio.dumps(document), config.request_timeout_ms / 1000
        with bearer(self._oauth, config.bearer_token) as auth:
            self._http.request("POST", config.url, body=body, headers=headers | auth, timeout=timeout)
        return True
