"""The labels in an action's settings, as facts of DataHub's aspects."""

import math
from contextlib import suppress

from hubwire.builtin.label.settings import ROLES, LabelSettings
from hubwire.catalog.facts import Facts, facts_of
from hubwire.catalog.view import AspectReader
from hubwire.core.aspects import Aspect
from hubwire.core.errors import PermanentError
from hubwire.core.labels import TAG, TERM

_DEFINITION = "propertyDefinition"


def label_facts(settings: LabelSettings, attribution: Aspect, reader: AspectReader) -> dict[str, Facts]:
    """By aspect. It reads the structured properties' definitions, for the types of their values."""
    role = settings.ownership_type
    type_urn = f"urn:li:ownershipType:__system__{role.lower()}" if role in ROLES else role
    owner = {"type": role if role in ROLES else "CUSTOM", "typeUrn": type_urn, "source": {"type": "SERVICE"}}
    reader.load(dict.fromkeys(settings.structured_properties, (_DEFINITION,)))
    properties = [
        {"propertyUrn": urn, "values": _typed(urn, values, reader.value(urn, _DEFINITION))}
        for urn, values in settings.structured_properties.items()
    ]
    aspects: dict[str, Aspect] = {
        **{
            kind.aspect: {kind.field: [{kind.key: urn, "attribution": attribution} for urn in urns]}
            for kind, urns in ((TAG, settings.tags), (TERM, settings.terms))
        },
        "ownership": {"owners": [{"owner": urn, **owner} for urn in settings.owners]},
        "domains": {"domains": [settings.domain] if settings.domain else []},
        "structuredProperties": {"properties": properties},
    }
    return {name: facts for name, value in aspects.items() if (facts := facts_of(name, value))}


def _typed(urn: str, values: list[str], definition: Aspect | None) -> list[Aspect]:
    # Newer servers can drop a value whose property is not defined, and still answer 200.
    if definition is None:
        raise PermanentError(f"DataHub has no structured property {urn}. Create it, or correct the URN.")
    if not definition["valueType"].endswith("number"):
        return [{"string": value} for value in values]
    return [{"double": _number(urn, value)} for value in values]


def _number(urn: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise PermanentError(f"The structured property {urn} takes numbers, and {text!r} is not one.")
