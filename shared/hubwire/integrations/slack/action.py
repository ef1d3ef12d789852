"""The `slack` action."""

import logging
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeGuard

from pydantic import Field, model_validator

from hubwire.builtin.messages.message import Message
from hubwire.builtin.messages.notifier import MessageSettings, Notifier
from hubwire.builtin.messages.templates import Template, render
from hubwire.core.event import Event
from hubwire.core.settings import HttpUrl
from hubwire.integrations.slack.blocks import slack_payload
from hubwire.integrations.slack.client import SlackBot, SlackError, post_to_webhook
from hubwire.plugins.services import PluginServices

log = logging.getLogger("hubwire")

_MEMBER_ID = re.compile(r"@?([UW](?=[A-Z]*\d)[A-Z\d]{8,})")
_CHANNEL_ID = re.compile(r"(?:https://[\w.-]+/archives/)?([CGD](?=[A-Z]*\d)[A-Z\d]{8,})/?")
_CHANNEL_NAME = re.compile(r"#?([\w.-]{1,80})")
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")
_WORKSPACE_RATE = 5
"""Slack takes several hundred messages a minute, over all channels."""
_UNREACHABLE = frozenset(
    {
        *("channel_not_found", "not_in_channel", "is_archived", "user_not_found", "user_disabled"),
        *("cannot_dm_bot", "messages_tab_disabled", "no_permission", "team_access_not_granted"),
        *("restricted_action", "restricted_action_read_only_channel"),
        "restricted_action_thread_only_channel",
    }
)
"""The refusals that concern the channel and not the message."""
_GONE = ("message_not_found", "channel_not_found", "is_inactive")


