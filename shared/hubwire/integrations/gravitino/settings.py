"""The settings that the Gravitino action and sync source share."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from hubwire.builtin.oauth_settings import OAuthClient
from hubwire.clients.http import HttpClient
from hubwire.core.errors import SettingError
from hubwire.core.redaction import Redactor
from hubwire.core.settings import AnyCase, HttpUrl, OneOrMore, StrictModel
from hubwire.integrations.gravitino.client import GravitinoClient, Ref
from hubwire.integrations.tables import Fabric, Tables, placeholders
from hubwire.plugins.privileges import EntityWrite

NAME_PARTS = ("metalake", "catalog", "schema", "table")
PROPERTIES = {
    "container": "containerProperties",
    "dataset": "datasetProperties",
    "mlModelGroup": "mlModelGroupProperties",
    "mlModel": "mlModelProperties",
}
"""The entity types that the mirror writes, each with its properties aspect."""


class Mapped(StrictModel):
    """Where another source has already put a catalog's datasets."""

    platform: str = Field(pattern=r"^[\w.-]+$")
    platform_instance: str | None = None
    env: Annotated[Fabric, AnyCase] | None = None
    name: str = "{schema}.{table}"
    lowercase: bool = False

    @field_validator("name")
    @classmethod
    def _known_fields(cls, name: str) -> str:
        fields = placeholders(name)
        if "table" not in fields or fields - set(NAME_PARTS):
            raise ValueError("should hold {table}, and may hold {metalake}, {catalog} and {schema}")
        return name


class GravitinoSettings(StrictModel):
    url: HttpUrl | None = Field(None, description="Gravitino's REST address.")
    token: str | None = None
    username: str | None = None
    password: str | None = None
    oauth2: OAuthClient | None = None
    metalakes: OneOrMore = Field([], description="Default: all.")
    catalogs: OneOrMore = Field([], description="As `catalog` or `metalake.catalog`. Default: all.")
    tables: Tables = Field(default_factory=Tables, description="By `metalake.catalog.schema.table`.")
    mapped: dict[str, Mapped] = Field({}, description="By `catalog` or `metalake.catalog`.")
    env: Annotated[Fabric, AnyCase] = "PROD"
    schema_separator: str | None = Field(
        None,
        pattern=r"^[^.]+$",
        description="The server's `gravitino.schema.separator`. Default: what the server says, or `:`.",
    )
    mirror_name: str = Field(
        "gravitino", pattern=r"^[\w.-]+$", description="Actions and syncs with one name are undone together."
    )
    owners: bool = True
    tags: bool = True
    max_removals: int = Field(200, ge=0, description="For one run, or one event. Beyond it, none is made.")
    timeout_seconds: float = Field(30, gt=0, description="For each request.")
    concurrency: int = Field(32, ge=1, le=64, description="Requests at once.")

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        methods = sum(map(bool, (self.token, self.username, self.oauth2)))
        if methods > 1 or (self.password and not self.username):
            message = "set only one of token, oauth2, and username with its password"
            raise SettingError(message, setting="source.username")
        return self

    @property
    def writer(self) -> str:
        """The one name under which the action and the sync appear in the ownership record."""
        return f"mirror:{self.mirror_name}"

    def client(self, http: HttpClient, redactor: Redactor) -> GravitinoClient:
        assert self.url is not None
        user = self.username and f"{self.username}:{self.password or ''}"
        oauth = self.oauth2.credentials(http, redactor) if self.oauth2 else None
        return GravitinoClient(
            http, self.url, self.timeout_seconds, self.token, user, oauth, self.schema_separator
        )

    def datahub_writes(self) -> list[EntityWrite]:
        return list(map(EntityWrite, PROPERTIES))

    def selects(self, ref: Ref) -> bool:
        names = ref.names
        return (
            (not self.metalakes or names[0] in self.metalakes)
            and (not (self.catalogs and names[1:]) or any(name in self.catalogs for name in _spellings(ref)))
            and (len(names) < 4 or self.tables.holds(str(Ref(ref.kind, names[:4]))))
        )

    def mapping_of(self, ref: Ref) -> Mapped | None:
        return next((self.mapped[name] for name in _spellings(ref) if name in self.mapped), None)


def _spellings(ref: Ref) -> list[str]:
    """The names that a setting may give its catalog, the more exact first."""
    return [".".join(ref.names[:2]), ref.names[1]] if ref.names[1:] else []
