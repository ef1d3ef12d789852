"""A pipeline that only forwards keeps its events as JSON, and nobody can tell but by its memory."""

import json
import tracemalloc

import pytest

from hubwire import Event
from hubwire.pipeline.packed import packed
from hubwire.testing import wire
from tests.support.project import ECE, block, counts, entity_changes


class Everything:
    def matches(self, event):
        return True


PARSED = {"filters": [block(Everything)]}
ODD_PARAMETERS = [
    "{}",
    '{"x": null, "nullable": "région \\u2028 \\ud83d\\ude00"}',
    '{"half an emoji": "\\ud83d"}',
    '{"x": [123456789012345678901234567890, 1e300, -0.0]}',
    '{"x": NaN}',
    '{"x": ' + "[" * 198 + "1" + "]" * 198 + "}",
]


def to_file(path):
    return {"type": "file", "config": {"path": str(path)}}


@pytest.mark.parametrize("parameters", ODD_PARAMETERS, ids=range(len(ODD_PARAMETERS)))
def test_it_sends_and_refuses_the_same(project, local_handler, cli, tmp_path, parameters):
    value = json.dumps(wire.tag_event("a") | {"parameters": "@"}).replace('"@"', parameters).encode()
    records = wire.records([wire.platform_value(value), wire.platform_value(wire.tag_event("b"))])
    results = []
    for name, blocks in (("packed", {}), ("parsed", PARSED)):
        project.pipeline(name=name, action=to_file(tmp_path / f"{name}.jsonl"), **blocks)
        outcome = local_handler(HUBWIRE_PIPELINE=name)(records)
        errors = [letter["error"] for letter in cli("dlq", "list", "-p", name, "--json").json]
        results.append((outcome, (tmp_path / f"{name}.jsonl").read_bytes(), errors))
    assert results[0] == results[1]
    assert results[0][0] == (
        counts(delivered=1, dead_lettered=1) if "NaN" in parameters else counts(delivered=2)
    )


def test_a_packed_event_still_reads_as_an_event():
    event = Event(ECE, wire.tag_event("a"), {"kafka": {"offset": 7}}, "id", "key")
    assert (packed(event).body, packed(event).meta) == (event.body, event.meta)
    assert packed(event).replace(meta={}) == event.replace(meta={})


def test_it_holds_a_batch_in_less_memory(project, local_handler, tmp_path):
    parameters = {f"name{number}": f"value{number}" for number in range(40)}
    records = entity_changes(*[wire.tag_event("a") | {"parameters": parameters}] * 300)
    peaks = []
    for blocks in ({}, PARSED):
        project.pipeline(action=to_file(tmp_path / "events"), **blocks)
        handler = local_handler()
        handler(records[:1])
        tracemalloc.start()
        try:
            assert handler(records[1:]) == counts(delivered=299)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[0] < 0.7 * peaks[1], peaks
