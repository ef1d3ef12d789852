"""Applies a Gravitino event to DataHub, either from Gravitino's API or from the event's own payload."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.writer import CatalogWriter, batches
from hubwire.core.aspects import Proposal
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.parallel import chunks
from hubwire.integrations.gravitino.aspects import GravitinoObject
from hubwire.integrations.gravitino.changes import ANY_KIND, GravitinoChange
from hubwire.integrations.gravitino.client import CONTAINERS, Ref, ServerError, UnknowableError
from hubwire.integrations.gravitino.mirror import Mirror
from hubwire.integrations.gravitino.reader import GravitinoReader
from hubwire.integrations.gravitino.renames import copy_edits, successor
from hubwire.stores.watermarks import Watermarks

_REFUSALS_SHOWN = 5


@dataclass
class Follower:
    _mirror: Mirror
    _writer: CatalogWriter

    def _write(self, groups: Iterable[list[Proposal]]) -> None:
        """An entity that DataHub refuses is named, after the others are written."""
        refusals = [message for batch in batches(groups) for message in self._writer.publish(batch).values()]
        if refusals:
            raise PermanentError(" ".join(refusals[:_REFUSALS_SHOWN]))

    def _update(self, objects: Iterable[GravitinoObject]) -> None:
        for chunk in chunks(objects, AT_ONCE):
            self._write(proposals for _, _, proposals in self._mirror.updates(chunk))

    def _remove(self, refs: list[Ref]) -> None:
        self._write(self._mirror.removals(refs))

    def _with_descendants(self, refs: list[Ref]) -> list[Ref]:
        parents = [ref for ref in refs if ref.kind in (*CONTAINERS, "model")]
        return list(dict.fromkeys([*refs, *(self._mirror.descendants(parents) if parents else [])]))

    def _source(self, old: Ref) -> Ref | None:
        """The spelling under which a renamed object was mirrored.

        It may already be soft-deleted, because a sync can see a rename before its event arrives.
        """
        notes = self._mirror.notes(_case_variants(old))
        known = [variant for variant, note in notes.items() if note.get("kind") == old.kind]
        return min(known, key=lambda variant: bool(notes[variant].get("dropped")), default=None)

    def _copy_edits(self, old: Ref, new: Ref, position: list[int], *, is_gone: bool) -> bool:
        moves = {source: new} if (source := self._source(old)) else {}
        return copy_edits(self._mirror, self._writer, moves, position, is_gone=is_gone)


def _case_variants(ref: Ref) -> list[Ref]:
    """An event spells a name as the caller typed it, but catalogs such as Hive store it in lower case."""
    names = ref.names
    lowered = [
        tuple(name.lower() if index in indexes else name for index, name in enumerate(names))
        for indexes in ([3], [2], [2, 3])
    ]
    return list(dict.fromkeys([ref, *(Ref(ref.kind, variant) for variant in lowered)]))


@dataclass
class ApiFollower(Follower):
    """Used when `url` is set: the event says which object changed, and Gravitino gives its current state."""

    _reader: GravitinoReader

    def follow(self, change: GravitinoChange) -> None:
        if len(change.refs) > 1:
            change = change.about(self._subject(change))
        for ref in self._possible_kinds(change.ref):
            self._follow(change, ref)

    def _subject(self, change: GravitinoChange) -> Ref:
        """Resolve an ambiguous subject to an object that exists, preferring the one that is mirrored."""
        candidates = [ref for ref in change.refs if not self._reader.is_unsplit(ref)]
        if not self._reader.nests(change.ref):
            # Elsewhere `a/b` is a plain name, though the server answers to its nested form too.
            candidates.sort(
                key=lambda ref: (ref.has_dotted_name != change.ref.has_dotted_name, len(ref.ancestors))
            )
        if change.ref.kind == ANY_KIND:
            # Gravitino cannot give an owner or a tag to a name with a dot.
            return min(candidates, key=lambda ref: ref.has_dotted_name)
        known = self._mirror.known(candidates)
        candidates.sort(key=lambda ref: ref != known)
        return next(filter(self._is_readable, candidates), candidates[0])

    def _is_readable(self, ref: Ref) -> bool:
        try:
            return self._reader.exists(ref)
        except UnknowableError:
            # If no other candidate exists, following the first one raises its own error.
            return False

    def _follow(self, change: GravitinoChange, ref: Ref) -> None:
        loaded = self._reload(ref)
        mirrored = self._mirror.alive(_case_variants(ref))
        if loaded and ref.kind == "model":
            self._load_all(self._reader.children(loaded.ref))
        if change.verb == "alter" and (loaded is None or change.new_ref != change.ref):
            self._follow_rename(change, ref, mirrored, is_gone=loaded is None)
        if loaded is None:
            # Where case matters, another spelling is another object.
            gone = [variant for variant in mirrored if variant == ref or not self._reader.exists(variant)]
            self._remove(self._with_descendants(gone))
        elif change.verb == "drop" or ref.kind == "model":
            # The object may have been created again, without its former children.
            children = [child for child in self._with_descendants([loaded.ref]) if child != loaded.ref]
            existence = self._reader.map(self._reader.exists, children)
            self._remove([child for child, exists in zip(children, existence, strict=True) if not exists])

    def _possible_kinds(self, ref: Ref) -> list[Ref]:
        if ref.kind != ANY_KIND:
            return [ref]
        refs = [Ref(kind, ref.names) for kind in self._reader.leaf_kinds(ref)]
        return refs[:1] + self._mirror.alive(refs[1:])

    def _reload(self, ref: Ref) -> GravitinoObject | None:
        """Mirror an object, after any ancestors that DataHub lacks. Return None if Gravitino lacks it."""
        alive = self._mirror.alive(ref.ancestors)
        parents: list[GravitinoObject] = []
        for ancestor in ref.ancestors:
            if ancestor not in alive and (
                ancestor.kind == "schema" or self._mirror.urns.is_mirrored(ancestor)
            ):
                parent = self._load_parent(ancestor)
                if parent is None and ref.names[: len(ancestor.names)] != ancestor.names:
                    # Outside Iceberg, the schema `a:b` exists without a schema `a`.
                    continue
                if parent is None:
                    return None
                parents.append(parent)
                if len(parent.ref.names) < len(ref.names) and ancestor == ref.parent:
                    ref = parent.ref.child(ref.kind, ref.names[-1])
        loaded = self._reader.load(ref)
        if loaded:
            self._update([*parents, loaded])
        return loaded

    def _load_parent(self, ref: Ref) -> GravitinoObject | None:
        try:
            return self._reader.load(ref)
        except UnknowableError:
            # Loading the object itself shows whether that matters.
            return GravitinoObject(ref)

    def _load_all(self, refs: list[Ref]) -> None:
        wanted = list(filter(self._mirror.urns.is_mirrored, refs))
        self._update(filter(None, self._reader.map(self._reader.load, wanted)))

    def _follow_rename(self, change: GravitinoChange, old: Ref, mirrored: list[Ref], is_gone: bool) -> None:
        """Find the renamed object. A table's event lacks its new schema; other kinds lack the name too."""
        name = change.new_ref.names[-1]
        has_new_name = name.lower() != old.names[-1].lower()
        if has_new_name or (old.kind == "table" and mirrored and change.may_move and is_gone):
            if new := self._find_renamed(change, old, has_new_name):
                self._copy_edits(old, new, change.position, is_gone=is_gone)
                self._reload(new)
                return
            if has_new_name:
                self._hold_edits(old, old.renamed(name), change.position, is_gone)
        if old.parent and (source := self._source(old)):
            siblings = list(
                filter(self._mirror.urns.is_mirrored, self._reader.children(old.parent, [old.kind]))
            )
            known = self._mirror.alive(siblings)
            unmirrored = sorted(set(siblings) - set(known))
            if is_gone and change.state is None:
                self._copy_to_successor(source, known, unmirrored, change.position)
            self._load_trees(unmirrored)

    def _copy_to_successor(
        self, old: Ref, known: list[Ref], unmirrored: list[Ref], position: list[int]
    ) -> None:
        """If a sibling is the renamed object, copy its edits and those of all that it holds."""
        notes = self._mirror.notes([old, *known])
        notes |= {
            loaded.ref: loaded.note({})
            for loaded in self._reader.map(self._reader.find, unmirrored)
            if loaded
        }
        if new := successor(notes.pop(old), notes, set(unmirrored)):
            sources = {_moved(ref, new, old): ref for ref in self._reader.walk([new])}
            moves = {ref: sources[ref] for ref, note in self._mirror.notes(sources).items() if note}
            copy_edits(self._mirror, self._writer, moves, position, is_gone=True)

    def _load_trees(self, roots: list[Ref]) -> None:
        """A catalog whose backend is down fails the event, but only after the others are mirrored."""
        failures = []
        for _, trees in groupby(roots, lambda root: root.catalog):
            try:
                self._load_all(list(self._reader.walk(list(trees))))
            except ServerError as error:
                failures.append(str(error))
        if failures:
            raise TransientError(" ".join(failures))

    def _find_renamed(self, change: GravitinoChange, old: Ref, has_new_name: bool) -> Ref | None:
        """A table in another schema matches only if it is not yet mirrored and has the same columns."""
        name = change.new_ref.names[-1]
        if has_new_name and (in_same_schema := self._reader.find(old.renamed(name))):
            return in_same_schema.ref
        elsewhere = [schema.child(old.kind, name) for schema in self._reader.schemas(old.catalog)]
        known = {old, *self._mirror.alive(elsewhere)}
        for candidate in elsewhere:
            loaded = None if candidate in known else self._reader.find(candidate)
            if loaded and (change.state is None or _columns(loaded.state) == _columns(change.state)):
                return loaded.ref
        return None

    def _hold_edits(self, old: Ref, new: Ref, position: list[int], is_gone: bool) -> None:
        """The table was since renamed again or dropped. Keep its edits under `new` for that later event."""
        if self._copy_edits(old, new, position, is_gone=is_gone) and not self._mirror.alive([new]):
            self._update([GravitinoObject(new)])
            self._remove([new])


