"""A stand-in for DataHub's GMS: aspects, versions, conditional writes and patches, in memory.

It follows a reading of the server's source, and is held against the SDK's client, not against a server.
"""

import json
import threading
import time
from collections.abc import Iterator
from itertools import product
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from hubwire.catalog.patches import apply_patch
from hubwire.model.catalog import ABSENT, NO_RUN, Stored, entity_type, is_key
from hubwire.testing.changes import events_of
from hubwire.testing.servers import Reply, Request, Server, json_reply

ACTOR = "urn:li:corpuser:service"
PERSON = "urn:li:corpuser:datahub"
_TIME_SERIES = ("datasetProfile", "datasetUsageStatistics", "operation", "datahubIngestionCheckpoint")
Key = tuple[str, str]


class DataHub(Server):
    def __init__(self, token: str | None = None) -> None:
        super().__init__()
        self.token = token
        self.version = "v1.5.0"
        self.privileges = ["EDIT_ENTITY"]
        self.aspects: dict[Key, Stored] = {}
        self.series: dict[Key, list[Any]] = {}
        self.proposals: list[dict[str, Any]] = []
        """Every one that was accepted, whether or not it changed anything."""
        self.feed: list[dict[str, Any]] | None = None
        """Set it to a list, and that gets the events which DataHub would publish."""
        self._runs: dict[Key, str] = {}
        self._lock = threading.RLock()

    def get(self, urn: str, aspect: str) -> Any:
        stored = self.aspects.get((urn, aspect))
        return stored and stored.value

    def edit(self, urn: str, aspect: str, value: dict[str, Any] | None, run_id: str = NO_RUN) -> None:
        """What a person does in the UI, or with a run id what an ingestion does."""
        with self._lock:
            stored = None if value is None else _next(self.aspects.get((urn, aspect)), value)
            self._store((urn, aspect), stored, run_id, PERSON)

    def _store(self, key: Key, stored: Stored | None, run_id: str, actor: str) -> None:
        old = self.aspects.get(key)
        if stored:
            self.aspects[key], self._runs[key] = stored, run_id
        else:
            self.aspects.pop(key, None)
        if self.feed is not None and stored is not old:
            stamp = {"time": int(time.time() * 1000), "actor": actor}
            self.feed += events_of(*key, old.value if old else None, self.get(*key), run_id, stamp)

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
                    return self._relationships(query)
                case "POST", ["entities"], "search":
                    return self._search(request.json)
                case "POST", ["api", "graphql"], _ if "scrollAcrossEntities" in request.json["query"]:
                    return self._scroll(request.json["variables"])
                case "GET", ["aspects", urn], _:
                    return self._aspect(unquote(urn), query["aspect"])
                case "GET", ["entitiesV2", urn], _:
                    return json_reply({"urn": unquote(urn), "aspects": self._aspects_of(unquote(urn))})
                case "POST", ["openapi", "v3", "entity", _, "batchGet"], _:
                    return json_reply(
                        [entity for entity in map(self._entity, request.json) if len(entity) > 1]
                    )
                case "POST", ["api", "graphql"], _ if "getGrantedPrivileges" in request.json["query"]:
                    return json_reply({"data": {"getGrantedPrivileges": {"privileges": self.privileges}}})
                case "POST", ["api", "graphql"], _ if "me {" in request.json["query"]:
                    return json_reply({"data": {"me": {"corpUser": {"urn": ACTOR}}}})
        return json_reply({"message": f"The stand-in has no {request.method} {url.path}."}, 404)

    def _aspect(self, urn: str, name: str) -> Reply:
        # Only the SDK reads aspects this way, and it looks for the name of its own class.
        from hubwire.compat.records import key_of, record_name

        value = self.get(urn, name)
        if value is None and is_key(name) and self._aspects_of(urn):
            value = key_of(urn)
        if value is None:
            return json_reply({"status": 404}, 404)
        return json_reply({"aspect": {record_name(name): value}})

    def _aspects_of(self, urn: str) -> dict[str, Any]:
        return {
            name: {"name": name, "value": one.value} for (of, name), one in self.aspects.items() if of == urn
        }

    def _relationships(self, query: dict[str, str]) -> Reply:
        urn, start, count = query["urn"], int(query.get("start", 0)), int(query.get("count", 100))
        near, far = (1, 0) if query["direction"] == "INCOMING" else (0, 1)
        lineage = self._lineage() if "DownstreamOf" in query["types"] else []
        edges = [{"type": "DownstreamOf", "entity": edge[far]} for edge in lineage if edge[near] == urn]
        page = edges[start : start + count]
        return json_reply({"start": start, "count": len(page), "total": len(edges), "relationships": page})

    def _lineage(self) -> Iterator[tuple[str, str]]:
        """Each dataset or column, with one that it reads from."""
        for (reader, aspect), stored in self.aspects.items():
            if aspect == "upstreamLineage":
                yield from ((reader, one["dataset"]) for one in stored.value["upstreams"])
                for fine in stored.value.get("fineGrainedLineages", []):
                    yield from product(fine["downstreams"], fine["upstreams"])

    def _search(self, search: dict[str, Any]) -> Reply:
        """By name only."""
        names = search["filter"]["or"][0]["and"][0]["values"]
        found = [
            {"entity": urn}
            for (urn, _), stored in self.aspects.items()
            if entity_type(urn) == search["entity"] and stored.value.get("name") in names
        ]
        return json_reply({"value": {"numEntities": len(found), "entities": found}})

    def _scroll(self, given: dict[str, Any]) -> Reply:
        types, after = {name.replace("_", "").lower() for name in given["types"]}, given.get("scrollId") or ""
        urns = {urn for urn, _ in self.aspects if urn > after and entity_type(urn).lower() in types}
        shown = sorted(urn for urn in urns if not (self.get(urn, "status") or {}).get("removed"))
        for wanted in (one["and"][0]["values"] for one in given.get("orFilters") or []):
            shown = [
                urn
                for urn in shown
                if (self.get(urn, "dataPlatformInstance") or {}).get("platform") in wanted
            ]
        page = shown[: given["batchSize"]]
        found = {
            "nextScrollId": page[-1] if len(shown) > len(page) else None,
            "searchResults": [{"entity": {"urn": urn}} for urn in page],
        }
        return json_reply({"data": {"scrollAcrossEntities": found}})

    def _entity(self, wanted: dict[str, Any]) -> dict[str, Any]:
        found = {name: stored for name in wanted if (stored := self.aspects.get((wanted["urn"], name)))}
        aspects = {
            name: {
                "value": one.value,
                "systemMetadata": {
                    "version": one.version,
                    "runId": self._runs.get((wanted["urn"], name), NO_RUN),
                },
            }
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
        run_id = (proposals[0].get("systemMetadata") or {}).get("runId", NO_RUN) if proposals else NO_RUN
        for key, stored in staged.items():
            self._store(key, stored, run_id, ACTOR)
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
