from collections import deque

import pytest

from hubwire.model.outcome import Outcome
from hubwire.pipeline import batch, delivery, progress
from tests.simulation.faults import FaultyStore
from tests.simulation.verdict import simulate
from tests.simulation.world import Scenario


def scenarios(count):
    return [Scenario(seed, events=250) for seed in range(count)]


def test_through_every_fault_nothing_is_lost_reordered_or_repeated_without_cause():
    verdict = simulate(scenarios(32))
    assert not verdict.broken
    assert {
        "kill",
        "timeout",
        "plugin hangs",
        "registry outage",
        "refused message",
        "lost commit",
    } <= verdict.faults.keys()
    assert (
        min(
            verdict.figures[name]
            for name in ("stops", "backstopped batches", "duplicates", "held to their order")
        )
        > 0
    )


def test_a_seed_gives_the_same_run_again():
    assert simulate(scenarios(4)) == simulate(scenarios(4))


def ignore_refused_messages(patch):
    send = FaultyStore._send
    patch.setattr(FaultyStore, "_send", lambda *given, **options: send(*given, **options) and {})


def end_before_the_flush(patch):
    hand_over = delivery.Delivery._hand_over

    def hastily(self, item):
        hand_over(self, item)
        self._settlement.ended(item, Outcome.DELIVERED)

    patch.setattr(delivery.Delivery, "_hand_over", hastily)


def forget_keys(patch):
    patch.setattr(delivery, "_lanes", lambda items: deque([item] for item in items))


def save_no_progress(patch):
    patch.setattr(progress.Progress, "note", lambda self, item: None)


def prune_past_the_batch(patch):
    patch.setattr(progress, "_pruned", lambda value, through: {"ended": [], "tries": 0})


def never_give_up(patch):
    patch.setattr(batch, "LAST_TRY", 10**9)


@pytest.mark.parametrize(
    ("remove", "promise"),
    [
        (ignore_refused_messages, "lost"),
        (end_before_the_flush, "lost"),
        (forget_keys, "out of order"),
        (save_no_progress, "unexplained duplicates"),
        (prune_past_the_batch, "unexplained duplicates"),
        (never_give_up, "blocked partitions"),
    ],
)
def test_without_a_safeguard_the_simulation_fails(monkeypatch, remove, promise):
    remove(monkeypatch)
    assert any(simulate([scenario]).broken[promise] for scenario in scenarios(32))
