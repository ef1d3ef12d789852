"""The `jira` action."""

import logging
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from hubwire.builtin.messages.message import Message, cut, one_line, utf16_length
from hubwire.builtin.messages.notifier import MessageSettings, Notifier
from hubwire.builtin.messages.rich import Addressee
from hubwire.builtin.messages.templates import Template, check_json, render, render_json
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.settings import TEMPLATED, HttpUrl
from hubwire.integrations.jira.client import JiraClient, refused_fields
from hubwire.integrations.jira.document import AdfNode, jira_document
from hubwire.plugins.services import PluginServices

log = logging.getLogger("hubwire")

_SUMMARY_LIMIT = 255
IssueLabel = Annotated[str, Field(pattern=r"^\S{1,255}$")]


class JiraAction(Notifier):
    """Open an issue in Jira Cloud. With `alert:`, also comment on it and close it."""

    rate = 2
    tracks_alerts = True
    digests_policies = False

    class Config(MessageSettings):
        url: HttpUrl = Field(description="The site, such as https://example.atlassian.net.")
        username: str = Field(description="The account's email address.")
        api_token: str = Field(description="An API token of that account.")
        project: Template = Field(description="The project's key. A template.")
        default_project: str | None = Field(None, description="Used if `project` is empty or unknown.")
        issue_type: str = Field("Task", description="The name of one of the project's issue types.")
        summary: Template = Field("{{ sentence }}", description="The issue's title.")
        assignee: Template = Field("", description="The assignee's email address. A template.")
        labels: list[IssueLabel] = Field([], description="Added to each issue. A label cannot hold a space.")
        send_labels: bool = Field(True, description="Turn off if the project's create screen has no Labels.")
        fields: Annotated[dict[str, Any], AfterValidator(check_json), TEMPLATED] = Field(
            {}, description="Other fields, as Jira's API takes them. Their texts are templates."
        )
        close_transition: str | None = Field(
            None, description="Closes a resolved alert's issue. By default, the transition to a done status."
        )
        close_fields: dict[str, Any] = Field({}, description="Fields that the closing transition requires.")

        @model_validator(mode="after")
        def _labels_are_sent(self) -> Self:
            if self.labels and not self.send_labels:
                raise ValueError("remove `labels`, which `send_labels: false` leaves out")
            return self

    _config: Config

    def __init__(self, config: Config, services: PluginServices) -> None:
        super().__init__(config, services, title=config.summary)
        self._jira = JiraClient(config.url, config.username, config.api_token, services)

    def recipients(self, event: Event) -> tuple[str, ...]:
        """The project and the assignee. Either may be empty."""
        return render(self._config.project, event).strip(), render(self._config.assignee, event).strip()

    def preview(self, event: Event) -> str:
        alert = event.meta.get("alert", {})
        if alert.get("state") == "resolved":
            transition = self._config.close_transition or "to a done status"
            return f"Close the alert's issue, by the transition {transition}."
        text = self._message(event).preview()
        if alert.get("reminder"):
            return f"Comment on the alert's issue:\n{text}"
        project, assignee = self.recipients(event)
        fields = self._fields(event, project or self._config.default_project, _label(event))
        lines = [f"Fields: {jsonio.dumps(fields).decode()}", assignee and f"Assignee: {assignee}"]
        return "\n".join(filter(None, [*lines, text]))

    def act(self, event: Event) -> bool:
        """An alert's handle has the issue's `label`, then its `key`, and `search` if a reply may be lost.

        At the resolution, `commented` and `closed` list the keys for which that step is done.
        """
        if not (alert := event.meta.get("alert")):
            return super().act(event)
        handle = self._services.alert_handle(event) or {}
        if alert["state"] == "resolved":
            self._close(event, handle)
        elif "key" not in handle:
            self._open_once(event, handle)
        elif alert["reminder"] and self._is_open(handle["key"]):
            self._comment(handle["key"], event)
        return True

    def send(self, message: Message) -> None:
        self._open(message, _label(message.event))

    def _open_once(self, event: Event, handle: dict[str, Any]) -> None:
        message, keys = self._message(event), []
        if handle:
            # An earlier try may have opened the issue and lost Jira's reply.
            handle, keys = handle | {"search": True}, self._search(handle)
        else:
            handle = {"label": _label(event)}
            self._services.keep_alert_handle(event, handle)
        key = keys[0] if keys else self._open(message, handle["label"])
        self._services.keep_alert_handle(event, handle | {"key": key})

    def _close(self, event: Event, handle: dict[str, Any]) -> None:
        keys = [handle["key"]] if "key" in handle else []
        if handle and (handle.get("search") or not keys):
            keys += self._search(handle)
        for key in dict.fromkeys(keys):
            if key in (closed := handle.get("closed", [])) or not self._is_open(key):
                continue
            transition = self._jira.closing_transition(key, self._config.close_transition)
            # The comment goes first, because a workflow may forbid comments on a closed issue.
            if key not in (commented := handle.get("commented", [])):
                try:
                    self._comment(key, event)
                except PermanentError as error:
                    log.warning("%s is closed without a comment. %s", key, error)
                handle = handle | {"commented": [*commented, key]}
                self._services.keep_alert_handle(event, handle)
            self._jira.transition(key, transition, self._config.close_fields)
            handle = handle | {"closed": [*closed, key]}
            self._services.keep_alert_handle(event, handle)

    def _comment(self, key: str, event: Event) -> None:
        self._jira.comment(key, self._document(self._message(event), key.rpartition("-")[0]))

    def _document(self, message: Message, project: str) -> AdfNode:
        def account_id(owner: Addressee) -> str | None:
            return self._jira.account_id(owner["email"], project) if owner.get("email") else None

        return jira_document(message, account_id)

    def _search(self, handle: dict[str, Any]) -> list[str]:
        return self._jira.with_label(handle["label"]) if self._config.send_labels else []

    def _is_open(self, key: str) -> bool:
        if not (is_open := self._jira.is_open(key)):
            log.info("%s is already closed or deleted, and is left alone.", key)
        return is_open

    def _open(self, message: Message, label: str) -> str:
        project, fallback = message.recipients[0], self._config.default_project
        if project:
            try:
                return self._open_in(project, message, label)
            except PermanentError as error:
                if not fallback or fallback == project or "project" not in refused_fields(error):
                    raise
        if not fallback:
            raise PermanentError("`project` gave no text. Set `default_project` for such events.")
        log.warning("Jira has no project %r for this account. The issue goes to default_project.", project)
        return self._open_in(fallback, message, label)

    def _open_in(self, project: str, message: Message, label: str) -> str:
        fields = self._fields(message.event, project, label) | {
            "summary": cut(one_line(message.title), _SUMMARY_LIMIT, utf16_length),
            "description": self._document(message, project),
        }
        email = message.recipients[1]
        if email and (account := self._jira.account_id(email, project)):
            try:
                return self._create(fields | {"assignee": {"id": account}})
            except PermanentError as error:
                if "assignee" not in refused_fields(error):
                    raise
        key = self._create(fields)
        if email:
            log.warning("%s is not assigned: Jira does not know %s or cannot assign it to them.", key, email)
        return key

    def _create(self, fields: dict[str, Any]) -> str:
        try:
            return self._jira.create(fields)
        except PermanentError as error:
            refused = refused_fields(error)
            if self._config.send_labels and "labels" in refused and "project" not in refused:
                advice = "Add Labels to the project's create screen, or set `send_labels: false`."
                raise PermanentError(f"Jira refused the issue's labels. {advice} {error}") from error
            raise

    def _fields(self, event: Event, project: str | None, label: str) -> dict[str, Any]:
        """The issue's fields, except its summary, description and assignee."""
        config = self._config
        fields: dict[str, Any] = render_json(config.fields, event)
        fields |= {"project": {"key": project}, "issuetype": {"name": config.issue_type}}
        if config.send_labels:
            fields["labels"] = [*config.labels, label]
        return fields


def _label(event: Event) -> str:
    """If a reply is ever lost, this is how the issue can be found."""
    return f"hubwire-{event.id}"
