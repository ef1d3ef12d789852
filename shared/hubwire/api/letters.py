"""A pipeline's dead letters. Whatever may quote an event is for admins only."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import pybase64

from hubwire.api import bodies, views
from hubwire.api.access import Person
from hubwire.api.operations import operation
from hubwire.api.pipeline_directory import PipelineDirectory
from hubwire.api.replies import RefusalError
from hubwire.core import jsonio
from hubwire.core.failed_record import FailedRecord
from hubwire.core.record import Record, place_of
from hubwire.ops.dead_letters import DeadLetters, LetterEvents, LetterQuery, StoredLetter
from hubwire.ops.letter_search import LetterSearch, Search
from hubwire.ops.status import OperatedPipeline, halt_of
from hubwire.stores.archive import cause_of

SECONDS_PER_REQUEST = 15
"""After this, a search or a redrive starts no more work. API Gateway waits 29 seconds for the reply."""
_SHORTEST_STEP = 4
_MAX_MESSAGES = 200
"""Each message of a dead-letter queue that is looked at costs a call."""
_MAX_REPLY = 2 * 2**20
"""For a letter's payload and its texts together. Lambda returns 6 MB, and escaping can double a reply."""
_UNTIL = {"stopped": "resumed", "paused": "resumed", "disabled": "enabled in its file"}


@dataclass(frozen=True)
class LetterRoutes:
    directory: PipelineDirectory
    _assets: dict[str, str | None] = field(default_factory=dict)

    @operation("GET", "/pipelines/{pipeline}/dead-letters", "member")
    def list_letters(self, person: Person, pipeline: str, query: bodies.LettersQuery) -> views.Letters:
        """List a pipeline's dead letters, or those of one cause or asset."""
        if query.asset and person.role != "admin":
            raise RefusalError(403, "Only admins can search by asset, since the asset is part of the event.")
        target, events = self.directory.find(pipeline), LetterEvents()
        search, as_of = self._search(target), target.clock.now()
        matches = search.find(Search(query.cause, query.asset))
        letters = search.page(matches, query.offset, bodies.PAGE)
        return views.Letters(
            pipeline=target.name,
            letters=[_summary(letter, person, events) for letter in letters],
            total=matches.total,
            complete=matches.complete,
            # A key holds its time in whole milliseconds, and the writer's clock may be a little ahead.
            as_of=max([as_of, *(entries[-1].failed_at for entries in matches.archived[-1:])]),
        )

    @operation("GET", "/pipelines/{pipeline}/causes", "member")
    def list_causes(self, person: Person, pipeline: str) -> views.Causes:
        """Count a pipeline's dead letters by cause."""
        target, events = self.directory.find(pipeline), LetterEvents()
        causes, total = _letters(target).causes(most=bodies.PAGE)
        shown = [
            views.Cause(id=cause.id, count=cause.count, newest=_summary(cause.newest, person, events))
            for cause in causes
        ]
        return views.Causes(pipeline=target.name, causes=shown, total=total)

    @operation("GET", "/pipelines/{pipeline}/dead-letters/{letter}", "member")
    def read_letter(self, person: Person, pipeline: str, letter: str) -> views.OpenLetter:
        """Read a dead letter."""
        matches, events = _find(_letters(self.directory.find(pipeline)), [letter]), LetterEvents()
        if not matches:
            raise _missing(letter)
        latest = matches[-1].letter
        content = _content(latest, events) if person.role == "admin" else {}
        return views.OpenLetter(**vars(_summary(latest, person, events)), **content)

    @operation("POST", "/pipelines/{pipeline}/redrives", "admin", 202)
    def redrive(self, person: Person, pipeline: str, body: bodies.RedriveByIds) -> views.Redriven:
        """Park dead letters again, for the pipeline to deliver.

        If one of them does not exist, none is redriven, unless `skip_missing` is true.
        """
        target, wanted = self.directory.find(pipeline), list(dict.fromkeys(body.ids))
        letters, delay = _letters(target), _delay(target)
        matches = _find(letters, wanted)
        missing = sorted(set(wanted) - {match.letter.id for match in matches})
        if missing and not body.skip_missing:
            raise _missing(missing[0])
        ids = [letter_id for letter_id in wanted if letter_id not in missing]
        # First, because some may have gone by the time that a store fails.
        person.audit("redrive", target.name, letters=ids)
        letters.redrive(matches)
        return views.Redriven(redriven=ids, missing=missing if body.skip_missing else None, **delay)

    @operation("POST", "/pipelines/{pipeline}/redrives/matching", "admin", 202)
    def redrive_matching(
        self, person: Person, pipeline: str, body: bodies.RedriveMatching
    ) -> views.RedriveProgress:
        """Redrive the dead letters of a cause or an asset, or all of them, oldest first.

        One request does what it has time for. Send the same body again while `more` is true.
        """
        target = self.directory.find(pipeline)
        search, delay, began = self._search(target), _delay(target), target.clock.monotonic()
        matches = search.find(Search(body.cause, body.asset, body.before))
        person.audit(
            "redrive", target.name, cause=body.cause, by_asset=bool(body.asset), matching=matches.total
        )
        # Short steps let the caller show progress, but each has to list the letters again.
        listed_at = target.clock.monotonic()
        until = min(listed_at + max(_SHORTEST_STEP, 3 * (listed_at - began)), began + SECONDS_PER_REQUEST)
        done = replace(search, has_time=lambda: target.clock.monotonic() < until).redrive(matches)
        return views.RedriveProgress(redriven=done.number, remaining=done.remaining, more=done.more, **delay)

    def _search(self, target: OperatedPipeline) -> LetterSearch:
        until = target.clock.monotonic() + SECONDS_PER_REQUEST
        return LetterSearch(_letters(target), lambda: target.clock.monotonic() < until, self._assets)


