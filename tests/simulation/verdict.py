"""The promises, checked against what a scenario's outside world saw."""

import logging
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.simulation.world import HOPELESS, BlockedError, World


@dataclass
class Verdict:
    broken: Counter = field(default_factory=Counter)
    figures: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)


def simulate(scenarios):
    verdict = Verdict()
    logging.disable(logging.CRITICAL)
    try:
        for scenario in scenarios:
            with tempfile.TemporaryDirectory() as folder:
                world = World(scenario, Path(folder))
                try:
                    _judge(world.run(), world.faults.excuses, verdict)
                except BlockedError:
                    verdict.broken["blocked partitions"] += 1
                verdict.faults += world.faults.injected
    finally:
        logging.disable(logging.NOTSET)
    verdict.broken = +verdict.broken
    return verdict


def _judge(history, excuses, verdict):
    times = Counter(history.deliveries)
    good = {event for event, kind in history.kinds.items() if kind == "good"}
    hopeless = {event for event, kind in history.kinds.items() if kind in HOPELESS}
    ended = history.delivered_before_redrive | history.dead_before_redrive
    verdict.broken["lost"] += len(((good | hopeless) - ended) | (good - times.keys()))
    verdict.broken["wrongly delivered"] += len(times.keys() - good)
    verdict.broken["unexplained duplicates"] += sum(
        count > 1 + excuses[event] for event, count in times.items()
    )
    latest = {}
    for event in times:  # in the order of first delivery
        if event not in history.set_aside:
            key = history.keys[event]
            verdict.broken["out of order"] += event < latest.get(key, event)
            latest[key] = max(event, latest.get(key, event))
    verdict.figures += history.seen + Counter(
        {
            "records": len(history.kinds),
            "events to deliver": len(good),
            "delivered without a redrive": len(history.delivered_before_redrive),
            "held to their order": len(good - history.set_aside),
            "never deliverable": len(hopeless),
            "duplicates": times.total() - len(times),
            "events that no fault could have repeated": sum(not excuses[event] for event in good),
        }
    )
