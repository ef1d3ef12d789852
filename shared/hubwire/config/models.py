"""The blocks of a pipeline file. Names and meanings are the daemon's, plus `lambda:`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, RELATIONSHIP_CHANGE
from hubwire.core.settings import AnyCase, Duration, HttpUrl, OneOrMore, StrictModel

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
KafkaAuth = Literal["NONE", "IAM", "SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "MTLS"]

MSK_ARN = r"^arn:[\w-]+:kafka:[\w-]+:\d{12}:cluster/[\w./-]+$"

CLOUD_ROUTE = "cloudevents"
DEFAULT_TOPICS = {
    "mcl": "MetadataChangeLog_Versioned_v1",
    "mcl_timeseries": "MetadataChangeLog_Timeseries_v1",
    "pe": "PlatformEvent_v1",
}
ROUTE_EVENT_TYPES = {
    "mcl": {CHANGE_LOG},
    "mcl_timeseries": {CHANGE_LOG},
    "pe": {ENTITY_CHANGE, RELATIONSHIP_CHANGE},
    CLOUD_ROUTE: {CLOUD_EVENT},
}


class Block(StrictModel):
    type: str
    config: dict[Any, Any] = {}


SOLE_ACTION = "action"
"""The name of a file's `action:`. An entry of `actions:` with this name takes over its state."""


def _expression_text(value: Any) -> Any:
    if isinstance(value, bool):
        # YAML has already made a value of `true`, and of `yes` and `on`.
        return str(value).lower()
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be an expression. Put quotes around one that begins with [ or {")
    return value


ExpressionText = Annotated[str, BeforeValidator(_expression_text)]


class ActionBlock(Block):
    """An entry of `actions:`. ActionSettings checks the further keys once their variables are filled in."""

    name: Any = None
    when: Any = None
    for_each: Any = None


class ActionSettings(StrictModel):
    name: str | None = Field(None, description="For dead letters, metrics and state. By default its type.")
    when: ExpressionText | None = Field(None, description="An expression. The action runs if it is true.")
    for_each: ExpressionText | None = Field(
        None, description="An expression that gives a list. The action runs once for each `item`."
    )

    @field_validator("name")
    @classmethod
    def _plain(cls, name: str) -> str:
        if not is_action_name(name):
            raise ValueError("should be 1 to 48 letters, digits, _ or -")
        return name


def is_action_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name))


class Outline(StrictModel):
    """The file before its variables are filled in. Blocks typed Any have a model of their own."""

    name: str
    enabled: Any = True
    source: Block
    filter: Any = None
    filters: list[Block] = []
    transform: list[Block] = []
    action: Block | None = None
    actions: list[ActionBlock] | None = None
    alert: Any = None
    datahub: Any = None
    options: Any = None
    lambda_: Any = Field(None, alias="lambda")


class Identity(StrictModel):
    name: str = Field(min_length=1, max_length=200)
    enabled: bool = True

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        if any(character < " " for character in name):
            raise ValueError("should be one line of text")
        return name


class Options(StrictModel):
    retry_count: int | None = Field(None, ge=0)
    failure_mode: Annotated[Literal["CONTINUE", "THROW"], AnyCase] = "CONTINUE"
    concurrency: int | None = Field(None, ge=1, le=256)
    rate_limit: float | None = Field(None, gt=0, allow_inf_nan=False)
    failed_events_dir: str | None = None
    """Accepted from the daemon's files and ignored: failed events become dead letters."""


