"""Who did what to which asset, in plain text."""

from dataclasses import dataclass
from typing import Any

from hubwire.model.changes import SYSTEM_ACTOR, added_and_removed, stamp_of, subject_of
from hubwire.model.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, RELATIONSHIP_CHANGE, Event
from hubwire.model.urns import asset_of

_THINGS = {
    "TAG": "the tag",
    "GLOSSARY_TERM": "the term",
    "OWNER": "the owner",
    "OWNERSHIP": "the owner",
    "DOMAIN": "the domain",
    "STRUCTURED_PROPERTY": "the property",
    "BUSINESS_ATTRIBUTE": "the business attribute",
    "TECHNICAL_SCHEMA": "the column",
    "DOCUMENTATION": "the description",
}
_EDITS = {"ADD": "added {} to", "REMOVE": "removed {} from", "MODIFY": "changed {} of"}
_VERBS = {
    "CREATE": "created",
    "SOFT_DELETE": "removed",
    "HARD_DELETE": "permanently deleted",
    "REINSTATE": "restored",
}
_NAMED = 5


@dataclass(frozen=True)
class Sentence:
    actor: str
    deed: str
    asset: str

    def __str__(self) -> str:
        return f"{self.actor} {self.deed} {self.asset}."


def sentence_of(event: Event) -> Sentence:
    actor = stamp_of(event.body).get("actor")
    who = "DataHub" if actor == SYSTEM_ACTOR else _name(event, actor) if actor else "Someone"
    return Sentence(who, _deed(event), _asset(event))


def _name(event: Event, urn: Any) -> str:
    if not str(urn).startswith("urn:li:"):
        return str(urn)
    asset = asset_of(str(urn))
    return asset.column or event.meta.get("names", {}).get(str(urn)) or asset.name


def _asset(event: Event) -> str:
    asset = subject_of(event.body)
    if asset is None:
        is_cloud = event.event_type == CLOUD_EVENT
        return str(event.body.get("subject", event.body["source"])) if is_cloud else asset_of(event.key).name
    # A dataset's qualified name says more than its display name; most other URNs hold only an id.
    name = asset.name if asset.type == "dataset" else event.meta.get("entity", {}).get("name") or asset.name
    where = ", ".join(filter(None, [asset.platform, asset.env])) or asset.type
    return f"{f'the column {asset.column} of ' if asset.column else ''}{name} ({where})"


def _deed(event: Event) -> str:
    body = event.body
    if event.event_type == ENTITY_CHANGE:
        return _entity_change(event)
    if event.event_type == RELATIONSHIP_CHANGE:
        link = f"a {body['relationshipType']} link with {_name(event, body['destinationUrn'])}"
        return _EDITS.get(body["operation"], _EDITS["MODIFY"]).format(link)
    if event.event_type != CHANGE_LOG:
        return f"raised {body['type'] if event.event_type == CLOUD_EVENT else event.event_type} for"
    aspect = body.get("aspectName", "metadata")
    if body["changeType"] == "DELETE":
        return f"deleted the {aspect} of"
    details = [
        f"{verb} {', '.join(_name(event, one) for one in some[:_NAMED])}"
        + (f" and {len(some) - _NAMED} more" if len(some) > _NAMED else "")
        for verb, some in zip(("added", "removed"), added_and_removed(body), strict=True)
        if some
    ]
    return f"changed the {aspect}{f' ({joined})' if (joined := '; '.join(details)) else ''} of"


def _entity_change(event: Event) -> str:
    category, operation, modifier = (
        event.body["category"],
        event.body["operation"],
        event.body.get("modifier"),
    )
    parameters = event.body.get("parameters")
    parameters = parameters if isinstance(parameters, dict) else {}
    if category in _THINGS and operation in _EDITS:
        named = f" {_name(event, modifier)}" if modifier and category != "DOCUMENTATION" else ""
        return _EDITS[operation].format(_THINGS[category] + named)
    if category == "LIFECYCLE" and operation in _VERBS:
        return _VERBS[operation]
    if category == "DEPRECATION":
        return (
            "deprecated" if parameters.get("status", modifier) == "DEPRECATED" else "ended the deprecation of"
        )
    if category == "RUN":
        result = f" ({parameters['runResult']})" if "runResult" in parameters else ""
        return f"{operation.lower()} a run{result} of"
    return f"recorded {category} {operation} on"
