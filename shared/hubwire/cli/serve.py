"""hubwire serve: the API, the console, the dispatcher and the workers in one process."""

import logging
import math
import secrets
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from hubwire.cli.session import Session
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.handlers.environment import STORE_VARIABLES, SYNC_STORE_VARIABLES, Environment
from hubwire.handlers.sync import sync_service
from hubwire.handlers.wiring import Wiring
from hubwire.jobs.sync.service import SyncService
from hubwire.stores.base import QueueMessage

log = logging.getLogger("hubwire")

_TICK = 30
_POLL = 0.2
_LONGEST_RUN = 900
_DEPLOYED = {
    *STORE_VARIABLES.values(),
    *SYNC_STORE_VARIABLES.values(),
    "AWS_LAMBDA_FUNCTION_NAME",
    "HUBWIRE_INBOXES",
}


def serve(
    session: Session,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="On 127.0.0.1. 0 takes a free one.")] = 8420,
    demo: Annotated[bool, typer.Option("--demo", help="With stand-in sources, and nothing kept.")] = False,
) -> None:
    """Run the sync API, the console and the schedule here. It uses the local stores, until interrupted.

    Example: hubwire serve --demo
    """
    # Powertools' router takes a while to import, which the other commands should not pay for.
    from hubwire.cli.gateway import Gateway
    from hubwire.handlers.api import Api
    from hubwire.testing.console_demo import ConsoleDemo

    token = secrets.token_urlsafe(24)
    values = {name: value for name, value in session.environment.values.items() if name not in _DEPLOYED}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hubwire-")))
        console_demo = stack.enter_context(ConsoleDemo(scratch)) if demo else None
        if console_demo:
            values = console_demo.environment
        elif not session.environment.config_dir.is_dir():
            session.tell(f"There is no folder {session.environment.config_dir}, so no file is loaded.")
            values["HUBWIRE_CONFIG_DIR"] = str(scratch)
        # The session must use this wiring too, so that its secrets are masked in the log.
        session.wiring = wiring = Wiring(Environment(values), session.clock)
        api, service = Api(wiring, token), sync_service(wiring)
        try:
            gateway = stack.enter_context(Gateway(port, api))
        except OSError as error:
            raise ConfigError.of(f"Port {port} cannot be used: {error.strerror}. Choose another.") from None
        if console_demo:
            # First, because the stand-ins' tokens are masked once a sync has used them.
            print(console_demo.description, file=sys.stderr)
            console_demo.populate(wiring.stores, api, token)
        threading.Thread(target=_dispatch, args=[service], daemon=True).start()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"http://127.0.0.1:{gateway.server_port}/#token={token}", flush=True)
        session.tell(
            "Open that address. The API takes its token as `Authorization: Bearer`. Ctrl-C ends this."
        )
        with suppress(KeyboardInterrupt):
            gateway.serve_forever()


def _dispatch(service: SyncService) -> NoReturn:
    tick_at = -math.inf
    while True:
        try:
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK
                service.tick(lambda *health: None)
            for message in service.stores.queue.receive(_LONGEST_RUN):
                threading.Thread(target=_work, args=[service, message], daemon=True).start()
        except HubwireError as error:
            log.error("%s", error)
            time.sleep(1)
        time.sleep(_POLL)


def _work(service: SyncService, message: QueueMessage) -> None:
    try:
        # The state says what is wanted, and the dispatcher replaces a message that is lost.
        service.stores.queue.delete_many([message.receipt])
        service.work(message.body, _LONGEST_RUN)
    except HubwireError as error:
        log.error("%s", error)
