"""Gravitino's REST API."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from hubwire.clients.http import HttpClient, basic_auth, path_segment
from hubwire.clients.oauth import ClientCredentials, bearer
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.http import Response

T = TypeVar("T")

CONTAINERS = ("metalake", "catalog", "schema")
LEAVES = {
    "relational": ("table", "view"),
    "fileset": ("fileset",),
    "messaging": ("topic",),
    "model": ("model",),
}
"""What the schemas of each type of catalog hold."""

DEFAULT_SEPARATOR = ":"
_OTHER_SEPARATOR = "\x01"
"""Stands for any other `gravitino.schema.separator` in a Ref. Gravitino reserves it, so no name has it."""

_INTERNAL, _NO_SUCH_OBJECT, _UNSUPPORTED, _NO_CONNECTION = 1002, 1003, 1006, 1007
_FORBIDDEN, _DISABLED = 1008, 1009


def nested_name(levels: list[str], separator: str) -> str:
    """A nested schema's name in a Ref, for a server with this separator."""
    return (separator if separator == DEFAULT_SEPARATOR else _OTHER_SEPARATOR).join(levels)


def with_dots(name: str) -> str:
    """A Ref's name as DataHub has it, with dots between a nested schema's levels."""
    return name.replace(DEFAULT_SEPARATOR, ".").replace(_OTHER_SEPARATOR, ".")


class Ref(NamedTuple):
    """An object's kind and its names, from its metalake down. A nested schema is one name: `a:b`."""

    kind: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return with_dots(".".join(self.names))

    @property
    def short_name(self) -> str:
        """Its last name; for a nested schema, its last level."""
        name = self.names[-1]
        return name.rpartition(self._separator)[2] if self.kind == "schema" else name

    @property
    def has_dotted_name(self) -> bool:
        return any("." in name for name in self.names)

    @property
    def catalog(self) -> "Ref":
        return Ref("catalog", self.names[:2])

    @property
    def _separator(self) -> str:
        return _OTHER_SEPARATOR if _OTHER_SEPARATOR in self.names[2] else DEFAULT_SEPARATOR

    @property
    def parent(self) -> "Ref | None":
        names = self.names
        if self.kind == "version":
            return Ref("model", names[:-1])
        if self.kind == "schema" and self._separator in names[2]:
            return self.renamed(names[2].rpartition(self._separator)[0])
        return Ref(CONTAINERS[len(names) - 2], names[:-1]) if names[1:] else None

    @property
    def ancestors(self) -> "list[Ref]":
        """Its ancestors, starting with the metalake."""
        return [*parent.ancestors, parent] if (parent := self.parent) else []

    def child(self, kind: str, name: str) -> "Ref":
        return Ref(kind, (*self.names[: 2 if kind == "schema" else None], name))

    def renamed(self, name: str) -> "Ref":
        return Ref(self.kind, (*self.names[:-1], name))


class UnknowableError(PermanentError):
    """Gravitino refuses to answer about an object. This never means that the object is gone."""


class ForbiddenError(UnknowableError):
    pass


class UnsupportedError(UnknowableError):
    pass


class ServerError(TransientError):
    """Gravitino answered, but it or a catalog's backend failed."""


