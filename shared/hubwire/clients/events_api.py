"""DataHub's Events API, which serves its Kafka topics over HTTP.

The server keeps no state. A position, which it calls `offsetId`, is base64 of a JSON object that gives each
partition's next offset. The server does not check one: past retention it jumps to the end without a word,
and it misses a partition that was added later. So this client compares positions with the topic's bounds.
"""

import time
from base64 import b64decode, b64encode
from typing import NamedTuple
from urllib.parse import urlencode

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.http import MAX_RESPONSE_BYTES, ReplyTooLargeError
from hubwire.core import jsonio
from hubwire.core.errors import HubwireError, PermanentError, TransientError
from hubwire.core.record import Record, events_api_records

PLATFORM_TOPIC = "PlatformEvent_v1"
TOPICS = (PLATFORM_TOPIC, "MetadataChangeLog_Versioned_v1", "MetadataChangeLog_Timeseries_v1")
"""The API's own names, which stay the same if the topics in Kafka are renamed."""
MAX_LIMIT = 5000
MAX_LOOKBACK_DAYS = 10_000
"""Kafka refuses a time before 1970."""

_BUSY_SECONDS = 2
_REJECTED_POSITION = ("Failed to decode and parse offsetId", "No current assignment for partition")

Offsets = dict[str, int]


class PositionError(PermanentError):
    """Reading cannot go on from a position. Someone has to choose a new one."""


class EventPage(NamedTuple):
    records: list[Record]
    position: str
    """The position after these records."""


