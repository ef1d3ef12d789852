"""The plugin reference, from the models that check the files."""

import json
import types
import typing
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from hubwire.config.alert import AlertSettings
from hubwire.config.datahub_cloud_source import DataHubCloudSource
from hubwire.config.models import ActionSettings
from hubwire.config.search_source import SearchSource
from hubwire.config.sync_file import Packages, Schedule
from hubwire.plugins.registry import KINDS, SYNC_SOURCE, known_plugins
from hubwire.plugins.spec import PluginSpec, is_model

_HEAD = """# Plugin reference

Written by `hubwire schema --reference` from the models that check your files. [Pipelines](pipelines.md),
[actions](actions.md) and [syncs](syncs.md) explain them.
"""
_TABLE_HEAD = "| Setting | Takes | Default | |\n|---|---|---|---|"
_BLOCKS: list[tuple[str, str, type[BaseModel]]] = [
    ("actions", "Each [entry](pipelines.md#several-actions) has `type`, `config` and these.", ActionSettings),
    ("alert", "Tell the actions only of changes. See [alerts](alerts.md).", AlertSettings),
    ("source", "The `config` of [`datahub-cloud`](events-api.md).", DataHubCloudSource),
    ("source", "The `config` of [`search`](policies.md).", SearchSource),
]
_WORDS = {str: "text", int: "whole number", float: "number", bool: "true or false", Any: "any"}


def reference(plugins: Sequence[PluginSpec] = ()) -> str:
    """The page for the built-in plugins and a project's own `plugins`."""
    lines = [_HEAD, "## Pipeline files\n"]
    for key, doc, model in _BLOCKS:
        lines += [f"### `{key}`\n", f"{doc}\n", _TABLE_HEAD, *_rows(model, "", ()), ""]
    lines += ["## Recipes\n", "What Hubwire adds to DataHub's recipe.\n", _TABLE_HEAD]
    lines += [*_rows(Schedule, "", ()), *_rows(Packages, "", ()), ""]
    for kind in KINDS:
        lines.append(f"## {'Source' if kind is SYNC_SOURCE else kind.name.title()}s\n")
        for spec in known_plugins(kind, plugins):
            lines += [f"### `{spec.name}`\n", f"{spec.doc}\n"]
            if spec.config:
                lines += [_TABLE_HEAD, *_rows(spec.config, "", ()), ""]
    return "\n".join(lines)


def _rows(model: type[BaseModel], prefix: str, within: tuple[type, ...]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        cells = [f"`{key}`", _takes(field.annotation), _default(field), field.description or ""]
        yield f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |"
        for inner, step in _blocks(field.annotation, "."):
            if inner not in (*within, model):
                yield from _rows(inner, key + step, (*within, model))


def _blocks(annotation: Any, step: str) -> Iterator[tuple[type[BaseModel], str]]:
    if is_model(annotation):
        if not getattr(annotation, "is_a_value", False):
            yield annotation, step
    else:
        deeper = {list: f"[]{step}", dict: f".NAME{step}"}.get(typing.get_origin(annotation), step)
        yield from (block for argument in typing.get_args(annotation) for block in _blocks(argument, deeper))


def _takes(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _takes(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " or ".join(
            dict.fromkeys(_takes(choice) for choice in arguments if choice is not types.NoneType)
        )
    if origin is typing.Literal or (isinstance(annotation, type) and issubclass(annotation, Enum)):
        return ", ".join(f"`{choice}`" for choice in arguments or [member.value for member in annotation])
    if origin in (list, frozenset) and arguments:
        return f"list of {_takes(arguments[0])}"
    return getattr(annotation, "is_a_value", None) or _WORDS.get(annotation, "block")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = None if field.default_factory else field.default
    if value is None or (isinstance(value, list | dict | frozenset | str) and not value):
        return ""
    return f"`{json.dumps(value, default=to_jsonable_python)}`"
