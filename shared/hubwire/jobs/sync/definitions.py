"""Syncs that were saved through the API: one item each, beside its state.

name, revision           the revision rises with every save, and goes on rising after a removal
settings                 enabled, schedule, source and destination, as the API takes them; null once removed
tokens                   {source, destination}: sealed for this name, side and address
updated_at, updated_by
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any

from hubwire.config.saved_sync import SavedSync
from hubwire.core.errors import HubwireError
from hubwire.core.redaction import Redactor
from hubwire.jobs.sync.state import SyncStores
from hubwire.plugins.registry import SYNC_SOURCE, load_plugin
from hubwire.stores.base import Value, from_stored, read, read_many, update
from hubwire.stores.token_cipher import TokenCipher

_ITEM = "definition"


class OutdatedError(HubwireError):
    """Somebody else has saved or removed the sync in the meantime."""


@dataclass(frozen=True)
class Definition:
    name: str
    revision: int = 0
    settings: dict[str, Any] | None = None
    tokens: dict[str, str] = field(default_factory=dict)
    updated_at: float | None = None
    updated_by: str | None = None

    def problems_if_enabled(self) -> list[str]:
        """Why its settings, which a paused sync may have, are not fit to run: they select nothing."""
        if not self.settings:
            return []
        source = self.settings["source"]
        model = load_plugin(SYNC_SOURCE, source["type"]).api_settings
        assert model is not None
        return list(model.model_validate(source).problems_if_enabled().values())


@dataclass(frozen=True)
class Definitions:
    stores: SyncStores
    cipher: TokenCipher
    redactor: Redactor
    allowed_origins: frozenset[str]

    def get(self, name: str) -> Definition:
        return read_definition(self.stores, name)

    def of(self, names: list[str]) -> dict[str, Definition]:
        """The definitions of those names that have ever been saved."""
        saved = read_many(self.stores.state, {self.stores.key(name, _ITEM): name for name in names})
        return {name: _definition(name, value) for name, value in saved.items()}

    def put(self, definition: Definition) -> None:
        """Store the next revision, or raise OutdatedError if another save came first."""

        def change(value: Value) -> Value:
            # An equal definition is our own earlier write, whose reply was lost.
            if value.get("revision", 0) != definition.revision - 1 and (
                _definition(definition.name, value) != definition
            ):
                raise OutdatedError
            return asdict(definition)

        # Register first, so that the dispatcher finds every saved sync even after a crash.
        self.stores.register([definition.name])
        update(self.stores.state, self.stores.key(definition.name, _ITEM), change)

    def seal(self, name: str, side: str, url: str, token: str) -> str:
        return self.cipher.seal(token, _context(name, side, url))

    def opener(self, definition: Definition, side: str) -> Callable[[], str]:
        assert definition.settings is not None
        context = _context(definition.name, side, definition.settings[side]["url"])
        return partial(self.cipher.open, definition.tokens[side], context)

    def recipe(self, definition: Definition) -> SavedSync:
        assert definition.settings is not None
        tokens = {side: self.opener(definition, side) for side in definition.tokens}
        return self.draft(definition.name, definition.settings, tokens, definition.revision)

    def draft(
        self, name: str, settings: Value, tokens: Mapping[str, Callable[[], str]], revision: int = 0
    ) -> SavedSync:
        kind = (settings.get("source") or {}).get("type", "")
        source = load_plugin(SYNC_SOURCE, kind).api_settings if kind in SYNC_SOURCE.built_in else None
        keys, rewordings = (source.recipe_keys, source.rewordings) if source else ({}, {})
        origins = self.allowed_origins
        return SavedSync.of(name, settings, tokens, self.redactor, origins, keys, rewordings, revision)


def read_definition(stores: SyncStores, name: str) -> Definition:
    """It has no settings if the sync is a file's, or was removed."""
    return _definition(name, read(stores.state, stores.key(name, _ITEM)).value)


def _definition(name: str, value: Value) -> Definition:
    return from_stored(Definition, {"name": name} | value)


def _context(name: str, side: str, url: str) -> dict[str, str]:
    # KMS writes the context to CloudTrail, and an address may be private.
    return {"sync": name, "side": side, "address": sha256(url.encode()).hexdigest()}
