"""The values that can be propagated: where a node keeps its own, and where a copy is written."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from hubwire.builtin.propagation.edges import Node
from hubwire.builtin.propagation.lineage import Lineage
from hubwire.catalog.facts import source_of
from hubwire.catalog.view import Slot
from hubwire.core.aspects import Aspect
from hubwire.core.columns import COLUMN_LISTS, EDITS, SCHEMA
from hubwire.core.labels import LabelKind

_DESCRIBED_IN = {
    "dataset": ("editableDatasetProperties", "datasetProperties"),
    "dataJob": ("editableDataJobProperties", "dataJobInfo"),
    "chart": ("editableChartProperties", "chartInfo"),
    "dashboard": ("editableDashboardProperties", "dashboardInfo"),
}


class PropagatedValue(ABC):
    def __init__(self, lineage: Lineage) -> None:
        self._view = lineage.view
        self._lineage = lineage

    def load(self, nodes: Collection[Node]) -> None:
        self._view.load({node.entity: ["status", *self._aspects(node)] for node in nodes if not node.column})
        self._view.load({node.entity: ["status", SCHEMA, EDITS] for node in nodes if node.column})

    @abstractmethod
    def _aspects(self, node: Node) -> tuple[str, ...]:
        """The aspects in which a whole entity keeps its own value."""

    @abstractmethod
    def slot(self, node: Node) -> Slot:
        """Where the node's copy is stored."""

    @abstractmethod
    def own_value(self, node: Node) -> str | None:
        """The node's value from any source other than this pipeline."""

    @abstractmethod
    def copy(self, value: str, attribution: Aspect) -> Aspect: ...

    def has_copy(self, node: Node) -> bool:
        urn, aspect, path = self.slot(node)
        return path in self._view.facts(urn, aspect) and self._view.is_ours(urn, aspect, path)

    def _foreign_fact(self, node: Node) -> Any:
        """The fact in the slot, if anyone but this pipeline gives it."""
        urn, aspect, path = self.slot(node)
        if self.has_copy(node) and len((line := self._view.lines(urn, aspect)[path]).writers) == 1:
            return line.before
        return self._view.facts(urn, aspect).get(path)


class Label(PropagatedValue):
    """One tag or term. A column's copy goes where the UI puts it."""

    def __init__(self, lineage: Lineage, kind: LabelKind, urn: str) -> None:
        super().__init__(lineage)
        self._kind = kind
        self._urn = urn

    def _aspects(self, node: Node) -> tuple[str, ...]:
        return (self._kind.aspect,)

    def slot(self, node: Node) -> Slot:
        kind = self._kind
        if not node.column:
            return node.entity, kind.aspect, (kind.field, self._urn)
        path = self._lineage.path(node, EDITS, SCHEMA)
        return node.entity, EDITS, (COLUMN_LISTS[EDITS], path, kind.aspect, kind.field, self._urn)

    def own_value(self, node: Node) -> str | None:
        ingested = self._lineage.columns(node.entity, SCHEMA).get(node.column, {}) if node.column else {}
        is_labelled = self._foreign_fact(node) or self._urn in self._kind.on(ingested.get(self._kind.aspect))
        return self._urn if is_labelled else None

    def copy(self, value: str, attribution: Aspect) -> Aspect:
        # The UI of older servers reads the context.
        context = json.dumps({"propagated": True, "origin": attribution["sourceDetail"]["origin"]})
        return {self._kind.key: value, "context": context, "attribution": attribution}


class Description(PropagatedValue):
    """A copy goes into `documentation`, which the UI shows only where nobody has written a description."""

    def _aspects(self, node: Node) -> tuple[str, ...]:
        return _DESCRIBED_IN[node.type]

    def load(self, nodes: Collection[Node]) -> None:
        super().load(nodes)
        self._view.load({self.slot(node)[0]: ["documentation"] for node in nodes})

    def slot(self, node: Node) -> Slot:
        urn = node.urn(self._lineage.path(node, SCHEMA) if node.column else None)
        return urn, "documentation", ("documentations", self._view.ledger.source)

    def own_value(self, node: Node) -> str | None:
        holders = (
            [self._lineage.columns(node.entity, aspect).get(node.column) for aspect in (EDITS, SCHEMA)]
            if node.column
            else [self._view.value(node.entity, aspect) for aspect in self._aspects(node)]
        )
        texts = [(holder or {}).get("description") for holder in holders]
        texts += [
            entry["documentation"]
            for entry in self._view.facts(self.slot(node)[0], "documentation").values()
            if (
                entry is self._foreign_fact(node)
                if source_of(entry) == self._view.ledger.source
                else not _is_a_copy(entry)
            )
        ]
        return next((str(text) for text in texts if text and text.strip()), None)

    def copy(self, value: str, attribution: Aspect) -> Aspect:
        return {"documentation": value, "attribution": attribution}


def _is_a_copy(entry: Aspect) -> bool:
    return bool(entry.get("attribution", {}).get("sourceDetail", {}).get("propagated") == "true")
