"""The simulation's scenarios of several actions, and of alerts."""

import pytest

from hubwire.pipeline import (
    parked_fanout,  # noqa: F401 - imported later, it would keep a patched name of routing
    routing,
)
from hubwire.pipeline.alerts import gate
from hubwire.pipeline.alerts.recipients import Recipients
from hubwire.pipeline.runtime import Runtime
from tests.simulation import alerts, fanout
from tests.simulation.verdict import simulate

SEEDS = range(6)


def several_actions(*seeds):
    return simulate(map(fanout.scenario, seeds), fanout.FanOutWorld)


def alerting(*seeds):
    return simulate(map(alerts.scenario, seeds), alerts.AlertWorld)


def test_no_delivery_is_lost_or_repeated_because_another_failed():
    verdict = several_actions(*SEEDS)
    assert verdict.broken_by_seed == {}
    assert verdict.faults.keys() >= {"kill", "item refused", "silent destination outage", "lost delete"}
    assert verdict.figures.keys() >= {"parked", "dead letters", "duplicates"}


def test_every_destination_ends_in_its_alerts_last_state_with_one_ticket_for_each_firing():
    verdict = alerting(*SEEDS)
    assert verdict.broken_by_seed == {}
    assert verdict.faults.keys() >= {"kill", "destination lost reply", "jira outage", "state error"}
    assert verdict.figures.keys() >= {
        "parked",
        "changes woken",
        "alerts that end firing",
        "alerts that end resolved",
    }


@pytest.mark.parametrize("run", [several_actions, alerting])
def test_a_seed_gives_the_same_run_again(run):
    assert run(1) == run(1)


def store_the_whole_event(patch):
    failed_record = Runtime.failed_record

    def without_its_item(self, item):
        return failed_record(self, item)._replace(meta={})

    patch.setattr(Runtime, "failed_record", without_its_item)
    patch.setattr(routing, "is_routed", lambda item: False)


def give_all_items_one_id(patch):
    patch.setattr(routing, "_identity", lambda value: "")


def ignore_the_events_own_time(patch):
    patch.setattr(gate, "time_of", lambda event: None)


def deliver_stale_changes(patch):
    patch.setattr(gate.AlertGate, "guard", lambda self, services, act, flush: (act, flush))
    patch.setattr(gate.AlertGate, "audience", lambda self, event, action, choose: choose())


def forget_handles(patch):
    patch.setattr(Recipients, "get", lambda self, action, event: None)


@pytest.mark.parametrize(
    ("run", "remove", "promises"),
    [
        (several_actions, store_the_whole_event, ["unexplained duplicates"]),
        (several_actions, give_all_items_one_id, ["lost"]),
        (alerting, ignore_the_events_own_time, ["pages in the wrong state", "tickets in the wrong state"]),
        (alerting, deliver_stale_changes, ["recipients in the wrong state"]),
        (
            alerting,
            forget_handles,
            ["messages in the wrong state", "second tickets without a lost reply or a kill"],
        ),
    ],
)
def test_without_a_safeguard_the_simulation_fails(monkeypatch, run, remove, promises):
    remove(monkeypatch)
    assert any(all(map(run(seed).broken.get, promises)) for seed in SEEDS)
