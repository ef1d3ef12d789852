"""Works out which entities and columns should have a propagated copy, from the catalog as it is now.

An origin is a node that has the value from a person, a source or another of Hubwire's writers. A node keeps
its copy as long as an origin is at most `depth` edges away. The pipeline's own copies are not origins, so a
cycle cannot keep them alive.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hubwire.builtin.propagation.edges import LINEAGE_ASPECTS, Direction, Node
from hubwire.builtin.propagation.lineage import Lineage
from hubwire.builtin.propagation.values import PropagatedValue
from hubwire.catalog.view import CatalogView, existence_aspects
from hubwire.catalog.wants import RELEASE, Goal
from hubwire.core.changes import SYSTEM_ACTOR
from hubwire.core.deadline import current_clock

log = logging.getLogger("hubwire")

Route = list[Direction]
"""The directions that one chain of edges may take. A chain never goes both downstream and upstream."""


class _CopySource(NamedTuple):
    """Where a copy comes from. The smallest wins: the nearest origin, with ties always broken alike."""

    depth: int
    route: int
    origin: Node
    via: Node


@dataclass(frozen=True)
class Propagator:
    value: PropagatedValue
    view: CatalogView
    lineage: Lineage
    directions: list[Direction]
    depth: int
    fanout: int

    def goals(self, seeds: set[Node]) -> Iterator[Goal]:
        """The copies to add and to remove after a change at the seed nodes."""
        self.value.load(seeds)
        routes = self._routes()
        affected = seeds.union(*(self._past_copies(seeds, route) for route in routes))
        reached: dict[Node, _CopySource] = {}
        for number, route in enumerate(routes):
            for node, provenance in self._provenances(affected, route, number).items():
                reached[node] = min(provenance, reached.get(node, provenance))
        for node in sorted(affected | reached.keys()):
            urn, aspect, path = self.value.slot(node)
            held = self.value.has_copy(node)
            if node in reached and self._takes_copy(node):
                # Beyond the affected nodes, not every nearer origin has been looked for.
                if node in affected or not held:
                    yield Goal(urn, aspect, {path: self._copy(reached[node])})
            elif held:
                if node in affected:
                    yield Goal(urn, aspect, {path: RELEASE})
            elif node in reached or self._is_recorded(node) or (urn, aspect, path) in self.view.removals:
                # Nothing is written to DataHub. The record notes the value, or that a person removed it.
                yield Goal(urn, aspect, {path: RELEASE})

    def _routes(self) -> list[Route]:
        siblings: Route = [direction for direction in self.directions if direction is Direction.SIBLING]
        lineage = (Direction.DOWNSTREAM, Direction.UPSTREAM)
        return [[direction, *siblings] for direction in lineage if direction in self.directions] or [siblings]

    def _past_copies(self, seeds: set[Node], route: Route) -> set[Node]:
        """The nodes past the seeds that have a copy, or whose record shows that they had one."""
        copies: set[Node] = set()
        level = seeds
        for _ in range(self.depth):
            beyond = {end for _, end in self._edges(level, route)} - copies - seeds
            self.value.load(beyond)
            level = {node for node in beyond if self.value.has_copy(node) or self._is_recorded(node)}
            copies |= level
        return copies

    def _provenances(self, affected: set[Node], route: Route, number: int) -> dict[Node, _CopySource]:
        feeders = self._feeders(affected, route)
        level = {node: node for node in affected | feeders.keys() if self._is_origin(node)}
        origins, onward = set(level), set(affected)
        reached: dict[Node, _CopySource] = {}
        for depth in range(1, self.depth + 1):
            edges = self._within_fanout(self._edges(level.keys() & onward, route))
            edges += [(node, end) for node in level.keys() - onward for end in feeders[node]]
            fresh: dict[Node, _CopySource] = {}
            for start, end in self._to_existing(edges):
                if end not in reached and end != level[start]:
                    provenance = _CopySource(depth, number, level[start], start)
                    fresh[end] = min(provenance, fresh.get(end, provenance))
                    if start in onward:
                        onward.add(end)
            reached |= fresh
            level = {node: fresh[node].origin for node in fresh.keys() - origins if self._passes_on(node)}
        return reached

    def _feeders(self, affected: set[Node], route: Route) -> dict[Node, list[Node]]:
        """The origins and copies that lead to the affected nodes, each with the nodes that it feeds."""
        feeders: dict[Node, list[Node]] = {}
        level = {node for node in affected if self._takes_copy(node)}
        seen = set(level)
        for _ in range(self.depth):
            edges = self._edges(level, [direction.reverse for direction in route])
            self.value.load({start for _, start in edges})
            for end, start in edges:
                if self.value.has_copy(start) or self._is_origin(start):
                    feeders.setdefault(start, []).append(end)
            level = {node for node in feeders.keys() - seen if self.value.own_value(node) is None}
            seen |= level
        return feeders

    def _edges(self, nodes: Iterable[Node], directions: list[Direction]) -> list[tuple[Node, Node]]:
        nodes, edges = list(nodes), []
        for direction in directions:
            neighbours = self.lineage.edges(nodes, direction)
            pairs = [(node, end) for node, ends in neighbours.items() for end in ends]
            if self.lineage.one_to_one and direction is not Direction.SIBLING:
                reader = 1 if direction is Direction.DOWNSTREAM else 0
                upstreams = self.lineage.edges({edge[reader] for edge in pairs}, Direction.UPSTREAM)
                pairs = [edge for edge in pairs if len(upstreams[edge[reader]]) == 1]
            edges += pairs
        return edges

    def _within_fanout(self, edges: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
        ends: dict[Node, list[Node]] = {}
        for start, end in edges:
            ends.setdefault(start, []).append(end)
        self.value.load({end for _, end in edges})
        kept = []
        for start, neighbours in ends.items():
            if len(neighbours) > self.fanout:
                message = "%s has %d neighbours, and only max_propagation_fanout (%d) of them get a copy."
                log.warning(message, start.urn(), len(neighbours), self.fanout)
            ranked = enumerate(sorted(neighbours))
            kept += [(start, end) for place, end in ranked if place < self.fanout or self.value.has_copy(end)]
        return kept

    def _to_existing(self, edges: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
        """Drop the edges to entities that DataHub does not have, since a write would create them."""
        view, entities = self.view, {end.entity: LINEAGE_ASPECTS[end.type] for _, end in edges}
        view.load({urn: existence_aspects(urn) for urn in entities})
        view.load({urn: aspects for urn, aspects in entities.items() if not view.exists(urn)})
        live = {
            urn
            for urn, aspects in entities.items()
            if (view.exists(urn) or any(view.stored(urn, aspect) for aspect in aspects))
            and not view.is_hidden(urn)
        }
        return [
            (start, end) for start, end in edges if end.entity in live and not self.lineage.is_ambiguous(end)
        ]

    def _takes_copy(self, node: Node) -> bool:
        """Whether the node has no value of its own, or has a copy that another writer also gives."""
        urn, aspect, path = self.value.slot(node)
        is_shared = self.value.has_copy(node) and len(self.view.lines(urn, aspect)[path].writers) > 1
        return is_shared or self.value.own_value(node) is None

    def _is_origin(self, node: Node) -> bool:
        return self.value.own_value(node) is not None and not self.view.is_hidden(node.entity)

    def _is_recorded(self, node: Node) -> bool:
        urn, aspect, path = self.value.slot(node)
        return path in self.view.lines(urn, aspect)

    def _passes_on(self, node: Node) -> bool:
        if self.value.own_value(node) is not None:
            return False
        return self.value.has_copy(node) or not self.view.declines(*self.value.slot(node))

    def _copy(self, provenance: _CopySource) -> object:
        detail = {
            "origin": provenance.origin.urn(),
            "propagated": "true",
            "propagation_depth": str(provenance.depth),
            **({"via": provenance.via.urn()} if provenance.via != provenance.origin else {}),
        }
        attribution = {
            "time": int(current_clock().now() * 1000),
            "actor": SYSTEM_ACTOR,
            "source": self.view.ledger.source,
            "sourceDetail": detail,
        }
        return self.value.copy(self.value.own_value(provenance.origin) or "", attribution)
