"""How a sync source describes itself to the API and the console."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, StrictBool

from hubwire.clients.public import origin
from hubwire.core.settings import StrictModel, http_url


def _address(url: str) -> str:
    url = http_url(url)
    if set(url) & set("?#@\\ "):
        raise ValueError("should have no query, fragment, password, backslash or space")
    try:
        origin(url)
    except ValueError:
        raise ValueError("should be an address like https://host/path") from None
    return url.rstrip("/")


def _token(token: str) -> str:
    if not re.fullmatch(r"[!-~]*", token := token.strip()):
        raise ValueError("should be ASCII without spaces")
    return token


def _name(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("should be one line of text")
    return name


Address = Annotated[str, Field(max_length=2000, examples=["https://example.com"]), AfterValidator(_address)]
Name = Annotated[str, Field(max_length=256), AfterValidator(_name)]
Names = Annotated[list[Name], Field(max_length=1000)]


class Endpoint(StrictModel):
    always_needs_token: ClassVar[bool] = False
    """Otherwise an origin that the operator allows needs none."""

    url: Address = Field(description="HTTPS and public, unless the operator allows its origin.")
    token: Annotated[str, Field(max_length=4096), AfterValidator(_token)] = Field(
        "",
        exclude=True,
        repr=False,
        description="Blank keeps the saved one, as long as `url` stays the same.",
        json_schema_extra={"writeOnly": True},
    )
    without_token: StrictBool = Field(
        False,
        exclude=True,
        description="Destroy the saved token. Only for an origin that the operator allows.",
    )


class SourceApiSettings(Endpoint):
    """The settings that the API accepts for a source. A subclass has a literal `type` field.

    The source itself needs `test_connection()`, `preview()` and a list of `databases`.
    """

    title: ClassVar[str]
    console: ClassVar[Path]
    """A folder of scripts to serve with the console. Its `<type>.js` exports `fields` and `summary`."""
    selection_keys: ClassVar[tuple[str, ...]]
    """The recipe's keys that choose what is synced. The API shows their values, so none may be a secret."""
    recipe_keys: ClassVar[Mapping[str, str]] = {}
    """The recipe's name for each field that it calls something else."""
    rewordings: ClassVar[Mapping[str, str]] = {}
    """What the console says in place of each phrase that names a recipe's setting."""
    lists_columns: ClassVar[bool] = False
    """Whether the source has `columns(database, table)`."""

    @property
    def chosen_tables(self) -> frozenset[str]:
        """The tables that are selected by their full names."""
        return frozenset()

    def problems_if_enabled(self) -> dict[str, str]:
        """By dotted field name, what may be saved in a paused sync but not in an enabled one."""
        return {}
