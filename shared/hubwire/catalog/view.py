"""Cached, batched reads of DataHub's aspects and their ownership records, for one attempt to write."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from hubwire.catalog.facts import Facts, Path, facts_of
from hubwire.catalog.ledger import AT_ONCE, Ledger
from hubwire.catalog.policy import Context, WriteMode, declines, observe
from hubwire.catalog.record import WHOLE, AspectRecord, Layer, Line, OwnershipRecord
from hubwire.catalog.wants import Edits
from hubwire.clients.datahub import DataHubClient
from hubwire.core.aspects import Aspect, Stored, entity_type
from hubwire.core.deadline import current_clock
from hubwire.core.labels import TAG, TERM
from hubwire.core.parallel import chunks, in_order

THREADS = 16

Place = tuple[str, str]
"""An entity's URN and an aspect's name."""
Slot = tuple[str, str, Path]
"""An entity's URN, an aspect's name, and the path of one fact in it."""

_EDITED = ("status", "ownership", TAG.aspect, TERM.aspect, "domains", "institutionalMemory", "deprecation")
_EDITED_BY_TYPE = {
    "dataset": ("editableDatasetProperties", "editableSchemaMetadata"),
    "container": ("editableContainerProperties",),
    "chart": ("editableChartProperties",),
    "dashboard": ("editableDashboardProperties",),
    "dataFlow": ("editableDataFlowProperties",),
    "dataJob": ("editableDataJobProperties",),
    "mlModel": ("editableMlModelProperties",),
    "mlModelGroup": ("editableMlModelGroupProperties",),
}


class AspectReader:
    def __init__(self, datahub: DataHubClient) -> None:
        self.datahub = datahub
        self._stored: dict[Place, Stored | None] = {}

    def load(self, wanted: Mapping[str, Collection[str]]) -> None:
        unread = {urn: [name for name in wanted[urn] if (urn, name) not in self._stored] for urn in wanted}
        parts = [dict(part) for part in chunks((item for item in unread.items() if item[1]), AT_ONCE)]
        for part, stored in zip(parts, in_order(self.datahub.read, parts, THREADS), strict=True):
            self._stored |= {(urn, name): stored.get((urn, name)) for urn in part for name in part[urn]}

    def load_places(self, places: Iterable[Place]) -> None:
        wanted: dict[str, list[str]] = {}
        for urn, aspect in places:
            wanted.setdefault(urn, []).append(aspect)
        self.load(wanted)

    def has_read(self, urn: str, aspect: str) -> bool:
        return (urn, aspect) in self._stored

    def stored(self, urn: str, aspect: str) -> Stored | None:
        if (urn, aspect) not in self._stored:
            self.load({urn: [aspect]})
        return self._stored[urn, aspect]

    def value(self, urn: str, aspect: str) -> Aspect | None:
        stored = self.stored(urn, aspect)
        return stored.value if stored else None

    def is_hidden(self, urn: str) -> bool:
        return bool((self.value(urn, "status") or {}).get("removed"))

    def exists(self, urn: str) -> bool:
        """Check this before writing: a write to a deleted entity would create it again."""
        return any(self.stored(urn, aspect) for aspect in existence_aspects(urn))


def existence_aspects(urn: str) -> tuple[str, ...]:
    """An entity exists if it has any of these."""
    kind = entity_type(urn)
    return f"{kind}Key", "status", *([f"{kind}Properties"] if kind in ("dataset", "container") else [])


def edited_aspects(urn: str) -> tuple[str, ...]:
    """The aspects that people edit on an asset. Empty for an entity of another type, such as a tag."""
    own = _EDITED_BY_TYPE.get(entity_type(urn))
    return (*_EDITED, "structuredProperties", *own) if own else ()


class CatalogView(AspectReader):
    def __init__(self, datahub: DataHubClient, ledger: Ledger, mode: WriteMode = "events") -> None:
        super().__init__(datahub)
        self.ledger = ledger
        self.mode = mode
        self.removals: set[Slot] = set()
        """The facts that events report as removed. The record may have no line for them."""
        self._records: dict[str, OwnershipRecord] = {}
        self._facts: dict[Place, Facts] = {}
        self._resolved: dict[Place, AspectRecord] = {}
        self._lines: dict[Place, dict[Path, Line]] = {}

    def load(self, wanted: Mapping[str, Collection[str]]) -> None:
        # The record first: it is written on condition that it has not moved since, which then also
        # proves that no other worker's write lies between the two readings.
        self.load_records(wanted)
        super().load(wanted)
        for urn in wanted:
            if (known := self._records[urn].created_at) and self.created_at(urn) not in (None, known):
                self._start_afresh(urn)

    def created_at(self, urn: str) -> int | None:
        """None unless the entity's key aspect has been read. DataHub writes that only once."""
        key = self._stored.get((urn, existence_aspects(urn)[0]))
        return key.written_at if key else None

    def _start_afresh(self, urn: str) -> None:
        """The entity was deleted and created again. Its values went with it, and no person removed them."""
        record = self._records[urn]
        aspects = {
            name: AspectRecord(sent=dict.fromkeys(old.sent, ("",))) for name, old in record.aspects.items()
        }
        self._records[urn] = record._replace(
            aspects=aspects, created_at=self.created_at(urn), carried_over=True
        )
        for name in aspects:
            self._resolved.pop((urn, name), None)
            self._lines.pop((urn, name), None)

    def load_records(self, urns: Iterable[str]) -> None:
        """Read the entities' records in one batch."""
        if unread := [urn for urn in urns if urn not in self._records]:
            self._records |= self.ledger.read(unread)

    def record(self, urn: str) -> OwnershipRecord:
        if urn not in self._records:
            self.load_records([urn])
        return self._records[urn]

    def is_absent(self, urn: str, aspects: Iterable[str]) -> bool:
        """Whether an asset is not in DataHub. Its `existence_aspects` and `aspects` should be loaded."""
        return bool(edited_aspects(urn)) and not (
            self.exists(urn) or any(self.stored(urn, aspect) for aspect in aspects)
        )

    def aspects(self, urn: str) -> set[str]:
        """The aspects that this writer has touched, according to the record."""
        writer = self.ledger.author.name
        return {name for name, aspect in self.record(urn).aspects.items() if aspect.involves(writer)}

    def facts(self, urn: str, aspect: str) -> Facts:
        if (urn, aspect) not in self._facts:
            self._facts[urn, aspect] = facts_of(aspect, self.value(urn, aspect))
        return self._facts[urn, aspect]

    def aspect_record(self, urn: str, aspect: str) -> AspectRecord:
        """As stored, but with each intent settled whose outcome can be told."""
        if (urn, aspect) not in self._resolved:
            record = self.record(urn).aspect(aspect)
            if record.intents:
                record = self._settled_by_history(urn, aspect, record).resolved(
                    self.stored(urn, aspect), self.facts(urn, aspect), current_clock().now()
                )
            self._resolved[urn, aspect] = record
        return self._resolved[urn, aspect]

    def _settled_by_history(self, urn: str, aspect: str, record: AspectRecord) -> AspectRecord:
        """Settle each overtaken intent from the version that its write would have made."""
        for intent in sorted(record.overtaken(self.stored(urn, aspect)), key=lambda intent: intent.over):
            if then := self.datahub.read_version(urn, aspect, intent.over + 1):
                facts = facts_of(aspect, then.value)
                # A write that changes nothing takes over the run id. Whoever wrote it, a reversal must hold.
                is_reversed = intent.shows_in(facts) and not intent.shows_in(self.facts(urn, aspect))
                record = record.settled(intent.id, written=is_reversed or intent.is_written(then, facts))
        return record

    def lines(self, urn: str, aspect: str) -> dict[Path, Line]:
        """What is known of each fact, given DataHub's present value."""
        if (urn, aspect) not in self._lines:
            author = self.ledger.author
            record, stored = self.aspect_record(urn, aspect), self.stored(urn, aspect)
            lines = {**record.lines, **record.presumed(stored)}
            if lines or author.marks:
                lines = observe(Context(urn, aspect, author), stored, self.facts(urn, aspect), lines)
            self._lines[urn, aspect] = lines
        return self._lines[urn, aspect]

    def declines(self, urn: str, aspect: str, path: Path) -> bool:
        """Whether an absent fact must not be added, for example because a person removed it."""
        context = Context(urn, aspect, self.ledger.author, self.mode, removals=self.removals)
        return declines(context, path, self.lines(urn, aspect).get(path))

    def is_ours(self, urn: str, aspect: str, path: Path) -> bool:
        """Whether the writer gives a fact, or its absence, and no person has changed it since."""
        return self._layer(urn, aspect, path) is not None

    def is_side(self, urn: str, aspect: str, path: Path) -> bool:
        return bool((layer := self._layer(urn, aspect, path)) and layer.side)

    def ours(self, urn: str, aspect: str) -> Facts:
        """For each fact that this writer gives, the value that would show if it stopped giving it."""
        writer = self.ledger.author.name
        return {
            path: line.under(layer, aspect, path)
            for path, line in self.lines(urn, aspect).items()
            if (layer := line.layer_of(writer))
        }

    def peoples_edits(self, urn: str, aspect: str) -> Facts:
        """The facts that no writer gives, and None for each that a person removed."""
        lines, facts = self.lines(urn, aspect), self.facts(urn, aspect)
        removed = dict.fromkeys(path for path, line in lines.items() if line.foreign and path != WHOLE)
        edits = removed | {path: fact for path, fact in facts.items() if not lines.get(path, Line()).layers}
        return {path: fact for path, fact in edits.items() if fact or aspect != "status"}

    def moved(self, old: str, new: str) -> Iterator[Edits]:
        """People's edits of a renamed entity, for its new URN."""
        self.load({old: edited_aspects(old)})
        for aspect in edited_aspects(old):
            if edits := self.peoples_edits(old, aspect):
                yield Edits(new, aspect, edits)

    def _layer(self, urn: str, aspect: str, path: Path) -> Layer | None:
        line = self.lines(urn, aspect).get(path)
        return line.layer_of(self.ledger.author.name) if line else None
