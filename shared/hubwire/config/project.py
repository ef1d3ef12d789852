"""Finds pipeline files."""

from collections.abc import Iterable
from pathlib import Path

from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.model.errors import ConfigError, Problem
from hubwire.model.names import suggest


def pipeline_paths(path: Path) -> list[Path]:
    """A file itself, or the YAML files in a folder (in its `pipelines/`, if it has one)."""
    if not path.is_dir():
        return [path]
    folder = path / "pipelines" if (path / "pipelines").is_dir() else path
    return sorted(
        found
        for found in folder.rglob("*")
        if found.suffix.lower() in (".yaml", ".yml")
        and found.stem != "variables"
        and not any(part.startswith(".") for part in found.relative_to(folder).parts)
    )


def duplicate_names(files: Iterable[PipelineFile]) -> list[Problem]:
    """Two pipelines of one name would share consumer groups, and each get half the events."""
    first: dict[str, PipelineFile] = {}
    return [
        file.document.problem(("name",), f"{file.name} is also the name in {other.path}. Rename one.")
        for file in files
        if (other := first.setdefault(file.name, file)) is not file
    ]


def find_pipeline(folder: Path, name: str, variables: Variables) -> PipelineFile:
    """The pipeline of that name. Another's broken file matters only if this one is not found."""
    if not folder.is_dir():
        raise ConfigError.of(f"there is no such config folder, so {name} cannot be found.", folder)
    files: dict[str, list[PipelineFile]] = {}
    problems: list[Problem] = []
    for path in pipeline_paths(folder):
        try:
            file = PipelineFile.load(path, variables)
            files.setdefault(file.name, []).append(file)
        except ConfigError as error:
            problems += error.problems
    if name not in files:
        missing = Problem(str(folder), None, "", f"no pipeline is named {name}. {suggest(name, files)}")
        raise ConfigError(missing, *problems)
    if duplicates := duplicate_names(files[name]):
        raise ConfigError(*duplicates)
    return files[name][0]
