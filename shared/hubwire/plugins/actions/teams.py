from typing import Any

from pydantic import Field

from hubwire.model import jsonio
from hubwire.model.settings import HttpUrl
from hubwire.plugins.messages.message import Message, cut
from hubwire.plugins.messages.notifier import Notifier, Wording
from hubwire.plugins.services import PipelineServices

_TEXT_BYTES, _LINK_BYTES = 20_000, 4000
"""Teams takes 28 KB for the whole card."""


class TeamsAction(Notifier):
    """Post an Adaptive Card to a Teams workflow. A flow that accepts it may yet fail, unseen."""

    rate = 4

    class Config(Wording):
        webhook_url: HttpUrl = Field(description="The address of a Workflows trigger.")
        suppress_system_activity: bool = True

    def __init__(self, config: Config, services: PipelineServices) -> None:
        super().__init__(config, "", services)
        self._url = config.webhook_url

    def send(self, message: Message) -> None:
        text = cut(message.text, _TEXT_BYTES, lambda part: len(jsonio.dumps(part)))
        # A TextBlock would read the text as Markdown, and a TextRun does not.
        body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}]
        card: dict[str, Any] = {"type": "AdaptiveCard", "version": "1.4", "body": body}
        if message.link and len(message.link) <= _LINK_BYTES:
            card["actions"] = [{"type": "Action.OpenUrl", "title": "Open in DataHub", "url": message.link}]
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        content = jsonio.dumps({"type": "message", "attachments": [attachment]})
        self._services.http.request(
            "POST", self._url, body=content, headers={"Content-Type": "application/json"}
        )
