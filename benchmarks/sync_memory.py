"""How a sync's peak memory grows with one of DataHub's sources, beside the SDK's own Pipeline.

The source keeps nothing, and the stand-in DataHub runs in this process, which is not measured.
"""

import os
from pathlib import Path
from unittest import mock

import yaml

from benchmarks import sides
from hubwire.testing.datahub import DataHub
from tests.support import generated_source
from tests.support.catalog import add_tags
from tests.support.wheels import WHEELS, offline_uv, write_wheel

SIZES = (4000, 16_000)
"""At the smaller size, the batches and caches are already full."""


def growth(folder, registry):
    wheel = write_wheel(
        folder,
        "generated-source",
        files={"generated_source.py": Path(generated_source.__file__).read_text()},
        entry_points="[datahub.ingestion.source.plugins]\ngenerated = generated_source:GeneratedSource",
    )
    with mock.patch.dict(os.environ, PYTHONPATH=f"{os.environ['PYTHONPATH']}{os.pathsep}{wheel}"):
        for name, side in (("datahub ingest", "ingest"), ("Hubwire", "command")):
            yield _describe(name, [_run(side, folder, size)["peak"] for size in SIZES])
    if not WHEELS.with_suffix(".stamp").exists():
        yield "To measure a source in its own environment too, run `make .tools/wheels.stamp`."
        return
    with mock.patch.dict(os.environ, offline_uv(folder / "cache")):
        # The first run installs the environment, and compiles it.
        _, *runs = [_run("command_with_child", folder, size, packages=[str(wheel)]) for size in (1, *SIZES)]
    yield _describe("own environment, Hubwire's process", [usage["peak"] for usage in runs])
    yield _describe("own environment, the source's process", [usage["result"] for usage in runs])


def _run(side, folder, datasets, **settings):
    home = folder / f"{side}-{datasets}"
    home.mkdir()
    with DataHub() as datahub:
        recipe = settings | {
            "limits": {"tables": datasets, "duration": "14m"},
            "source": {"type": "generated", "config": {"datasets": datasets}},
            "transformers": [add_tags("Raw")],
            "sink": {"type": "datahub-rest", "config": {"server": datahub.url}},
        }
        (path := home / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        usage = sides.in_a_process(home, side, *([] if side == "ingest" else ["sync", "run"]), path)
        for wanted in ("schemaMetadata", "globalTags"):
            stored = sum(aspect == wanted for _, aspect in datahub.aspects)
            sides.require(stored == datasets, f"{side} wrote {wanted} for {stored} of {datasets} datasets.")
    return usage


def _describe(name, peaks):
    (few, many), (small, large) = SIZES, peaks
    each = (large - small) * 2**20 / (many - few)
    return (
        f"{name}: {small:.1f} MiB for {few:,} datasets, {large:.1f} MiB for {many:,}; "
        f"{each:,.0f} bytes for each further dataset"
    )
