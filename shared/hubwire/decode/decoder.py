"""A record's value to an event, whichever way it was written."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from pybase64 import b64decode

from hubwire.decode import framing
from hubwire.decode.bodies import Decoded, normalize, platform_event
from hubwire.decode.framing import SchemaId
from hubwire.decode.plain import decode_json
from hubwire.decode.schemas import Schemas
from hubwire.model.errors import DecodeError
from hubwire.model.event import CHANGE_LOG
from hubwire.model.outcome import Outcome
from hubwire.model.plugin import Screen

_FILTERED, _IGNORED = Outcome.FILTERED, Outcome.IGNORED


class Decoder:
    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas

    def decode(
        self, value: str, event_types: Collection[str], screens: Sequence[Screen] = ()
    ) -> Decoded | Outcome:
        """The event in a base64 value, or why there is no need for one.

        A change log whose leading fields one of the screens rules out is read no further.
        """
        schema_id, raw, start = _unframed(value)
        if schema_id is None:
            return decode_json(raw, event_types) or _IGNORED
        if screens:
            layout = self.schemas.likeliest(schema_id)
            if layout.has_leading_fields and (leading := layout.leading_fields(raw, start)):
                for screen in screens:
                    if not screen.may_accept(leading):
                        return _FILTERED
        layout, data = self.schemas.read(schema_id, raw, start)
        if layout.name == "MetadataChangeLog":
            return CHANGE_LOG, normalize(CHANGE_LOG, data), None
        if layout.name != "PlatformEvent":
            raise DecodeError(f"The value is a {layout.name}, not a MetadataChangeLog or a PlatformEvent.")
        return platform_event(data) or _IGNORED

    def writer_schema(self, value: str) -> str | None:
        """The known layout that fits a value, or else the likeliest. Asks no registry."""
        try:
            schema_id, raw, start = _unframed(value)
        except DecodeError:
            return None
        layouts = [] if schema_id is None else self.schemas.known.get(schema_id, [])
        for layout in layouts[1:]:
            with suppress(DecodeError):
                layout.read(raw, start)
                return layout.text
        return layouts[0].text if layouts else None

    def offer_schema(self, value: str, text: str) -> None:
        schema_id, _, _ = _unframed(value)
        if schema_id is not None:
            self.schemas.offer(schema_id, text)


def _unframed(value: str) -> tuple[SchemaId | None, bytes, int]:
    try:
        raw = b64decode(value, None, True)
    except (ValueError, TypeError):
        raise DecodeError("The record's value is not base64.") from None
    return framing.unframe(raw)
