"""A DataHub source in an environment of its own: a child process reads, and this process writes.

The child, child.py, gets its task and all replies on stdin. It sends calls through a pipe, and waits while
that is full, so neither side holds more than a few proposals.
"""

import logging
import os
import pickle
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.environments import PACKAGE_FOLDER, SDK_VERSION, child_environment, ensure_environment
from hubwire.clients.process import POLL_SECONDS, ChildProcess
from hubwire.config.document import texts_in
from hubwire.config.sync_file import SyncFile
from hubwire.core.aspects import Proposal
from hubwire.core.errors import ConfigError, PermanentError, Problem, TransientError
from hubwire.core.sync_run import SyncError
from hubwire.jobs.sync.attempt import RunningAttempt

log = logging.getLogger("hubwire")

_ALWAYS = ("acryl-datahub[datahub-rest]>=1.7,<1.8", "orjson")
"""What the child imports. The checkpoint is safe only with a Pipeline whose order of steps we know."""
_NAMES_SDK = re.compile(r"\s*acryl[-_.]datahub(?![\w.-])", re.IGNORECASE)
_START = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("hubwire", sys.argv[1])
sys.modules["hubwire"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["hubwire"])
importlib.import_module("hubwire.jobs.sync.child").main(int(sys.argv[2]))
"""
"""Gives the child this copy of Hubwire, and none of the packages that are installed beside it."""
_MAX_OUTPUT = 2000

_Handlers = dict[str, Callable[..., Any]]
"""The functions that the child can call, by name."""


def packages_of(file: SyncFile) -> list[str]:
    """The SDK with the extra for the source's type, unless the recipe's `packages` name the SDK."""
    packages = file.package_settings.packages
    if not any(map(_NAMES_SDK.match, packages)):
        extra = f"[{file.source_type}]" if re.fullmatch(r"\w[\w-]*", file.source_type) else ""
        packages = [f"acryl-datahub{extra}=={SDK_VERSION}", *packages]
    return [*packages, *_ALWAYS]


def check_in_environment(file: SyncFile) -> list[Problem]:
    """Install the recipe's packages, and have the real classes check its settings. Return the warnings."""
    warnings: list[Problem] = []
    with _Child(file, {"warn": warnings.extend}) as child:
        child.start("check", {})
        child.wait()
    return warnings


class IsolatedSource:
    """Stands in for the `SdkSource` that runs in the child."""

    writers = 1
    gone = None
    """The source's own `stateful_ingestion` proposes its removals."""

    def __init__(
        self,
        file: SyncFile,
        recipe: dict[str, Any],
        datahub: DataHubClient,
        run: RunningAttempt,
        *,
        dry_run: bool,
    ) -> None:
        handlers: _Handlers = {
            "count": run.count,
            "count_table": run.count_table,
            "admits": run.admits,
            "problem": run.problem,
            "request": datahub.request,
            "read": lambda wanted: run.call("DataHub", partial(datahub.read, wanted)),
        }
        self._child = _Child(file, handlers, run.time_left)
        self._task = {
            "recipe": recipe,
            "dry_run": dry_run,
            "run": (run.id, run.max_tables),
            "datahub": (datahub.server, datahub.token),
        }
        redactor = file.variables.redactor
        # The child's output is masked line by line, and a private key has several.
        for _, text in texts_in(recipe):
            if "\n" in text and redactor(text) != text:
                for line in text.splitlines():
                    redactor.add(line)

    def read(self) -> Iterator[list[Proposal]]:
        self._child.start("ingest", self._task)
        yield from self._child.groups()

    def test_connection(self) -> None:
        with self._child:
            self._child.start("test_connection", self._task)
            self._child.wait()

    def close(self, *, succeeded: bool) -> None:
        """The child commits its checkpoint only when it is told that every write was confirmed."""
        with self._child:
            if succeeded:
                self._child.send(None)
                self._child.wait()


class _Child(ExitStack):
    def __init__(
        self, file: SyncFile, handlers: _Handlers, while_waiting: Callable[[], object] = lambda: None
    ) -> None:
        super().__init__()
        self._file = file
        self._handlers = handlers
        self._while_waiting = while_waiting

    def start(self, job: str, task: dict[str, Any]) -> None:
        file, keep = self._file, self.enter_context
        redactor = file.variables.redactor
        python = ensure_environment(
            packages_of(file),
            index=file.package_settings.package_index,
            redactor=redactor,
            cwd=file.root,
            while_waiting=self._while_waiting,
        )
        # A source may write credentials to a temporary file, and one that is killed cannot remove it.
        temporary = keep(TemporaryDirectory(prefix="hubwire-", ignore_cleanup_errors=True))
        ours, theirs = os.pipe()
        self._calls: Connection[Any, Any] = keep(Connection(ours, writable=False))
        options = ["-P", "-u", "-X", "faulthandler", "-c", _START]
        try:
            self._process = ChildProcess(
                [python, *options, PACKAGE_FOLDER / "__init__.py", str(theirs)],
                child_environment() | {"TMPDIR": temporary},
                redactor,
                on_line=partial(log.warning, "%s"),
                pass_fds=[theirs],
            )
        finally:
            os.close(theirs)
        # After the child has ended, this waits until its last words are in the log.
        self.callback(self._process.last_output)
        keep(self._process)
        variables = replace(file.variables.offline(), environment=dict(file.variables.environment))
        self.send((job, (file.document, file.root, variables, file.source_type), task))

    def send(self, message: Any) -> None:
        self._process.write(pickle.dumps(message))

    def groups(self) -> Iterator[list[Proposal]]:
        """Serve the child's calls until it is done. An empty group lets the run notice a pause."""
        while True:
            self._while_waiting()
            match self._receive():
                case None:
                    yield []
                case "group", group:
                    yield group
                case ("done",):
                    return
                case "invalid", problems:
                    redact = self._file.variables.redactor
                    raise ConfigError(*(item._replace(message=redact(item.message)) for item in problems))
                case "failed", message:
                    raise SyncError(self._file.variables.redactor(message))
                case "notify", name, arguments:
                    self._handlers[name](*arguments)
                case "call", name, arguments:
                    try:
                        self.send(self._handlers[name](*arguments))
                    except (PermanentError, TransientError) as error:
                        self.send(error)

    def wait(self) -> None:
        for _ in self.groups():
            pass

    def _receive(self) -> Any:
        """The next message, or None after a short wait."""
        # A process that the child has forked may hold the pipe open after the child's end.
        is_running = self._process.status is None
        try:
            if self._calls.poll(POLL_SECONDS):
                return self._calls.recv()
        except (EOFError, OSError):
            is_running = False
        if is_running:
            return None
        raise SyncError(self._cause_of_death())

    def _cause_of_death(self) -> str:
        status = self._process.wait(self._while_waiting)
        if status == -signal.SIGKILL:
            cause = "was killed, most likely for lack of memory. Raise fargate.memory."
        elif status < 0:
            cause = f"was ended by signal {-status} ({signal.strsignal(-status)})."
        else:
            cause = f"exited with status {status} before it had finished."
        output = self._process.last_output()[-_MAX_OUTPUT:]
        return f"The source's process {cause}" + (output and f" Its last output:\n{output}")
