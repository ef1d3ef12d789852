"""What the engine needs of a store. Every method raises UnavailableError when its store is out of reach."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from hubwire.core.failed_record import NewerFormatError

MAX_MESSAGE_BYTES = 1_000_000
"""For one message, and for one call's together: SQS's 1 MiB, less room for attributes."""
MAX_MESSAGES = 10
STATE_VERSION = 1
PROGRESS = "#progress"
"""Ends the partition key of a batch's progress. Losing such a write repeats records, and loses none."""

T = TypeVar("T")
Key = tuple[str, str]
Value = dict[str, Any]
Order = Sequence[tuple[str, str]]
"""For a FIFO queue: each message's group, and the id by which a repeat of it is detected."""


class StateItem(NamedTuple):
    """An item of state. Revision 0 means that there is none yet."""

    value: Value
    revision: int = 0


class State(Protocol):
    def get(self, key: Key) -> StateItem:
        """A consistent read."""

    def get_many(self, keys: Sequence[Key]) -> dict[Key, StateItem]:
        """Like `get`. Those that were never written are left out, and those that have expired are empty."""

    def values(self, partition: str) -> Iterator[Value]:
        """Yield the value of every item in a partition, reading a page at a time."""

    def put(self, key: Key, value: Value, over: int, lifetime: float | None) -> bool:
        """Write, unless the item's revision is no longer `over`."""

    def put_many(self, items: Sequence[tuple[Key, Value, int]]) -> list[bool]:
        """Like `put` for each key, value and `over`. The items never expire."""


class QueueMessage(NamedTuple):
    id: str
    body: str
    receipt: str
    sent_at: float
    receive_count: int
    archived: bool = False
    """Whether it is the copy of a letter in the archive."""


class Queue(Protocol):
    has_consumer: bool
    """Whether a deployed function is sent its messages. If not, they wait until someone calls `receive`."""

    def send(
        self, bodies: Sequence[str], *, delay: int = 0, archived: bool = False, order: Order = ()
    ) -> dict[int, str]:
        """Send up to ten messages. Return, by index, why any was refused."""

    def receive(self, hide_for: int) -> list[QueueMessage]:
        """Return up to ten due messages. The list is empty only if none is due."""

    def peek(self) -> Iterator[QueueMessage] | None:
        """Every message, due or not, without receiving it. None if the queue has no such call."""

    def hide_many(self, seconds_by_receipt: Mapping[str, int]) -> None:
        """Takes any number of receipts. All are tried before a refusal is raised."""

    def delete_many(self, receipts: Sequence[str]) -> None:
        """Takes any number of receipts. All are tried before a refusal is raised."""

    def depth(self) -> int:
        """All messages, hidden ones too."""

    def make_all_due(self) -> None:
        """End the wait of every message that no reader holds, if the queue is able to."""


class Blobs(Protocol):
    def put(self, key: str, content: bytes) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def keys(self, prefix: str) -> Iterator[str]: ...

    def delete(self, key: str) -> None: ...

    def uri(self, key: str) -> str: ...


class Stores(NamedTuple):
    """One pipeline's stores."""

    state: State
    retry: Queue
    dead: Queue
    blobs: Blobs
    concurrency: int = 1
    """How many calls are worth making concurrently."""


def read(state: State, key: Key) -> StateItem:
    return checked(key, state.get(key))


def read_many(state: State, names: Mapping[Key, T]) -> dict[T, Value]:
    """Like `State.get_many`, with each value under its key's name."""
    return {names[key]: checked(key, item).value for key, item in state.get_many(list(names)).items()}


def checked(key: Key, entry: StateItem) -> StateItem:
    if entry.value.get("version", STATE_VERSION) > STATE_VERSION:
        raise NewerFormatError(f"The state item {key[0]}", entry.value["version"], STATE_VERSION)
    return entry


def from_stored(cls: type[T], value: Value) -> T:
    """Build a dataclass, leaving out the keys that it lacks: a newer release may have added some."""
    return cls(**{name: value[name] for name in cast(Any, cls).__dataclass_fields__ if name in value})


def update(
    state: State,
    key: Key,
    change: Callable[[Value], Value | None],
    *,
    lifetime: float | Callable[[Value], float | None] | None = None,
    known: StateItem | None = None,
) -> StateItem:
    """Apply a change to an item's latest value. If `change` gives None, nothing is written.

    `lifetime` may be a function of the new value. `known` saves the read when nobody else has written.
    """
    entry = known or read(state, key)
    while (changed := change(entry.value)) is not None:
        value = {**changed, "version": STATE_VERSION}
        if state.put(key, value, entry.revision, lifetime(changed) if callable(lifetime) else lifetime):
            return StateItem(value, entry.revision + 1)
        entry = read(state, key)
    return entry


def in_calls(messages: Iterable[tuple[T, str]]) -> Iterator[list[tuple[T, str]]]:
    """Group (item, body) pairs into chunks that each fit one call of `Queue.send`."""
    chunk: list[tuple[T, str]] = []
    for message in messages:
        if chunk and sum(len(body) for _, body in [*chunk, message]) > MAX_MESSAGE_BYTES:
            yield chunk
            chunk = []
        chunk.append(message)
        if len(chunk) == MAX_MESSAGES:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
