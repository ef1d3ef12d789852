"""Reads DataHub's refusals. The reason can come after the whole refused aspect, so all the body is read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hubwire.core import jsonio
from hubwire.core.aspects import Write, entity_type
from hubwire.core.errors import HubwireError, PermanentError, TransientError

_CONFLICT = re.compile(rb"Expected version -?\d+, actual version")
_FORBIDDEN_WRITE = re.compile(rb"unauthorized to (?:modify|delete) entit", re.IGNORECASE)
_FORBIDDEN_TYPE = re.compile(rb"HttpStatus: 403 Urn: urn:li:(\w+):")
_HEAD, _TAIL = 400, 600


class RefusedError(PermanentError):
    """DataHub rejected one entity of a batch. It may accept the others."""


class ConflictError(RefusedError):
    """An aspect has changed since it was read."""


def is_refusal(error: PermanentError) -> bool:
    """One conflict or one invalid aspect fails a whole batch, and the reply does not say which."""
    return isinstance(error, RefusedError) or error.http_status in (400, 409, 412, 413, 422)


def is_conflict(error: PermanentError) -> bool:
    by_server = error.http_status == 412 or _CONFLICT.search(error.http_body)
    return isinstance(error, ConflictError) or bool(by_server)


def reason_in(error: HubwireError) -> str | None:
    """The message of an error body, without its stack trace, and without the middle of a long one."""
    try:
        reply = jsonio.loads(error.http_body)
        text = " ".join((reply.get("message") or reply["error"]).split())
    except (ValueError, LookupError, AttributeError):
        return None
    if len(text) <= _HEAD + _TAIL:
        return text
    # Cut between words: half of an echoed secret would get past the redactor.
    return f"{text[:_HEAD].rpartition(' ')[0]} ... {text[-_TAIL:].partition(' ')[2]}"


@contextmanager
def explain_forbidden(privilege: str, writes: Sequence[Write]) -> Iterator[None]:
    """For a 403 that is about the entities written. Any other may be about the token, and is retried."""
    try:
        yield
    except TransientError as error:
        if error.http_status != 403 or not _FORBIDDEN_WRITE.search(error.http_body):
            raise
        named = {name.decode() for name in _FORBIDDEN_TYPE.findall(error.http_body)}
        kinds = sorted(named or {entity_type(write.urn) for write in writes})
        raise RefusedError(
            f"The account lacks {privilege} on {', '.join(kinds)} entities. "
            "Grant it in a DataHub policy: the Editor role covers only some entity types, and no deletion."
        ) from None
