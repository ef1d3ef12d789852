"""The `email` action."""

import logging
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from hubwire.builtin.messages.message import Message, cut, one_line
from hubwire.builtin.messages.notifier import DigestSettings, MessageSettings, Notifier
from hubwire.builtin.messages.templates import Template, check_json, render_json
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.parallel import chunks
from hubwire.core.settings import TEMPLATED, OneOrMore
from hubwire.integrations.aws.email_bodies import email_bodies
from hubwire.integrations.aws.settings import AwsSettings
from hubwire.plugins.contract import Permission
from hubwire.plugins.services import PluginServices

log = logging.getLogger("hubwire")

MAX_RECIPIENTS = 50
_SUBJECT_LIMIT = 200
_ADDRESS = re.compile(r"[A-Za-z0-9._%+'=-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+")


def _addresses(texts: list[str]) -> list[str]:
    if not all(map(_ADDRESS.fullmatch, texts)):
        raise ValueError("should be plain addresses like team@example.com")
    return texts


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def _addresses_or_templates(texts: list[str]) -> list[str]:
    _addresses([text for text in texts if not _is_template(text)])
    check_json(list(filter(_is_template, texts)))
    return texts


Addresses = Annotated[OneOrMore, AfterValidator(_addresses)]


class Sender(DigestSettings):
    sender: Annotated[str, AfterValidator(lambda text: _addresses([text])[0])] = Field(alias="from")
    region: str | None = None

    def permissions(self) -> list[Permission]:
        """SES checks the sender's identity, each verified recipient's, and the default configuration set.

        None of their names is known here, so a condition on the sender is what narrows the permission.
        """
        arn = f"arn:${{AWS::Partition}}:ses:{self.region or '${AWS::Region}'}:${{AWS::AccountId}}"
        return [
            Permission("ses:SendEmail", f"{arn}:{kind}/*", ("ses:FromAddress", self.sender))
            for kind in ("identity", "configuration-set")
        ]


class EmailAction(Notifier):
    """Send an email through SES."""

    rate = 1
    """What SES allows an account in its sandbox. `options.rate_limit` raises it."""
    has_address_list = True
    DeployConfig = Sender

    class Config(Sender, MessageSettings, AwsSettings):
        to: Annotated[OneOrMore, AfterValidator(_addresses_or_templates), TEMPLATED] = Field(
            [], description="Addresses, or templates that each give an address, an owner or a list of them."
        )
        to_owners: bool = Field(False, description="Also to the owners that `enrich` finds.")
        fallback: Addresses = Field([], description="Used when `to_owners` and the templates find nobody.")
        subject: Template = "{{ sentence }}"

        @property
        def needs_enrich(self) -> bool:
            return self.to_owners

        @model_validator(mode="after")
        def _reaches_someone(self) -> Self:
            if not (self.fallback if self.to_owners else self.to):
                raise ValueError("set `to`, or `to_owners` with a `fallback`")
            return self

    _config: Config

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services, title=config.subject)
        self._aws = services.aws(config.region, config.endpoint_url)

    def recipients(self, event: Event) -> tuple[str, ...]:
        config = self._config
        fixed = [text for text in config.to if not _is_template(text)]
        wanted = render_json(list(filter(_is_template, config.to)), event)
        if config.to_owners:
            entity = event.meta.get("entity", {})
            wanted += [entity.get("owners", []), entity.get("downstream_owners", [])]
        addresses = _found_addresses(wanted)
        if wanted and not addresses:
            if not (fixed or config.fallback):
                raise PermanentError("`to` gave no email address for this event. Set `fallback`.")
            addresses = config.fallback
            instead = ", ".join(addresses or fixed)
            log.warning("No email address was found for event %s, so it goes to %s.", event.id, instead)
        return tuple(sorted({*fixed, *addresses}))

    def send(self, message: Message) -> None:
        content = {
            "Subject": {"Data": cut(one_line(message.title), _SUBJECT_LIMIT), "Charset": "UTF-8"},
            "Body": {
                kind: {"Data": data, "Charset": "UTF-8"} for kind, data in email_bodies(message).items()
            },
        }
        for index, recipients in enumerate(chunks(message.recipients, MAX_RECIPIENTS)):
            self._services.sleep(1 / self.rate if index else 0)
            self._aws.call(
                "sesv2",
                "send_email",
                FromEmailAddress=self._config.sender,
                Destination={"ToAddresses": recipients},
                Content={"Simple": content},
            )


def _found_addresses(value: Any) -> list[str]:
    """From an address, an owner or a list of them. A text is never split, so it cannot add a recipient."""
    if isinstance(value, list):
        return [address for member in value for address in _found_addresses(member)]
    name, email = (value.get("urn"), value.get("email")) if isinstance(value, dict) else (None, value)
    if _ADDRESS.fullmatch(address := str(email or "").strip()):
        return [address]
    if address:
        log.warning("%s is left out: its email is not one plain address.", name or "A recipient")
    return []
