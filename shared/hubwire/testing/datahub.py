"""A stand-in for DataHub's GMS: aspects, versions, conditional writes and patches, in memory.

It follows a reading of the server's source, and is held against the SDK's client, not against a server.
"""

import json
import threading
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from hubwire.model.catalog import ABSENT, Stored
from hubwire.testing.patches import apply_patch
from hubwire.testing.servers import Reply, Request, Server, json_reply

ACTOR = "urn:li:corpuser:service"
_TIME_SERIES = ("datasetProfile", "datasetUsageStatistics", "operation", "datahubIngestionCheckpoint")
_NAMESPACES = {
    "datasetProperties": "dataset",
    "editableDatasetProperties": "dataset",
    "schemaMetadata": "schema",
}

Key = tuple[str, str]


class DataHub(Server):
    def __init__(self, token: str | None = None) -> None:
        super().__init__()
        self.token = token
        self.version = "v1.5.0"
        self.aspects: dict[Key, Stored] = {}
        self.series: dict[Key, list[Any]] = {}
        self.proposals: list[dict[str, Any]] = []
        """Every one that was accepted, whether or not it changed anything."""
        self._lock = threading.Lock()

    def get(self, urn: str, aspect: str) -> Any:
        stored = self.aspects.get((urn, aspect))
        return stored and stored.value

    def edit(self, urn: str, aspect: str, value: dict[str, Any]) -> None:
        """What a person does in the UI."""
        with self._lock:
            self.aspects[urn, aspect] = _next(self.aspects.get((urn, aspect)), value)

    def answer(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/config":
            return json_reply(
                {
                    "noCode": "true",
                    "patchCapable": True,
                    "statefulIngestionCapable": True,
                    "versions": {"acryldata/datahub": {"version": self.version}},
                }
            )
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return json_reply({"message": "Unauthorized to perform this action."}, 401)
        with self._lock:
            match request.method, url.path.split("/")[1:], query.get("action"):
                case "POST", ["aspects"], "ingestProposal":
                    return self._ingest([request.json["proposal"]])
                case "POST", ["aspects"], "ingestProposalBatch":
                    return self._ingest(request.json["proposals"])
                case "POST", ["aspects"], "getTimeseriesAspectValues":
                    found = self.series.get((request.json["urn"], request.json["aspect"]), [])[::-1]
                    values = [
                        {"aspect": {"value": json.dumps(one)}} for one in found[: request.json["limit"]]
                    ]
                    return json_reply({"value": {"values": values}})
                case "GET", ["relationships"], _:
                    return self._downstreams(query["urn"], int(query["start"]), int(query["count"]))
                case "GET", ["aspects", urn], _:
                    return self._aspect(unquote(urn), query["aspect"])
                case "POST", ["openapi", "v3", "entity", _, "batchGet"], _:
                    return json_reply(
                        [entity for entity in map(self._entity, request.json) if len(entity) > 1]
                    )
                case "POST", ["api", "graphql"], _ if "me {" in request.json["query"]:
                    return json_reply({"data": {"me": {"corpUser": {"urn": ACTOR}}}})
        return json_reply({"message": f"The stand-in has no {request.method} {url.path}."}, 404)

    def _aspect(self, urn: str, name: str) -> Reply:
        if (value := self.get(urn, name)) is None:
            return json_reply({"status": 404}, 404)
        return json_reply(
            {"aspect": {f"com.linkedin.{_NAMESPACES.get(name, 'common')}.{name[0].upper()}{name[1:]}": value}}
        )

    def _downstreams(self, urn: str, start: int, count: int) -> Reply:
        edges = [
            {"type": "DownstreamOf", "entity": reader}
            for (reader, aspect), stored in self.aspects.items()
            if aspect == "upstreamLineage" and urn in (one["dataset"] for one in stored.value["upstreams"])
        ]
        return json_reply(
            {"start": start, "total": len(edges), "relationships": edges[start : start + count]}
        )

    def _entity(self, wanted: dict[str, Any]) -> dict[str, Any]:
        found = {name: stored for name in wanted if (stored := self.aspects.get((wanted["urn"], name)))}
        aspects = {
            name: {"value": one.value, "systemMetadata": {"version": one.version}}
            for name, one in found.items()
        }
        return {"urn": wanted["urn"], **aspects}

    def _ingest(self, proposals: list[dict[str, Any]]) -> Reply:
        """One refusal fails them all."""
        staged: dict[Key, Stored | None] = {}
        points = []
        try:
            for proposal in proposals:
                key = proposal["entityUrn"], proposal["aspectName"]
                # Rest.li takes each character of the string for one byte.
                value = (
                    json.loads(proposal["aspect"]["value"].encode("latin-1"))
                    if "aspect" in proposal
                    else None
                )
                if key[1] in _TIME_SERIES:
                    points.append((key, value))
                else:
                    staged[key] = _apply(proposal, staged.get(key, self.aspects.get(key)), value)
        except ValueError as error:
            return json_reply({"status": 422, "message": str(error)}, 422)
        for key, stored in staged.items():
            if stored:
                self.aspects[key] = stored
            else:
                self.aspects.pop(key, None)
        for key, value in points:
            self.series.setdefault(key, []).append(value)
        self.proposals += proposals
        return json_reply({"value": "success"})


def _apply(proposal: dict[str, Any], current: Stored | None, value: Any) -> Stored | None:
    headers, change = proposal.get("headers") or {}, proposal["changeType"]
    actual = current.version if current else ABSENT
    if headers.get("If-Version-Match", actual) != actual:
        raise ValueError(f"Expected version {headers['If-Version-Match']}, actual version {actual}")
    if change.startswith("CREATE") and current:
        if headers.get("If-None-Match") == "*":
            return current
        raise ValueError("Cannot perform CREATE since the aspect already exists.")
    if change == "PATCH":
        value = apply_patch(proposal["aspectName"], current.value if current else {}, value)
    return None if change == "DELETE" else _next(current, value)


def _next(current: Stored | None, value: dict[str, Any]) -> Stored:
    if current and current.value == value:
        return current
    return Stored(value, str(int(current.version) + 1 if current else 1))
