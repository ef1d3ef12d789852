"""The `tag_propagation`, `term_propagation` and `doc_propagation` actions."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from hubwire.builtin.catalog_action import CatalogAction, CatalogActionSettings, Concerns
from hubwire.builtin.label_selection import Tags, Terms
from hubwire.builtin.propagation.edges import LINEAGE_ASPECTS, Direction, Edge, Node, changed_edges
from hubwire.builtin.propagation.lineage import IndexAnswers, Lineage
from hubwire.builtin.propagation.propagator import Propagator
from hubwire.builtin.propagation.recent import RecentChanges
from hubwire.builtin.propagation.values import Description, Label, PropagatedValue
from hubwire.catalog.view import CatalogView
from hubwire.catalog.writer import CatalogWriter, Goal
from hubwire.core.columns import EDITS, SCHEMA
from hubwire.core.event import CHANGE_LOG, ENTITY_CHANGE, Event
from hubwire.core.labels import TAG, TERM, LabelKind
from hubwire.core.settings import StrictModel
from hubwire.plugins.privileges import EntityWrite
from hubwire.plugins.services import PluginServices

Seed = tuple[str, Node]
"""A label's URN or _DOCUMENTATION, and a node to start from."""
Directions = list[
    Annotated[Direction, BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name)]
]

_DOCUMENTATION = "DOCUMENTATION"
_GLOSSARY_MAX_AGE = 60


class LineageSettings(StrictModel):
    """These decide which topics the pipeline reads, so they must be known before it is deployed."""

    follow_lineage_changes: bool = Field(
        False, description="Add and take back copies when lineage changes, and not only when values do."
    )

    @property
    def watched_aspects(self) -> list[str]:
        """The aspects whose change logs the action takes, besides its default event types."""
        aspects = {aspect for names in LINEAGE_ASPECTS.values() for aspect in names}
        return sorted(aspects) if self.follow_lineage_changes else []


class PropagationSettings(LineageSettings, CatalogActionSettings):
    entity_types: list[Literal["dataset", "dataJob", "chart", "dashboard"]] = Field(
        ["dataset"], description="The types that give and get copies. `dataJob` follows lineage through jobs."
    )
    max_propagation_depth: int = Field(5, ge=1, le=100, description="Edges from an origin.")
    max_propagation_fanout: int = Field(1000, ge=1, description="Neighbours of one node that get a copy.")
    rate_limit_propagated_writes: int = Field(15_000, ge=1, description="Aspects written in the period.")
    rate_limit_propagated_writes_period: int = Field(15, ge=1, description="In seconds.")
    max_propagation_time_millis: int | None = Field(None, description="No effect: a backlog cuts no chain.")

    @field_validator("entity_types")
    @classmethod
    def _has_datasets(cls, types: list[str]) -> list[str]:
        if "dataset" not in types:
            raise ValueError("must include dataset, because lineage runs through datasets")
        return list(dict.fromkeys(types))


