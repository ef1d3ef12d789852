"""Python environments that uv makes from a list of packages, and that are kept for the next run."""

import fcntl
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from hubwire.clients.process import POLL_SECONDS, ChildProcess
from hubwire.core.errors import HubwireError
from hubwire.core.names import hex_digest
from hubwire.core.redaction import Redactor

SDK_VERSION = "1.7.0.17"
PACKAGE_FOLDER = Path(__file__).resolve().parents[1]
_CREDENTIALS = re.compile(r"(?<=://)(\S+)@")


class InstallError(HubwireError):
    """An environment cannot be made. The message holds the resolver's reason."""


def ensure_environment(
    packages: Sequence[str],
    *,
    index: str | None = None,
    redactor: Redactor | None = None,
    cwd: Path | None = None,
    while_waiting: Callable[[], object] = lambda: None,
) -> Path:
    """Return the interpreter of an environment with these packages, of the same Python as this process.

    A package that is a path starts at `cwd`. `while_waiting` is called often, and may raise to give up.
    """
    redactor = redactor or Redactor()
    variables = child_environment() | index_environment(index, redactor)
    for package in packages:
        _mask_credentials(package, redactor)
    folder = _cache() / _key(packages, index, cwd or Path())
    python, complete = folder / "bin" / "python", folder / "complete"

    def uv(*arguments: str | Path, stdin: str = "") -> None:
        command = [uv_program(), "--quiet", "--color=never", *arguments]
        # uv shares the lock, in case it outlives this process.
        with ChildProcess(command, variables, redactor, cwd=cwd, pass_fds=[lock.fileno()]) as process:
            process.write(stdin.encode())
            process.close_input()
            if status := process.wait(while_waiting):
                reason = process.last_output() or f"uv ended with status {status}."
                raise InstallError(redactor(f"Cannot install {', '.join(packages)}:\n{reason}"))

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_suffix(".lock").open("w")
    except OSError as error:
        raise InstallError(f"Cannot make an environment: {error}. Set XDG_CACHE_HOME to a folder.") from None
    with lock:
        _acquire(lock, while_waiting)
        if not (complete.exists() and python.exists()):
            uv("venv", "--no-project", "--clear", f"--python={sys.executable}", folder)
            uv("pip", "install", f"--python={python}", "--requirement=-", stdin="\n".join(packages))
            complete.touch()
    return python


def child_environment() -> dict[str, str]:
    """This process's variables, without those that would show a child the packages beside Hubwire."""
    variables = dict(os.environ, DATAHUB_TELEMETRY_ENABLED="false")
    paths = filter(None, variables.pop("PYTHONPATH", "").split(os.pathsep))
    if kept := [path for path in paths if Path(path).resolve() != PACKAGE_FOLDER.parent]:
        variables["PYTHONPATH"] = os.pathsep.join(kept)
    return variables


def index_environment(index: str | None, redactor: Redactor) -> dict[str, str]:
    """Variables that give uv an index in place of PyPI. Unlike arguments, other users cannot read them."""
    if not index:
        return {}
    _mask_credentials(index, redactor)
    return {"UV_DEFAULT_INDEX": index}


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ModuleNotFoundError, FileNotFoundError):
        raise InstallError("uv is missing. Install it, or build the layer again with `sam build`.") from None


def _cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - it never raises
    return Path(home, "hubwire", "environments").absolute()


def _key(packages: Sequence[str], index: str | None, cwd: Path) -> str:
    """An edited wheel gets a new environment, and a rotated password does not."""
    parts = [sys.base_prefix, sys.version, _CREDENTIALS.sub("", index or ""), *sorted(packages)]
    for package in sorted(packages):
        if os.path.isfile(path := cwd / package):  # noqa: PTH113 - Path.is_file raises for a long name
            parts.append(blake2b(path.read_bytes()).hexdigest())
    return hex_digest("\n".join(parts), 10)


def _mask_credentials(text: str, redactor: Redactor) -> None:
    for credentials in _CREDENTIALS.findall(text):
        # Some indexes take a token as the user's name, with no password.
        user, _, password = credentials.partition(":")
        for secret in (credentials, password or user):
            redactor.add(secret)
            redactor.add(unquote(secret))


def _acquire(lock: IO[str], while_waiting: Callable[[], object]) -> None:
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        while_waiting()
        time.sleep(POLL_SECONDS)
