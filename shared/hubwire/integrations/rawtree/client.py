"""RawTree's HTTP API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from hubwire.clients.http import HttpClient, path_segment
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError


@dataclass(frozen=True)
class TableDescription:
    rows: int | None
    size: int | None
    columns: list[tuple[str, str]]
    """Each column's name and type."""


class RawTreeClient:
    def __init__(self, http: HttpClient, base_url: str, api_key: str, timeout: float) -> None:
        self._base = base_url
        self._headers = {"Authorization": f"Bearer {api_key.strip()}", "Content-Type": "application/json"}
        self._timeout = timeout
        self._http = http

    def clusters(self) -> dict[str, bool]:
        """Map each cluster's name to whether it is ready."""
        with self._reply("/v1/clusters") as reply:
            return {cluster["name"]: bool(cluster["status"]["ready"]) for cluster in reply["clusters"]}

    def databases(self) -> list[str]:
        with self._reply("/v1/databases") as reply:
            return sorted(str(database["name"]) for database in reply["databases"])

    def tables(self, database: str) -> list[str]:
        with self._reply("/v1/tables", database) as reply:
            return sorted(str(table["name"]) for table in reply["tables"])

    def describe(self, database: str, table: str) -> TableDescription:
        with self._reply(f"/v1/tables/{path_segment(table)}", database) as reply:
            # Older servers give the table without its wrapper.
            described = reply.get("table", reply)
            columns = [(str(column["name"]), str(column["type"])) for column in described["columns"]]
            return TableDescription(
                _count(described.get("total_rows")), _count(described.get("total_bytes")), columns
            )

    def query(self, database: str, sql: str) -> list[dict[str, Any]]:
        with self._reply("/v1/query", database, {"sql": sql}) as reply:
            return [dict(row) for row in reply["data"]]

    @contextmanager
    def _reply(self, path: str, database: str | None = None, body: Any = None) -> Iterator[Any]:
        """The reply's JSON. If the block cannot read it, the error says that it is not RawTree's."""
        # Without a database, RawTree silently takes the key's default one.
        url = self._base + path + ("" if database is None else f"?{urlencode({'database': database})}")
        method = "POST" if body else "GET"
        reply = self._http.request(method, url, json=body, headers=self._headers, timeout=self._timeout)
        try:
            # A sampled column may hold bytes that are not UTF-8.
            yield jsonio.loads(reply.body.decode(errors="replace"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise PermanentError(
                f"The reply to {path} is not what RawTree's API gives. Is base_url right?",
                setting="source.url",
            ) from None


def _count(value: Any) -> int | None:
    """ClickHouse may write a 64-bit number as text."""
    return int(value) if str(value).isdecimal() else None
