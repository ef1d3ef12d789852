"""A message as the text and the HTML of an email."""

from html import escape
from itertools import groupby

from hubwire.builtin.messages.message import Message
from hubwire.builtin.messages.rich import RichText, TextLine, TextSpan, is_formatted, plain_text, web_link

_TEXT_LIMIT = 500_000


def email_bodies(message: Message) -> dict[str, str]:
    """`Text`, and `Html` too if the message has any formatting."""
    body = message.fitted(_TEXT_LIMIT, lambda body: len(plain_text(body, addresses=True)) <= _TEXT_LIMIT)
    bodies = {"Text": "\n\n".join(filter(None, [plain_text(body, addresses=True), message.link]))}
    if is_formatted(body):
        if link := web_link(message.link):
            body += (TextLine((TextSpan("Open in DataHub", link=link),)),)
        bodies["Html"] = _html(body)
    return bodies


def _html(body: RichText) -> str:
    blocks = []
    for kind, group in groupby(body, lambda line: line.kind):
        lines = [line for line in group if line.spans]
        tag = "p" if kind == "text" else "li"
        content = "".join(f"<{tag}>{''.join(map(_inline, line.spans))}</{tag}>" for line in lines)
        if kind == "ordered":
            content = f'<ol start="{lines[0].number}">{content}</ol>'
        blocks.append(f"<ul>{content}</ul>" if kind == "bullet" else content)
    return "\n".join(blocks)


def _inline(span: TextSpan) -> str:
    html = escape(span.text).replace("\n", "<br>")
    for tag, is_set in (("code", span.code), ("em", span.italic), ("strong", span.bold)):
        if is_set:
            html = f"<{tag}>{html}</{tag}>"
    return f'<a href="{escape(span.link)}">{html}</a>' if span.link else html
