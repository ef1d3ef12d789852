"""The merge policy: from what a writer wants, what DataHub has and the record, the writes and the new record.

It is pure. A person's removal holds against every writer. A writer takes back only its own values, and only
when no other writer still gives them.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from hubwire.catalog.facts import (
    Facts,
    Path,
    difference,
    digest,
    facts_of,
    is_manual,
    is_shared,
    is_still,
    same,
    source_of,
    with_facts,
    with_members_of,
)
from hubwire.catalog.patches import apply_patch, patched_facts
from hubwire.catalog.record import WHOLE, AspectRecord, Layer, Line, Lines, Sent
from hubwire.catalog.wants import PARTIAL, RELEASE, Author, Claim, Edits, Goal, Want
from hubwire.core.aspects import Aspect, Proposal, ProposalKind, Semantics, Stored, Write, is_key

WriteMode = Literal["events", "backfill", "undo"]

REMOVED: Path = ("removed",)
SOFT_DELETED = digest({"removed": True})
_PATCHES_REMEMBERED = 1000
_NOTHING = Line()


class Context(NamedTuple):
    urn: str
    aspect: str
    author: Author
    mode: WriteMode = "events"
    now: float = 0
    removals: Collection[tuple[str, str, Path]] = ()
    """The facts that events report as removed. The record may have no line for them."""

    def reports_removal(self, path: Path) -> bool:
        return (self.urn, self.aspect, path) in self.removals


class Decision(NamedTuple):
    writes: list[Write]
    changes: Facts
    """The facts that the writes change, apart from those of a source's own aspect."""
    lines: Lines
    sent: Sent


def observe(context: Context, stored: Stored | None, facts: Facts, lines: Lines) -> dict[Path, Line]:
    """Update the record's lines with the changes that people and other tools have made in DataHub."""
    author, shared = context.author, is_shared(context.aspect)
    columns = _columns(context.aspect, stored.value if stored and lines else None)
    if columns is not None:
        # A column that a rule itself dropped is still the rule's to restore.
        columns |= {path[1] for path, line in lines.items() if path[2:] == ("type",) and line.value is None}
    result = dict(lines)
    for path, line in lines.items():
        if line.foreign or (is_still(line.value, facts.get(path)) and _has_place(path, columns)):
            continue
        past = Line(undone=line.undone, at=line.at, rewrites=line.rewrites)
        if shared:
            result[path] = past._replace(before=line.value, foreign=True, edited=bool(line.layers))
        else:
            # The source has written its aspect again, which is nobody's edit.
            result[path] = past._replace(before=facts.get(path))
    # A backfill with another store, or the daemon under the same name, may have written a fact.
    if author.marks:
        for path, fact in facts.items():
            line = result.get(path, _NOTHING)
            if not (line.layers or line.edited) and author.marks(fact):
                result[path] = Line((Layer(author.name, fact),), at=line.at, rewrites=line.rewrites)
    return result


def declines(context: Context, path: Path, line: Line | None) -> bool:
    """Whether an absent fact must not be added, for example because a person removed it."""
    if line is None:
        return context.reports_removal(path)
    is_undone = context.author.name in line.undone and context.mode != "backfill"
    return line.foreign or is_undone or bool(line.layers)


def is_sent(proposal: Proposal, sent: Sent) -> bool:
    """Whether the source has sent this proposal before, so that an incremental run can skip it."""
    if proposal.drops or proposal.semantics is Semantics.OVERWRITE:
        return False
    return digest(proposal.value) in (sent[1:] if proposal.kind is ProposalKind.PATCH else sent[:1])


def decide(context: Context, wants: Iterable[Want], stored: Stored | None, record: AspectRecord) -> Decision:
    """Apply a writer's wants for one aspect, in order. The record's lines come from `observe`."""
    merge = _Merge(context, stored, record)
    for want in wants:
        merge.apply(want)
    return merge.decision()


