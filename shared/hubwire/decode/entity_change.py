"""Parses and checks an entity change in one call, if it has the form that DataHub writes.

Any other form, valid or not, is left to bodies.py, which gives the same body for this one.
"""

from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import asdict


class _EntityChange(Struct, forbid_unknown_fields=True, kw_only=True):
    entityType: str
    entityUrn: str
    category: str
    operation: str
    modifier: str | None = None
    auditStamp: dict[Literal["time", "actor"], str | int]
    version: int = 0
    parameters: dict[str, str | int | bool | None] | None = None


_decode = json.Decoder(_EntityChange).decode


def usual_entity_change(payload: bytes) -> dict[str, Any] | None:
    try:
        change = _decode(payload)
    except ValueError:
        return None
    body = asdict(change)
    if change.modifier is None:
        del body["modifier"]
    if not change.parameters:
        del body["parameters"]
    return body
