"""A sync that was saved through the API, in the shape of a recipe. Nothing in it is expanded or looked up."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hubwire.config.document import Document, KeyPath
from hubwire.config.sync_file import SyncFile
from hubwire.config.variables import Variables
from hubwire.core.redaction import Redactor

SIDES = ("source", "destination")
_REWORDINGS = {
    "its `token`, and that it may": "the access token, and that it may",
    ", or raise limits.tables": "",
    ", or raise limits.fields": "",
    ", or raise limits.duration": "",
    ", or lower the source's `concurrency`": "",
}


class _Token(str):
    """Stands for a token until a block is read, so that listing and scheduling decrypt nothing."""

    open: Callable[[], str]


class _NoVariables(Variables):
    def expand(self, text: str) -> str:
        if not isinstance(text, _Token):
            return text
        self.redactor.add(token := text.open())
        return token


@dataclass(frozen=True)
class SavedSync(SyncFile):
    revision: int
    saved_paused: bool
    allowed_origins: frozenset[str]
    """Origins that the operator allows. Any other address must be public."""
    recipe_keys: Mapping[str, str]
    """The recipe's name for each source field that the API calls something else."""
    rewordings: Mapping[str, str]

    @classmethod
    def of(
        cls,
        name: str,
        settings: Mapping[str, Any],
        tokens: Mapping[str, Callable[[], str]],
        redactor: Redactor,
        allowed_origins: frozenset[str],
        recipe_keys: Mapping[str, str],
        rewordings: Mapping[str, str],
        revision: int,
    ) -> Self:
        """`settings` may lack a side, which is an error only if that side is read."""
        source, destination = (dict(settings.get(side) or {}) for side in SIDES)
        for side, block in zip(SIDES, (source, destination), strict=True):
            if side in tokens:
                block["token"] = token = _Token()
                token.open = tokens[side]
        kind = source.pop("type", "")
        config = {recipe_keys.get(key, key): value for key, value in source.items()}
        data = {
            "name": name,
            **{key: settings.get(key) for key in ("every", "cron", "timezone")},
            "source": {"type": kind, "config": config},
            "datahub_api": {"server": destination.get("url"), "token": destination.get("token")},
        }
        document = Document(Path(name), data, dict.fromkeys(_blocks(data, ()), 0))
        variables = _NoVariables({}, redactor=redactor)
        paused = not settings.get("enabled")
        return cls(document, Path(), variables, revision, paused, allowed_origins, recipe_keys, rewordings)

    @cached_property
    def fingerprint(self) -> str:
        return f"revision-{self.revision}"

    def has_changed(self) -> bool:
        """A saved sync has no file to watch: a new revision shows in its state."""
        return False

    def field(self, key: str) -> str:
        """The API's name for a dotted key of the recipe."""
        for api_name, recipe_name in self.recipe_keys.items():
            if key == f"source.config.{recipe_name}":
                return f"source.{api_name}"
        return key.replace("source.config", "source", 1)

    def reword(self, message: str) -> str:
        """A run's messages name a recipe's settings, and whoever uses the console has seen no recipe."""
        for phrase, instead in {**self.rewordings, **_REWORDINGS}.items():
            message = message.replace(phrase, instead)
        return message


def _blocks(value: Any, at: KeyPath) -> Iterator[KeyPath]:
    yield at
    for key, child in value.items() if isinstance(value, dict) else ():
        yield from _blocks(child, (*at, key))
