"""A recipe's transformer inside the SDK's Pipeline, and what its results mean for people's edits."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from datahub.ingestion.api.common import ControlRecord, RecordEnvelope
from datahub.ingestion.transformer.base_transformer import BaseTransformer, LegacyMCETransformer

from hubwire.catalog.facts import (
    Facts,
    Path,
    difference,
    facts_of,
    keep_existing,
    merge_and_add,
    with_facts,
)
from hubwire.catalog.patches import apply_patch
from hubwire.compat.graph import StagedGraph
from hubwire.compat.records import (
    as_record,
    as_the_sdk_reads,
    is_time_series,
    places_in,
    proposals_in,
    set_aspect,
)
from hubwire.compat.rule import WITHHELD_WHOLE, Rule, conflicts
from hubwire.compat.staging import Staging, is_shared_list
from hubwire.core.aspects import Aspect, Proposal, ProposalKind, Semantics, empty_value, entity_type

_HISTORIES = "hubwire"
"""The key in an envelope's metadata under which each aspect has its AspectHistory."""


@dataclass(frozen=True)
class AspectHistory:
    """What is known of an aspect on its way through the transformers."""

    original: Proposal | None = None
    """As a source that is not the SDK's proposed it."""
    semantics: Semantics | None = None
    from_source: bool = True
    is_partial: bool = False
    """Its author never saw the whole aspect, so what it leaves out is no removal."""


def traced(envelope: Any, originals: Mapping[tuple[str, str], Proposal]) -> Any:
    """Begin the history of a source's record. A patch that adds tags or the like becomes a plain aspect."""
    record, history = envelope.record, None
    if isinstance(record, ControlRecord):
        return envelope
    if getattr(record, "changeType", None) == "PATCH" and (added := _added_by(proposals_in(record)[0])):
        record, history = as_record(added), AspectHistory(semantics=Semantics.PATCH, is_partial=True)
    histories = {place[1]: history or AspectHistory(originals.get(place)) for place in places_in(record)}
    return RecordEnvelope(record, envelope.metadata | {_HISTORIES: histories})


def _added_by(patch: Proposal) -> Proposal | None:
    aspect = patch.aspect
    if not (aspect == "status" or (is_shared_list(aspect) and empty_value(aspect))):
        return None
    operations = patch.value["patch"] if isinstance(patch.value, dict) else patch.value
    if any(operation["op"] != "add" for operation in operations):
        return None
    return Proposal(patch.urn, aspect, apply_patch(aspect, empty_value(aspect) or {}, patch.value))


def proposals_from(envelope: Any) -> Iterator[tuple[Proposal, bool]]:
    """A transformed record's proposals, and whether each joins an earlier one for the same aspect."""
    for proposal in proposals_in(envelope.record):
        history = envelope.metadata[_HISTORIES][proposal.aspect]
        joins = history.is_partial and history.semantics is not Semantics.OVERWRITE
        yield _finished(proposal, history), joins


def _finished(proposal: Proposal, history: AspectHistory) -> Proposal:
    aspect, original = proposal.aspect, history.original
    if original and proposal.kind is ProposalKind.STATE:
        # It keeps what the SDK's record has no place for, such as the source's way of merging.
        proposal = replace(original, urn=proposal.urn, value=proposal.value)
    proposal = replace(proposal, from_source=original.from_source if original else history.from_source)
    if proposal.kind is not ProposalKind.STATE:
        return proposal
    before = as_the_sdk_reads(aspect, original.value) if original else None
    merge = keep_existing if history.is_partial else proposal.merge
    if original and before == proposal.value:
        # Without the defaults that the SDK fills in, and with the fields that it does not know.
        proposal = replace(proposal, value=original.value)
    elif merge and history.semantics:
        changes = difference(aspect, before, proposal.value)
        added = {path: fact for path, fact in changes.items() if fact is not None}
        merge = partial(merge_and_add, aspect, merge, added)
    overwrites = history.semantics is Semantics.OVERWRITE
    return replace(proposal, merge=None if overwrites else merge, semantics=history.semantics)