class _Propagation(CatalogAction):
    category: ClassVar[str]
    one_to_one: ClassVar[bool] = False
    DeployConfig = LineageSettings
    _config: PropagationSettings

    def __init__(self, config: PropagationSettings, services: PluginServices, follow: Directions) -> None:
        super().__init__(config, services)
        self._directions = follow
        self._next_write_at = 0.0

    @property
    def entity_types(self) -> list[str]:
        return list(self._config.entity_types)

    def wants(self, event: Event) -> bool:
        return self._seed(event) is not None or bool(self._changed_edges(event))

    def react(self, writer: CatalogWriter, events: list[Event]) -> None:
        changed_values: list[Seed] = []
        changed_lineage: dict[str, set[Edge]] = {}
        removed = []
        for event in events:
            if seed := self._seed(event):
                changed_values.append(seed)
                if event.body.get("operation") == "REMOVE":
                    removed.append(seed)
            elif edges := self._changed_edges(event):
                changed_lineage.setdefault(event.body["entityUrn"], set()).update(edges)

        def seeds(lineage: Lineage) -> Iterator[Seed]:
            yield from changed_values
            yield from self._seeds_at(lineage, set().union(*changed_lineage.values()))

        self._propagate(writer, seeds, removed, changed_lineage)

    def backfill(self, writer: CatalogWriter, urns: list[str], concerns: Concerns) -> None:
        def seeds(lineage: Lineage) -> Iterator[Seed]:
            for name, node in self._held(lineage, self._with_columns(lineage, urns)):
                kind = "schemaField" if node.column else node.type
                known = {"entityType": kind, "entityUrn": node.urn(), "category": self.category}
                if concerns(known if name == _DOCUMENTATION else known | {"modifier": name}):
                    yield name, node

        self._propagate(writer, seeds, [], {})

    def _node(self, urn: str) -> Node | None:
        node = Node.of(urn)
        return node if node and self._is_enabled(node) else None

    def _with_columns(self, lineage: Lineage, urns: list[str]) -> set[Node]:
        entities = set(map(Node, urns))
        datasets = [node.entity for node in entities if node.type == "dataset"]
        lineage.view.load(dict.fromkeys(datasets, (SCHEMA, EDITS)))
        places = product(datasets, (SCHEMA, EDITS))
        columns = {Node(urn, name) for urn, aspect in places for name in lineage.columns(urn, aspect)}
        return set(filter(self._is_enabled, entities | columns))

    def _changed_edges(self, event: Event) -> set[Edge]:
        if not self._config.follow_lineage_changes or event.event_type != CHANGE_LOG:
            return set()
        return {edge for edge in changed_edges(event.body) if all(map(self._is_enabled, edge))}

    def _seeds_at(self, lineage: Lineage, changed: set[Edge]) -> Iterator[Seed]:
        """For each value on an edge that came or went, the nodes that may gain or lose a copy."""
        lineage.load_schemas(node for edge in changed for node in edge)
        edges = {Edge(*map(lineage.resolve, edge)) for edge in changed if lineage.follows(edge)}
        if self.one_to_one:
            # One upstream more or less also closes or opens the reader's other edges.
            upstreams = lineage.edges({edge.downstream for edge in edges}, Direction.UPSTREAM)
            edges |= {Edge(node, reader) for reader, nodes in upstreams.items() for node in nodes}
        held: dict[Node, set[str]] = {}
        for name, node in self._held(lineage, {node for edge in edges for node in edge}):
            held.setdefault(node, set()).add(name)
        names = {name for name in set().union(*held.values()) if self._passes_filters(name)}
        directions = set(self._directions) - {Direction.SIBLING}
        for edge in edges:
            for name in names & {name for node in edge for name in held.get(node, ())}:
                yield from ((name, edge.along(direction)[1]) for direction in directions)

    def _passes_filters(self, name: str) -> bool:
        """A change log of lineage names no tag or term, so the filters' conditions on those apply here."""
        prefilters = () if name == _DOCUMENTATION else self._services.prefilters
        return all(prefilter.may_concern({"modifier": name}) for prefilter in prefilters)

    def _propagate(
        self,
        writer: CatalogWriter,
        seeds: Callable[[Lineage], Iterator[Seed]],
        removed: list[Seed],
        changed_lineage: dict[str, set[Edge]],
    ) -> None:
        limits, recent = self._config, None
        if limits.follow_lineage_changes:
            # Saved before any value is read, so that a worker which handles a new tag meanwhile sees them.
            recent = RecentChanges(self._services.store, self._services.pipeline, changed_lineage)
            if not writer.options.dry_run:
                recent.save()
        index: IndexAnswers = {}

        def goals(view: CatalogView) -> Iterable[Goal]:
            lineage = Lineage(view, index, self.entity_types, recent, one_to_one=self.one_to_one)
            by_value: dict[str, set[Node]] = {}
            for name, node in seeds(lineage):
                by_value.setdefault(name, set()).add(node)
            merged: dict[tuple[str, str], Goal] = {}
            for name, nodes in by_value.items():
                value = self._value(lineage, name)
                value.load(nodes)
                if name != _DOCUMENTATION:
                    view.removals |= {value.slot(node) for label, node in removed if label == name}
                size = limits.max_propagation_depth, limits.max_propagation_fanout
                for goal in Propagator(value, view, lineage, self._directions, *size).goals(nodes):
                    merged.setdefault((goal.urn, goal.aspect), goal).facts.update(goal.facts)
            return merged.values()

        writer.settle(goals)

    def _is_enabled(self, node: Node) -> bool:
        return node.type in self._config.entity_types

    def _throttle(self, writes: int) -> None:
        now, limits = self._services.now(), self._config
        self._services.sleep(max(self._next_write_at - now, 0))
        interval = limits.rate_limit_propagated_writes_period / limits.rate_limit_propagated_writes
        self._next_write_at = max(self._next_write_at, now) + writes * interval

    @abstractmethod
    def _seed(self, event: Event) -> Seed | None: ...

    @abstractmethod
    def _held(self, lineage: Lineage, nodes: set[Node]) -> Iterator[Seed]:
        """The values on these nodes, originals and copies alike."""

    @abstractmethod
    def _value(self, lineage: Lineage, name: str) -> PropagatedValue: ...


