"""Drops the records that the built-in filters cannot pass, without decoding them.

Most records of a batch end here, so the code works on raw bytes. It knows only the commonest form:
a Confluent frame, then a change log or a platform event as DataHub writes them. Any other record goes on to
the decoder.
"""

import re
from collections.abc import Callable, Sequence

from pybase64 import b64decode

from hubwire.core.event import ENTITY_CHANGE, RELATIONSHIP_CHANGE
from hubwire.core.record import Record
from hubwire.decode import framing
from hubwire.decode.decoder import Decoder
from hubwire.decode.envelope import END_AT, match_header
from hubwire.decode.filter import BuiltInFilter, searchable_texts
from hubwire.decode.layout import Layout

Test = Callable[[str], bool]
"""Whether a base64 value may pass the filters. True for one in another framing or schema."""

_FRAME_BYTES, _FRAME_CHARACTERS = 5, 7
_PREFIX_CHARACTERS = 512
"""Holds a change log's leading fields if its URN has up to about 330 bytes."""
_HEAD_CHARACTERS = 40
"""Holds all that comes before a change log's URN, if its entity type has up to 20 bytes."""
_MAX_KINDS, _MAX_TAILS = 2000, 64

# Longer than the bytes around it, so a reader that returns this URN has read it from the place we put it.
_PROBE_URN = "?" * 200
_PROBE_URN_IN_AVRO = b"\x90\x03" + _PROBE_URN.encode()

_USUAL_PAYLOAD_AT = 31
"""In an entity change whose timestamp has six bytes, as all have from 1971 to 2039."""
_USUAL_WORDS = (
    b'"entityUrn":"urn:li:dataset:(urn:li:dataPlatform:,,PROD)","category":"TECHNICAL_SCHEMA","LIFECYCLE",'
    b'"DOCUMENTATION","OWNERSHIP","operation":"ADD","MODIFY","parameters":{},"auditStamp":{"time":0123456789}'
)
"""Of entity changes, to guess which byte of a text they are least likely to hold."""
_BACKSLASH = ord("\\")
_HIDING_ESCAPE = re.compile(rb"\\[u/]")


class Prefilter:
    def __init__(self, decoder: Decoder, screens: Sequence[BuiltInFilter]) -> None:
        self._decoder = decoder
        self._screens = screens
        self._tests: dict[tuple[bytes, str], Test | None] = {}
        """By frame and layout."""

    def candidates(self, records: list[Record]) -> list[Record]:
        """The records that need decoding, in order. The others count as filtered."""
        # The decoder screens the records of the Events API.
        if not self._screens or not records or "encoding" in records[0]:
            return records
        tried: set[str] = set()
        # A batch nearly always has one frame, so others are sought only in what the first one's test leaves.
        for sample in (slice(1), slice(None)):
            values = (record.get("value") for record in records[sample] if self._may_be_framed(record))
            for frame in dict.fromkeys(value[:_FRAME_CHARACTERS] for value in values if type(value) is str):
                if frame not in tried and (may_pass := self._test_for(frame)):
                    records = self._left_by(may_pass, records)
                tried.add(frame)
        return records

    def _left_by(self, may_pass: Test, records: list[Record]) -> list[Record]:
        # One pass, because a batch does not fit the processor's cache.
        has_cloud_topic, may_be_framed = bool(self._decoder.cloud_topic), self._may_be_framed
        return [
            record
            for record in records
            if type(value := record.get("value")) is not str
            or ((has_cloud_topic or record.get("headers")) and not may_be_framed(record))
            or may_pass(value)
        ]

    def _may_be_framed(self, record: Record) -> bool:
        """False for a CloudEvent, and for a value whose schema may be named in a header."""
        cloud_topic = self._decoder.cloud_topic
        return not ((cloud_topic and record.get("topic") == cloud_topic) or framing.may_name_schema(record))

    def _test_for(self, start: str) -> Test | None:
        try:
            # The last character completes a group of base64.
            raw = b64decode(f"{start}A", None, True)
            # Six bytes are too few for any frame but Confluent's.
            if (schema_id := framing.unframe(raw)[0]) is None:
                return None
            layout, frame = self._decoder.schemas.likeliest(schema_id), raw[:_FRAME_BYTES]
            if (frame, layout.text) not in self._tests:
                build = _change_log_test if layout.has_leading_fields else _platform_event_test
                self._tests[frame, layout.text] = build(frame, layout, self._screens)
            return self._tests[frame, layout.text]
        except Exception:  # noqa: BLE001 - the decoder meets the same fault, and reports it
            return None


def _characters_for(size: int) -> int:
    """How many characters of base64 hold the first `size` bytes."""
    return (size * 4 + 2) // 3


