"""Which of DataHub's tags and terms go to Snowflake, under what name, and whether an asset has one now."""

from typing import Any

from hubwire.clients.datahub import DataHubClient
from hubwire.model.settings import StrictModel
from hubwire.model.urns import Asset, asset_of, plain_field_path

_MAX_DEPTH = 20


class Tags(StrictModel):
    enabled: bool = True
    tag_prefixes: list[str] = []

    def selects(self, urn: str) -> bool:
        prefixes = tuple(f"urn:li:tag:{one.removeprefix('urn:li:tag:')}" for one in self.tag_prefixes or [""])
        return self.enabled and urn.startswith(prefixes)


class Terms(StrictModel):
    """Each entry is a URN or a name."""

    enabled: bool = True
    target_terms: list[str] = []
    term_groups: list[str] = []

    def selects(self, datahub: DataHubClient, urn: str) -> bool:
        if not (self.target_terms or self.term_groups):
            return True
        term, *groups = _with_ancestors(datahub, urn)
        inherited = _aspect(datahub, urn, "glossaryRelatedTerms").get("isRelatedTerms", [])
        terms = [term, *((one, _aspect(datahub, one, "glossaryTermInfo").get("name")) for one in inherited)]
        return any(
            {one, asset_of(one).name, name}.intersection(wanted)
            for some, wanted in ((terms, self.target_terms), (groups, self.term_groups))
            for one, name in some
        )


def snowflake_name(datahub: DataHubClient, urn: str) -> str:
    """The daemon's naming, so that the tags which it made are kept up."""
    label = asset_of(urn)
    if label.type == "tag":
        return label.name
    parts: list[str] = []
    for one, name in _with_ancestors(datahub, urn):
        own_id = asset_of(one).name
        is_uuid = own_id.count("-") == 4
        parts.insert(0, (name or own_id) if is_uuid else own_id)
        if not is_uuid:
            break
    return "_".join(parts).replace(".", "_").replace(" ", "_")


def has_label(datahub: DataHubClient, entity_urn: str, asset: Asset, label: str) -> bool:
    aspect, field, key = (
        ("globalTags", "tags", "tag") if asset_of(label).type == "tag" else ("glossaryTerms", "terms", "urn")
    )
    wanted = {entity_urn: [aspect]} | (
        {asset.urn: ["schemaMetadata", "editableSchemaMetadata"]} if asset.column else {}
    )
    found = {name: stored.value for (_, name), stored in datahub.read(wanted).items()}
    columns = [
        *found.get("schemaMetadata", {}).get("fields", []),
        *found.get("editableSchemaMetadata", {}).get("editableSchemaFieldInfo", []),
    ]
    holders = [found, *(one for one in columns if plain_field_path(one["fieldPath"]) == asset.column)]
    return any(entry[key] == label for holder in holders for entry in holder.get(aspect, {}).get(field, []))


def _with_ancestors(datahub: DataHubClient, urn: str) -> list[tuple[str, str | None]]:
    """The term and the groups above it, each with its name."""
    found: list[tuple[str, str | None]] = []
    current: str | None = urn
    while current and len(found) < _MAX_DEPTH:
        info = _aspect(datahub, current, "glossaryNodeInfo" if found else "glossaryTermInfo")
        found.append((current, info.get("name")))
        current = info.get("parentNode")
    return found


def _aspect(datahub: DataHubClient, urn: str, name: str) -> dict[str, Any]:
    stored = datahub.read({urn: [name]}).get((urn, name))
    return stored.value if stored else {}
