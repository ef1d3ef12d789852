"""What a message says when the pipeline has no template, and what is added for alerts and caps."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from hubwire.builtin.expressions.columns import columns_of
from hubwire.builtin.messages.rich import RichText, TextLine, TextSpan, line_of, web_link
from hubwire.builtin.messages.sentences import sentence_of
from hubwire.core.event import Event
from hubwire.core.plurals import count

MAX_LISTED = 10
_KINDS = {"dataJob": "job", "dataFlow": "pipeline", "mlModel": "model", "mlFeature": "feature"}


def default_body(event: Event) -> RichText:
    sentence, columns = sentence_of(event), columns_of(event)
    changes: list[list[str | TextSpan]] = [["Dropped ", _code(name)] for name in columns["dropped"]]
    for column in columns["retyped"]:
        name, old, new = (_code(column[key]) for key in ("name", "from", "to"))
        changes.append(["Changed ", name, " from ", old, " to ", new])
    changes += [["Added ", _code(added)] for added in columns["added"]]
    if not changes:
        return (line_of(str(sentence)), *affected_assets([event], "This affects"))
    verb = "deleted" if event.body["changeType"] == "DELETE" else "changed"
    headline = line_of(str(replace(sentence, action=f"{verb} the schema of")))
    broken = affected_assets([event], "This may break", downstream=True) if columns["breaking"] else ()
    return (headline, *_bullets(changes), *broken)


def affected_assets(events: Iterable[Event], opening: str, *, downstream: bool = False) -> RichText:
    """Lists the assets of each event's `by_owner` item. With `downstream`, all assets if it has no item."""
    assets: dict[str, dict[str, Any]] = {}
    owners = set()
    for event in events:
        item = event.meta.get("item")
        if isinstance(item, dict) and isinstance(item.get("assets"), list):
            listed = item["assets"]
            owners.add(item.get("name") if item.get("urn") != "unowned" else "nobody")
        else:
            listed = event.meta.get("entity", {}).get("downstream", []) if downstream else []
        assets |= {asset["urn"]: asset for asset in listed if isinstance(asset, dict) and "urn" in asset}
    if not assets:
        return ()
    whose = f" owned by {owners.pop()}" if len(owners) == 1 else "" if owners else " downstream"
    heading = line_of(f"{opening} {count(len(assets), 'asset')}{whose}:")
    return (heading, *_bullets([_asset(asset) for asset in assets.values()]))


def alert_prefix(event: Event) -> str:
    if not (alert := event.meta.get("alert")):
        return ""
    if alert["state"] == "resolved":
        return "Resolved: "
    return "Still firing: " if alert.get("reminder") else "Firing: "


def cap_note(events: list[Event]) -> str:
    """Says which caps left something out."""
    notes = []
    if any(event.meta.get("entity", {}).get("downstream_truncated") for event in events):
        notes.append("Lineage was cut short at its limit, so more assets may be affected.")
    if omitted := max(event.meta.get("items_omitted", 0) for event in events):
        notes.append(f"The limit on for_each left {count(omitted, 'item')} without a message.")
    return " ".join(notes)


def _code(text: str) -> TextSpan:
    return TextSpan(text, code=True)


def _asset(asset: dict[str, Any]) -> list[str | TextSpan]:
    name = TextSpan(str(asset.get("name") or asset["urn"]), link=web_link(asset.get("link")))
    return [name, f" ({_KINDS.get(kind, kind)})"] if (kind := asset.get("type")) else [name]


def _bullets(items: list[list[str | TextSpan]]) -> list[TextLine]:
    if (rest := len(items) - MAX_LISTED) > 0:
        items = [*items[:MAX_LISTED], [f"and {rest:,} more"]]
    return [line_of(*pieces, bullet=True) for pieces in items]
