"""A stand-in for Gravitino's REST API, which also writes the events that its publisher would send."""

from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from hubwire.clients.gravitino import LEAVES, Ref
from hubwire.model.letter import iso_time
from hubwire.testing.servers import Reply, Request, Server, json_reply

_AUDIT = {"creator": "gravitino", "createTime": "2026-01-01T00:00:00Z"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "catalog": {"type": "relational", "provider": "hive"},
    "table": {
        "columns": [{"name": "id", "type": "long", "nullable": False}],
        "partitioning": [],
        "sortOrders": [],
        "indexes": [],
        "distribution": {"strategy": "none", "number": 0, "funcArgs": []},
    },
    "view": {
        "columns": [{"name": "id", "type": "long"}],
        "representations": [{"type": "sql", "dialect": "trino", "sql": "SELECT 1 AS id"}],
    },
    "fileset": {"type": "external", "storageLocations": {"unknown": "s3://files"}},
    "model": {"latestVersion": 0},
    "version": {"uris": {"unknown": "s3://models"}, "aliases": []},
}
_CREATED = {"model": "model.register_model", "version": "model_version.link_model_version"}
_DROPPED = {"model": "model.delete_model", "version": "model_version.delete_model_version"}


def ref_of(kind: str, name: str) -> Ref:
    return Ref(kind, tuple(name.split(".")))


