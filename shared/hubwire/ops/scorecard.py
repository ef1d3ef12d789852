"""A policy's dry run. It judges each entity as a scan would, but only counts, so it stores no alert."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hubwire.builtin.label.settings import LabelSettings
from hubwire.core.deadline import Deadline
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.outcome import Failure, Outcome, Report
from hubwire.core.record import Record
from hubwire.ops.forecast import LATER, NOW, Forecast, JudgedEntity
from hubwire.pipeline.alerts.machine import FIRING, RESOLVED
from hubwire.pipeline.alerts.store import AlertStore
from hubwire.pipeline.fanout import FanOut
from hubwire.pipeline.item import BatchItem, failure_of
from hubwire.pipeline.preparation import Unsettled
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.scores import Counts, about
from hubwire.stores.base import State

_EXAMPLES = 5

_Groups = defaultdict[tuple[str | None, str | None], Counter[bool | None]]
"""Verdicts by the URN and name of a domain or an owner."""


class Scorecard:
    def __init__(self, runtime: Runtime, saved_state: State) -> None:
        """`runtime` is a dry run's. `saved_state` has the alerts that real scans have opened."""
        self._runtime = runtime
        self._wait = (runtime.plan.alert and runtime.plan.alert.for_) or 0
        entries = AlertStore(saved_state, runtime.name).entries() if runtime.alerts else ()
        self._open = {entry["key"]: entry for entry in entries if entry["state"] != RESOLVED}
        self._entities = 0
        self._verdicts = Counter[bool | None]()
        self._domains: _Groups = defaultdict(Counter)
        self._owners: _Groups = defaultdict(Counter)
        self._failing_keys: set[str] = set()
        self._undecided_keys: set[str] = set()
        self._beginning_to_fire = Counter({NOW: 0, LATER: 0})
        self._examples: list[dict[str, Any]] = []
        self._errors: dict[tuple[str, str], dict[str, Any]] = {}

    def add(self, records: list[Record]) -> None:
        """Take one page of the scan."""
        runtime, deadline = self._runtime, Deadline(math.inf, self._runtime.clock)
        self._entities += len(records)
        with deadline.in_force():
            items = runtime.screener.screen(records, Report())
            for item, outcome in runtime.screener.decide([item for item in items if item.undecided]):
                item.outcome = outcome
            ready = [item for item in items if item.event and not item.outcome]
            fan = FanOut(runtime, runtime.policy._replace(may_park=True), deadline, Unsettled())
            fan.prepare(ready, fan.settlement)
            page = [judged for item in items if not item.outcome and (judged := self._judge(item))]
            for forecast in self._forecasts:
                forecast.add(page)
        if runtime.explainer:
            runtime.explainer.show(items)

    def result(self) -> dict[str, Any]:
        runtime = self._runtime
        failing, undecided = self._failing_keys, self._undecided_keys
        firing = {key for key, entry in self._open.items() if entry["state"] == FIRING}
        alerts = {
            "for_seconds": self._wait,
            "new": len(failing - self._open.keys()),
            "open": len(failing & self._open.keys()),
            "resolving": len(firing - failing - undecided),
        }
        return {
            "pipeline": runtime.name,
            "dry_run": True,
            "entities": self._entities,
            "filtered": self._entities - self._verdicts.total(),
            **Counts.of(self._verdicts.elements())._asdict(),
            "domains": _ranked(self._domains),
            "owners": _ranked(self._owners),
            "examples": self._examples,
            "alerts": alerts if runtime.alerts else None,
            "actions": [forecast.summary() for forecast in self._forecasts],
            "caps_exceeded": list(self._caps_exceeded()),
            "errors": sorted(self._errors.values(), key=lambda error: -error["count"]),
        }

    @cached_property
    def _forecasts(self) -> list[Forecast]:
        runtime = self._runtime
        services = runtime.open_preparation(runtime.policy).steps.services
        return [
            Forecast(runtime, action, services.for_action(action.name), self._note_error)
            for action in runtime.plan.actions
        ]

    def _judge(self, item: BatchItem) -> JudgedEntity | None:
        gate, event, judged = self._runtime.alerts, item.prepared, None
        try:
            judged = gate.judge(item) if gate and event else None
        except PermanentError as error:
            item.failure = failure_of("alert", error, self._runtime.redactor)
        urn = item.event.key if item.event else item.id
        if item.failure:
            self._note_failure(urn, item.failure)
        failing = judged[1].firing if judged else None
        self._count(about(event) if event else {}, failing)
        if event and not gate:
            item.outcome = Outcome.DELIVERED
            return JudgedEntity(event, NOW)
        if not (event and judged):
            self._undecided_keys.add(urn)
            return None
        key, verdict = judged
        if explainer := self._runtime.explainer:
            explainer.note(event, f"alert: `firing` is {str(failing).lower()}")
        saved = self._open.get(key)
        since, fires = saved["since"] if saved else verdict.time, None
        if failing and key not in self._failing_keys:
            self._failing_keys.add(key)
            if not (saved and saved["state"] == FIRING):
                fires = NOW if verdict.time - since >= self._wait else LATER
                self._beginning_to_fire[fires] += 1
        item.outcome = Outcome.DELIVERED if fires == NOW else Outcome.FILTERED
        return JudgedEntity(event, fires, key, failing, since)

    def _count(self, entity: dict[str, Any], failing: bool | None) -> None:
        self._verdicts[failing] += 1
        if not entity:
            return
        domain = entity["domain"] or {}
        self._domains[domain.get("urn"), domain.get("name")][failing] += 1
        for owner in entity["owners"] or [{}]:
            self._owners[owner.get("urn"), owner.get("name")][failing] += 1
        if failing and len(self._examples) < _EXAMPLES:
            self._examples.append(entity)

    def _note_error(self, event: Event, stage: str, error: BaseException) -> None:
        self._note_failure(event.key, failure_of(stage, error, self._runtime.redactor))

    def _note_failure(self, urn: str, failure: Failure) -> None:
        """A message may name its entity, so errors are grouped by their stage and type."""
        first = {"stage": failure.stage, "count": 0, "example": urn, "message": failure.message}
        self._errors.setdefault((failure.stage, failure.error_type), first)["count"] += 1

    def _caps_exceeded(self) -> Iterator[dict[str, Any]]:
        plan = self._runtime.plan
        if plan.alert and (needed := max(self._beginning_to_fire.values())) > plan.alert.max_new:
            yield {"setting": "alert.max_new", "limit": plan.alert.max_new, "needed": needed}
        for action, forecast in zip(plan.actions, self._forecasts, strict=True):
            if not isinstance(forecast.settings, LabelSettings):
                continue
            if (needed := max(forecast.counts.values())) > (limit := forecast.settings.max_changes):
                yield {"setting": f"max_changes of {action.label}", "limit": limit, "needed": needed}


def _ranked(groups: _Groups) -> list[dict[str, Any]]:
    """Those with the most failures first."""
    rows = [
        {"urn": urn, "name": name, **Counts.of(verdicts.elements())._asdict()}
        for (urn, name), verdicts in groups.items()
    ]
    return sorted(
        rows, key=lambda row: (-row["failing"], -row["passing"], -row["undecided"], str(row["name"]))
    )
