"""Trying settings out before they are saved."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from hubwire.api import bodies
from hubwire.api.drafts import draft_of, quick_trial, reading_source
from hubwire.api.operations import operation
from hubwire.api.replies import invalid
from hubwire.api.views import View
from hubwire.config.saved_sync import SIDES, SavedSync
from hubwire.core.deadline import Clock
from hubwire.jobs.sync.checks import check_connections
from hubwire.jobs.sync.definitions import Definition, Definitions
from hubwire.jobs.sync.sources import build_source

MAX_PREVIEW = 5000


class Check(View):
    ok: bool
    message: str
    setting: str | None = Field(description="The one to check after a failure, if that is known.")


class Connections(View):
    source: Check | None = None
    destination: Check | None = None


class Table(View):
    database: str = Field(description="All of the name before the table's, which may have several levels.")
    table: str
    included: bool


class Preview(View):
    databases: list[str] = Field(description="Selected or not. Empty if the source offers no choice of them.")
    tables: list[Table] = Field(description="The first 5,000 that match `search`.")
    matching: int = Field(description="How many match `search`.")
    looked_up: list[Table] = Field(description="Those of `look_up` that the selected databases have.")
    missing: list[str] = Field(description="Those of `tables.names` that the selected databases lack.")
    included: int
    excluded: int
    limit: int = Field(description="A run fails if more are included.")
    problems: list[str]


class Column(View):
    name: str
    type: str


class Columns(View):
    columns: list[Column]


@dataclass(frozen=True)
class Probes:
    definitions: Definitions
    clock: Clock

    @operation("POST", "/connection-tests", "admin")
    def test_connections(self, body: bodies.ConnectionTest) -> Connections:
        """Test the source, DataHub, or both.

        The right to write shows only when a run writes.
        """
        sides = {side: getattr(body, side) for side in SIDES if getattr(body, side)}
        if not sides:
            raise invalid({"body": "should hold a source, a destination, or both."})
        recipe, results = self._recipe(body.sync, **sides), {}
        for side, check in check_connections(recipe, quick_trial(self.clock), sides).items():
            results[side] = Check(ok=check.ok, message=recipe.reword(check.message), setting=check.setting)
        return Connections(**results)

    @operation("POST", "/previews", "admin")
    def preview(self, body: bodies.PreviewRequest) -> Preview:
        """List the tables that a run would include and exclude.

        It reads names only.
        """
        recipe, attempt = self._recipe(body.sync, source=body.source), quick_trial(self.clock)
        with reading_source(recipe):
            source = build_source(recipe, attempt)
            listed = source.preview()
        included = sum(table.included for table in listed)
        search, look_up = body.search.casefold(), set(body.look_up)
        matching = [table for table in listed if search in str(table).casefold()]
        return Preview(
            databases=source.databases,
            tables=[Table(**vars(table)) for table in matching[:MAX_PREVIEW]],
            matching=len(matching),
            looked_up=[Table(**vars(table)) for table in listed if str(table) in look_up],
            missing=sorted(body.source.chosen_tables.difference(map(str, listed))),
            included=included,
            excluded=len(listed) - included,
            limit=attempt.max_tables,
            problems=list(map(recipe.variables.redactor, attempt.problems)),
        )

    @operation("POST", "/previews/columns", "admin")
    def list_columns(self, body: bodies.ColumnsRequest) -> Columns:
        """List the columns of an included table, to choose samples from."""
        recipe = self._recipe(body.sync, source=body.source)
        with reading_source(recipe):
            columns = build_source(recipe, quick_trial(self.clock)).columns(body.database, body.table)
        return Columns(columns=[Column(name=name, type=kind) for name, kind in columns])

    def _recipe(self, name: str | None, **sides: Any) -> SavedSync:
        saved = self.definitions.get(name) if name else Definition("draft")
        if name and not saved.settings:
            raise invalid({"sync": "is not a sync that was saved through the API."})
        return draft_of(self.definitions, saved, sides).recipe
