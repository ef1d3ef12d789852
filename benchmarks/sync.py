"""A first sync of a RawTree cluster beside the official source, at 20 ms a request to either server."""

from statistics import median

import yaml

from benchmarks import sides
from hubwire.testing.datahub import DataHub
from hubwire.testing.rawtree import RawTree

COLUMNS = {"id": "UInt64", "at": "DateTime64(3)", "name": "Nullable(String)", "payload": "Dynamic"}
RUNS = 5
"""Of Hubwire, which is short of CPU and so varies with the machine. The official source mostly waits."""


def side_by_side(folder, registry):
    for tables in (1000, 5000):
        slow, theirs = _sync("official", folder / str(tables), tables, COLUMNS)
        runs = []
        for run in range(RUNS):
            usage, ours = _sync("hubwire", folder / f"{tables}-{run}", tables, COLUMNS)
            sides.require(len(ours) == tables and ours == theirs, "the two published different schemas.")
            runs.append(usage)
        times = sorted(usage["result"] for usage in runs)
        yield (
            f"{tables:,} tables: official {slow['result']:.1f} s and {slow['peak']:.0f} MiB, Hubwire "
            f"{median(times):.1f} s ({times[0]:.1f} to {times[-1]:.1f}) and "
            f"{max(usage['peak'] for usage in runs):.0f} MiB, {slow['result'] / median(times):.1f}x"
        )
    wide, schemas = _sync(
        "hubwire", folder / "wide", 1, {f"field_{index}": "Dynamic" for index in range(20_000)}
    )
    sides.require(
        [len(schema["fields"]) for schema in schemas.values()] == [20_000], "the wide table is not whole."
    )
    yield f"one table of 20,000 fields: Hubwire {wide['result']:.1f} s and {wide['peak']:.0f} MiB"


def _sync(side, folder, tables, columns):
    with RawTree("key") as rawtree, DataHub() as datahub:
        for index in range(tables):
            rawtree.add("analytics", f"table_{index}", columns)
        sides.slow_down(rawtree, datahub)
        recipe = {
            "limits": {"duration": "14m"},
            "source": {
                "type": "rawtree",
                "config": {"base_url": rawtree.url, "api_key": "key", "platform_instance": "acme"},
            },
            "sink": {"type": "datahub-rest", "config": {"server": datahub.url}},
        }
        folder.mkdir(exist_ok=True)
        (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        path = folder / "recipe.yaml"
        given = ("official_recipe", path) if side == "official" else ("command", "sync", "run", path)
        usage = sides.in_a_process(folder, *given)
        schemas = {
            urn: stored.value
            for (urn, aspect), stored in datahub.aspects.items()
            if aspect == "schemaMetadata"
        }
        return usage, schemas
