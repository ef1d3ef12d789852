"""An entity's ownership record: which writer gives which value, and what people have changed."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from hubwire.catalog.facts import Facts, Path, is_still, same
from hubwire.core.aspects import Stored
from hubwire.stores.base import Value

IN_FLIGHT = 900
"""Lambda's longest timeout, in seconds. The worker that stored an older intent must have died."""

WHOLE: Path = ()
"""In place of a fact's path: the aspect as a whole."""

Sent = tuple[str, ...]
"""A digest of the last value that a writer's source sent, or "", and then those of its patches since."""


class Layer(NamedTuple):
    """One writer's value for a fact. None means that it wants the fact absent."""

    writer: str
    value: Any = None
    side: bool = False
    kept: bool = False
    """It came from a patch, so it stays when a whole aspect leaves it out."""


class Line(NamedTuple):
    """What is known of one fact. DataHub holds the last layer's value, or else `before`."""

    layers: tuple[Layer, ...] = ()
    before: Any = None
    """The value under the layers. If `edited`, the value that the person changed."""
    foreign: bool = False
    """Someone outside Hubwire put the fact there or removed it. No writer adds it."""
    edited: bool = False
    """That person changed or removed a writer's value. No writer changes the fact again."""
    undone: tuple[str, ...] = ()
    """The writers that took it back in an undo. Only their backfill adds it again."""
    first: bool = False
    """No writer has changed it since it was first written."""
    at: float = 0
    rewrites: tuple[float, int] = (0, 0)
    """When the current window began, and the writes in it. Detects two rules that undo each other."""

    @property
    def value(self) -> Any:
        return self.layers[-1].value if self.layers else self.before

    @property
    def writers(self) -> tuple[str, ...]:
        return tuple(layer.writer for layer in self.layers)

    def layer_of(self, writer: str) -> Layer | None:
        return next((layer for layer in self.layers if layer.writer == writer), None)

    def under(self, own: Layer, aspect: str, path: Path) -> Any:
        """The value that a layer covers. Layers that agree with it do not count."""
        lower = reversed(self.layers[: self.layers.index(own)])
        others = (layer.value for layer in lower if not same(aspect, path, layer.value, own.value))
        return next(others, self.before)


Lines = Mapping[Path, Line]


class Intent(NamedTuple):
    """A write whose outcome is not known yet. It is stored first, so no kill leaves a change unrecorded."""

    lines: Lines
    sent: Sent
    id: str
    writer: str
    over: int
    """The version that the write is to replace."""
    at: float
    run_id: str | None = None

    def is_written(self, stored: Stored, facts: Facts) -> bool:
        """Whether this write made the version that follows `over`."""
        return self.run_id in (None, stored.run_id) and self.shows_in(facts)

    def shows_in(self, facts: Facts) -> bool:
        return all(line.foreign or is_still(line.value, facts.get(path)) for path, line in self.lines.items())


class AspectRecord(NamedTuple):
    lines: Lines = {}
    sent: Mapping[str, Sent] = {}
    """By writer. Every writer that has touched the aspect has an entry."""
    intents: tuple[Intent, ...] = ()

    def updated(self, lines: Lines, sent: Mapping[str, Sent], version: int = 0) -> "AspectRecord":
        """Add the lines decided on one version of the aspect. They replace earlier intents' lines."""
        intents = tuple(
            intent._replace(lines={path: line for path, line in intent.lines.items() if path not in lines})
            if intent.over < version
            else intent
            for intent in self.intents
        )
        return AspectRecord({**self.lines, **lines}, {**self.sent, **sent}, intents)

    def settled(self, intent_id: str, *, written: bool) -> "AspectRecord":
        for intent in self.intents:
            if intent.id == intent_id:
                return self._with_outcome(intent, written=written)
        return self

    def _with_outcome(self, intent: Intent, *, written: bool) -> "AspectRecord":
        if not written:
            return self._replace(intents=tuple(other for other in self.intents if other is not intent))
        if len(self.intents) == 1:
            return AspectRecord({**self.lines, **intent.lines}, {**self.sent, intent.writer: intent.sent})
        # Of the writes over one version, only one can succeed.
        rest = tuple(other for other in self.intents if other.over != intent.over)
        return AspectRecord(self.lines, self.sent, rest).updated(
            intent.lines, {intent.writer: intent.sent}, intent.over
        )

    def resolved(self, stored: Stored | None, facts: Facts, now: float) -> "AspectRecord":
        """Settle each intent whose outcome shows in DataHub's value, or whose worker has died."""
        record = self
        for intent in sorted(self.intents, key=lambda intent: intent.over):
            since = version_of(stored) - intent.over
            if stored and since == 1:
                record = record.settled(intent.id, written=intent.is_written(stored, facts))
            elif now - intent.at > IN_FLIGHT:
                record = record.settled(intent.id, written=since > 1)
        return record

    def overtaken(self, stored: Stored | None) -> list[Intent]:
        """The intents that are two or more versions old, so that DataHub's value does not settle them."""
        return [intent for intent in self.intents if version_of(stored) - intent.over > 1]

    def presumed(self, stored: Stored | None) -> Lines:
        """The lines of overtaken intents whose version DataHub no longer has.

        A person may have reversed such a write, so to take it as written is the safer guess.
        """
        if not self.intents:
            return {}
        return {path: line for intent in self.overtaken(stored) for path, line in intent.lines.items()}

    def involves(self, writer: str) -> bool:
        return writer in self.sent or any(intent.writer == writer for intent in self.intents)


