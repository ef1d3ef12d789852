from typing import Annotated, Any

from pydantic import Field

from hubwire.clients.http import basic_auth
from hubwire.model import jsonio
from hubwire.model.errors import TransientError
from hubwire.model.settings import HttpUrl
from hubwire.plugins.messages.message import Message, cut, one_line, utf16_length
from hubwire.plugins.messages.notifier import Notifier, Wording
from hubwire.plugins.messages.templates import Template
from hubwire.plugins.services import PipelineServices

_SUMMARY_LIMIT = 255
_TEXT_LIMIT, _LINK_LIMIT, _MAX_LINES = 20_000, 4000, 100
"""Jira allows the description 32,767 characters, markup included."""


class JiraAction(Notifier):
    """Open an issue in Jira Cloud."""

    rate = 2

    class Config(Wording):
        url: HttpUrl = Field(description="The site, such as https://example.atlassian.net.")
        username: str = Field(description="The account's email address.")
        api_token: str
        project: str = Field(description="The project's key.")
        issue_type: str = "Task"
        summary: Template = "{{ sentence }}"
        labels: list[Annotated[str, Field(pattern=r"^\S{1,255}$")]] = []
        fields: dict[str, Any] = Field({}, description="Other fields, as Jira's API takes them.")

    def __init__(self, config: Config, services: PipelineServices) -> None:
        super().__init__(config, config.summary, services)
        self._config = config

    def send(self, message: Message) -> None:
        config = self._config
        fields = config.fields | {
            "project": {"key": config.project},
            "issuetype": {"name": config.issue_type},
            "summary": cut(one_line(message.title), _SUMMARY_LIMIT, utf16_length),
            "description": _document(message),
            # If a reply is ever lost, this is how the second ticket can be found.
            "labels": [*config.labels, f"hubwire-{message.id}"],
        }
        headers = {
            "Authorization": basic_auth(f"{config.username}:{config.api_token.strip()}"),
            "Content-Type": "application/json",
        }
        url = f"{config.url.rstrip('/')}/rest/api/3/issue"
        if (
            self._services.http.request(
                "POST", url, body=jsonio.dumps({"fields": fields}), headers=headers
            ).status
            != 201
        ):
            raise TransientError("The answer was not Jira's 201 Created. Is `url` right?")


def _document(message: Message) -> dict[str, Any]:
    """Atlassian's document format, which allows neither an empty text nor a newline in one."""
    lines = [
        line
        for line in cut(message.text, _TEXT_LIMIT, lambda part: len(jsonio.dumps(part))).splitlines()
        if line.strip()
    ]
    lines[_MAX_LINES:] = [" ".join(lines[_MAX_LINES:])] if lines[_MAX_LINES:] else []
    texts: list[dict[str, Any]] = [{"type": "text", "text": line} for line in lines]
    if message.link and len(message.link) <= _LINK_LIMIT:
        texts.append(
            {
                "type": "text",
                "text": "Open in DataHub",
                "marks": [{"type": "link", "attrs": {"href": message.link}}],
            }
        )
    return {
        "type": "doc",
        "version": 1,
        "content": [{"type": "paragraph", "content": [text]} for text in texts],
    }
