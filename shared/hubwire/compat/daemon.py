"""Plugins that are written for acryl-datahub-actions, behind Hubwire's own interfaces."""

import copy
import json
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

from datahub.metadata.schema_classes import MetadataChangeLogClass
from datahub_actions.api.action_graph import AcrylDataHubGraph
from datahub_actions.event.event import Event as DaemonEvent
from datahub_actions.event.event_envelope import EventEnvelope
from datahub_actions.event.event_registry import MetadataChangeLogEvent, event_registry
from datahub_actions.pipeline.pipeline_context import PipelineContext
from datahub_actions.source.event_source import EventSource

from hubwire.compat.graph import Graph
from hubwire.core import jsonio
from hubwire.core.deadline import bounded
from hubwire.core.event import CHANGE_LOG, EVENT_TYPES, Event
from hubwire.plugins.services import PluginServices

_ACKNOWLEDGED_WITHIN = 5
"""Seconds for which a closed action's own threads are waited for."""


class _PlainEvent(dict[str, Any], DaemonEvent):  # type: ignore[misc]
    """An event of a type that the daemon does not know, such as a CloudEvent."""

    @classmethod
    def from_json(cls, json_str: str) -> "_PlainEvent":
        return cls(json.loads(json_str))

    def as_json(self) -> str:
        return json.dumps(self)


class _DaemonSource(EventSource):  # type: ignore[misc]
    """`ctx.event_source`. Its only job is to receive acknowledgements."""

    def __init__(self, services: PluginServices) -> None:
        self._services = services
        self._waiting: dict[str, tuple[Event, EventEnvelope]] = {}
        self._changed = threading.Condition()

    @classmethod
    def create(cls, config_dict: dict[str, Any], ctx: Any) -> "_DaemonSource":
        raise TypeError("Lambda is the source of a pipeline's events.")

    def events(self) -> Iterator[EventEnvelope]:
        raise TypeError("Lambda hands a pipeline its events; a plugin cannot ask for more.")

    def ack(self, event: EventEnvelope, processed: bool = True) -> None:
        """Acknowledge only this event. The daemon also commits all earlier ones, which can lose them."""
        if not processed:
            return
        meta = event.meta or {}
        position, item = meta.get("kafka"), meta.get("item")
        with self._changed:
            for name, (original, envelope) in list(self._waiting.items()):
                same = original.meta.get("kafka") == position and original.meta.get("item") == item
                if envelope is event or (position and same):
                    self._services.acknowledge(original)
                    del self._waiting[name]
            self._changed.notify_all()

    def expect(self, event: Event, envelope: EventEnvelope) -> None:
        with self._changed:
            self._waiting[event.id] = event, envelope

    def forget(self, event: Event) -> None:
        with self._changed:
            self._waiting.pop(event.id, None)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, bounded(_ACKNOWLEDGED_WITHIN))
            self._waiting.clear()

    def close(self) -> None:
        """It holds nothing open."""


class _DaemonContext:
    """The context that one pipeline's daemon plugins share."""

    def __init__(self, services: PluginServices) -> None:
        refusal = "A dry run writes nothing." if services.dry_run else None
        graph = AcrylDataHubGraph(Graph(services.datahub_client, refusal)) if services.has_datahub else None
        self.source = _DaemonSource(services)
        self.context = PipelineContext(services.pipeline, graph, self.source)
        self._last = threading.local()

    def envelope(self, event: Event) -> EventEnvelope:
        """Reuse the previous plugin's envelope if unchanged: a custom event class may not survive JSON."""
        body, envelope = getattr(self._last, "pair", (None, None))
        if envelope is None or body is not event.body or jsonio.loads(envelope.event.as_json()) != body:
            envelope = EventEnvelope(_daemon_type(event.event_type), _daemon_event(event), event.meta)
        envelope.meta = event.meta
        return envelope

    def event(self, envelope: EventEnvelope, earlier: Event) -> Event:
        body = jsonio.loads(envelope.event.as_json())
        self._last.pair = body, envelope
        return earlier.replace(event_type=envelope.event_type, body=body, meta=envelope.meta)


def _daemon_type(event_type: str) -> str:
    """The registry's own string object: the daemon's code, such as MCLProcessor, compares types with `is`."""
    return next((name for name in event_registry.mapping if name == event_type), event_type)


def _daemon_event(event: Event) -> Any:
    if event.event_type != CHANGE_LOG:
        is_known = event.event_type in event_registry.mapping
        cls = event_registry.get(event.event_type) if is_known else _PlainEvent
        return cls.from_json(jsonio.ascii_text(event.body))
    log = MetadataChangeLogEvent.from_class(MetadataChangeLogClass.from_obj(event.body))
    for name in ("aspect", "previousAspectValue", "entityKeyAspect"):
        if name in event.body:
            getattr(log, name).value = event.body[name]["value"].encode(errors="surrogatepass")
    return log


class _Adapter:
    hubwire_api = 2
    wraps: ClassVar[Any]
    needs_daemon = True

    def __init__(self, config: dict[str, Any], services: PluginServices) -> None:
        # Each action has its own, so that it acknowledges only its own deliveries.
        key = f"daemon#{services.action}"
        if key not in services.shared:
            services.shared[key] = _DaemonContext(services)
        self._shared: _DaemonContext = services.shared[key]
        self._config = config
        self._plugin = self._create()

    def _create(self) -> Any:
        plugin = self.wraps.create(copy.deepcopy(self._config), self._shared.context)
        if plugin is None:
            raise TypeError(f"{self.wraps.__name__}.create returned None.")
        return plugin


class _FilterAdapter(_Adapter):
    def matches(self, event: Event) -> Any:
        return self._plugin.matches(self._shared.envelope(event))


class _TransformerAdapter(_Adapter):
    produces_any = True

    def transform(self, event: Event) -> Event | None:
        result = self._plugin.transform(self._shared.envelope(event))
        return None if result is None else self._shared.event(result, event)


class _ActionAdapter(_Adapter):
    def act(self, event: Event) -> Any:
        if self._plugin is None:
            self._plugin = self._create()
        envelope, source = self._shared.envelope(event), self._shared.source
        source.expect(event, envelope)
        verdict = None
        try:
            verdict = self._plugin.act(envelope)
        finally:
            if verdict is not False:
                source.forget(event)
        return verdict

    def wind_up(self) -> None:
        """The batch is ending, and Lambda may freeze the process: what the action holds has to go now."""
        if self._shared.source.is_waiting:
            try:
                self.shut_down()
            finally:
                self._shared.source.wait()

    def shut_down(self) -> None:
        plugin, self._plugin = self._plugin, None
        if plugin is not None:
            plugin.close()


def adapted(kind: str, cls: type[Any]) -> type[Any]:
    base = {"filter": _FilterAdapter, "transformer": _TransformerAdapter, "action": _ActionAdapter}[kind]
    # Importing the plugin's module has registered its own events.
    produces = sorted(event_registry.mapping.keys() - EVENT_TYPES)
    return type(cls.__name__, (base,), {"wraps": cls, "produces": produces, "__doc__": cls.__doc__})
