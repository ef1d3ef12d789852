"""Seeded records like those of an ingestion run."""

import json
import random

from hubwire.testing import wire

ASPECT_SHARES = {
    "schemaMetadata": 18,
    "datasetProperties": 25,
    "upstreamLineage": 13,
    "status": 27,
    "ownership": 15,
    "globalTags": 2,
}
CATEGORY_SHARES = {"TECHNICAL_SCHEMA": 60, "DOCUMENTATION": 18, "LIFECYCLE": 10, "OWNERSHIP": 10, "TAG": 2}
_WORDS = ["order", "customer", "amount", "région", "created", "status", "invoice", "ledger", "daily", "net"]
_STAMP = {"time": wire.TIMESTAMP, "actor": "urn:li:corpuser:__datahub_system"}


def change_logs(count, seed=1):
    chance = random.Random(seed)
    values = []
    for name in chance.choices(list(ASPECT_SHARES), list(ASPECT_SHARES.values()), k=count):
        # A table's width has a long tail.
        size = min(int(chance.lognormvariate(2.55, 1.0)) + 1, 1500)
        system = {
            "lastObserved": wire.TIMESTAMP,
            "runId": "snowflake-2026_01_01-00_00_00-k3x9qa",
            "lastRunId": "snowflake-2025_12_31-00_00_00-7hb2mz",
            "version": str(chance.randrange(1, 40)),
            "properties": {"clientId": "acryl-datahub", "clientVersion": "1.7.0"},
            "aspectCreated": _STAMP,
            "aspectModified": _STAMP,
        }
        change = {
            "entityType": "dataset",
            "entityUrn": _urn(chance),
            "changeType": "UPSERT",
            "aspectName": name,
            "aspect": _serialized(_aspect(name, size, chance)),
            "systemMetadata": system,
            "created": _STAMP,
        }
        if chance.random() < 0.8:
            change |= {
                "previousAspectValue": _serialized(_aspect(name, size, chance)),
                "previousSystemMetadata": system,
            }
        values.append(wire.change_log_value(change))
    return wire.records(values, wire.CHANGE_LOG_TOPIC), values


def entity_changes(count, seed=2, entities=5000):
    chance = random.Random(seed)
    values = []
    for category in chance.choices(list(CATEGORY_SHARES), list(CATEGORY_SHARES.values()), k=count):
        urn, field = _urn(chance, entities), _text(chance, 2, "_")
        event = {
            "entityType": "dataset",
            "entityUrn": urn,
            "category": category,
            "operation": "ADD",
            "modifier": f"urn:li:{category.lower()}:{field}",
            "parameters": {"fieldPath": field, "nullable": True, "description": _text(chance, 7)},
            "auditStamp": _STAMP,
            "version": 0,
        }
        values.append(wire.platform_value(_serialized(event)["value"]))
    return wire.records(values), values


def _aspect(name, size, chance):
    if name == "schemaMetadata":
        fields = [
            {
                "fieldPath": _text(chance, 2, "_"),
                "nullable": True,
                "description": _text(chance, 5),
                "type": {"type": {"com.linkedin.schema.StringType": {}}},
                "nativeDataType": "VARCHAR(16777216)",
                "recursive": False,
                "isPartOfKey": False,
            }
            for _ in range(size)
        ]
        return {
            "schemaName": _text(chance, 3, "."),
            "platform": "urn:li:dataPlatform:snowflake",
            "fields": fields,
        }
    if name == "datasetProperties":
        custom = {f"{_text(chance, 1)}_{index}": _text(chance, 2) for index in range(size // 2)}
        return {"name": _text(chance, 2, "_"), "description": _text(chance, 25), "customProperties": custom}
    if name == "upstreamLineage":
        edges = range(size // 4 + 1)
        return {
            "upstreams": [
                {"dataset": _urn(chance), "type": "TRANSFORMED", "auditStamp": _STAMP} for _ in edges
            ]
        }
    if name == "ownership":
        owners = [
            {"owner": f"urn:li:corpGroup:{_text(chance, 1)}", "type": "TECHNICAL_OWNER"} for _ in range(2)
        ]
        return {"owners": owners, "lastModified": _STAMP}
    return {"removed": False} if name == "status" else {"tags": [{"tag": f"urn:li:tag:{_text(chance, 1)}"}]}


def _serialized(value):
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return {"value": text.encode(), "contentType": "application/json"}


def _urn(chance, entities=5000):
    return wire.dataset_urn(f"analytics.mart.table_{chance.randrange(entities)}")


def _text(chance, words, separator=" "):
    return separator.join(chance.choices(_WORDS, k=words))
