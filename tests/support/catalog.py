"""People at work in the stand-in DataHub, and a pipeline that is fed its events."""

import json

from hubwire.catalog.facts import facts_of, with_facts
from hubwire.testing import wire

urn = wire.dataset_urn
EDITS = "editableSchemaMetadata"
STRING = {"type": {"type": {"com.linkedin.schema.StringType": {}}}, "nativeDataType": "text"}


def column_urn(name, column):
    return f"urn:li:schemaField:({urn(name)},{column})"


def schema(*columns):
    return {
        "schemaName": "s",
        "platform": "urn:li:dataPlatform:snowflake",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.Schemaless": {}},
        "fields": [{"fieldPath": column, **STRING} for column in columns],
    }


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


def rule(kind, **config):
    return {"type": kind, "config": config}


def add_tags(*names, **more):
    return rule("simple_add_dataset_tags", tag_urns=[f"urn:li:tag:{name}" for name in names], **more)


def names_in(value, aspect, *under):
    """The last part of each member's URN."""
    paths = (path for path in facts_of(aspect, value) if path[: len(under)] == under and len(path) > 1)
    return {path[-1].partition(" ")[0].split(":", 3)[-1] for path in paths}


class Catalog:
    def __init__(self, datahub):
        self.datahub = datahub
        datahub.feed = []
        self.block = {"server": datahub.url, "token": datahub.token}
        self._offset = 0

    def add(self, name, reads=(), columns=(), **aspects):
        """Each column reads from its namesake in each upstream."""
        own = {"status": {"removed": False}, **({"schemaMetadata": schema(*columns)} if columns else {})}
        if reads:
            fine = [
                {"downstreams": [column_urn(name, one)], "upstreams": [column_urn(up, one) for up in reads]}
                for one in columns
            ]
            upstreams = [{"dataset": urn(one), "type": "TRANSFORMED"} for one in reads]
            own["upstreamLineage"] = {"upstreams": upstreams, "fineGrainedLineages": fine}
        for aspect, value in (own | aspects).items():
            self.datahub.edit(urn(name), aspect, value, "ingestion-1")

    def pair(self, one, other):
        for name, sibling in ((one, other), (other, one)):
            self.datahub.edit(urn(name), "siblings", {"siblings": [urn(sibling)], "primary": name == one})

    def tag(self, name, tag, column=None, *, on=True):
        label = f"urn:li:tag:{tag}"
        self._set(name, column, "globalTags", ("tags", label), {"tag": label} if on else None)

    def term(self, name, term, column=None, *, on=True):
        label = f"urn:li:glossaryTerm:{term}"
        self._set(name, column, "glossaryTerms", ("terms", label), {"urn": label} if on else None)

    def describe(self, name, text, column=None):
        path = ("editableSchemaFieldInfo", column, "description") if column else ("description",)
        self._change(name, EDITS if column else "editableDatasetProperties", path, text)

    def get(self, name, aspect):
        return self.datahub.get(urn(name), aspect)

    def names(self, name, aspect="globalTags", column=None):
        if column:
            return names_in(self.get(name, EDITS), EDITS, "editableSchemaFieldInfo", column, aspect)
        return names_in(self.get(name, aspect), aspect)

    def copied_text(self, name, column=None):
        value = self.datahub.get(column_urn(name, column) if column else urn(name), "documentation")
        return [one["documentation"] for one in (value or {}).get("documentations", [])]

    def events(self):
        events, self.datahub.feed = self.datahub.feed, []
        return events

    def records(self, events):
        self._offset += len(events)
        return wire.records([json.dumps(one).encode() for one in events], first=self._offset - len(events))

    def settle(self, *handlers, rounds=30):
        """Feed the pipelines until DataHub has nothing more to say. Return how many records were buried."""
        buried = 0
        for _ in range(rounds):
            if not (records := self.records(self.events())):
                return buried
            for handler in handlers:
                outcome = handler(records)
                assert not outcome["parked"]
                buried += outcome["dead_lettered"]
        raise AssertionError("The catalog does not come to rest.")

    def _set(self, name, column, aspect, path, fact):
        if column:
            aspect, path = EDITS, ("editableSchemaFieldInfo", column, aspect, *path)
        self._change(name, aspect, path, fact)

    def _change(self, name, aspect, path, fact):
        with self.datahub._lock:
            self.datahub.edit(
                urn(name), aspect, with_facts(aspect, self.get(name, aspect), {path: fact}) or {}
            )
