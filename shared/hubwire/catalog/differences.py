"""Guarded writes of proposals that need no memory, because each knows how to meet what DataHub has."""

from collections.abc import Iterable

from hubwire.catalog.merging import decide
from hubwire.catalog.view import Reading
from hubwire.clients.datahub import DataHubClient, is_conflict
from hubwire.model.catalog import Proposal, Write
from hubwire.model.deadline import current_clock
from hubwire.model.errors import PermanentError, TransientError
from hubwire.model.parallel import chunks

_ENTITIES_AT_ONCE = 20


def differences(datahub: DataHubClient, proposals: list[Proposal]) -> list[Write]:
    reading, writes = Reading(datahub), []
    reading.load_places((one.urn, one.aspect) for one in proposals)
    for proposal in proposals:
        stored = reading.stored(proposal.urn, proposal.aspect)
        current = stored.value if stored else None
        if (value := decide(proposal, current, {})[0]) != current:
            writes.append(Write.replacing(stored, proposal.urn, proposal.aspect, value))
    return writes


def write_differences(datahub: DataHubClient, groups: Iterable[list[Proposal]], run_id: str) -> None:
    """Each group is written whole or not at all. After a conflict the caller has to read its source again."""
    for some in chunks(groups, _ENTITIES_AT_ONCE):
        if writes := differences(datahub, [proposal for group in some for proposal in group]):
            try:
                datahub.write(writes, run_id, current_clock().now())
            except PermanentError as error:
                if is_conflict(error):
                    raise TransientError(f"Someone changed the entity meanwhile. {error}") from None
                raise
