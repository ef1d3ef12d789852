"""A batch of the retry queue: each message is delivered, put off again, or given up on."""

import logging
import math
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hubwire.config.models import SOLE_ACTION
from hubwire.core.breaker import CircuitBreaker
from hubwire.core.deadline import Deadline
from hubwire.core.errors import ConfigError, DecodeError, PermanentError, UnavailableError
from hubwire.core.failed_record import FailedRecord, NewerFormatError
from hubwire.core.outcome import Failure, Outcome, Report
from hubwire.core.record import record_id
from hubwire.core.retry import RetryPolicy, retry_unavailable
from hubwire.pipeline.breaker import DOWN_AFTER
from hubwire.pipeline.delivery import Delivery
from hubwire.pipeline.item import BatchItem, count_outcomes, failure_of
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.screening import WINDOW_BYTES
from hubwire.pipeline.settlement import SAVE_EVERY, LetterWriter, logging_outage
from hubwire.pipeline.suspects import Suspects
from hubwire.stores.base import QueueMessage
from hubwire.stores.failures import UnreadableLetterError

log = logging.getLogger("hubwire")

GIVE_UP_AFTER = 86_400
FIRST_WAIT, LONGEST_WAIT = 30, 900
_LONGEST_RETRY_AFTER = 6 * 3600
"""SQS hides a message for twelve hours at most, counted from its receipt."""
_PAYLOAD_BYTES = 6_000_000
"""Lambda's limit. A record that has to be fetched from Kafka is about this large."""
_MAX_BYTES = 3 * _PAYLOAD_BYTES
"""Of one batch's records. A small message may point to a large record."""
_SHUFFLE_AFTER = 3
"""How often a message has been received before its batch is shuffled."""


def retry_parked(
    runtime: Runtime, messages: Sequence[QueueMessage], deadline: Deadline, report: Report
) -> set[str]:
    """Delete the messages that end, and hide the others until their next try. Return the ids of the first."""
    retry = _Retry(runtime, messages, deadline, report)
    try:
        runtime.watchdog.run(retry.run, deadline)
    finally:
        # Also after a hang, when Lambda gets no response and would bring every message back.
        retry.delete_ended()
        retry.count()
    return set(retry.outcomes)


@dataclass(frozen=True)
class _Parked:
    message: QueueMessage
    stored: FailedRecord
    item: BatchItem

    @property
    def position(self) -> tuple[str, float, int]:
        """SQS keeps no order, so it is taken from the records."""
        record = self.stored.record
        if "topic" in record:
            return record["topic"], record["partition"], record["offset"]
        return "", record.get("timestamp") or 0, record["offset"]


