"""Parts of settings that the sync sources share."""

from string import Formatter
from typing import Annotated

from pydantic import Field, field_serializer

from hubwire.core.settings import AnyCase
from hubwire.integrations.tables import Fabric, Tables

Env = Annotated[Fabric, AnyCase, Field(description="Part of every URN, so it cannot change.")]


class Selection(Tables):
    """By the whole, case-sensitive name. Exclusions always win."""

    @field_serializer("names")
    def _in_order(self, names: frozenset[str]) -> list[str]:
        return sorted(names)

    def problems_if_enabled(self) -> dict[str, str]:
        if self.mode == "specific" and not self.names:
            return {"source.tables.names": "No table is chosen, so none would be published."}
        if self.mode == "patterns" and not self.include:
            return {
                "source.tables.include": "There is no pattern to include, so no table would be published."
            }
        return {}


def placeholders(template: str) -> set[str | None]:
    """The name of each `{name}` in a template, or None for one with a format or a conversion."""
    fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    return {None if spec or conversion else name for name, spec, conversion in fields}
