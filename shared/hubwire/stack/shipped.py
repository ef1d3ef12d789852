"""The repository's files that a user's project starts from, or is built with."""

from pathlib import Path

import hubwire

PACKAGE = Path(hubwire.__file__).parent


def shipped(name: str) -> Path:
    """A wheel carries them in `_shipped`, as pyproject.toml says. A checkout has them at its root."""
    packaged = PACKAGE / "_shipped"
    return (packaged if packaged.is_dir() else PACKAGE.parents[1]) / name
