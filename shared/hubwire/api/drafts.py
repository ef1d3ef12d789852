"""Turns a request's source and destination into a recipe, under the rules for addresses and tokens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from hubwire.api.replies import invalid
from hubwire.clients.public import objection, origin
from hubwire.config.document import dotted
from hubwire.config.saved_sync import SavedSync
from hubwire.config.sync_file import SOURCE, RunLimits
from hubwire.core.deadline import Clock
from hubwire.core.errors import PermanentError, SettingError, TransientError
from hubwire.core.sync_run import NotReadyError, SyncError
from hubwire.jobs.sync.attempt import RunningAttempt
from hubwire.jobs.sync.checks import check_connections, trial
from hubwire.jobs.sync.definitions import Definition, Definitions
from hubwire.plugins.api_settings import Endpoint, SourceApiSettings
from hubwire.plugins.registry import SYNC_SOURCE, load_plugin

_SECONDS = 20
"""API Gateway waits for 29."""


@dataclass(frozen=True)
class Draft:
    recipe: SavedSync
    new_tokens: dict[str, str]
    kept_tokens: dict[str, str]
    """The saved tokens that stay, still encrypted."""


def draft_of(definitions: Definitions, saved: Definition, sides: dict[str, Endpoint]) -> Draft:
    """Raise one 422 with every problem. A blank token means the one in `saved`."""
    problems: dict[str, str] = {}
    new, kept = {}, {}
    for side, endpoint in sides.items():
        has_saved = side in saved.tokens and not endpoint.without_token
        if reason := objection(endpoint.url, definitions.allowed_origins):
            problems[f"{side}.url"] = reason
        elif endpoint.token and endpoint.without_token:
            problems[f"{side}.without_token"] = "cannot go with a token."
        elif endpoint.token:
            new[side] = endpoint.token
        elif has_saved and (saved.settings or {})[side]["url"] == endpoint.url:
            kept[side] = saved.tokens[side]
        elif has_saved:
            problems[f"{side}.token"] = "must be entered again, because the address has changed."
        elif endpoint.always_needs_token or origin(endpoint.url) not in definitions.allowed_origins:
            problems[f"{side}.token"] = "is missing."
    if problems:
        raise invalid(problems)
    tokens: dict[str, Callable[[], str]] = {side: definitions.opener(saved, side) for side in kept}
    tokens |= {side: partial(str, token) for side, token in new.items()}
    settings = {side: endpoint.model_dump(mode="json") for side, endpoint in sides.items()}
    if "source" in sides:
        # With a stand-in for the token, so that a sync can be saved while its token does not open.
        _check(definitions.draft(saved.name, settings, dict.fromkeys(tokens, partial(str, "-"))))
    return Draft(definitions.draft(saved.name, settings, tokens), new, kept)


def quick_trial(clock: Clock) -> RunningAttempt:
    """A short run without retries, because the caller is waiting for the reply."""
    return trial(RunLimits.model_validate({"duration": f"{_SECONDS}s"}), clock, retries=0)


def require_runnable(source: SourceApiSettings, recipe: SavedSync, clock: Clock) -> None:
    """Refuse to enable a sync that selects nothing, or whose connections do not work."""
    if problems := source.problems_if_enabled():
        raise invalid(problems)
    checks = check_connections(recipe, quick_trial(clock), ["source", "destination"])
    # A paused source is no reason to refuse: a run waits for it.
    failed = {
        side: recipe.reword(check.message)
        for side, check in checks.items()
        if not (check.ok or isinstance(check.error, NotReadyError))
    }
    if failed:
        raise invalid(failed, {side: checks[side].setting for side in failed})


@contextmanager
def reading_source(recipe: SavedSync) -> Iterator[None]:
    try:
        yield
    except (SyncError, NotReadyError, TransientError, PermanentError) as error:
        message = recipe.reword(recipe.variables.redactor(str(error)))
        raise invalid({"source": message}, {"source": error.setting}) from None


def _check(recipe: SavedSync) -> None:
    model = load_plugin(SYNC_SOURCE, recipe.source_type).config
    assert model is not None
    try:
        model.model_validate(recipe.reader.value(SOURCE))
    except ValidationError as error:
        problems = recipe.reader.error(SOURCE, model, error.errors()).problems
        messages = {recipe.field(problem.key): recipe.reword(problem.message) for problem in problems}
        settings = {
            recipe.field(dotted((*SOURCE, *details["loc"]))): cause.setting
            for details in error.errors()
            if isinstance(cause := details.get("ctx", {}).get("error"), SettingError)
        }
        raise invalid(messages, settings) from None
