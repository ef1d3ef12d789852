"""The process that runs a DataHub source in its own environment, for isolated.py.

It may import only what that environment is sure to have: acryl-datahub, its dependencies and orjson.
"""

import logging
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import IO, Any, TypeVar, cast

from hubwire.builtin.rules.rule import check_rules, load_rules
from hubwire.compat.pipeline import IngestionRun
from hubwire.compat.sources import SdkSource, source_class
from hubwire.config.file import ConfigFile
from hubwire.config.models import Block
from hubwire.core.errors import ConfigError, HubwireError, Problem, describe
from hubwire.plugins.registry import make_importable
from hubwire.plugins.spec import LoadError

T = TypeVar("T")

_SETTINGS = ("source", "config")


class _Parent:
    def __init__(self, calls: int) -> None:
        os.set_inheritable(calls, False)
        self._calls: Connection[Any, Any] = Connection(calls, readable=False)
        self._lock = threading.RLock()
        self.replies: SimpleQueue[Any] = SimpleQueue()
        # A source that prompts must not read the parent's messages.
        stdin = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.start = pickle.load(stdin)
        threading.Thread(target=self._listen, args=[stdin], daemon=True).start()

    def send(self, *message: Any) -> None:
        with self._lock:
            self._calls.send(message)

    def notify(self, name: str, *arguments: Any) -> None:
        self.send("notify", name, arguments)

    def call(self, name: str, *arguments: Any) -> Any:
        with self._lock:
            self.send("call", name, arguments)
            reply = self.replies.get()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _listen(self, stdin: IO[bytes]) -> None:
        try:
            while True:
                self.replies.put(pickle.load(stdin))
        except EOFError:
            # The parent has died, so nothing that the source reads would be written.
            os.killpg(0, signal.SIGKILL)
        except Exception:  # noqa: BLE001 - the parent reports this output as the cause
            traceback.print_exc()
            os._exit(1)


class _RemoteRun:
    """The parent's `SyncRun`. The parent retries requests, and ends this process when time is up."""

    def __init__(self, parent: _Parent, run_id: str, max_tables: int) -> None:
        self.id, self.max_tables, self.now = run_id, max_tables, time.time
        self.count, self.problem = partial(parent.notify, "count"), partial(parent.notify, "problem")
        self.count_table = partial(parent.notify, "count_table")
        self.admits = partial(parent.call, "admits")

    def call(self, service: str, request: Callable[[], T]) -> T:
        return request()


class _RemoteDataHub:
    """As much of the parent's `DataHubClient` as a transformer's graph uses."""

    def __init__(self, parent: _Parent, server: str, token: str | None) -> None:
        self.server, self.token = server, token
        self.request, self.read = partial(parent.call, "request"), partial(parent.call, "read")


def main(calls: int) -> None:
    logging.basicConfig(format="%(message)s")
    parent = _Parent(calls)
    job, (document, root, variables, source_type), task = parent.start
    # A `SyncFile` needs packages that are not installed here.
    file = ConfigFile(document, root, variables)
    # An error travels as text, because its class may exist only in this environment.
    try:
        warnings = _check(file, source_type)
        if job == "check":
            parent.notify("warn", warnings)
        elif job == "test_connection":
            _source(parent, file, **task).test_connection()
        else:
            _ingest(parent, _source(parent, file, **task))
        parent.send("done")
    except ConfigError as error:
        parent.send("invalid", error.problems)
    except HubwireError as error:
        parent.send("failed", str(error))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a source's own fault, recorded as the cause
        parent.send("failed", f"{type(error).__name__}: {describe(error)}")


def _ingest(parent: _Parent, source: SdkSource) -> None:
    for group in source.read():
        if group:
            parent.send("group", group)
    parent.send("done")
    # This reply comes only once DataHub has confirmed every write.
    parent.replies.get()
    source.close(succeeded=True)


def _source(
    parent: _Parent,
    file: ConfigFile,
    recipe: dict[str, Any],
    dry_run: bool,
    run: tuple[str, int],
    datahub: tuple[str, str | None],
) -> SdkSource:
    rules = load_rules([Block(**block) for block in recipe["transformers"]], file.folders)
    client, attempt = cast(Any, _RemoteDataHub(parent, *datahub)), cast(Any, _RemoteRun(parent, *run))
    return SdkSource(IngestionRun(recipe, rules, lambda: client, attempt, dry_run=dry_run))


def _check(file: ConfigFile, name: str) -> list[Problem]:
    """No source is constructed, since that is when many of them connect."""
    make_importable(file.folders)
    try:
        source = source_class(name)
    except LoadError as error:
        raise file.document.error(("source", "type"), str(error)) from None
    # A subclass inherits the method, and may take other settings than the class that declared it.
    if "get_config_class" in vars(source):
        _check_settings(file, source.get_config_class())
    return check_rules(file, file.reader, ("transformers",), live=False)


def _check_settings(file: ConfigFile, model: Any) -> None:
    try:
        file.reader.check(_SETTINGS, model)
    except ConfigError:
        raise
    except Exception as error:  # The SDK's validators raise exceptions of several kinds.
        try:
            file.reader.value(_SETTINGS)
        except ConfigError:
            # The cause may be a secret's placeholder. The source will check the real value.
            return
        raise file.document.error(_SETTINGS, f"{type(error).__name__}: {describe(error)}") from error
