"""Carries over the memory that each sync kept in the bucket before there was one ownership record."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hubwire.catalog.facts import digest, is_shared, list_of
from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.record import WHOLE, WriterRole
from hubwire.catalog.view import CatalogView
from hubwire.catalog.wants import MIRROR, PARTIAL, Claim
from hubwire.catalog.writer import CatalogWriter
from hubwire.core import jsonio
from hubwire.core.failed_record import NewerFormatError
from hubwire.core.parallel import chunks
from hubwire.core.urn_limits import urn_fault
from hubwire.stores.base import Blobs

_VERSION = 1

_Notes = dict[str, dict[str, Any]]
"""By aspect: digests of what the source `sent`, and of what the sync `wrote` whole or `added` to a list;
the keys that it `offered`; and `aside` if only a transformer named the entity."""


def carry_over_memory(writer: CatalogWriter, blobs: Blobs, key: str) -> None:
    """Every step can be repeated, and the memory is deleted last, so a kill loses nothing."""
    if (content := blobs.get(key)) is None:
        return
    memory = jsonio.loads(content)
    if memory.get("version", _VERSION) > _VERSION:
        raise NewerFormatError(blobs.uri(key), memory["version"], _VERSION)
    if memory.get("server") != digest(writer.datahub.server):
        return
    # It may hold a URN that DataHub never stored.
    entities = {urn: notes for urn, notes in memory["entities"].items() if not urn_fault(urn)}
    claiming = replace(writer, options=replace(writer.options, mode="backfill"))
    for chunk in chunks(entities.items(), AT_ONCE):
        claiming.settle(partial(_claims, dict(chunk)))
        own = (
            urn for urn, notes in chunk if not (notes and all(note.get("aside") for note in notes.values()))
        )
        writer.ledger.assign(own, WriterRole.SOURCE)
    if not (writer.options.dry_run or writer.ledger.dry_run):
        blobs.delete(key)


def _claims(entities: dict[str, _Notes], view: CatalogView) -> Iterator[Claim]:
    shared = {
        urn: [name for name in notes if is_shared(name) and "#" not in name]
        for urn, notes in entities.items()
    }
    # A mirror's own values are in its notes in DataHub. The memory has what its transformers added.
    is_mirror = view.ledger.author.name.startswith(MIRROR)
    if is_mirror:
        shared = {urn: [name for name in shared[urn] if "added" in entities[urn][name]] for urn in shared}
    view.load(shared)
    for urn, aspects in shared.items():
        for aspect in aspects:
            note, facts, listed = entities[urn][aspect], view.facts(urn, aspect), list_of(aspect)
            offered = {(listed[0], key) for key in note.get("offered", [])} if listed else set()
            if "added" in note:
                ours = {path for path, fact in facts.items() if note["added"].get(path[-1]) == digest(fact)}
                edited = False
            else:
                value = view.value(urn, aspect)
                if aspect == "status":
                    value = {"removed": facts.get(("removed",))}
                untouched = digest(value) == note.get("wrote", note.get("sent"))
                ours, edited = set(facts) if untouched else set(), "wrote" in note and not untouched
            # A digest does not say which fact of a whole aspect a person changed.
            whole = {WHOLE} if edited and not listed else set()
            sent = PARTIAL if is_mirror else note.get("sent", "")
            yield Claim(urn, aspect, frozenset(ours), frozenset({*offered, *whole}), sent)
