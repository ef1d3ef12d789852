"""Reads a template's output as formatted text. Only the template's own words can be Markdown.

The parser never sees a value: each is replaced by a numbered placeholder, and put back afterwards as text.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from hubwire.builtin.messages.rich import (
    OwnText,
    RichText,
    TextLine,
    TextSpan,
    encodable,
    merged,
    spans_of,
    web_link,
)

_OPEN, _CLOSE = "\ue000", "\ue001"
"""Private-use characters, which Markdown treats as letters."""
_PLACEHOLDER = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")
_MAX_SOURCE = 50_000
"""Characters of Markdown, not counting values. It bounds the parser's time."""


class _Parser(MarkdownIt):
    """Leaves addresses as they are written. They are checked once their values are back in."""

    def normalizeLink(self, url: str) -> str:
        return url

    def validateLink(self, url: str) -> bool:
        return True


_PARSER = _Parser("zero").enable(["list", "emphasis", "link", "backticks", "escape", "newline"])


def parse_markdown(parts: list[str]) -> RichText:
    source, values = _with_placeholders(parts)
    lines: list[TextLine] = []
    start = TextLine()
    numbers: list[int | None] = []
    for token in _PARSER.parse(source):
        if token.type in ("bullet_list_open", "ordered_list_open"):
            numbers.append(int(token.attrs.get("start", 1)) if token.tag == "ol" else None)
        elif token.type in ("bullet_list_close", "ordered_list_close"):
            numbers.pop()
        elif token.type == "list_item_open":
            number = numbers[-1]
            start, numbers[-1] = TextLine((), number is None, number), None if number is None else number + 1
        elif token.type == "list_item_close":
            start = TextLine()
        elif token.type == "inline":
            if lines and not (numbers or lines[-1].marker):
                lines.append(TextLine())
            if spans := merged(_spans(token.children or [], values)):
                lines.append(replace(start, spans=spans))
            start = TextLine()
    return tuple(lines)


def _with_placeholders(parts: list[str]) -> tuple[str, list[str]]:
    source, length = [], 0
    values: list[str] = []

    def placeholder(value: str) -> str:
        values.append(value)
        return f"{_OPEN}{len(values) - 1}{_CLOSE}"

    for part in parts:
        if isinstance(part, OwnText):
            text = re.sub(_OPEN, lambda match: placeholder(match[0]), part[: _MAX_SOURCE - length + 1])
        else:
            text = placeholder(part)
        source.append(text)
        if (length := length + len(text)) > _MAX_SOURCE:
            source.append("…")
            break
    return "".join(source), values


def _spans(tokens: list[Token], values: list[str]) -> Iterator[TextSpan]:
    open_tags: Counter[str] = Counter()
    link = None
    for token in tokens:
        open_tags[token.tag] += token.nesting
        if token.tag == "a":
            link = _address(str(token.attrs.get("href", "")), values)
        text = "\n" if token.tag == "br" else token.content
        for index, piece in enumerate(_PLACEHOLDER.split(text)):
            for span in spans_of(values[int(piece)] if index % 2 else piece):
                bold, italic = open_tags["strong"] > 0, open_tags["em"] > 0
                yield replace(span, bold=bold, italic=italic, code=token.tag == "code", link=link)


def _address(written: str, values: list[str]) -> str | None:
    """A value that begins the address is taken whole. A later one cannot add to its path or query."""

    def fill(match: re.Match[str]) -> str:
        value = encodable(values[int(match[1])])
        return quote(value, safe="") if match.start() else value

    return web_link(_PLACEHOLDER.sub(fill, written))
