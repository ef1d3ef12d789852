"""Both ends of a read or a replay: the steps, and the calls by which a deployed function does them."""

import logging
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import Any

import pybase64

from hubwire.clients.mappings import Function
from hubwire.core import jsonio
from hubwire.core.deadline import Deadline
from hubwire.core.errors import (
    BatchFailedError,
    ConfigError,
    HubwireError,
    PipelineStoppedError,
    PluginHungError,
)
from hubwire.core.period import Period, Stream
from hubwire.decode.decoder import Decoder
from hubwire.handlers.wiring import Wiring
from hubwire.jobs.replay import Json, plan_to_replay, read_step, replay_step
from hubwire.pipeline.control import Control
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.replay import ReplayRuntime
from hubwire.sources.history import topics_of
from hubwire.sources.unread import which_were_read

log = logging.getLogger("hubwire")

SOURCE = "hubwire.replay"
VERSION = 1
_PATIENCE = 2
_OTHER_RELEASE = "The function runs another release of Hubwire than this command. Deploy the project first."
_NEEDS_ROUTE = (
    "The deployed function does the reading, so it needs a route of its own, even if its mappings work. "
    "Check the stack's Subnet1 and SecurityGroup, or the file's `lambda.cluster`."
)


class LocalReplays:
    """Does the steps of one read or replay in this process."""

    def __init__(self, wiring: Wiring, plan: Plan) -> None:
        self._wiring = wiring
        self._plan = plan
        self._opened = ExitStack()
        self._runtime: ReplayRuntime | None = None
        self._deadline: Deadline | None = None

    def ask(self, request: Json, deadline: Deadline | None = None) -> Json:
        timeout = self._plan.file.lambda_settings.timeout
        self._deadline = deadline = deadline or Deadline(timeout, self._wiring.clock, patience=_PATIENCE)
        topics_of(self._plan)
        with deadline.in_force():
            if request["task"] == "read":
                return read_step(self._plan, self._stream, self._decoder, request, deadline)
            if request["task"] == "position":
                state = self._wiring.state_to_read(self._plan.file.name)
                return which_were_read(self._plan, state, partial(self._wiring.group, self._plan), request)
            self._runtime = runtime = self._runtime or self._new_runtime(request)
            if request["apply"] and (why := Control(runtime.stores.state, runtime.name).read().why_halted):
                raise PipelineStoppedError(
                    f"A replay sends nothing until it is resumed: {runtime.name} was {why}"
                )
            return replay_step(runtime, self._stream, request, deadline)

    def interrupt(self) -> None:
        """Let the running calls finish, and end the step."""
        if self._deadline:
            self._deadline.cut()

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _stream(self) -> Stream:
        return self._opened.enter_context(closing(self._wiring.stream(self._plan)))

    @cached_property
    def _decoder(self) -> Decoder:
        return self._wiring.decoder(self._plan)

    def _new_runtime(self, request: Json) -> ReplayRuntime:
        wiring, name = self._wiring, self._plan.file.name
        plan = plan_to_replay(self._plan, request["action"], Period(*request["period"]), wiring.clock.now())
        state = wiring.stores(name).state if request["apply"] else wiring.state_to_read(name)
        runtime = ReplayRuntime(
            plan, state, self._decoder, wiring.clock, dry_run=not request["apply"], resend=request["resend"]
        )
        return self._opened.enter_context(closing(runtime))


def answer(wiring: Wiring, plan: Callable[[], Plan], event: Json, deadline: Deadline) -> Json:
    """The function's end. A failure is part of the reply, since a failed invocation would raise an alarm."""
    if event.get("version") != VERSION:
        return {"error": _OTHER_RELEASE, "is_wrong_call": False}
    try:
        with closing(LocalReplays(wiring, plan())) as replays:
            reply = replays.ask(event["request"], deadline)
    except PluginHungError as error:
        log.error("%s The process ends, to be rid of it.", error)
        raise SystemExit(1) from None
    except Exception as error:  # noqa: BLE001 - the caller shows it
        text = str(error) if isinstance(error, HubwireError) else f"{type(error).__name__}: {error}"
        if isinstance(error, HubwireError) and error.no_answer:
            text += f"\n{_NEEDS_ROUTE}"
        return {"error": wiring.variables.redactor(text), "is_wrong_call": isinstance(error, ConfigError)}
    # A function's reply holds 6 MB, and one record may be nearly as large.
    return {"reply": pybase64.b64encode_as_string(zlib.compress(jsonio.dumps(reply), 1))}


def ask_function(function: Function, request: Json) -> Json:
    """The caller's end."""
    try:
        response = jsonio.loads(function.invoke({"source": SOURCE, "version": VERSION, "request": request}))
    except BatchFailedError as error:
        # A release from before replays fails the call as an unknown event, and only its text tells so.
        raise HubwireError(
            _OTHER_RELEASE if "This is not an event from" in str(error) else str(error)
        ) from None
    if "error" in response:
        failure = ConfigError.of if response["is_wrong_call"] else HubwireError
        raise failure(response["error"])
    reply: dict[str, Any] = jsonio.loads(zlib.decompress(pybase64.b64decode(response["reply"])))
    return reply
