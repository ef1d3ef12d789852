"""Where a pipeline is in each topic of the Events API.

A topic's item of state holds `position`, DataHub's `offsetId`; `reset`, true once `reset_offsets` has been
applied; and `progress`, which pipeline/page_progress.py explains.
They share an item so that they change together.
"""

from collections.abc import Callable

from hubwire.core.names import slug
from hubwire.stores.base import State, StateItem, Value, read, update


class Positions:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._partition = f"{slug(pipeline)}#position"
        self._known: dict[str, StateItem] = {}

    def get(self, topic: str) -> str | None:
        return self.read(topic).get("position")

    def set(self, topic: str, position: str, *, reset: bool = True) -> None:
        """Save a topic's position. With `reset`, a deployed file's `reset_offsets` does not override it."""
        self.change(topic, lambda _: {"position": position, "reset": reset})

    def read(self, topic: str) -> Value:
        self._known[topic] = read(self._state, (self._partition, topic))
        return self._known[topic].value

    def change(self, topic: str, change: Callable[[Value], Value]) -> Value:
        key = self._partition, topic
        self._known[topic] = update(self._state, key, change, known=self._known.get(topic))
        return self._known[topic].value
