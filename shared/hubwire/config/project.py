"""Finds pipeline files and sync recipes."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from hubwire.config.document import load_document, texts_in
from hubwire.config.environments import environment_variables, is_variables_file
from hubwire.config.file import ConfigFile
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables, names_in
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.names import closest, suggest

log = logging.getLogger("hubwire")

File = TypeVar("File", bound=ConfigFile)

_RECIPE_KEYS = {"sink", "every", "cron", "after", "fargate", "packages", "datahub_api", "pipeline_name"}
_PIPELINE_KEYS = {"filter", "filters", "transform", "options", "datahub"}


def pipeline_paths(path: Path) -> list[Path]:
    """A file itself, or the YAML files in a folder (in its `pipelines/`, if it has one)."""
    if not path.is_dir():
        return [path]
    folder = path / "pipelines" if (path / "pipelines").is_dir() else path
    return [
        file for file in _yaml_files(folder) if not (file.is_relative_to(path / "syncs") or is_suite(file))
    ]


def sync_paths(config: Path) -> list[Path]:
    return _yaml_files(config / "syncs")


def suite_paths(path: Path) -> list[Path]:
    return [file for file in _yaml_files(path) if is_suite(file)] if path.is_dir() else [path]


def is_suite(path: Path) -> bool:
    """Check the content too, because a pipeline's own file may be named NAME.test.yaml."""
    return path.stem.lower().endswith(".test") and "source" not in _content_of(path)


def is_recipe(path: Path) -> bool:
    """Outside syncs/, the content decides. A pipeline that lacks its action is still a pipeline."""
    if "syncs" in (folder.name for folder in path.absolute().parents[:2]):
        return True
    match _content_of(path):
        case {"action": _} | {"actions": _}:
            return False
        case content if content.keys() & _RECIPE_KEYS:
            return True
        case {"name": _, "source": {"type": "kafka" | "http" | "datahub-cloud" | "search"}}:
            # DataHub has an ingestion source called kafka too, but its recipes have no name.
            return False
        case content:
            return "source" in content and not content.keys() & _PIPELINE_KEYS


def _content_of(path: Path) -> dict[str, Any]:
    try:
        data = load_document(path).data
    except ConfigError:
        return {}  # It is reported when it is loaded.
    return data if isinstance(data, dict) else {}


def _yaml_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".yaml", ".yml")
        and not is_variables_file(path)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def duplicate_names(files: Iterable[ConfigFile]) -> list[Problem]:
    """Report files that share a name: they would share state, and split the events between them."""
    first: dict[str, ConfigFile] = {}
    return [
        file.document.problem(("name",), f"{file.name} is also the name in {other.path}. Rename one.")
        for file in files
        if (other := first.setdefault(file.name, file)) is not file
    ]


def misspelt_variables(root: Path, environment: str) -> list[Problem]:
    """Find misspelt names in an environment's file, which would leave variables.yaml's value in force."""
    paths = [*pipeline_paths(root), *sync_paths(root)]
    used = {name for path in paths for _, text in texts_in(_content_of(path)) for name in names_in(text)}
    # The registry's address is read even where no file names it.
    used.add("SCHEMA_REGISTRY_URL")
    document = environment_variables(root, environment)
    return [
        document.problem((name,), f"no pipeline or sync uses it, but one uses {near}. Is it misspelt?")
        for name in document.data or {}
        if name not in used and (near := closest(name, used - set(document.data)))
    ]


def load_all(kind: type[File], paths: list[Path], variables: Variables) -> tuple[list[File], list[Problem]]:
    """Return the files whose names can be read, and the problems of the others."""
    files: list[File] = []
    problems: list[Problem] = []
    for path in paths:
        try:
            if (file := kind.load(path, variables)).name:
                files.append(file)
        except ConfigError as error:
            problems += error.problems
    return files, problems


def load_usable(kind: type[File], paths: list[Path], variables: Variables) -> list[File]:
    """Like `load_all`, but log the problems."""
    files, problems = load_all(kind, paths, variables)
    for problem in problems:
        log.error("%s", problem)
    return files


def find_pipeline(folder: Path, name: str, variables: Variables) -> PipelineFile:
    return find_named("pipeline", folder, name, *load_all(PipelineFile, pipeline_paths(folder), variables))


def find_named(noun: str, folder: Path, name: str, files: list[File], problems: list[Problem]) -> File:
    """Find the file with this name. Other files' problems are reported only if there is none."""
    if not folder.is_dir():
        raise ConfigError.of(f"there is no such config folder, so {name} cannot be found.", folder)
    named = [file for file in files if file.name == name]
    if not named:
        message = f"no {noun} is named {name}. {suggest(name, [file.name for file in files])}"
        raise ConfigError(Problem(str(folder), None, "", message), *problems)
    if duplicates := duplicate_names(named):
        raise ConfigError(*duplicates)
    return named[0]
