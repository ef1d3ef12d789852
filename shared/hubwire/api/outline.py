"""A pipeline's steps, as its file writes them. No plugin is loaded and no variable is expanded."""

from collections.abc import Iterable, Iterator
from typing import Any

from hubwire.api.views import Step, StepKind
from hubwire.config.pipeline_file import PipelineFile

# Only known keys are shown, because any other setting may be a secret.
_SCOPE_KEYS = ("every", "cron", "timezone", "types", "platform", "env", "domain", "tags", "terms", "query")
_ALERT_KEYS = ("firing", "key", "for", "repeat")
_ROUTING_KEYS = ("when", "for_each")


def steps_of(file: PipelineFile) -> Iterator[Step]:
    """In the order in which an event meets them. An invalid file gives those that can be recognised."""
    top = _block(file.document.data)
    source = _block(top.get("source"))
    yield _step("source", source, _picked(_block(source.get("config")), _SCOPE_KEYS))
    for block in _blocks(top.get("filters")):
        yield _step("filter", block, _conditions(block.get("type"), _block(block.get("config"))))
    if block := _block(top.get("filter")):
        yield Step(kind="filter", type="event_type", name=None, settings=_picked(block, ("event_type",)))
    for block in _blocks(top.get("transform")):
        yield _step("transform", block, {})
    if block := _block(top.get("alert")):
        yield Step(kind="alert", type="alert", name=None, settings=_picked(block, _ALERT_KEYS))
    for block in _blocks(top.get("actions") or [top.get("action")]):
        yield _step("action", block, _picked(block, _ROUTING_KEYS))


def _conditions(filter_type: Any, config: dict[str, Any]) -> dict[str, str]:
    """What a built-in filter passes. The settings of a user's own are unknown."""
    if filter_type == "event_type":
        return _picked({"event_type": list(_block(config.get("filter")))}, ["event_type"])
    if filter_type != "match":
        return {}
    conditions = {key: value for key, value in config.items() if key != "where"} | _block(config.get("where"))
    return _picked(conditions, conditions)


def _step(kind: StepKind, block: dict[str, Any], settings: dict[str, str]) -> Step:
    name = None if block.get("name") is None else str(block["name"])
    return Step(kind=kind, type=str(block.get("type", "")), name=name, settings=settings)


def _picked(block: dict[str, Any], keys: Iterable[str]) -> dict[str, str]:
    values = {key: block[key] for key in keys if block.get(key)}
    return {
        str(key): ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for key, value in values.items()
    }


def _block(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _blocks(value: Any) -> list[dict[str, Any]]:
    return [block for block in value if isinstance(block, dict)] if isinstance(value, list) else []
