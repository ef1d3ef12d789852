"""A narrow DataHub client. The SDK takes 0.6 s to import and can retry for eight minutes."""

import json
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

from hubwire.clients import datahub_versions as versions
from hubwire.clients.datahub_errors import ConflictError, RefusedError, explain_forbidden, reason_in
from hubwire.clients.http import HttpClient, Tls
from hubwire.clients.oauth import ClientCredentials, bearer
from hubwire.config.datahub import DataHubSettings, OidcAuth, StaticAuth
from hubwire.core import jsonio
from hubwire.core.aspects import NO_RUN, PIPELINE_RUN, Stored, Write, entity_type, is_key
from hubwire.core.errors import HubwireError, PermanentError, TransientError
from hubwire.core.http import Response
from hubwire.core.redaction import Redactor, origin_of
from hubwire.core.urn_limits import urn_fault

log = logging.getLogger("hubwire")

T = TypeVar("T")

MAX_PROPOSALS = 200
MAX_BYTES = 4 * 2**20
"""DataHub takes 200 proposals and 15 MiB at once, and JSON grows when it is put into a string."""
MAX_EDGES = 10_000
"""DataHub's index gives no more for one entity."""

_DOWNSTREAMS = """hop%(index)d: searchAcrossLineage(input: {
  urn: $urn%(index)d, direction: DOWNSTREAM, query: "*", types: $types, start: 0, count: $count,
  orFilters: [{and: [{field: "degree", values: ["1"]}]}],
  searchFlags: {skipHighlighting: true, skipAggregates: true, skipCache: true}
}) { searchResults { entity { urn } } }"""
"""Without `skipCache`, DataHub may answer from a walk of the graph that is a day old."""
_BUILT_IN_PLATFORM = "urn:li:dataPlatform:external"
"""DataHub creates it at its first start. Later starts rewrite its other aspects, but not its key."""


