"""Words an event as a plain sentence: who did what to which asset."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from hubwire.builtin.enrich.cache import MAX_NAMED, display_name
from hubwire.builtin.expressions.columns import columns_of
from hubwire.core.changes import SYSTEM_ACTOR, added_and_removed, as_millis, stamp_of, subject_of
from hubwire.core.event import CHANGE_LOG, CLOUD_EVENT, ENTITY_CHANGE, ENTITY_SCAN, RELATIONSHIP_CHANGE, Event
from hubwire.core.subjects import DEFINING_ASPECTS, assets_of
from hubwire.core.urns import Asset, asset_of, plain_field_path

_NOUNS = {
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
_COLUMN_EDITS = {
    # DataHub only guesses a rename: a drop beside an unrelated new column of the same type looks alike.
    "RENAME": "renamed or dropped {} of",
    "TYPE_CHANGE": "changed the type of {} of",
    "OTHER": "moved {} into or out of the primary key of",
}
_VERBS = {
    "CREATE": "created",
    "SOFT_DELETE": "removed",
    "HARD_DELETE": "permanently deleted",
    "REINSTATE": "restored",
}
_VERDICTS = {
    "FAILURE": "reported a failure of",
    "SUCCESS": "reported a pass of",
    "ERROR": "could not evaluate",
    "INIT": "is initializing",
}
_INCIDENT_VERBS = {"ACTIVE": "raised", "RESOLVED": "resolved"}
_KINDS = {"assertion": "assertion", "incident": "incident", "dataProcessInstance": "run"}


@dataclass(frozen=True)
class Sentence:
    actor: str
    action: str
    asset: str
    details: str = ""
    """What follows the sentence, such as a deprecation's note. A digest leaves it out."""

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.asset}. {self.details}".rstrip()


def sentence_of(event: Event) -> Sentence:
    alert, policy = event.meta.get("alert", {}), event.meta.get("policy")
    if alert.get("reason") == "manual":
        return Sentence("An operator", "ended the alert on", _target(event))
    if event.event_type == ENTITY_SCAN:
        if not alert:
            return Sentence("A scan", "found", _target(event))
        verb = "flags" if alert["state"] == "firing" else "no longer flags"
        verb = "no longer covers" if alert.get("reason") else verb
        return Sentence(f"The policy {policy}" if policy else "The policy", verb, _target(event))
    actor = stamp_of(event.body).get("actor")
    who = "DataHub" if actor == SYSTEM_ACTOR else _name(event, actor) if actor else "Someone"
    action, details = _action(event)
    return Sentence(who, action, _target(event), details)


def known_assets(event: Event) -> list[Asset]:
    """The event's assets. For an assertion, incident or run that names none, the one that was looked up."""
    assets, looked_up = assets_of(event.body), event.meta.get("entity", {}).get("urn")
    return [asset_of(looked_up)] if looked_up and assets and assets[0].type in DEFINING_ASPECTS else assets


def _name(event: Event, urn: Any) -> str:
    if not str(urn).startswith("urn:li:"):
        return plain_field_path(str(urn))
    asset = asset_of(str(urn))
    return asset.column or event.meta.get("names", {}).get(str(urn)) or asset.name


