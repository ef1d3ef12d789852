"""Reads the lineage graph: each node's neighbours, and each dataset's columns."""

from collections.abc import Collection, Iterable

from hubwire.builtin.propagation.edges import LINEAGE_ASPECTS, Direction, Edge, Node, edges_in
from hubwire.builtin.propagation.recent import RecentChanges
from hubwire.catalog.view import THREADS, CatalogView
from hubwire.core.aspects import Aspect, entity_type
from hubwire.core.columns import COLUMN_LISTS, SCHEMA
from hubwire.core.parallel import in_order
from hubwire.core.urns import plain_field_path

_READS = ("DownstreamOf", "Consumes", "consumesField", "Contains", "DashboardContainsDashboard")
"""The relationships that point from a reader to what it reads. `Produces` points the other way."""

Neighbours = dict[Node, set[Node]]
IndexAnswers = dict[tuple[str, Direction, bool], list[Node]]
"""What the graph index gave, by URN, direction, and whether the edge is `Produces`."""


class Lineage:
    """Reads the edges of many nodes at a time, and caches them.

    Edges come from DataHub's graph index. The lineage aspects themselves are read where the index is not
    enough: it finds a column only by its exact spelling, and it lags behind `recent` changes.
    """

    def __init__(
        self,
        view: CatalogView,
        index: IndexAnswers,
        entity_types: Collection[str],
        recent: RecentChanges | None,
        *,
        one_to_one: bool,
    ) -> None:
        """It serves one attempt to write. Attempts share `index`, since the index lags anyway."""
        self.view = view
        self.one_to_one = one_to_one
        """Whether a node gets a copy only from its sole upstream. No column then passes one to a chart."""
        self._index = index
        self._types = entity_types
        self._recent = recent
        self._edges: dict[tuple[Node, Direction], list[Node]] = {}
        self._stated_by: dict[str, set[Edge]] = {}
        self._columns: dict[tuple[str, str], dict[str, Aspect]] = {}
        self._spellings: dict[str, dict[str, list[str]]] = {}

    def columns(self, dataset: str, aspect: str) -> dict[str, Aspect]:
        if (dataset, aspect) not in self._columns:
            listed = (self.view.value(dataset, aspect) or {}).get(COLUMN_LISTS[aspect], [])
            by_path = {plain_field_path(column["fieldPath"]): column for column in reversed(listed)}
            self._columns[dataset, aspect] = by_path
        return self._columns[dataset, aspect]

    def path(self, node: Node, *aspects: str) -> str:
        """The column's path, as spelt by the first of these aspects that lists the column."""
        listed = (self.columns(node.entity, aspect).get(node.column) for aspect in aspects)
        return next((str(column["fieldPath"]) for column in listed if column), node.column)

    def load_schemas(self, nodes: Iterable[Node]) -> None:
        self.view.load({node.entity: [SCHEMA] for node in nodes if node.column})

    def resolve(self, node: Node) -> Node:
        """The node as the schema spells it: `EMAIL` is `email`, if no other column fits."""
        fitting = self._fitting_columns(node)
        return Node(node.entity, fitting[0]) if len(fitting) == 1 else node

    def is_ambiguous(self, node: Node) -> bool:
        return len(self._fitting_columns(node)) > 1

    def follows(self, edge: Edge) -> bool:
        """Whether values may pass along an edge. One between two jobs is only their order of running."""
        upstream, downstream = edge
        types = {upstream.type, downstream.type}
        if upstream == downstream or types == {"dataJob"} or not types.issubset(self._types):
            return False
        if upstream.column and downstream.type in ("chart", "dashboard") and not self.one_to_one:
            return True
        return bool(upstream.column) == bool(downstream.column)

    def edges(self, nodes: Iterable[Node], direction: Direction) -> dict[Node, list[Node]]:
        nodes = list(nodes)
        if unknown := [node for node in nodes if (node, direction) not in self._edges]:
            self.load_schemas(unknown)
            to_siblings = direction is Direction.SIBLING
            neighbours = self._siblings(unknown) if to_siblings else self._lineage(unknown, direction)
            self._edges |= {(node, direction): sorted(neighbours[node] - {node}) for node in unknown}
        return {node: self._edges[node, direction] for node in nodes}

    def _fitting_columns(self, node: Node) -> list[str]:
        if not node.column or node.column in (names := self.columns(node.entity, SCHEMA)):
            return [node.column]
        if node.entity not in self._spellings:
            spellings = self._spellings[node.entity] = {}
            for name in names:
                spellings.setdefault(name.casefold(), []).append(name)
        return self._spellings[node.entity].get(node.column.casefold(), [])

    def _lineage(self, nodes: list[Node], direction: Direction) -> Neighbours:
        def edge(start: Node, end: Node) -> Edge:
            return Edge(start, end) if direction is Direction.DOWNSTREAM else Edge(end, start)

        indexed = self._indexed(nodes, direction, with_producers="dataJob" in self._types)
        edges = {edge(node, end) for node in nodes for end in indexed[node]}
        edges = set(filter(self.follows, edges))
        edges -= self._removed(edges)

        entities = {node.entity for node in nodes}
        has_columns = {node.entity for node in nodes if node.column}
        sources = self._sources(has_columns, direction)
        if self._recent:
            sources = sources.union(*self._recent.read(entities, direction).values())
        neighbours: Neighbours = {node: set() for node in nodes}
        pairs = [known.along(direction) for known in edges | self._stated(sources) if self.follows(known)]
        pairs = [
            (self.resolve(start), end)
            for start, end in pairs
            if start.entity in (has_columns if start.column else entities)
        ]
        pairs = [(start, end) for start, end in pairs if start in neighbours]
        self.load_schemas(end for _, end in pairs)
        for start, end in pairs:
            neighbours[start].add(self.resolve(end))
        return neighbours

    def _removed(self, indexed: set[Edge]) -> set[Edge]:
        """The edges that the index still has, though a recent change has taken them out of every aspect."""
        if not self._recent:
            return set()
        changes = self._recent.read({edge.downstream.entity for edge in indexed}, Direction.UPSTREAM)
        changed = {entity for entity, sources in changes.items() if sources}
        stated = self._stated(self._sources(changed, Direction.UPSTREAM).union(*changes.values()))
        return {edge for edge in indexed - stated if edge.downstream.entity in changed}

    def _sources(self, entities: set[str], direction: Direction) -> set[str]:
        """The entities whose aspects may state these edges: the readers, or themselves and their jobs."""
        indexed = self._indexed(map(Node, entities), direction, with_producers=True)
        ends = {end for neighbours in indexed.values() for end in neighbours if not end.column}
        if direction is Direction.UPSTREAM:
            return entities | {end.entity for end in ends if end.type == "dataJob"}
        return {end.entity for end in ends if end.type == "dataJob" or end.type in self._types}

    def _stated(self, sources: set[str]) -> set[Edge]:
        unread = {urn: LINEAGE_ASPECTS[entity_type(urn)] for urn in sources - self._stated_by.keys()}
        self.view.load(unread)
        for urn, aspects in unread.items():
            stated = (edges_in(urn, aspect, self.view.value(urn, aspect)) for aspect in aspects)
            self._stated_by[urn] = set().union(*stated)
        return set().union(*(self._stated_by[urn] for urn in sources))

    def _indexed(self, nodes: Iterable[Node], direction: Direction, *, with_producers: bool) -> Neighbours:
        client, upstream = self.view.datahub, direction is Direction.UPSTREAM

        def questions(node: Node) -> set[tuple[str, Direction, bool]]:
            if node.column:
                return {(urn, direction, False) for urn in (node.urn(), node.urn(self.path(node, SCHEMA)))}
            produces = with_producers and node.type == ("dataset" if upstream else "dataJob")
            return {(node.entity, direction, False), (node.entity, direction, produces)}

        def ask(question: tuple[str, Direction, bool]) -> list[Node]:
            urn, _, produces = question
            ends = client.lineage(
                urn, upstream=upstream != produces, types=["Produces"] if produces else _READS
            )
            return list(filter(None, map(Node.of, ends)))

        asked = {node: questions(node) for node in nodes}
        new = list(set().union(*asked.values()) - self._index.keys())
        self._index |= zip(new, in_order(ask, new, THREADS), strict=True)
        return {node: {end for question in asked[node] for end in self._index[question]} for node in asked}

    def _siblings(self, nodes: list[Node]) -> Neighbours:
        datasets = [node for node in nodes if node.type == "dataset"]
        self.view.load({node.entity: ["siblings"] for node in datasets})
        pairs = [
            (node, Node(urn, node.column))
            for node in datasets
            for urn in (self.view.value(node.entity, "siblings") or {}).get("siblings", [])
            if urn.startswith("urn:li:dataset:")
        ]
        self.load_schemas(end for _, end in pairs)
        neighbours: Neighbours = {node: set() for node in nodes}
        for node, end in pairs:
            # Both must have only one fitting column, so that the edge is the same from either side.
            sibling = self.resolve(end)
            is_mutual = sibling == end or self.resolve(Node(node.entity, sibling.column)) == node
            if not end.column or (is_mutual and sibling.column in self.columns(end.entity, SCHEMA)):
                neighbours[node].add(sibling)
        return neighbours
