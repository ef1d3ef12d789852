"""A function's JSON logs and its metrics, which CloudWatch reads out of the same stream."""

import logging
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TextIO, cast

from hubwire.core import jsonio
from hubwire.core.errors import BatchFailedError
from hubwire.core.metrics import EVENT_AGE, NAMESPACE, OUTCOME_METRICS, PARKED_AGE, STOPPED
from hubwire.core.names import slug
from hubwire.core.outcome import Report
from hubwire.core.redaction import MaskedStream, Redactor, text_of
from hubwire.handlers.environment import Environment

if TYPE_CHECKING:
    from hubwire.handlers.log_format import RedactingFormatter

_IN_SECONDS = frozenset({EVENT_AGE, PARKED_AGE})
"""The other metrics are counts."""


class _FunctionOutput(MaskedStream):
    """Takes the place of stdout or stderr. Under `hubwire serve`, the command's own mask stays below it."""


def _unmasked(stream: TextIO) -> TextIO:
    return stream.stream if isinstance(stream, _FunctionOutput) else stream


def _write_line(line: str) -> None:
    """A log line is masked already, and a metric's number must stay one even if a secret looks like it."""
    _unmasked(sys.stdout).write(f"{line}\n")


class _JsonLog(logging.Handler):
    def __init__(self, redactor: Redactor, **keys: str) -> None:
        super().__init__()
        self._redactor = redactor
        self.keys: dict[str, str | None] = {**keys}
        """What every line has."""

    @cached_property
    def _formatter(self) -> "RedactingFormatter":
        # Powertools is slow to import, and a batch that goes well logs nothing.
        from hubwire.handlers.log_format import RedactingFormatter

        return RedactingFormatter(self._redactor)

    def emit(self, record: logging.LogRecord) -> None:
        self._formatter.append_keys(**self.keys)
        line = self._formatter.format(record)
        # With stdout closed or full, there is nowhere left to say so.
        with suppress(OSError, ValueError):
            _write_line(line)


class Telemetry:
    def __init__(self, environment: Environment, redactor: Redactor, **log_keys: str) -> None:
        self._redactor = redactor
        self._stack = environment.get("HUBWIRE_STACK") or "local"
        self._log = _JsonLog(redactor, service="hubwire", **log_keys)
        # In place of the runtime's own handler, which would print a library's or a plugin's lines unmasked.
        logging.getLogger().handlers = [self._log]
        logging.getLogger("hubwire").setLevel((environment.get("POWERTOOLS_LOG_LEVEL") or "INFO").upper())

    def begin(self, request_id: str | None) -> None:
        """Start an invocation. The mask on what plugins print stays, since their threads may outlast it."""
        self._log.keys["function_request_id"] = request_id
        sys.stdout, sys.stderr = (
            cast(TextIO, _FunctionOutput(_unmasked(stream), lambda: self._redactor))
            for stream in (sys.stdout, sys.stderr)
        )

    def report_failure(self, error: Exception) -> Exception:
        """Log what fails an invocation, and return it masked: Lambda prints what is raised, as it is."""
        name, message = type(error).__name__, self._redactor(text_of(error))
        logging.getLogger("hubwire").error("%s: %s", name, message)
        with suppress(Exception):  # Its text cannot be read, as `message` says.
            if message == str(error):
                return error
        return BatchFailedError(f"{name}: {message}").with_traceback(error.__traceback__)

    def publish_parked_age(self, pipeline: str, seconds: float) -> None:
        self.publish_metrics({PARKED_AGE: seconds}, Pipeline=pipeline)
        sys.stdout.flush()

    def publish(self, pipeline: str, report: Report, now: float) -> None:
        """Publish a batch's metrics as one log line, and one more for each named action that had any."""
        metrics: dict[str, float] = {
            name: report.counts[outcome] for outcome, name in OUTCOME_METRICS.items()
        }
        if report.oldest_timestamp:
            metrics[EVENT_AGE] = max(now - report.oldest_timestamp / 1000, 0)
        if report.stopped is not None:
            metrics[STOPPED] = report.stopped
        self.publish_metrics(metrics | report.gauges, Pipeline=pipeline)
        for action, counts in report.by_action.items():
            named = {OUTCOME_METRICS[outcome]: count for outcome, count in counts.items() if count}
            self.publish_metrics(named, Pipeline=pipeline, Action=action)

    def publish_metrics(self, metrics: Mapping[str, float], **names: str) -> None:
        """Write one line in CloudWatch's embedded metric format. `names` are its dimensions."""
        if not metrics:
            return
        dimensions = {"Stack": self._stack} | {dimension: slug(name) for dimension, name in names.items()}
        units = [{"Name": name, "Unit": "Seconds" if name in _IN_SECONDS else "Count"} for name in metrics]
        directive = {"Namespace": NAMESPACE, "Dimensions": [list(dimensions)], "Metrics": units}
        header = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]}
        values = {name: [float(value)] for name, value in metrics.items()}
        _write_line(jsonio.dumps({"_aws": header, **dimensions, **values}).decode())
