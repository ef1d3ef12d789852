"""A message as Slack's blocks."""

from itertools import groupby
from typing import Any

from hubwire.builtin.messages.message import Message, utf16_length
from hubwire.builtin.messages.rich import FindId, RichText, TextLine, TextSpan, is_formatted, plain_text

_TEXT_LIMIT = 3000
_MAX_SPANS, _LINKS_LIMIT = 200, 8000
"""Slack documents no limits for rich text, but refuses very large blocks."""


def slack_payload(message: Message, member_id: FindId) -> dict[str, Any]:
    """The body of `chat.postMessage`, `chat.update` or an incoming webhook, without the channel."""
    body = message.fitted(_TEXT_LIMIT, _fits)
    text = _escaped(plain_text(body))
    blocks: list[Any] = [
        {"type": "rich_text", "elements": _elements(body, member_id)}
        if is_formatted(body)
        else {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    ]
    link = f"<{_escaped(message.link or '')}|Open in DataHub>"
    if message.link and len(link) <= _TEXT_LIMIT:
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link, "verbatim": True}]})
    return {"text": text, "mrkdwn": False, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _fits(body: RichText) -> bool:
    spans = [span for line in body for span in line.spans]
    return (
        len(spans) <= _MAX_SPANS
        and sum(len(span.link or "") for span in spans) <= _LINKS_LIMIT
        and utf16_length(_escaped(plain_text(body))) <= _TEXT_LIMIT
    )


def _elements(body: RichText, member_id: FindId) -> list[dict[str, Any]]:
    def section(lines: list[TextLine]) -> dict[str, Any]:
        spans = [span for line in lines for span in (TextSpan("\n"), *line.spans)][1:] or [TextSpan(" ")]
        return {"type": "rich_text_section", "elements": [_element(span, member_id) for span in spans]}

    elements = []
    for kind, group in groupby(body, lambda line: line.kind):
        lines = list(group)
        if kind == "text":
            elements.append(section(lines))
        else:
            items = [section([line]) for line in lines]
            offset = {"offset": first - 1} if (first := lines[0].number or 1) > 1 else {}
            elements.append({"type": "rich_text_list", "style": kind, "elements": items} | offset)
    return elements


def _element(span: TextSpan, member_id: FindId) -> dict[str, Any]:
    """Slack shows the text of a rich-text element as it is, so it is not escaped."""
    if span.mention and (member := member_id(span.mention)):
        return {"type": "user", "user_id": member}
    element: dict[str, Any] = {"type": "link", "url": span.link} if span.link else {"type": "text"}
    style = {name: True for name in ("bold", "italic", "code") if getattr(span, name)}
    return element | {"text": span.text} | ({"style": style} if style else {})


def _escaped(text: str) -> str:
    """Escape Slack's markup, or `<!channel>` in a description would ping everyone."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
