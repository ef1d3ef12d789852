"""Gravitino's REST API."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from hubwire.clients.http import HttpClient, basic_auth, path_segment
from hubwire.clients.oauth import ClientCredentials, bearer
from hubwire.model import jsonio
from hubwire.model.errors import PermanentError, TransientError

T = TypeVar("T")

CONTAINERS = ("metalake", "catalog", "schema")
LEAVES = {
    "relational": ("table", "view"),
    "fileset": ("fileset",),
    "messaging": ("topic",),
    "model": ("model",),
}
"""What the schemas of each type of catalog hold."""

_NO_SUCH_OBJECT, _UNSUPPORTED, _FORBIDDEN, _DISABLED = 1003, 1006, 1008, 1009


class Ref(NamedTuple):
    """An object's kind and its names, from its metalake down. A nested schema is one name: `a:b`."""

    kind: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join(self.names).replace(":", ".")

    @property
    def parent(self) -> "Ref | None":
        names = self.names
        if self.kind == "version":
            return Ref("model", names[:-1])
        if self.kind == "schema" and ":" in names[2]:
            return self.renamed(names[2].rpartition(":")[0])
        return Ref(CONTAINERS[len(names) - 2], names[:-1]) if names[1:] else None

    @property
    def ancestors(self) -> "list[Ref]":
        """From the metalake down."""
        return [*parent.ancestors, parent] if (parent := self.parent) else []

    def child(self, kind: str, name: str) -> "Ref":
        return Ref(kind, (*self.names[: 2 if kind == "schema" else None], name))

    def renamed(self, name: str) -> "Ref":
        return Ref(self.kind, (*self.names[:-1], name))


class UnknowableError(PermanentError):
    """Gravitino will not say. That is never a sign that the object is gone."""


class ForbiddenError(UnknowableError):
    pass


class UnsupportedError(UnknowableError):
    pass


class GravitinoClient:
    def __init__(
        self,
        http: HttpClient,
        url: str,
        timeout: float,
        *,
        token: str | None = None,
        user: str | None = None,
        oauth: ClientCredentials | None = None,
    ) -> None:
        """`user` is `name:password`, where simple mode takes an empty password."""
        self._http = http
        self._base = f"{url.rstrip('/').removesuffix('/api')}/api/metalakes"
        self._timeout = timeout
        self._token = token
        self._oauth = oauth
        self._headers = {"Accept": "application/vnd.gravitino.v1+json"}
        if user:
            self._headers["Authorization"] = basic_auth(user)

    def load(self, ref: Ref) -> dict[str, Any] | None:
        """None only if Gravitino itself says that there is no such object."""
        key = "modelVersion" if ref.kind == "version" else ref.kind
        return self._get(_path(ref), lambda reply: dict(reply[key]))

    def children(self, parent: Ref, kind: str) -> list[Ref]:
        """Those that the caller may see."""
        if kind == "version":
            names = self._get(f"{_path(parent)}/versions", lambda reply: list(map(str, reply["versions"])))
        else:
            nested = parent.kind == kind == "schema"
            holder = Ref("catalog", parent.names[:2]) if nested else parent
            query = f"?{urlencode({'parentSchema': parent.names[2]})}" if nested else ""
            path = f"{_path(holder)}/{kind}s{query}"
            names = self._get(path, lambda reply: [str(one["name"]) for one in reply["identifiers"]])
            # An older server ignores the parent, and lists the top again.
            names = [one for one in names or [] if not nested or one.startswith(f"{parent.names[2]}:")]
        return [parent.child(kind, name) for name in sorted(names or [])]

    def owner(self, ref: Ref) -> dict[str, Any] | None:
        return self._get(_about("owners", ref), lambda reply: reply.get("owner") and dict(reply["owner"]))

    def tags(self, ref: Ref) -> list[str]:
        """Its own, and not those that it inherits."""

        def own(reply: Any) -> list[str]:
            return sorted(str(tag["name"]) for tag in reply["tags"] if not tag.get("inherited"))

        return self._get(f"{_about('objects', ref)}/tags?details=true", own) or []

    def _get(self, path: str, parse: Callable[[Any], T]) -> T | None:
        try:
            with bearer(self._oauth, self._token) as authorization:
                headers = self._headers | authorization
                reply = self._http.request("GET", self._base + path, headers=headers, timeout=self._timeout)
        except (PermanentError, TransientError) as error:
            code, message = _verdict(error.http_body)
            if (error.http_status, code) == (404, _NO_SUCH_OBJECT):
                return None
            kinds = {_UNSUPPORTED: UnsupportedError, _FORBIDDEN: ForbiddenError, _DISABLED: UnknowableError}
            if code in kinds:
                raise kinds[code](f"Gravitino answered {error.http_status}: {message}") from None
            # A proxy's 404, or an old server's, is no word of Gravitino's on the object.
            if error.http_status == 404 and code is None and path.endswith("/views"):
                raise UnsupportedError("This Gravitino has no views.") from None
            raise
        try:
            return parse(reply.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise PermanentError(
                f"The reply to {path} is not what Gravitino's API gives. Is `url` right?"
            ) from None


def _path(ref: Ref) -> str:
    kinds = [*CONTAINERS, "model" if ref.kind == "version" else ref.kind, "version"]
    steps = [f"{kind}s/{path_segment(name)}" for kind, name in zip(kinds, ref.names, strict=False)]
    return "/".join(steps).removeprefix("metalakes")


def _about(what: str, ref: Ref) -> str:
    name = ".".join(ref.names[1:] or ref.names)
    return f"/{path_segment(ref.names[0])}/{what}/{ref.kind}/{path_segment(name)}"


def _verdict(body: bytes) -> tuple[Any, str]:
    try:
        reply = jsonio.loads(body)
        return int(reply["code"]), str(reply.get("message"))[:300]
    except (ValueError, LookupError, TypeError):
        return None, ""
