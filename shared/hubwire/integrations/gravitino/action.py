"""The `gravitino_mirror` action."""

from pydantic import Field

from hubwire.builtin.catalog_action import action_writer
from hubwire.catalog.wants import Author
from hubwire.catalog.writer import CatalogWriter, WriteOptions
from hubwire.core.aspects import Stored, Write
from hubwire.core.errors import TransientError
from hubwire.core.event import CLOUD_EVENT, Event
from hubwire.core.outcome import Outcome
from hubwire.integrations.gravitino.changes import GravitinoChange, change_in, is_known
from hubwire.integrations.gravitino.client import DEFAULT_SEPARATOR, ForbiddenError
from hubwire.integrations.gravitino.followers import ApiFollower, PayloadFollower, is_conclusive
from hubwire.integrations.gravitino.mirror import Mirror
from hubwire.integrations.gravitino.reader import GravitinoReader
from hubwire.integrations.gravitino.settings import GravitinoSettings
from hubwire.integrations.gravitino.urns import UrnMapper
from hubwire.plugins.services import PluginServices
from hubwire.stores.overlay import OverlayState
from hubwire.stores.watermarks import Watermarks


class GravitinoMirrorAction:
    """Keep DataHub's copy of a Gravitino catalog current, from Gravitino's CloudEvents."""

    rate = 10
    needs_datahub = True
    writes_datahub = True
    keeps_journal = True
    copies_events = True
    default_event_types = (CLOUD_EVENT,)

    class Config(GravitinoSettings):
        purges: bool = Field(
            False, description="Without `url`, believe a purge, although it may have failed."
        )

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._config = config
        self._services = services
        self._client = config.client(services.http, services.redactor) if config.url else None

    def wants(self, event: Event) -> bool | Outcome:
        if event.event_type != CLOUD_EVENT or not is_known(event.body):
            return Outcome.IGNORED
        change = self._change(event)
        if not (self._client or is_conclusive(change, purges=self._config.purges)):
            return Outcome.IGNORED
        return any(
            self._config.selects(ref) or self._config.selects(change.about(ref).new_ref)
            for ref in change.refs
        )

    def act(self, event: Event) -> None:
        # As in the sync, which is the same writer: what an undo took back is mirrored again.
        self._follow(event, WriteOptions("backfill"))

    def preview(self, event: Event) -> str:
        lines = []

        def show(write: Write, _: Stored | None) -> None:
            removes = write.value is None or write.value.get("removed")
            lines.append(f"{'-' if removes else '~'} {write.urn} {write.aspect}")

        self._follow(event, WriteOptions("backfill", dry_run=True, on_write=show))
        return "\n".join(lines) or f"No change for {event.key}."

    def writer(self, options: WriteOptions) -> CatalogWriter:
        return action_writer(self._services, Author(self._config.writer), options)

    def _change(self, event: Event) -> GravitinoChange:
        separator = self._client.separator if self._client else self._config.schema_separator
        return change_in(event.body, separator or DEFAULT_SEPARATOR)

    def _follow(self, event: Event, options: WriteOptions) -> None:
        services, writer = self._services, self.writer(options)
        mirror = Mirror(UrnMapper(self._config), writer.datahub)
        try:
            if self._client:
                # Requests are not retried, because the engine retries the whole event.
                reader = GravitinoReader(self._config, self._client, lambda request: request())
                ApiFollower(mirror, writer, reader).follow(self._change(event))
            else:
                state = OverlayState(services.store) if options.dry_run else services.store
                watermarks = Watermarks(state, services.pipeline, services.own_name)
                PayloadFollower(mirror, writer, watermarks).follow(self._change(event))
        except ForbiddenError as error:
            # Granting the missing privilege fixes it, so the event is retried.
            raise TransientError(str(error)) from None
