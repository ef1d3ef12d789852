"""Which firing alerts want an action's labels on each entity. The labels go when the last one resolves."""

from collections.abc import Iterable, Mapping

from hubwire.catalog.facts import digest
from hubwire.core.names import slug
from hubwire.stores.base import STATE_VERSION, Key, State, StateItem, checked


class Holders:
    def __init__(self, state: State, pipeline: str, action: str, *, dry_run: bool) -> None:
        self._state = state
        self._prefix = f"{slug(pipeline)}#label#{action}#"
        self._dry_run = dry_run

    def change(self, changes: Mapping[str, Mapping[str, bool]]) -> dict[str, bool]:
        """Given by URN and alert id whether each alert fires, return by URN whether any alert does."""
        held = {}
        while changes:
            puts = {}
            for urn, item in self._read(changes).items():
                before = item.value.get("alerts", [])
                firing = dict.fromkeys(before, True) | dict(changes[urn])
                alerts = [alert for alert, fires in firing.items() if fires]
                held[urn] = bool(alerts)
                if alerts != before and not self._dry_run:
                    value = {"version": STATE_VERSION, "urn": urn, "alerts": alerts}
                    puts[urn] = self._key(urn), value, item.revision
            stored = self._state.put_many(list(puts.values()))
            changes = {urn: changes[urn] for urn, done in zip(puts, stored, strict=True) if not done}
        return held

    def held(self, urns: Iterable[str]) -> dict[str, bool]:
        return {urn: bool(item.value.get("alerts")) for urn, item in self._read(urns).items()}

    def _read(self, urns: Iterable[str]) -> dict[str, StateItem]:
        keys = {urn: self._key(urn) for urn in urns}
        items = self._state.get_many(list(keys.values()))
        return {urn: checked(key, items.get(key, StateItem({}))) for urn, key in keys.items()}

    def _key(self, urn: str) -> Key:
        return self._prefix + digest(urn), "alerts"
