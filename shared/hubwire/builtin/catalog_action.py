"""The base class of the actions that edit the catalog."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import Field

from hubwire.catalog.ledger import Ledger
from hubwire.catalog.wants import Author
from hubwire.catalog.wording import in_words
from hubwire.catalog.writer import CatalogWriter, FactChange, WriteOptions
from hubwire.core.aspects import is_key
from hubwire.core.changes import stamp_of
from hubwire.core.event import Event
from hubwire.core.settings import StrictModel
from hubwire.plugins.services import PluginServices

Concerns = Callable[[dict[str, Any]], bool]
"""Whether the pipeline's filters could pass an event of which these fields are known."""


def action_writer(services: PluginServices, author: Author, options: WriteOptions) -> CatalogWriter:
    datahub = services.guarded_datahub()
    ledger = Ledger(services.store, datahub.identity(), author, options.dry_run, services.old_journals)
    return CatalogWriter(datahub, ledger, services.run_id, options)


class CatalogActionSettings(StrictModel):
    max_rewrites: int = Field(
        20, ge=1, description="Of one value in ten minutes; it stops two rules that fight."
    )


class CatalogAction(ABC):
    """An event only says which entity to read again, so a late or repeated event does no harm."""

    concurrency = 1
    rate = 20
    needs_datahub = True
    writes_datahub = True
    keeps_journal = True
    unused_routes = ("mcl_timeseries",)

    def __init__(self, config: CatalogActionSettings, services: PluginServices) -> None:
        self._config = config
        self._services = services
        self._events: list[Event] = []

    def act(self, event: Event) -> None:
        self._events.append(event)

    def flush(self) -> None:
        events, self._events = self._events, []
        writer = self.writer(WriteOptions())
        for event in events:
            deleted = event.body.get("changeType") == "DELETE" and is_key(event.body.get("aspectName", ""))
            if deleted or event.body.get("operation") == "HARD_DELETE":
                writer.ledger.forget(event.body["entityUrn"], (stamp_of(event.body).get("time") or 0) / 1000)
        self.react(writer, events)

    def preview(self, event: Event) -> str:
        changes: list[FactChange] = []
        self.react(self.writer(WriteOptions(dry_run=True, report=changes.extend)), [event])
        return "\n".join(map(in_words, changes)) or f"No change for {event.key}."

    def writer(self, options: WriteOptions) -> CatalogWriter:
        author = Author.pipeline(self._services.pipeline, self._services.own_name)
        writer = action_writer(self._services, author, options)
        return replace(writer, max_rewrites=self._config.max_rewrites, throttle=self._throttle)

    def _throttle(self, writes: int) -> None:  # noqa: B027 - most actions have no rate limit
        """Wait until this many aspects may be written."""

    @abstractmethod
    def react(self, writer: CatalogWriter, events: list[Event]) -> None: ...

    @abstractmethod
    def backfill(self, writer: CatalogWriter, urns: list[str], concerns: Concerns) -> None: ...

    @property
    def entity_types(self) -> list[str]:
        """The entity types that a backfill searches for."""
        return ["dataset"]
