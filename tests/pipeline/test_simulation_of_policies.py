"""A policy over simulated weeks. `python -m tests.simulation --kind policies --seed N` repeats a seed."""

from itertools import count

import pytest

from hubwire.builtin.policy_action import PolicyAction
from hubwire.pipeline.alerts import digests, gate, machine, policy
from hubwire.sources.search.scanner import Scanner
from hubwire.sources.search.seen import SeenEntities
from tests.simulation import policies
from tests.simulation.verdict import simulate


def weeks(seeds, **size):
    return simulate((policies.scenario(seed, **size) for seed in seeds), policies.PolicyWorld)


@pytest.mark.parametrize("seed", [0, 10])
def test_labels_results_and_tickets_follow_the_rule_and_nobody_is_told_early_or_twice(seed):
    verdict = weeks([seed], weeks=1, tables=12)
    assert verdict.broken_by_seed == {}
    assert verdict.figures.keys() >= {
        "tables compared while firing",
        "reminders",
        "digests",
        "unchanged days with no reminder due",
    }


@pytest.mark.slow
def test_the_same_holds_for_many_weeks_with_every_kind_of_fault():
    verdict = weeks(range(10), weeks=3)
    assert verdict.broken_by_seed == {}
    assert verdict.faults.keys() >= {
        *(f"{part} outage" for part in ("datahub", "search", "state", "retry", "jira", "ses")),
        *(f"{part} lost reply" for part in ("datahub", "state", "jira", "ses")),
        "kill",
        "search error",
        "search of a partial index",
        "change between two requests",
    }
    assert verdict.figures["resolutions"]


@pytest.mark.slow
def test_a_seed_gives_the_same_run_again():
    assert weeks([2], weeks=1) == weeks([2], weeks=1)


def trust_the_search_index(patch):
    patch.setattr(SeenEntities, "look_up", lambda self, urns: None)
    patch.setattr(Scanner, "_doubt", lambda self, scan: None)


def never_resolve_what_left_the_scope(patch):
    patch.setattr(SeenEntities, "__contains__", lambda self, urn: True)


def forget_what_passed(patch):
    patch.setattr(PolicyAction, "leftovers", lambda self, is_seen: iter(()))


def ignore_the_grace_period(patch):
    patch.setattr(machine, "has_reached", lambda scan_time, moment: True)


def send_a_digest_after_each_scan(patch):
    patch.setattr(digests, "has_reached", lambda scan_time, moment: True)


def forget_what_was_sent(patch):
    patch.setattr(gate.AlertGate, "guard", lambda self, services, act, flush: (act, flush))
    patch.setattr(gate.AlertGate, "confirm", lambda self, items: None)


def store_each_alert_again(patch):
    numbers = count()
    patch.setattr(policy, "about", lambda event: {"number": next(numbers)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("remove", "seeds", "promises"),
    [
        (trust_the_search_index, [10, 6, 5], ["resolved while failing"]),
        (never_resolve_what_left_the_scope, [0], ["tickets in the wrong state", "labels in the wrong state"]),
        (forget_what_passed, [0], ["results in the wrong state"]),
        (ignore_the_grace_period, [0], ["told early"]),
        (send_a_digest_after_each_scan, [0], ["second digests in a week"]),
        (forget_what_was_sent, [0], ["told twice"]),
        (store_each_alert_again, [0], ["state written for an unchanged catalog"]),
    ],
)
def test_without_a_safeguard_the_simulation_fails(monkeypatch, remove, seeds, promises):
    remove(monkeypatch)
    assert any(all(map(weeks([seed], weeks=2).broken.get, promises)) for seed in seeds)
