"""The filters that Hubwire adds to Jinja's."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from hubwire.core.changes import as_millis, parse_time

UNOWNED = {"urn": "unowned", "name": "No owner", "email": None, "slack": None}
"""A recipient without an address, whose message therefore goes to the action's fallback."""


def by_owner(assets: Iterable[Any]) -> list[dict[str, Any]]:
    """Each owner once, with the `assets` that they own."""
    recipients: dict[str, dict[str, Any]] = {}
    for asset in assets:
        if not isinstance(asset, dict) or "owners" not in asset:
            raise ValueError("by_owner needs a list of assets that have owners, such as entity.downstream")
        for owner in asset["owners"] or [UNOWNED]:
            recipients.setdefault(owner["urn"], owner | {"assets": []})["assets"].append(asset)
    return list(recipients.values())


def date(value: Any, format: str = "%Y-%m-%d") -> str:
    """A timestamp or ISO 8601 text, in UTC. DataHub writes zero for no date."""
    if not value:
        return ""
    if isinstance(value, str) and not value.isdigit():
        return parse_time(value).astimezone(UTC).strftime(format)
    return datetime.fromtimestamp(as_millis(float(value)) / 1000, UTC).strftime(format)
