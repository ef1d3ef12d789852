"""Finds the parked message that hangs or kills the process, so that the others are still delivered.

A group of messages is noted before any plugin runs, and the note is removed afterwards. A message that
comes back while its note is still there was in a process that died. It is tried in a smaller group next.
"""

import math
from collections.abc import Iterator, Sequence

from hubwire.core.deadline import Clock
from hubwire.core.names import hex_digest, slug
from hubwire.stores.base import State, Value, read, update

_SMALL_GROUP = 32
_LIFETIME = 86_400
_MAX_NOTES = 4000
"""About 110 KB, of the 400 KB that an item holds."""


class Suspects:
    """The stored `notes` map a hash of a message's id to its group's size and the time, oldest first."""

    def __init__(self, state: State, pipeline: str, clock: Clock) -> None:
        self._state = state
        self._clock = clock
        self._key = f"{slug(pipeline)}#retry-attempts", "attempts"
        self._entry = read(state, self._key)
        self._earlier = self._recent(self._entry.value)

    def died(self, message_id: str) -> bool:
        return self._note(message_id)[0] > 0

    def died_alone(self, message_id: str) -> bool:
        return self._note(message_id)[0] == 1

    def groups(self, message_ids: Sequence[str]) -> Iterator[list[str]]:
        """Split a batch, in order. Messages that killed a process alone go last, longest untried first."""
        group: list[str] = []
        room = math.inf
        for message_id in message_ids:
            if self.died_alone(message_id):
                continue
            size = self._note(message_id)[0]
            limit = math.inf if not size else _SMALL_GROUP if size > _SMALL_GROUP else 1
            if len(group) >= min(room, limit):
                yield group
                group, room = [], math.inf
            group.append(message_id)
            room = min(room, limit)
        if group:
            yield group
        for message_id in sorted(filter(self.died_alone, message_ids), key=self._note):
            yield [message_id]

    def begin(self, message_ids: Sequence[str]) -> None:
        self._write(message_ids, [len(message_ids), int(self._clock.now())])

    def clear(self, message_ids: Sequence[str]) -> None:
        self._write(message_ids, None)

    def _note(self, message_id: str) -> list[int]:
        return self._earlier.get(_hash(message_id), [0, 0])

    def _recent(self, value: Value) -> dict[str, list[int]]:
        oldest = self._clock.now() - _LIFETIME
        return {name: note for name, note in value.get("notes", {}).items() if note[1] > oldest}

    def _write(self, message_ids: Sequence[str], note: list[int] | None) -> None:
        names = dict.fromkeys(map(_hash, message_ids), note)

        def change(value: Value) -> Value:
            others = [(name, other) for name, other in self._recent(value).items() if name not in names]
            return {"notes": dict([*others, *(names.items() if note else ())][-_MAX_NOTES:])}

        self._entry = update(self._state, self._key, change, lifetime=_LIFETIME, known=self._entry)


def _hash(message_id: str) -> str:
    return hex_digest(message_id, 5)
