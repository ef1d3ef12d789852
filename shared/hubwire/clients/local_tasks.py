"""Runs tasks as processes of this machine, with the methods of `Ecs`.

A task has three files, named by its token. It holds a lock on one for as long as it lives, so a later
`hubwire run` can tell whether it still runs, and never signals another process that got the same id.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from hubwire.clients.ecs import TASK_SECRET, Task
from hubwire.core.errors import PermanentError

_INHERITED = {
    *("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_CACHE_HOME", "PYTHONPATH"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"),
}
"""With uv's own, the only variables that a task inherits. The others may hold the user's credentials."""


class LocalTasks:
    def __init__(self, folder: Path, module: str, environment: Mapping[str, str]) -> None:
        self._folder = folder.absolute()
        self._module = module
        self._environment = dict(environment)

    def share_secret(self, value: str) -> None:
        self._environment[TASK_SECRET] = value

    def run(self, definition: str, token: str, environment: Mapping[str, str]) -> str:
        """Return the task's name, which is the path of its log. A token starts one process."""
        log = self._folder / f"{sha256(token.encode()).hexdigest()[:24]}.log"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with log.with_suffix(".lock").open("a") as lock, suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not log.with_suffix(".pid").exists():
                    self._spawn(log, lock.fileno(), environment)
        except OSError as error:
            raise PermanentError(f"The task could not start. {error}") from None
        return str(log)

    def _spawn(self, log: Path, lock: int, environment: Mapping[str, str]) -> None:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.upper() in _INHERITED or name.startswith("UV_")
        }
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module],
                env={**inherited, **self._environment, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                # Ctrl-C ends `hubwire run`, and not the ingestion.
                start_new_session=True,
            )
        written = log.with_suffix(".new")
        written.write_text(str(process.pid))
        written.replace(log.with_suffix(".pid"))
        threading.Thread(target=process.wait, daemon=True).start()

    def describe(self, names: Iterable[str]) -> dict[str, Task]:
        return {
            name: Task(name, "RUNNING")
            if _is_alive(Path(name))
            else Task(name, "STOPPED", cause=f"The task's process ended with no result. See {name}.")
            for name in names
        }

    def stop(self, name: str, reason: str) -> None:
        if _is_alive(log := Path(name)):
            with suppress(ProcessLookupError, FileNotFoundError):
                os.kill(int(log.with_suffix(".pid").read_text()), signal.SIGTERM)


def _is_alive(log: Path) -> bool:
    try:
        with suppress(FileNotFoundError), log.with_suffix(".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
