"""A message as an Adaptive Card for Teams."""

import json
import re
from typing import Any

from hubwire.builtin.messages.message import Message, one_line
from hubwire.builtin.messages.rich import RichText, TextSpan

_BODY_BYTES, _LINK_BYTES = 22_000, 4000
"""Teams takes 28,672 bytes for the whole card, counted after it has encoded the card again."""


def teams_card(message: Message) -> dict[str, Any]:
    card = _card(message.fitted(_BODY_BYTES, lambda body: _encoded_size(_card(body)) <= _BODY_BYTES))
    if message.link and _encoded_size(message.link) <= _LINK_BYTES:
        card["actions"] = [{"type": "Action.OpenUrl", "title": "Open in DataHub", "url": message.link}]
    return card


def _card(body: RichText) -> dict[str, Any]:
    # A TextBlock would read the text as Markdown, and a TextRun does not.
    blocks: list[dict[str, Any]] = []
    for line in body:
        if line.spans:
            inlines = [_run(span) for span in (TextSpan(line.marker), *line.spans) if span.text]
            spacing = {"spacing": "None"} if line.marker else {}
            blocks.append({"type": "RichTextBlock", "inlines": inlines, **spacing})
    card: dict[str, Any] = {"type": "AdaptiveCard", "version": "1.4", "body": blocks}
    if mentions := _mentions(body):
        # Teams documents mentions for a TextBlock and not for a TextRun, so they get a line of their own.
        blocks.append({"type": "TextBlock", "text": " ".join(tag["text"] for tag in mentions), "wrap": True})
        card["msteams"] = {"entities": mentions}
    return card


def _run(span: TextSpan) -> dict[str, Any]:
    run: dict[str, Any] = {"type": "TextRun", "text": span.text}
    if span.bold:
        run["weight"] = "Bolder"
    if span.italic:
        run["italic"] = True
    if span.code:
        run["fontType"] = "Monospace"
    if span.link:
        run |= {"color": "Accent", "selectAction": {"type": "Action.OpenUrl", "url": span.link}}
    return run


def _mentions(body: RichText) -> list[dict[str, Any]]:
    """Teams finds a user by their sign-in name, which is usually their email address."""
    names = {
        span.mention["email"]: one_line(re.sub(r"[\W_]", " ", span.text)) or "owner"
        for line in body
        for span in line.spans
        if span.mention and span.mention.get("email") and span.mention["urn"].startswith("urn:li:corpuser:")
    }
    mentions: dict[str, dict[str, Any]] = {}
    for email, name in names.items():
        label = f"{name} ({len(mentions) + 1})" if name in mentions else name
        mentioned = {"id": email, "name": name}
        mentions[label] = {"type": "mention", "text": f"<at>{label}</at>", "mentioned": mentioned}
    return list(mentions.values())


def _encoded_size(value: Any) -> int:
    """Teams' encoding is not documented, so assume the worst: ASCII, HTML-safe JSON inside a JSON string."""
    html_safe = re.sub("[<>&'+`]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value))
    return len(json.dumps(html_safe))
