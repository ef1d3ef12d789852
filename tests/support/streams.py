"""Hypothesis strategies for valid records. Small pools of names make filters match often."""

import json

from hypothesis import strategies as st

from hubwire.testing import layouts, wire

TEXT = st.text(max_size=12)
ENTITY_TYPES = st.sampled_from(["dataset", "schemaField", "données"])
ASPECT_NAMES = st.sampled_from(["status", "globalTags", "注文", 'quo"te'])
CHANGE_TYPES = st.sampled_from(["UPSERT", "DELETE", "RESTATE"])
# Their lengths need one, two and three bytes, and the longer ones outgrow the prefix that the shortcut reads.
URNS = st.sampled_from([wire.dataset_urn(name) for name in ("a", "é/😀", "m" * 80, "l" * 310, "x" * 9000)])
CATEGORIES = st.sampled_from(["TAG", "LIFECYCLE", "ÉTAT"])
LONGS = st.integers(0, 2**62)
SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, "1", "true", "é", "a/b"])
KEYS = st.sampled_from(["removed", "name", "clé"])
OBJECTS = st.dictionaries(KEYS, SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS))


def maybe(strategy):
    return st.none() | strategy


@st.composite
def json_bytes(draw, values):
    """The same value as different writers escape it."""
    text = json.dumps(draw(values), ensure_ascii=draw(st.booleans()))
    if draw(st.booleans()):
        text = text.replace("/", "\\/").replace('"TAG"', '"\\u0054AG"')
    return text.encode()


STAMPS = st.fixed_dictionaries(
    {"time": LONGS, "actor": TEXT}, optional={"impersonator": maybe(TEXT), "message": TEXT}
)
ASPECTS = st.fixed_dictionaries({"value": json_bytes(OBJECTS), "contentType": st.just("application/json")})
MAPS = st.dictionaries(TEXT, TEXT, max_size=2)
SYSTEM = st.fixed_dictionaries(
    {"lastObserved": maybe(LONGS), "runId": maybe(TEXT), "lastRunId": maybe(TEXT)},
    optional={
        **dict.fromkeys(("pipelineName", "registryName", "registryVersion", "version"), TEXT),
        "properties": MAPS,
        "schemaVersion": LONGS,
        "aspectCreated": STAMPS,
        "aspectModified": STAMPS,
    },
)
CHANGES = st.fixed_dictionaries(
    {
        "entityType": ENTITY_TYPES,
        "entityUrn": maybe(URNS),
        "changeType": CHANGE_TYPES,
        "aspectName": maybe(ASPECT_NAMES),
        "aspect": maybe(ASPECTS),
        "systemMetadata": maybe(SYSTEM),
    },
    optional={
        "entityKeyAspect": ASPECTS,
        "headers": MAPS,
        "created": STAMPS,
        "previousAspectValue": ASPECTS,
        "previousSystemMetadata": SYSTEM,
    },
)
ENTITY_CHANGES = st.fixed_dictionaries(
    {
        "entityType": ENTITY_TYPES,
        "entityUrn": URNS,
        "category": CATEGORIES,
        "operation": st.sampled_from(["ADD", "STARTED"]),
        "auditStamp": STAMPS,
        "version": st.integers(0, 2),
    },
    optional={"modifier": maybe(TEXT), "parameters": maybe(OBJECTS), "fromTheFuture": TEXT},
)
RELATIONSHIP_CHANGES = st.fixed_dictionaries(
    {
        "sourceUrn": URNS,
        "destinationUrn": URNS,
        "relationshipType": TEXT,
        "operation": st.sampled_from(["ADD", "REMOVE"]),
        "auditStamp": STAMPS,
    },
    optional={"via": maybe(URNS), "lifecycleOwner": URNS, "properties": MAPS},
)
MESSAGES = st.one_of(
    st.tuples(
        st.just(wire.CHANGE_LOG_TOPIC),
        st.builds(wire.change_log_value, CHANGES, st.sampled_from(layouts.VERSIONS)),
    ),
    st.tuples(st.just(wire.PLATFORM_TOPIC), json_bytes(ENTITY_CHANGES).map(wire.platform_value)),
    st.tuples(
        st.just(wire.PLATFORM_TOPIC),
        st.builds(
            wire.platform_value,
            json_bytes(RELATIONSHIP_CHANGES),
            st.sampled_from(["relationshipChangeEvent", "other"]),
        ),
    ),
)


@st.composite
def streams(draw):
    """Records in the order of a Lambda batch, and their raw values."""
    messages = sorted(draw(st.lists(MESSAGES, min_size=4, max_size=12)), key=lambda message: message[0])
    records = [wire.records([value], topic, offset)[0] for offset, (topic, value) in enumerate(messages)]
    return records, [value for _, value in messages]


def _expected(values):
    return values | st.lists(values, max_size=3) | st.none()


NESTED = st.dictionaries(KEYS, _expected(SCALARS) | st.dictionaries(KEYS, SCALARS, max_size=1), max_size=1)
_ENTRIES = {
    "entityType": _expected(ENTITY_TYPES),
    "entityUrn": _expected(URNS),
    "changeType": _expected(CHANGE_TYPES),
    "aspectName": _expected(ASPECT_NAMES),
    "category": _expected(CATEGORIES),
    "version": _expected(SCALARS),
    "parameters": maybe(NESTED),
    "aspect": maybe(st.fixed_dictionaries({"value": NESTED})),
}
PREDICATES = st.lists(st.sampled_from(list(_ENTRIES)), max_size=2).flatmap(
    lambda keys: st.fixed_dictionaries({key: _ENTRIES[key] for key in keys})
)
