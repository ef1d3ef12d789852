"""What the runtime layer has to carry beyond Hubwire's own dependencies."""

from pathlib import Path

from hubwire.config.project import load_all, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.config.variables import Variables
from hubwire.pipeline.plan import plan_files


def needs_sdk(config: Path) -> bool:
    variables = Variables({}, allow_unset=True)
    uses = [use for plan in plan_files([config], variables)[0] if plan.file.enabled for use in plan.uses]
    syncs = load_all(SyncFile, sync_paths(config), variables)[0]
    return any(getattr(use.cls, "needs_sdk", False) for use in uses) or any(
        file.enabled and file.recipe.transformers for file in syncs
    )
