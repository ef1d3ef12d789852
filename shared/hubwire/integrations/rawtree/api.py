"""What the API and the console know of the RawTree source."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictBool

from hubwire.core.settings import StrictModel
from hubwire.integrations.rawtree.settings import Samples
from hubwire.integrations.tables import Env, Selection
from hubwire.plugins.api_settings import Name, Names, SourceApiSettings


class RemoveDropped(StrictModel):
    """Soft-delete in DataHub what the sync published and RawTree no longer has."""

    enabled: StrictBool = False
    fail_safe_threshold: float = Field(
        75, ge=0, le=100, description="If a larger percentage of the tables is gone, a run removes none."
    )


class RawTree(SourceApiSettings):
    title = "RawTree"
    console = Path(__file__).with_name("console")
    selection_keys = ("cluster", "databases", "tables", "samples")
    recipe_keys: ClassVar = {"url": "base_url", "token": "api_key", "remove_dropped": "stateful_ingestion"}
    rewordings: ClassVar = {
        "`api_key`": "the API key",
        "Is base_url right?": "Is the address right?",
        "Set `cluster`": "Set the cluster",
        "`columns` names": "Columns are chosen for",
        "a selected `database.table`": "a selected table. Select it, or remove its columns",
        "`on_budget: truncate` keeps": "Under Samples, choose to keep",
        "stateful_ingestion.fail_safe_threshold": "the most removals in one run",
    }
    always_needs_token = True
    lists_columns = True

    type: Literal["rawtree"]
    platform_instance: Name = Field(description="Part of every URN, so it cannot change.")
    env: Env = "PROD"
    cluster: Name | None = Field(
        None, description="Needed only if the key sees a paused one besides its own."
    )
    databases: Names | None = Field(None, description="Default: all but `system`, new ones too.")
    tables: Selection = Field(default_factory=Selection)
    samples: Samples = Field(default_factory=Samples)
    remove_dropped: RemoveDropped | None = Field(None, exclude_if=lambda value: value is None)
    link: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="A table's page, with {database} and {table}. It is published, never fetched."
    )

    @property
    def chosen_tables(self) -> frozenset[str]:
        return self.tables.names

    def problems_if_enabled(self) -> dict[str, str]:
        if self.databases == []:
            return {"source.databases": "No database is chosen, so nothing would be published."}
        return self.tables.problems_if_enabled()