class SlackAction(Notifier):
    """Post to a Slack channel or to a person, as a bot or through an incoming webhook."""

    rate = 1
    """For each channel."""
    tracks_alerts = True
    ignored_settings: ClassVar = {"signing_secret": "Hubwire only sends to Slack"}

    class Config(MessageSettings):
        bot_token: str | None = None
        channel: Template = Field("", description="A channel, a member id or an email address. A template.")
        default_channel: str | None = Field(
            None, description="The bot's channel, if `channel` is empty or cannot be found."
        )
        webhook_url: HttpUrl | None = Field(None, description="An incoming webhook, in place of a bot.")
        api_url: HttpUrl = Field("https://slack.com/api", description="Slack's Web API, which the bot calls.")
        signing_secret: str | None = Field(None, description="The daemon's; sending does not need it.")
        suppress_system_activity: bool = True

        @model_validator(mode="after")
        def _bot_or_webhook(self) -> Self:
            lacks_channel = self.bot_token and not self.default_channel
            if bool(self.webhook_url) == bool(self.bot_token) or lacks_channel:
                raise ValueError("set bot_token and default_channel, or else webhook_url")
            if self.webhook_url and self.channel:
                raise ValueError("`channel` needs a bot, because an incoming webhook's channel is fixed")
            return self

    _config: Config

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services)
        self._bot = SlackBot(config.api_url, config.bot_token or "", services)
        if config.channel and self.rate_limit:
            self.rate_limit = _WORKSPACE_RATE

    def recipients(self, event: Event) -> tuple[str, ...]:
        """A channel, a member id or an email address. Anything else is text that Slack will not find."""
        text, item = render(self._config.channel, event).strip(), event.meta.get("item")
        if match := _MEMBER_ID.fullmatch(text) or _CHANNEL_ID.fullmatch(text):
            return (match[1],)
        if not text or _EMAIL.fullmatch(text):
            return (text,) if text else ()
        if _is_user(item) and text == (item.get("slack") or "").strip():
            # A user's profile may hold a handle, which Slack cannot look up and a channel may share.
            return (item.get("email") or f"@{text.lstrip('@#')}",)
        name = _CHANNEL_NAME.fullmatch(text)
        return (f"#{name[1].lower()}" if name else text,)

    def preview(self, event: Event) -> str:
        channel = ", or else ".join([*self.recipients(event), self._config.default_channel or ""])
        alert = event.meta.get("alert", {})
        if self._config.webhook_url:
            channel = "the incoming webhook's own"
        elif alert.get("reminder") or alert.get("state") == "resolved":
            channel = "that of the alert's message, which is updated and gets a reply"
        return f"Channel: {channel}\n{self._message(event).preview()}"

    def send(self, message: Message) -> None:
        if self._config.webhook_url:
            post_to_webhook(self._config.webhook_url, self._payload(message), self._services)
        elif alert := message.event.meta.get("alert"):
            self._send_alert(message, alert)
        else:
            self._post_new(self._payload(message), *message.recipients)

    def _send_alert(self, message: Message, alert: Mapping[str, Any]) -> None:
        """The handle has what `_post` returned for the alert's message, and the `state` that it shows."""
        handle = self._services.alert_handle(message.event)
        if not handle:
            handle = self._post_new(self._payload(message), *message.recipients)
        elif handle["state"] == "firing" and (alert["state"] == "resolved" or alert["reminder"]):
            handle = self._follow_up(self._payload(message), handle)
        else:
            return
        self._services.keep_alert_handle(message.event, handle | {"state": alert["state"]})

    def _follow_up(self, payload: dict[str, Any], handle: dict[str, str]) -> dict[str, str]:
        """Update a message and reply to it. Return the handle of the message to update next time."""
        reply = payload | {"thread_ts": handle["ts"]}
        try:
            content = {"text": payload["text"], "blocks": payload["blocks"]}
            self._bot.call("chat.update", content | {"channel": handle["channel"], "ts": handle["ts"]})
        except SlackError as error:
            if error.code in _GONE:
                log.warning("The alert's Slack message is gone (%s). A new one is posted.", error.code)
                return self._post_new(payload, handle["recipient"])
            log.warning("The alert's Slack message cannot be updated (%s). It gets a reply.", error.code)
            reply["reply_broadcast"] = True
        try:
            self._post(reply, handle["recipient"], handle["channel"])
        except SlackError as error:
            log.warning("The alert's Slack thread takes no reply (%s). A new message is posted.", error.code)
            self._post_new(payload, handle["recipient"])
        return handle

    def _post_new(self, payload: dict[str, Any], recipient: str = "") -> dict[str, str]:
        """Post to the recipient, or else to the default channel."""
        default, reason = self._config.default_channel or "", "not found"
        if recipient != default:
            if channel := self._address_of(recipient):
                try:
                    return self._post(payload, channel)
                except SlackError as error:
                    if error.code not in _UNREACHABLE:
                        raise
                    reason = error.code
            if recipient:
                log.warning("The message for %r goes to default_channel: %s.", recipient[:320], reason)
            elif self._config.channel:
                log.warning("`channel` gave no recipient, so the message goes to default_channel.")
        return self._post(payload, default)

    def _address_of(self, recipient: str) -> str | None:
        if _EMAIL.fullmatch(recipient):
            return self._bot.member_id(recipient)
        is_address = any(form.fullmatch(recipient) for form in (_MEMBER_ID, _CHANNEL_ID, _CHANNEL_NAME))
        return recipient if is_address else None

    def _post(self, payload: dict[str, Any], recipient: str, channel_id: str = "") -> dict[str, str]:
        # With one channel, the pipeline keeps the rate.
        if self._config.channel:
            self._wait_for_turn(recipient)
        reply = self._bot.call("chat.postMessage", payload | {"channel": channel_id or recipient})
        return {"recipient": recipient, "channel": reply.get("channel", ""), "ts": reply.get("ts", "")}

    def _payload(self, message: Message) -> dict[str, Any]:
        return slack_payload(message, self._member_id)

    def _member_id(self, person: Mapping[str, Any]) -> str | None:
        """For a mention. Without an id, the message shows the person's name."""
        if match := _MEMBER_ID.fullmatch((person.get("slack") or "").strip()):
            return match[1]
        email = person.get("email") or ""
        return self._bot.member_id(email) if self._config.bot_token and _EMAIL.fullmatch(email) else None


def _is_user(item: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(item, dict) and str(item.get("urn")).startswith("urn:li:corpuser:")
