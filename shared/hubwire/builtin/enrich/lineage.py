"""What lies downstream of many assets, read one hop at a time for all of them."""

from collections.abc import Iterable

from hubwire.core.parallel import chunks
from hubwire.plugins.services import PluginServices

MAX_ASSETS = 200
"""How many downstream assets are listed for one event."""
_URNS_PER_SEARCH = 50
_TYPES = ("dataset", "chart", "dashboard", "dataJob", "mlModel", "mlModelGroup", "mlFeature", "mlPrimaryKey")
"""A job's runs have lineage too, but have no owners, and must not use up the limit."""


class DownstreamFinder:
    """Remembers each asset's direct downstreams, so make a new one for each batch."""

    def __init__(self, services: PluginServices, hops: int) -> None:
        self._services = services
        self._hops = hops
        self._direct: dict[str, list[str]] = {}

    def downstream(self, groups: Iterable[list[str]]) -> list[dict[str, int]]:
        """For each group of assets, the hops to each URN, nearest first.

        One that has more than MAX_ASSETS gives one more than that, to show that it was cut short.
        """
        walks = [dict.fromkeys(group, 0) for group in groups]
        limits = [len(walk) + MAX_ASSETS + 1 for walk in walks]
        for hop in range(self._hops):
            frontiers = [
                [urn for urn, hops in walk.items() if hops == hop] if len(walk) < limit else []
                for walk, limit in zip(walks, limits, strict=True)
            ]
            self._load(urn for frontier in frontiers for urn in frontier)
            for walk, limit, frontier in zip(walks, limits, frontiers, strict=True):
                for reader in (reader for urn in frontier for reader in self._direct.get(urn, ())):
                    if len(walk) < limit:
                        walk.setdefault(reader, hop + 1)
        return [{urn: hops for urn, hops in walk.items() if hops} for walk in walks]

    def _load(self, urns: Iterable[str]) -> None:
        prefixes = tuple(f"urn:li:{kind}:" for kind in _TYPES)
        missing = [urn for urn in dict.fromkeys(urns) if urn not in self._direct and urn.startswith(prefixes)]
        for chunk in chunks(missing, _URNS_PER_SEARCH):
            by_urn = self._services.datahub_client().downstreams(chunk, _TYPES, MAX_ASSETS + 1)
            self._direct |= {urn: sorted(readers) for urn, readers in by_urn.items()}