@dataclass(repr=False)
class GravitinoClient:
    http: HttpClient
    url: str
    timeout: float
    token: str | None
    user: str | None
    """`name:password`, where simple mode takes an empty password."""
    oauth: ClientCredentials | None
    configured_separator: str | None

    @cached_property
    def separator(self) -> str:
        """What the server puts between the levels of a nested schema."""
        if self.configured_separator:
            return self.configured_separator
        try:
            return str(self._request("/configs").json()["gravitino.schema.separator"])
        except TransientError as error:
            if error.http_status not in (401, 403):
                raise
        except (PermanentError, ValueError, LookupError, TypeError):
            pass
        # A server before 1.3 has no such setting, and a proxy may pass on only /api.
        # `children` raises if the default turns out to be wrong.
        return DEFAULT_SEPARATOR

    def load(self, ref: Ref) -> dict[str, Any] | None:
        """None only if Gravitino itself says that there is no such object, or no such parent."""
        key = "modelVersion" if ref.kind == "version" else ref.kind
        # Outside Iceberg, the schema `a:b` exists without a schema `a`.
        parent = ref.catalog if ref.kind == "schema" else ref.parent
        return self._get_within(parent, ref, self._path(ref), lambda reply: dict(reply[key]))

    def children(self, parent: Ref, kind: str) -> list[Ref]:
        """List the children of one kind. Gravitino omits those that the caller may not see."""
        if parent.kind == kind == "schema":
            names = self._nested_schemas(parent)
        else:
            names = self._names(parent, f"{self._path(parent)}/{kind}s")
        return [parent.child(kind, name) for name in sorted(names)]

    def owner(self, ref: Ref) -> dict[str, Any] | None:
        path = self._metadata_path("owners", ref)
        return self._get(ref, path, lambda reply: reply.get("owner") and dict(reply["owner"]))

    def tags(self, ref: Ref) -> list[str]:
        """The object's own tags, without inherited ones."""

        def own(reply: Any) -> list[str]:
            return sorted(str(tag["name"]) for tag in reply["tags"] if not tag.get("inherited"))

        return self._get(ref, f"{self._metadata_path('objects', ref)}/tags?details=true", own) or []

    def _names(self, parent: Ref, path: str) -> list[str]:
        def parse(reply: Any) -> list[str]:
            if parent.kind == "model":
                return list(map(str, reply["versions"]))
            return [str(identifier["name"]) for identifier in reply["identifiers"]]

        return self._get_within(parent, parent, path, parse) or []

    def _nested_schemas(self, parent: Ref) -> list[str]:
        outer = self._server_names(parent)[2]
        query = urlencode({"parentSchema": outer})
        names = self._names(parent, f"{self._path(parent.catalog)}/schemas?{query}")
        if not names or outer in names:
            # An older server ignores the parent, and lists the top again.
            return []
        prefix = outer + self.separator
        if unexpected := [name for name in names if not name.startswith(prefix)]:
            raise PermanentError(
                f"Gravitino lists the schema {unexpected[0]!r} inside {outer!r}, so its separator is not "
                f"{self.separator!r}. Set `schema_separator` to the server's gravitino.schema.separator."
            )
        return [nested_name([parent.names[2], name.removeprefix(prefix)], self.separator) for name in names]

    def _get_within(self, parent: Ref | None, ref: Ref, path: str, parse: Callable[[Any], T]) -> T | None:
        """With authorization on, a dropped parent's child gives 403 or 500, so check the parent too."""
        try:
            return self._get(ref, path, parse)
        except (UnknowableError, ServerError) as error:
            if parent and not isinstance(error, UnsupportedError) and self.load(parent) is None:
                return None
            raise

    def _get(self, ref: Ref, path: str, parse: Callable[[Any], T]) -> T | None:
        try:
            reply = self._request(f"/api/metalakes{path}")
        except (PermanentError, TransientError) as error:
            code, message = _parse_error(error.http_body)
            if (error.http_status, code) == (404, _NO_SUCH_OBJECT):
                return None
            answer = f"answered {error.http_status}: {message}"
            if code == _INTERNAL and ref.has_dotted_name and message.startswith("Authorization failed"):
                reason = "With authorization on, Gravitino cannot read a name that holds a dot."
                raise UnknowableError(f"{reason} For {ref}, it {answer}") from None
            if code in (_INTERNAL, _NO_CONNECTION) and ref.names[1:]:
                raise ServerError(f"For the catalog {ref.catalog}, Gravitino {answer}") from None
            kinds = {_UNSUPPORTED: UnsupportedError, _FORBIDDEN: ForbiddenError, _DISABLED: UnknowableError}
            if code in kinds:
                raise kinds[code](f"Gravitino {answer}") from None
            # A 404 without Gravitino's code comes from a proxy or an old server: the object may exist.
            if error.http_status == 404 and code is None and path.endswith("/views"):
                raise UnsupportedError("This Gravitino has no views.") from None
            raise
        try:
            return parse(reply.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise PermanentError(
                f"The reply to {path} is not what Gravitino's API gives. Is `url` right?",
                setting="source.url",
            ) from None

    def _request(self, path: str) -> Response:
        url = self.url.rstrip("/").removesuffix("/api") + path
        headers = {"Accept": "application/vnd.gravitino.v1+json"}
        if self.user:
            headers["Authorization"] = basic_auth(self.user)
        with bearer(self.oauth, self.token) as authorization:
            return self.http.request("GET", url, headers=headers | authorization, timeout=self.timeout)

    def _server_names(self, ref: Ref) -> list[str]:
        return [
            name.replace(_OTHER_SEPARATOR, self.separator) if _OTHER_SEPARATOR in name else name
            for name in ref.names
        ]

    def _path(self, ref: Ref) -> str:
        kinds = [*CONTAINERS, "model" if ref.kind == "version" else ref.kind, "version"]
        names = self._server_names(ref)
        steps = [f"{kind}s/{path_segment(name)}" for kind, name in zip(kinds, names, strict=False)]
        return "/".join(steps).removeprefix("metalakes")

    def _metadata_path(self, resource: str, ref: Ref) -> str:
        names = self._server_names(ref)
        return f"/{path_segment(names[0])}/{resource}/{ref.kind}/{path_segment('.'.join(names[1:] or names))}"


def _parse_error(body: bytes) -> tuple[Any, str]:
    try:
        reply = jsonio.loads(body)
        message = str(reply.get("message"))
        # The dots let the redactor find a secret that is cut in half.
        return int(reply["code"]), message if len(message) <= 300 else f"{message[:297]}..."
    except (ValueError, LookupError, TypeError):
        return None, ""
