"""A sync, a rule, a propagation, the Gravitino mirror and people, all at work on the same tables."""

import json
import random
from collections import deque
from typing import NamedTuple

import yaml

from hubwire.handlers.pipeline import PipelineHandler
from hubwire.handlers.sync import SyncHandler
from hubwire.testing import wire
from tests.support import catalog_values
from tests.support.catalog import Catalog, rule
from tests.support.catalog_values import column_of, urn
from tests.support.cloud import ON_KAFKA, on_kafka
from tests.support.edits_oracle import BrokenPromise, Oracle
from tests.support.interruptions import Interruptions
from tests.support.project import Context
from tests.support.sync_schedule import TICK


class Scenario(NamedTuple):
    values: tuple[str, ...]
    propagation: dict
    propagated: tuple[str, ...]


TABLES = "abc"
SCENARIOS = [
    Scenario(
        ("tag:x", "tag:z", "corpuser:ann", "column tag:x"),
        rule("tag_propagation", tag_prefixes=["x"]),
        ("tag:x", "column tag:x"),
    ),
    Scenario(
        ("glossaryTerm:t", "glossaryTerm:u", "column glossaryTerm:t", "column tag:x", "tag:x"),
        rule("term_propagation", target_terms=["urn:li:glossaryTerm:t"]),
        ("glossaryTerm:t", "column glossaryTerm:t"),
    ),
    Scenario(
        ("description", "column description", "column tag:x", "tag:x"),
        rule("doc_propagation", datasets_enabled=True, column_propagation_relationships=["downstream"]),
        ("description", "column description"),
    ),
]
"""The seeds take turns. Each has few values, so that writers and people often meet on one."""
PIPELINES = ("rule", "propagation", "mirror")
WRITERS = ("sync", *PIPELINES)
FAULT_CHANCE = 0.008
_RULES = {
    "tag": ("pattern_add_dataset_tags", "tag_pattern", {}),
    "glossaryTerm": ("pattern_add_dataset_terms", "term_pattern", {}),
    "corpuser": ("pattern_add_dataset_ownership", "owner_pattern", {"ownership_type": "TECHNICAL_OWNER"}),
    "column tag": ("pattern_add_dataset_schema_tags", "tag_pattern", {}),
    "column glossaryTerm": ("pattern_add_dataset_schema_terms", "term_pattern", {}),
}


def kind_of(value):
    return value.partition(":")[0]


