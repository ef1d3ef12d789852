"""Says who wrote each value of an entity, and what people removed. It changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hubwire.catalog.facts import Path, is_shared
from hubwire.catalog.ledger import Ledger
from hubwire.catalog.record import WHOLE, Line
from hubwire.catalog.view import CatalogView, edited_aspects
from hubwire.catalog.wants import Author
from hubwire.clients.datahub import DataHubClient
from hubwire.stores.base import State


@dataclass(frozen=True)
class Provenance:
    aspect: str
    path: Path
    """Empty for an aspect that a source writes whole."""
    value: Any
    """None if the fact is absent, and for a whole aspect."""
    writers: tuple[str, ...]
    """Empty if a person or another tool wrote it."""
    removed: bool = False
    """Whether a person removed it."""


def who_wrote(
    datahub: DataHubClient, state: State, urn: str, pipelines: Sequence[str] = ()
) -> list[Provenance]:
    """`pipelines` are those whose old journals are read too."""
    ledger = Ledger(state, datahub.identity(), Author(""), dry_run=True, journals=pipelines)
    view = CatalogView(datahub, ledger)
    aspects = sorted({*view.record(urn).aspects, *edited_aspects(urn)})
    view.load({urn: aspects})
    entries = []
    for aspect in aspects:
        lines, facts, shared = view.lines(urn, aspect), view.facts(urn, aspect), is_shared(aspect)
        sources = tuple(writer for writer, sent in view.aspect_record(urn, aspect).sent.items() if any(sent))
        if sources and not shared and view.stored(urn, aspect):
            entries.append(Provenance(aspect, WHOLE, None, sources))
        for path in sorted({*lines, *(facts if shared else ())} - {WHOLE}):
            line, fact = lines.get(path, Line()), facts.get(path)
            if line.layers:
                entries.append(Provenance(aspect, path, fact, line.writers))
            elif line.foreign or (shared and fact is not None and (fact or aspect != "status")):
                entries.append(Provenance(aspect, path, fact, (), removed=fact is None))
    return entries
