"""Schema registries: Confluent's, DataHub's internal one, which speaks the same API, and Glue."""

from uuid import UUID

from hubwire.clients.aws import Aws, AwsError
from hubwire.clients.http import HttpClient, Tls, basic_auth
from hubwire.clients.oauth import ClientCredentials
from hubwire.config.models import RegistryClient
from hubwire.core.errors import DecodeError, PermanentError, TransientError, UnavailableError
from hubwire.core.redaction import Redactor


def confluent_schema(
    schema_id: int | UUID, urls: list[str], settings: RegistryClient, tls: Tls, redactor: Redactor
) -> str:
    """The schema's text, from the first address that answers."""
    http, headers = HttpClient(tls), _headers(settings, redactor)
    path = f"/schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"
    failures, no_answer = [], False
    for url in urls:
        try:
            reply = http.request("GET", url.rstrip("/") + path, headers=headers, timeout=settings.timeout)
            return str(reply.json()["schema"])
        except (TransientError, PermanentError) as error:
            if error.http_status == 404:
                message = f"The registry has no schema {schema_id}. Is schema_registry_url right? {error}"
                raise DecodeError(message) from None
            failures.append(str(error))
            no_answer |= error.no_answer
        except (ValueError, KeyError, TypeError):
            failures.append("Its reply holds no schema. Is schema_registry_url right?")
    raise UnavailableError(f"The schema registry is unavailable. {' '.join(failures)}", no_answer=no_answer)


def _headers(settings: RegistryClient, redactor: Redactor) -> dict[str, str]:
    headers = {
        "Authorization": (settings.token and f"Bearer {settings.token.strip()}")
        or (settings.user_info and basic_auth(settings.user_info)),
        "target-sr-cluster": settings.logical_cluster,
        "Confluent-Identity-Pool-Id": settings.identity_pool,
    }
    if settings.bearer_source == "OAUTHBEARER" and settings.token_url:
        form = settings.model_dump(include={"client_id", "client_secret", "scope"})
        oauth = ClientCredentials(HttpClient(), redactor, settings.token_url, form, basic=True)
        try:
            headers["Authorization"] = f"Bearer {oauth.token()}"
        except TransientError as error:
            raise UnavailableError(f"The schema registry's token cannot be fetched. {error}") from None
    return {name: value for name, value in headers.items() if value}


def glue_schema(aws: Aws, version_id: str) -> str:
    try:
        return str(aws.call("glue", "get_schema_version", SchemaVersionId=version_id)["SchemaDefinition"])
    except AwsError as error:
        if error.code == "EntityNotFoundException":
            raise DecodeError(f"Glue has no schema version {version_id}.") from None
        raise
