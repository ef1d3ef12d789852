"""The `teams` action."""

import re
from urllib.parse import urlsplit

from pydantic import Field

from hubwire.builtin.messages.message import Message
from hubwire.builtin.messages.notifier import MessageSettings, Notifier
from hubwire.config.document import KeyPath
from hubwire.config.file import ConfigFile
from hubwire.config.reader import SettingsReader
from hubwire.core.errors import Problem
from hubwire.core.settings import HttpUrl
from hubwire.integrations.teams.card import teams_card

_CONNECTOR_HOST = re.compile(r"(.+\.webhook|outlook)\.office(365)?\.(com|us)")


class TeamsAction(Notifier):
    """Post an Adaptive Card to a Teams workflow. A flow that accepts it may yet fail, unseen."""

    rate = 24 / 300
    """The flow bot posts 25 cards in 300 seconds. More fail unseen, after the trigger has answered."""

    class Config(MessageSettings):
        webhook_url: HttpUrl = Field(description="The address of a Workflows trigger.")
        suppress_system_activity: bool = True

    _config: Config

    @classmethod
    def check_file(cls, file: ConfigFile, reader: SettingsReader, at: KeyPath) -> list[Problem]:
        config = reader.check(at, cls.Config)
        if not (config and _CONNECTOR_HOST.fullmatch(urlsplit(config.webhook_url).hostname or "")):
            return []
        message = (
            "is the address of an Office 365 connector, and Microsoft retired those in May 2026. "
            "Create a webhook in Teams' Workflows app, and use its address."
        )
        return [file.document.problem((*at, "webhook_url"), message)]

    def send(self, message: Message) -> None:
        attachment = {
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": teams_card(message),
        }
        content = {"type": "message", "attachments": [attachment]}
        self._services.http.request("POST", self._config.webhook_url, json=content)
