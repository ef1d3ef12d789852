"""A project's environments, such as staging and production. Each has a variables.NAME.yaml."""

import re
from collections.abc import Mapping
from pathlib import Path

from hubwire.config.document import Document, load_document
from hubwire.core.errors import ConfigError
from hubwire.core.names import suggest

ENV_VARIABLE = "HUBWIRE_ENV"
DEFAULT = "default"
"""SAM's name for no environment: only variables.yaml counts."""
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_FILE_NAME = re.compile(r"variables\.(.+)\.ya?ml", re.IGNORECASE)


def environment_in(values: Mapping[str, str]) -> str | None:
    """The environment that these environment variables choose."""
    name = values.get(ENV_VARIABLE) or DEFAULT
    return None if name == DEFAULT else checked_name(name)


def checked_name(name: str) -> str:
    if name == "overrides":
        raise ConfigError.of("An environment cannot be named overrides, because of template.overrides.yaml.")
    if not _NAME.fullmatch(name):
        raise ConfigError.of(f"{name!r} is not an environment's name. Use up to 40 letters, digits, - and _.")
    return name


def is_variables_file(path: Path) -> bool:
    """A pipeline or a sync may have such a name too, in its own folder."""
    in_root = not any(folder.name in ("pipelines", "syncs") for folder in path.parents[:3])
    return path.stem == "variables" or (in_root and bool(_FILE_NAME.fullmatch(path.name)))


def environment_names(root: Path) -> list[str]:
    return sorted({name for name, _ in _files(root) if _NAME.fullmatch(name) and name != DEFAULT})


def environment_variables(root: Path, name: str) -> Document:
    """The environment's own file. It must exist, so that a typo never gives another environment's values."""
    paths = [path for environment, path in _files(root) if environment == name]
    if not paths:
        known = environment_names(root)
        hint = suggest(name, known) if known else "Create that file, even if it stays empty."
        raise ConfigError.of(f"has no variables.{name}.yaml, so {name} is not an environment. {hint}", root)
    if len(paths) > 1:
        raise ConfigError.of(f"has both {paths[0].name} and {paths[1].name}. Keep one.", root)
    return _load(paths[0])


def committed_variables(root: Path, environment: str | None) -> dict[str, str]:
    """The values of variables.yaml, with the environment's own over them."""
    path = next((path for path in (root / "variables.yaml", root / "variables.yml") if path.exists()), None)
    values: dict[str, str] = (_load(path).data or {}) if path else {}
    if environment:
        values |= (environment_variables(root, environment).data or {}) | {ENV_VARIABLE: environment}
    return values


def local_folder(values: Mapping[str, str]) -> Path:
    """Where the environment that these environment variables choose keeps its local stores."""
    home = Path(values.get("HUBWIRE_HOME") or ".hubwire")
    if values.get("AWS_SAM_LOCAL") == "true" and not values.get("HUBWIRE_HOME"):
        import tempfile

        # SAM mounts the project read-only.
        home = Path(tempfile.gettempdir()) / "hubwire"
    name = environment_in(values)
    return home / "environments" / name if name else home


def _files(root: Path) -> list[tuple[str, Path]]:
    # Listed, not opened by name, so that a name's case counts on macOS as it does on Lambda.
    paths = sorted(root.iterdir()) if root.is_dir() else []
    return [(match[1], path) for path in paths if (match := _FILE_NAME.fullmatch(path.name))]


def _load(path: Path) -> Document:
    document = load_document(path, as_text=True)
    values = {} if document.data is None else document.data
    if not isinstance(values, dict):
        raise document.error((), "should be a block of `NAME: value` lines.")
    for name, value in values.items():
        if not isinstance(value, str):
            raise document.error((name,), "should be one value. Put quotes around it.")
    return document
