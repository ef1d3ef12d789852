"""Warnings about a pipeline's file that is valid, but probably does not do what was meant."""

import re
from collections.abc import Iterator
from contextlib import suppress

from hubwire.builtin.filters.comparisons import clauses_of
from hubwire.builtin.filters.values import impossible_values
from hubwire.config.document import KeyPath, texts_in
from hubwire.config.pipeline_file import CONNECTION, SOURCE
from hubwire.config.variables import DeferredError, VariableError, names_in
from hubwire.core.errors import Problem
from hubwire.core.event import CLOUD_EVENT
from hubwire.core.settings import TEMPLATED
from hubwire.ops.lint_reach import runs_without_job, suppressed, unreachable
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.used_names import names_without_value

_WITHOUT_EFFECT: list[tuple[KeyPath, tuple[str, ...], str]] = [
    (("options",), ("failed_events_dir",), "failed events become dead letters; see `hubwire dlq`"),
    (
        SOURCE,
        ("async_commit_enabled", "async_commit_interval", "commit_retry_count", "commit_retry_backoff"),
        "offsets are committed after each batch",
    ),
    (
        SOURCE,
        ("enable_mcl_pre_deserialization_filter", "enable_pre_deserialization_filter"),
        "the shortcut is always on",
    ),
    (
        (*CONNECTION, "schema_registry_config"),
        ("cache.capacity", "cache.latest.ttl.sec", "max.retries", "retries.wait.ms", "retries.max.wait.ms"),
        "Hubwire does its own caching and retrying",
    ),
    (
        ("datahub",),
        (
            *("retry_status_codes", "retry_max_times", "pool_connections", "pool_maxsize", "tcp_keepalive"),
            *("openapi_ingestion", "respect_mcp_sync_marker", "client_mode", "datahub_component"),
            *("server_config_refresh_interval", "default_emit_mode"),
        ),
        "it tunes the SDK's connection, which Hubwire does not use",
    ),
]
_PLACEHOLDER = re.compile(r"\{\{.*\}\}|\{%.*%\}", re.DOTALL)
_REQUIRED_VARIABLE = re.compile(r"(?<!\\)\$\{\w+\}")


def warnings_of(plan: Plan) -> list[Problem]:
    checks = (
        _unused,
        _filter_warnings,
        _impossible_values,
        _empty_variables,
        _stray_templates,
        names_without_value,
        _expression_warnings,
        unreachable,
        suppressed,
        runs_without_job,
    )
    document, redact = plan.file.document, plan.file.variables.redactor
    warnings = [
        *plan.warnings,
        *(warning for plugin in plan.plugins for warning in plugin.warnings),
        *(document.problem(at, redact(text)) for check in checks for at, text in check(plan)),
    ]
    return sorted(dict.fromkeys(warnings), key=lambda problem: problem.line or 0)


def _unused(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    document = plan.file.document
    places = [((*block, key), why) for block, keys, why in _WITHOUT_EFFECT for key in keys]
    places += [
        ((*plugin.at, key), why)
        for plugin in plan.plugins
        for key, why in plugin.spec.ignored_settings.items()
    ]
    yield from ((at, f"has no effect: {why}.") for at, why in places if at in document.lines)
    consumer = (*CONNECTION, "consumer_config")
    if set(document.get(consumer) or {}) - {"auto.offset.reset"}:
        yield (
            consumer,
            "is for the command line only. Lambda's mapping connects as the stack's parameters say.",
        )


def _expression_warnings(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    if plan.expressions:
        # It imports Jinja.
        from hubwire.ops.lint_expressions import constant_comparisons, short_wait

        yield from constant_comparisons(plan)
        yield from short_wait(plan)


def _filter_warnings(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    for plugin in (plugin for plugin in plan.prefilters if plugin.at):
        for at, message in plugin.checked.warnings(plan.file.document.get(plugin.at)):
            yield (*plugin.at, *at), message


def _impossible_values(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    cloud_events = CLOUD_EVENT in plan.source.event_types
    for plugin in plan.prefilters:
        for clause in clauses_of(plugin.checked):
            for key, value, message in impossible_values(clause, cloud_events=cloud_events):
                at = (*plugin.at, *key)
                # In a list, the entry may have a line of its own.
                entries = texts_in(plan.file.document.get(at), at)
                yield next((entry for entry, text in entries if text == value), at), message


def _empty_variables(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    variables = plan.file.variables.offline()
    for plugin in (plugin for plugin in (*plan.prefilters, *plan.filters) if plugin.at):
        for at, text in texts_in(plan.file.document.get(plugin.at), plugin.at):
            # `${SUFFIX:-}` inside a longer value is meant to be empty at times.
            for part in [*_REQUIRED_VARIABLE.findall(text), text] if text else []:
                # A secret is not known yet, and a disabled pipeline's variables may be unset.
                with suppress(DeferredError, VariableError):
                    if not variables.expand(part):
                        names = " and ".join(sorted(names_in(part)))
                        yield at, f"{names} is empty, so the filter looks for the wrong value. Set it."


def _stray_templates(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    """A user's plugin may fill in templates of its own, so its settings are left alone."""
    document = plan.file.document
    blocks: dict[KeyPath, list[str]] = {(key,): [] for key in ("name", "source", "datahub")}
    for plugin in plan.plugins:
        if plugin.built_in and plugin.at and plugin.spec.config:
            fields = plugin.spec.config.model_fields
            blocks[plugin.at] = [
                field.alias or name for name, field in fields.items() if TEMPLATED in field.metadata
            ]
    for block, templates in blocks.items():
        advice = f" Templates work in {' and '.join(templates)}." if templates else ""
        for at, text in texts_in(document.get(block), block):
            if _PLACEHOLDER.search(text) and not any(
                at[: len(block) + 1] == (*block, key) for key in templates
            ):
                yield at, f"is not a template, so it is used as written.{advice} A variable is ${{NAME}}."
