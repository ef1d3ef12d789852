"""Puts the routes together, and turns every error into a reply."""

import logging
from typing import Any, Protocol

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response

from hubwire.api.replies import RefusalError, reply
from hubwire.clients.oidc import BadTokenError
from hubwire.core.errors import HubwireError
from hubwire.core.redaction import Redactor

log = logging.getLogger("hubwire")


class Routes(Protocol):
    def add_routes(self, app: APIGatewayHttpResolver) -> None: ...


def build_app(groups: list[Routes], redactor: Redactor) -> APIGatewayHttpResolver:
    app = APIGatewayHttpResolver()
    for group in groups:
        group.add_routes(app)

    @app.not_found
    def not_found(error: Exception) -> Response[Any]:
        return reply({"message": "There is no such route."}, 404)

    @app.exception_handler(RefusalError)  # type: ignore[untyped-decorator]
    def refused(error: RefusalError) -> Response[Any]:
        return reply({"message": redactor(str(error)), **error.more}, error.status)

    @app.exception_handler(BadTokenError)  # type: ignore[untyped-decorator]
    def bad_token(error: BadTokenError) -> Response[Any]:
        return reply({"message": redactor(str(error))}, 401)

    @app.exception_handler(HubwireError)  # type: ignore[untyped-decorator]
    def unavailable(error: HubwireError) -> Response[Any]:
        # The cause may name a secret or a queue, and the caller may be anyone.
        log.error("%s", error)
        return reply({"message": "Hubwire cannot do this now. Try again; its log has the cause."}, 503)

    return app
