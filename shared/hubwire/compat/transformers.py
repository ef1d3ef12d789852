"""acryl-datahub's ingestion transformers, outside its Pipeline."""

import copy
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from datahub.configuration.common import ConfigurationWarning
from datahub.emitter.aspect import ASPECT_MAP
from datahub.emitter.mce_builder import can_add_aspect_to_snapshot
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.errors import DataHubDeprecationWarning
from datahub.ingestion.api.common import ControlRecord, EndOfStream, PipelineContext, RecordEnvelope
from datahub.ingestion.api.transform import Transformer
from datahub.ingestion.run.pipeline_config import PipelineConfig
from datahub.ingestion.transformer.base_transformer import BaseTransformer, LegacyMCETransformer
from datahub.ingestion.transformer.generic_aspect_transformer import GenericAspectTransformer
from datahub.ingestion.transformer.transform_registry import transform_registry
from datahub.metadata import schema_classes

from hubwire.compat.records import as_record, proposals_in
from hubwire.compat.rule import Rule, RunInfo
from hubwire.core.aspects import Proposal, ProposalKind, entity_type

# Most of the names that DataHub's own manual teaches would warn each time that they are constructed.
for _category in (DataHubDeprecationWarning, ConfigurationWarning):
    warnings.filterwarnings("ignore", category=_category)


def installed() -> dict[str, Any]:
    """Each registered name, with its class or the path to it."""
    return dict(transform_registry.mapping)


def is_transformer(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, Transformer)


class _NoServer:
    """Lets a constructor resolve any domain's name, when a file is only being checked."""

    def get_domain_properties(self, urn: str) -> bool:
        return True


def _context(run: RunInfo, graph: Any) -> Any:
    recipe = {
        "source": {"type": "datahub"},
        "transformers": [{"type": rule.name, "config": rule.written} for rule in run.rules],
        "pipeline_name": run.pipeline,
        "run_id": run.run_id,
    }
    config = PipelineConfig.from_dict(recipe)
    context = PipelineContext(run.run_id, None, run.pipeline, run.dry_run, pipeline_config=config)
    # Given to the constructor, the graph would be asked for the server's settings each time.
    context.graph = graph or _NoServer()
    return context


class Running:
    """One transformer, for one pass: the SDK's transformers ignore an entity that they have seen before."""

    def __init__(self, rule: Rule, run: RunInfo | None = None, graph: Any = None) -> None:
        context = _context(run or RunInfo(), graph)
        self._create: Callable[[], Any] = lambda: rule.cls.create(copy.deepcopy(rule.config), context)
        self._transformer = transformer = self._create()
        standard = type(transformer).transform in (
            BaseTransformer.transform,
            GenericAspectTransformer.transform,
        )
        self._takes_snapshots = isinstance(transformer, LegacyMCETransformer)
        is_generic = isinstance(transformer, GenericAspectTransformer)
        self._may_take_snapshots = not (standard or self._takes_snapshots or is_generic or rule.is_from_sdk)
        self.entity_types: list[str] = getattr(transformer, "entity_types", lambda: ["*"])()
        has_aspect = is_generic or (standard and not self._takes_snapshots)
        self.aspect: str | None = transformer.aspect_name() if has_aspect else None
        """The aspect that it works on, or None if it may look at any."""
        self.given: dict[tuple[str, str], Any] = {}
        """The inputs as the SDK read them, so that its defaults and dropped fields are no edits."""

    def run(self, inputs: list[Proposal], without_input: Iterable[str]) -> list[Proposal]:
        """Return every proposal, changed or not. `without_input` are URNs that lack the aspect."""
        records = list(map(as_record, inputs))
        self.given = {item.place: item.value for record in records for item in proposals_in(record)}
        records = as_snapshots(records) if self._takes_snapshots else records
        outputs = self._transform(self._transformer, records, without_input)
        if not self._may_take_snapshots:
            return outputs
        # Nothing says which form a plain Transformer was written for, so it gets each. Both start from
        # the same input, because one that handles both forms must not be applied to its own result.
        try:
            from_snapshots = self._transform(self._create(), as_snapshots(list(map(as_record, inputs))), [])
        except AttributeError as error:
            if not isinstance(error.obj, schema_classes.MetadataChangeEventClass):
                raise
            # It took a snapshot for a change proposal, so it was written for those alone.
            return outputs

        def is_change(item: Proposal) -> bool:
            return item.kind is not ProposalKind.STATE or item.value != self.given.get(item.place)

        changed = {item.place for item in outputs if is_change(item)}
        later = [item for item in from_snapshots if is_change(item) and item.place not in changed]
        replaced = {item.place for item in later}
        return [*(item for item in outputs if item.place not in replaced), *later]

    def _transform(
        self, transformer: Any, records: list[Any], without_input: Iterable[str]
    ) -> list[Proposal]:
        filler = (
            schema_classes.StatusClass() if self.aspect == "subTypes" else schema_classes.SubTypesClass([])
        )
        announcements = [MetadataChangeProposalWrapper(entityUrn=urn, aspect=filler) for urn in without_input]
        envelopes = transformer.transform(
            RecordEnvelope(record, {"workunit_id": "hubwire"})
            for record in (*records, *announcements, EndOfStream())
        )
        return [
            proposal
            for record in (envelope.record for envelope in envelopes)
            if not isinstance(record, ControlRecord) and getattr(record, "aspect", None) is not filler
            for proposal in proposals_in(record)
        ]


def as_snapshots(records: list[Any]) -> list[Any]:
    """Transformers of the oldest kind see only whole entities."""
    snapshots: dict[str, Any] = {}
    others = []
    for record in records:
        kind = entity_type(record.entityUrn)
        cls = getattr(schema_classes, f"{kind[0].upper()}{kind[1:]}SnapshotClass", None)
        aspect_class = ASPECT_MAP.get(record.aspectName)
        if cls and aspect_class and can_add_aspect_to_snapshot(cls, aspect_class):
            snapshots.setdefault(record.entityUrn, cls(record.entityUrn, [])).aspects.append(record.aspect)
        else:
            others.append(record)
    return [*(schema_classes.MetadataChangeEventClass(snapshot) for snapshot in snapshots.values()), *others]
