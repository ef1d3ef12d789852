"""A message in Atlassian's document format, which allows neither an empty text nor a newline in one."""

from itertools import groupby
from typing import Any

from hubwire.builtin.messages.message import Message
from hubwire.builtin.messages.rich import FindId, RichText, TextLine, TextSpan
from hubwire.core import jsonio

_BODY_LIMIT, _LINK_LIMIT = 26_000, 4000
"""Jira allows a description or a comment 32,767 characters, markup included."""
_LONGEST_ACCOUNT_ID = "x" * 128

AdfNode = dict[str, Any]


def jira_document(message: Message, account_id: FindId) -> AdfNode:
    def fits(body: RichText) -> bool:
        return len(jsonio.dumps(_blocks(body, lambda _: _LONGEST_ACCOUNT_ID))) <= _BODY_LIMIT

    body = message.fitted(_BODY_LIMIT, fits)
    if message.link and len(message.link) <= _LINK_LIMIT:
        body += (TextLine((TextSpan("Open in DataHub", link=message.link),)),)
    return {"type": "doc", "version": 1, "content": _blocks(body, account_id)}


def _blocks(body: RichText, account_id: FindId) -> list[AdfNode]:
    blocks = []
    for kind, group in groupby(body, lambda line: line.kind):
        lines = list(group)
        contents = [_paragraphs(line, account_id) for line in lines]
        if kind == "text":
            blocks += [paragraph for content in contents for paragraph in content]
        elif items := [{"type": "listItem", "content": content} for content in contents if content]:
            order = {"attrs": {"order": lines[0].number}} if kind == "ordered" else {}
            blocks.append({"type": f"{kind}List", "content": items, **order})
    return blocks


def _paragraphs(line: TextLine, account_id: FindId) -> list[AdfNode]:
    rows: list[list[AdfNode]] = [[]]
    for span in line.spans:
        if span.mention and (account := account_id(span.mention)):
            rows[-1].append({"type": "mention", "attrs": {"id": account, "text": span.text}})
            continue
        # The added character makes `splitlines` report a break at the very end.
        *texts, last = f"{span.text}.".splitlines()
        for index, text in enumerate([*texts, last[:-1]]):
            if index:
                rows.append([])
            if text:
                rows[-1].append({"type": "text", "text": text} | _marks(span))
    visible = (row for row in rows if any(node.get("text", "@").strip() for node in row))
    return [{"type": "paragraph", "content": row} for row in visible]


def _marks(span: TextSpan) -> AdfNode:
    # Code may be combined with a link, and with no other mark.
    wanted = {"code": True} if span.code else {"strong": span.bold, "em": span.italic}
    marks: list[AdfNode] = [{"type": name} for name, is_set in wanted.items() if is_set]
    if span.link:
        marks.append({"type": "link", "attrs": {"href": span.link}})
    return {"marks": marks} if marks else {}
