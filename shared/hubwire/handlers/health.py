"""The health check's function. It runs outside the VPC, and loads no pipeline file and no plugin."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from hubwire.clients.aws import Aws
from hubwire.clients.mappings import Function
from hubwire.core.deadline import Clock
from hubwire.core.errors import HubwireError
from hubwire.core.metrics import IMPAIRED, SILENT, UNCHECKED
from hubwire.core.redaction import Redactor
from hubwire.handlers.environment import Environment
from hubwire.handlers.telemetry import Telemetry
from hubwire.jobs.health import is_silent, mapping_faults
from hubwire.jobs.poll_state import poll_fault
from hubwire.pipeline.control import Control
from hubwire.stores.aws import DynamoState

log = logging.getLogger("hubwire")


class HealthHandler:
    """Checks the `pipelines` in its event, each a `name`, a `function` and `max_silence` (seconds).

    One that has a scheduled source is marked `scheduled`, and also `scans` if that is `search`.
    """

    def __init__(self, environment: Mapping[str, str], clock: Clock | None = None) -> None:
        self._environment = Environment(environment)
        self._clock = clock or Clock()
        self._aws = Aws()

    def __call__(self, event: Any, context: Any) -> dict[str, Any]:
        telemetry = Telemetry(self._environment, Redactor())
        telemetry.begin(getattr(context, "aws_request_id", None))
        stack, table = map(self._environment.get, ("HUBWIRE_STACK", "HUBWIRE_STATE_TABLE"))
        if not (stack and table):
            raise HubwireError("The health check needs HUBWIRE_STACK and HUBWIRE_STATE_TABLE.")
        if not (isinstance(event, dict) and "pipelines" in event):
            raise HubwireError(
                "The event lists no `pipelines`. Use the input of the health check's schedule."
            )
        state, results = DynamoState(self._aws, table, self._clock), {}
        for pipeline in event["pipelines"]:
            name, max_silence = pipeline["name"], pipeline["max_silence"]
            function = Function(self._aws, pipeline["function"])
            try:
                # A paused pipeline is meant to be idle, and a stopped one has its own alarm.
                halted = Control(state, name).read().why_halted
                scheduled = pipeline.get("scheduled", False)
                faults = [] if halted else mapping_faults(function, scheduled=scheduled)
                if pipeline.get("scans") and not halted:
                    fault = poll_fault(state, name, self._clock.now())
                    faults += [f"It was {fault}"] if fault else []
                silent = not halted and is_silent(function, stack, name, max_silence, self._clock.now())
            except HubwireError as error:
                log.error("%s could not be checked. %s", name, error)
                continue
            for text in faults:
                log.error("%s is impaired. %s", name, text)
            if silent:
                log.error("%s has received no record for %.0f s.", name, max_silence)
            results[name] = {IMPAIRED: int(bool(faults))}
            if max_silence:
                results[name][SILENT] = int(silent)
            telemetry.publish_metrics(results[name], Pipeline=name)
        telemetry.publish_metrics({UNCHECKED: len(event["pipelines"]) - len(results)})
        return results


# The template names this directly, so a project needs no folder in functions/ for it.
handler = HealthHandler(os.environ)
