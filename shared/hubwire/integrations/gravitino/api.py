"""What the API and the console know of the Gravitino source."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field, StrictBool

from hubwire.integrations.tables import Env, Selection
from hubwire.plugins.api_settings import Name, Names, SourceApiSettings


class Gravitino(SourceApiSettings):
    title = "Gravitino"
    console = Path(__file__).with_name("console")
    selection_keys = ("metalakes", "catalogs", "tables")
    rewordings: ClassVar = {
        "its `token`, `username` or `oauth2`": "the token or the user name",
        "Is `url` right?": "Is the address right?",
        "set only one of token, oauth2, and username with its password": (
            "Give a token or a user name, not both"
        ),
        "from `metalakes`": "from the metalakes",
        "raise max_removals": "raise the most removals in one run",
        "Set `schema_separator`": "This needs a recipe file, with `schema_separator` set",
    }

    type: Literal["gravitino"]
    username: Name | None = Field(None, description="For Gravitino's simple mode, in place of a token.")
    metalakes: Names = Field(min_length=1)
    catalogs: Names = Field([], description="As `catalog` or `metalake.catalog`. Default: all.")
    env: Env = "PROD"
    tables: Selection = Field(default_factory=Selection)
    owners: StrictBool = True
    tags: StrictBool = True
    max_removals: int = Field(200, ge=0, le=10**6, description="For one run. Beyond it, none is made.")

    @property
    def chosen_tables(self) -> frozenset[str]:
        return self.tables.names

    def problems_if_enabled(self) -> dict[str, str]:
        return self.tables.problems_if_enabled()
