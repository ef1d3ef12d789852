"""A narrow DataHub client. The SDK takes 0.6 s to import and can retry for eight minutes."""

from collections.abc import Mapping
from typing import Any

from hubwire.clients.http import HttpClient, Tls
from hubwire.config.models import DataHubSettings
from hubwire.model import jsonio
from hubwire.model.errors import PermanentError, TransientError


class DataHubClient:
    def __init__(self, settings: DataHubSettings, tls: Tls) -> None:
        server = settings.server.rstrip("/")
        self._server = server if "://" in server else f"http://{server}"
        self._timeout = settings.timeout_sec
        self._http = HttpClient(tls)
        token = {"Authorization": f"Bearer {settings.token.strip()}"} if settings.token else {}
        self._headers = {"Content-Type": "application/json", **token, **settings.extra_headers}

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> dict[str, Any]:
        response = self._http.request(
            "POST",
            f"{self._server}/api/graphql",
            body=jsonio.dumps({"query": query, "variables": dict(variables or {})}),
            headers=self._headers,
            timeout=self._timeout,
        )
        try:
            reply = dict(response.json())
        except (ValueError, TypeError):
            raise TransientError("DataHub's reply is not JSON. Is datahub.server the GMS address?") from None
        # GraphQL answers 200 whatever happened; the verdict is in the body.
        if errors := reply.get("errors"):
            message = "DataHub refused the query: " + "; ".join(str(error.get("message")) for error in errors)
            codes = [(error.get("extensions") or {}).get("code") for error in errors]
            if any(code in (401, 403, 429, 500, 503) for code in codes):
                raise TransientError(message)
            raise PermanentError(message)
        return dict(reply.get("data") or {})
