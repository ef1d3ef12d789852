"""A function's JSON logs and its metrics, which CloudWatch reads out of the same stream."""

import logging
import sys
from typing import Any

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics

from hubwire.model.metrics import EVENT_AGE, NAMESPACE, OUTCOME_METRICS, STOPPED
from hubwire.model.names import slug
from hubwire.model.outcome import Report
from hubwire.model.redaction import Redactor


class _RedactingFormatter(LambdaPowertoolsFormatter):
    def __init__(self, redactor: Redactor, **keys: Any) -> None:
        super().__init__(utc=True, use_rfc3339=True, location=None, **keys)
        self._redactor = redactor

    def serialize(self, log: Any) -> str:
        return super().serialize(self._redacted(log))

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._redacted(child) for key, child in value.items()}
        if isinstance(value, list | tuple):
            return [self._redacted(child) for child in value]
        return value if value is None or isinstance(value, int | float) else self._redactor(str(value))


class _Stdout(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        sys.stdout.write(f"{self.format(record)}\n")


class Telemetry:
    def __init__(self, pipeline: str, stack: str, level: str, redactor: Redactor) -> None:
        self._dimensions = {"Stack": stack, "Pipeline": slug(pipeline)}
        self._formatter = _RedactingFormatter(redactor, service="hubwire", pipeline=pipeline)
        handler = _Stdout()
        handler.setFormatter(self._formatter)
        logger = logging.getLogger("hubwire")
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(level.upper())

    def begin(self, request_id: str | None) -> None:
        self._formatter.append_keys(function_request_id=request_id)

    def publish(self, report: Report, now: float) -> None:
        """One line for the batch."""
        metrics = EphemeralMetrics(namespace=NAMESPACE)
        for name, value in self._dimensions.items():
            metrics.add_dimension(name, value)
        for outcome, name in OUTCOME_METRICS.items():
            metrics.add_metric(name, "Count", report.counts[outcome])
        if report.oldest_timestamp:
            metrics.add_metric(EVENT_AGE, "Seconds", max(now - report.oldest_timestamp / 1000, 0))
        if report.stopped is not None:
            metrics.add_metric(STOPPED, "Count", int(report.stopped))
        metrics.flush_metrics()
