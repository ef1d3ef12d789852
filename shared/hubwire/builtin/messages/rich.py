"""Formatted text in a form that belongs to no service: lines of spans, whose text is never markup.

Each integration turns it into its service's own form, within that service's limits.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

Addressee = Mapping[str, Any]
FindId = Callable[[Addressee], str | None]
"""Gives a recipient's id in a service, or None if the service does not know them."""

MAX_LINK_LENGTH = 2000
_WEB_ADDRESS = re.compile(r"https?://[^\s/<>\\][^\s<>\\]*", re.IGNORECASE)


@dataclass(frozen=True)
class TextSpan:
    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str | None = None
    mention: Addressee | None = None


@dataclass(frozen=True)
class TextLine:
    spans: tuple[TextSpan, ...] = ()
    bullet: bool = False
    number: int | None = None

    @property
    def marker(self) -> str:
        """What begins a list's item, where a service has no lists."""
        return "• " if self.bullet else "" if self.number is None else f"{self.number}. "

    @property
    def kind(self) -> str:
        return "bullet" if self.bullet else "text" if self.number is None else "ordered"


RichText = tuple[TextLine, ...]


class _TypedOutput(str):
    __slots__ = ()

    def __str__(self) -> Self:
        # Jinja calls `str` on all output, which would otherwise lose the type.
        return self


class OwnText(_TypedOutput):
    """What a template's author wrote, outside any `{{ }}`. Only such text may be read as formatting."""

    __slots__ = ()


class Mention(_TypedOutput):
    """What the `mention` filter gives. Wherever only text will do, it is the recipients' names."""

    __slots__ = ("spans",)
    spans: list[TextSpan]


def mention(owners: Any) -> Mention:
    """The template filter, for one owner or several."""
    spans: list[TextSpan] = []
    for owner in [owners] if isinstance(owners, Mapping | str) else owners or []:
        if not (isinstance(owner, Mapping) and "urn" in owner):
            raise ValueError("mention needs an owner or a list of owners, such as item or entity.owners")
        spans += [TextSpan(", "), TextSpan(encodable(f"@{owner.get('name') or owner['urn']}"), mention=owner)]
    result = Mention("".join(span.text for span in spans[1:]))
    result.spans = spans[1:]
    return result


def spans_of(value: str) -> list[TextSpan]:
    if isinstance(value, Mention):
        return value.spans
    return [TextSpan(encodable(value))] if value else []


def line_of(*pieces: str | TextSpan, bullet: bool = False) -> TextLine:
    spans = (TextSpan(piece) if isinstance(piece, str) else piece for piece in pieces)
    return TextLine(merged(replace(span, text=encodable(span.text)) for span in spans), bullet)


def merged(spans: Iterable[TextSpan]) -> tuple[TextSpan, ...]:
    """Join neighbours that look alike, and drop empty spans, which the services refuse."""
    runs: list[tuple[TextSpan, list[str]]] = []
    for span in spans:
        if span.text:
            look = replace(span, text="")
            if span.mention or not runs or runs[-1][0] != look:
                runs.append((look, []))
            runs[-1][1].append(span.text)
    return tuple(replace(look, text="".join(texts)) for look, texts in runs)


def encodable(text: str) -> str:
    """A lone surrogate, invalid in UTF-8, becomes `?`."""
    return text.encode(errors="replace").decode()


def web_link(address: str | None) -> str | None:
    """The address, if a message may link to it. `javascript:` and the like are refused."""
    if address and len(address) <= MAX_LINK_LENGTH and address.isprintable():
        return address if _WEB_ADDRESS.fullmatch(address) else None
    return None


def is_formatted(body: RichText) -> bool:
    return any(line.marker or any(span != TextSpan(span.text) for span in line.spans) for line in body)


def plain_text(body: RichText, *, addresses: bool = False) -> str:
    """With `addresses`, a link's address follows its text."""

    def text_of(span: TextSpan) -> str:
        shown = addresses and span.link and span.link != span.text
        return f"{span.text} ({span.link})" if shown else span.text

    return "\n".join(line.marker + "".join(map(text_of, line.spans)) for line in body)


def length_of(body: RichText) -> int:
    """In characters. The end of a line counts as one."""
    return sum(1 + sum(len(span.text) for span in line.spans) for line in body)


def shortened(body: RichText, length: int) -> RichText:
    """The first characters, and an ellipsis if any are left out."""
    for line_index, line in enumerate(body):
        for index, span in enumerate(line.spans):
            if len(span.text) > length:
                start = replace(span, text="" if span.mention else span.text[: max(length, 0)])
                spans = merged([*line.spans[:index], start, TextSpan("…")])
                return (*body[:line_index], replace(line, spans=spans))
            length -= len(span.text)
        length -= 1
    return body
