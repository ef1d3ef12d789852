"""Lets an action drop an event that is older than one which it has already applied."""

from typing import Any

from hubwire.core.names import hex_digest, slug
from hubwire.stores.base import Key, State, read, update

LIFETIME = 30 * 86_400
"""Longer than an event can stay parked."""


class Watermarks:
    """Remembers the latest `moment` (any list that sorts) for each `place` (any text key)."""

    def __init__(self, state: State, pipeline: str, action: str | None = None) -> None:
        self._state = state
        self._prefix = f"{slug(pipeline)}#latest#" + (f"{action}#" if action else "")

    def admits(self, place: str, moment: list[Any]) -> bool:
        """Advance the watermark, and return False if it is already later. A retry is admitted again."""
        entry = update(
            self._state,
            self._key(place),
            lambda value: {"moment": max(value.get("moment", moment), moment)},
            lifetime=LIFETIME,
        )
        return bool(entry.value["moment"] == moment)

    def latest(self, place: str) -> list[Any]:
        """Empty if no event has been admitted."""
        return list(read(self._state, self._key(place)).value.get("moment", []))

    def is_past(self, place: str, moment: list[Any]) -> bool:
        return self.latest(place) > moment

    def _key(self, place: str) -> Key:
        return self._prefix + hex_digest(place), "latest"
