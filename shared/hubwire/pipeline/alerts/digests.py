"""A policy's digests: one message for each recipient, which lists all that fails for them.

1. A scan for which digests are due gives each firing alert to the actions that have `digest: true`. They send
   nothing, but render a line and name its recipients. Each batch's lines are stored.
2. When the scan is complete, the lines are grouped by recipient, and each group goes on the retry queue as
   one letter. So a digest is retried and dead-lettered like any delivery.
3. Just before a letter is sent, the lines of the alerts that no longer fire are left out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hubwire.core.event import Event
from hubwire.core.failed_record import FailedRecord
from hubwire.core.names import slug
from hubwire.core.parallel import chunks
from hubwire.core.record import Record
from hubwire.core.scan import scan_record
from hubwire.pipeline.alerts.machine import FIRING, Alert, Change, change_of, has_reached
from hubwire.pipeline.alerts.scan_log import ScanLog, ScanSummary
from hubwire.pipeline.alerts.store import AlertStore, json_hash
from hubwire.pipeline.alerts.times import time_of
from hubwire.pipeline.alerts.waking import DUE
from hubwire.stores.base import StateItem, Value, update

if TYPE_CHECKING:
    from hubwire.pipeline.runtime import Runtime

DigestLine = dict[str, Any]
"""An alert's `key`, its entity's `urn`, the `text` and `link` to show, and the recipients that it is `to`."""

_LIFETIME = 7 * 86_400
_LINES_PER_ITEM = 250
_LETTERS_PER_STEP = 100


class Digests:
    def __init__(self, runtime: "Runtime", store: AlertStore, scans: ScanLog, repeat: float | None) -> None:
        self._runtime = runtime
        self._store = store
        self._scans = scans
        self._repeat = repeat

    def listing(self, alert: Alert, scan: ScanSummary) -> Change | None:
        """What templates see as `alert`, if this scan's digests list it."""
        if not _is_listed(alert, scan.time) or scan.time <= scan.digest_at:
            return None
        if self._repeat is None:
            return change_of(alert) if max(alert.fired, alert.silenced_until) > scan.digest_at else None
        if not has_reached(scan.time, scan.digest_at + self._repeat):
            return None
        age = round(scan.time - (alert.fired or alert.since), 3)
        return change_of(alert) | {"reminder": int(age // self._repeat)}

    def keep(self, action: str, lines: list[tuple[Event, DigestLine]]) -> None:
        """For the actions: store what they have gathered from a batch."""
        by_scan: dict[float, list[DigestLine]] = {}
        for event, line in lines:
            names = {"key": event.meta["alert"]["key"], "urn": event.body.get("entityUrn", event.key)}
            by_scan.setdefault(time_of(event) or 0, []).append(line | names)
        for time, gathered in by_scan.items():
            for chunk in chunks(gathered, _LINES_PER_ITEM):
                self._put(time, {"action": action, "lines": chunk})

    def send_once(self, event: Event, send: Callable[[], None]) -> None:
        """For the actions. The engine's own receipts would cost a write for each line."""
        if not self._runtime.receipts.exists(event.id):
            send()
            self._runtime.receipts.store([event.id])

    def queue(self, time: float, has_time: Callable[[], bool]) -> bool:
        """Queue the digests of a complete scan. False if time ran out."""
        scan = self._scans.read()
        if scan.queued_through is not None:
            rest = [letter for letter in self._letters(scan.digest_at) if letter.id > scan.queued_through]
            if not self._park(rest, has_time):
                return False
        if scan.digest_at >= time or not (letters := self._letters(time)):
            return True
        # Stored first: whatever happens next, the following scan makes no digests early.
        self._scans.change(lambda scan: replace(scan, digest_at=time, queued_through=""))
        return self._park(letters, has_time)

    def current_lines(self, letter: Record) -> list[DigestLine]:
        """Those of a letter's lines whose alerts still fire."""
        stored = self._store.get_many([line["key"] for line in letter["lines"]])
        now = self._runtime.clock.now()
        firing = {key for key, entry in stored.items() if _is_listed(entry.alert, now)}
        return [line for line in letter["lines"] if line["key"] in firing]

    def _put(self, time: float, value: Value) -> None:
        key = self._partition(time), json_hash(value)
        update(self._store.state, key, lambda _: value, lifetime=_LIFETIME, known=StateItem({}))

    def _park(self, letters: list[FailedRecord], has_time: Callable[[], bool]) -> bool:
        for chunk in chunks(letters, _LETTERS_PER_STEP):
            if not has_time():
                return False
            list(self._runtime.failure_store.park(chunk))
            self._note_queued(chunk[-1].id)
        self._note_queued(None)
        return True

    def _note_queued(self, last: str | None) -> None:
        self._scans.change(lambda scan: replace(scan, queued_through=last))

    def _letters(self, time: float) -> list[FailedRecord]:
        by_recipient: dict[tuple[str, tuple[str, ...]], dict[str, DigestLine]] = {}
        for value in self._store.state.values(self._partition(time)):
            for line in value["lines"]:
                for recipient in line.pop("to"):
                    by_recipient.setdefault((value["action"], tuple(recipient)), {})[line["key"]] = line
        letters, now = [], self._runtime.clock.now()
        for (action, recipient), by_key in by_recipient.items():
            lines = [by_key[key] for key in sorted(by_key)]
            # The lines are part of the record, which moves to the bucket if it is too large for a message.
            record = scan_record(lines[0]["urn"], time) | {"lines": lines}
            letter_id, meta = json_hash([action, time, recipient]), {"digest_to": list(recipient)}
            letters.append(
                FailedRecord(self._runtime.name, letter_id, DUE, now, record, action=action, meta=meta)
            )
        return sorted(letters, key=lambda letter: letter.id)

    def _partition(self, time: float) -> str:
        return f"{slug(self._runtime.name)}#digest#{round(time * 1000)}"


def _is_listed(alert: Alert, now: float) -> bool:
    return alert.state == FIRING and now >= alert.silenced_until
