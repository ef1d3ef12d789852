"""Connects a pipeline to its brokers and its schema registry. Each client is imported on first use."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from hubwire.clients.aws import Aws
from hubwire.clients.secrets import AwsSecrets
from hubwire.config.models import BrokerSettings, RegistrySettings
from hubwire.config.pipeline_file import CONNECTION, PipelineFile
from hubwire.config.variables import VariableError
from hubwire.core.names import consumer_group
from hubwire.core.record import Record
from hubwire.core.settings import http_url
from hubwire.decode.decoder import Decoder
from hubwire.decode.framing import SchemaId
from hubwire.decode.schemas import Schemas

if TYPE_CHECKING:
    from hubwire.clients.groups import Group
    from hubwire.clients.kafka_history import KafkaHistory

_FUNCTION_TIMEOUT = 15
_DEFAULT_REGISTRY = "${SCHEMA_REGISTRY_URL:-http://localhost:8080/schema-registry/api/}"
_MSK_IAM_CALLBACK = "datahub_actions.utils.kafka_msk_iam:oauth_cb"
# Meant for Java clients, which share these variables in DataHub's Helm chart.
_JAVA_PROPERTIES = (
    *("ssl.keystore", "ssl.truststore", "kafkastore.", "basic.auth.", "schema.registry.", "sasl.jaas."),
    *("sasl.client.callback.", "sasl.login.", "ssl.protocol", "ssl.enabled.protocols"),
)


class KafkaConnection:
    def __init__(self, file: PipelineFile, environment: Mapping[str, str]) -> None:
        self._file = file
        self._environment = environment

    @property
    def brokers(self) -> BrokerSettings:
        return self._file.reader.read(CONNECTION, BrokerSettings, part=True)

    def decoder(self, aws: Aws) -> Decoder:
        return Decoder.for_pipeline(self._file, Schemas(partial(self._schema, aws)))

    def group(self, name: str) -> "Group":
        from hubwire.clients.groups import Group

        return Group(self.consumer_settings(), name, self.brokers.client_timeout_seconds)

    def consumer_settings(self) -> dict[str, Any]:
        """Gather librdkafka's settings as the daemon does, but with a consumer group of Hubwire's own."""
        brokers = self.brokers
        inherited = {
            name.removeprefix("KAFKA_PROPERTIES_")
            .lower()
            .replace("_", ".")
            .replace("oauth.cb", "oauth_cb"): value
            for name, value in self._environment.items()
            if name.startswith("KAFKA_PROPERTIES_") and value
        }
        self._file.variables.redactor.add_settings(inherited)
        settings = {
            "bootstrap.servers": brokers.bootstrap,
            **{name: value for name, value in inherited.items() if not name.startswith(_JAVA_PROPERTIES)},
            **brokers.consumer_config,
            "group.id": consumer_group(
                None, self._file.name, environment=self._file.variables.environment_name
            ),
        }
        if "oauth_cb" in settings:
            settings["oauth_cb"] = self._oauth_callback(settings["oauth_cb"])
        return settings

    def fetch_record(self, aws: Aws, secrets: AwsSecrets, position: Record) -> Record:
        """Read the one record at a position, such as a record that was too large for a mapping."""
        from hubwire.clients.kafka import fetch_record

        return fetch_record(self._reader_settings(aws, secrets), position)

    def history(self, aws: Aws, secrets: AwsSecrets) -> "KafkaHistory":
        from hubwire.clients.kafka_history import KafkaHistory

        return KafkaHistory(self._reader_settings(aws, secrets), self._reader_timeout)

    def group_to_read(self, aws: Aws, secrets: AwsSecrets, name: str) -> "Group":
        from hubwire.clients.groups import Group

        return Group(self._reader_settings(aws, secrets), name, self._reader_timeout)

    @property
    def _reader_timeout(self) -> float:
        # A function reads no `connection`, whose variables may be set only for local runs.
        is_deployed = self._environment.get("HUBWIRE_KAFKA_CLUSTER")
        return _FUNCTION_TIMEOUT if is_deployed else self.brokers.client_timeout_seconds

    def _reader_settings(self, aws: Aws, secrets: AwsSecrets) -> dict[str, Any]:
        """For a reader that joins no group. A deployed function reads the cluster of its mappings."""
        from hubwire.clients.kafka_auth import DeployedCluster

        get = self._environment.get
        if not (cluster := get("HUBWIRE_KAFKA_CLUSTER")):
            return self.consumer_settings()
        settings = DeployedCluster(
            cluster,
            get("HUBWIRE_KAFKA_AUTH") or "NONE",
            get("HUBWIRE_KAFKA_SECRET") or "",
            get("HUBWIRE_KAFKA_ROOT_CA_SECRET") or "",
        ).client_settings(aws, secrets)
        self._file.variables.redactor.add_settings(settings)
        return {**settings, "group.id": get("HUBWIRE_KAFKA_FETCH_GROUP") or "hubwire.fetch"}

    def _oauth_callback(self, path: str) -> Any:
        from pkgutil import resolve_name

        from hubwire.clients.kafka_auth import msk_token

        if path == _MSK_IAM_CALLBACK:
            region = self._environment.get("AWS_REGION") or self._environment.get("AWS_DEFAULT_REGION")
            return lambda _: msk_token(region or "us-east-1")
        try:
            return resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            at = (*CONNECTION, "consumer_config", "oauth_cb")
            raise self._file.document.error(at, f"cannot be loaded: {error}") from None

    def _schema(self, aws: Aws, schema_id: SchemaId) -> str:
        from hubwire.clients.http import Tls
        from hubwire.clients.registry import confluent_schema, glue_schema

        if isinstance(schema_id, str):
            return glue_schema(aws, schema_id)
        file = self._file
        settings = file.reader.read(CONNECTION, RegistrySettings, part=True)
        try:
            addresses = (
                settings.schema_registry_url
                or self._environment.get("KAFKA_SCHEMAREGISTRY_URL")
                or file.variables.expand(_DEFAULT_REGISTRY)
            ).split(",")
            file.variables.redactor.add_settings(addresses)
            urls = list(map(http_url, addresses))
        except (VariableError, ValueError) as error:
            raise file.document.error((*CONNECTION, "schema_registry_url"), str(error)) from None
        client = settings.schema_registry_config
        ca, certificate, key = map(file.locate, (client.ca, client.certificate, client.key))
        tls = Tls(ca, certificate, key, client.key_password)
        return confluent_schema(schema_id, urls, client, tls, file.variables.redactor)
