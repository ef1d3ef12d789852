"""Builds the runtime layer in the given folder, for Lambda's platform, on any machine."""

import shutil
import subprocess
import sys
from pathlib import Path

from find_python import MISSING, VERSION, find_python

import hubwire
from hubwire.stack.layer import needs_sdk

HERE = Path(__file__).parent
PLATFORM = "x86_64-manylinux_2_34"
MAX_MIB = 248
"""Of 250 for a function and its layers together."""
NOT_FOR_FUNCTIONS = ("__pycache__", "__main__.py", "cli", "stack", "testing")


def build(target: Path) -> None:
    _install(target, "requirements.txt")
    shutil.copytree(
        Path(hubwire.__file__).parent, target / "hubwire", ignore=shutil.ignore_patterns(*NOT_FOR_FUNCTIONS)
    )
    ours = set(target.iterdir())
    wanted = ["sdk-requirements.txt"] if needs_sdk(HERE.parent / "config") else []
    _install(target, "requirements.txt", *wanted, "extra-requirements.txt")
    shutil.rmtree(target / "bin", ignore_errors=True)
    _compile(target)
    if _mebibytes(target) > MAX_MIB:
        print("To fit in Lambda, the extra packages get no bytecode, and start slower.", file=sys.stderr)
        for cache in [cache for path in set(target.iterdir()) - ours for cache in path.rglob("__pycache__")]:
            shutil.rmtree(cache)
    if (size := _mebibytes(target)) > MAX_MIB:
        largest = sorted(set(target.iterdir()) - ours, key=_mebibytes, reverse=True)[:5]
        sys.exit(
            f"The layer is {size:.0f} MiB, and Lambda takes {MAX_MIB}. Trim extra-requirements.txt, or name "
            "what you can do without in excludes.txt. The largest extras, in MiB: "
            + ", ".join(f"{path.name} {_mebibytes(path):.0f}" for path in largest)
        )


def _install(target: Path, *names: str) -> None:
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--link-mode=copy"]
    platform = [f"--python={sys.executable}", f"--python-version={VERSION}", f"--python-platform={PLATFORM}"]
    files = [f"--excludes={HERE / 'excludes.txt'}", *(f"--requirement={HERE / name}" for name in names)]
    command = [*install, *platform, "--only-binary=:all:", f"--target={target}", *files]
    if subprocess.run(command, check=False).returncode:
        sys.exit(
            f"{names[-1]} cannot be installed, for the reason above. Each package needs a wheel for Lambda, "
            "and must agree with the versions in layers/runtime/requirements.txt."
        )


def _mebibytes(path: Path) -> float:
    return sum(one.stat().st_size for one in [path, *path.rglob("*")] if one.is_file()) / 2**20


def _compile(target: Path) -> None:
    python = find_python()
    if python is None:
        print(f"{MISSING} The layer gets no bytecode, and cold starts will be slower.", file=sys.stderr)
        return
    # Lambda cannot write bytecode to /opt, and SAM dates every file 1980, so timestamps would never match.
    options = ["-q", "-f", "-j0", "--invalidation-mode=unchecked-hash"]
    paths = ["-s", str(target), "-p", "/opt/python", str(target)]
    subprocess.run([python, "-m", "compileall", *options, *paths], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
