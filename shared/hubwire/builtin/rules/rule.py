"""Loads and checks the entries of a `transformers:` list."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from hubwire.compat.rule import Rule
from hubwire.config.document import KeyPath
from hubwire.config.file import ConfigFile
from hubwire.config.models import Block
from hubwire.config.reader import SettingsReader
from hubwire.core.aspects import Semantics
from hubwire.core.errors import ConfigError, Problem, describe
from hubwire.core.names import suggest
from hubwire.core.settings import as_list
from hubwire.plugins.registry import import_attribute, make_importable
from hubwire.plugins.spec import LoadError

_PATTERNS = ("extract_tags_regex", "input_pattern", "pattern_for_cleanup", "tag_pattern")
_ON_CONFLICT = ("DO_UPDATE", "DO_NOTHING")


def sdk() -> ModuleType:
    try:
        from hubwire.compat import transformers
    except ModuleNotFoundError:
        raise LoadError("transformers are acryl-datahub's. Install hubwire[transformers].") from None
    return transformers


def _load(block: Block, folders: Sequence[Path]) -> Rule:
    # A callback is imported by the SDK itself.
    make_importable(folders)
    known = sdk().installed()
    if block.type not in known and not set(block.type) & set(".:"):
        raise LoadError(f"there is no transformer {block.type}. {suggest(block.type, known)}")
    target = known.get(block.type, block.type)
    transformer = import_attribute(target, folders, "transform") if isinstance(target, str) else target
    if not sdk().is_transformer(transformer):
        raise LoadError(f"{block.type} is not a subclass of acryl-datahub's Transformer.")
    return Rule(block.type, transformer, block.config)


def load_rules(blocks: list[Block], folders: Sequence[Path]) -> list[Rule]:
    try:
        return [_load(block, folders) for block in blocks]
    except LoadError as error:
        raise ConfigError.of(f"transformers: {error}") from None


def check_rules(file: ConfigFile, reader: SettingsReader, at: KeyPath, *, live: bool) -> list[Problem]:
    """Raise ConfigError with all mistakes, or return the warnings. No user's class is constructed."""
    problems: list[Problem] = []
    warnings: list[Problem] = []
    for index in range(len(file.document.get(at) or [])):
        try:
            warnings += _check(file, reader, (*at, index), live)
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
    return warnings


def _check(file: ConfigFile, reader: SettingsReader, at: KeyPath, live: bool) -> Iterator[Problem]:
    document, settings = file.document, (*at, "config")
    block = reader.check(at, Block)
    if block is None:
        return
    try:
        rule = _load(block, file.folders)
    except LoadError as error:
        raise document.error((*at, "type"), file.variables.redactor(str(error))) from None
    if rule.semantics is Semantics.OVERWRITE:
        key = "semantics" if "semantics" in rule.written else "replace_existing"
        message = (
            "means OVERWRITE, which can erase people's edits. To keep them, write `semantics: PATCH`, or "
            "neither semantics nor replace_existing."
        )
        yield document.problem((*settings, key), message)
    if not rule.is_from_sdk:
        return
    if str(rule.written.get("on_conflict", _ON_CONFLICT[0])).upper() not in _ON_CONFLICT:
        raise document.error((*settings, "on_conflict"), f"should be {' or '.join(_ON_CONFLICT)}.")
    aspect = _construct(reader, settings, rule)
    for place, pattern in _patterns(rule.written):
        try:
            re.compile(pattern)
        except re.error as error:
            raise document.error((*settings, *place), f"is not a regular expression: {error}.") from None
    if live and aspect == "datasetUsageStatistics":
        message = "has no effect here, because stored statistics cannot be rewritten. Use it in a sync."
        yield document.problem((*at, "type"), message)


def _construct(reader: SettingsReader, at: KeyPath, rule: Rule) -> str | None:
    try:
        aspect: str | None = sdk().Running(rule).aspect
    except ValidationError as error:
        reader.refuse(at, error)
        return None
    except Exception as error:  # A callback's module, or the SDK's own checks, may raise anything.
        message = f"{rule.name} refuses these settings: {type(error).__name__}: {describe(error)}"
        raise reader.document.error(at, reader.variables.redactor(message)) from error
    return aspect


def _patterns(config: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    """The regular expressions in the settings, which the SDK compiles only when it first uses them."""
    for key, value in config.items():
        if isinstance(value, dict) and isinstance(value.get("rules"), dict):
            yield from (((key, "rules", pattern), str(pattern)) for pattern in value["rules"])
        elif key in _PATTERNS and not isinstance(value, dict):
            yield from (((key,), str(pattern)) for pattern in as_list(value))
