"""Remembers where lineage changed lately, because DataHub's graph index may not show it yet.

There is one item of state for each entity and direction: {"changed": {URN: time}}. Each URN is an entity,
such as a job, whose lineage aspects gained or lost an edge there. Those aspects never lag.
"""

from collections.abc import Iterable, Mapping

from hubwire.builtin.propagation.edges import Direction, Edge
from hubwire.core.deadline import current_clock
from hubwire.core.names import hex_digest, slug
from hubwire.core.parallel import in_order
from hubwire.stores.base import Key, State, Value, read_many, update

_LIFETIME = 86_400
"""In seconds. The index is assumed to have caught up by then."""
_MAX_URNS = 500
"""The newest are kept. A URN has at most 512 bytes, and DynamoDB's limit for an item is 400 KB."""
_THREADS = 16


class RecentChanges:
    def __init__(self, state: State, pipeline: str, changes: Mapping[str, set[Edge]]) -> None:
        """`changes` has the added and removed edges, by the entity whose aspect states them."""
        self._state = state
        self._pipeline = slug(pipeline)
        self._added: dict[Key, set[str]] = {}
        for urn, edges in changes.items():
            for direction in (Direction.DOWNSTREAM, Direction.UPSTREAM):
                for entity in {edge.along(direction)[0].entity for edge in edges}:
                    self._added.setdefault(self._key(entity, direction), set()).add(urn)

    def save(self) -> None:
        now = current_clock().now()

        def save(key: Key) -> None:
            def change(value: Value) -> Value:
                times = value.get("changed", {}) | dict.fromkeys(self._added[key], now)
                newest = sorted(times, key=times.get)[-_MAX_URNS:]
                return {"changed": {urn: times[urn] for urn in newest if now - times[urn] < _LIFETIME}}

            update(self._state, key, change, lifetime=_LIFETIME)

        list(in_order(save, list(self._added), _THREADS))

    def read(self, entities: Iterable[str], direction: Direction) -> dict[str, set[str]]:
        """For each entity, the entities whose aspects have changed its edges in this direction."""
        keys = {self._key(entity, direction): entity for entity in entities}
        # An item that has expired, and is not deleted yet, has an empty value.
        saved = {entity: value.get("changed", {}) for entity, value in read_many(self._state, keys).items()}
        return {entity: {*saved.get(entity, ()), *self._added.get(key, ())} for key, entity in keys.items()}

    def _key(self, entity: str, direction: Direction) -> Key:
        return f"{self._pipeline}#lineage#{hex_digest(entity)}", direction.value
