"""Decodes a record into an event, from Avro, JSON or a CloudEvent."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from pybase64 import b64decode

from hubwire.config.models import CLOUD_ROUTE
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.errors import DecodeError
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, RELATIONSHIP_CHANGE
from hubwire.core.outcome import Outcome
from hubwire.core.record import AVRO_JSON, Record
from hubwire.decode import framing
from hubwire.decode.bodies import Body, Decoded, normalize, platform_event, platform_payload
from hubwire.decode.cloudevents import from_kafka
from hubwire.decode.envelope import PAYLOAD_END, match_header
from hubwire.decode.filter import BuiltInFilter
from hubwire.decode.framing import SchemaId
from hubwire.decode.plain import decode_json
from hubwire.decode.schemas import Schemas

if TYPE_CHECKING:
    from hubwire.decode.avro_json import AvroJsonDecoder

_FILTERED, _IGNORED = Outcome.FILTERED, Outcome.IGNORED


class Decoder:
    def __init__(
        self, schemas: Schemas, cloud_topic: str | None = None, keep_fields: tuple[str, ...] = ()
    ) -> None:
        self.schemas = schemas
        self.keep_fields = keep_fields
        self.cloud_topic = cloud_topic
        self._avro_json: AvroJsonDecoder | None = None

    @classmethod
    def for_pipeline(cls, file: PipelineFile, schemas: Schemas) -> Self:
        return cls(schemas, file.topic_routes.get(CLOUD_ROUTE), file.keep_fields)

    def decode(
        self, record: Record, event_types: Collection[str], screens: Sequence[BuiltInFilter] = ()
    ) -> Decoded | Outcome:
        """The record's event, or why there is no need for one.

        A change log whose leading fields one of the screens rules out is read no further.
        """
        if "encoding" in record:
            return self._decode_avro_json(record, screens)
        value = record.get("value")
        if not value and "fetch" in record:
            raise DecodeError("This is only a position in Kafka. `hubwire dlq redrive` fetches the record.")
        if self.cloud_topic and record.get("topic") == self.cloud_topic:
            event = from_kafka(record)
            return (CLOUD_EVENT, self._without_credentials(event), None) if event else _IGNORED
        if not value:
            return _IGNORED
        schema_id, raw, start = _unframed(record)
        if schema_id is None:
            decoded = decode_json(raw, event_types)
            if decoded and decoded[0] == CLOUD_EVENT:
                return CLOUD_EVENT, self._without_credentials(decoded[1]), decoded[2]
            return decoded or _IGNORED
        layout = self.schemas.likeliest(schema_id)
        if layout.is_usual_platform_event and (header := match_header(raw, start)):
            payload = raw[header.end() : PAYLOAD_END]
            if header.lastindex and (body := self._usual_entity_change(payload)):
                return ENTITY_CHANGE, body, None
            return platform_payload(ENTITY_CHANGE if header.lastindex else RELATIONSHIP_CHANGE, payload)
        if screens and layout.has_leading_fields and (leading := layout.leading_fields(raw, start)):
            for screen in screens:
                if not screen.may_accept(leading):
                    return _FILTERED
        layout, data = self.schemas.read(schema_id, raw, start)
        if layout.name == "MetadataChangeLog":
            return CHANGE_LOG, normalize(CHANGE_LOG, data), None
        if layout.name != "PlatformEvent":
            raise DecodeError(f"The value is a {layout.name}, not a MetadataChangeLog or a PlatformEvent.")
        return platform_event(data) or _IGNORED

    @cached_property
    def _usual_entity_change(self) -> Callable[[bytes], Body | None]:
        from hubwire.decode.entity_change import usual_entity_change

        return usual_entity_change

    def _decode_avro_json(self, record: Record, screens: Sequence[BuiltInFilter]) -> Decoded | Outcome:
        if record["encoding"] != AVRO_JSON:
            raise DecodeError(f"The record's encoding is not {AVRO_JSON}, the only one that Hubwire knows.")
        decoder = self._avro_json
        if decoder is None or decoder.screens != screens:
            from hubwire.decode.avro_json import AvroJsonDecoder

            decoder = self._avro_json = AvroJsonDecoder(screens)
        return decoder.decode(record.get("value"))

    def _without_credentials(self, cloud_event: Body) -> Body:
        from hubwire.core.credentials import without_credentials

        return without_credentials(cloud_event, self.keep_fields)

    def writer_schema(self, record: Record) -> str | None:
        """The known layout that fits a record, or else the likeliest. Asks no registry."""
        try:
            schema_id, raw, start = _unframed(record)
        except DecodeError:
            return None
        layouts = [] if schema_id is None else self.schemas.known.get(schema_id, [])
        for layout in layouts[1:]:
            with suppress(DecodeError):
                layout.read(raw, start)
                return layout.text
        return layouts[0].text if layouts else None

    def take_schemas(self, records: list[Record]) -> None:
        """Learn, and remove, the `writer_schema` that a file of events has put on its records."""
        for record in records:
            if schema := record.pop("writer_schema", None):
                # A record or a schema that is broken fails when the record is decoded.
                with suppress(DecodeError):
                    self.offer_schema(record, schema)

    def offer_schema(self, record: Record, text: str) -> None:
        schema_id, _, _ = _unframed(record)
        if schema_id is not None:
            self.schemas.offer(schema_id, text)


def _unframed(record: Record) -> tuple[SchemaId | None, bytes, int]:
    try:
        raw = b64decode(record.get("value") or "", None, True)
    except (ValueError, TypeError):
        raise DecodeError("The record's value is not base64.") from None
    if record.get("headers") and (schema_id := framing.schema_in_header(record)) is not None:
        return schema_id, raw, 0
    return framing.unframe(raw)