class _LabelPropagationSettings(PropagationSettings):
    relationships: Directions = Field(
        [Direction.DOWNSTREAM, Direction.SIBLING], min_length=1, description="The edges to follow."
    )

    def datahub_writes(self) -> list[EntityWrite]:
        return list(map(EntityWrite, self.entity_types))


class _LabelPropagation(_Propagation):
    kind: ClassVar[LabelKind]
    default_event_types = (ENTITY_CHANGE,)

    def __init__(self, config: _LabelPropagationSettings, services: PluginServices) -> None:
        super().__init__(config, services, config.relationships)

    def _seed(self, event: Event) -> Seed | None:
        body = event.body
        if event.event_type != ENTITY_CHANGE or body["category"] != self.category:
            return None
        node, label = self._node(body["entityUrn"]), body.get("modifier")
        return (label, node) if node and label and self._selects(label) else None

    def _held(self, lineage: Lineage, nodes: set[Node]) -> Iterator[Seed]:
        kind, view = self.kind, lineage.view
        view.load({node.entity: [kind.aspect] for node in nodes if not node.column})
        view.load({node.entity: [SCHEMA, EDITS] for node in nodes if node.column})
        for node in nodes:
            if node.column:
                columns = (lineage.columns(node.entity, aspect) for aspect in (SCHEMA, EDITS))
                holders = [listed.get(node.column, {}).get(kind.aspect) for listed in columns]
            else:
                holders = [view.value(node.entity, kind.aspect)]
            yield from ((label, node) for held in holders for label in kind.on(held) if self._selects(label))

    def _value(self, lineage: Lineage, name: str) -> PropagatedValue:
        return Label(lineage, self.kind, name)

    @abstractmethod
    def _selects(self, label: str) -> bool: ...


class TagPropagationAction(_LabelPropagation):
    """Copy tags along lineage and to siblings, and take the copies back when their reason goes."""

    kind, category = TAG, TAG.category

    class Config(_LabelPropagationSettings, Tags):
        pass

    _config: Config

    def _selects(self, label: str) -> bool:
        return self._config.selects(label)


class TermPropagationAction(_LabelPropagation):
    """Copy glossary terms along lineage and to siblings, and take the copies back when their reason goes."""

    kind, category = TERM, TERM.category

    class Config(_LabelPropagationSettings, Terms):
        pass

    _config: Config
    _selected: dict[str, bool]
    _selected_at = -math.inf

    def _selects(self, label: str) -> bool:
        if self._services.now() >= self._selected_at + _GLOSSARY_MAX_AGE:
            self._selected, self._selected_at = {}, self._services.now()
        if label not in self._selected:
            self._selected[label] = self._config.selects(self._services.datahub_client(), label)
        return self._selected[label]


class DocPropagationAction(_Propagation):
    """Copy descriptions along one-to-one lineage and to siblings, where nobody has written one."""

    category = _DOCUMENTATION
    one_to_one = True
    default_event_types = (ENTITY_CHANGE,)
    event_types = (ENTITY_CHANGE, CHANGE_LOG)
    """It also handles change logs, if a filter names them."""
    ignored_settings: ClassVar = {"max_propagation_time_millis": "a backlog cuts no chain short"}

    class Config(PropagationSettings):
        enabled: bool = True
        columns_enabled: bool = True
        datasets_enabled: bool = False
        column_propagation_relationships: Directions = Field(
            list(Direction), description="The edges to follow."
        )

        def datahub_writes(self) -> list[EntityWrite]:
            kinds = ["schemaField"] if self.columns_enabled else []
            kinds += self.entity_types if self.datasets_enabled else []
            return [EntityWrite(kind, "documentation") for kind in kinds]

    _config: Config

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services, config.column_propagation_relationships)

    def _seed(self, event: Event) -> Seed | None:
        body = event.body
        is_change_log = event.event_type == CHANGE_LOG and body.get("aspectName") == "documentation"
        if not (is_change_log or body.get("category") == self.category):
            return None
        node = self._node(body.get("entityUrn", ""))
        return (_DOCUMENTATION, node) if node else None

    def _held(self, lineage: Lineage, nodes: set[Node]) -> Iterator[Seed]:
        value = Description(lineage)
        value.load(nodes)
        return ((_DOCUMENTATION, node) for node in nodes if value.own_value(node) or value.has_copy(node))

    def _value(self, lineage: Lineage, name: str) -> PropagatedValue:
        return Description(lineage)

    def _is_enabled(self, node: Node) -> bool:
        config = self._config
        is_on = config.columns_enabled if node.column else config.datasets_enabled
        return config.enabled and is_on and super()._is_enabled(node)
