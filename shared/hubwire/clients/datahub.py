"""A narrow DataHub client. The SDK takes 0.6 s to import and can retry for eight minutes."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

from hubwire.clients.http import HttpClient, Tls
from hubwire.clients.oauth import ClientCredentials, bearer
from hubwire.config.models import DataHubSettings
from hubwire.model import jsonio
from hubwire.model.catalog import NO_RUN, PIPELINE_RUN, Stored, Write, entity_type
from hubwire.model.errors import PermanentError, TransientError
from hubwire.model.plugin import Response

T = TypeVar("T")

OLDEST_VERSION = (0, 14, 1)
"""The first that honours If-Version-Match."""
MAX_PROPOSALS = 200
MAX_BYTES = 4 * 2**20
"""DataHub takes 200 proposals and 15 MiB at once, and JSON grows when it is put into a string."""
MAX_EDGES = 10_000
"""DataHub's index gives no more for one entity."""

_SCROLL = """query scroll(
  $types: [EntityType!], $scrollId: String, $batchSize: Int!, $orFilters: [AndFilterInput!]
) {
  scrollAcrossEntities(input: {
    query: "*", types: $types, scrollId: $scrollId, count: $batchSize, orFilters: $orFilters,
    searchFlags: {skipHighlighting: true, skipAggregates: true, skipCache: true}
  }) { nextScrollId searchResults { entity { urn } } }
}"""


class DataHubClient:
    def __init__(
        self,
        settings: DataHubSettings,
        locate: Callable[[str | None], str | None],
        oauth: ClientCredentials | None = None,
        http: HttpClient | None = None,
    ) -> None:
        self._oauth = oauth
        server = settings.server.rstrip("/")
        self.server = server if "://" in server else f"http://{server}"
        self.token = settings.token
        self._timeout = settings.timeout_sec
        files = (settings.ca_certificate_path, settings.client_certificate_path, settings.client_key_path)
        ca, certificate, key = map(locate, files)
        self._http = http or HttpClient(
            Tls(ca, certificate, key, verify=not settings.disable_ssl_verification)
        )
        token = {"Authorization": f"Bearer {settings.token.strip()}"} if settings.token else {}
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
        # DataHub Cloud numbers its releases apart.
        cloud = config.get("datahub", {}).get("serverEnv") == "cloud"
        if numbers and not cloud and tuple(map(int, numbers.groups())) < OLDEST_VERSION:
            raise PermanentError(
                f"DataHub {version} cannot guard people's edits. Upgrade it to 0.14.1 or later."
            )
        return version

    def actor(self) -> str:
        """Whose the token is."""
        return str(self.answer("{ me { corpUser { urn } } }", None, "me", "corpUser", "urn"))

    def answer(self, query: str, variables: Mapping[str, Any] | None, *path: str) -> Any:
        """The part of a query's result that has to be there."""
        found: Any = self.graphql(query, variables)
        for key in path:
            if not isinstance(found, dict) or (found := found.get(key)) is None:
                raise TransientError(f"DataHub's reply has no {key}. Is `server` the address of GMS?")
        return found

    def read(self, wanted: Mapping[str, Collection[str]]) -> dict[tuple[str, str], Stored]:
        """Some aspects of some entities, by URN and aspect. Those that do not exist are left out."""
        found = {}
        for kind in {entity_type(urn) for urn in wanted}:
            body = [
                {"urn": urn, **{name: {} for name in names}}
                for urn, names in wanted.items()
                if entity_type(urn) == kind
            ]
            path = f"/openapi/v3/entity/{quote(kind, safe='')}/batchGet?systemMetadata=true"
            for entity in self._call("POST", path, body, list):
                for name, aspect in entity.items():
                    if isinstance(aspect, dict) and "value" in aspect:
                        # A row written before DataHub had versions counts as the first.
                        system = aspect.get("systemMetadata") or {}
                        ingested = not (system.get("runId") or NO_RUN).startswith((NO_RUN, PIPELINE_RUN))
                        found[entity["urn"], name] = Stored(
                            aspect["value"], str(system.get("version", "1")), ingested
                        )
        return found

    def lineage(self, urn: str, limit: int = MAX_EDGES, *, upstream: bool = False) -> list[str]:
        """What reads directly from an asset, or what it reads from, as the index has it."""
        found: list[str] = []
        direction = "OUTGOING" if upstream else "INCOMING"
        query = f"direction={direction}&types=List(DownstreamOf)&urn={quote(urn, safe='')}"
        while True:
            page = self._call("GET", f"/relationships?{query}&start={len(found)}&count=200", None, dict)
            found += [edge["entity"] for edge in page["relationships"]]
            if not page["relationships"] or len(found) >= min(page["total"], limit):
                return found[:limit]

    def scroll(
        self, entity_types: list[str], size: int, after: str | None, platform: str | None = None
    ) -> tuple[list[str], str | None]:
        """A page of the entities that are not soft-deleted, and the place of the next."""
        types = [re.sub("(?<=[a-z])(?<!ml)(?=[A-Z])", "_", name).upper() for name in entity_types]
        filters = platform and [{"and": [{"field": "platform", "values": [platform]}]}]
        variables = {"types": types, "scrollId": after, "batchSize": size, "orFilters": filters}
        found = self.answer(_SCROLL, variables, "scrollAcrossEntities")
        return [one["entity"]["urn"] for one in found["searchResults"]], found.get("nextScrollId")

    def write(self, writes: Sequence[Write], run_id: str, now: float) -> None:
        """All or none, and stored by the time that it returns."""
        system = {"lastObserved": int(now * 1000), "runId": run_id}
        body = {"proposals": [_proposal(write, system) for write in writes], "async": "false"}
        self._call("POST", "/aspects?action=ingestProposalBatch", body, dict)

    def request(self, method: str, path: str, content: bytes | None) -> Response:
        with bearer(self._oauth) as authorization:
            headers = self._headers | authorization
            return self._http.request(
                method, self.server + path, body=content, headers=headers, timeout=self._timeout
            )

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


def is_refusal(error: PermanentError) -> bool:
    """One conflict or one invalid aspect fails a whole batch, and the reply does not say which."""
    return error.http_status in (400, 409, 412, 413, 422)


def is_conflict(error: PermanentError) -> bool:
    return error.http_status == 412 or "Expected version" in str(error)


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
        # Rest.li reads this string as bytes, one for each character, so it has to be ASCII.
        proposal["aspect"] = {
            "value": json.dumps(write.value, ensure_ascii=True),
            "contentType": content_type,
        }
    if write.over is not None:
        proposal["headers"] = {"If-Version-Match": write.over}
    return proposal
