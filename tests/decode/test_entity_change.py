"""The short way to an entity change's body, held against the general one."""

import json
from itertools import combinations

import pytest

from hubwire.core.event import ENTITY_CHANGE
from hubwire.decode.bodies import platform_payload
from hubwire.decode.entity_change import usual_entity_change
from tests.support.fuzzing import ODD_BYTES, ODD_JSON

USUAL = {
    "auditStamp": {"time": 1767225600000, "actor": "urn:li:corpuser:a"},
    "entityUrn": "urn:li:dataset:é😀",
    "entityType": "dataset",
    "parameters": {"fieldPath": "a", "nullable": True, "context": None, "count": 2},
    "modifier": "urn:li:tag:PII",
    "category": "TAG",
    "operation": "ADD",
    "version": 0,
}
HOLE = "a value to replace"


def took_the_short_way(payload):
    body = usual_entity_change(payload)
    if body is not None:
        # As text, since 1 equals true, and the fields have an order.
        assert json.dumps(body) == json.dumps(platform_payload(ENTITY_CHANGE, payload)[1])
    return body is not None


@pytest.mark.parametrize(
    "missing", [pair for size in range(3) for pair in combinations(USUAL, size)], ids=str
)
def test_only_optional_fields_may_be_missing(missing):
    payload = json.dumps({name: value for name, value in USUAL.items() if name not in missing}).encode()
    assert took_the_short_way(payload) == (set(missing) <= {"parameters", "modifier", "version"})


@pytest.mark.parametrize(
    "event",
    [
        *(USUAL | {name: HOLE} for name in (*USUAL, "unknown")),
        *(
            USUAL | {"auditStamp": USUAL["auditStamp"] | {name: HOLE}}
            for name in ("time", "actor", "message")
        ),
        USUAL | {"parameters": {"x": HOLE}},
        USUAL | {"parameters": {HOLE: 1}},
    ],
)
def test_an_odd_value_gives_the_same_body_or_is_left_to_the_general_way(event):
    template = json.dumps(event).encode()
    values = [*map(str.encode, [*ODD_JSON, "false", "-0", "1e3"]), *(b'"%b"' % text for text in ODD_BYTES)]
    took = [took_the_short_way(template.replace(json.dumps(HOLE).encode(), value)) for value in values]
    assert not all(took)
