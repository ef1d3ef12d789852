"""The `snowflake_tag_propagation` action."""

from typing import Self

from pydantic import Field, model_validator

from hubwire.builtin.label_selection import Tags, Terms, with_ancestors
from hubwire.clients.datahub import DataHubClient
from hubwire.core.changes import subject_of
from hubwire.core.columns import COLUMN_LISTS
from hubwire.core.event import ENTITY_CHANGE, Event
from hubwire.core.labels import TAG, TERM
from hubwire.core.settings import StrictModel
from hubwire.core.urns import Asset, asset_of, plain_field_path
from hubwire.integrations.snowflake.client import SnowflakeClient, SnowflakeSettings
from hubwire.integrations.snowflake.objects import as_if_unquoted, find_target, identifier, like, literal
from hubwire.plugins.services import PluginServices

_VALUE_LIMIT = 256


class SnowflakeTagAction:
    """Make a Snowflake table's, view's or column's tags follow its tags and terms in DataHub."""

    concurrency = 4
    rate = 2
    needs_datahub = True
    default_event_types = (ENTITY_CHANGE,)

    class Config(StrictModel):
        snowflake: SnowflakeSettings
        tag_propagation: Tags | None = None
        term_propagation: Terms | None = None
        tag_schema: str | None = Field(
            None, pattern=r"^[^.]+\.[^.]+$", description="Default: each object's own."
        )

        @model_validator(mode="after")
        def _does_something(self) -> Self:
            if not (self.tag_propagation or self.term_propagation):
                raise ValueError("set tag_propagation or term_propagation; `{}` means all")
            return self

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._config = config
        self._services = services
        self._snowflake = SnowflakeClient(config.snowflake, services)

    def wants(self, event: Event) -> bool:
        asset, label = subject_of(event.body), str(event.body.get("modifier"))
        is_snowflake = asset and (asset.type, asset.platform) == ("dataset", "snowflake")
        if event.event_type != ENTITY_CHANGE or not is_snowflake:
            return False
        tags, terms = self._config.tag_propagation, self._config.term_propagation
        if event.body["category"] == "GLOSSARY_TERM":
            return bool(terms and terms.selects(self._services.datahub_client(), label))
        return bool(event.body["category"] == "TAG" and tags and tags.selects(label))

    def act(self, event: Event) -> None:
        """Copy DataHub's current state, so that a delayed or repeated event cannot undo a later one."""
        urn, label, run = event.body["entityUrn"], event.body["modifier"], self._snowflake.run
        datahub, asset = self._services.datahub_client(), asset_of(urn)
        schema, alter = find_target(self._snowflake, asset, self._config.snowflake.platform_instance)
        if self._config.tag_schema:
            schema = ".".join(identifier(as_if_unquoted(part)) for part in self._config.tag_schema.split("."))
        name = as_if_unquoted(_snowflake_name(datahub, label))
        tag = f"{schema}.{identifier(name)}"
        if _has_label(datahub, urn, asset, label):
            run(f"CREATE TAG IF NOT EXISTS {tag} COMMENT = {literal(f'From DataHub: {label}')}")
            run(f"{alter} SET TAG {tag} = {literal(label[:_VALUE_LIMIT])}")
        elif any(row["name"] == name for row in run(f"SHOW TAGS {like(name)} IN SCHEMA {schema}")):
            run(f"{alter} UNSET TAG {tag}")

    def preview(self, event: Event) -> str:
        urn, label, datahub = event.body["entityUrn"], event.body["modifier"], self._services.datahub_client()
        asset = asset_of(urn)
        verb = "SET" if _has_label(datahub, urn, asset, label) else "UNSET"
        where = ", column ".join(filter(None, [asset.name, asset.column]))
        return f"{verb} TAG {identifier(as_if_unquoted(_snowflake_name(datahub, label)))} on {where}"


def _snowflake_name(datahub: DataHubClient, urn: str) -> str:
    """The daemon's naming, so that the tags which it made are kept up."""
    label = asset_of(urn)
    if label.type == "tag":
        return label.name
    parts: list[str] = []
    for ancestor, name in with_ancestors(datahub, urn):
        own_id = asset_of(ancestor).name
        is_uuid = own_id.count("-") == 4
        parts.insert(0, (name or own_id) if is_uuid else own_id)
        if not is_uuid:
            break
    return "_".join(parts).replace(".", "_").replace(" ", "_")


def _has_label(datahub: DataHubClient, entity_urn: str, asset: Asset, label: str) -> bool:
    kind = TAG if asset_of(label).type == "tag" else TERM
    wanted = {entity_urn: [kind.aspect]} | ({asset.urn: list(COLUMN_LISTS)} if asset.column else {})
    aspects = {name: stored.value for (_, name), stored in datahub.read(wanted).items()}
    columns = [
        column for name, field in COLUMN_LISTS.items() for column in aspects.get(name, {}).get(field, [])
    ]
    holders = [aspects, *(field for field in columns if plain_field_path(field["fieldPath"]) == asset.column)]
    return any(label in kind.on(holder.get(kind.aspect)) for holder in holders)
