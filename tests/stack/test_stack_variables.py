"""The template depends on the project's files alone."""


def test_stack_says_that_only_the_variables_file_counts(project, cli, monkeypatch):
    project.pipeline(action={"type": "audit", "config": {"bucket": "${AUDIT_BUCKET}"}})
    monkeypatch.setenv("AUDIT_BUCKET", "example-audit")

    refused = cli("stack")
    project.write("variables.yaml", "AUDIT_BUCKET: example-audit\n")

    assert (refused.status, cli("stack").status) == (2, 0)
    assert "AUDIT_BUCKET is not set in variables.yaml. Only that file counts here" in refused.err


def test_a_malformed_secret_reference_in_a_disabled_sync_is_reported_on_its_line(project, cli):
    project.pipeline()
    project.write(
        "syncs/later.yaml",
        "enabled: false\nsource: {type: postgres}\nsink: {type: datahub-rest, config: {server: x}}\n"
        "transformers: [{type: simple_add_dataset_tags, config: {tag_urns: ['${aws:secrets:tag}']}}]\n",
    )

    result = cli("stack")

    assert result.status == 2
    assert "later.yaml:4: transformers[0].config.tag_urns[0]: write ${aws:secret:ID#key}" in result.err
