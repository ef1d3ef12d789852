"""The routes of GMS: Rest.li, OpenAPI v3 and GraphQL."""

import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, ClassVar
from urllib.parse import parse_qs, unquote, urlsplit

from hubwire.testing.datahub import executions, graph, graphql, ingest, policies, search
from hubwire.testing.datahub.errors import OpenApiError, RestLiError
from hubwire.testing.datahub.events_api import EventsEndpoint
from hubwire.testing.datahub.registry import ASPECTS, EntitySpec, Json
from hubwire.testing.datahub.store import SYSTEM, Origin, Row, Store
from hubwire.testing.datahub.urns import key_of, parts_of, type_of
from hubwire.testing.servers import Reply, Request, Server, json_reply

ACTOR = "urn:li:corpuser:service"


class DataHub(Server, Store):
    validator: ClassVar[ingest.Validator | None] = None
    """Is given each URN that a request names, with its aspect and value in a write. Returns what is wrong."""

    def __init__(self, token: str | None = None) -> None:
        Server.__init__(self)
        Store.__init__(self)
        self.events = EventsEndpoint(self)
        self.token = token
        """Without a token, any caller is let in as `actor`."""
        self.system_client: str | None = None
        """The system's `id:secret`, which is let in like the token."""
        self.actor = ACTOR
        self.role = "Admin"
        """Or Editor, or Reader."""
        self.privileges: list[str] = []
        """Grants beside the role's: `DELETE_ENTITY` for all types, `EDIT_ENTITY:schemaField` for one."""
        self.proposals: list[Json] = []
        """Every proposal that was accepted, whether or not it changed anything."""
        self.dropped: list[tuple[Json, str]] = []
        """Every proposal that was answered with 200 but not stored, with the reason that the server logs."""

    def answer(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        if url.path == "/config":
            versions = {"acryldata/datahub": {"version": self.version}}
            capable = {"noCode": "true", "patchCapable": True, "statefulIngestionCapable": True}
            return json_reply(capable | {"versions": versions})
        # DataHubSystemAuthenticator takes the credentials as they are, not in base64.
        admitted = [f"Bearer {self.token}", *([f"Basic {self.system_client}"] if self.system_client else [])]
        if self.token and request.headers.get("authorization") not in admitted:
            return json_reply({"message": "Unauthorized to perform this action.", "status": "401"}, 401)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/openapi/v1/events/poll":
            return self.events.poll(query, self._granted(None))
        try:
            with self.lock:
                body = self._route(request, [unquote(step) for step in url.path.split("/")[1:]], query)
        except RestLiError as error:
            if isinstance(error, OpenApiError) and self.release < (0, 15):
                # 0.14.1 has no handler for these exceptions, so Spring's own answers.
                return OpenApiError(500, "Internal Server Error").reply()
            return error.reply()
        return Reply() if body is None else json_reply(body)

    def _route(self, request: Request, path: list[str], query: dict[str, str]) -> Any:
        try:
            body: Any = request.json if request.body else {}
        except ValueError as error:
            raise RestLiError(400, "Cannot parse request entity") from error
        match request.method, path, query.get("action"):
            case "POST", ["aspects"], "ingestProposal" | "ingestProposalBatch":
                proposals = [body["proposal"]] if "proposal" in body else body["proposals"]
                self._ingest(proposals, str(body.get("async")).lower() == "true")
                return {"value": "success"}
            case "POST", ["aspects"], "getTimeseriesAspectValues":
                self._validate(body["urn"])
                points = self.series.get((body["urn"], body["aspect"]), [])[::-1][: body.get("limit")]
                return {"value": {"values": [{"aspect": {"value": json.dumps(point)}} for point in points]}}
            case "GET", ["aspects", urn], _:
                self._validate(urn)
                if row := self.row(urn, query["aspect"]):
                    return {"version": 0, "aspect": {ASPECTS[query["aspect"]].record: row.value}}
                raise RestLiError(404)
            case "GET", ["entitiesV2", urn], _:
                return self._entity_v2(urn, _restli_list(query.get("aspects", "")))
            case "GET", ["relationships"], _:
                return self._relationships(query)
            case "POST", ["entities"], "ingest":
                return self._ingest(ingest.proposals_of_snapshot(body), asynchronous=False)
            case "POST", ["entities"], "search":
                return {"value": search.by_name(self, body)}
            case "POST", ["entities"], "delete":
                return {"value": self._delete_entity(body["urn"])}
            case "POST", ["openapi", "v3", "entity", _, "batchGet"], _:
                entities = [self._entity_v3(wanted, query.get("systemMetadata") == "true") for wanted in body]
                return [entity for entity in entities if len(entity) > 1]
            case "DELETE", ["openapi", "v3", "entity", _, urn, *aspects], _ if len(aspects) < 2:
                return self._delete_v3(urn, aspects)
            case "POST", ["api", "graphql"], _:
                return self._graphql(body["query"], body.get("variables") or {})
        raise RestLiError(404, f"The stand-in has no {request.method} /{'/'.join(path)}.")

    def _validate(self, urn: str, aspect: str | None = None, value: Any = None) -> str | None:
        validator = DataHub.validator
        return validator(urn, aspect, value) if validator and aspect not in self.custom_aspects else None

    def _granted(self, entity_type: str | None) -> set[str]:
        return policies.granted(self.role, tuple(self.privileges), entity_type, self.release)

    def _may(self, change_type: str, urn: str) -> bool:
        return not policies.needed(change_type, type_of(urn)).isdisjoint(self._granted(type_of(urn)))

    def _ingest(self, proposals: list[Json], asynchronous: bool) -> None:
        proposals = [ingest.with_urn(proposal, self.release) for proposal in proposals]
        changes = [(proposal["changeType"], proposal["entityUrn"]) for proposal in proposals]
        forbidden = {change for change in set(changes) if not self._may(*change)}
        if denied := [urn for change_type, urn in changes if (change_type, urn) in forbidden]:
            user = f"User {self.actor}" if self.release >= (0, 15) else "User"
            urns = ", ".join(f"HttpStatus: 403 Urn: {urn}" for urn in denied)
            raise RestLiError(403, f"{user} is unauthorized to modify entity: {urns}")
        items = [item for proposal in proposals if (item := self._item(proposal))]
        points = [item for item in items if ASPECTS[item.aspect].time_series]
        versioned = [item for item in items if not ASPECTS[item.aspect].time_series]
        ingest.add_points(points, self)
        self.proposals += [item.proposal for item in points]
        # The proposal consumer stores asynchronous writes one by one, and the caller sees no refusal.
        for batch in [[item.by(SYSTEM)] for item in versioned] if asynchronous else [versioned]:
            try:
                ingest.commit(batch, self, self._validate)
                self.proposals += [item.proposal for item in batch]
            except RestLiError as error:
                if not asynchronous:
                    raise
                self.dropped.append((batch[0].proposal, str(error.message)))

    def _item(self, proposal: Json) -> ingest.ProposalItem | None:
        self._validate(proposal["entityUrn"])
        try:
            item = ingest.item_of(proposal, self.actor, self)
        except ingest.DroppedError as reason:
            self.dropped.append((proposal, str(reason)))
            return None
        ingest.check_value(item, self._validate)
        return item

    def _delete_entity(self, urn: str) -> Json:
        self._validate(urn)
        if not self._may("DELETE", urn):
            raise RestLiError(403, f"User is unauthorized to delete entity: {urn}")
        if not self.spec(urn):
            raise RestLiError(400, f"Failed to find entity with name {type_of(urn)} in EntityRegistry")
        points = sum(len(self.series.pop(key)) for key in list(self.series) if key[0] == urn)
        return {"urn": urn, "rows": self.delete_entity(urn, Origin(self.actor)), "timeseriesRows": points}

    def _delete_v3(self, urn: str, aspects: list[str]) -> None:
        """It takes no version condition. Without an aspect it deletes the entity."""
        spec = self._spec_v3(urn)
        if not self._may("DELETE", urn):
            raise OpenApiError(403, f"{self.actor} is unauthorized to DELETE entities.")
        for aspect in self._known(spec, aspects) if aspects else [spec.key]:
            self.delete_aspect(urn, aspect, Origin(self.actor))

    def _spec_v3(self, urn: str) -> EntitySpec:
        self._validate(urn)
        if not (type_of(urn) and parts_of(urn)):
            raise OpenApiError(400, f"Invalid urn!: {urn}")
        if spec := self.spec(urn):
            return spec
        raise OpenApiError(400, f"Failed to find entity with name {type_of(urn)} in EntityRegistry")

    def _known(self, spec: EntitySpec, names: Iterable[str]) -> list[str]:
        """OpenAPI also takes a name in lower case. It ignores an unknown one, except on 0.14.1."""
        known = []
        for name in names:
            if name in spec.aspects:
                known.append(name)
            elif spelled := [aspect for aspect in spec.aspects if aspect.lower() == name]:
                known += spelled
            elif self.release < (0, 15):
                raise OpenApiError(500, "No value present")
        return known

    def _entity_v3(self, wanted: Json, with_metadata: bool) -> Json:
        urn = wanted["urn"]
        spec = self._spec_v3(urn)
        entity: Json = {"urn": urn}
        for name in sorted(self._known(spec, wanted.keys() - {"urn"}) or spec.aspects):
            version = wanted.get(name, {}).get("headers", {}).get("If-Version-Match", "0")
            if row := self.row_at(urn, name, version):
                metadata = {"systemMetadata": row.system_metadata, "auditStamp": row.stamp}
                entity[name] = {"value": row.value, **(metadata if with_metadata else {})}
        return entity

    def _entity_v2(self, urn: str, names: list[str]) -> Json:
        """It has the key aspect even for an entity that does not exist."""
        self._validate(urn)
        if not (spec := self.spec(urn)):
            raise RestLiError(400, f"Failed to find entity with name {type_of(urn)} in EntityRegistry")
        aspects: Json = {spec.key: {"name": spec.key, "value": key_of(urn, spec)}}
        for name, row in self._rows(urn, spec.aspects.intersection(names or spec.aspects)):
            if not ASPECTS[name].time_series:
                metadata = {"systemMetadata": row.system_metadata, "created": row.stamp}
                aspects[name] = {
                    "name": name,
                    "type": "VERSIONED",
                    "version": 0,
                    "value": row.value,
                    **metadata,
                }
        return {"entityName": type_of(urn), "urn": urn, "aspects": aspects}

    def _rows(self, urn: str, names: Iterable[str]) -> list[tuple[str, Row]]:
        return [(name, row) for name in sorted(names) if (row := self.row(urn, name))]

    def _relationships(self, query: dict[str, str]) -> Json:
        self._validate(query["urn"])
        start, count = int(query.get("start", 0)), int(query.get("count", 100))
        edges = graph.related(self, query["urn"], _restli_list(query["types"]), query["direction"])
        page = edges[start : start + count]
        return {"start": start, "count": len(page), "total": len(edges), "relationships": page}

    def _graphql(self, query: str, variables: Json) -> Json:
        """GraphQL answers 200 whatever happened."""
        try:
            fields = graphql.fields_of(query, variables)
            lineage = cache(partial(graph.lineage, self))
            data = {alias: self._resolve(name, given.get("input"), lineage) for alias, name, given in fields}
            return {"data": data}
        except graphql.QueryError as error:
            return {"errors": [{"message": str(error), "extensions": error.extensions}]}

    def _resolve(self, field: str, given: Any, lineage: Callable[[], dict[str, list[str]]]) -> Any:
        match field:
            case "getSecretValues":
                return executions.secret_values(self, given["secrets"], self._granted(None))
            case "me":
                return {"corpUser": {"urn": self.actor}}
            case "getGrantedPrivileges":
                resource = given.get("resourceSpec")
                entity_type = graphql.entity_type(resource["resourceType"]) if resource else None
                return {"privileges": sorted(self._granted(entity_type))}
            case "scrollAcrossEntities" if "sortInput" in given and self.release < (1, 0):
                raise graphql.QueryError(
                    f"Validation error (WrongType@[{field}]) : argument 'input' "
                    "contains a field not in 'ScrollAcrossEntitiesInput': 'sortInput'"
                )
            case "scrollAcrossEntities":
                return search.scroll(self, given)
            case "searchAcrossLineage":
                return search.across_lineage(self, lineage(), given)
        raise graphql.QueryError(f"Validation error (FieldUndefined@[{field}]) : not in the stand-in")


def _restli_list(text: str) -> list[str]:
    return [member for member in text.removeprefix("List(").removesuffix(")").split(",") if member]
