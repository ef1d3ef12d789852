"""The `metadata_change_sync` action."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from hubwire.builtin.oauth_settings import OAuthClient
from hubwire.clients.datahub import DataHubClient
from hubwire.clients.datahub_errors import is_conflict, is_refusal
from hubwire.config.datahub import DataHubSettings, OidcAuth, StaticAuth, StaticToken
from hubwire.core.aspects import SECRET_BEARING, Write, is_key
from hubwire.core.changes import stamp_of
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.event import CHANGE_LOG, Event
from hubwire.core.patterns import PythonPattern
from hubwire.core.redaction import origin_of
from hubwire.core.settings import Headers, StrictModel
from hubwire.plugins.services import PluginServices
from hubwire.stores.watermarks import Watermarks

_BY_REPLAY = "replay"
"""Ends a watermark that a replay has set, so that it may try that event again."""
_COPIED_SYSTEM_FIELDS = ("lastObserved", "runId", "lastRunId", "pipelineName", "properties")


class ClientAuth(OidcAuth):
    config: OAuthClient


class MetadataChangeSyncAction:
    """Copy each change to another DataHub, whose value it replaces."""

    rate = 50
    copies_events = True
    default_event_types = (CHANGE_LOG,)

    class Config(StrictModel):
        gms_server: str = Field(min_length=1, description="The other DataHub.")
        gms_auth_token: str | None = None
        auth: Annotated[StaticAuth | ClientAuth, Field(discriminator="type")] | None = None
        extra_headers: Headers = {}
        aspects_to_include: list[str] | None = Field(None, description="Default: all that hold no secret.")
        aspects_to_exclude: list[str] = Field([], description="Aspects that are never copied.")
        entity_type_to_exclude: list[str] = Field([], description="Entity types that are never copied.")
        urn_regex: PythonPattern = Field("", description="Matched from the start of the URN.")

        @model_validator(mode="after")
        def _one_credential(self) -> Self:
            if self.auth and self.gms_auth_token:
                raise ValueError("set auth or gms_auth_token, not both")
            return self

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._config = config
        self._services = services
        auth = config.auth and config.auth.config
        token = auth.token if isinstance(auth, StaticToken) else config.gms_auth_token
        oauth = auth.credentials(services.http, services.redactor) if isinstance(auth, OAuthClient) else None
        settings = DataHubSettings(server=config.gms_server, token=token, extra_headers=config.extra_headers)
        self._target = DataHubClient(settings, services.locate, oauth)

    def wants(self, event: Event) -> bool:
        config, body = self._config, event.body
        aspect, named = body.get("aspectName"), config.aspects_to_include
        return (
            event.event_type == CHANGE_LOG
            and (aspect not in SECRET_BEARING if named is None else aspect in named)
            and aspect not in config.aspects_to_exclude
            and body["entityType"] not in config.entity_type_to_exclude
            and re.match(config.urn_regex, body.get("entityUrn", "")) is not None
            and not (self._services.is_replay and self._is_behind_target(event))
        )

    def _is_behind_target(self, event: Event) -> bool:
        """Copying an event for a second time could undo an edit that someone made on the target since."""
        latest, position = self._watermarks.latest(_place(event)), _position(event)
        return latest > [*position, _BY_REPLAY] if _BY_REPLAY in latest else latest[:1] >= position[:1]

    @property
    def _watermarks(self) -> Watermarks:
        return Watermarks(self._services.store, self._services.pipeline, self._services.own_name)

    def act(self, event: Event) -> None:
        write = _write(event)
        is_time_series = "timestampMillis" in (write.value or {})
        position = [*_position(event), _BY_REPLAY] if self._services.is_replay else _position(event)
        if is_time_series or self._watermarks.admits(_place(event), position):
            self._copy(write)

    def _copy(self, write: Write) -> None:
        urn, aspect = write.urn, write.aspect
        if write.change_type == "DELETE" and not is_key(aspect):
            stored = self._target.read({urn: [aspect]}).get((urn, aspect))
            if (removal := Write.if_changed(stored, urn, aspect, None)) is None:
                return
            write = removal
        try:
            self._target.write([write], self._services.run_id, self._services.now())
        except PermanentError as error:
            if is_conflict(error):
                raise TransientError(f"Someone changed {urn} meanwhile. {error}") from None
            if is_refusal(error):
                raise PermanentError(f"DataHub refused {urn}: {error}") from None
            raise

    def preview(self, event: Event) -> str:
        write = _write(event)
        return f"{write.change_type} {write.aspect} of {write.urn} on {origin_of(self._target.server)}"


def _write(event: Event) -> Write:
    body = event.body
    if not (body.get("entityUrn") and body.get("aspectName")):
        raise PermanentError("The change log names no entityUrn, or no aspectName.")
    deletes = body["changeType"] == "DELETE"
    if not deletes and event.aspect is None:
        raise PermanentError(f"The change log is an {body['changeType']} without an aspect.")
    system = {
        key: value for key, value in body.get("systemMetadata", {}).items() if key in _COPIED_SYSTEM_FIELDS
    }
    change_type = body["changeType"] if body["changeType"] in ("DELETE", "PATCH") else "UPSERT"
    value = None if deletes else event.aspect
    return Write(body["entityUrn"], body["aspectName"], value, change_type, system=system or None)


def _place(event: Event) -> str:
    return f"{event.body.get('entityUrn')} {event.body.get('aspectName')}"


def _position(event: Event) -> list[Any]:
    """Orders changes by time, then by Kafka offset, so that a parked one cannot replace a later one."""
    return [stamp_of(event.body).get("time") or 0, event.meta.get("kafka", {}).get("offset", 0)]