def _letters(target: OperatedPipeline) -> DeadLetters:
    return replace(target.dead_letters, max_messages=_MAX_MESSAGES)


def _find(letters: DeadLetters, ids: list[str]) -> list[StoredLetter]:
    return [stored for stored in letters.find(LetterQuery(tuple(ids))) if stored.letter.id in ids]


def _missing(letter_id: str) -> RefusalError:
    return RefusalError(404, f"There is no dead letter {letter_id}. It may have been redriven or dropped.")


def _delay(target: OperatedPipeline) -> dict[str, Any]:
    """Why redriven letters will not be delivered at once, if that is so."""
    notice = None
    if halted := halt_of(target.control.read(), enabled=target.enabled):
        notice = f"{target.name} is {halted}, so redriven letters stay parked until it is {_UNTIL[halted]}."
    elif not target.stores.retry.has_consumer:
        notice = f"`hubwire run {target.name}` delivers redriven letters; with --parked, at once."
    return {"halted": halted, "notice": notice}


def _summary(letter: FailedRecord, person: Person, events: LetterEvents) -> views.Letter:
    failure, is_admin = letter.failure, person.role == "admin"
    fields = {
        "id": letter.id,
        "pipeline": letter.pipeline,
        "cause": cause_of(failure, letter.action),
        "asset": events.asset_in(letter) if is_admin else None,
        "failed_at": letter.failed_at,
        "place": place_of(letter.record),
        "stage": failure.stage,
        "action": letter.action,
        "attempts": failure.attempts,
        "error_type": failure.error_type,
        "error_message": failure.message if is_admin else None,
    }
    return views.Letter.model_validate(fields)


def _content(letter: FailedRecord, events: LetterEvents) -> dict[str, Any]:
    """JavaScript rounds integers above 2**53, so the console shows texts that were written here."""
    record = letter.to_dict()["record"]
    content: dict[str, Any] = {"payload": {"record": record, **events.event_in(letter)}}
    room = _MAX_REPLY - len(jsonio.ascii_text(content))
    if room < 0:
        return {"payload": {"undecodable": "It is too large to show here. `hubwire dlq show` can."}}
    event = content["payload"].get("event")
    texts = {
        "event_text": None if event is None else _indented(event),
        "value_text": _plain_value(record),
        "record_text": _indented(record),
    }
    # The payload alone may fill the reply's room, and its first text is of most use to a reader.
    room += _MAX_REPLY // 4
    for name, text in texts.items():
        if text is not None and (room := room - len(jsonio.ascii_text(text))) >= 0:
            content[name] = text
    return content


def _indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _plain_value(record: Record) -> str | None:
    """The record's value, if it is text. Avro's framing begins with a zero byte, and so is not."""
    value = record.get("value")
    if not isinstance(value, str):
        return None
    try:
        text = value if "encoding" in record else pybase64.b64decode(value, validate=True).decode()
    except ValueError:
        return None
    return None if any(char < " " and char not in "\t\r\n" for char in set(text)) else text