def _listing(texts: list[str]) -> str:
    rest = len(texts) - MAX_NAMED
    return ", ".join(texts[:MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _target(event: Event) -> str:
    """The object of the sentence, such as `the assertion "No nulls" on orders (hive, PROD)`."""
    subject = subject_of(event.body)
    if subject is None:
        is_cloud = event.event_type == CLOUD_EVENT
        return str(event.body.get("subject", event.body["source"])) if is_cloud else asset_of(event.key).name
    assets = [asset for asset in known_assets(event) if asset.type not in _KINDS]
    listing = _listing([_asset(event, asset) for asset in assets])
    if subject.type not in _KINDS:
        return listing
    body = event.body
    is_run = body.get("category") == "RUN" or body.get("aspectName") == "dataProcessInstanceRunEvent"
    if subject.type == "dataProcessInstance" and is_run:
        return listing or _name(event, subject.urn)
    name = _name(event, subject.urn)
    if event.body.get("aspectName") == DEFINING_ASPECTS[subject.type]:
        name = display_name(subject.urn, [_fields(event.aspect or event.previous_aspect)]) or name
    label = f"the {_KINDS[subject.type]} " + (name if name == subject.name else f'"{name}"')
    return f"{label} on {listing}" if listing else label


def _asset(event: Event, asset: Asset) -> str:
    entity = event.meta.get("entity", {})
    name = entity.get("name") if entity.get("urn", asset.urn) == asset.urn else None
    # A dataset's qualified name says more than its display name; most other URNs hold only an id.
    name = asset.name if asset.type == "dataset" else name or _name(event, asset.urn)
    where = ", ".join(filter(None, [asset.platform, asset.env])) or asset.type
    return f"{f'the column {asset.column} of ' if asset.column else ''}{name} ({where})"


def _action(event: Event) -> tuple[str, str]:
    """What was done, and the details."""
    body = event.body
    if event.event_type == ENTITY_CHANGE:
        return _entity_change(event)
    if event.event_type == CHANGE_LOG:
        return _change_log(event)
    if event.event_type == RELATIONSHIP_CHANGE:
        link = f"a {body['relationshipType']} link with {_name(event, body['destinationUrn'])}"
        return _EDITS.get(body["operation"], _EDITS["MODIFY"]).format(link), ""
    return f"raised {body['type'] if event.event_type == CLOUD_EVENT else event.event_type} for", ""


def _entity_change(event: Event) -> tuple[str, str]:
    body = event.body
    category, operation, modifier = body["category"], body["operation"], body.get("modifier")
    parameters = _fields(body.get("parameters"))
    if category in _NOUNS and operation in _EDITS:
        named = f" {_name(event, modifier)}" if modifier and category != "DOCUMENTATION" else ""
        edit = _EDITS[operation]
        if (category, operation) == ("TECHNICAL_SCHEMA", "MODIFY"):
            edit = _COLUMN_EDITS.get(str(parameters.get("modificationCategory")), edit)
        return edit.format(_NOUNS[category] + named), ""
    if category == "LIFECYCLE" and operation in _VERBS:
        return _VERBS[operation], ""
    if category == "DEPRECATION":
        if parameters.get("status", modifier) != "DEPRECATED":
            return "ended the deprecation of", ""
        return "deprecated", _deprecation_details(parameters.get("note"), parameters.get("timestamp"))
    if category == "RUN" and body.get("entityType") == "assertion":
        # `runResult` is always COMPLETE, except in DataHub Cloud's older events, where it is the verdict.
        return _VERDICTS.get(str(parameters.get("assertionResult", parameters.get("runResult"))), "ran"), ""
    if category == "RUN":
        return _job_run(operation.lower(), parameters.get("runResult")), ""
    if body.get("entityType") == "incident" and operation in _INCIDENT_VERBS:
        return _INCIDENT_VERBS[operation], ""
    return f"recorded {category} {operation} on", ""


def _change_log(event: Event) -> tuple[str, str]:
    aspect = event.body.get("aspectName", "metadata")
    if event.body["changeType"] == "DELETE":
        return f"deleted the {aspect} of", ""
    new, old = _fields(event.aspect), _fields(event.previous_aspect)
    result = _fields(new.get("result")).get("type")
    match aspect:
        case _ if event.body["changeType"] == "RESTATE":
            return f"reindexed the {aspect} of", ""
        case "assertionRunEvent":
            return _VERDICTS.get(str(result), "ran"), ""
        case "dataProcessInstanceRunEvent":
            return _job_run("completed" if new.get("status") == "COMPLETE" else "started", result), ""
        case "incidentInfo":
            return _incident(new, old)
        case "deprecation" if new.get("deprecated"):
            action = "changed the deprecation of" if old.get("deprecated") else "deprecated"
            return action, _deprecation_details(new.get("note"), new.get("decommissionTime"))
        case "deprecation" if old.get("deprecated"):
            return "ended the deprecation of", ""
    added, removed = ([_name(event, member) for member in side] for side in added_and_removed(event.body))
    retyped = ["{name} from {from} to {to}".format_map(column) for column in columns_of(event)["retyped"]]
    changes = {"added": added, "removed": removed, "retyped": retyped}
    summary = "; ".join(f"{verb} {_listing(members)}" for verb, members in changes.items() if members)
    return f"changed the {aspect}{f' ({summary})' if summary else ''} of", ""


def _job_run(verb: str, result: Any) -> str:
    return f"{verb} a run{f' ({result})' if result else ''} of"


def _incident(new: dict[str, Any], old: dict[str, Any]) -> tuple[str, str]:
    status, earlier = _fields(new.get("status")), _fields(old.get("status"))
    if status.get("state") == earlier.get("state"):
        return "updated", ""
    if status.get("state") == "RESOLVED":
        return "resolved", status.get("message", "")
    if earlier:
        return "reopened", status.get("message", "")
    # Without a title, the description is already the incident's name.
    return "raised", new.get("description", "") if new.get("title") else ""


def _deprecation_details(note: Any, decommission_time: Any) -> str:
    date = decommission_time and _date(decommission_time)
    return " ".join(filter(None, [date and f"Decommission date: {date}.", note and f"Note: {note}"]))


def _date(timestamp: Any) -> str | None:
    """In UTC. None for zero, which stands for no date; a value that is no time is shown as it is."""
    try:
        number = int(timestamp)
        moment = datetime.fromtimestamp(as_millis(number) / 1000, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return str(timestamp)
    return f"{moment.day} {moment:%B %Y}" if number else None


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
