"""Converts between the SDK's records and our proposals."""

import json
from typing import Any

from datahub.emitter.aspect import ASPECT_MAP, TIMESERIES_ASPECT_MAP
from datahub.emitter.mce_builder import set_aspect as set_snapshot_aspect
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.mcp_builder import mcps_from_mce
from datahub.emitter.serialization_helper import post_json_transform, pre_json_transform
from datahub.metadata.schema_classes import (
    GenericAspectClass,
    MetadataChangeEventClass,
    MetadataChangeProposalClass,
)

from hubwire.catalog.facts import keep_existing
from hubwire.core.aspects import Aspect, Proposal, ProposalKind, entity_type
from hubwire.core.errors import PermanentError

_KINDS = {"PATCH": ProposalKind.PATCH, "DELETE": ProposalKind.DELETE}


def proposals_in(record: Any, aspect: str | None = None) -> list[Proposal]:
    """A snapshot's or a change proposal's aspects, or only those of one name."""
    return [_proposal(change) for change in _changes_in(record) if aspect in (None, change.aspectName)]


def places_in(record: Any) -> list[tuple[str, str]]:
    """The URN and name of each aspect in a record, without the cost of converting it."""
    return [_place_of(change) for change in _changes_in(record)]


def as_record(proposal: Proposal) -> Any:
    urn, aspect, kind = proposal.urn, proposal.aspect, proposal.kind
    change_type = kind.name if kind.name in _KINDS else "UPSERT"
    if change_type == "UPSERT" and aspect in ASPECT_MAP:
        return MetadataChangeProposalWrapper(entityUrn=urn, aspect=as_object(aspect, proposal.value))
    value = None if proposal.value is None else _as_generic(proposal.value, change_type)
    return MetadataChangeProposalClass(
        entityType=entity_type(urn), changeType=change_type, entityUrn=urn, aspectName=aspect, aspect=value
    )


def set_aspect(record: Any, aspect: str, value: Aspect) -> None:
    if isinstance(record, MetadataChangeEventClass):
        set_snapshot_aspect(record, as_object(aspect, value), ASPECT_MAP[aspect])
    elif isinstance(record, MetadataChangeProposalWrapper):
        record.aspect = as_object(aspect, value)
    else:
        record.aspect = _as_generic(value, "UPSERT")


def as_object(aspect: str, value: Aspect) -> Any:
    return ASPECT_MAP[aspect].from_obj(post_json_transform(value))


def is_time_series(aspect: str | None) -> bool:
    return aspect in TIMESERIES_ASPECT_MAP


def as_the_sdk_reads(aspect: str, value: Aspect | None) -> Aspect | None:
    """Round-trip an aspect, so that the SDK's defaults and dropped fields are not taken for an edit."""
    if value is None or aspect not in ASPECT_MAP:
        return value
    read: Aspect = pre_json_transform(as_object(aspect, value).to_obj())
    return read


def _as_generic(value: Any, change_type: str) -> Any:
    content_type = "application/json-patch+json" if change_type == "PATCH" else "application/json"
    return GenericAspectClass(json.dumps(value).encode(), content_type)


def _changes_in(record: Any) -> Any:
    return mcps_from_mce(record) if isinstance(record, MetadataChangeEventClass) else [record]


def _place_of(change: Any) -> tuple[str, str]:
    if not (change.entityUrn and change.aspectName):
        raise PermanentError(
            f"A {change.changeType} of a {change.entityType} was proposed without a URN or an aspect."
        )
    return change.entityUrn, change.aspectName


def _proposal(change: Any) -> Proposal:
    raw = change.make_mcp() if isinstance(change, MetadataChangeProposalWrapper) else change
    urn, aspect = _place_of(raw)
    kind = (
        ProposalKind.TIME_SERIES
        if is_time_series(aspect)
        else _KINDS.get(str(raw.changeType), ProposalKind.STATE)
    )
    creates = str(raw.changeType).startswith("CREATE")
    value = json.loads(raw.aspect.value) if raw.aspect else None
    return Proposal(urn, aspect, value, kind, keep_existing if creates else None)