class GuardedTransformer:
    """Gives a transformer a graph that cannot write, and notes on its results how they are to be merged."""

    def __init__(self, rule: Rule, context: Any, staging: Staging) -> None:
        self._rule = rule
        self._staging = staging
        self._record: Any = None
        self._removed_from: str | None = None
        context = copy.copy(context)
        context.graph = self._graph = StagedGraph(staging.datahub(), self._seen)
        config = copy.deepcopy(rule.config)
        if rule.is_from_sdk and rule.semantics is Semantics.PATCH:
            # The SDK would merge in what it reads from DataHub. The writer does so under a version check.
            config["semantics"] = "OVERWRITE"
        with self._rule.naming_errors():
            self._transformer = transformer = rule.cls.create(config, context)
            is_standard = type(transformer).transform is BaseTransformer.transform
            has_one_aspect = is_standard and not isinstance(transformer, LegacyMCETransformer)
            self._aspect: str | None = transformer.aspect_name() if has_one_aspect else None
            self._entity_types: list[str] = transformer.entity_types() if has_one_aspect else ["*"]

    def transform(self, envelopes: Iterable[Any]) -> Iterator[Any]:
        for envelope in envelopes:
            with self._rule.naming_errors():
                if not isinstance(envelope.record, ControlRecord):
                    yield from self._transform_record(envelope)
                elif self._rule.is_from_sdk and is_time_series(self._aspect):
                    # The SDK's transformer for usage would fail here on each dataset that had none.
                    yield envelope
                else:
                    self._record = None
                    for result in self._transformer.transform([envelope]):
                        yield self._annotated(result, {}, {})
                self._stage_emitted()

    def _transform_record(self, envelope: Any) -> Iterator[Any]:
        self._record = record = envelope.record
        places, histories = places_in(record), envelope.metadata[_HISTORIES]
        given = {proposal.aspect: proposal for proposal in proposals_in(record, self._aspect)}
        results = list(self._transformer.transform([envelope]))
        self._release_aspect(record)
        returned = {place for result in results for place in places_in(result.record)}
        known = {place: histories[place[1]] for place in places}
        # An aspect that comes back under another URN, in place of its own, keeps its history.
        moved = {(entity_type(urn), aspect) for urn, aspect in known.keys() - returned}
        known |= {(urn, name): histories[name] for urn, name in returned if (entity_type(urn), name) in moved}
        return (self._annotated(result, known, given) for result in results)

    def _release_aspect(self, record: Any) -> None:
        """The SDK's transformers keep each entity's first record, perhaps a whole schema, to the end."""
        if self._rule.is_from_sdk and self._aspect and getattr(record, "aspectName", None) != self._aspect:
            entities = getattr(self._transformer, "entity_map", {})
            seen = entities.get(getattr(record, "entityUrn", None), {}).get("seen", {})
            if seen.get("mcp") is record:
                seen["mcp"] = copy.copy(record)
                seen["mcp"].aspect = None

    def _annotated(
        self, envelope: Any, known: Mapping[tuple[str, str], AspectHistory], given: Mapping[str, Proposal]
    ) -> Any:
        if isinstance(envelope.record, ControlRecord):
            return envelope
        self._stage_emitted()
        histories = {}
        for urn, aspect in places_in(envelope.record):
            history = known.get((urn, aspect))
            if history is None:
                # A transformer may hold a record back, and return it later with its metadata.
                held = envelope.metadata.get(_HISTORIES, {}).get(aspect) if not known else None
                history = self._judge(envelope.record, aspect, held or _NEW, None)
            elif aspect in given and {"*", entity_type(urn)} & set(self._entity_types):
                history = self._judge(envelope.record, aspect, history, given[aspect].value)
            histories[aspect] = history
        return RecordEnvelope(envelope.record, envelope.metadata | {_HISTORIES: histories})

    def _judge(self, record: Any, aspect: str, history: AspectHistory, before: Any) -> AspectHistory:
        """Remove from a result what the sync must not write, and decide how the rest is merged."""
        rule, result = self._rule, proposals_in(record, aspect)[-1]
        if result.kind is not ProposalKind.STATE or (self._aspect is None and result.value == before):
            return history
        urn, semantics = result.urn, _combined(history.semantics, rule)
        given = facts_of(aspect, before)
        taken_out: Facts = {}
        if rule.yields_to_existing and (existing := facts_of(aspect, self._staging.stored(urn, aspect))):
            if aspect in WITHHELD_WHOLE:
                taken_out, semantics = dict.fromkeys(facts_of(aspect, result.value)), Semantics.PATCH
            else:
                refused = conflicts(aspect, difference(aspect, before, result.value), existing, existing)
                taken_out = {path: given.get(path) for path in refused}
                semantics = history.semantics or Semantics.KEEP
        elif semantics is not Semantics.OVERWRITE and is_shared_list(aspect):
            # What it read from DataHub and handed back may be a person's. It stays, whoever wrote it.
            handed_back = (self._read_paths(urn, aspect) & facts_of(aspect, result.value).keys()) - set(given)
            taken_out = dict.fromkeys(handed_back)
            # If it removed its own input, as `tags_to_term` does, the next run must keep the result.
            if handed_back or urn == self._removed_from:
                semantics = Semantics.PATCH
        if taken_out:
            set_aspect(record, aspect, with_facts(aspect, result.value, taken_out) or {})
        return replace(history, semantics=semantics)

    def _read_paths(self, urn: str, aspect: str) -> set[Path]:
        """The entries that a user's transformer may have from DataHub. The SDK's hand none back."""
        if self._rule.is_from_sdk:
            return set()
        paths = self._staging.shown(urn, aspect)
        if self._rule.semantics is Semantics.PATCH:
            # It may have read the aspect in another way than by `get_aspect`.
            paths |= facts_of(aspect, self._staging.stored(urn, aspect)).keys()
        return paths

    def _seen(self, urn: str, aspect: str) -> Aspect | None:
        """What its graph returns: DataHub's value, as this run would leave it so far."""
        in_hand = proposals_in(self._record, aspect) if self._record else []
        whole = [
            proposal for proposal in in_hand if (proposal.urn, proposal.kind) == (urn, ProposalKind.STATE)
        ]
        proposal = whole[-1] if whole else self._staging.staged(urn, aspect)
        value: Aspect | None = proposal.value if proposal else None
        # This transformer reads owners from the graph, and would change the role of those that people added.
        if self._rule.name == "pattern_cleanup_ownership" or (proposal and not is_shared_list(aspect)):
            return value
        stored = self._staging.stored(urn, aspect)
        if stored and is_shared_list(aspect) and not self._rule.is_from_sdk:
            self._staging.note_shown(urn, aspect, set(facts_of(aspect, stored)))
        return with_facts(aspect, stored, facts_of(aspect, value))

    def _stage_emitted(self) -> None:
        """What it emitted through the graph skips the later transformers, but not the writer's guards."""
        emitted, self._graph.proposals = self._graph.proposals, []
        for proposal in emitted:
            urn, aspect = proposal.urn, proposal.aspect
            changes = self._asked_for(proposal)
            if changes is None:
                self._staging.add(_finished(proposal, replace(_NEW, semantics=Semantics.KEEP)), joins=True)
                continue
            drops = tuple(path for path, fact in changes.items() if fact is None)
            self._removed_from = urn if drops else self._removed_from
            value = with_facts(aspect, empty_value(aspect), changes) or {}
            proposal = Proposal(urn, aspect, value, semantics=Semantics.PATCH, drops=drops, from_source=False)
            self._staging.add(proposal, joins=True)

    def _asked_for(self, proposal: Proposal) -> Facts | None:
        """The entries of a shared list that an emitted proposal adds and removes."""
        urn, aspect = proposal.urn, proposal.aspect
        if not is_shared_list(aspect) or proposal.kind is ProposalKind.DELETE:
            return None
        if proposal.kind is ProposalKind.STATE:
            read = self._read_paths(urn, aspect)
            return {path: fact for path, fact in facts_of(aspect, proposal.value).items() if path not in read}
        seen = self._seen(urn, aspect) or {}
        added = facts_of(aspect, apply_patch(aspect, {}, proposal.value))
        return added | difference(aspect, seen, apply_patch(aspect, seen, proposal.value))


_NEW = AspectHistory(from_source=False, is_partial=True)


def _combined(earlier: Semantics | None, rule: Rule) -> Semantics:
    """After a PATCH, DataHub's values count as part of the next transformer's input."""
    if rule.semantics is Semantics.KEEP or (earlier is Semantics.PATCH and not rule.replaces):
        return earlier or Semantics.KEEP
    return rule.semantics