_UNKNOWN = AspectRecord()


class WriterRole(StrEnum):
    SOURCE = "source"
    """The writer's source has the entity."""
    GONE = "gone"
    """The writer's source once had the entity, and no longer does."""
    EDITOR = "editor"


class OwnershipRecord(NamedTuple):
    urn: str
    aspects: Mapping[str, AspectRecord] = {}
    writers: Mapping[str, str] = {}
    """Each writer's WriterRole."""
    creator: str | None = None
    """The writer that brought the entity into DataHub."""
    revision: int = 0
    parts: tuple[str, ...] = ()
    """The names of the items that hold it, if it is too large for one."""
    carried_over: bool = False
    """It includes an old journal, or was reset for a new entity, and has not been stored that way yet."""
    created_at: int | None = None
    """When DataHub created the entity, in milliseconds. It tells a later entity with the same URN apart."""

    def aspect(self, name: str) -> AspectRecord:
        return self.aspects.get(name, _UNKNOWN)

    def to_value(self) -> Value:
        aspects = {
            name: (
                _encoded(aspect.lines),
                aspect.sent,
                list(map(_encoded_intent, aspect.intents)),
            )
            for name, aspect in self.aspects.items()
        }
        value: Value = {"aspects": aspects, "writers": self.writers, "creator": self.creator}
        return value | {"created_at": self.created_at} if self.created_at else value

    @classmethod
    def from_value(cls, urn: str, value: Value, revision: int, parts: tuple[str, ...]) -> "OwnershipRecord":
        aspects = {
            name: AspectRecord(
                _decoded(lines) if lines else {},
                {writer: tuple(digests) for writer, digests in sent.items()},
                tuple(map(_decoded_intent, intents)),
            )
            for name, (lines, sent, intents) in value.get("aspects", {}).items()
        }
        writers, creator = value.get("writers", {}), value.get("creator")
        return cls(urn, aspects, writers, creator, revision, parts, created_at=value.get("created_at"))


def version_of(stored: Stored | None) -> int:
    return max(int(stored.version), 0) if stored else 0


def _encoded(lines: Lines) -> list[Value]:
    if not lines:
        return []
    return [
        _without_defaults(line) | {"path": path, "layers": list(map(tuple, line.layers))}
        for path, line in lines.items()
    ]


def _encoded_intent(intent: Intent) -> tuple[Any, ...]:
    return _encoded(intent.lines), *intent[1:]


def _decoded_intent(entry: list[Any]) -> Intent:
    return Intent(_decoded(entry[0]), tuple(entry[1]), *entry[2:])


def _without_defaults(line: Line) -> Value:
    fields = zip(Line._field_defaults.items(), line, strict=True)
    return {name: value for (name, default), value in fields if value != default}


def _decoded(entries: list[Value]) -> Lines:
    lines = {}
    for entry in entries:
        fields: Value = entry | {name: tuple(entry[name]) for name in ("undone", "rewrites") if name in entry}
        path, layers = tuple(fields.pop("path")), tuple(Layer(*layer) for layer in fields.pop("layers"))
        lines[path] = Line(layers, **fields)
    return lines
