"""Builds the runtime layer in the given folder, for Lambda's platform, on any machine."""

import shutil
import subprocess
import sys
from pathlib import Path

from find_python import MISSING, VERSION, find_python

import hubwire

PLATFORM = "x86_64-manylinux_2_34"
MAX_MIB = 248
"""Of 250 for a function and its layers together."""
NOT_FOR_FUNCTIONS = ("__pycache__", "__main__.py", "cli", "stack", "testing")


def build(target: Path) -> None:
    requirements = [f"--requirement={path}" for path in Path(__file__).parent.glob("*requirements.txt")]
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--quiet",
        "--link-mode=copy",
        "--only-binary=:all:",
    ]
    platform = [f"--python={sys.executable}", f"--python-version={VERSION}", f"--python-platform={PLATFORM}"]
    subprocess.run([*install, *platform, f"--target={target}", *requirements], check=True)
    shutil.rmtree(target / "bin", ignore_errors=True)
    shutil.copytree(
        Path(hubwire.__file__).parent, target / "hubwire", ignore=shutil.ignore_patterns(*NOT_FOR_FUNCTIONS)
    )
    _compile(target)
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file()) / 2**20
    if size > MAX_MIB:
        sys.exit(f"The layer is {size:.0f} MiB, and Lambda takes {MAX_MIB}. Trim extra-requirements.txt.")


def _compile(target: Path) -> None:
    python = find_python()
    if python is None:
        print(f"{MISSING} The layer gets no bytecode, and cold starts will be slower.", file=sys.stderr)
        return
    # Lambda cannot write bytecode to /opt, and SAM dates every file 1980, so timestamps would never match.
    options = [
        "-q",
        "-f",
        "-j0",
        "--invalidation-mode=unchecked-hash",
        "-s",
        str(target),
        "-p",
        "/opt/python",
    ]
    subprocess.run([python, "-m", "compileall", *options, str(target)], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
