"""Detects the faults that a pipeline's function cannot report, because it is no longer invoked."""

from hubwire.clients.mappings import NO_SOURCE, Function


def mapping_faults(function: Function, *, scheduled: bool = False) -> list[str]:
    """A `scheduled` pipeline's events come by no mapping, and its Unpolled alarm watches the schedule."""
    mappings = function.mappings()
    faults = [mapping.describe() for mapping in mappings if not mapping.is_healthy]
    return faults if scheduled or any(mapping.brings_events for mapping in mappings) else [*faults, NO_SOURCE]


def is_silent(function: Function, stack: str, pipeline: str, max_silence: float | None, now: float) -> bool:
    if not max_silence:
        return False
    start = now - max_silence
    # A first deployment and a resume both change every mapping. Silence counts from then.
    if (function.unchanged_since() or now) > start:
        return False
    return not function.received_records(stack, pipeline, start, now)
