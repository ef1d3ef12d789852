"""The repository's files that a user's project starts from, or is built with."""

from pathlib import Path

import hubwire

PACKAGE = Path(hubwire.__file__).parent
SHIPPED = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parents[1]
"""The folder of the shipped files: `_shipped` in a wheel (see pyproject.toml), or the root of a checkout."""
