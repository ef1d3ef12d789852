"""A deployed function, as Lambda and CloudWatch see it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from hubwire.clients.aws import Aws
from hubwire.model import jsonio
from hubwire.model.errors import BatchFailedError, UnavailableError


@dataclass(frozen=True)
class Mapping:
    uuid: str
    source: str
    state: str
    reason: str
    last_result: str


class Function:
    def __init__(self, aws: Aws, name: str) -> None:
        self._aws = aws
        self.name = name

    def mappings(self) -> list[Mapping]:
        return [
            Mapping(
                found["UUID"],
                ", ".join(
                    found.get("Topics")
                    or ["inbox" if found.get("EventSourceArn", "").endswith(".fifo") else "retry queue"]
                ),
                found["State"],
                found.get("StateTransitionReason", ""),
                found.get("LastProcessingResult", ""),
            )
            for page in self._aws.pages(
                "lambda", "list_event_source_mappings", "Marker", FunctionName=self.name
            )
            for found in page["EventSourceMappings"]
        ]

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

    def invoke(self, event: dict[str, Any]) -> None:
        reply = self._aws.call("lambda", "invoke", FunctionName=self.name, Payload=jsonio.dumps(event))
        if reply.get("FunctionError"):
            raise BatchFailedError(f"The function failed: {reply['Payload'].decode(errors='replace')[:1000]}")

    def lag(self) -> int | None:
        """The latest OffsetLag. Lambda reports it only after a batch, so a quiet function has none."""
        now = datetime.now(UTC)
        points = self._aws.call(
            "cloudwatch",
            "get_metric_statistics",
            Namespace="AWS/Lambda",
            MetricName="OffsetLag",
            Dimensions=[{"Name": "FunctionName", "Value": self.name}],
            StartTime=now - timedelta(minutes=15),
            EndTime=now + timedelta(minutes=1),
            Period=60,
            Statistics=["Maximum"],
        )["Datapoints"]
        return int(max(points, key=lambda point: point["Timestamp"])["Maximum"]) if points else None