class EventsApi:
    def __init__(self, datahub: DataHubClient) -> None:
        self._datahub = datahub
        self._fitting_limit: dict[str, int] = {}
        """For a topic whose reply was too large, how many events to ask for next."""

    def start(self, topic: str, lookback_days: int | None = None) -> str:
        """The position at the topic's end, or so many days back."""
        end = self._position(topic)
        if not lookback_days or lookback_days < 0:
            return end
        position = self._position(topic, min(lookback_days, MAX_LOOKBACK_DAYS))
        offsets, ends = offsets_in(position), offsets_in(end)
        if not offsets or not ends:
            return position
        # The server starts a partition that has nothing inside the window at its very beginning, as it does
        # one that has everything inside. Only the events' own times tell the two apart.
        oldest, since = offsets_in(self.oldest(topic)), (time.time() - lookback_days * 86_400) * 1000
        for partition, first in offsets.items():
            if first == oldest.get(partition) and first <= (last := ends.get(partition, 0) - 1):
                times = (self.event_time(topic, ends, partition, offset) for offset in (first, last))
                if all(moment and moment < since for moment in times):
                    offsets[partition] = last + 1
        return position_at(offsets)

    def oldest(self, topic: str) -> str:
        """The position of the oldest events that DataHub still has."""
        return self._position(topic, MAX_LOOKBACK_DAYS)

    def nearest(self, topic: str, position: str) -> str:
        """A usable position for a rejected one, which skips nothing that DataHub still has.

        A partition keeps its offset if that is in range, and otherwise starts at its oldest event.
        """
        start = self.oldest(topic)
        offsets, oldest, ends = map(offsets_in, (position, start, self._position(topic)))
        kept = {
            partition: offsets[partition]
            for partition in oldest.keys() & ends.keys() & offsets.keys()
            if oldest[partition] <= offsets[partition] <= ends[partition]
        }
        return position_at(oldest | kept) if kept else start

    def waiting(self, topic: str, position: str) -> int | None:
        """How many events follow a position. None if this server's positions cannot be compared."""
        ends = offsets_in(self._position(topic))
        if not ends:
            return None
        return sum(ends.values()) - sum(self._checked(topic, position, ends).values())

    def read(self, topic: str, position: str, *, limit: int = 1000, wait: int = 1) -> EventPage:
        """The events after a position. With fewer than `limit`, the server answers after `wait` seconds."""
        values, after = self._fitting_page(topic, position, limit, wait)
        before, offsets = offsets_in(position), offsets_in(after)
        is_whole = (
            before.keys() == offsets.keys()
            and all(offsets[partition] >= offset for partition, offset in before.items())
            and sum(offsets.values()) - sum(before.values()) == len(values)
        )
        if offsets and (len(values) < limit or not is_whole):
            checked = self._checked(topic, position, offsets_in(self._position(topic)))
            if checked != before:
                return self.read(topic, position_at(checked), limit=limit, wait=wait)
        # Without offsets to count from, the clock keeps later pages after earlier ones.
        first = sum(offsets.values()) - len(values) if offsets else time.time_ns() // 1000
        return EventPage(events_api_records(topic, first, values), after)

    def _checked(self, topic: str, position: str, ends: Offsets) -> Offsets:
        """A position's offsets, with any new partition at its beginning. Raises if events would be missed."""
        offsets = offsets_in(position)
        if offsets == ends:
            return offsets
        if not offsets:
            raise _rejected(topic, "it is not a position that this DataHub gives")
        for partition, offset in offsets.items():
            if partition not in ends:
                raise _rejected(topic, f"the topic has no partition {partition}")
            if offset > ends[partition]:
                raise _rejected(
                    topic,
                    f"offset {offset:,} is beyond the end of {partition}, which is {ends[partition]:,}. "
                    "The topic was re-created, or this is another DataHub",
                )
        oldest = offsets_in(self.oldest(topic))
        offsets = dict.fromkeys(ends, 0) | offsets
        if lost := sum(max(oldest.get(partition, 0) - offset, 0) for partition, offset in offsets.items()):
            raise _rejected(topic, f"DataHub's retention has deleted {lost:,} of the events that follow it")
        return offsets

    def event_time(self, topic: str, ends: Offsets, partition: str, offset: int) -> int | None:
        values, after = self._poll(topic, position_at(ends | {partition: offset}), 1, wait=5)
        if not values or offsets_in(after) != ends | {partition: offset + 1}:
            return None
        return events_api_records(topic, 0, values)[0].get("timestamp")

    def _position(self, topic: str, lookback_days: int | None = None) -> str:
        """Asked for no events, the server answers at once."""
        return self._poll(topic, None, 0, wait=1, lookback_days=lookback_days)[1]

    def _fitting_page(self, topic: str, position: str, limit: int, wait: int) -> tuple[list[str], str]:
        """The server limits a reply's events, but not its bytes."""
        limit = min(limit, self._fitting_limit.pop(topic, MAX_LIMIT), MAX_LIMIT)
        asked = limit
        while True:
            try:
                values, after = self._poll(topic, position, limit, wait)
                break
            except ReplyTooLargeError:
                if limit <= 1:
                    raise
                limit = max(limit // 8, 1)
        if limit < asked or sum(map(len, values)) > MAX_RESPONSE_BYTES // 4:
            self._fitting_limit[topic] = limit
        return values, after

    def _poll(
        self, topic: str, position: str | None, limit: int, wait: int, lookback_days: int | None = None
    ) -> tuple[list[str], str]:
        given = {"offsetId": position, "lookbackWindowDays": lookback_days}
        query = {"topic": topic, "limit": limit, "pollTimeoutSeconds": wait}
        query |= {name: value for name, value in given.items() if value is not None}
        try:
            response = self._datahub.request("GET", f"/openapi/v1/events/poll?{urlencode(query)}", None)
        except HubwireError as error:
            is_old = error.http_status == 403 and topic != PLATFORM_TOPIC and self._lacks_change_logs()
            if explained := _explained(error, topic, is_old=is_old):
                explained.http_status, explained.http_body = error.http_status, error.http_body
                raise explained from None
            raise
        try:
            reply = response.json()
            values, after = [event["value"] for event in reply["events"]], reply["offsetId"]
            if after and {type(after), *map(type, values)} == {str}:
                return values, after
        except (ValueError, KeyError, TypeError):
            pass
        raise TransientError(
            "The reply is not what DataHub's Events API gives. Is `server` the address of GMS?"
        )

    def _lacks_change_logs(self) -> bool:
        """The version is asked for each time, so that an upgrade is noticed."""
        try:
            self._datahub.version()
        except TransientError:
            return False  # The 403 is reported in any case.
        return self._datahub.is_before((1, 3, 0))


def _explained(error: HubwireError, topic: str, *, is_old: bool) -> HubwireError | None:
    """The server answers 500 for any exception, so only its message tells a bad request from an outage."""
    match error.http_status:
        case 401:
            return TransientError(
                "DataHub rejects the credentials (401). Check `datahub.token`, which may have expired."
            )
        case 403 if is_old:
            return PermanentError(
                f"This server serves only {PLATFORM_TOPIC}. {topic} needs DataHub 1.3 or later."
            )
        case 403:
            privilege = "GET_PLATFORM_EVENTS" if topic == PLATFORM_TOPIC else "GET_METADATA_CHANGE_LOG_EVENTS"
            return TransientError(
                f"DataHub refuses to serve {topic} (403). Grant the token's account the privilege "
                f"{privilege if topic in TOPICS else 'GET_TOPIC_EVENTS'} in a platform policy."
            )
        case 404:
            return PermanentError(
                "This server has no Events API (404). It needs DataHub 1.1 or later with "
                "EVENTS_API_ENABLED left on, and `server` must be the address of GMS."
            )
        case 429:
            message = "DataHub's Events API is serving too many readers at once (429)."
            asked = error.retry_after if isinstance(error, TransientError) else None
            return TransientError(message, retry_after=asked or _BUSY_SECONDS)
        case 500 if b"Unsupported events topic" in error.http_body:
            return PermanentError(
                f"DataHub's Events API has no topic {topic}. It serves {', '.join(TOPICS)}."
            )
        case 500 if any(text.encode() in error.http_body for text in _REJECTED_POSITION):
            return _rejected(topic, "DataHub says that it is damaged, or belongs to another topic")
    return None


def _rejected(topic: str, reason: str) -> PositionError:
    return PositionError(f"The position in {topic} cannot be used: {reason}.")


def offsets_in(position: str) -> Offsets:
    """Empty for a position in another form: the API does not promise this one."""
    try:
        offsets = jsonio.loads(b64decode(position, validate=True))
    except ValueError:
        return {}
    is_known = isinstance(offsets, dict) and all(type(offset) is int for offset in offsets.values())
    return offsets if is_known else {}


def position_at(offsets: Offsets) -> str:
    return b64encode(jsonio.dumps(offsets)).decode()
