"""One pass from a source to DataHub."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing

from hubwire.catalog.ledger import Ledger
from hubwire.catalog.writer import CatalogWriter, batches
from hubwire.core.aspects import Proposal, entity_type
from hubwire.core.parallel import chunks, in_order
from hubwire.core.sync_run import SyncError, SyncSource
from hubwire.core.urn_limits import urn_fault
from hubwire.jobs.sync.attempt import RunningAttempt
from hubwire.stores.disk_set import DiskSet

_REMOVED = {"removed": True}
_PROBLEMS_SHOWN = 5
_ASKED_AT_ONCE = 10_000
"""How many URNs one call of a source's `gone` gets. A plugin may list its whole source for each call."""


def publish_source(
    source: SyncSource,
    writer: CatalogWriter,
    attempt: RunningAttempt,
    on_progress: Callable[[], None],
    *,
    full: bool,
) -> None:
    """Publish everything that can be read. Remove missing entities only if the pass had no problem.

    `full` compares everything with DataHub, and not only what has changed at the source.
    """
    removed = DiskSet()

    def groups() -> Generator[list[Proposal], None, None]:
        for group in source.read():
            attempt.time_left()
            on_progress()
            if len(group) == 1 and isinstance(group[0], Proposal) and group[0].is_soft_delete:
                removed.update([group[0].urn])
            else:
                yield group

    def publish_batch(batch: list[Proposal]) -> dict[str, str]:
        refusals = attempt.call("DataHub", lambda: writer.publish(batch, full=full))
        attempt.settle(refusals, published=False)
        attempt.settle(proposal.urn for proposal in batch)
        return refusals

    def publish(stream: Iterable[list[Proposal]]) -> None:
        for refusals in in_order(publish_batch, batches(stream), source.writers):
            for message in refusals.values():
                attempt.problem(message)
        # Those that are left had nothing to write, or a transformer gave them another URN.
        attempt.settle()
        _raise_problems(attempt)

    with closing(groups()) as stream:
        publish(stream)
    removed.update(_gone(source, writer.ledger, attempt))
    # An earlier release may have recorded a URN that DataHub never stored.
    publish([Proposal(urn, "status", _REMOVED)] for urn in removed if not urn_fault(urn))


def _raise_problems(attempt: RunningAttempt) -> None:
    if attempt.problems:
        more = attempt.problem_count - _PROBLEMS_SHOWN
        rest = [f"And {more:,} more; the log has them."] if more > 0 else []
        raise SyncError("\n".join(attempt.problems[:_PROBLEMS_SHOWN] + rest))


def _gone(source: SyncSource, ledger: Ledger, attempt: RunningAttempt) -> list[str]:
    """The entities to soft-delete, because the source no longer has them."""
    if source.gone is None:
        return []
    gone, all_tables = [], 0
    for live in chunks(ledger.live(), _ASKED_AT_ONCE):
        gone += source.gone(live)
        all_tables += _count_tables(live)
    cap = source.removal_cap()
    if cap is None or not gone:
        ledger.mark_gone(gone)
        if dropped := _count_tables(gone):
            attempt.count("dropped", dropped)
        return []
    if (tables := _count_tables(gone)) > all_tables * cap / 100:
        raise SyncError(
            f"{tables:,} of {all_tables:,} tables are gone, which is over the cap of {cap:g}%, "
            "so none was removed. If that is right, raise stateful_ingestion.fail_safe_threshold."
        )
    attempt.count("removed", len(gone))
    return gone


def _count_tables(urns: list[str]) -> int:
    return sum(entity_type(urn) == "dataset" for urn in urns)
