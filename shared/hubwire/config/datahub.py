"""The settings of a connection to DataHub, as in acryl-datahub's client."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hubwire.core.settings import Headers, HttpUrl, StrictModel


class StaticToken(StrictModel):
    token: str


class StaticAuth(StrictModel):
    type: Literal["static"]
    config: StaticToken


class OidcClient(StrictModel):
    token_endpoint: HttpUrl
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None


class OidcAuth(StrictModel):
    type: Literal["oidc_client_credentials"]
    config: OidcClient


DataHubAuth = Annotated[StaticAuth | OidcAuth, Field(discriminator="type")]


class DataHubSettings(StrictModel):
    server: str
    token: str | None = None
    auth: DataHubAuth | None = None
    """In place of `token`: OAuth2 client credentials, as in acryl-datahub."""
    timeout_sec: float = Field(15, gt=0)
    extra_headers: Headers = {}
    ca_certificate_path: str | None = None
    client_certificate_path: str | None = None
    client_key_path: str | None = None
    disable_ssl_verification: bool = False
    # Accepted, and without effect: they tune the SDK's client, which Hubwire does not use.
    retry_status_codes: list[int] | None = None
    retry_max_times: int | None = None
    pool_connections: int | None = None
    pool_maxsize: int | None = None
    openapi_ingestion: bool | None = None
    respect_mcp_sync_marker: bool | None = None
    client_mode: str | None = None
    datahub_component: str | None = None
    server_config_refresh_interval: int | None = None
    tcp_keepalive: bool | None = None
    default_emit_mode: str | None = None

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.auth and self.token:
            raise ValueError("set auth or token, not both")
        return self
