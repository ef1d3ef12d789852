"""Outside syncs/, a file's content decides whether it is checked as a recipe or as a pipeline."""

import pytest

from hubwire.plugins.registry import EVENT_SOURCE


@pytest.mark.parametrize("source", EVENT_SOURCE.built_in)
def test_a_pipeline_that_lacks_its_action_is_told_so(project, cli, source):
    path = project.write("pipelines/new.yaml", f"name: new\nsource: {{type: {source}}}\n")

    result = cli("validate", str(path))

    assert result.status == 2
    assert "action: is missing" in result.out + result.err