class _Merge:
    def __init__(self, context: Context, stored: Stored | None, record: AspectRecord) -> None:
        self._context = context
        self._stored = stored
        self._aspect, self._writer = context.aspect, context.author.name
        self._shared = is_shared(context.aspect)
        self._is_new = record.sent.get(self._writer) in (None, (PARTIAL,))
        self._sent = ("",) if self._is_new else record.sent[self._writer]
        self._lines = dict(record.lines)
        self._value = stored.value if stored else None
        self._known_facts: Facts | None = None
        self._unapplied: Facts = {}
        self._changes: Facts = {}
        self._patches: list[Write] = []
        self._template: Aspect = {}
        """For a new aspect: the source's fields that are no facts, such as audit stamps."""

    def apply(self, want: Want) -> None:
        if isinstance(want, Goal):
            self._goal(want)
        elif isinstance(want, Claim):
            self._claim(want)
        elif isinstance(want, Edits):
            self._edits(want)
        elif want.kind is ProposalKind.PATCH:
            self._patch(want)
        else:
            if self._shared:
                self._shared_aspect(want)
            else:
                self._own_aspect(want)
            if self._sent[0] != (sent := digest(want.value)):
                self._sent = (sent,)

    def decision(self) -> Decision:
        stored, aspect = self._stored, self._aspect
        value, old = self._current(), stored.value if stored else None
        write = None if value is old else Write.if_changed(stored, self._context.urn, aspect, value)
        sent = ("",) if self._context.mode == "undo" else self._sent
        writes = [write, *self._patches] if write else self._patches
        return Decision(writes, self._changes if write else {}, self._lines, sent)

    @property
    def _facts(self) -> Facts:
        # Computed on demand, since a plain schema is never taken apart.
        if self._known_facts is None:
            self._known_facts = facts_of(self._aspect, self._value)
        return self._known_facts

    def _current(self) -> Aspect | None:
        if self._unapplied:
            value = with_facts(self._aspect, self._value, self._unapplied)
            self._value = value | self._template if value and self._value is None else value
            self._unapplied = {}
        return self._value

    def _own_aspect(self, proposal: Proposal) -> None:
        """An aspect that is the source's to replace."""
        aspect, current, value = self._aspect, self._current(), proposal.value
        if proposal.kind is ProposalKind.DELETE:
            value = None
        elif current is not None and is_key(aspect):
            return
        elif current is not None and proposal.semantics is not Semantics.OVERWRITE:
            value = proposal.merge(current, value) if proposal.merge else value
            if proposal.semantics is Semantics.PATCH:
                value = with_members_of(aspect, current, value)
        if proposal.drops:
            value = with_facts(aspect, value, dict.fromkeys(facts_of(aspect, value).keys() & proposal.drops))
        if value and self._lines:
            # Other writers' values stay for as long as the source's value under them is the same.
            facts, columns = facts_of(aspect, value), _columns(aspect, value)
            standing = {
                path: self._facts.get(path)
                for path, line in self._lines.items()
                if line.layers and line.before == facts.get(path) and _has_place(path, columns)
            }
            value = with_facts(aspect, value, standing)
        # Transformers give their results in any order, with empty lists where no rule matched.
        if value == current or (proposal.semantics and not difference(aspect, current, value)):
            return
        self._value, self._known_facts, self._sent = value, None, self._sent[:1]
        if self._lines:
            self._lines = observe(self._context, Stored(value or {}, ""), self._facts, self._lines)

    def _shared_aspect(self, proposal: Proposal) -> None:
        """An aspect that people edit too."""
        aspect, semantics = self._aspect, proposal.semantics
        value = {} if proposal.kind is ProposalKind.DELETE else proposal.value
        facts, patches = facts_of(aspect, value), semantics is Semantics.PATCH
        if not patches:
            self._adopt()
        if proposal.merge and self._current() is not None:
            merged = facts_of(aspect, proposal.merge(self._current() or {}, value))
            facts = {path: merged[path] for path in facts if path in merged}
        forced = {path for path in proposal.drops if path in self._facts or path in facts}
        facts |= dict.fromkeys(forced)
        if semantics is Semantics.OVERWRITE:
            facts = dict.fromkeys(self._facts) | facts
            forced = set(facts)
        elif self._is_taken_over(semantics):
            return
        self._template = {field: value[field] for field in ("auditStamp", "lastModified") if field in value}
        goal = Goal(proposal.urn, aspect, facts, frozenset(forced), complete=not patches, replaces=False)
        self._goal(goal, kept=patches, exact=semantics is None, spares_kept=bool(value))

    def _is_taken_over(self, semantics: Semantics | None) -> bool:
        """Whether a person has set an aspect whose facts make sense only together."""
        if WHOLE in self._lines:
            return True
        if self._aspect != "deprecation" and (self._aspect != "domains" or semantics):
            return False
        unowned = (path for path in self._facts if not self._lines.get(path, _NOTHING).layers)
        return any(unowned) or any(line.edited for line in self._lines.values())

    def _patch(self, proposal: Proposal) -> None:
        aspect, current = self._aspect, self._current()
        if self._shared or aspect == "datasetProperties":
            with suppress(ValueError):
                facts = patched_facts(aspect, current, proposal.value)
                if self._shared:
                    self._adopt(
                        facts if aspect == "status" else [path for path in facts if facts[path] is None]
                    )
                    facts = {path: RELEASE if fact is None else fact for path, fact in facts.items()}
                self._goal(Goal(proposal.urn, aspect, facts, replaces=not self._shared), kept=True)
                return
        # Any other patch is the server's to apply, or to refuse.
        patches = dict.fromkeys([*self._sent[1:], digest(proposal.value)])
        self._sent = (self._sent[0], *list(patches)[-_PATCHES_REMEMBERED:])
        with suppress(ValueError):
            if current and apply_patch(aspect, current, proposal.value) == current:
                return
        self._patches.append(Write(proposal.urn, aspect, proposal.value, "PATCH"))

    def _adopt(self, paths: Iterable[Path] | None = None) -> None:
        adopts = self._context.author.adopts
        if self._is_new and self._stored and adopts and adopts(self._stored):
            for path in self._facts if paths is None else paths:
                fact = self._facts.get(path)
                if not source_of(fact) and not is_manual(fact):
                    self._own(path)

    def _own(self, path: Path) -> None:
        line = self._lines.get(path, _NOTHING)
        if path in self._facts and not (line.layers or line.edited):
            self._lines[path] = Line((Layer(self._writer, self._facts[path]),), at=self._context.now)

    def _claim(self, claim: Claim) -> None:
        if not self._is_new:
            return
        self._sent, now = (claim.sent,), self._context.now
        for path in claim.ours:
            self._own(path)
        for path in claim.offered if self._shared else ():
            if not self._lines.get(path, _NOTHING).layers:
                self._lines.setdefault(path, Line(foreign=True, edited=path not in self._facts, at=now))
        if claim.sent == SOFT_DELETED and self._facts.get(REMOVED) is False:
            self._lines.setdefault(REMOVED, Line(before=True, foreign=True, edited=True, at=now))

    def _edits(self, edits: Edits) -> None:
        for path, value in edits.facts.items():
            line, fact = self._lines.get(path, _NOTHING), self._facts.get(path)
            is_peoples = line.foreign or (fact is not None and not line.layers and not self._is_live(fact))
            if edits.force or not is_peoples:
                self._set(path, Line(foreign=True, edited=True), value)

    def _goal(
        self, goal: Goal, *, kept: bool = False, exact: bool = False, spares_kept: bool = False
    ) -> None:
        """`exact` also rewrites an entry of the writer's that differs only in its details."""
        if is_key(self._aspect):
            # A key aspect creates a tag or a term. It is not recorded: an undo would delete the entity.
            self._value = self._value or with_facts(self._aspect, None, goal.facts)
            return
        for path in dict.fromkeys([*goal.facts, *self._lines, *self._facts]) if goal.complete else goal.facts:
            line, value = self._lines.get(path, _NOTHING), goal.facts.get(path, RELEASE)
            own = line.layer_of(self._writer)
            if (
                own
                and line.first
                and self._context.reports_removal(path)
                and source_of(self._facts.get(path))
            ):
                # No writer has taken it back, so the removal was a person's, and its event came late.
                self._set(path, Line(foreign=True, edited=True), None)
            elif value is RELEASE:
                if not own:
                    self._note(path, line)
                elif not (own.kept and spares_kept):
                    self._release(path, line)
            else:
                stays = kept or (spares_kept and value is None)
                layer = Layer(self._writer, value, path in goal.side, stays)
                if own:
                    self._change(goal, path, line, layer, exact)
                else:
                    self._add(goal, path, line, layer)

    def _note(self, path: Path, line: Line) -> None:
        """Remember a person's value, so that its removal counts, or a removal that an event reports."""
        if (fact := self._facts.get(path)) is None:
            is_peoples = path not in self._lines and self._context.reports_removal(path)
        else:
            is_peoples = self._shared and not self._is_live(fact)
        if is_peoples and not (line.foreign or line.layers):
            self._lines[path] = line._replace(foreign=True, before=None, at=self._context.now)

    def _release(self, path: Path, line: Line) -> None:
        layers = tuple(layer for layer in line.layers if layer.writer != self._writer)
        undone = (*line.undone, self._writer) if self._context.mode == "undo" else line.undone
        self._stack(path, line._replace(layers=layers, undone=undone))

    def _change(self, goal: Goal, path: Path, line: Line, layer: Layer, exact: bool) -> None:
        """Give a new value, or the same again, for a fact that the writer gives already."""
        index = line.writers.index(self._writer)
        own, others = line.layers[index], [*line.layers[:index], *line.layers[index + 1 :]]
        if is_still(layer.value, own.value) if exact else self._same(path, own.value, layer.value):
            layer = layer._replace(value=own.value)
        elif not others and self._same(path, line.before, layer.value):
            self._release(path, line)
            return
        # It comes to the top if it is news, unless another writer has put a different value over the old one.
        rises = path in goal.forced or self._same(path, own.value, line.value) or self._aspect == "status"
        is_news = path in goal.forced or layer.value is not own.value
        on_top = rises and is_news and not self._same(path, layer.value, line.value)
        others.insert(len(others) if on_top else index, layer)
        self._stack(path, line._replace(layers=tuple(others)))

    def _add(self, goal: Goal, path: Path, line: Line, layer: Layer) -> None:
        """Give a value for a fact that the writer does not give yet."""
        if self._writer in line.undone and self._context.mode != "backfill":
            self._note(path, line)
            return
        fact, undone = self._facts.get(path), tuple(name for name in line.undone if name != self._writer)
        differs, is_status = not self._same(path, fact, layer.value), self._aspect == "status"
        if line.layers:
            if differs and (path in goal.forced or is_status or (goal.replaces and fact is not None)):
                self._stack(path, line._replace(layers=(*line.layers, layer), undone=undone))
            # A layer at the bottom would hide the value that an undo has to restore.
            elif line.before is None or not differs:
                self._stack(path, line._replace(layers=(layer, *line.layers), undone=undone))
        elif self._may_replace(goal, path, line) if differs else self._is_live(fact):
            first = path not in self._lines
            self._set(path, Line((layer,), fact, undone=undone), layer.value if differs else fact, first)
        else:
            self._note(path, line)

    def _may_replace(self, goal: Goal, path: Path, line: Line) -> bool:
        """Whether the writer may change a fact that no writer gives."""
        fact = self._facts.get(path)
        if path in goal.forced:
            return True
        if fact is None:
            is_open = not self._shared or self._aspect == "status"
            return is_open or not declines(self._context, path, self._lines.get(path))
        if self._is_live(fact):
            return not (line.edited and line.before)
        return goal.replaces and not line.edited

    def _is_live(self, fact: Any) -> bool:
        """`removed: false` is every entity's default. It is an edit only where it reverses a soft delete."""
        return fact is False and self._aspect == "status"

    def _same(self, path: Path, left: Any, right: Any) -> bool:
        return same(self._aspect, path, left, right)

    def _stack(self, path: Path, line: Line) -> None:
        """Store a line whose layers may have changed, and give the fact its top value."""
        old = self._lines[path]
        if line != old:
            self._set(path, line, self._facts.get(path) if line.value == old.value else line.value)

    def _set(self, path: Path, line: Line, value: Any, first: bool = False) -> None:
        line = line._replace(at=self._context.now, rewrites=self._lines.get(path, _NOTHING).rewrites)
        if value != self._facts.get(path):
            line = line._replace(first=first)
            self._unapplied[path] = self._changes[path] = value
            if value is None:
                del self._facts[path]
            else:
                self._facts[path] = value
        self._lines[path] = line


def _columns(aspect: str, value: Aspect | None) -> set[str] | None:
    """The columns that a schema's facts can be about. None for any other aspect."""
    if aspect != "schemaMetadata":
        return None
    return {field["fieldPath"] for field in (value or {}).get("fields", [])}


def _has_place(path: Path, columns: set[str] | None) -> bool:
    return columns is None or path[0] != "fields" or path[1] in columns
