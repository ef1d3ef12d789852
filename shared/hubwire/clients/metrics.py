"""Reads a deployed pipeline's metrics from CloudWatch."""

from dataclasses import dataclass
from datetime import UTC, datetime

from hubwire.clients.aws import Aws
from hubwire.core.metrics import NAMESPACE
from hubwire.core.names import slug


@dataclass(frozen=True)
class PipelineMetrics:
    aws: Aws
    stack: str
    pipeline: str

    def sums(self, metric: str, start: int, end: int, step: int) -> dict[int, int]:
        """The metric's sum in each step that has data, by the step's start."""
        return self.read(metric, "Sum", start, end, step)

    def read(self, metric: str, statistic: str, start: float, end: float, step: int) -> dict[int, int]:
        dimensions = {"Stack": self.stack, "Pipeline": slug(self.pipeline)}
        return read_metric(self.aws, (NAMESPACE, metric, dimensions), statistic, start, end, step)


def read_metric(
    aws: Aws, metric: tuple[str, str, dict[str, str]], statistic: str, start: float, end: float, step: int
) -> dict[int, int]:
    """The statistic in each step that has data. `metric` is a namespace, a name and dimensions."""
    namespace, name, dimensions = metric
    reply = aws.call(
        "cloudwatch",
        "get_metric_statistics",
        Namespace=namespace,
        MetricName=name,
        Dimensions=[{"Name": key, "Value": value} for key, value in dimensions.items()],
        StartTime=datetime.fromtimestamp(start, UTC),
        EndTime=datetime.fromtimestamp(end, UTC),
        Period=step,
        Statistics=[statistic],
    )
    return {int(point["Timestamp"].timestamp()): round(point[statistic]) for point in reply["Datapoints"]}
