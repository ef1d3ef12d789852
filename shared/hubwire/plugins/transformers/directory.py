"""Names, owners and tags from DataHub: read many at a time, and remembered briefly."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from hubwire.model.urns import asset_of
from hubwire.plugins.services import PipelineServices

MAX_AGE = 60
_AT_ONCE = 100

_GOVERNED = ("ownership", "globalTags", "domains")
# The aspect that holds each type's name comes first. DataHub refuses an aspect that a type does not have.
_ASPECTS = {
    "dataset": ("datasetProperties", *_GOVERNED),
    "container": ("containerProperties", *_GOVERNED),
    "chart": ("chartInfo", *_GOVERNED),
    "dashboard": ("dashboardInfo", *_GOVERNED),
    "dataFlow": ("dataFlowInfo", *_GOVERNED),
    "dataJob": ("dataJobInfo", *_GOVERNED),
    "mlModel": ("mlModelProperties", *_GOVERNED),
    "dataProduct": ("dataProductProperties", *_GOVERNED),
    "glossaryTerm": ("glossaryTermInfo", "ownership", "domains"),
    "glossaryNode": ("glossaryNodeInfo", "ownership"),
    "domain": ("domainProperties", "ownership"),
    "tag": ("tagProperties", "ownership"),
    "corpuser": ("corpUserEditableInfo", "corpUserInfo"),
    "corpGroup": ("corpGroupEditableInfo", "corpGroupInfo"),
}


class Directory:
    def __init__(self, services: PipelineServices) -> None:
        self._services = services
        self._known: dict[str, tuple[float, dict[str, Any]]] = {}

    def forget_old(self) -> None:
        """Call it between batches, when no other thread is reading."""
        now = self._services.now()
        self._known = {urn: entry for urn, entry in self._known.items() if entry[0] > now}

    def load(self, urns: Iterable[str], *, again: bool = False) -> None:
        now = self._services.now()
        wanted = (urn for urn in set(urns) if asset_of(urn).type in _ASPECTS)
        stale = (urn for urn in wanted if again or self._known.get(urn, (now, {}))[0] <= now)
        while some := {urn: _ASPECTS[asset_of(urn).type] for urn in islice(stale, _AT_ONCE)}:
            found = self._services.datahub_client().read(some)
            for urn, names in some.items():
                aspects = {name: found[urn, name].value for name in names if (urn, name) in found}
                self._known[urn] = now + MAX_AGE, aspects

    def aspects(self, urn: str) -> dict[str, Any]:
        self.load([urn])
        return self._known.get(urn, (0, {}))[1]

    def name(self, urn: str) -> str:
        return self._first(urn, ("displayName", "name", "title")) or asset_of(urn).name

    def email(self, urn: str) -> str | None:
        return self._first(urn, ("email",))

    def listed(self, urn: str, aspect: str, field: str, key: str | None = None) -> list[str]:
        entries = self.aspects(urn).get(aspect, {}).get(field, [])
        return list(dict.fromkeys(entry[key] if key else entry for entry in entries))

    def _first(self, urn: str, fields: tuple[str, ...]) -> str | None:
        return next(
            (one[field] for one in self.aspects(urn).values() for field in fields if one.get(field)), None
        )
