"""The `webhook` action."""

import base64
import hmac
import time
from typing import Annotated, Any

from pydantic import Field, field_validator

from hubwire.core import jsonio
from hubwire.core.event import Event
from hubwire.core.redaction import origin_of
from hubwire.core.settings import TEMPLATED, Headers, HttpUrl, OneOrMore, StrictModel
from hubwire.plugins.services import PluginServices


class WebhookAction:
    """POST each envelope to an address, signed as Standard Webhooks describes."""

    rate = 50

    class Config(StrictModel):
        url: HttpUrl = Field(description="Where to POST. Redirects are not followed.")
        headers: Headers = Field({}, description="Sent with every request.")
        timeout: float = Field(10, gt=0, le=840, description="Seconds for one request.")
        secret: OneOrMore = Field([], description="A whsec_ signing key, or several while one is rotated.")

        body: Annotated[dict[str, Any] | list[Any] | None, TEMPLATED] = Field(
            None, description="JSON whose texts are templates."
        )

        @property
        def sends_envelope(self) -> bool:
            return self.body is None

        @field_validator("body")
        @classmethod
        def _are_templates(cls, body: Any) -> Any:
            # Jinja is imported only by a pipeline that has a template.
            from hubwire.builtin.messages.templates import check_json

            return check_json(body)

        @field_validator("secret")
        @classmethod
        def _are_keys(cls, secrets: list[str]) -> list[str]:
            for secret in secrets:
                _key(secret)
            return secrets

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._config = config
        self._keys = [_key(secret) for secret in config.secret]
        self._http = services.http
        self._names = None
        if config.body is not None:
            from hubwire.builtin.messages.names import NameLookup
            from hubwire.builtin.messages.templates import shows_names

            self._names = NameLookup(services) if shows_names(config.body) else None

    def prefetch(self, events: list[Event]) -> None:
        if self._names:
            self._names.prefetch(events)

    def act(self, event: Event) -> None:
        body = self._body(event)
        sent_at = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            **self._config.headers,
            "Idempotency-Key": event.id,
            "webhook-id": event.id,
            "webhook-timestamp": sent_at,
        }
        if self._keys:
            signed = f"{event.id}.{sent_at}.".encode() + body
            digests = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys)
            headers["webhook-signature"] = " ".join(f"v1,{digest}" for digest in digests)
        self._http.request("POST", self._config.url, body=body, headers=headers, timeout=self._config.timeout)

    def preview(self, event: Event) -> str:
        return f"POST {origin_of(self._config.url)} (webhook-id {event.id})\n{self._body(event).decode()}"

    def _body(self, event: Event) -> bytes:
        if self._config.body is None:
            return event.to_bytes()
        from hubwire.builtin.messages.templates import render_json

        named = self._names.add_names(event) if self._names else event
        return jsonio.dumps(render_json(self._config.body, named))


def _key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("should be whsec_ and a key in base64; `openssl rand -base64 32` makes one")
    return key
