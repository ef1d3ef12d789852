"""A narrow DataHub client. The SDK takes 0.6 s to import and can retry for eight minutes."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

from hubwire.clients.http import HttpClient, Tls
from hubwire.config.models import DataHubSettings
from hubwire.model import jsonio
from hubwire.model.catalog import Stored, Write, entity_type
from hubwire.model.errors import PermanentError, TransientError

T = TypeVar("T")

OLDEST_VERSION = (0, 14, 1)
"""The first that honours If-Version-Match."""


class DataHubClient:
    def __init__(self, settings: DataHubSettings, locate: Callable[[str | None], str | None]) -> None:
        server = settings.server.rstrip("/")
        self.server = server if "://" in server else f"http://{server}"
        self._timeout = settings.timeout_sec
        files = (settings.ca_certificate_path, settings.client_certificate_path, settings.client_key_path)
        ca, certificate, key = map(locate, files)
        self._http = HttpClient(Tls(ca, certificate, key, verify=not settings.disable_ssl_verification))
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
                        version = (aspect.get("systemMetadata") or {}).get("version", "1")
                        found[entity["urn"], name] = Stored(aspect["value"], str(version))
        return found

    def downstreams(self, urn: str, limit: int) -> list[str]:
        """What reads directly from an asset, as the index has it."""
        found: list[str] = []
        while True:
            query = f"direction=INCOMING&types=List(DownstreamOf)&urn={quote(urn, safe='')}"
            page = self._call("GET", f"/relationships?{query}&start={len(found)}&count=200", None, dict)
            found += [edge["entity"] for edge in page["relationships"]]
            if not page["relationships"] or len(found) >= min(page["total"], limit):
                return found[:limit]

    def write(self, writes: Sequence[Write], run_id: str, now: float) -> None:
        """All or none, and stored by the time that it returns."""
        system = {"lastObserved": int(now * 1000), "runId": run_id}
        body = {"proposals": [_proposal(write, system) for write in writes], "async": "false"}
        self._call("POST", "/aspects?action=ingestProposalBatch", body, dict)

    def _call(self, method: str, path: str, body: Any, expected: type[T]) -> T:
        content = None if body is None else jsonio.dumps(body)
        response = self._http.request(
            method, self.server + path, body=content, headers=self._headers, timeout=self._timeout
        )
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


def _proposal(write: Write, system: dict[str, Any]) -> dict[str, Any]:
    proposal: dict[str, Any] = {
        "entityType": entity_type(write.urn),
        "entityUrn": write.urn,
        "changeType": write.change_type,
        "aspectName": write.aspect,
        "systemMetadata": system,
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