def _moved(ref: Ref, root: Ref, new_root: Ref) -> Ref:
    """The name of `ref`, which is `root` or lies under it, once `root` is called `new_root`."""
    depth = len(root.names) - 1
    # The name of a nested schema begins with its parent's.
    name = new_root.names[depth] + ref.names[depth].removeprefix(root.names[depth])
    return Ref(ref.kind, (*new_root.names[:depth], name, *ref.names[depth + 1 :]))


def _columns(state: dict[str, Any] | None) -> list[str]:
    return [str(column["name"]).lower() for column in (state or {}).get("columns") or []]


def is_conclusive(change: GravitinoChange, *, purges: bool) -> bool:
    """Whether the operation succeeded. A failed one sends the same event, without state or `existed`."""
    if change.verb in ("drop", "purge"):
        return change.existed or (change.verb == "purge" and purges)
    return change.state is not None or (change.verb == "create" and change.ref.kind != "table")


@dataclass
class PayloadFollower(Follower):
    """Used without `url`: applies the state in the event, unless a newer event has already been applied."""

    _watermarks: Watermarks

    def follow(self, change: GravitinoChange) -> None:
        if len(change.refs) > 1:
            change = change.about(self._subject(change))
        if change.verb in ("drop", "purge"):
            self._drop(change.ref, change.position)
            return
        old, new = change.ref, self._with_mirrored_parent(change.new_ref)
        renamed = new.names[-1].lower() != old.names[-1].lower()
        dropped_since = any(
            self._watermarks.is_past(f"dropped {_watermark_key(ancestor)}", change.position)
            for ancestor in new.ancestors
        )
        is_newer = not dropped_since and self._watermarks.admits(_watermark_key(new), change.position)
        if renamed and (is_newer or self._mirror.notes([new])[new]):
            is_gone = not self._watermarks.is_past(_watermark_key(old), change.position)
            self._copy_edits(old, new, change.position, is_gone=is_gone)
        if is_newer:
            # An older event that drops a parent may still arrive, and must not remove this object.
            for ancestor in new.ancestors:
                self._watermarks.admits(_watermark_key(ancestor), change.position)
            alive = self._mirror.alive(new.ancestors)
            missing = [GravitinoObject(ancestor) for ancestor in new.ancestors if ancestor not in alive]
            self._update([*missing, GravitinoObject(new, change.state)])
        if renamed:
            self._drop(old, change.position)

    def _subject(self, change: GravitinoChange) -> Ref:
        """Resolve an ambiguous subject to the mirrored object, or else to the one that the state names."""
        named = (ref for ref in change.refs if change.about(ref).new_ref == ref)
        return self._mirror.known(change.refs) or next(named, change.ref)

    def _drop(self, ref: Ref, position: list[int]) -> None:
        self._watermarks.admits(f"dropped {_watermark_key(ref)}", position)
        self._watermarks.admits(_watermark_key(ref), position)
        refs = self._with_descendants(self._mirror.alive(_case_variants(ref))[:1])
        self._remove(
            [child for child in refs if not self._watermarks.is_past(_watermark_key(child), position)]
        )

    def _with_mirrored_parent(self, ref: Ref) -> Ref:
        if ref.parent is None or ref.kind in CONTAINERS:
            return ref
        parents = self._mirror.alive(_case_variants(ref.parent))
        return parents[0].child(ref.kind, ref.names[-1]) if parents else ref


def _watermark_key(ref: Ref) -> str:
    return f"{len(ref.names)} {str(ref).lower()}"
