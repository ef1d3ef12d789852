"""The calls that the `jira` action makes to Jira Cloud's REST API, version 3."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from hubwire.clients.http import basic_auth, path_segment
from hubwire.core import jsonio
from hubwire.core.errors import HubwireError, PermanentError, TransientError
from hubwire.plugins.services import PluginServices

_ACCOUNT_CACHE_SECONDS = 600
_USUAL_DONE_STATUSES = ("done", "resolved", "closed")


class JiraClient:
    def __init__(self, url: str, username: str, api_token: str, services: PluginServices) -> None:
        self._url = f"{url.rstrip('/')}/rest/api/3"
        self._headers = {
            "Authorization": basic_auth(f"{username}:{api_token.strip()}"),
            "Content-Type": "application/json",
        }
        self._services = services
        self._accounts = lru_cache(1024)(lambda email, project, _period: self._find_account(email, project))

    def create(self, fields: Mapping[str, Any]) -> str:
        """Open an issue, and return its key."""
        return str(self._request("POST", "issue", {"fields": fields}, 201)["key"])

    def comment(self, key: str, document: Mapping[str, Any]) -> None:
        self._request("POST", f"issue/{path_segment(key)}/comment", {"body": document}, 201)

    def is_open(self, key: str) -> bool:
        """False for an issue that is done or deleted."""
        try:
            issue = self._get(f"issue/{path_segment(key)}", fields="status")
        except PermanentError as error:
            if error.http_status != 404:
                raise
            self._check_token()
            return False
        return not _is_done(issue["fields"]["status"])

    def with_label(self, label: str) -> list[str]:
        """The keys of the issues with a label, oldest first. An issue can take minutes to appear here."""
        query = f"labels = {jsonio.dumps(label).decode()} ORDER BY created ASC"
        issues = self._get("search/jql", jql=query, fields="key")["issues"]
        if not issues:
            self._check_token()
        return [issue["key"] for issue in issues]

    def closing_transition(self, key: str, name: str | None) -> str:
        """The id of the transition with that name, or without a name of one that leads to a done status."""
        offered = self._get(f"issue/{path_segment(key)}/transitions")["transitions"]
        if name:
            matches = [step for step in offered if step["name"].casefold() == name.casefold()]
        else:
            matches = [step for step in offered if _is_done(step["to"])]
            # "Won't Do" and "Duplicate" are done statuses too.
            matches.sort(key=lambda step: step["to"]["name"].casefold() not in _USUAL_DONE_STATUSES)
        if matches:
            return str(matches[0]["id"])
        wanted = f"named {name}" if name else "to a done status"
        names = ", ".join(step["name"] for step in offered)
        advice = f"Set `close_transition` to one of: {names}."
        if not offered:
            advice = "Give the account the Transition Issues permission."
        raise PermanentError(f"{key} cannot be closed: it has no transition {wanted}. {advice}")

    def transition(self, key: str, transition_id: str, fields: Mapping[str, Any]) -> None:
        body = {"transition": {"id": transition_id}} | ({"fields": fields} if fields else {})
        try:
            self._request("POST", f"issue/{path_segment(key)}/transitions", body, 204)
        except PermanentError as error:
            if error.http_status == 409:
                raise TransientError(f"Someone else was changing {key} at the same time. {error}") from error
            raise

    def account_id(self, email: str, project: str) -> str | None:
        """The account with that address, if it can be assigned the project's issues."""
        return self._accounts(email.casefold(), project, self._services.now() // _ACCOUNT_CACHE_SECONDS)

    def _find_account(self, email: str, project: str) -> str | None:
        try:
            users = self._get("user/assignable/search", query=email, project=project)
        except HubwireError as error:
            # The account may not look for users, or there is no such project.
            if error.http_status in (400, 403, 404):
                return None
            raise
        # The query matches the start of an address, and a user's privacy settings can hide the address.
        matches = [user for user in users if (user.get("emailAddress") or "").casefold() == email]
        matches = matches or [user for user in users if not user.get("emailAddress")]
        return matches[0]["accountId"] if len(matches) == 1 else None

    def _check_token(self) -> None:
        """Jira takes an expired token for an anonymous user, who sees no issues. This call refuses it."""
        self._get("myself")

    def _get(self, path: str, **query: str) -> Any:
        return self._request("GET", f"{path}?{urlencode(query, errors='replace')}".rstrip("?"), None, 200)

    def _request(self, method: str, path: str, body: Mapping[str, Any] | None, status: int) -> Any:
        url = f"{self._url}/{path}"
        response = self._services.http.request(method, url, json=body, headers=self._headers)
        if response.status != status:
            raise TransientError(f"The answer was not Jira's {status}. Is `url` right?")
        try:
            return None if status == 204 else response.json()
        except ValueError:
            raise TransientError("The answer was not Jira's JSON. Is `url` right?") from None


def refused_fields(error: PermanentError) -> set[str]:
    """Jira's 400 has a message for each field that it refuses, in the account's language."""
    try:
        return set(jsonio.loads(error.http_body)["errors"])
    except (ValueError, KeyError, TypeError):
        return set()


def _is_done(status: Mapping[str, Any]) -> bool:
    return bool(status["statusCategory"]["key"] == "done")
