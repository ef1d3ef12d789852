"""Which of DataHub's tags and terms an action propagates."""

from typing import Any

from hubwire.clients.datahub import DataHubClient
from hubwire.core.settings import StrictModel
from hubwire.core.urns import asset_of

_MAX_DEPTH = 20
_TAG_URN = "urn:li:tag:"


class Tags(StrictModel):
    enabled: bool = True
    tag_prefixes: list[str] = []

    def selects(self, urn: str) -> bool:
        prefixes = tuple(_TAG_URN + text.removeprefix(_TAG_URN) for text in self.tag_prefixes or [""])
        return self.enabled and urn.startswith(prefixes)


class Terms(StrictModel):
    """Each entry is a URN or a name."""

    enabled: bool = True
    target_terms: list[str] = []
    term_groups: list[str] = []

    def selects(self, datahub: DataHubClient, urn: str) -> bool:
        if not self.enabled:
            return False
        if not (self.target_terms or self.term_groups):
            return True
        term, *groups = with_ancestors(datahub, urn)
        inherited = _aspect(datahub, urn, "glossaryRelatedTerms").get("isRelatedTerms", [])
        terms = [
            term,
            *((other, _aspect(datahub, other, "glossaryTermInfo").get("name")) for other in inherited),
        ]
        return any(
            {other, asset_of(other).name, name}.intersection(wanted)
            for entries, wanted in ((terms, self.target_terms), (groups, self.term_groups))
            for other, name in entries
        )


def with_ancestors(datahub: DataHubClient, urn: str) -> list[tuple[str, str | None]]:
    """The term and the groups above it, each with its name."""
    chain: list[tuple[str, str | None]] = []
    current: str | None = urn
    while current and len(chain) < _MAX_DEPTH:
        info = _aspect(datahub, current, "glossaryNodeInfo" if chain else "glossaryTermInfo")
        chain.append((current, info.get("name")))
        current = info.get("parentNode")
    return chain


def _aspect(datahub: DataHubClient, urn: str, name: str) -> dict[str, Any]:
    stored = datahub.read({urn: [name]}).get((urn, name))
    return stored.value if stored else {}