class Gravitino(Server):
    def __init__(self, token: str | None = None) -> None:
        super().__init__()
        self.token = token
        self.objects: dict[Ref, dict[str, Any]] = {}
        self.hidden: set[Ref] = set()
        """What the caller has lost the right to see."""
        self.has_owners = True
        self.ignores_case = False
        self.events: list[dict[str, Any]] = []

    def put(self, kind: str, name: str, **state: Any) -> None:
        """Create or alter an object, and any missing parent. `owner` and `tags` are part of the state."""
        self._put(ref_of(kind, name), state)

    def drop(self, kind: str, name: str) -> None:
        ref = ref_of(kind, name)
        for one in self._subtree(ref):
            del self.objects[one]
        self._announce(_DROPPED.get(kind, f"{kind}.dropped"), ref, custominfo={"existed": "true"})

    def rename(self, kind: str, name: str, new_name: str) -> None:
        old, new = ref_of(kind, name), ref_of(kind, new_name)
        for one in self._subtree(old):
            self.objects[Ref(one.kind, (*new.names, *one.names[len(new.names) :]))] = self.objects.pop(one)
        changes = {"changes": [{"kind": "RenameTable"}]} if kind == "table" else {}
        self._announce(f"{kind}.altered", old, **self._data(new), **changes)

    def answer(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        steps = [unquote(step) for step in url.path.split("/")[2:]]
        if steps == ["version"]:
            return _reply(
                "version", {"version": "9.0.0", "compileDate": "01/01/2026 00:00:00", "gitCommit": "0"}
            )
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return _error(401, 1011, "UnauthorizedException")
        match steps:
            case ["metalakes", _, "owners", _, _] if not self.has_owners:
                return _error(405, 1006, "UnsupportedOperationException")
            case ["metalakes", metalake, "owners" | "objects" as what, kind, name, *_]:
                names = (metalake,) if kind.lower() == "metalake" else (metalake, *name.split("."))
                return self._about(what, Ref(kind.lower(), names))
        kinds, names = [step.removesuffix("s") for step in steps[::2]], tuple(steps[1::2])
        ref = self._found(Ref(kinds[len(names) - 1], names))
        if ref in self.hidden:
            return _error(403, 1008, "ForbiddenException")
        if ref not in self.objects:
            return _error(404, 1003, f"NoSuch{ref.kind.title()}Exception")
        if len(kinds) == len(names):
            return _reply("modelVersion" if ref.kind == "version" else ref.kind, self._shown(ref))
        parent = parse_qs(url.query).get("parentSchema")
        return self._listing(ref.child("schema", parent[0]) if parent else ref, kinds[-1])

    def _found(self, ref: Ref) -> Ref:
        return Ref(ref.kind, (*ref.names[:2], *map(str.lower, ref.names[2:]))) if self.ignores_case else ref

    def _listing(self, parent: Ref, kind: str) -> Reply:
        refs = [
            one
            for one in self.objects
            if one.kind == kind and one.parent == parent and one not in self.hidden
        ]
        if kind == "version":
            return _reply("versions", [int(one.names[-1]) for one in refs])
        return _reply("identifiers", [{"namespace": one.names[:-1], "name": one.names[-1]} for one in refs])

    def _about(self, what: str, ref: Ref) -> Reply:
        if (state := self.objects.get(self._found(ref))) is None:
            return _error(404, 1003, "NoSuchMetadataObjectException")
        if what == "owners":
            return _reply("owner", state.get("owner") and {"name": state["owner"], "type": "user"})
        holders = [(one, self.objects.get(one, {}).get("tags", [])) for one in (ref, *ref.ancestors)]
        tags = [
            {"name": tag, "audit": _AUDIT, "inherited": one != ref} for one, some in holders for tag in some
        ]
        return _reply("tags", tags)

    def _shown(self, ref: Ref) -> dict[str, Any]:
        name = {"version": int(ref.names[-1])} if ref.kind == "version" else {"name": ref.names[-1]}
        state = {key: value for key, value in self.objects[ref].items() if key not in ("owner", "tags")}
        return {**name, "comment": None, "properties": {}, "audit": _AUDIT, **state}

    def _put(self, ref: Ref, state: dict[str, Any]) -> None:
        types = {leaf: kind for kind, leaves in LEAVES.items() for leaf in leaves} | {"version": "model"}
        for parent in (one for one in ref.ancestors if one not in self.objects):
            self._put(parent, {"type": types.get(ref.kind, "relational")} if parent.kind == "catalog" else {})
        is_new = ref not in self.objects
        self.objects[ref] = self.objects.get(ref, _DEFAULTS.get(ref.kind, {})) | state
        entity = "model_version" if ref.kind == "version" else ref.kind
        what = _CREATED.get(ref.kind, f"{entity}.created") if is_new else f"{entity}.altered"
        changes = {"changes": [{"kind": "SetProperty"}]} if what == "table.altered" else {}
        self._announce(what, ref, **self._data(ref), **changes)

    def _subtree(self, ref: Ref) -> list[Ref]:
        return [one for one in self.objects if ref in (one, *one.ancestors)]

    def _data(self, ref: Ref) -> dict[str, Any]:
        if ref.kind != "table":
            return {}
        state = self._shown(ref)
        columns = [
            one | {"type": as_text(one["type"]), "position": at} for at, one in enumerate(state["columns"])
        ]
        return {"data": {key: state[key] for key in ("name", "comment", "properties")} | {"columns": columns}}

    def _announce(self, what: str, ref: Ref, **more: Any) -> None:
        number = len(self.events) + 1
        subject = str(ref.parent if ref.kind == "version" else ref)
        head = {"specversion": "1.0", "id": f"event-{number}", "source": self.url, "subject": subject}
        when = {"time": iso_time(1_767_225_600 + number // 3), "sequence": number}
        self.events.append({**head, "type": f"org.apache.gravitino.{what}", **when, **more})


def as_text(kind: Any) -> str:
    """A type as Java's `simpleString` writes it."""
    if isinstance(kind, str):
        return kind
    name = kind["type"]
    if name in ("unparsed", "external"):
        return f"{name}({kind.get('unparsedType') or kind['catalogString']})"
    parts = [
        as_text(one)
        for one in kind.get("types") or filter(None, map(kind.get, ("elementType", "keyType", "valueType")))
    ]
    for field in kind.get("fields", []):
        comment = f"'{field['comment']}'" if field.get("comment") else ""
        null = "NULL" if field.get("nullable", True) else "NOT NULL"
        parts.append(f"{field['name']}: {as_text(field['type'])} {null} COMMENT {comment}")
    may_be_null = kind.get("containsNull", kind.get("valueContainsNull", True))
    return f"{name}<{','.join(parts)}{'' if may_be_null else ', NOT NULL'}>"


def _reply(key: str, value: Any) -> Reply:
    return json_reply({"code": 0, key: value})


def _error(status: int, code: int, kind: str) -> Reply:
    return json_reply({"code": code, "type": kind, "message": kind, "stack": None}, status)
