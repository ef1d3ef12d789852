"""`make simulate`: the long run."""

import sys

from tests.simulation.verdict import simulate
from tests.simulation.world import Scenario

verdict = simulate(Scenario(seed, events=500) for seed in range(240))
for title, numbers in (
    ("Seen", verdict.figures),
    ("Faults injected", verdict.faults),
    ("Broken promises", verdict.broken),
):
    print(f"{title}: {'' if numbers else 'none'}")
    for name, number in sorted(numbers.items()):
        print(f"  {number:>9,}  {name}")
sys.exit(bool(verdict.broken))
