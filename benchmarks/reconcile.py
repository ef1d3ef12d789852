"""Reconciling 5,000 Gravitino tables with their owners and tags, at 20 ms a request to either server."""

import yaml

from benchmarks import sides
from hubwire.testing.datahub import DataHub
from hubwire.testing.gravitino import Gravitino

TABLES = 5000
COLUMNS = [{"name": f"column_{index}", "type": "string", "comment": "Some text."} for index in range(10)]


def side_by_side(folder, registry):
    (slow, one_by_one), (fast, at_once) = (
        _run(folder / name, **more) for name, more in (("slow", {"concurrency": 1}), ("fast", {}))
    )
    sides.require(one_by_one == at_once and len(at_once) > 8 * TABLES, "the two catalogs differ.")
    yield (
        f"{TABLES:,} tables: concurrency 1 {slow['result']:.1f} s, by default {fast['result']:.1f} s and "
        f"{fast['peak']:.0f} MiB, {slow['result'] / fast['result']:.1f}x"
    )


def _run(folder, **settings):
    folder.mkdir()
    with Gravitino() as gravitino, DataHub() as datahub:
        for index in range(TABLES):
            gravitino.put(
                "table", f"lake.hive.schema_{index % 50}.t{index}", columns=COLUMNS, owner="a", tags=["t"]
            )
        sides.slow_down(gravitino, datahub)
        recipe = {
            "limits": {"duration": "14m"},
            "source": {
                "type": "gravitino",
                "config": {"url": gravitino.url, "metalakes": "lake", **settings},
            },
            "sink": {"type": "datahub-rest", "config": {"server": datahub.url}},
        }
        (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        return sides.in_a_process(folder, "command", "sync", "run", folder / "recipe.yaml"), datahub.aspects
