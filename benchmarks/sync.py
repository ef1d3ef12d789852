"""A first sync of a RawTree cluster beside the official source, at 20 ms a request to either server."""

import json
import os
import subprocess
import sys
import time

import yaml

from benchmarks import sides
from hubwire.testing.datahub import DataHub
from hubwire.testing.rawtree import RawTree

DELAY = 0.02
COLUMNS = {"id": "UInt64", "at": "DateTime64(3)", "name": "Nullable(String)", "payload": "Dynamic"}


def side_by_side(folder, registry):
    for tables in (1000, 5000):
        (slow, theirs), (fast, ours) = (
            _sync(side, folder / str(tables), tables, COLUMNS) for side in ("official_sync", "sync")
        )
        sides.require(len(ours) == tables and ours == theirs, "the two published different schemas.")
        yield (
            f"{tables:,} tables: official {slow['result']:.1f} s and {slow['peak']:.0f} MiB, Hubwire "
            f"{fast['result']:.1f} s and {fast['peak']:.0f} MiB, {slow['result'] / fast['result']:.1f}x"
        )
    wide, schemas = _sync(
        "sync", folder / "wide", 1, {f"field_{index}": "Dynamic" for index in range(20_000)}
    )
    sides.require(
        [len(one["fields"]) for one in schemas.values()] == [20_000], "the wide table is not whole."
    )
    yield f"one table of 20,000 fields: Hubwire {wide['result']:.1f} s and {wide['peak']:.0f} MiB"


def _sync(side, folder, tables, columns):
    with RawTree("key") as rawtree, DataHub() as datahub:
        for index in range(tables):
            rawtree.add("analytics", f"table_{index}", columns)
        for server in (rawtree, datahub):
            server.respond = lambda request, server=server: time.sleep(DELAY) or server.answer(request)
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
        child = subprocess.run(
            [sys.executable, "-m", "benchmarks.child", side, "1"],
            input=str(folder / "recipe.yaml"),
            env=os.environ | {"HUBWIRE_HOME": str(folder)},
            capture_output=True,
            text=True,
        )
        sides.require(child.returncode == 0, child.stderr)
        schemas = {
            urn: stored.value
            for (urn, aspect), stored in datahub.aspects.items()
            if aspect == "schemaMetadata"
        }
        return json.loads(child.stdout.splitlines()[-1]), schemas