def _change_log_test(frame: bytes, layout: Layout, screens: Sequence[BuiltInFilter]) -> Test:
    """Cut the URN out of the leading fields, and cache the verdict on the rest, which repeats.

    Most records are not even decoded from base64. Their first characters, the head, fix where the URN ends,
    and the characters that follow there, the tail, are those of an earlier record that was ruled out.
    """
    verdicts: dict[bytes, bool] = {}
    tails_by_head: dict[str, tuple[tuple[str, ...], int]] = {}
    """The tails that were ruled out, and where they start."""

    def rules_out_kind(before_urn: bytes, after_urn: bytes) -> bool:
        # The cut was a guess. It was right if the schema's own reader finds a URN that is put there.
        fields = layout.leading_fields(before_urn + _PROBE_URN_IN_AVRO + after_urn, _FRAME_BYTES)
        if not fields or fields.pop("entityUrn", None) != _PROBE_URN:
            return False
        return not all(screen.may_accept_some_urn(fields) for screen in screens)

    def rules_out(value: str) -> bool:
        raw = b64decode(value[:_PREFIX_CHARACTERS], None, True)
        if not raw.startswith(frame):
            return False
        # The frame, a null auditHeader, entityType after its length, and the URN's union branch.
        # Avro doubles a length, and writes it in groups of seven bits.
        start = 8 + (raw[6] >> 1)
        length = raw[start]
        if length & 1:
            return False
        end = start + (1 + (length >> 1) if length < 128 else (length >> 1) + (raw[start + 1] << 6) - 62)
        # A null entityKeyAspect, changeType, and aspectName after its union branch and its length.
        after_urn = raw[end : end + 4 + (raw[end + 3] >> 1)]
        kind = raw[:start] + after_urn
        verdict = verdicts.get(kind)
        if verdict is None:
            if len(verdicts) >= _MAX_KINDS:
                verdicts.clear()
            verdict = verdicts[kind] = rules_out_kind(raw[:start], after_urn)
        if verdict and _characters_for(start + 2) <= _HEAD_CHARACTERS:
            remember(value, end * 4 // 3, _characters_for(end + len(after_urn)))
        return verdict

    def remember(value: str, tail_start: int, tail_end: int) -> None:
        if len(tails_by_head) >= _MAX_KINDS:
            tails_by_head.clear()
        head, tail = value[:_HEAD_CHARACTERS], value[tail_start:tail_end]
        tails, _ = tails_by_head.get(head, ((), 0))
        if tail not in tails and len(tails) < _MAX_TAILS:
            tails_by_head[head] = (*tails, tail), tail_start

    def may_pass(value: str) -> bool:
        if (known := tails_by_head.get(value[:_HEAD_CHARACTERS])) and value.startswith(known[0], known[1]):
            return False
        try:
            return not rules_out(value)
        except Exception:  # noqa: BLE001 - the decoder meets the same fault, and reports it
            return True

    return may_pass


def _platform_event_test(frame: bytes, layout: Layout, screens: Sequence[BuiltInFilter]) -> Test | None:
    """Search the JSON payload for the texts that the filters require."""
    if not layout.is_usual_platform_event or not _searches(screens, ENTITY_CHANGE):
        return None
    of_entities, of_relationships = (
        _searches(screens, kind) for kind in (ENTITY_CHANGE, RELATIONSHIP_CHANGE)
    )
    sizes: dict[bytes, int] = {}
    """Of valid entity changes, by all that surrounds the payload except the timestamp's first three bytes."""

    def may_pass(value: str) -> bool:
        try:
            raw = b64decode(value, None, True)
        except ValueError:
            return True
        outline = raw[:_FRAME_BYTES] + raw[8 : _USUAL_PAYLOAD_AT + 2] + raw[END_AT:]
        if sizes.get(outline) == len(raw) and raw[5] & raw[6] & raw[7] & 128:
            searches = of_entities
        elif raw.startswith(frame) and (header := match_header(raw, _FRAME_BYTES)):
            searches = of_entities if header.lastindex else of_relationships
            if header.end() == _USUAL_PAYLOAD_AT and header.lastindex:
                if len(sizes) >= _MAX_KINDS:
                    sizes.clear()
                sizes[outline] = len(raw)
        else:
            return True
        for choices in searches:
            for text, rarest in choices:
                # Seeking one byte is ten times as fast, and `rfind` takes half the time of `find`.
                if rarest in raw and raw.rfind(text) >= 0:
                    break
            else:
                return _BACKSLASH in raw and _HIDING_ESCAPE.search(raw) is not None
        return True

    return may_pass


def _searches(screens: Sequence[BuiltInFilter], event_type: str) -> list[list[tuple[bytes, int]]]:
    """Each text with its rarest byte."""
    return [
        [(text, min(text, key=_USUAL_WORDS.count)) for text in map(str.encode, choices)]
        for choices in searchable_texts(screens, event_type)
    ]
