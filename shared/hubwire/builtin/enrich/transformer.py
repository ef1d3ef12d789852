"""The `enrich` transformer."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from hubwire.builtin.enrich import details
from hubwire.builtin.enrich.cache import EntityCache, can_have_owners
from hubwire.builtin.enrich.lineage import MAX_ASSETS, DownstreamFinder
from hubwire.core.event import Event
from hubwire.core.labels import TAG, TERM, LabelKind
from hubwire.core.settings import HttpUrl, StrictModel
from hubwire.core.subjects import link_of
from hubwire.core.urns import asset_of
from hubwire.plugins.services import PluginServices

MAX_DOWNSTREAMS = 1000
ENRICHED = "enriched"
"""A key of `services.shared`. It holds this transformer, and so says that events already carry names."""
_DETAILS = ("description", "terms", "deprecation")
"""What a file gets if it uses `entity` as a whole."""
_DERIVED_FROM = {"deprecated": "deprecation", "age_days": "created", "downstream_truncated": "downstream"}
_DAY = 86_400_000


class LinkSettings(StrictModel):
    base_url: HttpUrl | None = Field(None, description="DataHub's web address, for the link.")


class Downstream(StrictModel):
    hops: int = Field(1, ge=1, le=10, description="How many steps of lineage to follow. A job is one step.")


class EnrichTransformer:
    """Add what DataHub knows of the asset as `meta.entity`, and names for other URNs as `meta.names`."""

    needs_datahub = True
    rate = 50

    class Config(LinkSettings):
        downstream_owners: bool = Field(False, description="Also the owners of what reads from the asset.")
        downstream: Downstream | None = Field(
            None, description=f"Also what lies downstream, with its owners: the nearest {MAX_ASSETS} assets."
        )
        column_entities: bool = Field(
            False,
            description="For `entity.columns`, also read the tags, terms and description on each column's "
            "own schemaField entity. It takes a request for each 100 columns.",
        )

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._base_url = config.base_url
        self._services = services
        self._cache = EntityCache(services)
        self._downstreams: dict[str, list[str]] = {}
        self._hops = config.downstream.hops if config.downstream else 1
        self._lineage = DownstreamFinder(services, self._hops)
        self._fields = {
            name
            for name in ("downstream", "downstream_owners", details.COLUMN_ENTITIES)
            if getattr(config, name)
        }
        """The optional fields that are read."""
        self._has_templates = False
        services.shared[ENRICHED] = self

    def provide(self, uses: Iterable[str], base_url: str | None = None) -> None:
        """Also read what these paths need, such as `entity.domain.owners`. Its own `base_url` wins."""
        self._base_url = self._base_url or base_url
        self._has_templates = True
        for path in uses:
            match path.split("."):
                case ["entity"]:
                    self._fields |= {*_DETAILS, "domain_owners"}
                case ["entity", "domain"] | ["entity", "domain", "owners", *_]:
                    self._fields.add("domain_owners")
                case ["entity", "deprecation", "days_left"]:
                    self._fields |= {"deprecation", "days_left"}
                case ["entity", field, *_]:
                    self._fields.add(_DERIVED_FROM.get(field, field))

    def prefetch(self, events: list[Event]) -> None:
        """Assets are read anew for each batch, since its events say that they have changed."""
        self._downstreams = {}
        self._lineage = DownstreamFinder(self._services, self._hops)
        self._cache.start_batch(events)
        self._load(events, refresh=True)

    def transform(self, event: Event) -> Event:
        cache, base_url = self._cache, self._base_url
        assets = cache.assets(event)
        if not assets:
            return event
        [downstream] = self._load([event], refresh=False)
        # An incident can have several assets. The first stands for it, but all their owners count.
        asset, urns = assets[0], [asset.urn for asset in assets]
        domains = self._domains(asset.urn)
        entity: dict[str, Any] = {
            "urn": asset.urn,
            "name": cache.name(asset.urn),
            "link": base_url and link_of(event.body, asset, base_url),
            "owners": self._owners(urns),
            "domain": next(map(self._named, domains), None),
            "tags": list(map(self._named, self._labels(asset.urn, TAG))),
        }
        if domains and "domain_owners" in self._fields:
            entity["domain"]["owners"] = self._owners(domains[:1])
        entity |= self._details(asset.urn)
        if "downstream" in self._fields:
            entity["downstream"] = [
                self._downstream_asset(*step) for step in list(downstream.items())[:MAX_ASSETS]
            ]
            entity["downstream_truncated"] = len(downstream) > MAX_ASSETS
        if "downstream_owners" in self._fields:
            readers = [reader for urn in urns for reader in self._readers(urn)]
            entity["downstream_owners"] = self._owners(readers)
        names = {urn: cache.name(urn) for urn in cache.mentioned(event)}
        return event.replace(meta=event.meta | {"entity": entity, "names": names})

    def _load(self, events: list[Event], *, refresh: bool) -> list[dict[str, int]]:
        """Read all that the events need, one level at a time. Gives what lies downstream of each."""
        cache = self._cache
        groups = [[asset.urn for asset in cache.assets(event)] for event in events]
        assets = dict.fromkeys(urn for group in groups for urn in group)
        cache.load(assets, refresh=refresh, details=frozenset(self._fields & details.HOMES.keys()))
        walks = self._lineage.downstream(groups) if "downstream" in self._fields else [{} for _ in groups]
        owned = [urn for walk in walks for urn in walk]
        if "domain_owners" in self._fields:
            owned += [domain for urn in assets for domain in self._domains(urn)]
        cache.load(owned)
        related = [label for urn in assets for label in (*self._labels(urn, TAG), *self._domains(urn))]
        related += [owner for urn in dict.fromkeys([*assets, *owned]) for owner in self._owner_urns(urn)]
        if "terms" in self._fields:
            related += [term for urn in assets for term in self._labels(urn, TERM)]
        if "columns" in self._fields:
            related += [label for urn in assets for label in details.column_labels(cache.aspects(urn))]
        cache.load([*related, *(urn for event in events for urn in cache.mentioned(event))])
        return walks

    def _details(self, urn: str) -> dict[str, Any]:
        fields, aspects = self._fields, self._cache.aspects(urn)
        added: dict[str, Any] = {}
        if "description" in fields:
            added["description"] = self._cache.description(urn)
        if "terms" in fields:
            added["terms"] = list(map(self._named, self._labels(urn, TERM)))
        if "deprecation" in fields:
            added["deprecation"] = self._deprecation(aspects.get("deprecation", {}))
            added["deprecated"] = added["deprecation"] is not None
        if "structured_properties" in fields:
            added["structured_properties"] = details.structured_properties(aspects)
        if "created" in fields:
            added["created"] = created = details.created(aspects)
            added["age_days"] = created and (self._services.now() * 1000 - created) / _DAY
        if "columns" in fields:
            added["columns"] = [
                column | {kind: list(map(self._named, column[kind])) for kind in ("tags", "terms")}
                for column in details.columns(aspects)
            ]
        return added

    def _deprecation(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        if not stored.get("deprecated"):
            return None
        ends = details.millis(stored.get("decommissionTime"))
        deprecation = {
            "note": stored.get("note"),
            "decommission_time": ends,
            "replacement": stored.get("replacement"),
        }
        if "days_left" in self._fields:
            deprecation["days_left"] = ends and (ends - self._services.now() * 1000) / _DAY
        return deprecation

    def _downstream_asset(self, urn: str, hops: int) -> dict[str, Any]:
        asset, base_url = asset_of(urn), self._base_url
        link = base_url and asset.link(base_url)
        return self._named(urn) | {
            "type": asset.type,
            "link": link,
            "hops": hops,
            "owners": self._owners([urn]),
        }

    def _named(self, urn: str) -> dict[str, Any]:
        return {"urn": urn, "name": self._cache.name(urn)}

    def _owner_urns(self, urn: str) -> list[str]:
        return self._cache.listed(urn, "ownership", "owners", "owner")

    def _labels(self, urn: str, kind: LabelKind) -> list[str]:
        return self._cache.listed(urn, kind.aspect, kind.field, kind.key)

    def _domains(self, urn: str) -> list[str]:
        return self._cache.listed(urn, "domains", "domains")

    def _owners(self, assets: list[str]) -> list[dict[str, Any]]:
        cache = self._cache
        cache.load(assets)
        owners = dict.fromkeys(owner for urn in assets for owner in self._owner_urns(urn))
        cache.load(owners)
        return list(map(self._recipient, owners))

    def _recipient(self, urn: str) -> dict[str, Any]:
        recipient = self._named(urn) | {"email": self._cache.contact(urn, "email")}
        slack = self._cache.contact(urn, "slack")
        # A template fails on a missing field. Other readers of `meta` get the field only with a value.
        return recipient | {"slack": slack} if slack or self._has_templates else recipient

    def _readers(self, urn: str) -> list[str]:
        """A dataset is DownstreamOf what it reads. A chart, a dashboard or a job Consumes it."""
        if urn not in self._downstreams:
            readers = self._services.datahub_client().lineage(urn, types=("DownstreamOf", "Consumes"))
            # Each run of a job has an edge too. Runs have no owners, and must not use up the limit.
            self._downstreams[urn] = list(filter(can_have_owners, dict.fromkeys(readers)))[:MAX_DOWNSTREAMS]
        return self._downstreams[urn]
