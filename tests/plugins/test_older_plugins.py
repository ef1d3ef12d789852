"""A plugin keeps working when a later release gives a meaning to one of its names."""

import re
from typing import ClassVar

import pytest

from hubwire import RetryPolicy, StrictModel
from hubwire.plugins.registry import ACTION, load_plugin
from hubwire.plugins.spec import Hooks, PluginSpec
from tests.support.project import block, counts, tags


def never(self):
    raise AssertionError("This is the plugin's own method.")


def action(**attributes):
    return type("Older", (), {"act": lambda self, event: None, **attributes})


@pytest.mark.parametrize(
    ("attribute", "value", "reason"),
    [
        ("retries", 3, "be a hubwire.RetryPolicy, not 3"),
        ("category", 5, "be text, not 5"),
        ("event_types", "x", "be a list of names, not 'x'"),
        ("wants", True, "be a method, not True"),
        ("flush", True, "be a method, not True"),
        ("DeployConfig", dict, "be a StrictModel class"),
        ("wants", never, "take (event)"),
        ("prefetch", never, "take (events)"),
        ("backfill", never, "take (writer, urns, concerns)"),
        ("check_file", lambda self, first, second: 1 / 0, "be a static method"),
        ("file_permissions", staticmethod(never), "take (reader, at)"),
    ],
)
def test_a_name_that_means_something_else_is_ignored_with_a_warning(project, cli, attribute, value, reason):
    cls = action(**{attribute: value})
    result = cli("validate", project.pipeline(action=block(cls)))
    assert result.status == 0
    warning = re.escape(f"Older.{attribute} is ignored, because it should {reason}")
    assert re.search(rf"alerts.yaml:\d+: action.type: {warning}", result.err)
    assert not PluginSpec.of(ACTION, "older", cls, built_in=False).methods


def test_such_a_plugin_still_gets_its_events(project, sqlite_pipeline):
    cls = action(retries=3, category=5, event_types="x", wants=never, prefetch=never, send_once=1)
    project.pipeline(action=block(cls))
    assert sqlite_pipeline(tags("orders")) == counts(delivered=1)


class Older:
    """Each name fits a hook that release 02bc3f4 did not take from a user's plugin."""

    event_types = ("NoSuchEvent_v1",)
    category = "GLOSSARY_TERM"
    unused_routes = ("mcl", "pe")
    ignored_settings = {"url": "It is unused."}

    class DeployConfig(StrictModel):
        stage: str

        def permissions(self):
            never(self)

    class Config(StrictModel):
        def datahub_writes(self):
            never(self)

    def __init__(self, config, services):
        self.rate_limit, self.retries = 0.001, RetryPolicy(count=0)

    def act(self, event): ...

    def wants(self, event):
        return False

    def why_not(self, event):
        never(self)

    def prefetch(self, events):
        never(self)

    def backfill(self, *arguments):
        never(self)

    check_file = file_permissions = staticmethod(lambda *arguments: never(None))


def test_a_name_that_fits_a_newer_hook_stays_the_plugins_own(project, sqlite_pipeline):
    project.pipeline(action=block(Older))
    assert sqlite_pipeline(tags("orders", "users")) == counts(delivered=2)


def test_nothing_newer_is_taken_from_a_plugin_without_hubwire_api():
    def described(cls):
        return PluginSpec.of(ACTION, "older", cls, built_in=False)._asdict() | dict.fromkeys(
            ("cls", "config", "ignored")
        )

    spec = PluginSpec.of(ACTION, "older", Older, built_in=False)
    assert described(Older) == described(action())
    assert spec.hooks(Older(None, None)) == Hooks()
    assert spec.model_with("datahub_writes") is None


def test_validate_says_how_to_turn_a_newer_hook_on(project, cli):
    result = cli("validate", project.pipeline(action=block(Older)))
    assert result.status == 0
    assert "Older.wants is ignored. If it is meant for Hubwire, add `hubwire_api = 2` to Older." in result.err


@pytest.mark.parametrize("version", [3, 0, "2", True])
def test_an_unknown_version_of_the_contract_is_refused(project, cli, version):
    result = cli("validate", project.pipeline(action=block(action(hubwire_api=version))))
    assert result.status == 2
    assert f"Older.hubwire_api is {version!r}, but this release knows versions 1 to 2." in result.err


def test_the_adapters_hooks_are_not_taken_from_a_users_class():
    cls = action(hubwire_api=2, wind_up=never, shut_down=never)
    hooks = PluginSpec.of(ACTION, "older", cls, built_in=False).hooks(cls())
    assert (hooks.wind_up, hooks.shut_down) == (None, None)


def test_a_newer_name_in_the_settings_is_ignored():
    class Config(StrictModel):
        datahub_writes: ClassVar[int] = 2

    spec = PluginSpec.of(ACTION, "older", action(Config=Config), built_in=False)
    assert spec.model_with("datahub_writes") is None
    assert list(spec.warnings) == [
        "Older.Config.datahub_writes is ignored, because it should be a method, not 2."
    ]


def test_no_name_of_a_daemons_plugin_is_taken_for_a_hook(tmp_path):
    pytest.importorskip("datahub_actions")
    (tmp_path / "older.py").write_text(
        "from datahub_actions.action.action import Action\n"
        "class Older(Action):\n"
        "    retries = 3\n"
        "    def backfill(self): ...\n"
        "    def check_file(self): ...\n"
    )
    spec = load_plugin(ACTION, "./older.py:Older", [tmp_path])
    assert (spec.backfills, spec.check_file, spec.ignored) == (False, None, {})
