"""The interface of an HTTP client. The client itself is in clients/http.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from hubwire.core import jsonio


@dataclass(frozen=True, slots=True)
class Response:
    """A server's whole answer."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        return jsonio.loads(self.body)


class Http(Protocol):
    def request(
        self,
        method: str,
        url: str,
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10,
    ) -> Response:
        """Return a 2xx response, or raise TransientError or PermanentError. Follows no redirect."""
