"""Writers' schemas by id.

An id does not always mean one layout: DataHub's internal registry serves whatever the running server was
built with. So a record that does not fit makes us ask again, and the layouts seen before are kept.
"""

from collections.abc import Callable
from typing import Any

from hubwire.core.errors import ConfigError, DecodeError, UnavailableError
from hubwire.decode.framing import SchemaId
from hubwire.decode.layout import Layout

_LAYOUTS_PER_ID = 4


def _no_registry(schema_id: SchemaId) -> str:
    raise DecodeError(f"The registry has no schema {schema_id} that fits the record.")


class Schemas:
    def __init__(self, fetch: Callable[[SchemaId], str] = _no_registry) -> None:
        """Without `fetch`, it knows only the schemas that it is offered."""
        self._fetch = fetch
        self.known: dict[SchemaId, list[Layout]] = {}
        """Each id's layouts, the one that last fitted first."""
        self._asked: dict[SchemaId, Exception | None] = {}
        self._outage: Exception | None = None

    def begin_pass(self) -> None:
        """Allow each id to be asked for once more. In between, a flood of bad records costs one call."""
        self._asked = {}
        self._outage = None

    def offer(self, schema_id: SchemaId, text: str) -> None:
        """Take a layout that was stored with a failed record."""
        if not any(layout.text == text for layout in self.known.get(schema_id, [])):
            self._put_first(schema_id, Layout(text))

    def likeliest(self, schema_id: SchemaId) -> Layout:
        if schema_id not in self.known:
            self._ask(schema_id)
        return self.known[schema_id][0]

    def read(self, schema_id: SchemaId, raw: bytes, start: int) -> tuple[Layout, dict[str, Any]]:
        reason = None
        while True:
            for layout in (layouts := self.known.get(schema_id, [])):
                try:
                    record = layout.read(raw, start)
                except DecodeError as error:
                    reason = error if layout is layouts[0] else reason
                    continue
                if layout is not layouts[0]:
                    self._put_first(schema_id, layout)
                return layout, record
            if not self._ask(schema_id):
                raise DecodeError(
                    f"The value does not fit schema {schema_id}: {reason}. It is corrupt, or was written "
                    "with another layout than the registry now gives for that id."
                )

    def _ask(self, schema_id: SchemaId) -> bool:
        """Fetch a schema, unless that was done in this pass. A failure is raised again each time."""
        if schema_id in self._asked or self._outage:
            if failure := self._asked.get(schema_id, self._outage):
                raise failure.with_traceback(None)
            return False
        try:
            self._put_first(schema_id, Layout(self._fetch(schema_id)))
        except DecodeError as error:
            self._asked[schema_id] = error
            raise
        except (UnavailableError, ConfigError) as error:
            self._outage = error
            raise
        self._asked[schema_id] = None
        return True

    def _put_first(self, schema_id: SchemaId, layout: Layout) -> None:
        others = [other for other in self.known.get(schema_id, []) if other.text != layout.text]
        self.known[schema_id] = [layout, *others][:_LAYOUTS_PER_ID]
