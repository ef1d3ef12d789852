"""Every kind of writer on the same tables, with people's edits, kills and lost replies.

A failure prints its seed and everything that happened.
"""

import shutil

import pytest

from hubwire.catalog import policy
from hubwire.catalog.record import OwnershipRecord
from hubwire.clients.datahub import DataHubClient
from hubwire.testing.datahub import DataHub
from hubwire.testing.gravitino import Gravitino
from tests.support.all_writers import AllWriters
from tests.support.edits_oracle import BrokenPromise
from tests.support.interruptions import Interruptions

QUICK_SEEDS, SLOW_SEEDS = range(1), range(1, 12)


@pytest.fixture
def play(project, cli, clock):
    def run(seed):
        shutil.rmtree(project.root / ".hubwire", ignore_errors=True)
        with (
            DataHub("t0ken") as datahub,
            Gravitino("t0ken") as gravitino,
            pytest.MonkeyPatch.context() as patch,
        ):
            AllWriters(project, cli, datahub, gravitino, clock, patch, seed).play()

    return run


@pytest.mark.parametrize(
    "seed", [*QUICK_SEEDS, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW_SEEDS)]
)
def test_the_catalog_comes_to_rest_with_every_edit_kept_and_each_writer_can_be_undone(play, seed):
    play(seed)


def store_no_intent(monkeypatch):
    """The record then learns of a write only afterwards."""

    def to_value(record, real=OwnershipRecord.to_value):
        aspects = {name: aspect._replace(intents=()) for name, aspect in record.aspects.items()}
        return real(record._replace(aspects=aspects))

    monkeypatch.setattr(OwnershipRecord, "to_value", to_value)


def send_no_version_condition(monkeypatch):
    def write(client, writes, *more, real=DataHubClient.write, **options):
        real(client, [write._replace(over=None) for write in writes], *more, **options)

    monkeypatch.setattr(DataHubClient, "write", write)


def forget_removals(monkeypatch):
    monkeypatch.setattr(policy, "declines", lambda *arguments: False)


def ignore_other_writers(monkeypatch):
    def release(merge, path, line, real=policy._Merge._release):
        real(merge, path, line._replace(layers=()))

    monkeypatch.setattr(policy._Merge, "_release", release)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("remove_safeguard", "fault"),
    [
        (send_no_version_condition, "a person's value was lost|a removed value came back"),
        (forget_removals, "a removed value came back"),
        (ignore_other_writers, "a writer's value is missing"),
    ],
)
def test_the_same_seeds_fail_without_a_safeguard(play, monkeypatch, remove_safeguard, fault):
    def play_all():
        for seed in (*QUICK_SEEDS, *SLOW_SEEDS):
            play(seed)

    remove_safeguard(monkeypatch)

    with pytest.raises(BrokenPromise, match=f"^({fault})"):
        play_all()


@pytest.mark.slow
def test_frequent_kills_just_after_a_write_are_survived_only_with_the_intent(play, monkeypatch):
    def play_all():
        for seed in range(6):
            play(seed)

    monkeypatch.setattr(Interruptions, "after_write", 6)
    play_all()

    store_no_intent(monkeypatch)

    # A write that the record never learnt of looks like a person's, whether it added or removed.
    faults = "a value that nobody gives stayed|a removed value came back|a writer's value is missing"
    with pytest.raises(BrokenPromise, match=f"^({faults})"):
        play_all()
