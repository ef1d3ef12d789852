"""The `pagerduty` action, for the Events API v2."""

from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from hubwire.builtin.messages.message import Message, cut, one_line, utf16_length
from hubwire.builtin.messages.notifier import MessageSettings, Notifier
from hubwire.builtin.messages.sentences import known_assets
from hubwire.builtin.messages.templates import Template, render
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.event import Event
from hubwire.core.names import suggest
from hubwire.core.settings import AnyCase, HttpUrl
from hubwire.plugins.services import PluginServices

_ADDRESSES = {"US": "https://events.pagerduty.com", "EU": "https://events.eu.pagerduty.com"}
_SEVERITIES = ("critical", "error", "warning", "info")
_SUMMARY_LIMIT, _SOURCE_LIMIT = 1024, 255
_TEXT_LIMIT, _LINK_LIMIT = 20_000, 4000
"""Together, and however they are encoded, these stay under the 512 KB that an event may have."""


class PagerDutyAction(Notifier):
    """Trigger an alert in PagerDuty. With `alert:`, also resolve it."""

    rate = 2
    """PagerDuty takes about 120 events a minute for each routing key."""
    tracks_alerts = True
    digests_policies = False

    class Config(MessageSettings):
        routing_key: str = Field(min_length=1, description="The key of an Events API v2 integration.")
        summary: Template = Field("{{ sentence }}", description="The page's title.")
        severity: Template = Field("error", description="critical, error, warning or info. A template.")
        region: Annotated[Literal["US", "EU"], AnyCase] = Field("US", description="The account's region.")
        api_url: HttpUrl | None = Field(None, description="Replaces the region's address, as for a proxy.")

        @field_validator("severity")
        @classmethod
        def _is_known(cls, severity: str) -> str:
            if "{" not in severity and severity.lower() not in _SEVERITIES:
                raise ValueError(f"is not a severity. {suggest(severity, _SEVERITIES)}")
            return severity

    _config: Config

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services, title=config.summary)
        self._url = (config.api_url or _ADDRESSES[config.region]).rstrip("/")

    def recipients(self, event: Event) -> tuple[str, ...]:
        """Each severity gets its own digest."""
        return (self._severity(event),)

    def act(self, event: Event) -> bool:
        if not _resolves(event):
            return super().act(event)
        # It is sent even if no trigger is known to have arrived: that reply may have been lost.
        self._enqueue("resolve", event)
        return True

    def preview(self, event: Event) -> str:
        target = f"at {self._url}, with the dedup key {self._dedup_key(event)}"
        if _resolves(event):
            return f"Resolve {target}"
        return f"Trigger ({self._severity(event)}) {target}\n{self._message(event).preview()}"

    def send(self, message: Message) -> None:
        assets = known_assets(message.event)
        payload = {
            "summary": cut(one_line(message.title), _SUMMARY_LIMIT, utf16_length),
            "source": cut(assets[0].urn, _SOURCE_LIMIT) if assets else "DataHub",
            "severity": self._severity(message.event),
            "custom_details": {
                "message": cut(message.text, _TEXT_LIMIT),
                "pipeline": self._services.pipeline,
            },
        }
        has_link = message.link and len(message.link) <= _LINK_LIMIT
        links = [{"href": message.link, "text": "Open in DataHub"}] if has_link else []
        self._enqueue("trigger", message.event, payload=payload, links=links, client="Hubwire")

    def _severity(self, event: Event) -> str:
        severity = render(self._config.severity, event).strip().lower()
        if severity not in _SEVERITIES:
            raise PermanentError(f"`severity` gave {cut(severity, 40)!r}. {suggest(severity, _SEVERITIES)}")
        return severity

    def _dedup_key(self, event: Event) -> str:
        """One key lasts from an alert's firing to its resolution, so a late retry cannot end a later page."""
        subject: list[Any] = [event.id]
        if alert := event.meta.get("alert"):
            item = event.meta.get("item")
            subject = [alert["id"], (item.get("urn") or item) if isinstance(item, dict) else item]
        identity = jsonio.dumps([self._services.pipeline, self._services.action, *subject])
        return f"hubwire-{sha256(identity).hexdigest()[:32]}"

    def _enqueue(self, action: str, event: Event, **content: Any) -> None:
        keys = {"routing_key": self._config.routing_key.strip(), "dedup_key": self._dedup_key(event)}
        body = keys | {"event_action": action} | content
        response = self._services.http.request("POST", f"{self._url}/v2/enqueue", json=body)
        if response.status != 202:
            raise TransientError("The answer was not PagerDuty's 202 Accepted. Is `api_url` right?")


def _resolves(event: Event) -> bool:
    return bool(event.meta.get("alert", {}).get("state") == "resolved")
