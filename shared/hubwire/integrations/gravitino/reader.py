"""Walks Gravitino, and loads its objects with their owners and tags."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from hubwire.core.aspects import escape_urn_part
from hubwire.core.parallel import in_order
from hubwire.integrations.gravitino.aspects import GravitinoObject
from hubwire.integrations.gravitino.client import (
    DEFAULT_SEPARATOR,
    LEAVES,
    GravitinoClient,
    Ref,
    UnknowableError,
    UnsupportedError,
)
from hubwire.integrations.gravitino.settings import GravitinoSettings

log = logging.getLogger("hubwire")

T = TypeVar("T")
_NESTING = ("lakehouse-iceberg",)


class Caller(Protocol):
    def __call__(self, request: Callable[[], T], /) -> T: ...


class GravitinoReader:
    """Caches catalogs and the server's capabilities, so use a new reader for each run or event."""

    def __init__(self, settings: GravitinoSettings, client: GravitinoClient, call: Caller) -> None:
        self._settings = settings
        self._client = client
        self._call = call
        self._catalogs: dict[Ref, dict[str, Any]] = {}
        self._has_owners = settings.owners
        self.unlisted: set[Ref] = set()
        """The parents whose children Gravitino refused to list."""

    def map(self, read: Callable[[Ref], T], refs: list[Ref]) -> Iterator[T]:
        """Read the refs concurrently, and yield the results in their order."""
        return in_order(read, refs, self._settings.concurrency)

    def exists(self, ref: Ref) -> bool:
        return self._state(ref) is not None

    def nests(self, ref: Ref) -> bool:
        """Whether its catalog has schemas within schemas."""
        return self.catalog(ref).get("provider") in _NESTING

    def is_unsplit(self, ref: Ref) -> bool:
        """Whether the ref treats a nested schema such as `a/b` as a plain name, duplicating the real one."""
        if not ref.names[2:]:
            return False
        separator = self._call(lambda: self._client.separator)
        return separator != DEFAULT_SEPARATOR and separator in ref.names[2] and self.nests(ref)

    def exists_as_spelt(self, ref: Ref) -> bool:
        """Whether it exists in exactly this case. Some catalogs ignore case when they look a name up."""
        return all(
            (loaded := self.find(level)) and loaded.ref == level for level in [ref, *ref.ancestors[2:]]
        )

    def find(self, ref: Ref) -> GravitinoObject | None:
        """Load an object under Gravitino's spelling of its name, which may differ in case from `ref`."""
        state = self._state(ref)
        if state is None:
            return None
        if str(state.get("name")).lower() == ref.names[-1].lower():
            ref = ref.renamed(state["name"])
        return GravitinoObject(ref, state)

    def load(self, ref: Ref) -> GravitinoObject | None:
        """Like `find`, with its owners and tags."""
        loaded = self.find(ref)
        # The paths of owners and tags cannot name a version, or an object with a dot in its names.
        if loaded is None or ref.kind == "version" or ref.has_dotted_name:
            return loaded
        ref = loaded.ref
        wants_tags = self._settings.tags and ref.kind != "metalake"
        tags = self._unless_refused(partial(self._client.tags, ref)) if wants_tags else None
        owners = self._unless_refused(partial(self._owners, ref)) if self._has_owners else None
        return GravitinoObject(ref, loaded.state, owners, tags)

    def catalog(self, ref: Ref) -> dict[str, Any]:
        catalog = ref.catalog
        if catalog not in self._catalogs:
            self._catalogs[catalog] = self._state(catalog) or {}
        return self._catalogs[catalog]

    def kinds_in(self, ref: Ref) -> tuple[str, ...]:
        if ref.kind != "schema":
            return {"metalake": ("catalog",), "catalog": ("schema",), "model": ("version",)}.get(ref.kind, ())
        nested = ("schema",) if self.nests(ref) else ()
        return *nested, *self.leaf_kinds(ref)

    def leaf_kinds(self, ref: Ref) -> tuple[str, ...]:
        return LEAVES.get(str(self.catalog(ref).get("type")).lower(), ())

    def children(self, parent: Ref, kinds: Iterable[str] | None = None) -> list[Ref]:
        refs: list[Ref] = []
        try:
            for kind in self.kinds_in(parent) if kinds is None else kinds:
                with suppress(UnsupportedError):
                    refs += self._call(partial(self._client.children, parent, kind))
        except UnknowableError as error:
            self.unlisted.add(parent)
            log.warning("What %s holds is left as it is. %s", parent, error)
        return refs

    def schemas(self, parent: Ref) -> Iterator[Ref]:
        """Yield every schema under `parent`, including nested ones."""
        for schema in self.children(parent, ["schema"] if "schema" in self.kinds_in(parent) else []):
            yield schema
            yield from self.schemas(schema)

    def walk(self, roots: list[Ref], children: Callable[[Ref], list[Ref]] | None = None) -> Iterator[Ref]:
        """Yield refs, parents first. An unselected object is yielded, but its children are not."""
        level, children = roots, children or self.children
        while level:
            yield from level
            parents = [ref for ref in level if len(ref.names) < 4 or ref.kind == "model"]
            selected = list(filter(self._settings.selects, parents))
            level = [child for listing in self.map(children, selected) for child in listing]

    def _state(self, ref: Ref) -> dict[str, Any] | None:
        return self._call(partial(self._client.load, ref))

    def _owners(self, ref: Ref) -> list[str]:
        try:
            owner = self._client.owner(ref)
        except UnsupportedError:
            # Authorization is off, so no other object has an owner either.
            self._has_owners = False
            raise
        kind = "corpGroup" if owner and str(owner["type"]).upper() == "GROUP" else "corpuser"
        return [f"urn:li:{kind}:{escape_urn_part(owner['name'])}"] if owner else []

    def _unless_refused(self, request: Callable[[], T]) -> T | None:
        try:
            return self._call(request)
        except UnknowableError as error:
            if not isinstance(error, UnsupportedError):
                log.warning("Owners or tags are left as they are. %s", error)
            return None
