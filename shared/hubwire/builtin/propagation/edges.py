"""The nodes of the lineage graph, and the edges that DataHub's aspects state."""

from enum import Enum
from itertools import product
from typing import Any, NamedTuple

from hubwire.builtin.filters.paths import parse_path, values_at
from hubwire.core.aspects import Aspect, entity_type
from hubwire.core.changes import parsed_aspect
from hubwire.core.columns import column_urn
from hubwire.core.urns import asset_of

LINEAGE_ASPECTS = {
    "dataset": ("upstreamLineage",),
    "dataJob": ("dataJobInputOutput",),
    "chart": ("chartInfo", "inputFields"),
    "dashboard": ("dashboardInfo", "inputFields"),
}
"""By entity type: the aspects that hold its lineage."""

# By aspect: the paths to the URNs that the entity reads, from the models' @Relationship annotations.
_INPUTS = {
    "upstreamLineage": ["upstreams.dataset"],
    "dataJobInputOutput": ["inputDatasets", "inputDatasetEdges.destinationUrn"],
    "chartInfo": ["inputs.string", "inputEdges.destinationUrn"],
    "dashboardInfo": [
        *("charts", "chartEdges.destinationUrn", "datasets", "datasetEdges.destinationUrn"),
        "dashboards.destinationUrn",
    ],
    "inputFields": ["fields.schemaFieldUrn"],
}
_OUTPUTS = {"dataJobInputOutput": ["outputDatasets", "outputDatasetEdges.destinationUrn"]}


class Node(NamedTuple):
    """An entity, or a dataset's column."""

    entity: str
    column: str = ""
    """The path without types, because sources, lineage and the UI spell the typed path differently."""

    @classmethod
    def of(cls, urn: str) -> "Node | None":
        asset = asset_of(urn)
        is_node = asset.type == "dataset" if asset.column else asset.type in LINEAGE_ASPECTS
        return cls(asset.urn, asset.column or "") if is_node and asset.urn.startswith("urn:li:") else None

    @property
    def type(self) -> str:
        return entity_type(self.entity)

    def urn(self, path: str | None = None) -> str:
        return column_urn(self.entity, path or self.column) if self.column else self.entity


class Direction(Enum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    SIBLING = "sibling"

    @property
    def reverse(self) -> "Direction":
        return {Direction.DOWNSTREAM: Direction.UPSTREAM, Direction.UPSTREAM: Direction.DOWNSTREAM}.get(
            self, self
        )


class Edge(NamedTuple):
    upstream: Node
    downstream: Node

    def along(self, direction: Direction) -> tuple[Node, Node]:
        """Its start and its end, when it is followed in this direction."""
        return self if direction is Direction.DOWNSTREAM else (self.downstream, self.upstream)


def edges_in(urn: str, aspect: str, value: Aspect | None) -> set[Edge]:
    """The edges that one of an entity's lineage aspects states."""
    inputs, outputs = map(parse_path, _INPUTS[aspect]), map(parse_path, _OUTPUTS.get(aspect, []))
    pairs = [(read, urn) for steps in inputs for read in values_at(value, steps)]
    pairs += [(urn, written) for steps in outputs for written in values_at(value, steps)]
    for columns in values_at(value, ("fineGrainedLineages",)):
        pairs += product(values_at(columns, ("upstreams",)), values_at(columns, ("downstreams",)))
    nodes = [[Node.of(end) if isinstance(end, str) else None for end in pair] for pair in pairs]
    return {Edge(upstream, downstream) for upstream, downstream in nodes if upstream and downstream}


def changed_edges(change_log: dict[str, Any]) -> set[Edge]:
    """The edges that a change log adds or removes."""
    urn, aspect = change_log.get("entityUrn") or "", change_log.get("aspectName")
    if not (node := Node.of(urn)) or aspect not in LINEAGE_ASPECTS[node.type]:
        return set()
    new, old = (parsed_aspect(change_log, name) for name in ("aspect", "previousAspectValue"))
    return edges_in(urn, str(aspect), new) ^ edges_in(urn, str(aspect), old)
