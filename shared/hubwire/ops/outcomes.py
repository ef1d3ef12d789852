"""A pipeline's outcomes over time: from its metrics if it is deployed, or else from the local history."""

from collections import Counter
from typing import Literal

from hubwire.core.metrics import OUTCOME_METRICS
from hubwire.core.outcome import Outcome
from hubwire.core.parallel import in_order
from hubwire.ops.status import OperatedPipeline
from hubwire.pipeline.history import Buckets, OutcomeHistory

ChartRange = Literal["3h", "24h", "7d"]
STEPS: dict[ChartRange, tuple[int, int]] = {"3h": (300, 36), "24h": (1800, 48), "7d": (10_800, 56)}
"""The seconds in a step, and the number of steps."""


def outcomes_over_time(target: OperatedPipeline, period: ChartRange) -> Buckets:
    """Every step of the period, oldest first. The last one has not ended yet."""
    step, steps = STEPS[period]
    end = (int(target.clock.now()) // step + 1) * step
    start = end - step * steps
    buckets: Buckets = {time: Counter() for time in range(start, end, step)}
    if metrics := target.metrics:
        series = in_order(lambda name: metrics.sums(name, start, end, step), OUTCOME_METRICS.values(), 5)
        counted = [
            (time, Counter({outcome: number}))
            for outcome, sums in zip(Outcome, series, strict=True)
            for time, number in sums.items()
        ]
    else:
        counted = list(OutcomeHistory(target.stores.state, target.name, target.clock).read().items())
    for time, counts in counted:
        if start <= time < end:
            buckets[time - time % step].update(counts)
    return buckets
