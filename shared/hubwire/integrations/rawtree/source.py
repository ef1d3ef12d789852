"""The `rawtree` sync source."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from hubwire.core.aspects import Proposal
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.names import suggest
from hubwire.core.parallel import in_order
from hubwire.core.sync_run import NotReadyError, SyncError
from hubwire.integrations.rawtree.api import RawTree
from hubwire.integrations.rawtree.aspects import Aspects
from hubwire.integrations.rawtree.client import RawTreeClient
from hubwire.integrations.rawtree.sampling import OverBudgetError, as_budget_error, take_sample
from hubwire.integrations.rawtree.settings import PLATFORM, RawTreeSettings
from hubwire.integrations.tables import ListedTable, Outage, require_within_limit
from hubwire.plugins.services import PluginServices
from hubwire.stores.disk_set import DiskSet

log = logging.getLogger("hubwire")

T = TypeVar("T")


class RawTreeSource:
    """Publish a RawTree cluster's databases, tables, columns and statistics."""

    Config = RawTreeSettings
    ApiSettings = RawTree
    writers = 4

    def __init__(self, config: RawTreeSettings, services: PluginServices) -> None:
        self._settings = config
        self._run = services.run
        self._client = RawTreeClient(services.http, config.base_url, config.api_key, config.timeout_seconds)
        self._aspects = Aspects(config)
        self.databases: list[str] = []
        """Every database that the API key can see. `test_connection` fills it in."""
        self._existing = DiskSet()
        self._outage = Outage("RawTree")

    def test_connection(self) -> list[str]:
        """Check the cluster and the databases, and return the selected databases."""
        self._wait_for_cluster()
        self.databases = self._call(self._client.databases)
        for name in self._settings.databases or []:
            if name not in self.databases:
                hint = suggest(name, self.databases)
                self._run.problem(f"RawTree has no database {name}. {hint}", "source.databases")
        return list(filter(self._settings.selects_database, self.databases))

    def preview(self) -> list[ListedTable]:
        """The tables of the selected databases. It reads names only."""
        databases = self.test_connection()
        listings = in_order(self._tables, databases, self._settings.concurrency)
        return [
            ListedTable(database, table, self._settings.selects(database, table))
            for database, tables in zip(databases, listings, strict=True)
            for table in tables
        ]

    def columns(self, database: str, table: str) -> list[tuple[str, str]]:
        """The name and type of each column of a selected table."""
        if not (self._settings.selects_database(database) and self._settings.selects(database, table)):
            raise SyncError(f"{database}.{table} is not selected.")
        self._wait_for_cluster()
        return self._call(self._client.describe, database, table).columns

    def read(self) -> Iterator[list[Proposal]]:
        listed = self.preview()
        self._existing.update([PLATFORM, *map(self._aspects.container_urn, self.databases)])
        self._existing.update(map(self._urn, listed))
        included = [table for table in listed if table.included]
        require_within_limit(self._run, len(included))
        yield self._aspects.platform()
        yield from map(self._aspects.database, filter(self._settings.selects_database, self.databases))
        yield from in_order(self._table, self._without_collisions(included), self._settings.concurrency)

    def gone(self, urns: list[str]) -> list[str]:
        # A database that is no longer selected was not listed, which says nothing of its tables.
        unlisted = [name for name in self.databases if not self._settings.selects_database(name)]
        unknown = tuple(map(self._aspects.dataset_prefix, unlisted))
        return [urn for urn in urns if urn not in self._existing and not urn.startswith(unknown)]

    def removal_cap(self) -> float | None:
        removal = self._settings.stateful_ingestion
        return removal.fail_safe_threshold if removal.enabled and removal.remove_stale_metadata else None

    def _call(self, request: Callable[..., T], *arguments: str) -> T:
        return self._run.call("RawTree", partial(request, *arguments), "`api_key`")

    def _wait_for_cluster(self) -> None:
        """Any other call might wake a paused cluster, at its owner's cost."""
        clusters = self._call(self._clusters)
        if name := self._settings.cluster:
            if name not in clusters:
                message = f"RawTree shows this key no cluster {name}. {suggest(name, clusters)}"
                raise SyncError(message, setting="source.cluster")
            clusters = {name: clusters[name]}
        if clusters and not any(clusters.values()):
            message = "The RawTree cluster is not ready. The sync waits for it, and does not wake it."
            raise NotReadyError(message, setting="source.cluster")
        if not all(clusters.values()):
            message = f"One of the clusters {', '.join(clusters)} is paused. Set `cluster` to this key's own."
            raise SyncError(message, setting="source.cluster")

    def _clusters(self) -> dict[str, bool]:
        try:
            return self._client.clusters()
        except (TransientError, PermanentError) as error:
            if error.http_status not in (403, 404):
                raise
            log.warning(
                "RawTree does not say whether the cluster is paused, so the sync goes ahead. %s", error
            )
            return {}

    def _tables(self, database: str) -> list[str]:
        return self._call(self._client.tables, database)

    def _urn(self, listed: ListedTable) -> str:
        return self._aspects.dataset_urn(listed.database, listed.table)

    def _without_collisions(self, tables: list[ListedTable]) -> list[ListedTable]:
        """Database `a.b` with table `c` and database `a` with table `b.c` would overwrite each other."""
        claims = Counter(map(self._urn, tables))
        for urn in (urn for urn, count in claims.items() if count > 1):
            names = " and ".join(
                f"{table.table!r} in {table.database!r}" for table in tables if self._urn(table) == urn
            )
            self._run.problem(f"The tables {names} would share {urn}. Rename one, or deselect its database.")
        return [table for table in tables if claims[self._urn(table)] == 1]

    def _table(self, listed: ListedTable) -> list[Proposal]:
        try:
            proposals = self._describe(listed)
        except OverBudgetError as error:
            self._run.problem(f"{listed}: {error}")
            return []
        except (TransientError, PermanentError) as error:
            # RawTree answers 400 or 404 for a missing table, and 400 for much else.
            if error.http_status in (400, 404) and listed.table not in self._tables(listed.database):
                self._run.count("vanished")
                return []
            self._run.problem(f"{listed} cannot be read: {error}")
            self._outage.note(error)
            return []
        self._outage.note(None)
        return proposals

    def _describe(self, listed: ListedTable) -> list[Proposal]:
        database, name, run = listed.database, listed.table, self._run
        table = self._call(self._client.describe, database, name)
        if not run.admits(str(listed), len(table.columns)):
            return []
        query = partial(self._call, self._query, database)
        sample = take_sample(query, self._settings.samples, database, name, table)
        run.count_table(self._urn(listed), len(table.columns))
        return self._aspects.table(database, name, table, sample, run.now())

    def _query(self, database: str, sql: str) -> list[dict[str, Any]]:
        try:
            return self._client.query(database, sql)
        except (TransientError, PermanentError) as error:
            raise as_budget_error(error, self._settings.samples) or error from None
