"""Stage 1 of a batch: applies the built-in filters. Every record passes here, so this is the hot path."""

from collections.abc import Iterable
from functools import cached_property

from hubwire.core import jsonio
from hubwire.core.errors import ConfigError, UnavailableError
from hubwire.core.event import CLOUD_EVENT, Event, cloud_event_id
from hubwire.core.outcome import Outcome, Report
from hubwire.core.record import Record, record_id
from hubwire.decode.decoder import Decoder
from hubwire.decode.filter import BuiltInFilter
from hubwire.decode.prefilter import Prefilter
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.packed import packed
from hubwire.pipeline.plan import Plan
from hubwire.plugins.services import PluginServices

WINDOW_BYTES = 16 * 2**20
"""Once this much of compressed or large records is decoded, it is delivered before any more is."""
_LARGE = 256 * 2**10
"""Characters of base64."""
_COMPRESSED = {"AwU", "AwV", "AwW", "AwX"}
"""How Glue's frame for zlib, the bytes 3 and 5, begins in base64."""
_FILTERED = Outcome.FILTERED


class Screener:
    def __init__(self, plan: Plan, decoder: Decoder) -> None:
        self._plan = plan
        self._decoder = decoder
        self._event_types = plan.event_types
        self._redactor = plan.file.variables.redactor
        self._packs = plan.only_forwards

    @cached_property
    def _screens(self) -> list[BuiltInFilter]:
        plan, services = self._plan, PluginServices(self._plan.file)
        return [plugin.open(plan.file, services) for plugin in plan.prefilters]

    @cached_property
    def _prefilter(self) -> Prefilter:
        return Prefilter(self._decoder, self._screens)

    def screen(self, records: list[Record], report: Report) -> list[BatchItem]:
        """Count what is filtered or ignored, and return the rest.

        This runs before the try is counted, so a record that could exhaust memory is left for `decide`.
        """
        self._decoder.schemas.begin_pass()
        try:
            screens = self._screens
        except (UnavailableError, ConfigError):
            # `decide` meets the error again, once the try has been counted.
            return unscreened(records)
        candidates = self._candidates(records)
        report.counts[_FILTERED] += len(records) - len(candidates)
        items = []
        for record in candidates:
            try:
                verdict = None if _is_heavy(record) else self._judge(record, screens)
            except (UnavailableError, ConfigError):
                verdict = None
            except Exception as error:  # noqa: BLE001 - becomes this record's dead letter
                failure = failure_of("decode", error, self._redactor)
                items.append(BatchItem(record, record_id(record), failure=failure))
                continue
            if isinstance(verdict, Event):
                items.append(BatchItem(record, verdict.id, packed(verdict) if self._packs else verdict))
            elif verdict is None:
                items.append(BatchItem(record, record_id(record)))
            else:
                report.counts[verdict] += 1
        return items

    def decide(self, items: Iterable[BatchItem]) -> Iterable[tuple[BatchItem, Outcome]]:
        """Give each item an event or a failure, or yield how it ends.

        Raises only if the registry or a secret is out of reach, or the pipeline's file is wrong.
        """
        self._decoder.schemas.begin_pass()
        for item in items:
            screens = self._screens
            try:
                verdict = self._judge(item.record, screens)
                if isinstance(verdict, Event) and _is_heavy(item.record):
                    item.size = len(jsonio.dumps(verdict.body, allow_nan=True))
            except (UnavailableError, ConfigError):
                raise
            except Exception as error:  # noqa: BLE001 - becomes this record's dead letter
                item.failure = failure_of("decode", error, self._redactor)
                continue
            if isinstance(verdict, Event):
                item.event, item.id = verdict, verdict.id
            else:
                yield item, verdict

    def _candidates(self, records: list[Record]) -> list[Record]:
        return self._prefilter.candidates(records)

    def _judge(self, record: Record, screens: list[BuiltInFilter]) -> Event | Outcome:
        decoded = self._decoder.decode(record, self._event_types, screens)
        if not isinstance(decoded, tuple):
            return decoded
        event_type, body, meta = decoded
        for screen in screens:
            if not screen.accepts(event_type, body):
                return _FILTERED
        meta = meta or {}
        if "topic" in record:
            meta["kafka"] = {
                "topic": record["topic"],
                "partition": record["partition"],
                "offset": record["offset"],
            }
        if event_type == CLOUD_EVENT:
            event_id = cloud_event_id(body)
            return Event(event_type, body, meta, event_id, body.get("subject") or event_id)
        event_id = record_id(record)
        key = body.get("entityUrn") or body.get("sourceUrn") or record.get("key") or event_id
        return Event(event_type, body, meta, event_id, str(key))


def unscreened(records: list[Record]) -> list[BatchItem]:
    return [BatchItem(record, record_id(record)) for record in records]


def _is_heavy(record: Record) -> bool:
    value = record.get("value")
    return isinstance(value, str) and (len(value) > _LARGE or value[:3] in _COMPRESSED)
