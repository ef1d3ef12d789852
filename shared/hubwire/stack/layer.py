"""Builds the runtime layer from the Hubwire that is installed, for Lambda's platform, on any machine."""

import logging
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from hubwire.core.errors import ConfigError, HubwireError
from hubwire.jobs.sync.sources import is_isolated
from hubwire.stack.find_python import MISSING, VERSION, find_python
from hubwire.stack.needs import EXTRA_REQUIREMENTS, enabled_plugins, enabled_syncs
from hubwire.stack.shipped import PACKAGE, SHIPPED

log = logging.getLogger("hubwire")

PLATFORM = "x86_64-manylinux_2_34"
MAX_MIB = 248
"""Lambda allows 250 MiB for a function and its layers together."""
_NOT_FOR_FUNCTIONS = ("__pycache__", "__main__.py", "_shipped", "cli", "stack", "testing")
_DAEMON = "acryl-datahub-actions"


def build_layer(project: Path, target: Path) -> None:
    pins, extras = SHIPPED / "layers/runtime", project / EXTRA_REQUIREMENTS
    needs_sdk, needs_daemon, needs_uv = _needs(project)
    with tempfile.TemporaryDirectory() as folder:
        # A plugin's package may ask for the daemon's, which would bring Azure, PostgreSQL and more along.
        (always := Path(folder, "excludes.txt")).write_text(_DAEMON)
        excludes = [
            f"--excludes={file}" for file in (always, extras.with_name("excludes.txt")) if file.exists()
        ]
        _install(target, [pins / "requirements.txt"], excludes)
        shutil.copytree(PACKAGE, target / "hubwire", ignore=shutil.ignore_patterns(*_NOT_FOR_FUNCTIONS))
        ours = set(target.iterdir())
        wanted = [pins / ("sdk-requirements.txt" if needs_sdk else "requirements.txt"), extras]
        _install(target, list(filter(Path.exists, wanted)), excludes)
    if needs_daemon:
        _install(target, [pins / "daemon-requirements.txt"], ["--no-deps"])
    shutil.rmtree(target / "bin", ignore_errors=True)
    if needs_uv:
        _install(target, [pins / "task-requirements.txt"], [])
    _compile(target)
    _fit(target, set(target.iterdir()) - ours)


def _needs(project: Path) -> tuple[bool, bool, bool]:
    """Whether some file needs acryl-datahub, the daemon's package, and uv."""
    specs = [plugin.spec for plugin in enabled_plugins(project)]
    daemon = any(spec.needs_daemon for spec in specs)
    sdk = daemon or any(spec.needs_sdk for spec in specs)
    uv = any(spec.built_in and spec.model_with("task") for spec in specs)
    for file in enabled_syncs(project):
        # An invalid file is left for `validate` to report.
        with suppress(ConfigError):
            if is_isolated(file):
                uv = True
            elif file.recipe.transformers:
                sdk = True
    return sdk, daemon, uv


def _install(target: Path, requirements: list[Path], options: list[str]) -> None:
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--link-mode=copy"]
    platform = [f"--python={sys.executable}", f"--python-version={VERSION}", f"--python-platform={PLATFORM}"]
    files = [f"--requirement={path}" for path in requirements]
    command = [*install, *platform, "--only-binary=:all:", f"--target={target}", *options, *files]
    if subprocess.run(command, check=False).returncode:
        raise HubwireError(
            f"{requirements[-1].name} cannot be installed, for the reason above. Each package needs a wheel "
            f"for Lambda, and must agree with the versions in {requirements[0]}."
        )


def _compile(target: Path) -> None:
    python = find_python()
    if python is None:
        log.warning("%s The layer gets no bytecode, and cold starts will be slower.", MISSING)
        return
    # Lambda cannot write bytecode to /opt, and SAM dates every file 1980, so timestamps would never match.
    options = ["-q", "-f", "-j0", "--invalidation-mode=unchecked-hash"]
    paths = ["-s", str(target), "-p", "/opt/python", str(target)]
    subprocess.run([python, "-m", "compileall", *options, *paths], check=True)


def _fit(target: Path, extras: set[Path]) -> None:
    if _mebibytes(target) > MAX_MIB:
        log.warning("To fit in Lambda, the extra packages get no bytecode, and start slower.")
        for cache in [cache for path in extras for cache in path.rglob("__pycache__")]:
            shutil.rmtree(cache)
    if (size := _mebibytes(target)) > MAX_MIB:
        largest = sorted(extras, key=_mebibytes, reverse=True)[:5]
        raise HubwireError(
            f"The layer is {size:.0f} MiB, and Lambda takes {MAX_MIB}. Trim extra-requirements.txt, or name "
            "what you can do without in excludes.txt. The largest extras, in MiB: "
            + ", ".join(f"{path.name} {_mebibytes(path):.0f}" for path in largest)
        )


def _mebibytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 2**20
