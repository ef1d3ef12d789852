"""Where a function keeps its local files."""

import tempfile
from pathlib import Path

from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import Variables
from hubwire.plugins.services import PluginServices


def test_under_sam_local_a_tasks_log_stays_out_of_the_read_only_project(project, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    file = PipelineFile.load(project.pipeline(), Variables({"AWS_SAM_LOCAL": "true"}))

    log = PluginServices(file).tasks("string", {}).run("definition", "token", {})

    assert Path(log).parent == tmp_path / "temporary/hubwire/tasks"
