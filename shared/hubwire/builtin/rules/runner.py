"""Runs transformers on what the catalog holds.

Each entity is given to them without the pipeline's earlier changes, so they never see their own output.
A transformer that appends or substitutes therefore gives the same result every time, and a value that a
rule no longer gives is removed. Each transformer's graph shows what the earlier ones did.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hubwire.catalog.facts import Facts, Path, difference, facts_of, is_member, is_shared, same, with_facts
from hubwire.catalog.patches import apply_patch
from hubwire.catalog.view import AspectReader, CatalogView, Place, existence_aspects
from hubwire.catalog.wants import RELEASE, Goal
from hubwire.compat.graph import StagedGraph
from hubwire.compat.records import is_time_series
from hubwire.compat.rule import WITHHELD_WHOLE, Rule, RunInfo, conflicts
from hubwire.compat.transformers import Running
from hubwire.core.aspects import NOBODY, Aspect, Proposal, ProposalKind, Semantics, empty_value, entity_type
from hubwire.core.columns import EDITS, SCHEMA, in_edits, is_column_label
from hubwire.core.labels import TAG, TERM

_OF_ANY_ASSET = ("status", "ownership", TAG.aspect, TERM.aspect, "domains", "institutionalMemory")
_OF_A_DATASET = (
    *("datasetProperties", "editableDatasetProperties", "schemaMetadata", "editableSchemaMetadata"),
    *("container", "subTypes", "dataPlatformInstance", "browsePaths", "browsePathsV2", "upstreamLineage"),
    *("deprecation", "structuredProperties"),
)
_ALL_ASPECTS = {
    "dataset": (*_OF_ANY_ASSET, *_OF_A_DATASET),
    "container": (*_OF_ANY_ASSET, "containerProperties", "container", "subTypes"),
}


class TransformerRunner:
    """One pass of a pipeline's rules over some entities."""

    def __init__(
        self, view: CatalogView, urns: list[str], entity_types: list[str] | None, column_aspect: str
    ) -> None:
        view.load({urn: existence_aspects(urn) for urn in urns})
        self.skipped = {urn: reason for urn in urns if (reason := _reason_to_skip(view, urn))}
        self._entities = dict.fromkeys(urn for urn in urns if urn not in self.skipped)
        self._view = view
        self._entity_types = entity_types
        self._moves_labels = column_aspect == EDITS
        self._attribution = NOBODY | {"source": view.ledger.source}
        self._values: dict[Place, Aspect | None] = {}
        self._touched: dict[Place, None] = {}
        self._also_given: dict[Place, set[Path]] = {}
        """Facts that a rule would add, but that its input already has from another writer."""
        self._forced: dict[Place, set[Path]] = {}
        self._declined: dict[Place, Facts] = {}
        self._side_effects: dict[Place, Facts] = {}

    def goals(self, run: RunInfo) -> Iterator[Goal]:
        for rule in run.rules:
            with rule.naming_errors():
                self._apply(rule, run)
        if self._moves_labels:
            for urn in [urn for urn, aspect in self._touched if aspect == SCHEMA]:
                self._move_labels(urn)
        return self._goals()

    def _goals(self) -> Iterator[Goal]:
        view = self._view
        recorded = {urn: sorted(view.aspects(urn)) for urn in self._entities}
        view.load(recorded)
        containers = {
            urn: existence_aspects(urn) for urn, _ in self._side_effects if entity_type(urn) == "container"
        }
        view.load(containers)
        places = [*self._touched, *((urn, aspect) for urn in recorded for aspect in recorded[urn])]
        for urn, aspect in dict.fromkeys(places):
            yield self._goal(urn, aspect)
        view.load_places(self._side_effects)
        for (urn, aspect), facts in self._side_effects.items():
            if urn not in containers or not _reason_to_skip(view, urn):
                # A transformer repeats what it read from the graph, and that is not the pipeline's to give.
                present = view.facts(urn, aspect)
                new = {
                    path: fact
                    for path, fact in facts.items()
                    if not same(aspect, path, present.get(path), fact) or view.is_ours(urn, aspect, path)
                }
                yield Goal(urn, aspect, self._attributed(new), side=frozenset(new))

    def _goal(self, urn: str, aspect: str) -> Goal:
        view, place, value = self._view, (urn, aspect), self._staged(urn, aspect)
        facts = facts_of(aspect, value)
        # Releasing someone else's fact notes it, so that its removal will hold.
        seen = [*view.ours(urn, aspect), *(facts if is_shared(aspect) else ())]
        released = {path: RELEASE for path in seen if not view.is_side(urn, aspect, path)}
        # The writer declines these again, and remembers that someone removed them.
        given = self._declined.get(place, {}) | difference(aspect, self._original(urn, aspect), value)
        given |= {path: facts[path] for path in self._also_given.get(place, ()) if path in facts}
        return Goal(urn, aspect, released | self._attributed(given), frozenset(self._forced.get(place, ())))

    def _apply(self, rule: Rule, run: RunInfo) -> None:
        graph = StagedGraph(self._view.datahub, self._staged)
        running = Running(rule, run, graph)
        inputs, without_input = self._inputs(running)
        outputs = running.run(inputs, without_input)
        if not rule.yields_to_existing:
            self._find_also_given(rule, run, inputs)
        given = running.given | {(urn, str(running.aspect)): None for urn in without_input}
        for proposal in [*outputs, *graph.proposals]:
            urn, aspect = proposal.urn, proposal.aspect
            if proposal.kind is ProposalKind.TIME_SERIES:
                # Every pass would add another data point, so only syncs write statistics.
                continue
            if rule.yields_to_existing and aspect in WITHHELD_WHOLE and self._existing(urn, aspect):
                self._leave(urn, aspect)
            elif proposal.kind is not ProposalKind.STATE:
                self._offer(rule, proposal, self._asked_for(proposal))
            elif (urn, aspect) in given:
                changes = difference(aspect, given[urn, aspect], proposal.value)
                # An aspect that an undo emptied is filled as a new one is, with the SDK's defaults.
                is_new = changes and self._staged(urn, aspect) == empty_value(aspect)
                self._offer(rule, proposal, facts_of(aspect, proposal.value) if is_new else changes)
            else:
                # It never saw this aspect, so what it leaves out is no removal.
                self._offer(rule, proposal, facts_of(aspect, proposal.value))

    def _find_also_given(self, rule: Rule, run: RunInfo, inputs: list[Proposal]) -> None:
        """Run the rule again without other writers' entries, to see which of them it gives too.

        Those then stay when the other writer takes them back.
        """
        hidden = {
            item.place: paths
            for item in inputs
            if is_shared(item.aspect) and (paths := self._others_entries(item.urn, item.aspect))
        }
        if not hidden:
            return

        def seen(urn: str, aspect: str) -> Aspect | None:
            return with_facts(aspect, self._staged(urn, aspect), dict.fromkeys(hidden.get((urn, aspect), ())))

        urns = {urn for urn, _ in hidden}
        reduced = [replace(item, value=seen(item.urn, item.aspect)) for item in inputs if item.urn in urns]
        running = Running(rule, run, StagedGraph(self._view.datahub, seen))
        for output in running.run(reduced, []):
            if output.place in hidden and output.kind is ProposalKind.STATE:
                returned = hidden[output.place] & facts_of(output.aspect, output.value).keys()
                self._also_given.setdefault(output.place, set()).update(returned)

    def _others_entries(self, urn: str, aspect: str) -> set[Path]:
        name, present = self._view.ledger.author.name, self._view.facts(urn, aspect)
        return {
            path
            for path, line in self._view.lines(urn, aspect).items()
            if path in present and is_member(aspect, path) and line.writers and name not in line.writers
        }

    def _offer(self, rule: Rule, proposal: Proposal, changes: Facts) -> None:
        """With `on_conflict: DO_NOTHING`, a list or a value that DataHub has gets nothing new."""
        urn, aspect = proposal.urn, proposal.aspect
        existing = self._existing(urn, aspect) if rule.yields_to_existing else {}
        if not existing:
            self._take(rule, proposal, changes)
            return
        # What is there already is offered again, or it would be taken back.
        refused = set(conflicts(aspect, changes, existing, facts_of(aspect, self._stored(urn, aspect))))
        if harmless := {path: fact for path, fact in changes.items() if path not in refused}:
            self._take(replace(rule, written={}), proposal, harmless)

    def _asked_for(self, proposal: Proposal) -> Facts:
        """The facts that a patch or a deletion sets and removes."""
        aspect = proposal.aspect
        seen = self._staged(proposal.urn, aspect) or {}
        if proposal.kind is ProposalKind.DELETE:
            return difference(aspect, seen, None)
        added = facts_of(aspect, apply_patch(aspect, {}, proposal.value))
        return added | difference(aspect, seen, apply_patch(aspect, seen, proposal.value))

    def _inputs(self, running: Running) -> tuple[list[Proposal], list[str]]:
        if is_time_series(running.aspect):
            return [], []
        types = types_for(running, self._entity_types)
        urns = [urn for urn in self._entities if entity_type(urn) in types]
        # A data product's aspect is not one that a dataset has, and DataHub refuses to be asked for it.
        if running.aspect == "dataProductProperties" and "dataProduct" not in types:
            return [], urns
        wanted = {
            urn: [running.aspect] if running.aspect else _ALL_ASPECTS.get(entity_type(urn), _OF_ANY_ASSET)
            for urn in urns
        }
        self._view.load(wanted)
        inputs = [
            Proposal(urn, aspect, value)
            for urn, aspects in wanted.items()
            for aspect in aspects
            if (value := self._staged(urn, aspect)) is not None
        ]
        return inputs, [urn for urn in urns if running.aspect and self._staged(urn, running.aspect) is None]

    def _stored(self, urn: str, aspect: str) -> Aspect | None:
        """Read the aspect for all entities of this type, since the transformer will ask for each."""
        if urn in self._entities and not self._view.has_read(urn, aspect):
            kind = entity_type(urn)
            self._view.load({other: [aspect] for other in self._entities if entity_type(other) == kind})
        return self._view.value(urn, aspect)

    def _original(self, urn: str, aspect: str) -> Aspect | None:
        """The stored value, without the changes that the pipeline made for this entity's sake."""
        value = self._stored(urn, aspect)
        earlier = self._view.ours(urn, aspect) if urn in self._entities else {}
        own = {path: fact for path, fact in earlier.items() if not self._view.is_side(urn, aspect, path)}
        return with_facts(aspect, value, own)

    def _staged(self, urn: str, aspect: str) -> Aspect | None:
        if (urn, aspect) not in self._values:
            self._values[urn, aspect] = self._original(urn, aspect)
        return self._values[urn, aspect]

    def _existing(self, urn: str, aspect: str) -> Facts:
        """The facts that `on_conflict: DO_NOTHING` protects."""
        value = self._stored(urn, aspect)
        return facts_of(aspect, with_facts(aspect, value, self._view.ours(urn, aspect)))

    def _take(self, rule: Rule, proposal: Proposal, changes: Facts) -> None:
        urn, aspect = place = proposal.place
        if urn not in self._entities or (
            entity_type(urn) == "container" and rule.written.get("is_container")
        ):
            # The container's other datasets are not in this batch, so its values are only added to.
            self._side_effects.setdefault(place, {}).update(changes)
            return
        self._touched[place] = None
        if proposal.kind is ProposalKind.STATE and rule.semantics is Semantics.OVERWRITE:
            self._forced.setdefault(place, set()).update(changes)
        elif proposal.kind is ProposalKind.STATE and is_shared(aspect):
            changes = self._without_declined(urn, aspect, self._keeping_manual_edits(urn, aspect, changes))
        elif aspect == SCHEMA and self._moves_labels:
            changes = self._without_declined_labels(urn, changes)
        elif is_shared(aspect):
            changes = self._keeping_unconverted_tags(urn, aspect, changes)
        self._values[place] = with_facts(aspect, self._staged(urn, aspect), changes)
        if rule.semantics is Semantics.PATCH:
            self._leave(urn, aspect)
            if aspect == SCHEMA and self._moves_labels:
                self._leave(urn, EDITS)

    def _move_labels(self, urn: str) -> None:
        """Stage the columns' tags and terms that the rules added in `editableSchemaMetadata` instead."""
        # Transformers put them into `schemaMetadata`, which every ingestion replaces.
        staged = self._staged(urn, SCHEMA)
        changes = difference(SCHEMA, self._original(urn, SCHEMA), staged)
        labels = {path: fact for path, fact in changes.items() if fact and is_column_label(path)}
        if not labels:
            return
        edits, forced = self._staged(urn, EDITS), self._forced.get((urn, SCHEMA), set())
        moved = {in_edits(path): fact for path, fact in labels.items() if not self._was_undone(urn, path)}
        self._values[urn, SCHEMA] = with_facts(SCHEMA, staged, dict.fromkeys(labels))
        self._values[urn, EDITS] = with_facts(EDITS, edits, moved | facts_of(EDITS, edits))
        self._forced.setdefault((urn, EDITS), set()).update(map(in_edits, forced & labels.keys()))
        self._also_given.setdefault((urn, EDITS), set()).update(moved)
        self._touched[urn, EDITS] = None

    def _was_undone(self, urn: str, path: Path) -> bool:
        """A label that an undo took out of `schemaMetadata` waits for a backfill in the new place too."""
        view = self._view
        line = view.lines(urn, SCHEMA).get(path)
        if line is None or view.mode == "backfill":
            return False
        return view.ledger.author.name in line.undone and in_edits(path) not in view.lines(urn, EDITS)

    def _without_declined_labels(self, urn: str, changes: Facts) -> Facts:
        labels = {in_edits(path): fact for path, fact in changes.items() if fact and is_column_label(path)}
        if not labels:
            return changes
        self._stored(urn, EDITS)
        self._touched[urn, EDITS] = None
        declined = labels.keys() - self._without_declined(urn, EDITS, labels).keys()
        return {path: fact for path, fact in changes.items() if in_edits(path) not in declined}

    def _leave(self, urn: str, aspect: str) -> None:
        """Stage the pipeline's earlier entries again, so that this pass does not remove them."""
        staged, current = self._staged(urn, aspect), self._view.facts(urn, aspect)
        present = facts_of(aspect, staged)
        ours = [path for path in self._view.ours(urn, aspect) if path in current and is_member(aspect, path)]
        missing = {path: current[path] for path in ours if path not in present}
        self._values[urn, aspect] = with_facts(aspect, staged, missing)
        self._also_given.setdefault((urn, aspect), set()).update(ours)

    def _keeping_manual_edits(self, urn: str, aspect: str, changes: Facts) -> Facts:
        staged = facts_of(aspect, self._staged(urn, aspect))
        # `status` is exempt: a rule that changes it was written to do just that.
        replaced = changes.keys() & staged.keys() if aspect != "status" else ()
        refused = {path for path in replaced if self._is_manual(urn, aspect, path)}
        # To add an owner in a new role, where the old one cannot go, would list them twice.
        stay = {staged[path]["owner"] for path in refused if aspect == "ownership"}
        return {
            path: fact
            for path, fact in changes.items()
            if path not in refused and not (stay and fact and fact.get("owner") in stay)
        }

    def _without_declined(self, urn: str, aspect: str, changes: Facts) -> Facts:
        """What a person removed does not come back, so later rules must not see it either."""
        view = self._view
        declined = {
            path: fact
            for path, fact in changes.items()
            if fact is not None
            and path not in view.facts(urn, aspect)
            and not view.is_ours(urn, aspect, path)
            and view.declines(urn, aspect, path)
        }
        self._declined.setdefault((urn, aspect), {}).update(declined)
        return {path: fact for path, fact in changes.items() if path not in declined}

    def _keeping_unconverted_tags(self, urn: str, aspect: str, changes: Facts) -> Facts:
        """`tags_to_term` replaces a tag by a term. If a person removed that term, the tag stays."""

        def name(path: Path) -> str:
            return path[-1].rpartition(":")[2].lower()

        declined = set(map(name, self._declined.get((urn, TERM.aspect), {})))
        present = self._view.facts(urn, aspect)
        staying = {path for path in present if name(path) in declined}
        return {path: fact for path, fact in changes.items() if fact is not None or path not in staying}

    def _is_manual(self, urn: str, aspect: str, path: Path) -> bool:
        """Whether a person may have written the fact."""
        view = self._view
        fact, stored = view.facts(urn, aspect).get(path), view.stored(urn, aspect)
        if fact is None or view.is_ours(urn, aspect, path):
            return False
        if aspect != "ownership" or stored is None:
            return True
        # The UI marks its owners MANUAL. Most sources mark none, but they do name their run.
        kind = fact.get("source", {}).get("type")
        return kind == "MANUAL" if kind else not stored.by_ingestion

    def _attributed(self, facts: Facts) -> Facts:
        """Mark the facts as the pipeline's. One that a person removes and adds again loses the mark."""

        def attributed(path: Path, fact: Any) -> Any:
            if isinstance(fact, dict) and path[-2:-1] in ((TAG.field,), (TERM.field,)):
                return {"attribution": self._attribution} | fact
            return {"source": {"type": "SERVICE"}} | fact if fact and path[0] == "owners" else fact

        return {path: attributed(path, fact) for path, fact in facts.items()}


def _reason_to_skip(reader: AspectReader, urn: str) -> str | None:
    if not reader.exists(urn):
        return "it is not in the catalog"
    return "it is soft-deleted" if reader.is_hidden(urn) else None


def types_for(running: Running, chosen: list[str] | None) -> list[str]:
    """The entity types to give a transformer. By default, one that takes datasets gets only datasets."""
    takes_any = "*" in running.entity_types
    if chosen is not None:
        return [kind for kind in chosen if takes_any or kind in running.entity_types]
    return ["dataset"] if takes_any or "dataset" in running.entity_types else running.entity_types


def entity_types_of(run: RunInfo, reader: AspectReader, chosen: list[str] | None) -> list[str]:
    graph = StagedGraph(reader.datahub, reader.value)
    types = set()
    for rule in run.rules:
        with rule.naming_errors():
            types.update(types_for(Running(rule, run, graph), chosen))
    return sorted(types)