class DataHubClient:
    def __init__(
        self,
        settings: DataHubSettings,
        locate: Callable[[str | None], str | None],
        oauth: ClientCredentials | None = None,
        http: HttpClient | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        """`redactor` learns the access tokens that `settings.auth` fetches."""
        auth = settings.auth
        if isinstance(auth, OidcAuth):
            form = auth.config.model_dump(exclude={"token_endpoint"})
            oauth = ClientCredentials(
                http or HttpClient(), redactor or Redactor(), auth.config.token_endpoint, form
            )
        self._oauth = oauth
        self._release: versions.Release | None = None
        self._identity = ""
        server = settings.server.rstrip("/")
        self.server = server if "://" in server else f"http://{server}"
        self.token = auth.config.token if isinstance(auth, StaticAuth) else settings.token
        self._timeout = settings.timeout_sec
        files = (settings.ca_certificate_path, settings.client_certificate_path, settings.client_key_path)
        ca, certificate, key = map(locate, files)
        self._http = http or HttpClient(
            Tls(ca, certificate, key, verify=not settings.disable_ssl_verification)
        )
        token = {"Authorization": f"Bearer {self.token.strip()}"} if self.token else {}
        self._headers = {
            "Content-Type": "application/json",
            "X-RestLi-Protocol-Version": "2.0.0",
            **token,
            **settings.extra_headers,
        }

    def version(self) -> str:
        """Raises for a server that would ignore the conditions on our writes. It needs no token."""
        config = self._call("GET", "/config", None, dict)
        version = str(config.get("versions", {}).get("acryldata/datahub", {}).get("version", "unknown"))
        numbers = re.match(r"v?(\d+)\.(\d+)\.(\d+)", version)
        # DataHub Cloud has its own version numbers.
        cloud = config.get("datahub", {}).get("serverEnv") == "cloud"
        self._release = tuple(map(int, numbers.groups())) if numbers and not cloud else ()
        if self.is_before(versions.OLDEST):
            raise PermanentError(
                f"DataHub {version} cannot guard people's edits. Upgrade it to 0.14.1 or later."
            )
        return version

    def identity(self) -> str:
        """The same at every address of one DataHub: when it was installed.

        The address stands in for that if the built-in platform was deleted, or the token may not read it.
        """
        if not self._identity:
            try:
                platforms = self._batch_get("dataPlatform", {_BUILT_IN_PLATFORM: ["dataPlatformKey"]})
            except HubwireError as error:
                if error.http_status != 403:
                    raise
                platforms = []
            key = platforms[0].get("dataPlatformKey", {}) if platforms else {}
            installed_at = (key.get("auditStamp") or {}).get("time")
            if not installed_at:
                log.warning(
                    "Cannot read %s at %s, so the record of who wrote what is kept under that address. "
                    "It is not shared with runs that use another address or can read that platform, and a "
                    "value that a person removed may be added again. Check that the platform exists and "
                    "that the token may read it.",
                    _BUILT_IN_PLATFORM,
                    origin_of(self.server),
                )
            self._identity = str(installed_at or self.server)
        return self._identity

    def require(self, kind: str, aspect: str = "") -> None:
        """Raises if the server is too old for an entity type, or for an aspect of it."""
        needed = versions.first_release_with(kind, aspect)
        if needed and self.is_before(needed):
            current = versions.dotted(self._release or ())
            # The next call asks again, so that an upgrade is noticed.
            self._release = None
            what = f"{aspect} on {kind}" if aspect else kind
            raise RefusedError(
                f"DataHub {current} cannot store {what} entities. "
                f"That needs {versions.dotted(needed)} or later."
            )

    def is_before(self, release: versions.Release) -> bool:
        """A server that gives no comparable version counts as the newest."""
        if self._release is None:
            self.version()
        known = self._release
        return bool(known and known < release)

    def actor(self) -> str:
        """The URN of the user who owns the token."""
        return str(self.answer("{ me { corpUser { urn } } }", None, "me", "corpUser", "urn"))

    def answer(self, query: str, variables: Mapping[str, Any] | None, *path: str) -> Any:
        """Run a GraphQL query and return the required value at `path`."""
        value: Any = self.graphql(query, variables)
        for key in path:
            if not isinstance(value, dict) or (value := value.get(key)) is None:
                raise TransientError(f"DataHub's reply has no {key}. Is `server` the address of GMS?")
        return value

    def read(self, wanted: Mapping[str, Collection[str]]) -> dict[tuple[str, str], Stored]:
        """Some aspects of some entities, by URN and aspect. Those that do not exist are left out."""
        stored = {}
        for kind in {entity_type(urn) for urn in wanted}:
            of_kind = {urn: names for urn, names in wanted.items() if entity_type(urn) == kind}
            for entity in self._batch_get(kind, of_kind):
                for name, aspect in entity.items():
                    # If it knows none of the aspects that were named, DataHub gives all the others.
                    is_wanted = name in of_kind.get(entity["urn"], (name,))
                    if is_wanted and isinstance(aspect, dict) and "value" in aspect:
                        stored[entity["urn"], name] = _stored(aspect)
        return stored

    def read_version(self, urn: str, aspect: str, version: int) -> Stored | None:
        """An earlier version of an aspect, or None if DataHub no longer has it. By default it keeps 20."""
        body = [{"urn": urn, aspect: {"headers": {"If-Version-Match": str(version)}}}]
        entities = self._call("POST", _batch_get_path(entity_type(urn)), body, list)
        rows = (_stored(entity[aspect]) for entity in entities if aspect in entity)
        # DataHub also matches its database's row numbers, which in old data are not the versions.
        return next((row for row in rows if row.version == str(version)), None)

    def _batch_get(self, kind: str, wanted: Mapping[str, Collection[str]]) -> list[dict[str, Any]]:
        self.require(kind)
        path = _batch_get_path(kind)
        body = [{"urn": urn, **{name: {} for name in names}} for urn, names in wanted.items()]
        try:
            return self._call("POST", path, body, list)
        except HubwireError as error:
            if error.http_status not in (400, 500) or not self.is_before(versions.LENIENT_BATCH_GET):
                raise
        # The reply does not say which aspect is unknown. A request that names none gets them all.
        return self._call("POST", path, [{"urn": urn} for urn in wanted], list)

    def lineage(
        self, urn: str, *, upstream: bool = False, types: Sequence[str] = ("DownstreamOf",)
    ) -> list[str]:
        """An asset's direct downstreams or upstreams, following edges of the given types."""
        urns: list[str] = []
        direction = "OUTGOING" if upstream else "INCOMING"
        query = f"direction={direction}&types=List({','.join(types)})&urn={quote(urn, safe='')}"
        while True:
            page = self._call("GET", f"/relationships?{query}&start={len(urns)}&count=200", None, dict)
            urns += [edge["entity"] for edge in page["relationships"]]
            if not page["relationships"] or len(urns) >= min(page["total"], MAX_EDGES):
                return urns[:MAX_EDGES]

    def downstreams(self, urns: Sequence[str], types: Sequence[str], limit: int) -> dict[str, list[str]]:
        """Many assets' direct downstreams in one request, over all kinds of lineage. None is soft-deleted."""
        variables = {f"urn{index}": urn for index, urn in enumerate(urns)}
        declared = "".join(f", ${name}: String!" for name in variables)
        searches = "\n".join(_DOWNSTREAMS % {"index": index} for index in range(len(urns)))
        query = f"query downstreams($types: [EntityType!], $count: Int{declared}) {{ {searches} }}"
        pages = self.graphql(query, {**variables, "types": list(map(graphql_type, types)), "count": limit})
        if not all(pages.get(f"hop{index}") for index in range(len(urns))):
            raise TransientError("DataHub's reply has no lineage. Is `server` the address of GMS?")
        return {
            urn: [result["entity"]["urn"] for result in pages[f"hop{index}"]["searchResults"]]
            for index, urn in enumerate(urns)
        }

    def write(self, writes: Sequence[Write], run_id: str, now: float) -> None:
        """Write synchronously. Deletions go first, one by one; the other writes are atomic."""
        kinds = {urn: entity_type(urn) for urn in dict.fromkeys(write.urn for write in writes)}
        for urn in kinds:
            if fault := urn_fault(urn):
                raise RefusedError(f"The URN {fault}.")
        for kind, aspect in dict.fromkeys((kinds[write.urn], write.aspect) for write in writes):
            self.require(kind, aspect)
        for write in writes:
            if write.change_type == "DELETE":
                self._delete(write)
        if rest := [write for write in writes if write.change_type != "DELETE"]:
            system = {"lastObserved": int(now * 1000), "runId": run_id}
            body = {"proposals": [_proposal(write, system) for write in rest], "async": "false"}
            with explain_forbidden("EDIT_ENTITY", rest):
                self._call("POST", "/aspects?action=ingestProposalBatch", body, dict)

    def _delete(self, write: Write) -> None:
        """DataHub drops a DELETE proposal, and its routes take no condition. So we check the version."""
        urn, aspect = write.urn, write.aspect
        if write.over is not None:
            stored = self.read({urn: [aspect]}).get((urn, aspect))
            if stored is None:
                return
            if stored.version != write.over:
                raise ConflictError(f"{aspect} has changed since it was read.")
        with explain_forbidden("DELETE_ENTITY", [write]):
            if is_key(aspect):
                self._call("POST", "/entities?action=delete", {"urn": urn}, dict)
            else:
                steps = (quote(step, safe=":") for step in (entity_type(urn), urn, aspect))
                self.request("DELETE", "/openapi/v3/entity/" + "/".join(steps), None)

    def request(
        self, method: str, path: str, content: bytes | None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """`headers` win over the client's own."""
        with bearer(self._oauth) as authorization:
            sent = {**self._headers, **authorization, **(headers or {})}
            try:
                return self._http.request(
                    method, self.server + path, body=content, headers=sent, timeout=self._timeout
                )
            except HubwireError as error:
                if reason := reason_in(error):
                    error.args = (f"{origin_of(self.server)} answered {error.http_status}: {reason}",)
                raise

    def _call(self, method: str, path: str, body: Any, expected: type[T]) -> T:
        response = self.request(method, path, None if body is None else jsonio.dumps(body))
        try:
            reply = response.json()
        except ValueError:
            reply = None
        if not isinstance(reply, expected):
            raise TransientError("DataHub's reply is not what its API gives. Is `server` the address of GMS?")
        return reply

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> dict[str, Any]:
        reply = self._call("POST", "/api/graphql", {"query": query, "variables": dict(variables or {})}, dict)
        # GraphQL answers 200 whatever happened; the verdict is in the body.
        if errors := reply.get("errors"):
            message = "DataHub refused the query: " + "; ".join(str(error.get("message")) for error in errors)
            codes = [(error.get("extensions") or {}).get("code") for error in errors]
            if any(code in (401, 403, 429, 500, 503) for code in codes):
                raise TransientError(message)
            raise PermanentError(message)
        return dict(reply.get("data") or {})


def graphql_type(kind: str) -> str:
    """`dataFlow` is `DATA_FLOW`, and `mlModelGroup` is `MLMODEL_GROUP`."""
    return re.sub("(?<=[a-z])(?<!ml)(?=[A-Z])", "_", kind).upper()


def _batch_get_path(kind: str) -> str:
    return f"/openapi/v3/entity/{quote(kind, safe='')}/batchGet?systemMetadata=true"


def _stored(aspect: dict[str, Any]) -> Stored:
    system = aspect.get("systemMetadata") or {}
    ingested = not (system.get("runId") or NO_RUN).startswith((NO_RUN, PIPELINE_RUN))
    # A row written before DataHub had versions counts as the first.
    version = str(system.get("version", "1"))
    at = (aspect.get("auditStamp") or {}).get("time")
    return Stored(aspect["value"], version, ingested, system.get("runId"), system.get("pipelineName"), at)


def _proposal(write: Write, system: dict[str, Any]) -> dict[str, Any]:
    proposal: dict[str, Any] = {
        "entityType": entity_type(write.urn),
        "entityUrn": write.urn,
        "changeType": write.change_type,
        "aspectName": write.aspect,
        "systemMetadata": write.system or system,
    }
    if write.value is not None:
        content_type = "application/json-patch+json" if write.change_type == "PATCH" else "application/json"
        text = jsonio.dumps(write.value, allow_nan=True).decode()
        # Rest.li reads each character of this string as a byte, so it has to be ASCII, as json writes it.
        ascii_text = text if text.isascii() else json.dumps(write.value)
        proposal["aspect"] = {"value": ascii_text, "contentType": content_type}
    if write.over is not None:
        proposal["headers"] = {"If-Version-Match": write.over}
    return proposal
