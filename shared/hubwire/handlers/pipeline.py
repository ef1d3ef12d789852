"""The pipeline function."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

from hubwire.config.project import find_pipeline
from hubwire.core import collector
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import ConfigError, PipelineStoppedError, PluginHungError
from hubwire.core.outcome import Report
from hubwire.handlers import marshaller
from hubwire.handlers.base import Handler
from hubwire.handlers.telemetry import Telemetry
from hubwire.pipeline.invocation import invoke, stop_mappings
from hubwire.pipeline.plan import plan_pipeline
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.sweeps import sweep_actions

log = logging.getLogger("hubwire")

_DEFAULT_TIMEOUT = 60
"""Seconds for a call that comes with no Lambda context."""
_FIRST_BATCH_OBJECTS = 50_000


class PipelineHandler(Handler):
    def __init__(self, environment: Mapping[str, str], clock: Clock | None = None) -> None:
        super().__init__(environment, clock)
        marshaller.install()
        # The first batch imports modules and builds validators, which last as long as the process.
        collector.postpone(_FIRST_BATCH_OBJECTS)

    def __call__(self, event: Any, context: Any) -> dict[str, Any]:
        clock = self._wiring.clock
        seconds = context.get_remaining_time_in_millis() / 1000 if context else _DEFAULT_TIMEOUT
        deadline = Deadline(seconds, clock, patience=3 if self._environment.sam_local else math.inf)
        self._telemetry.begin(getattr(context, "aws_request_id", None))
        source = event.get("source") if isinstance(event, dict) else None
        if source == "hubwire.replay":
            from hubwire.handlers.replay import answer

            # It publishes no metrics: the age of its events would look like a pipeline that lags.
            return answer(self._wiring, lambda: self.runtime.plan, event, deadline)
        scheduled = source == "aws.scheduler"
        report = Report(on_parked_age=partial(self._telemetry.publish_parked_age, self._name))
        try:
            if scheduled:
                return self._on_schedule(deadline, report, context)
            return invoke(self.runtime, event, deadline, report, partial(self._disable_mappings, context))
        except PluginHungError as error:
            log.error("%s The process ends, to be rid of it.", error)
            # Lambda's runtime reports an Exception and keeps the process; it lets SystemExit through.
            raise SystemExit(1) from None
        except Exception as error:  # noqa: BLE001 - raised again, without its secrets
            raise self._telemetry.report_failure(error) from None
        finally:
            # A call that only wakes alerts has no metrics: the retry queue delivers and counts the changes.
            if not scheduled or report.stopped is not None:
                self._telemetry.publish(self._name, report, clock.now())

    def _on_schedule(self, deadline: Deadline, report: Report, context: Any) -> dict[str, Any]:
        """The schedule may still call after the file has lost its reason for one."""
        runtime, response = self.runtime, {"woken": 0}
        # A failure of one job holds back neither of the others. They run from the last to the first.
        with deadline.in_force(), ExitStack() as jobs:
            if runtime.plan.source.needs.schedule:
                jobs.callback(lambda: response.update(self._poll(deadline, report, context)))
            jobs.callback(sweep_actions, runtime)
            if runtime.alerts:
                response["woken"] = runtime.alerts.wake(deadline)
        return response

    def _poll(self, deadline: Deadline, report: Report, context: Any) -> dict[str, int]:
        from hubwire.jobs.poll import poll_source

        try:
            poll_source(self.runtime, deadline, report)
        except PipelineStoppedError:
            stop_mappings(deadline, partial(self._disable_mappings, context))
            raise
        return report.totals()

    @cached_property
    def runtime(self) -> Runtime:
        stores = self._wiring.stores(self._name)
        file = find_pipeline(self._environment.config_dir, self._name, self._wiring.variables)
        if not file.enabled:
            raise file.document.error(("enabled",), "is false, so the pipeline takes no events.")
        return self._wiring.runtime(plan_pipeline(file), stores)

    @cached_property
    def _name(self) -> str:
        if name := self._environment.get("HUBWIRE_PIPELINE"):
            return name
        raise ConfigError.of("HUBWIRE_PIPELINE is not set. Set it to the `name:` of a pipeline.")

    @cached_property
    def _telemetry(self) -> Telemetry:
        return Telemetry(self._environment, self._wiring.variables.redactor, pipeline=self._name)

    def _disable_mappings(self, context: Any) -> None:
        name = self._environment.function_name or getattr(context, "function_name", None)
        if name and self._environment.aws_stores:
            from hubwire.clients.mappings import Function

            Function(self._wiring.aws, name).set_enabled(False)
