"""The settings of the `label` action."""

import re
from functools import partial
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hubwire.builtin.catalog_action import CatalogActionSettings
from hubwire.core.settings import as_list
from hubwire.plugins.privileges import SUBJECTS, EntityWrite

ROLES = ("TECHNICAL_OWNER", "BUSINESS_OWNER", "DATA_STEWARD", "NONE")


def _urn(kinds: tuple[str, ...], text: str) -> str:
    if not (re.fullmatch(rf"urn:li:({'|'.join(kinds)}):\S.*", text := text.strip()) and text.isprintable()):
        raise ValueError(f"should be a URN like {' or '.join(f'urn:li:{kind}:ID' for kind in kinds)}")
    if ",urn:li:" in text.replace(" ", ""):
        raise ValueError("should be one URN, and holds several. Put a list in square brackets")
    return text


def _tag(text: str) -> str:
    """As in the `search` source, a tag's id stands for its URN."""
    text = text.strip()
    return _urn(("tag",), text if text.lower().startswith("urn:") or "," in text else f"urn:li:tag:{text}")


def _ownership_type(text: str) -> str:
    text = text.strip()
    if text.upper() in ROLES:
        return text.upper()
    if not text.startswith("urn:li:"):
        raise ValueError(f"should be {', '.join(ROLES)}, or a URN like urn:li:ownershipType:ID")
    return _urn(("ownershipType",), text)


_ONE_OR_MORE = BeforeValidator(as_list)
_Tag = Annotated[str, AfterValidator(_tag)]
_Term = Annotated[str, AfterValidator(partial(_urn, ("glossaryTerm",)))]
_Owner = Annotated[str, AfterValidator(partial(_urn, ("corpuser", "corpGroup")))]
_Domain = Annotated[str, AfterValidator(partial(_urn, ("domain",)))]
_Property = Annotated[str, AfterValidator(partial(_urn, ("structuredProperty",)))]


class LabelSettings(CatalogActionSettings):
    tags: Annotated[list[_Tag], _ONE_OR_MORE] = Field(
        [], description="URNs or ids. A missing tag is created."
    )
    terms: Annotated[list[_Term], _ONE_OR_MORE] = Field([], description="URNs of glossary terms.")
    owners: Annotated[list[_Owner], _ONE_OR_MORE] = Field([], description="URNs of users or groups.")
    ownership_type: Annotated[str, AfterValidator(_ownership_type)] = Field(
        "TECHNICAL_OWNER", description=f"Of `owners`: {', '.join(ROLES)}, or a custom type's URN."
    )
    domain: _Domain | None = Field(None, description="A URN. An entity that has a domain keeps it.")
    structured_properties: dict[_Property, Annotated[list[str], Field(min_length=1), _ONE_OR_MORE]] = Field(
        {}, description="A value or a list, by the property's URN. An entity that has a value keeps it."
    )
    entity_types: Annotated[list[str], _ONE_OR_MORE] = Field(
        [],
        description="The types to label. Default: all that a scan or `for_each` gives, or else all assets.",
    )
    max_changes: int = Field(1000, ge=1, description="How many entities' labels one scan may change.")

    @model_validator(mode="after")
    def _has_a_label(self) -> Self:
        if not (self.tags or self.terms or self.owners or self.domain or self.structured_properties):
            raise ValueError("set tags, terms, owners, domain or structured_properties")
        return self

    def datahub_writes(self) -> list[EntityWrite]:
        return list(map(EntityWrite, [*(self.entity_types or [SUBJECTS]), *(["tag"] if self.tags else [])]))
