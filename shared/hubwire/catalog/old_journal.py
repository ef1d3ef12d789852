"""Reads the journal that each pipeline kept before there was one ownership record.

An entity's item is merged into its record when any writer next reads that, and is never changed.
"""

from collections.abc import Iterator

from hubwire.catalog.record import AspectRecord, Intent, Layer, Line, OwnershipRecord, WriterRole
from hubwire.config.file import ConfigFile
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, pipeline_paths
from hubwire.core.names import slug
from hubwire.core.parallel import in_order
from hubwire.stores.base import State, Value, read, update

ANY_PREFIX = "*#journal#"
"""For IAM: how the keys of every pipeline's journal begin."""
_INDEX = ("ownership:journals", "index")
"""Its `pipelines` say, by name, whether each has a journal."""
_SHARDS = "0123456789abcdef"


def prefix(pipeline: str) -> str:
    return f"{slug(pipeline)}#journal#"


def entities(state: State, pipeline: str) -> Iterator[str]:
    return (value["urn"] for shard in _SHARDS for value in state.values(prefix(pipeline) + shard))


def find(state: State, file: ConfigFile, *, dry_run: bool = False) -> list[str]:
    """The pipelines that have a journal, of those that are or were in a file's project.

    No journal is written any more, so each pipeline's is looked for once, and the answer is stored.
    """
    folder = file.root / "pipelines"
    files, _ = load_all(PipelineFile, pipeline_paths(folder) if folder.is_dir() else [], file.variables)
    item = read(state, _INDEX)
    known: dict[str, bool] = item.value.get("pipelines", {})
    names = sorted({other.name for other in files} - known.keys())
    answers = in_order(lambda name: any(entities(state, name)), names, len(_SHARDS))
    learnt = dict(zip(names, answers, strict=True))
    if learnt and not dry_run:
        update(state, _INDEX, lambda value: {"pipelines": value.get("pipelines", {}) | learnt}, known=item)
    return sorted(name for name, has_journal in (known | learnt).items() if has_journal)


def merged(record: OwnershipRecord, writer: str, journal: Value) -> OwnershipRecord:
    entries, intents = journal.get("entries", []), journal.get("intents", [])
    aspects = dict(record.aspects)
    for name in dict.fromkeys(item["aspect"] for item in (*entries, *intents)):
        known = record.aspect(name)
        lines = dict(known.lines)
        for entry in entries:
            if entry["aspect"] == name:
                path = tuple(entry["path"])
                lines[path] = _combined(lines.get(path), _line(writer, entry))
        unsettled = [_intent(writer, intent) for intent in intents if intent["aspect"] == name]
        aspects[name] = AspectRecord(lines, {**known.sent, writer: ("",)}, (*known.intents, *unsettled))
    return record._replace(
        aspects=aspects, writers={**record.writers, writer: WriterRole.EDITOR}, carried_over=True
    )


def _line(writer: str, entry: Value) -> Line:
    state, after, at = entry["state"], entry.get("after"), entry["at"]
    if state == "found" or entry.get("lapsed"):
        return Line(before=after, foreign=True, edited=state == "wrote", at=at)
    if state == "wrote":
        layer = Layer(writer, after, entry.get("side", False))
        return Line((layer,), entry.get("before"), first=entry.get("first", False), at=at)
    return Line(before=after, undone=(writer,) if state == "undone" else (), at=at)


def _intent(writer: str, intent: Value) -> Intent:
    lines = {tuple(entry["path"]): _line(writer, entry) for entry in intent["entries"]}
    return Intent(lines, ("",), intent["id"], writer, max(int(intent["over"]), 0), intent["at"])


def _combined(known: Line | None, old: Line) -> Line:
    """Merge two lines. An old journal took other writers' values for a person's, so a writer's line wins."""
    if known is None or (known.foreign and not known.edited and (old.layers or old.edited)):
        return old
    return known._replace(undone=(*known.undone, *old.undone))
