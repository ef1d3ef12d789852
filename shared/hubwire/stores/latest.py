"""Lets an action drop an event that is older than one which it has already applied."""

from typing import Any

from hubwire.model.names import slug
from hubwire.stores.base import State, update

LIFETIME = 30 * 86_400
"""Longer than an event can stay parked."""


class Latest:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._prefix = f"{slug(pipeline)}#latest#"

    def admits(self, place: str, moment: list[Any]) -> bool:
        """Claim a place for a moment. A retry, which has the same one, is admitted again."""
        entry = update(
            self._state,
            (self._prefix + place, "latest"),
            lambda value: {"moment": max(value.get("moment", moment), moment)},
            lifetime=LIFETIME,
        )
        return bool(entry.value["moment"] == moment)
