from typing import Any

from pydantic import Field

from hubwire.model.changes import stamp_of, subject_of
from hubwire.model.event import Event
from hubwire.model.settings import HttpUrl, StrictModel
from hubwire.plugins.services import PipelineServices
from hubwire.plugins.transformers.directory import Directory

MAX_DOWNSTREAMS = 1000


class EnrichTransformer:
    """Add what DataHub knows of the asset as `meta.entity`, and names for other URNs as `meta.names`."""

    needs_datahub = True
    rate = 50

    class Config(StrictModel):
        base_url: HttpUrl | None = Field(None, description="DataHub's web address, for the link.")
        downstream_owners: bool = Field(False, description="Also the owners of what reads from the asset.")

    def __init__(self, config: Config, services: PipelineServices) -> None:
        self._config = config
        self._services = services
        self._directory = Directory(services)
        self._downstreams: dict[str, list[str]] = {}

    def prefetch(self, events: list[Event]) -> None:
        """Assets are read anew for each batch, since its events say that they have changed."""
        self._downstreams = {}
        self._directory.forget_old()
        assets = {asset.urn for event in events if (asset := subject_of(event.body))}
        self._directory.load(assets, again=True)
        related = [urn for asset in assets for some in self._related(asset) for urn in some]
        self._directory.load([*related, *(urn for event in events for urn in _mentioned(event))])

    def transform(self, event: Event) -> Event:
        asset, directory = subject_of(event.body), self._directory
        if asset is None:
            return event
        owners, tags, domains = self._related(asset.urn)
        directory.load([*owners, *tags, *domains, *_mentioned(event)])
        entity = {
            "urn": asset.urn,
            "name": directory.name(asset.urn),
            "link": self._config.base_url and asset.link(self._config.base_url),
            "owners": list(map(self._person, owners)),
            "domain": next(({"urn": urn, "name": directory.name(urn)} for urn in domains), None),
            "tags": [{"urn": urn, "name": directory.name(urn)} for urn in tags],
        }
        if self._config.downstream_owners:
            entity["downstream_owners"] = list(map(self._person, self._owners_downstream(asset.urn)))
        names = {urn: directory.name(urn) for urn in _mentioned(event)}
        return event.replace(meta=event.meta | {"entity": entity, "names": names})

    def _related(self, urn: str) -> tuple[list[str], list[str], list[str]]:
        listed = self._directory.listed
        return (
            listed(urn, "ownership", "owners", "owner"),
            listed(urn, "globalTags", "tags", "tag"),
            listed(urn, "domains", "domains"),
        )

    def _person(self, urn: str) -> dict[str, Any]:
        return {"urn": urn, "name": self._directory.name(urn), "email": self._directory.email(urn)}

    def _owners_downstream(self, urn: str) -> list[str]:
        if urn not in self._downstreams:
            self._downstreams[urn] = self._services.datahub_client().lineage(urn, MAX_DOWNSTREAMS)
        self._directory.load(self._downstreams[urn])
        owners = list(
            dict.fromkeys(owner for one in self._downstreams[urn] for owner in self._related(one)[0])
        )
        self._directory.load(owners)
        return owners


def _mentioned(event: Event) -> list[str]:
    candidates = (stamp_of(event.body).get("actor"), event.body.get("modifier"))
    return [urn for urn in candidates if isinstance(urn, str) and urn.startswith("urn:li:")]
