"""Finds an interpreter of Lambda's version. Run as a script, it prints the path."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "3.12"
MISSING = f"There is no Python {VERSION} on the PATH or in pyenv."


def find_python() -> str | None:
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    installed = sorted(pyenv.glob(f"versions/{VERSION}*/bin/python"), reverse=True)
    for candidate in filter(None, [sys.executable, shutil.which(f"python{VERSION}"), *map(str, installed)]):
        # pyenv leaves a shim on the PATH that fails unless its version is selected.
        reply = subprocess.run([candidate, "--version"], capture_output=True, text=True, check=False)
        if reply.stdout.startswith(f"Python {VERSION}."):
            return candidate
    return None


if __name__ == "__main__":
    print(find_python() or sys.exit(MISSING))
