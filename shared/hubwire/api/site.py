"""The console's files, what it needs to sign in, and the OpenAPI document."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response

from hubwire.api import openapi, views
from hubwire.api.access import Gate, Person, asking_issuer
from hubwire.api.bodies import SOURCES
from hubwire.api.directory import SyncDirectory
from hubwire.api.operations import operation, operations_of
from hubwire.api.replies import RefusalError, reply
from hubwire.clients.public import origin
from hubwire.core import jsonio
from hubwire.core.errors import UnavailableError
from hubwire.core.names import hex_digest

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "connect-src 'self'"
)


@dataclass(frozen=True)
class Site:
    gate: Gate
    directory: SyncDirectory
    groups: Sequence[object]
    """Objects with `@operation` methods. They are built once, so all routers share what they remember."""

    def add_routes(self, app: APIGatewayHttpResolver) -> None:
        operations = operations_of(self, *self.groups)
        for route in operations:
            route.add_route(app, self.gate)
        document = cache(lambda: openapi.document(operations))

        @app.get("/openapi.json")
        def describe() -> Response[Any]:
            return reply(document())

        @app.get("/")
        def page() -> Response[Any]:
            # The browser exchanges its code for a token at the issuer.
            try:
                issuer = self.sign_in().token_endpoint
            except RefusalError:
                # The page asks again, and says what is wrong.
                issuer = None
            return _file("index.html", None, f"{_POLICY} {origin(issuer)}" if issuer else _POLICY)

        @app.get("/console/<name>")
        def file(name: str) -> Response[Any]:
            return _file(name, app.current_event.headers.get("if-none-match"), _POLICY)

    @operation("GET", "/sign-in", None)
    def sign_in(self) -> views.SignIn:
        """Learn where to get a token."""
        if (oidc := self.gate.oidc) is None:
            return views.SignIn()
        with asking_issuer():
            endpoints = {
                key: oidc.issuer.metadata.get(key) for key in ("authorization_endpoint", "token_endpoint")
            }
            if not all(str(url).startswith(("https://", "http://")) for url in endpoints.values()):
                raise UnavailableError("The issuer's metadata names no authorization or token endpoint.")
        return views.SignIn(client_id=oidc.client_id, scope=oidc.scope, **endpoints)

    @operation("GET", "/me", "member")
    def read_me(self, person: Person) -> views.Me:
        """Learn whose the token is, and its role."""
        allowed = sorted(self.directory.definitions.allowed_origins) if person.role == "admin" else []
        return views.Me(
            name=person.name,
            role=person.role,
            catalog_url=self.directory.catalog_url,
            allowed_origins=allowed,
        )


@cache
def _files() -> dict[str, str]:
    """The console's files and each source's scripts, plus a generated `titles.js` that lists the sources."""
    folders = [Path(__file__).with_name("console"), *(source.console for source in SOURCES.values())]
    paths = (path for folder in folders for path in folder.iterdir() if path.suffix in _TYPES)
    titles = jsonio.ascii_text({name: source.title for name, source in SOURCES.items()})
    files = {path.name: path.read_text("utf-8") for path in paths}
    return files | {"titles.js": f"export const SOURCES = {titles};\n"}


def _file(name: str, cached: str | None, policy: str) -> Response[Any]:
    if (text := _files().get(name)) is None:
        raise RefusalError(404, "There is no such file.")
    tag = f'"{hex_digest(text, 8)}"'
    headers: dict[str, Any] = {
        "ETag": tag,
        "Cache-Control": "no-cache",
        "Content-Security-Policy": policy,
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    kind = f"{_TYPES[Path(name).suffix]}; charset=utf-8"
    return Response(304, kind, "", headers) if cached == tag else Response(200, kind, text, headers)
