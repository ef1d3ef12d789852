"""Takes one batch through the engine's four stages. Each calls only those below it.

1. screening.py drops the records that the built-in filters rule out.
2. admission.py counts the try, and leaves out what earlier tries ended or showed to be hopeless.
3. delivery.py takes each event through the plugins, with retries. fanout.py does so for several actions.
4. settlement.py records each outcome, and parks, dead-letters or stops at what failed.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hubwire.config.models import SOLE_ACTION
from hubwire.core import collector
from hubwire.core.deadline import Deadline
from hubwire.core.errors import BatchFailedError, ConfigError, UnavailableError
from hubwire.core.outcome import Report
from hubwire.core.record import Record, oldest_timestamp
from hubwire.core.retry import retry_unavailable
from hubwire.pipeline.admission import Admission
from hubwire.pipeline.crashes import CrashMarker
from hubwire.pipeline.delivery import Delivery, Policy
from hubwire.pipeline.item import BatchItem, count_outcomes
from hubwire.pipeline.progress import Tracker
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.screening import unscreened
from hubwire.pipeline.settlement import BatchSettlement, BlockedError

NewTracker = Callable[[list[Record], list[BatchItem]], Tracker]


def process_batch(
    runtime: Runtime,
    records: list[Record],
    deadline: Deadline,
    report: Report,
    tracker: NewTracker | None = None,
    *,
    mapped: bool = False,
    settle: type[BatchSettlement] = BatchSettlement,
) -> None:
    """Return only if every record has ended. Otherwise save what has, and raise.

    `mapped` says that the batch comes from a Kafka mapping, which may give up on one that fails ten times.
    """
    report.oldest_timestamp = oldest_timestamp(records)
    marker = CrashMarker(runtime.scratch, records)
    crashed = not marker.place()
    if crashed:
        # Screening killed the last try, so this time it waits until the try has been counted.
        items = unscreened(records)
    else:
        with collector.paused(), deadline.in_force():
            items = runtime.screener.screen(records, report)
        marker.remove()
    try:
        if items:
            progress = tracker(records, items) if tracker else runtime.progress(records, items, mapped=mapped)
            settlement = settle(runtime, progress, deadline, report)
            admission = Admission(runtime, progress, settlement, deadline, crashed, mapped)
            _run(runtime, admission, settlement, deadline)
        if crashed:
            marker.remove()
        runtime.versions.after_batch(report.oldest_timestamp, deadline, used_stores=bool(items))
    finally:
        count_outcomes(items, report)
        if runtime.explainer:
            runtime.explainer.show(items)
        if runtime.fans_out:
            for item in items:
                if item.outcome:
                    item.release()


def _run(runtime: Runtime, admission: Admission, settlement: BatchSettlement, deadline: Deadline) -> None:
    """Run the last three stages on the watchdog's thread, and save progress however they end."""
    stages = partial(_admit_deliver_settle, runtime, admission, settlement, deadline)
    try:
        runtime.watchdog.run(partial(retry_unavailable, deadline, stages), deadline)
    except (UnavailableError, ConfigError) as error:
        # Under THROW an outage is waited out; only a plugin's fault counts toward a stop.
        settlement.save(forget_tries=not runtime.policy.may_park)
        if isinstance(error, ConfigError):
            raise
        raise BatchFailedError(str(error)) from error
    except Exception:
        settlement.save()
        raise
    if left := settlement.open_items():
        settlement.save()
        raise BatchFailedError(f"Time is nearly up, with {len(left)} records left for the next try.")
    settlement.finish()


def _admit_deliver_settle(
    runtime: Runtime, admission: Admission, settlement: BatchSettlement, deadline: Deadline
) -> None:
    """Work a window at a time, to bound memory. After an outage, another call carries on from there."""
    admission.begin()
    policy = runtime.policy
    if admission.after_crash and not policy.may_park:
        # A stop has to name the very record that failed, or `resume --skip` would skip a healthy one.
        policy = policy._replace(one_by_one=True)
    settlement.dead_letter_skipped()
    with suppress(BlockedError):
        while not settlement.blocker:
            more, window = False, settlement.ready_items()
            if len(window) < len(settlement.open_items()):
                settlement.store_undeliverable()
                more = admission.decode_window()
                settlement.store_undeliverable()
                window = settlement.ready_items()
            if window:
                _deliver(runtime, policy, deadline, settlement, window)
            if not more or any(item.outcome is None for item in window):
                settlement.block_if_next_failed()
                break
            settlement.release_window()
    runtime.receipts.catch_up()
    settlement.stop_if_blocked()


def _deliver(
    runtime: Runtime, policy: Policy, deadline: Deadline, settlement: BatchSettlement, window: list[BatchItem]
) -> None:
    if runtime.fans_out:
        from hubwire.pipeline.fanout import fan_out

        fan_out(runtime, policy, deadline, settlement, window)
    else:
        Delivery(
            runtime.open_action(SOLE_ACTION, policy), policy, runtime.receipts, deadline, settlement
        ).run(window)
