"""The base class of the actions that send messages to people: templates, digests and the rate limit."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from hubwire.builtin.enrich.transformer import LinkSettings
from hubwire.builtin.messages.defaults import alert_prefix, cap_note, default_body
from hubwire.builtin.messages.digest import digest_of, policy_digest, policy_line
from hubwire.builtin.messages.message import Message
from hubwire.builtin.messages.names import NameLookup
from hubwire.builtin.messages.rich import RichText, TextLine, TextSpan, line_of, merged, plain_text, spans_of
from hubwire.builtin.messages.sentences import known_assets, sentence_of
from hubwire.builtin.messages.templates import Template, render, render_parts, template_uses
from hubwire.core.changes import SYSTEM_ACTOR, stamp_of
from hubwire.core.errors import PermanentError
from hubwire.core.event import ENTITY_CHANGE, Event
from hubwire.core.settings import StrictModel
from hubwire.core.subjects import link_of
from hubwire.plugins.services import PluginServices


class Digest(StrictModel):
    window: int = Field(60, ge=1, le=300, description="Seconds for which Lambda gathers a batch.")


def _from_boolean(value: object) -> object:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


class DigestSettings(StrictModel):
    digest: Annotated[Digest | None, BeforeValidator(_from_boolean)] = None

    @property
    def window(self) -> int | None:
        return self.digest.window if self.digest else None


class _ContentSettings(DigestSettings):
    template: Template = Field("{{ sentence }}", description="The message's text.")
    format: Literal["text", "markdown"] = Field(
        "text", description="With markdown, the template's own emphasis, lists and links are formatted."
    )
    suppress_system_activity: bool = Field(False, description="Leave out what DataHub's own account does.")


class MessageSettings(LinkSettings, _ContentSettings):
    pass  # A base's fields come first, and the reference lists `base_url` after the content's settings.


class Notifier(ABC):
    rate: ClassVar[float]
    """Messages a second that the service takes."""
    tracks_alerts: ClassVar[bool] = False
    """It keeps a ticket or a message for each alert, so an alert's changes are left out of digests."""
    digests_policies: ClassVar[bool] = True
    """In a policy, `digest` makes it send one list for each recipient, and nothing for a single alert."""
    has_address_list: ClassVar[bool] = False
    """True if `recipients` are separate addresses, as in email. If false, they are parts of one address."""
    concurrency = 1
    send_once = True
    default_event_types = (ENTITY_CHANGE,)
    """DataHub announces each edit twice, also as a change log."""
    event_types = ()
    """It handles any other type that a filter names."""
    DeployConfig: ClassVar[type[DigestSettings]] = DigestSettings

    def __init__(self, config: MessageSettings, services: PluginServices, title: str = "") -> None:
        """`title` is a template. Without it, the message's text is also its title."""
        self._config = config
        self._title = title
        self._services = services
        self._names = NameLookup(services)
        self._gathered: list[Message] = []
        self._next_send_at: dict[str, float] = {}
        self.flush = self._send_digests if config.digest else None
        self.rate_limit = None if config.digest else self.rate
        self._policy_digests = services.policy_digests if config.digest and self.digests_policies else None
        if self._policy_digests:
            self.flush, self.send_once = self._keep_lines, False

    @abstractmethod
    def send(self, message: Message) -> None: ...

    def recipients(self, event: Event) -> tuple[str, ...]:
        return ()

    def wants(self, event: Event) -> bool:
        if "alert" in event.meta or "digest_to" in event.meta:
            return True
        by_system = stamp_of(event.body).get("actor") == SYSTEM_ACTOR
        return not (by_system and self._config.suppress_system_activity)

    def why_not(self, event: Event) -> str:
        """For --explain, when `wants` is false."""
        return (
            "skips changes by DataHub's system account, which ingestion uses. "
            "Set `suppress_system_activity: false` to send them."
        )

    def prefetch(self, events: list[Event]) -> None:
        self._names.prefetch(list(filter(self.wants, events)))

    def act(self, event: Event) -> bool:
        if "digest_lines" in event.meta:
            self._services.policy_digests.send_once(event, lambda: self._send_policy_digest(event))
            return True
        message = self._message(event)
        if self._policy_digests:
            self._gathered.append(message)
            return True
        if self._config.digest:
            if not (self.tracks_alerts and "alert" in event.meta):
                self._gathered.append(message)
                return False
            self._wait_for_turn()
        self.send(message)
        return True

    def preview(self, event: Event) -> str:
        return _with_recipients(self._message(event))

    def preview_policy_line(self, event: Event) -> dict[str, Any]:
        """A firing alert's line in a policy's digests, with the inboxes that it goes `to`."""
        return self._policy_line(self._message(event))

    def preview_policy_digest(self, event: Event, lines: list[dict[str, Any]]) -> str:
        """The digest of these lines, for the first one's first inbox."""
        digest_event = event.replace(meta={"digest_lines": lines, "digest_to": lines[0]["to"][0]})
        return _with_recipients(policy_digest(digest_event, self._services.pipeline, self._config.base_url))

    def _message(self, event: Event) -> Message:
        event = self._names.add_names(event)
        body: RichText
        template = self._config.template
        if _repeats_failure(template, event):
            template, body = "", (line_of(str(sentence_of(event))),)
        else:
            body = self._body(event)
        if not plain_text(body).strip():
            raise PermanentError("The template gave no text, and an empty message cannot be sent.")
        # Every line of a policy's digest is a firing alert.
        if not self._policy_digests and (prefix := _prefix(template, event)):
            first, *rest = (TextLine(), *body) if body[0].marker else body
            body = (line_of(prefix, *first.spans), *rest)
        link = event.meta.get("entity", {}).get("link")
        if self._config.base_url and (assets := known_assets(event)):
            link = link_of(event.body, assets[0], self._config.base_url)
        title = "" if _repeats_failure(self._title, event) else render(self._title, event).strip()
        title = _prefix(self._title, event) + title if title else plain_text(body)
        return Message(event.id, title, body, link, self.recipients(event), event, cap_note([event]))

    def _body(self, event: Event) -> RichText:
        if "template" not in self._config.model_fields_set:
            return default_body(event)
        parts = render_parts(self._config.template, event)
        if self._config.format == "markdown":
            # The parser is imported only by a pipeline that uses it.
            from hubwire.builtin.messages.markdown import parse_markdown

            return parse_markdown(parts)
        spans = list(merged(span for part in parts for span in spans_of(part))) or [TextSpan("")]
        spans[0] = replace(spans[0], text=spans[0].text.lstrip())
        spans[-1] = replace(spans[-1], text=spans[-1].text.rstrip())
        return (line_of(*spans),)

    def _wait_for_turn(self, channel: str = "") -> None:
        """Keep to `rate` where the engine cannot: for digests, and for each of several channels."""
        self._services.sleep(max(self._next_send_at.get(channel, 0) - self._services.now(), 0))
        now = self._services.now()
        waiting = {name: time for name, time in self._next_send_at.items() if time > now}
        self._next_send_at = waiting | {channel: now + 1 / self.rate}

    def _keep_lines(self) -> None:
        messages, self._gathered = self._gathered, []
        lines = [(message.event, self._policy_line(message)) for message in messages]
        self._services.policy_digests.keep(self._services.action, lines)

    def _policy_line(self, message: Message) -> dict[str, Any]:
        return policy_line(message) | {"to": self._inboxes(message)}

    def _send_policy_digest(self, event: Event) -> None:
        self._wait_for_turn()
        self.send(policy_digest(event, self._services.pipeline, self._config.base_url))

    def _inboxes(self, message: Message) -> list[tuple[str, ...]]:
        recipients = message.recipients
        return [(address,) for address in recipients] if self.has_address_list else [recipients]

    def _send_digests(self) -> None:
        messages, self._gathered = self._gathered, []
        digests = self._digests(messages)
        unsent = Counter(index for indexes in digests for index in indexes)
        refusal = None
        for indexes, recipients in digests.items():
            self._wait_for_turn()
            digest = digest_of([messages[index] for index in indexes], self._config.base_url)
            try:
                self.send(replace(digest, recipients=recipients))
            except PermanentError as error:
                # It concerns these recipients alone, so the others still get their digests.
                refusal = refusal or error
                continue
            # Events are acknowledged at once, so that a later digest's failure does not send them again.
            unsent.subtract(indexes)
            for index in indexes:
                if not unsent[index]:
                    self._services.acknowledge(messages[index].event)
        if refusal:
            raise refusal

    def _digests(self, messages: list[Message]) -> dict[tuple[int, ...], tuple[str, ...]]:
        """Each digest's messages, by index, and its recipients. Those with the same messages share one."""
        inboxes: dict[tuple[str, ...], list[int]] = {}
        for index, message in enumerate(messages):
            for inbox in self._inboxes(message):
                inboxes.setdefault(inbox, []).append(index)
        digests: dict[tuple[int, ...], tuple[str, ...]] = {}
        for inbox, indexes in inboxes.items():
            digests[tuple(indexes)] = digests.get(tuple(indexes), ()) + inbox
        return digests


def _with_recipients(message: Message) -> str:
    to = f"To: {', '.join(message.recipients)}\n" if message.recipients else ""
    return to + message.preview()


def _repeats_failure(template: str, event: Event) -> bool:
    """A resolution with a `reason` carries the last failing event, which the template would word again."""
    return "reason" in event.meta.get("alert", {}) and "alert.reason" not in template_uses(template)


def _prefix(template: str, event: Event) -> str:
    """The prefix that shows an alert's state, unless the template shows the state itself."""
    prefix = alert_prefix(event)
    shows_state = prefix and template_uses(template) & {"alert.state", "alert.reminder", "alert.reason"}
    return "" if shows_state else prefix
