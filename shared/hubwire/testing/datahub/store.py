"""The entities, their aspects and versions, and the events that a change publishes (EntityServiceImpl)."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from hubwire.testing.datahub.defaults import default_aspects
from hubwire.testing.datahub.events import change_log, entity_changes
from hubwire.testing.datahub.registry import ASPECTS, EntitySpec, Json, Release, entity_specs, release_of
from hubwire.testing.datahub.urns import key_of, type_of

PERSON = "urn:li:corpuser:datahub"
SYSTEM = "urn:li:corpuser:__datahub_system"
NO_RUN = "no-run-id-provided"
_POINT_ID = ("timestampMillis", "eventGranularity", "messageId", "partitionSpec")


@dataclass(slots=True)
class Origin:
    """Who makes a change, and the metadata that came with it."""

    actor: str
    system: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    time: int = field(default_factory=lambda: int(time.time() * 1000))

    @property
    def stamp(self) -> Json:
        return {"time": self.time, "actor": self.actor}

    @property
    def system_metadata(self) -> Json:
        return {"lastObserved": self.time, "runId": NO_RUN} | self.system


@dataclass(slots=True)
class Row:
    value: Json
    version: str
    system: Json = field(compare=False)
    stamp: Json = field(compare=False)

    @property
    def system_metadata(self) -> Json:
        return self.system | {"version": self.version}


class Store:
    def __init__(self) -> None:
        self.version = "v1.6.0"
        self.entities: dict[str, Origin] = {}
        """Each URN that has a key aspect, and who created it. The key aspects are not in `aspects`."""
        self.built_in = {"urn:li:dataPlatform:external": Origin(SYSTEM)}
        """The same for what DataHub creates at its first start. Only the key aspect of these is modelled."""
        self.aspects: dict[tuple[str, str], Row] = {}
        self.history: dict[tuple[str, str], list[Row]] = {}
        """Each aspect's earlier rows, oldest first."""
        self.max_versions = 20
        """How many versions of an aspect are kept, the latest among them (boot/retention.yaml)."""
        self.series: dict[tuple[str, str], list[Json]] = {}
        self.feed: list[Json] | None = None
        """Set it to a list, and that gets the events which DataHub would publish."""
        self.custom_aspects: set[str] = set()
        """The aspects that a model plugin adds to every type of entity. Their values are not checked."""
        self.unindexed: set[str] = set()
        """The entities that searches do not find, as while the index is rebuilt."""
        self.lock = threading.RLock()
        self._untaken: list[Callable[[], list[Json]]] = []
        """For each write, what builds its events. Most tests never ask for them."""

    @property
    def release(self) -> Release:
        return release_of(self.version)

    def spec(self, urn: str) -> EntitySpec | None:
        spec = entity_specs(self.release).get(type_of(urn))
        return (
            replace(spec, aspects=spec.aspects | self.custom_aspects)
            if spec and self.custom_aspects
            else spec
        )

    def get(self, urn: str, aspect: str) -> Any:
        row = self.row(urn, aspect)
        return row and row.value

    def edit(
        self, urn: str, aspect: str, value: Json | None, run_id: str = NO_RUN, actor: str = PERSON
    ) -> None:
        """What a person does in the UI, or with a run id what an ingestion does. None deletes the aspect."""
        origin = Origin(actor, {"runId": run_id})
        with self.lock:
            if value is None:
                self.delete_aspect(urn, aspect, origin)
            else:
                self.create(urn, [aspect], origin)
                self.write(urn, aspect, value, origin)

    def row(self, urn: str, aspect: str) -> Row | None:
        """Any aspect as a read returns it: the key, the latest point of a time series, or a stored one."""
        if row := self.aspects.get((urn, aspect)):
            return row
        origin = self.built_in.get(urn) or self.entities.get(urn)
        if origin and (spec := self.spec(urn)) and aspect == spec.key:
            return Row(key_of(urn, spec), "1", origin.system_metadata, origin.stamp)
        if points := self.series.get((urn, aspect)):
            return Row(points[-1], "1", {}, {})
        return None

    def row_at(self, urn: str, aspect: str, version: str) -> Row | None:
        """One version, if it is still kept. Version 0 is the latest."""
        rows = filter(None, [self.row(urn, aspect), *self.history.get((urn, aspect), [])])
        return next((row for row in rows if version in ("0", row.version)), None)

    def create(self, urn: str, given: Collection[str], origin: Origin) -> None:
        """If the entity is new, add its key and the default aspects that are not among those `given`."""
        if urn in self.entities:
            return
        self.entities[urn] = origin
        if spec := self.spec(urn):
            origin = Origin(origin.actor, origin.system)
            self._publish(urn, spec.key, None, key_of(urn, spec), origin, {"version": "1"})
            for aspect, value in default_aspects(urn, spec).items():
                if aspect not in given:
                    self.write(urn, aspect, value, origin)

    def write(self, urn: str, aspect: str, value: Json, origin: Origin) -> None:
        entity, spec = self.spec(urn), ASPECTS.get(aspect)
        if entity and aspect == entity.key:
            return
        if spec and spec.time_series:
            self._add_point(urn, aspect, value, origin)
            return
        old = self.aspects.get((urn, aspect))
        system = origin.system_metadata
        if old:
            # An update keeps the row's other metadata, `properties` among it.
            latest = {name: system[name] for name in ("lastObserved", "runId")}
            system = old.system | latest | {"lastRunId": old.system["runId"]}
        if old and old.value == value:
            # On 0.14.1 a write that changes nothing does not take over the run id.
            system |= {"runId": old.system["runId"]} if self.release < (0, 15) else {}
            row = Row(value, old.version, system, old.stamp)
        else:
            row = Row(value, str(int(old.version) + 1 if old else 1), system, origin.stamp)
            earlier = [*self.history.get((urn, aspect), []), old] if old else []
            self.history[urn, aspect] = earlier[max(len(earlier) + 1 - self.max_versions, 0) :]
        self.aspects[urn, aspect] = row
        if not old or row.version != old.version or (spec and spec.lineage):
            self._publish(urn, aspect, old.value if old else None, value, origin, {"version": row.version})

    def delete_aspect(self, urn: str, aspect: str, origin: Origin) -> None:
        """Deleting the key aspect deletes the entity. Of a time series, only the latest point goes."""
        if (spec := self.spec(urn)) and aspect == spec.key:
            self.delete_entity(urn, origin)
        elif old := self.aspects.pop((urn, aspect), None):
            self.history.pop((urn, aspect), None)
            self._publish(urn, aspect, old.value, None, origin, {})
        elif points := self.series.get((urn, aspect)):
            points.pop()

    def delete_entity(self, urn: str, origin: Origin) -> int:
        """Returns the number of rows. Only the key's deletion is published. Time series stay."""
        if not self.entities.pop(urn, None):
            return 0
        keys = [key for key in self.aspects if key[0] == urn]
        for key in keys:
            del self.aspects[key]
            self.history.pop(key, None)
        if spec := self.spec(urn):
            self._publish(urn, spec.key, key_of(urn, spec), None, origin, {})
        return len(keys) + 1

    def _add_point(self, urn: str, aspect: str, value: Json, origin: Origin) -> None:
        """The index has one document for each time, partition and message id."""
        points = self.series.setdefault((urn, aspect), [])
        others = [point for point in points if any(point.get(name) != value.get(name) for name in _POINT_ID)]
        points[:] = sorted([*others, value], key=lambda point: point.get("timestampMillis", 0))
        self._publish(urn, aspect, None, value, origin, {})

    def take_events(self) -> list[Json]:
        """The events that writes have published since the last call."""
        untaken, self._untaken = self._untaken, []
        return [event for build in untaken for event in build()]

    def _publish(
        self, urn: str, aspect: str, old: Json | None, new: Json | None, origin: Origin, version: Json
    ) -> None:
        build = partial(self._events, urn, aspect, old, new, origin, version)
        self._untaken.append(build)
        if self.feed is not None:
            self.feed += build()

    def _events(
        self, urn: str, aspect: str, old: Json | None, new: Json | None, origin: Origin, version: Json
    ) -> list[Json]:
        envelope = {"systemMetadata": origin.system_metadata | version, "created": origin.stamp}
        headers = {"headers": origin.headers} if origin.headers else {}
        changes = entity_changes(urn, aspect, old, new, self.release) if old != new else []
        return [
            change_log(urn, aspect, old, new) | envelope | headers,
            *(change | {"auditStamp": origin.stamp, "version": 0} for change in changes),
        ]
