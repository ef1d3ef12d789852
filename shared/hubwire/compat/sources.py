"""The sources that run through the SDK's Pipeline: its own, and any other that has transformers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from datahub.ingestion.api.source import Source, SourceReport
from datahub.ingestion.api.workunit import MetadataWorkUnit
from datahub.ingestion.source.source_registry import source_registry
from datahub.ingestion.transformer.base_transformer import LegacyMCETransformer
from datahub.metadata.schema_classes import MetadataChangeEventClass, MetadataChangeProposalClass

from hubwire.compat.pipeline import NEXT_GROUP, IngestionRun
from hubwire.compat.records import as_record
from hubwire.compat.transformers import as_snapshots
from hubwire.core.aspects import Proposal, ProposalKind
from hubwire.core.names import suggest
from hubwire.core.sync_run import SyncError, SyncSource
from hubwire.plugins.registry import SYNC_SOURCE
from hubwire.plugins.spec import LoadError
from hubwire.stores.disk_set import DiskSet

_WORK_UNIT_FIELDS = {MetadataChangeEventClass: "mce", MetadataChangeProposalClass: "mcp_raw"}


def source_class(name: str) -> Any:
    try:
        return source_registry.get(name)
    except KeyError:
        known = [*SYNC_SOURCE.built_in, *source_registry.mapping]
        raise LoadError(f"there is no source {name}. {suggest(name, known)}") from None
    except Exception as error:  # The SDK words its own advice, in exceptions of several kinds.
        raise LoadError(f"{name} cannot be loaded: {error}") from error


class SdkSource:
    """One of acryl-datahub's ingestion sources."""

    writers = 1
    gone = None
    """The source's own `stateful_ingestion` proposes its removals."""

    def __init__(self, run: IngestionRun) -> None:
        self._run = run
        self._tables = DiskSet()
        run.admits = self._within_limits
        self.close = run.close

    def read(self) -> Iterator[list[Proposal]]:
        """Tables are counted here, after any staging, since the run holds each until it is published."""
        counted = DiskSet()
        for group in self._run.read():
            for schema in filter(_is_schema, group):
                if schema.urn not in counted:
                    counted.update([schema.urn])
                    self._run.attempt.count_table(schema.urn, len(schema.value.get("fields", [])))
            yield group

    def test_connection(self) -> None:
        source = self._run.recipe["source"]
        cls = source_class(source["type"])
        if not hasattr(cls, "test_connection"):
            raise SyncError(f"The {source['type']} source has no test of its own. Try `sync run --dry-run`.")
        report = cls.test_connection(source["config"] or {})
        if report.internal_failure or not report.basic_connectivity.capable:
            raise SyncError(report.internal_failure_reason or report.basic_connectivity.failure_reason)

    def _within_limits(self, proposal: Proposal) -> bool:
        attempt = self._run.attempt
        if not _is_schema(proposal):
            return True
        if not attempt.admits(proposal.urn, len(proposal.value.get("fields", []))):
            return False
        self._tables.update([proposal.urn])
        if len(self._tables) > attempt.max_tables:
            raise SyncError(
                f"There are more than {attempt.max_tables:,} tables. Select fewer, or raise limits.tables."
            )
        return True


def _is_schema(proposal: Proposal) -> bool:
    return proposal.aspect == "schemaMetadata" and proposal.kind is ProposalKind.STATE


class TransformedSource:
    """A built-in source or a user's own, with the recipe's transformers."""

    def __init__(self, source: SyncSource, run: IngestionRun) -> None:
        self._source = source
        self._run = run
        self._published = DiskSet()
        self.gone = source.gone and partial(self._gone, source.gone)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self) -> Iterator[list[Proposal]]:
        # The source is read on this thread: it may hold a connection that works only where it was made.
        groups = iter(self._source.read())
        adapter = {"type": f"{__name__}:AdapterSource", "config": {"run": self._run}}
        for group in self._run.read(adapter, lambda: next(groups, None)):
            self._published.update(proposal.urn for proposal in group if proposal.from_source)
            yield group

    def _gone(self, source_gone: Callable[[list[str]], list[str]], urns: list[str]) -> list[str]:
        """The source does not know the URNs that a transformer has rewritten."""
        return [urn for urn in source_gone(urns) if urn not in self._published]

    def close(self, *, succeeded: bool) -> None:
        try:
            self._run.close(succeeded=succeeded)
        finally:
            self._source.close(succeeded=succeeded)


class AdapterSource(Source):  # type: ignore[misc]
    """Feeds the Pipeline with the proposals of a TransformedSource, and adds nothing to them."""

    def __init__(self, run: IngestionRun, context: Any) -> None:
        super().__init__(context)
        self._pause = run.coroutine.pause
        self._report = SourceReport()
        # Such a transformer would pass over anything but a snapshot.
        self._needs_snapshots = any(issubclass(rule.cls, LegacyMCETransformer) for rule in run.rules)
        self.originals: dict[tuple[str, str], Proposal] = {}
        """The proposals in the record that is passing through the transformers, by URN and aspect."""

    @classmethod
    def create(cls, config: dict[str, Any], context: Any) -> "AdapterSource":
        return cls(config["run"], context)

    def get_report(self) -> Any:
        return self._report

    def get_workunits(self) -> Iterator[Any]:
        while (group := self._pause(NEXT_GROUP)) is not None:
            # One without a value is an instruction for the writer, and has nothing to transform.
            self._pause([proposal for proposal in group if proposal.value == {}])
            proposals = [proposal for proposal in group if proposal.value != {}]
            if self._needs_snapshots:
                whole = [proposal for proposal in proposals if proposal.kind is ProposalKind.STATE]
                yield from self._work_units(whole, as_snapshots(list(map(as_record, whole))))
                proposals = [proposal for proposal in proposals if proposal.kind is not ProposalKind.STATE]
            for proposal in proposals:
                yield from self._work_units([proposal], [as_record(proposal)])

    def _work_units(self, proposals: list[Proposal], records: list[Any]) -> Iterator[Any]:
        self.originals = {proposal.place: proposal for proposal in proposals}
        for record in records:
            field = _WORK_UNIT_FIELDS.get(type(record), "mcp")
            yield MetadataWorkUnit(proposals[0].urn, **{field: record})
