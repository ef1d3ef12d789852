"""The calls that the `slack` action makes to Slack's Web API, or to an incoming webhook."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.http import Response
from hubwire.plugins.services import PluginServices

log = logging.getLogger("hubwire")

_MEMBER_CACHE_SECONDS = 600
_JSON = {"Content-Type": "application/json; charset=utf-8"}
_BAD_TOKEN = ("not_authed", "invalid_auth", "token_expired", "token_revoked", "account_inactive")
_RATE_LIMITED = ("ratelimited", "rate_limited")
_OUTAGE = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_TRANSIENT = frozenset(_BAD_TOKEN + _RATE_LIMITED + _OUTAGE)
"""A new token fixes the first kind, and the others pass with time."""


class SlackError(PermanentError):
    """Slack refused a call, for the reason in `code`."""

    code = ""


class SlackBot:
    def __init__(self, api_url: str, token: str, services: PluginServices) -> None:
        self._url = api_url.rstrip("/")
        self._authorization = {"Authorization": f"Bearer {token.strip()}"}
        self._services = services
        self._members = lru_cache(1024)(lambda email, _period: self._find_member(email))

    def call(self, method: str, body: Mapping[str, Any]) -> dict[str, Any]:
        url, headers = f"{self._url}/{method}", self._authorization | _JSON
        return _result(self._services.http.request("POST", url, json=body, headers=headers))

    def member_id(self, email: str) -> str | None:
        return self._members(email.lower(), self._services.now() // _MEMBER_CACHE_SECONDS)

    def _find_member(self, email: str) -> str | None:
        # This method does not take JSON.
        url = f"{self._url}/users.lookupByEmail?{urlencode({'email': email}, errors='replace')}"
        try:
            reply = _result(self._services.http.request("GET", url, headers=self._authorization))
        except SlackError as error:
            if error.code != "users_not_found":
                advice = "The bot needs the scopes users:read and users:read.email."
                log.warning("Slack refused to look up an email address: %s. %s", error.code, advice)
            return None
        return str(reply["user"]["id"])


def post_to_webhook(url: str, body: Mapping[str, Any], services: PluginServices) -> None:
    response = services.http.request("POST", url, json=body, headers=_JSON)
    if response.body.strip() != b"ok":
        _result(response)


def _result(response: Response) -> dict[str, Any]:
    # Slack answers 200 when it refuses a message; the verdict is in the body.
    try:
        reply = dict(response.json())
    except (ValueError, TypeError):
        raise TransientError("The answer is not Slack's. Is the address right?") from None
    if reply.get("ok") is True:
        return reply
    code = str(reply.get("error"))
    message = f"Slack refused the message: {code}."
    if code in _TRANSIENT:
        raise TransientError(message)
    error = SlackError(message)
    error.code = code
    raise error