class RegistryClient(StrictModel):
    """The settings of Confluent's Python client."""

    user_info: str | None = Field(None, alias="basic.auth.user.info")
    basic_source: str | None = Field(None, alias="basic.auth.credentials.source")
    token: str | None = Field(None, alias="bearer.auth.token")
    bearer_source: Annotated[Literal["STATIC_TOKEN", "OAUTHBEARER"], AnyCase] | None = Field(
        None, alias="bearer.auth.credentials.source"
    )
    token_url: HttpUrl | None = Field(None, alias="bearer.auth.issuer.endpoint.url")
    client_id: str | None = Field(None, alias="bearer.auth.client.id")
    client_secret: str | None = Field(None, alias="bearer.auth.client.secret")
    scope: str | None = Field(None, alias="bearer.auth.scope")
    logical_cluster: str | None = Field(None, alias="bearer.auth.logical.cluster")
    identity_pool: str | None = Field(None, alias="bearer.auth.identity.pool.id")
    ca: str | None = Field(None, alias="ssl.ca.location")
    certificate: str | None = Field(None, alias="ssl.certificate.location")
    key: str | None = Field(None, alias="ssl.key.location")
    key_password: str | None = Field(None, alias="ssl.key.password")
    timeout: float = Field(10, gt=0)
    # Accepted, and without effect: the engine does the caching and the retrying.
    cache_capacity: int | None = Field(None, alias="cache.capacity")
    cache_ttl: float | None = Field(None, alias="cache.latest.ttl.sec")
    max_retries: int | None = Field(None, alias="max.retries")
    retry_wait: int | None = Field(None, alias="retries.wait.ms")
    retry_max_wait: int | None = Field(None, alias="retries.max.wait.ms")

    @model_validator(mode="after")
    def _oauth_is_complete(self) -> Self:
        if self.bearer_source == "OAUTHBEARER" and not (
            self.token_url and self.client_id and self.client_secret
        ):
            raise ValueError(
                "OAUTHBEARER needs bearer.auth.issuer.endpoint.url, bearer.auth.client.id and "
                "bearer.auth.client.secret"
            )
        return self


class RegistrySettings(StrictModel):
    schema_registry_url: str | None = None
    """It is checked only when a record needs it: JSON events need no registry."""
    schema_registry_config: RegistryClient = Field(default_factory=RegistryClient.model_construct)


class BrokerSettings(StrictModel):
    bootstrap: str = "localhost:9092"
    consumer_config: dict[str, Any] = {}
    client_timeout_seconds: float = Field(60, gt=0)


class Connection(RegistrySettings, BrokerSettings):
    pass


class TopicRoutes(StrictModel):
    mcl: Topic | None = None
    mcl_timeseries: Topic | None = None
    pe: Topic | None = None
    cloudevents: Topic | None = None


class CloudEventSettings(StrictModel):
    keep_fields: OneOrMore = []
    """Fields of a CloudEvent that are kept, although they look like credentials."""


class KafkaSource(CloudEventSettings):
    connection: Connection | None = None
    topic_routes: TopicRoutes | None = None
    # Accepted, and without effect: the prefilter is always on, and offsets are committed batch by batch.
    enable_mcl_pre_deserialization_filter: bool = True
    enable_pre_deserialization_filter: bool = True
    async_commit_enabled: bool = True
    async_commit_interval: int | None = None
    commit_retry_count: int | None = None
    commit_retry_backoff: float | None = None


class Cluster(StrictModel):
    """A Kafka cluster for one pipeline, in place of the one in the stack's parameters."""

    msk_arn: str | None = Field(None, pattern=MSK_ARN)
    bootstrap_servers: OneOrMore = []
    auth: Annotated[KafkaAuth, AnyCase]
    secret_arn: str | None = None
    root_ca_secret_arn: str | None = None
    kms_key_arn: str | None = None
    subnet_ids: OneOrMore = []
    security_group_ids: OneOrMore = []

    @model_validator(mode="after")
    def _can_deploy(self) -> Self:
        if bool(self.msk_arn) == bool(self.bootstrap_servers):
            raise ValueError("set either msk_arn or bootstrap_servers")
        if self.auth in (("PLAIN", "SCRAM-SHA-256") if self.msk_arn else ("IAM",)):
            raise ValueError(f"{'MSK' if self.msk_arn else 'self-managed Kafka'} cannot use auth {self.auth}")
        if self.auth not in ("NONE", "IAM") and not self.secret_arn:
            raise ValueError(f"auth {self.auth} needs secret_arn")
        if bool(self.subnet_ids) != bool(self.security_group_ids):
            raise ValueError("set subnet_ids and security_group_ids together")
        return self


class LambdaSettings(StrictModel):
    memory: int = Field(512, ge=128, le=10_240)
    timeout: int = Field(120, ge=10, le=840)
    """Lambda allows a Kafka mapping no more than 14 minutes."""
    batch_size: int | None = Field(None, ge=1, le=10_000)
    batching_window: int = Field(1, ge=0, le=300)
    starting_position: Annotated[Literal["LATEST", "TRIM_HORIZON"], AnyCase] | None = None
    cluster: Cluster | None = None
    max_silence: Duration | None = None
    """An alarm rings when the pipeline has received no record for this long."""
