"""Hubwire keeps nothing in memory for each entity of one of DataHub's sources."""

import gc
import json
import re
import sys
import traceback

import pytest

from hubwire.catalog import writer
from hubwire.compat.pipeline import IngestionRun
from hubwire.jobs.sync import attempt
from tests.support.catalog import add_tags, rule
from tests.support.generated_source import GeneratedSource

DATASETS = 40
IN_FLIGHT = 15
"""The most that a few batches of four proposals, and five problems, can name."""
_CONTAINERS = {"dict", "list", "set", "frozenset", "tuple", "deque", "defaultdict", "Counter", "OrderedDict"}
_WRAPPERS = {"cell", "generator", "method", "partial"}


def is_ours(module):
    return module.startswith("hubwire.") and not module.startswith("hubwire.testing")


def datasets_held():
    """How many datasets Hubwire's running functions can reach, without passing through the SDK's objects."""
    frames = [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    due = [dict(frame.f_locals) for frame in frames if is_ours(frame.f_globals.get("__name__", ""))]
    seen, names = {}, set()
    while due:
        if id(item := due.pop()) in seen:
            continue
        seen[id(item)] = item
        kind = type(item)
        if kind is str:
            names.update(re.findall(r"warehouse\.sales\.table_\d+", item))
        elif kind.__name__ == "function":
            due += item.__closure__ or ()
        elif isinstance(item, dict) and "__name__" in item:
            continue
        elif kind.__name__ in _CONTAINERS | _WRAPPERS or is_ours(kind.__module__):
            # The collector passes over keys that are all strings.
            due += [*gc.get_referents(item), *(item if isinstance(item, dict) else ())]
    return len(names)


@pytest.fixture
def run_sync(project, cli, catalog, monkeypatch):
    """Gives the result, and the most datasets held when the source had ended, or the writes had."""
    monkeypatch.setattr(writer, "MAX_PROPOSALS", 4)
    monkeypatch.setattr(attempt, "_PROBLEMS_KEPT", 5)
    held = []

    def measure_before(cls, name):
        real = getattr(cls, name)
        monkeypatch.setattr(
            cls, name, lambda self, **options: held.append(datasets_held()) or real(self, **options)
        )

    measure_before(GeneratedSource, "close")
    measure_before(IngestionRun, "close")

    def run(settings, **config):
        source = rule(f"{GeneratedSource.__module__}.GeneratedSource", datasets=DATASETS, **config)
        recipe = {"source": source, "sink": rule("datahub-rest", **catalog.block)} | settings
        result = cli("sync", "run", project.write("syncs/generated.yaml", json.dumps(recipe)), "--json")
        assert len(held) == 2
        return result, max(held)

    return run


@pytest.mark.parametrize("transformers", [[], [add_tags("Raw")]], ids=["alone", "with a transformer"])
def test_datasets_are_counted_without_being_held(run_sync, transformers):
    result, held = run_sync({"transformers": transformers})

    assert (result.json["tables"], result.json["columns"]) == (DATASETS, 2 * DATASETS)
    assert held <= IN_FLIGHT


def test_a_problem_with_every_dataset_is_reported_without_being_held(run_sync, caplog):
    result, held = run_sync({"limits": {"fields": 1}})

    assert f"And {DATASETS - 5} more" in result.err
    assert len(set(re.findall(r"table_\d+", result.err + caplog.text))) == DATASETS
    assert held <= IN_FLIGHT


def test_removals_wait_for_the_end_without_being_held(run_sync, datahub):
    _, held = run_sync({}, removed=True)

    assert [datahub.get(urn, "status")["removed"] for urn in datahub.entities] == [True] * DATASETS
    assert held <= IN_FLIGHT
