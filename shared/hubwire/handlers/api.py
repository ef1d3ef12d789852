"""The api function."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver

from hubwire.api.app import build_app
from hubwire.api.events import Receiver
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, pipeline_paths
from hubwire.handlers.environment import Environment
from hubwire.handlers.telemetry import Telemetry
from hubwire.handlers.wiring import Wiring
from hubwire.model.deadline import Clock, Deadline
from hubwire.model.names import slug

log = logging.getLogger("hubwire")

_GATEWAY_WAITS = 29


class ApiHandler:
    def __init__(self, environment: Mapping[str, str], clock: Clock | None = None) -> None:
        self._environment = Environment(environment)
        self._wiring = Wiring(self._environment, clock or Clock())

    def __call__(self, event: Any, context: Any) -> dict[str, Any]:
        self._telemetry.begin(getattr(context, "aws_request_id", None))
        with Deadline(_GATEWAY_WAITS, self._wiring.clock).in_force():
            return self._app.resolve(event, context)

    @cached_property
    def _app(self) -> APIGatewayHttpResolver:
        wiring = self._wiring
        return build_app(Receiver(self._receiving.get, wiring.inbox, wiring.clock), wiring.variables.redactor)

    @cached_property
    def _receiving(self) -> dict[str, PipelineFile]:
        environment = self._environment
        files, problems = load_all(
            PipelineFile, pipeline_paths(environment.config_dir), self._wiring.variables
        )
        for problem in problems:
            log.error("%s", problem)
        secrets = environment.by_slug("HUBWIRE_PIPELINE_SECRETS")
        return {
            file.name: file.with_secret(secrets.get(slug(file.name)))
            for file in files
            if file.enabled and file.is_http
        }

    @cached_property
    def _telemetry(self) -> Telemetry:
        return Telemetry(self._environment, self._wiring.variables.redactor)
