"""A task of the executor: claims one request, installs DataHub's executor, and watches it run the request."""

import json
import logging
import os
import signal
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from types import FrameType
from typing import TypeVar

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.ecs import TASK_SECRET
from hubwire.clients.environments import child_environment, ensure_environment, index_environment, uv_program
from hubwire.clients.process import POLL_SECONDS, ChildProcess
from hubwire.config.datahub import OidcAuth
from hubwire.core.errors import HubwireError, TransientError
from hubwire.core.redaction import Redactor
from hubwire.core.retry import retry
from hubwire.core.secret_names import may_be_secret_name
from hubwire.integrations.executor.requests import ExecutionRequest, is_cancelled, read_request, write_result
from hubwire.integrations.executor.settings import REQUEST_VARIABLE, TaskSettings

log = logging.getLogger("hubwire")

T = TypeVar("T")

SIGNAL_READ_EVERY = 5
"""Seconds between two looks at the cancel signal. The function also stops the task when it hears of one."""
STOPS_WITHIN = 90
"""Seconds that DataHub's executor gets after a cancel. It needs up to 60, and ECS allows 120."""
_WAITS = (1, 2, 5, 10, 30, 60)
"""Seconds before each further try of a call to DataHub."""


class ExecutorTask:
    def __init__(self, urn: str, settings: TaskSettings, folder: Path) -> None:
        self._urn = urn
        self._settings = settings
        self._folder = folder
        self._paths = {key: str(folder / f"{key}.pem") for key in settings.files}
        for key, content in settings.files.items():
            Path(self._paths[key]).write_text(content)
        self._connection = settings.datahub.model_copy(update=self._paths)
        self._redactor = Redactor()
        self._redactor.add_settings(settings.model_dump())
        self._datahub = DataHubClient(self._connection, lambda path: path, redactor=self._redactor)
        self._run_id = f"hubwire-task-{uuid.uuid4()}"
        self._stopping = False
        self._polled_at = time.monotonic()

    def stop(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True

    def run(self) -> int:
        """Return the exit status. A recipe's own failure is in its result, and is no failure of the task."""
        try:
            request = _with_retries(self._claim, self._redactor)
            if request is None:
                log.info("%s is not run: it has been run, cancelled or deleted.", self._urn)
                return 0
            try:
                reason = self._execute(request, self._install())
            except HubwireError as error:
                reason = str(error)
            return _with_retries(lambda: self._finish(self._redactor(reason)), self._redactor)
        except HubwireError as error:
            log.error("%s", self._redactor(str(error)))
            return 1

    def _claim(self) -> ExecutionRequest | None:
        """Write the first result only if there is none, so that only one task runs the request."""
        request = read_request(self._datahub, self._urn)
        if request.result or request.input is None:
            # Ours, if the reply to an earlier try was lost.
            return request if request.result and request.result.run_id == self._run_id else None
        if request.cancelled:
            self._write(request, "CANCELLED", "The request was cancelled before it began.")
            return None
        return request if self._write(request, "RUNNING", "Installing DataHub's executor.") else None

    def _finish(self, reason: str) -> int:
        """End the request if DataHub's executor has not."""
        request = read_request(self._datahub, self._urn)
        if request.ended:
            return 0
        log.error("%s", reason)
        self._write(request, "CANCELLED" if request.cancelled else "FAILURE", reason)
        return 1

    def _write(self, request: ExecutionRequest, status: str, reason: str) -> bool:
        return write_result(self._datahub, request, status, reason, self._run_id, time.time())

    def _must_stop(self) -> bool:
        if not self._stopping and time.monotonic() - self._polled_at >= SIGNAL_READ_EVERY:
            try:
                if is_cancelled(self._datahub, self._urn):
                    self._stopping = True
            except HubwireError as error:
                log.warning("The cancel signal cannot be read: %s", self._redactor(str(error)))
            self._polled_at = time.monotonic()
        return self._stopping

    def _install(self) -> Path:
        def check() -> None:
            if self._must_stop():
                raise HubwireError("The task was stopped before the recipe began.")

        settings = self._settings
        python = ensure_environment(
            settings.packages, index=settings.package_index, redactor=self._redactor, while_waiting=check
        )
        check()
        return python

    def _execute(self, request: ExecutionRequest, python: Path) -> str:
        """Return what to report if DataHub's executor turns out to have reported no result."""
        credentials = self._credentials()
        environment = {
            **child_environment(),
            **index_environment(self._settings.package_index, self._redactor),
            **credentials,
            **self._settings.environment,
        }
        environment["PATH"] = os.pathsep.join(
            [str(Path(uv_program()).parent), environment.get("PATH", os.defpath)]
        )
        own = credentials | self._settings.environment
        order = {
            "id": self._urn.split(":", 3)[3],
            "input": request.input,
            "executor_id": self._settings.executor_id,
            "task_configs": [task.model_dump() for task in self._settings.task_configs],
            "datahub": self._connection.model_dump(exclude_none=True) | {"server": self._datahub.server},
            "secrets": {name: value for name, value in own.items() if may_be_secret_name(name)},
        }
        # -P keeps the script's neighbours, such as graph.py, from hiding modules of the same name.
        command = [str(python), "-P", "-u", str(files("hubwire.compat") / "executor.py")]
        show = partial(print, flush=True)
        with ChildProcess(command, environment, self._redactor, on_line=show, cwd=self._folder) as process:
            process.write(json.dumps(order).encode() + b"\n")
            while process.status is None and not self._must_stop():
                time.sleep(POLL_SECONDS)
            # The end of its input tells it to cancel.
            process.close_input()
            give_up_at = time.monotonic() + STOPS_WITHIN
            while process.status is None and time.monotonic() < give_up_at:
                time.sleep(POLL_SECONDS)
        if self._stopping:
            ending = "was stopped"
        else:
            ending = "was killed, perhaps for lack of memory" if (process.status or 0) < 0 else "failed"
        return f"DataHub's executor {ending}. Its log ends:\n{process.last_output()}"

    def _credentials(self) -> dict[str, str]:
        """The variables by which a recipe without a `sink` reaches DataHub."""
        connection = self._connection
        variables = {"DATAHUB_GMS_URL": self._datahub.server}
        variables |= {f"DATAHUB_{key.upper()}": path for key, path in self._paths.items()}
        headers = {name.lower(): value for name, value in connection.extra_headers.items()}
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        if isinstance(connection.auth, OidcAuth):
            client = connection.auth.config.model_dump(exclude_none=True)
            variables["DATAHUB_AUTH_TYPE"] = connection.auth.type
            variables |= {f"DATAHUB_AUTH_{key.upper()}": value for key, value in client.items()}
        elif scheme == "Basic" and ":" in credential:
            client_id, _, secret = credential.partition(":")
            variables |= {"DATAHUB_SYSTEM_CLIENT_ID": client_id, "DATAHUB_SYSTEM_CLIENT_SECRET": secret}
        elif token := (credential if scheme == "Bearer" else self._datahub.token):
            variables["DATAHUB_GMS_TOKEN"] = token.strip()
        self._redactor.add_settings(variables)
        return variables


def _with_retries(call: Callable[[], T], redactor: Redactor) -> T:
    def wait_or_raise(error: TransientError, attempt: int) -> None:
        if attempt > len(_WAITS):
            raise error
        log.warning("%s Trying again in %d s.", redactor(str(error)), _WAITS[attempt - 1])
        time.sleep(_WAITS[attempt - 1])

    return retry(call, TransientError, wait_or_raise)


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s", stream=sys.stdout)
    settings = TaskSettings.model_validate_json(os.environ.pop(TASK_SECRET))
    # A proxy or uv's own settings apply to the installation too.
    os.environ.update(settings.environment)
    with tempfile.TemporaryDirectory(prefix="hubwire-executor-", ignore_cleanup_errors=True) as folder:
        task = ExecutorTask(os.environ[REQUEST_VARIABLE], settings, Path(folder))
        signal.signal(signal.SIGTERM, task.stop)
        return task.run()


if __name__ == "__main__":
    sys.exit(main())
