"""`/events/{pipeline}`: CloudEvents over HTTP."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response

from hubwire.api.replies import RefusalError, bearer_token, body_of, reply
from hubwire.clients.oidc import BadTokenError, Issuer
from hubwire.config.http_source import HttpSource, JwtSettings
from hubwire.config.pipeline_file import SOURCE, PipelineFile
from hubwire.core.credentials import without_credentials
from hubwire.core.deadline import Clock
from hubwire.core.errors import DecodeError
from hubwire.decode.cloudevents import UnknownFormatError, from_http
from hubwire.stores.base import Queue
from hubwire.stores.inbox import TooLargeError, enqueue

MAX_BODY = 512 * 1024
MAX_EVENTS = 1000


@dataclass
class Receiver:
    pipeline: Callable[[str], PipelineFile | None]
    """Gives the enabled pipeline of a name, if it takes events over HTTP."""
    inbox: Callable[[str], Queue]
    clock: Clock
    _issuers: dict[tuple[str, str | None], Issuer] = field(default_factory=dict)

    def add_routes(self, app: APIGatewayHttpResolver) -> None:
        @app.post("/events/<pipeline>")
        def receive(pipeline: str) -> Response[Any]:
            request, file = app.current_event, self._find(pipeline)
            self._authenticate(file, bearer_token(request))
            headers = {name.lower(): value for name, value in request.headers.items()}
            try:
                events = from_http(headers, body_of(request, MAX_BODY))
                if len(events) > MAX_EVENTS:
                    raise TooLargeError(f"The batch is over the limit of {MAX_EVENTS:,} events.")
                clean = [without_credentials(event, file.keep_fields) for event in events]
                enqueue(self.inbox(file.name), clean, self.clock.now())
            except DecodeError as error:
                status = 415 if isinstance(error, UnknownFormatError) else 400
                raise RefusalError(status, str(error)) from None
            except TooLargeError as error:
                raise RefusalError(413, str(error)) from None
            return reply({"queued": len(events)}, 202)

        @app.route("/events/<pipeline>", "OPTIONS", include_in_schema=False)
        def agree(pipeline: str) -> Response[Any]:
            """The handshake of CloudEvents' webhooks. Who may send is decided by the token."""
            self._find(pipeline)
            allowed: dict[str, Any] = {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*"}
            asked = "webhook-request-origin" in app.current_event.headers
            return Response(200, headers={"Allow": "POST", **(allowed if asked else {})}, body="")

    def _find(self, name: str) -> PipelineFile:
        if (file := self.pipeline(unquote(name))) is None:
            raise RefusalError(404, "No pipeline of that name takes events over HTTP.")
        return file

    def _authenticate(self, file: PipelineFile, token: str) -> None:
        settings = file.reader.read(SOURCE, HttpSource)
        given = token.encode(errors="replace")
        if any(hmac.compare_digest(given, known.strip().encode()) for known in settings.token):
            return
        if settings.jwt is None:
            raise RefusalError(401, "The token is not this pipeline's.")
        self._check_jwt(settings.jwt, token)

    def _check_jwt(self, settings: JwtSettings, token: str) -> None:
        known = settings.issuer, settings.jwks_url
        issuer = self._issuers.setdefault(known, Issuer(settings.issuer, self.clock, settings.jwks_url))
        claims = issuer.claims(token, settings.audience)
        if settings.scope and settings.scope not in _permissions(claims):
            raise BadTokenError(f"The token lacks the scope or role {settings.scope}.")
        if settings.subjects and claims.get("sub") not in settings.subjects:
            raise BadTokenError("The token's subject may not send to this pipeline.")


def _permissions(claims: dict[str, Any]) -> list[Any]:
    """Entra ID gives a machine `roles` where other issuers give it scopes."""
    values = [claims[name] for name in ("scope", "scp", "roles") if name in claims]
    return [name for value in values for name in (value if isinstance(value, list) else str(value).split())]
