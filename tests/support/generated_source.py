"""A DataHub source that makes up its datasets one at a time, and keeps none of them."""

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.ingestion.api.source import Source, SourceReport
from datahub.metadata import schema_classes as classes

PLATFORM = "urn:li:dataPlatform:hive"


class GeneratedSource(Source):
    platform = "hive"

    def __init__(self, context, datasets, removed=False):
        super().__init__(context)
        self._datasets, self._removed, self._report = datasets, removed, SourceReport()

    @classmethod
    def create(cls, config, context):
        return cls(context, **config)

    def get_report(self):
        return self._report

    def get_workunits_internal(self):
        text = classes.SchemaFieldDataTypeClass(classes.StringTypeClass())
        for number in range(self._datasets):
            name = f"warehouse.sales.table_{number}"
            fields = [classes.SchemaFieldClass(column, text, "string") for column in ("id", "name")]
            schema = classes.SchemaMetadataClass(name, PLATFORM, 0, "", classes.SchemalessClass(), fields)
            urn = f"urn:li:dataset:({PLATFORM},{name},PROD)"
            aspect = classes.StatusClass(removed=True) if self._removed else schema
            yield MetadataChangeProposalWrapper(entityUrn=urn, aspect=aspect).as_workunit()
