"""A short-lived cache of DataHub's names, owners and tags, which reads many entities at a time."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from hubwire.builtin.enrich.details import (
    COLUMN_ASPECTS,
    COLUMN_ENTITIES,
    aspects_for,
    column_entity,
    column_urns,
    essentials,
    first_text,
)
from hubwire.core.aspects import Stored
from hubwire.core.changes import added_and_removed, stamp_of, subject_of
from hubwire.core.errors import DecodeError
from hubwire.core.event import CHANGE_LOG, ENTITY_SCAN, Event
from hubwire.core.labels import TAG
from hubwire.core.parallel import chunks, in_order
from hubwire.core.subjects import DEFINING_ASPECTS, assets_of
from hubwire.core.urns import Asset, asset_of
from hubwire.plugins.services import PluginServices

MAX_AGE = 60
MAX_NAMED = 5
"""How many members of a list a message names."""
_URNS_PER_READ = 100
_SCHEMAS_PER_READ = 25
_READS_AT_ONCE = 5
_MAX_KEPT = 10_000
"""Of the entries that one page of a scan leaves to the next."""

_GOVERNED = ("ownership", TAG.aspect, "domains")
# The aspect that holds each type's name comes first. DataHub refuses an aspect that a type does not have.
_ASPECTS = {
    "dataset": ("datasetProperties", *_GOVERNED),
    "container": ("containerProperties", *_GOVERNED),
    "chart": ("chartInfo", *_GOVERNED),
    "dashboard": ("dashboardInfo", *_GOVERNED),
    "notebook": ("notebookInfo", *_GOVERNED),
    "dataFlow": ("dataFlowInfo", *_GOVERNED),
    "dataJob": ("dataJobInfo", *_GOVERNED),
    "mlModel": ("mlModelProperties", *_GOVERNED),
    "mlModelGroup": ("mlModelGroupProperties", *_GOVERNED),
    "mlFeatureTable": _GOVERNED,
    "mlFeature": _GOVERNED,
    "mlPrimaryKey": _GOVERNED,
    "dataProduct": ("dataProductProperties", *_GOVERNED),
    "application": ("applicationProperties", *_GOVERNED),
    "glossaryTerm": ("glossaryTermInfo", "ownership", "domains"),
    "glossaryNode": ("glossaryNodeInfo", "ownership"),
    "domain": ("domainProperties", "ownership"),
    "tag": ("tagProperties", "ownership"),
    "businessAttribute": ("businessAttributeInfo", "ownership"),
    "structuredProperty": ("propertyDefinition",),
    "corpuser": ("corpUserEditableInfo", "corpUserInfo"),
    "corpGroup": ("corpGroupEditableInfo", "corpGroupInfo"),
    "assertion": ("assertionInfo",),
    "incident": ("incidentInfo",),
    "dataProcessInstance": ("dataProcessInstanceProperties", "dataProcessInstanceRelationships"),
}
_NAME_FIELDS = {
    "corpuser": ("displayName", "fullName"),  # A user's `title` is the job title.
    "assertion": ("description", "nativeType"),  # The second is the name of a dbt test, say.
    "incident": ("title", "description"),
}
_USUAL_NAME_FIELDS = ("displayName", "name", "title")


class _CachedEntity(NamedTuple):
    expires_at: float
    aspects: dict[str, Any]
    details: frozenset[str]


class EntityCache:
    def __init__(self, services: PluginServices) -> None:
        self._services = services
        self._known: dict[str, _CachedEntity] = {}
        self._scan: Any = None
        """The time of the last batch's scan."""
        self._scanned: set[str] = set()

    def start_batch(self, events: list[Event]) -> None:
        """Forget old entries, and read the events' assertions, incidents and job runs for `assets`."""
        # Nothing expires within a batch, or a slow one would read for each event.
        now = self._services.now()
        known = self._known.copy()  # Another action's thread may be adding to it.
        if scanned := [event for event in events if event.event_type == ENTITY_SCAN]:
            # A scan meets each entity once, and must not judge by what an earlier scan read.
            scan = stamp_of(scanned[-1].body).get("time")
            if scan != self._scan or len(known) > _MAX_KEPT:
                known = {}
            known = {urn: entry for urn, entry in known.items() if urn not in self._scanned}
            self._scan, self._scanned = scan, {event.key for event in scanned}
        self._known = {urn: entry for urn, entry in known.items() if entry.expires_at > now}
        subjects = filter(None, (subject_of(event.body) for event in events))
        self.load((subject.urn for subject in subjects if subject.type in DEFINING_ASPECTS), refresh=True)

    def load(
        self, urns: Iterable[str], *, refresh: bool = False, details: frozenset[str] = frozenset()
    ) -> None:
        """`details` are the fields of details.py whose aspects are needed too."""
        by_type = defaultdict(list)
        for urn in dict.fromkeys(urns):
            entry = self._known.get(urn)
            if (refresh or entry is None or not details <= entry.details) and _type_of(urn) in _ASPECTS:
                by_type[_type_of(urn)].append(urn)
        size = _SCHEMAS_PER_READ if "columns" in details else _URNS_PER_READ
        for entity_type, missing in by_type.items():
            names = _ASPECTS[entity_type] + aspects_for(details, entity_type)
            reads = [dict.fromkeys(chunk, names) for chunk in chunks(missing, size)]
            for by_urn in in_order(partial(self._essentials, details), reads, _READS_AT_ONCE):
                expires_at = self._services.now() + MAX_AGE
                for urn, aspects in by_urn.items():
                    self._known[urn] = _CachedEntity(expires_at, aspects, details)

    def _essentials(
        self, details: frozenset[str], wanted: dict[str, tuple[str, ...]]
    ) -> dict[str, dict[str, Any]]:
        stored = self._read(wanted)
        by_urn = {
            urn: {name: essentials(name, stored[urn, name]) for name in names if (urn, name) in stored}
            for urn, names in wanted.items()
        }
        if COLUMN_ENTITIES in details:
            self._add_column_entities(by_urn)
        return by_urn

    def _add_column_entities(self, datasets: dict[str, dict[str, Any]]) -> None:
        columns = {
            urn: (aspects, path)
            for dataset, aspects in datasets.items()
            for urn, path in column_urns(dataset, aspects).items()
        }
        for chunk in chunks(columns, _URNS_PER_READ):
            stored = self._read(dict.fromkeys(chunk, COLUMN_ASPECTS))
            for urn in chunk:
                if own := {name: stored[urn, name].value for name in COLUMN_ASPECTS if (urn, name) in stored}:
                    aspects, path = columns[urn]
                    aspects.setdefault(COLUMN_ENTITIES, {"fields": []})["fields"].append(
                        column_entity(path, own)
                    )

    def assets(self, event: Event) -> list[Asset]:
        """What an event is about, also when only DataHub knows an assertion's table or a run's job."""
        subject = subject_of(event.body)
        if subject is None or subject.type not in DEFINING_ASPECTS:
            return assets_of(event.body)
        return assets_of(event.body, self.aspects(subject.urn).get(DEFINING_ASPECTS[subject.type]))

    def aspects(self, urn: str) -> dict[str, Any]:
        if urn not in self._known:
            self.load([urn])
        entry = self._known.get(urn)
        return entry.aspects if entry else {}

    def mentioned(self, event: Event) -> list[str]:
        """The URNs for which a message about the event needs a display name."""
        body, subject = event.body, subject_of(event.body)
        others: list[Any] = [subject and subject.urn, body.get("destinationUrn")]
        with suppress(DecodeError):  # The step that needs the aspect reports it.
            others += [asset.urn for asset in self.assets(event)[:MAX_NAMED]]
            if event.event_type == CHANGE_LOG:
                others += [urn for members in added_and_removed(body) for urn in members[:MAX_NAMED]]
        # A message calls a dataset by the qualified name in its URN.
        others = [urn for urn in others if _type_of(urn) != "dataset"]
        candidates: list[Any] = [stamp_of(body).get("actor"), body.get("modifier"), *others]
        return [urn for urn in candidates if _type_of(urn)]

    def name(self, urn: str) -> str:
        return display_name(urn, self.aspects(urn).values()) or asset_of(urn).name

    def contact(self, urn: str, field: str) -> str | None:
        """An owner's `email` or `slack`. The latter is a user's member id or handle, or a group's channel."""
        return _first(self.aspects(urn).values(), (field,))

    def description(self, urn: str) -> str | None:
        """What was typed in the web UI, else what was ingested, else what was propagated."""
        aspects = self.aspects(urn)
        homes = [aspects[name] for name in sorted(aspects, key=lambda name: not name.startswith("editable"))]
        homes += aspects.get("documentation", {}).get("documentations", [])
        texts = (
            home.get(field) for home in homes for field in ("description", "definition", "documentation")
        )
        return first_text(texts)

    def listed(self, urn: str, aspect: str, field: str, key: str | None = None) -> list[str]:
        entries = self.aspects(urn).get(aspect, {}).get(field, [])
        return list(dict.fromkeys(entry[key] if key else entry for entry in entries))

    def _read(self, wanted: dict[str, tuple[str, ...]]) -> dict[tuple[str, str], Stored]:
        return self._services.datahub_client().read(wanted)


def display_name(urn: str, aspects: Iterable[dict[str, Any]]) -> str | None:
    if _type_of(urn) == "assertion":
        aspects = [part for info in aspects for part in (info, info.get("datasetAssertion", {}))]
    return _first(aspects, _NAME_FIELDS.get(_type_of(urn), _USUAL_NAME_FIELDS))


def can_have_owners(urn: str) -> bool:
    return "ownership" in _ASPECTS.get(_type_of(urn), ())


def _first(aspects: Iterable[dict[str, Any]], fields: tuple[str, ...]) -> str | None:
    return next((aspect[field] for aspect in aspects for field in fields if aspect.get(field)), None)


def _type_of(value: object) -> str:
    """A URN's own entity type, also for a column. Empty for any other value."""
    return value.split(":", 3)[2] if isinstance(value, str) and value.startswith("urn:li:") else ""
