"""A deployed function, as Lambda and CloudWatch see it."""

import math
import time
from dataclasses import dataclass
from typing import Any

from hubwire.clients.aws import Aws
from hubwire.clients.metrics import PipelineMetrics, read_metric
from hubwire.core import jsonio
from hubwire.core.errors import BatchFailedError, UnavailableError
from hubwire.core.metrics import EVENT_AGE

NO_SOURCE = "No mapping brings the function new events."
_RETRY_QUEUE = "retry queue"


@dataclass(frozen=True)
class Mapping:
    uuid: str
    source: str
    state: str
    reason: str
    last_result: str

    @property
    def is_healthy(self) -> bool:
        """A mapping that cannot reach Kafka or Lambda stays Enabled; only its last result shows the fault."""
        return self.state == "Enabled" and not self.last_result.startswith("PROBLEM")

    @property
    def brings_events(self) -> bool:
        return self.source != _RETRY_QUEUE

    def describe(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        result = f" Last result: {self.last_result}" if self.last_result else ""
        return f"The mapping of {self.source} is {self.state}{reason}.{result}"


def _source_kind(arn: str) -> str:
    return "Kafka" if ":kafka:" in arn else "inbox" if arn.endswith(".fifo") else _RETRY_QUEUE


class Function:
    def __init__(self, aws: Aws, name: str, for_invoking: Aws | None = None) -> None:
        self._aws = aws
        self._for_invoking = for_invoking or aws
        self.name = name

    def mappings(self) -> list[Mapping]:
        return [
            Mapping(
                mapping["UUID"],
                ", ".join(mapping.get("Topics", [])) or _source_kind(mapping.get("EventSourceArn", "")),
                mapping["State"],
                mapping.get("StateTransitionReason", ""),
                mapping.get("LastProcessingResult", ""),
            )
            for mapping in self._described_mappings()
        ]

    def unchanged_since(self) -> float | None:
        """The oldest last-modified time among the mappings."""
        return min(
            (mapping["LastModified"].timestamp() for mapping in self._described_mappings()), default=None
        )

    def _described_mappings(self) -> list[dict[str, Any]]:
        pages = self._aws.pages("lambda", "list_event_source_mappings", "Marker", FunctionName=self.name)
        return [mapping for page in pages for mapping in page["EventSourceMappings"]]

    def set_enabled(self, enabled: bool) -> None:
        """Switch every mapping that can be switched, then raise for those that could not."""
        settled = ("Enabled", "Enabling") if enabled else ("Disabled", "Disabling")
        failures = []
        for mapping in self.mappings():
            if mapping.state not in settled:
                try:
                    self._aws.call(
                        "lambda", "update_event_source_mapping", UUID=mapping.uuid, Enabled=enabled
                    )
                except UnavailableError as error:
                    failures.append(f"The mapping of {mapping.source} is still {mapping.state}: {error}")
        if failures:
            raise UnavailableError("\n".join(failures))

    def invoke(self, event: dict[str, Any]) -> bytes:
        reply = self._for_invoking.call(
            "lambda", "invoke", FunctionName=self.name, Payload=jsonio.dumps(event)
        )
        if reply.get("FunctionError"):
            raise BatchFailedError(f"The function failed: {reply['Payload'].decode(errors='replace')[:1000]}")
        return bytes(reply.get("Payload", b""))

    def received_records(self, stack: str, pipeline: str, start: float, end: float) -> bool:
        """Every batch publishes its age, even one that is all filtered. A parked event's retry does not."""
        # Whole hours are a valid step however old the data is.
        step = 3600 * math.ceil((end - start) / 86_400)
        metrics = PipelineMetrics(self._aws, stack, pipeline)
        return bool(metrics.read(EVENT_AGE, "SampleCount", start, end + 60, step))

    def lag(self) -> int | None:
        """The latest OffsetLag. Lambda reports it only after a batch, so a quiet function has none."""
        metric, now = ("AWS/Lambda", "OffsetLag", {"FunctionName": self.name}), time.time()
        by_minute = read_metric(self._aws, metric, "Maximum", now - 15 * 60, now + 60, 60)
        return by_minute[max(by_minute)] if by_minute else None
