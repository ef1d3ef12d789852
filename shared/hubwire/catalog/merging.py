"""What to store, given the source's value, DataHub's, and what we did before.

Ingestion and people write some of the same aspects. There an edit is kept, and a removal is an edit.
"""

from collections.abc import Callable
from typing import Any

from hubwire.catalog.memory import Note, digest
from hubwire.model.catalog import Aspect, Proposal

_BUILT_IN_OWNERSHIP = "urn:li:ownershipType:__system__"


def _owner(owner: Aspect) -> str:
    """One role is written as `type` by older clients and as `typeUrn` by the UI."""
    role = owner.get("typeUrn") or _BUILT_IN_OWNERSHIP + owner.get("type", "none").lower()
    return f"{owner['owner']} {role}"


_SHARED_LISTS: dict[str, tuple[str, Callable[[Aspect], str]]] = {
    "globalTags": ("tags", lambda tag: tag["tag"]),
    "glossaryTerms": ("terms", lambda term: term["urn"]),
    "ownership": ("owners", _owner),
    "institutionalMemory": ("elements", lambda link: link["url"]),
    "structuredProperties": ("properties", lambda assigned: assigned["propertyUrn"]),
}
_SHARED_WHOLE = ("domains", "deprecation", "corpUserEditableInfo", "corpGroupEditableInfo")


def decide(proposal: Proposal, current: Aspect | None, before: Note) -> tuple[Aspect | None, Note]:
    """The aspect as it should be (`current`, to leave it), and what to remember once it is so."""
    wanted, name = proposal.value, proposal.aspect
    note: Note = {"sent": digest(wanted)}
    if name in _SHARED_LISTS:
        return _merge_list(*_SHARED_LISTS[name], wanted, current, before, note)
    if name in _SHARED_WHOLE or name.startswith("editable"):
        untouched = digest(current) == before.get("wrote") or (current is None and "wrote" not in before)
        if untouched or current == wanted:
            return wanted, note | {"wrote": note["sent"]}
        return current, before | note
    if current is None:
        return wanted, note
    if name == "status":
        # A soft delete by a person stands until the source itself says something new.
        return (current if before.get("sent") == note["sent"] else current | wanted), note
    return (proposal.merge(current, wanted) if proposal.merge else wanted), note


def _merge_list(
    field: str, key: Callable[[Aspect], str], wanted: Aspect, current: Aspect | None, before: Note, note: Note
) -> tuple[Aspect | None, Note]:
    offered = {key(entry): entry for entry in wanted.get(field, [])}
    present = {key(entry): entry for entry in (current or {}).get(field, [])}
    # Ours is what we added and nobody has changed since.
    ours = {name for name, added in before.get("added", {}).items() if digest(present.get(name)) == added}
    new = [name for name in offered if name not in present and name not in before.get("offered", [])]
    entries: list[Any] = [
        offered[name] if (name := key(entry)) in ours else entry
        for entry in (current or {}).get(field, [])
        if key(entry) in offered or key(entry) not in ours
    ]
    entries += [offered[name] for name in new]
    note |= {
        "offered": list(offered),
        "added": {name: digest(offered[name]) for name in (*ours, *new) if name in offered},
    }
    if entries == (current or {}).get(field, []):
        return current, note
    return {**wanted, **(current or {}), field: entries}, note


def keep_other_fields(current: Aspect, wanted: Aspect) -> Aspect:
    """For a source that knows only some fields of an aspect."""
    merged = current | wanted
    if "customProperties" in wanted:
        merged["customProperties"] = current.get("customProperties", {}) | wanted["customProperties"]
    return merged


def keep_existing(current: Aspect, wanted: Aspect) -> Aspect:
    return current


def keep_field_annotations(current: Aspect, wanted: Aspect) -> Aspect:
    """For the schema of a source that has no descriptions, tags or terms of its own."""
    annotations = {
        field["fieldPath"]: {
            name: field[name] for name in ("description", "globalTags", "glossaryTerms") if name in field
        }
        for field in current.get("fields", [])
    }
    return wanted | {
        "fields": [field | annotations.get(field["fieldPath"], {}) for field in wanted["fields"]]
    }
