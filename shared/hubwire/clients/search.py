"""Lists the entities in a scope, a page at a time. Scans, backfills and mirrors all search this way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hubwire.clients import datahub_versions as versions
from hubwire.clients.datahub import DataHubClient, graphql_type
from hubwire.core.errors import TransientError

_SCROLL = """query scroll(
  $types: [EntityType!], $query: String!, $scrollId: String, $batchSize: Int!, $orFilters: [AndFilterInput!]
) {
  scrollAcrossEntities(input: {
    query: $query, types: $types, scrollId: $scrollId, count: $batchSize, orFilters: $orFilters,
    searchFlags: {skipHighlighting: true, skipAggregates: true, skipCache: true}%s
  }) { nextScrollId total searchResults { entity { urn } } }
}"""
_BY_URN = ', sortInput: {sortCriteria: [{field: "urn", sortOrder: ASCENDING}]}'
"""The default order is by score, which an edit changes, so an entity could move to a page already read."""
_CONDITIONS = {"domains": {"condition": "DESCENDANTS_INCL"}}
"""The default condition, EQUAL, leaves out subdomains."""


class Scope(NamedTuple):
    types: Sequence[str]
    filters: Mapping[str, Sequence[str]] = {}
    """By field of the search index. An entity needs one of the values of each."""
    query: str = "*"


class SearchPage(NamedTuple):
    urns: list[str]
    after: str | None
    """Where the next page begins. Only None ends the search: DataHub drops stale entries from a page."""
    total: int | None


def search(datahub: DataHubClient, scope: Scope, size: int, after: str | None = None) -> SearchPage:
    """Soft-deleted entities are left out."""
    rules = [
        {"field": field, "values": list(values), **_CONDITIONS.get(field, {})}
        for field, values in scope.filters.items()
    ]
    variables = {
        "types": list(map(graphql_type, scope.types)),
        "query": scope.query,
        "scrollId": after,
        "batchSize": size,
        "orFilters": [{"and": rules}] if rules else None,
    }
    query = _SCROLL % ("" if datahub.is_before(versions.SORTED_SCROLL) else _BY_URN)
    page = datahub.answer(query, variables, "scrollAcrossEntities")
    following = page.get("nextScrollId")
    urns = [result["entity"]["urn"] for result in page["searchResults"]]
    if following is not None and following == after:
        if urns:
            raise TransientError("DataHub's search gave the same page again.")
        following = None
    return SearchPage(urns, following, page.get("total"))