class AllWriters:
    def __init__(self, project, cli, datahub, gravitino, clock, monkeypatch, seed):
        self.project, self.cli, self.clock = project, cli, clock
        self.datahub, self.gravitino, self.catalog = datahub, gravitino, Catalog(datahub)
        self.seed, self.random, self.story = seed, random.Random(seed), []
        self.faults = Interruptions(monkeypatch, seed, self.log)
        self.faults.meanwhile = self._meanwhile
        monkeypatch.setattr("hubwire.cli.session.Clock", lambda: clock)
        upstreams = {"a": [], "b": ["a"], "c": self.random.choice([["a"], ["b"], ["a", "b"]])}
        self.values, propagation, propagated = SCENARIOS[seed % len(SCENARIOS)]
        self.oracle = Oracle(upstreams, propagated)
        copies = [f"copied {value}" for value in self.oracle.descriptions]
        self._cells = [(table, value) for table in TABLES for value in (*self.values, *copies)]
        self._sync_text = ""
        self._handlers, self._edited, self._announced = {}, set(), 0
        self._waiting = {name: deque() for name in PIPELINES}
        self._delivered = {name: [] for name in PIPELINES}
        self._needs_backfill = False
        self.log(f"upstreams: {upstreams}")
        for table, reads in upstreams.items():
            catalog_values.add_table(datahub, table, reads)
        access = {"url": gravitino.url, "token": gravitino.token}
        mirror = rule("gravitino_mirror", **access, mapped={"hive": {"platform": "hive"}})
        self._write_pipeline("mirror", mirror, source=ON_KAFKA)
        self._write_pipeline("propagation", propagation)
        for writer in self.oracle.gives:
            self.set_values(writer, {cell for cell in self._cells if self.random.random() < 0.35})

    def log(self, line):
        self.story.append("  " * len(self.faults.running) + line)

    @property
    def present(self):
        return {cell for cell in self._cells if catalog_values.read(self.datahub, *cell)}

    @property
    def texts(self):
        cells = (cell for cell in self._cells if cell[1].endswith("description"))
        return {cell: text for cell in cells if (text := catalog_values.read(self.datahub, *cell))}

    def _any_cell(self):
        return self.random.choice(TABLES), self.random.choice(self.values)

    def _check_peoples_edits(self):
        self.oracle.check_peoples_edits(self.present)
        self.oracle.check_peoples_texts(self.texts)

    def play(self, rounds=2, moves=10):
        """Raises BrokenPromise, with the seed and all that happened."""
        try:
            for _ in range(rounds):
                for _ in range(moves):
                    self._move()
                self.come_to_rest()
            self.second_pass()
            for writer in self.random.sample(WRITERS, len(WRITERS)):
                self.undo(writer)
        except AssertionError as error:
            error.add_note("\n".join([f"Seed {self.seed}:", *self.story]))
            raise

    def _move(self):
        move = self.random.choice(["person", "person", "source", *WRITERS])
        if move == "person":
            self.person_edits()
        elif move == "source":
            writer = self.random.choice(list(self.oracle.gives))
            cells = {self._any_cell() for _ in range(3)}
            self.set_values(writer, self.oracle.gives[writer] ^ cells)
            self.run(writer, FAULT_CHANCE)
        else:
            self.run(move, FAULT_CHANCE)

    def _meanwhile(self, before_write):
        self.oracle.observe(self.present)
        chance = self.random.random() / (25 if before_write else 1)
        if chance < 0.015:
            self.person_edits()
        elif chance < 0.02 and len(self.faults.running) == 1:
            busy = {self.faults.running[0].name, *self.oracle.undone}
            if idle := [name for name in PIPELINES if name not in busy]:
                self._deliver(self.random.choice(idle), FAULT_CHANCE)

    def person_edits(self):
        """Between two rests, a person edits a cell once: to remove and add it again may leave no trace."""
        self._check_peoples_edits()
        cell = self._any_cell()
        if cell in self._edited:
            return
        self._edited.add(cell)
        rewrites = cell in self.texts and self.random.random() < 0.5
        if cell in self.present and not rewrites:
            self.log(f"a person removes {cell}")
            catalog_values.edit(self.datahub, *cell, None)
            self.oracle.person_removes(cell)
        else:
            self.log(f"a person {'rewrites' if rewrites else 'adds'} {cell}")
            self.oracle.typed[cell] = text = f"By a person, {len(self.story)}."
            catalog_values.edit(self.datahub, *cell, text)
            self.oracle.person_adds(cell)
        self.oracle.observe(self.present)

    def set_values(self, writer, cells):
        """Change what the sync's source, the rule's file or Gravitino gives, as far as it can give them."""
        kinds, write = {
            "sync": ({*map(kind_of, self.values)}, self._write_sync),
            "rule": (_RULES, self._write_rule),
            "mirror": (("tag", "corpuser"), self._edit_gravitino),
        }[writer]
        cells = {cell for cell in cells if kind_of(cell[1]) in kinds}
        self.log(f"{writer} now gives {sorted(cells)}")
        self.oracle.gives[writer] = cells
        self.oracle.observe(self.present)
        write({table: [value for value in self.values if (table, value) in cells] for table in TABLES})

    def _write_sync(self, given):
        self._sync_text = f"By the sync, {len(self.story)}."
        proposals = [
            {"entityType": "dataset", "entityUrn": urn(table), "changeType": "UPSERT", "aspectName": name}
            | {"aspect": {"value": json.dumps(aspect), "contentType": "application/json"}}
            for table in TABLES
            for name, aspect in catalog_values.aspects(
                table, self.values, given[table], self._sync_text
            ).items()
        ]
        source = rule("file", path=str(self.project.write("source.json", json.dumps(proposals))))
        recipe = {"source": source, "sink": rule("datahub-rest", **self.catalog.block)}
        self.project.write("syncs/sync.yaml", yaml.safe_dump(recipe))

    def _write_rule(self, given):
        rules = []
        for kind in sorted({*map(kind_of, self.values)} & _RULES.keys()):
            name, setting, more = _RULES[kind]
            patterns = {
                column_of(table) if kind.startswith("column") else f".*sales.{table},.*": [
                    catalog_values.label_urn(value) for value in given[table] if kind_of(value) == kind
                ]
                for table in TABLES
            }
            rules.append(rule(name, **{setting: {"rules": patterns}}, **more))
        self._write_pipeline("rule", rule("apply_transformers", transformers=rules))
        self._needs_backfill = True

    def _edit_gravitino(self, given):
        for table in TABLES:
            tags, owners = (
                [value.partition(":")[2] for value in given[table] if kind_of(value) == kind]
                for kind in ("tag", "corpuser")
            )
            self.gravitino.put(
                "table", f"lake.hive.sales.{table}", tags=tags, owner=min(owners, default=None)
            )

    def _write_pipeline(self, name, action, **blocks):
        options = {"retry_count": 10}
        self.project.pipeline(name=name, action=action, datahub=self.catalog.block, options=options, **blocks)
        self._handlers.pop(name, None)

    def run(self, writer, chance=0):
        if writer == "sync":
            # Long enough for the next run to be due, and for a killed run's lease to end.
            self.clock.advance(3700)
            if self.random.random() < 0.5:
                self._command("sync", chance, "sync", "run", "sync")
            else:
                self._process(
                    "sync", chance, "on schedule", lambda: SyncHandler({}, self.clock)(TICK, Context(360))
                )
        elif writer == "rule" and self._needs_backfill:
            self._needs_backfill = not self._command(
                "rule", chance, "backfill", "rule", "--apply", "--restart"
            )
        else:
            self._deliver(writer, chance)

    def _process(self, name, chance, what, work):
        self.log(f"{name}: {what}")
        before = self.present
        process, result = self.faults.run(name, chance, work)
        present = self.present
        if present != before:
            self.log(f"  + {sorted(present - before)} - {sorted(before - present)}")
        self.oracle.observe(present)
        self._check_peoples_edits()
        return process, result

    def _command(self, name, chance, *arguments):
        """Return whether it succeeded. Only a fault excuses a failure."""
        process, result = self._process(name, chance, " ".join(arguments), lambda: self.cli(*arguments))
        assert process.fault or result.status == 0, result.err
        return bool(result and result.status == 0)

    def _collect_events(self):
        changes = self.catalog.records(self.catalog.events())
        announcements = on_kafka(*self.gravitino.events[self._announced :])
        self._announced = len(self.gravitino.events)
        for name in set(PIPELINES) - self.oracle.undone:
            self._waiting[name] += announcements if name == "mirror" else changes

    def _deliver(self, name, chance):
        """As Lambda does: a batch that fails comes again, and a killed process is replaced."""
        self._collect_events()
        if not (batch := list(self._waiting[name])):
            return
        if name not in self._handlers:
            self._handlers[name] = PipelineHandler({"HUBWIRE_PIPELINE": name}, self.clock)
        handler, event = self._handlers[name], wire.msk_event(batch)
        _, outcome = self._process(name, chance, f"{len(batch)} events", lambda: handler(event, Context(900)))
        if outcome is None:
            del self._handlers[name]
            return
        assert not outcome["dead_lettered"], outcome
        self._delivered[name] += [self._waiting[name].popleft() for _ in batch]
        if outcome["parked"]:
            self._command(name, 0, "run", name, "--parked")

    def come_to_rest(self, *, with_sync=True):
        self.log("the faults and the edits stop")
        active = [writer for writer in WRITERS if writer not in self.oracle.undone]
        if with_sync:
            started = self.clock.now()
            # A run that finds a killed run's lease only records that failure.
            while self._last_sync_success() < started + 3600:
                self.run("sync")
                assert self.clock.now() < started + 4 * 3700, "The sync does not succeed."
        for _ in range(12):
            self._collect_events()
            busy = [
                name
                for name in active
                if self._waiting.get(name) or (name == "rule" and self._needs_backfill)
            ]
            if not busy:
                self.oracle.check_at_rest(self.present)
                self.oracle.check_texts_at_rest(self.texts, self._sync_text)
                self._edited.clear()
                return
            for name in self.random.sample(busy, len(busy)):
                self.run(name)
        raise BrokenPromise("the catalog does not come to rest")

    def _last_sync_success(self):
        (status,) = self.cli("sync", "status", "sync", "--json").json
        return (status["last_success"] or {}).get("ended_at", 0)

    def second_pass(self):
        """Every event comes again, the sync compares everything, and the backfills run."""
        self.log(f"second pass over {sorted(self.present)}")
        self.datahub.proposals.clear()
        for name in PIPELINES:
            self._waiting[name] += self._delivered[name]
            self._deliver(name, 0)
        self._command("sync", 0, "sync", "run", "sync")
        for name in ("rule", "propagation"):
            self._command(name, 0, "backfill", name, "--apply", "--restart")
        if written := self.datahub.proposals:
            raise BrokenPromise(f"a second pass wrote: {written}")

    def undo(self, writer):
        """The writer is stopped and undone. The others go on."""
        self.oracle.undone.add(writer)
        command = [*(["sync"] if writer == "sync" else []), "undo", writer, "--apply"]
        if not self._command(writer, FAULT_CHANCE, *command):
            self.clock.advance(3700)
            self._command(writer, 0, *command)
        self.come_to_rest(with_sync=False)