class _Retry:
    def __init__(
        self, runtime: Runtime, messages: Sequence[QueueMessage], deadline: Deadline, report: Report
    ) -> None:
        self._runtime = runtime
        self._messages = messages
        self._deadline = deadline
        self._report = report
        self._parked: dict[BatchItem, _Parked] = {}
        self._assets: dict[BatchItem, str | None] = {}
        """Kept for a dead letter's key, since the event is freed before the letter is stored."""
        self._waits: dict[str, int] = {}
        """By receipt, for the messages that are not yet hidden."""
        self._to_delete: list[str] = []
        self._delete_at = deadline.clock.monotonic() + SAVE_EVERY
        self._age_reported = 0.0
        self._lock = threading.Lock()
        self.outcomes: dict[str, Outcome] = {}
        """Of the messages that have ended, by id."""

    def run(self) -> None:
        self._waits = {message.receipt: _next_wait(message) for message in self._messages}
        try:
            if self._is_halted():
                self._waits = dict.fromkeys(self._waits, FIRST_WAIT)
            else:
                self._try_all()
        except (UnavailableError, NewerFormatError) as error:
            log.error("The messages that have not ended stay in the retry queue. %s", error)
        # Sending a message again would look like a loop to Lambda, which would then stop the function.
        if self._waits:
            with logging_outage("Some messages keep the queue's own wait."):
                self._runtime.stores.retry.hide_many(self._waits)
        if self._runtime.explainer:
            for item in self._parked:
                item.outcome = item.outcome or Outcome.PARKED
            self._runtime.explainer.show(list(self._parked))

    def ended(self, item: BatchItem, outcome: Outcome) -> None:
        item.outcome = outcome
        message = self._parked[item].message
        with self._lock:
            self.outcomes[message.id] = outcome
            self._waits.pop(message.receipt, None)
            self._to_delete.append(message.receipt)
        if (now := self._deadline.clock.monotonic()) >= self._delete_at:
            self._delete_at = now + SAVE_EVERY
            self.delete_ended()

    def failed(self, items: list[BatchItem]) -> None:
        """A message stays in its queue until `_settle` has decided."""

    def count(self) -> None:
        """A message that has not ended counts as parked."""
        self._report.counts[Outcome.PARKED] += len(self._messages) - len(self._parked)
        count_outcomes(
            (
                item if item.outcome else replace(item, outcome=Outcome.PARKED, deliveries=None)
                for item in list(self._parked)
            ),
            self._report,
        )

    def delete_ended(self) -> None:
        with self._lock:
            receipts, self._to_delete = self._to_delete, []
        if receipts:
            with logging_outage("Some messages that ended may come again."):
                self._runtime.stores.retry.delete_many(receipts)

    def _is_halted(self) -> bool:
        halted = None
        try:
            halted = retry_unavailable(self._deadline, self._runtime.control.read).why_halted
        finally:
            # A table that is out of reach keeps the events parked too.
            if not halted:
                # SQS leaves a message that was received three times out of its own age metric.
                self._report.on_parked_age(max(map(self._age, self._messages)))
        return bool(halted)

    def _try_all(self) -> None:
        runtime = self._runtime
        suspects = retry_unavailable(
            self._deadline, lambda: Suspects(runtime.stores.state, runtime.name, runtime.clock)
        )
        self._open()
        waiting = {}
        for parked in sorted(self._parked.values(), key=lambda parked: parked.position):
            if suspects.died_alone(parked.message.id) and self._age(parked.message) >= GIVE_UP_AFTER:
                message = "A plugin hung or killed the process on this event's last try."
                parked.item.failure = Failure("batch", "NoProgress", message, 0)
            if not parked.item.failure:
                waiting[parked.message.id] = parked
        self._settle([parked for parked in self._parked.values() if parked.item.failure])
        self.delete_ended()
        for ids in suspects.groups(list(waiting)):
            if self._deadline.to_start() <= 0:
                break
            self._try_group([waiting[message_id] for message_id in ids], suspects)

    def _open(self) -> None:
        size = 0
        for message in self._messages:
            if size >= _MAX_BYTES or self._deadline.to_start() <= 0:
                self._waits[message.receipt] = FIRST_WAIT
                continue
            failure = None
            try:
                stored = self._runtime.failure_store.open(message)
            except UnreadableLetterError as error:
                stored, failure = error.letter, error.letter.failure
            except (UnavailableError, NewerFormatError) as error:
                log.error("Message %s stays in the retry queue. %s", message.id, error)
                continue
            item = self._item_of(stored)
            item.failure = failure or item.failure
            self._parked[item] = _Parked(message, stored, item)
            size += _PAYLOAD_BYTES if "fetch" in item.record else len(str(item.record.get("value")))

    def _item_of(self, stored: FailedRecord) -> BatchItem:
        runtime = self._runtime
        item = BatchItem(stored.record, stored.id, action=stored.action, meta=stored.meta or None)
        if stored.finished is not None:
            item.finished = frozenset(stored.finished)
        elif runtime.fans_out and not (stored.action or stored.meta) and SOLE_ACTION in runtime.actions:
            # A plain `action:` left it. If the file no longer has that action, every action gets the event.
            item.action, item.finished = SOLE_ACTION, frozenset()
        if item.action and item.action not in runtime.actions:
            message = (
                f"The pipeline no longer has an action named {item.action}. Add it, and redrive the letter."
            )
            item.failure = Failure("action", "UnknownAction", message, 0)
        return item

    def _try_group(self, group: list[_Parked], suspects: Suspects) -> None:
        ids = [parked.message.id for parked in group]
        retry_unavailable(self._deadline, lambda: suspects.begin(ids))
        for items in self._decode(group):
            if any(parked.message.receive_count > _SHUFFLE_AFTER for parked in group):
                _shuffle_entities(items)
            self._deliver(items, suspects)
            for item in items:
                self._assets[item] = item.event.key if item.event else None
                item.release()
        with logging_outage("These messages will be tried in smaller groups."):
            suspects.clear(ids)
        self._settle(group)
        self.delete_ended()

    def _decode(self, group: list[_Parked]) -> Iterator[list[BatchItem]]:
        """Yield the items that have an event, as many at a time as fit in memory."""
        runtime, breaker, size = self._runtime, CircuitBreaker(DOWN_AFTER), 0
        window: list[BatchItem] = []
        for parked in group:
            if breaker.is_open or self._deadline.to_start() <= 0:
                break
            item = parked.item
            try:
                if "fetch" in item.record:
                    item.record = runtime.fetch_record(item.record)
                    item.id = record_id(item.record)
                if parked.stored.writer_schema:
                    # If the stored schema is damaged, the registry's decides.
                    with suppress(DecodeError):
                        runtime.decoder.offer_schema(item.record, parked.stored.writer_schema)
                for _, outcome in runtime.screener.decide([item]):
                    self.ended(item, outcome)
                breaker.record_success()
            except PermanentError as error:
                item.failure = failure_of("decode", error, runtime.redactor)
            except (UnavailableError, ConfigError) as error:
                item.failure = failure_of("decode", error, runtime.redactor)._replace(transient=True)
                breaker.record_failure()
            if parked.stored.action or parked.stored.meta:
                # Screening gave it its event's id.
                item.id = parked.stored.id
            if item.event:
                window.append(item)
                size += item.size
            if size >= WINDOW_BYTES:
                yield window
                window, size = [], 0
        if window:
            yield window

    def _deliver(self, items: list[BatchItem], suspects: Suspects) -> None:
        runtime, deadline = self._runtime, self._deadline
        # The queue does the backing off, and a parked event has left the order that THROW protects.
        policy = runtime.policy._replace(transient_retries=0, may_park=True, shares_rate=True)
        try:
            if runtime.fans_out:
                from hubwire.pipeline.parked_fanout import ParkedFanOut

                risky = {item for item in items if self._may_kill(self._parked[item], suspects)}
                ParkedFanOut(runtime, policy, deadline, self.ended).run(items, risky, self.delete_ended)
            else:
                for item in items:
                    if item.event and item.meta:
                        # The file has lost its `for_each` or `alert` since the letter was stored.
                        item.event = item.event.replace(meta=item.event.meta | item.meta)
                destination = runtime.open_action(SOLE_ACTION, policy)
                Delivery(destination, policy, runtime.receipts, deadline, self).run(items)
            runtime.receipts.catch_up()
        except (UnavailableError, ConfigError) as error:
            failure = failure_of("action", error, runtime.redactor)._replace(transient=True)
            log.error("Delivery from the retry queue was interrupted. %s", failure.message)
            for item in items:
                item.failure = item.failure or failure

    @staticmethod
    def _may_kill(parked: _Parked, suspects: Suspects) -> bool:
        return parked.stored.failure.stage == "batch" or suspects.died(parked.message.id)

    def _settle(self, group: list[_Parked]) -> None:
        """Dead-letter or put off those that have failed."""
        dead = []
        for parked in group:
            failure = parked.item.failure
            if parked.item.outcome or not failure:
                continue
            # Other events' failures can make it look like an outage, so an untried event gets longer.
            limit = GIVE_UP_AFTER if failure.attempts else 2 * GIVE_UP_AFTER
            if not failure.transient or self._age(parked.message) >= limit:
                dead.append(parked)
            else:
                self._put_off(parked, failure)
        if dead:
            with logging_outage("Some messages stay parked, because their dead letters could not be stored."):
                retry_unavailable(self._deadline, lambda: self._store_dead_letters(dead))

    def _put_off(self, parked: _Parked, failure: Failure) -> None:
        message = parked.message
        wait = max(
            self._waits[message.receipt], math.ceil(min(failure.retry_after or 0, _LONGEST_RETRY_AFTER))
        )
        self._waits[message.receipt] = wait
        parked.item.log(logging.WARNING, f"stays parked for {wait} s", failure)
        self._runtime.parked_causes.note(failure, parked.item.own_action)
        if wait > LONGEST_WAIT and self._age(message) + wait > self._age_reported + 1:
            # The alarm should not have to wait hours for the next try.
            self._age_reported = self._age(message) + wait
            self._report.on_parked_age(self._age_reported)

    def _store_dead_letters(self, group: list[_Parked]) -> None:
        writer = LetterWriter(self._runtime, self._deadline, self.ended, self._dead_letter)
        writer.dead_letter([parked.item for parked in group if not parked.item.outcome])

    def _dead_letter(self, item: BatchItem) -> FailedRecord:
        parked, letter = self._parked[item], self._runtime.failed_record(item)
        attempts = parked.stored.failure.attempts + parked.message.receive_count - 1 + letter.failure.attempts
        return letter._replace(
            failure=letter.failure._replace(attempts=attempts),
            writer_schema=parked.stored.writer_schema or letter.writer_schema,
            asset=self._assets.get(parked.item) or letter.asset,
        )

    def _age(self, message: QueueMessage) -> float:
        return max(self._runtime.clock.now() - message.sent_at, 0)


def _next_wait(message: QueueMessage) -> int:
    return math.ceil(
        RetryPolicy(first_wait=FIRST_WAIT, longest_wait=LONGEST_WAIT).backoff(message.receive_count)
    )


def _shuffle_entities(items: list[BatchItem]) -> None:
    """A few entities that always fail must not always be first, or they would pass for an outage."""
    ranks = {item.event.key: random.random() for item in items if item.event}
    items.sort(key=lambda item: ranks[item.event.key] if item.event else 0)
