"""A digest: one message that sums up several."""

from collections import Counter
from dataclasses import replace
from typing import Any

from hubwire.builtin.messages.defaults import affected_assets, alert_prefix, cap_note
from hubwire.builtin.messages.message import Message, cut, one_line
from hubwire.builtin.messages.rich import TextSpan, line_of, plain_text, web_link
from hubwire.builtin.messages.sentences import Sentence, sentence_of
from hubwire.core import jsonio
from hubwire.core.event import Event
from hubwire.core.plurals import count

_GROUPS, _EXAMPLES = 12, 3
_LONGEST_LINE = 300


def digest_of(messages: list[Message], link: str | None) -> Message:
    """Every change is counted, the commonest kinds first. A single message is sent as it is."""
    if len(messages) == 1:
        return messages[0]
    events = [message.event for message in messages]
    sentences = _changes(events)
    title = f"{count(len(sentences), 'change')} in DataHub"
    body = (line_of("\n".join([f"{title}:", *_summary(sentences)])), *affected_assets(events, "This affects"))
    return replace(messages[0], title=title, body=body, link=link, note=cap_note(events))


def policy_line(message: Message) -> dict[str, Any]:
    """What a policy's digest keeps of a message."""
    return {"text": cut(one_line(plain_text(message.body)), _LONGEST_LINE), "link": web_link(message.link)}


def policy_digest(event: Event, policy: str, link: str | None) -> Message:
    """Lists everything that fails for one recipient. The title counts what a service's limit cuts off."""
    lines = event.meta["digest_lines"]
    title = f"{count(len(lines), 'asset')} {'fails' if len(lines) == 1 else 'fail'} the policy {policy}"
    bullets = [line_of(TextSpan(line["text"], link=line["link"]), bullet=True) for line in lines]
    return Message(
        event.id, title, (line_of(f"{title}:"), *bullets), link, tuple(event.meta["digest_to"]), event
    )


def _changes(events: list[Event]) -> list[Sentence]:
    """A change counts once, however many `for_each` items led here. An alert counts in its last state."""
    by_item: dict[bytes, Counter[Sentence]] = {}
    alerts: dict[str, Sentence] = {}
    for event in events:
        sentence = sentence_of(event)
        if alert := event.meta.get("alert"):
            alerts[alert["key"]] = replace(sentence, actor=alert_prefix(event) + sentence.actor)
        else:
            item = event.meta.get("item")
            identity = item.get("urn", item) if isinstance(item, dict) else item
            by_item.setdefault(jsonio.dumps(identity), Counter())[sentence] += 1
    changes: Counter[Sentence] = Counter()
    for counts in by_item.values():
        changes |= counts
    return [*changes.elements(), *alerts.values()]


def _summary(sentences: list[Sentence]) -> list[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for sentence in sentences:
        groups.setdefault((sentence.actor, sentence.action), []).append(sentence.asset)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    lines = []
    for (actor, action), assets in ranked[:_GROUPS]:
        distinct = list(dict.fromkeys(assets))
        examples = cut(one_line(", ".join(distinct[:_EXAMPLES])), 120) + ", …" * (len(distinct) > _EXAMPLES)
        lines.append(f"{len(assets):,} x {cut(one_line(f'{actor} {action}'), 80)}: {examples}")
    if rest := sum(len(assets) for _, assets in ranked[_GROUPS:]):
        lines.append(f"{rest:,} x other changes")
    return lines
