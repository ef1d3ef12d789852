"""What is valid in a pipeline's file, and still worth a warning."""

from collections.abc import Iterator

from hubwire.config.document import KeyPath
from hubwire.config.pipeline_file import CONNECTION, SOURCE
from hubwire.model.errors import Problem
from hubwire.pipeline.plan import Plan
from hubwire.plugins.filters.event_type import EventTypeFilter, LegacyFilter
from hubwire.plugins.filters.traps import traps_in, traps_of_spec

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
_OF_ACTIONS = {
    "slack": ("signing_secret", "Hubwire only sends to Slack"),
    "doc_propagation": ("max_propagation_time_millis", "a backlog cuts no chain short"),
}


def warnings_of(plan: Plan) -> list[Problem]:
    found = [*plan.warnings, *(plan.file.document.problem(*one) for one in (*_unused(plan), *_traps(plan)))]
    return sorted(dict.fromkeys(found), key=lambda problem: problem.line or 0)


def _unused(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    document = plan.file.document
    places = [((*block, key), why) for block, keys, why in _WITHOUT_EFFECT for key in keys]
    if plan.action and (own := _OF_ACTIONS.get(plan.action.name)):
        places.append(((*plan.action.at, own[0]), own[1]))
    yield from ((at, f"has no effect: {why}.") for at, why in places if at in document.lines)
    consumer = (*CONNECTION, "consumer_config")
    if set(document.get(consumer) or {}) - {"auto.offset.reset"}:
        yield (
            consumer,
            "is for the command line only. Lambda's mapping connects as the stack's parameters say.",
        )


def _traps(plan: Plan) -> Iterator[tuple[KeyPath, str]]:
    for use in (one for one in plan.screens if one.at):
        if use.cls is LegacyFilter:
            found = traps_in(use.checked.event_type, use.checked.event)
            yield from (((*use.at, "event", *at), message) for at, message in found)
        elif use.cls is EventTypeFilter:
            written = plan.file.document.get((*use.at, "filter"))
            for name, spec in use.checked.filter.items():
                given = None if written.get(name) is None else spec.model_dump()
                yield from (((*use.at, "filter", name, *at), text) for at, text in traps_of_spec(name, given))
    passing = [use.checked.event_types() for use in plan.screens]
    if all(passing) and not plan.event_types.intersection(*passing):
        last = plan.screens[-1].at
        yield last, "no event can pass, because it has to pass every filter. List all types in one filter."
