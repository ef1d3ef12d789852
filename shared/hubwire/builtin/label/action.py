"""Adds labels to entities, and takes them back when their alert resolves."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from hubwire.builtin.catalog_action import Concerns
from hubwire.builtin.catalog_events import removals_in, selected
from hubwire.builtin.label.facts import label_facts
from hubwire.builtin.label.holders import Holders
from hubwire.builtin.label.settings import LabelSettings
from hubwire.builtin.policy_action import PolicyAction, given_aspects
from hubwire.catalog.facts import Facts
from hubwire.catalog.view import AspectReader, CatalogView, Slot, edited_aspects, existence_aspects
from hubwire.catalog.writer import CapReachedError, CatalogWriter, FactChange, Goal, WritePlan
from hubwire.config.document import KeyPath
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.reader import SettingsReader
from hubwire.core.aspects import entity_type
from hubwire.core.changes import SYSTEM_ACTOR, stamp_of
from hubwire.core.errors import PermanentError, Problem
from hubwire.core.event import ENTITY_SCAN, Event
from hubwire.core.names import slug
from hubwire.core.subjects import DEFINING_ASPECTS, assets_of
from hubwire.stores.base import read, update

_COUNT_KEPT = 14 * 86_400
"""As long as a scan's dead letters stay in their queue."""


class LabelAction(PolicyAction):
    """Add tags, terms, owners, a domain or structured properties, and take them back when an alert ends."""

    Config = LabelSettings
    _config: LabelSettings

    @staticmethod
    def check_file(file: PipelineFile, reader: SettingsReader, at: KeyPath) -> list[Problem]:
        # Without an alert nothing is taken back, so a label that changes the scope does no harm.
        if file.outline.alert is None or (settings := reader.check(at, LabelSettings)) is None:
            return []
        from hubwire.builtin.label.lint import feedback_warnings

        return list(feedback_warnings(file, settings, at))

    @property
    def entity_types(self) -> list[str]:
        return self._config.entity_types or super().entity_types

    def wants(self, event: Event) -> bool:
        return any(
            entity_type(urn) in DEFINING_ASPECTS or self._takes(event, urn) for urn in _subjects(event)
        )

    def why_not(self, event: Event) -> str:
        return "the event is not about an entity of the types that it labels; see entity_types"

    def backfill(self, writer: CatalogWriter, urns: list[str], concerns: Concerns) -> None:
        writer.settle(partial(self._goals, dict.fromkeys(selected(writer.datahub, urns, concerns), True), ()))

    def _show(self, writer: CatalogWriter, events: list[Event]) -> None:
        if all(event.event_type == ENTITY_SCAN for event in events):
            # A scan is a policy's backfill, so it gives again what an undo took back.
            writer = replace(writer, options=replace(writer.options, mode="backfill"))
        services, dry_run = self._services, writer.options.dry_run
        holders = Holders(services.store, services.pipeline, services.action, dry_run=dry_run)
        wanted: dict[str, bool] = {}
        alerts: dict[str, dict[str, bool]] = {}
        causes: dict[str, Event] = {}
        for event, urns in zip(events, self._targets(writer, events), strict=True):
            verdict, alert = event.meta.get("verdict"), event.meta.get("alert")
            if alert and not verdict:
                urns = self._with_earlier_targets(event, urns, dry_run)
            for urn in urns:
                causes[urn] = event
                if verdict:
                    wanted[urn] = bool(verdict["firing"]) and verdict["state"] == "firing"
                elif alert:
                    alerts.setdefault(urn, {})[alert["id"]] = alert["state"] == "firing"
                else:
                    wanted[urn] = True
        held = holders.change(alerts)
        wanted = held | wanted
        while wanted:
            self._settle(writer, wanted, causes)
            # Meanwhile another worker may have found the labels in place, and added its alert.
            latest = {} if dry_run else holders.held(held)
            wanted = {urn: is_held for urn, is_held in latest.items() if is_held != held[urn]}
            held = latest

    def _targets(self, writer: CatalogWriter, events: list[Event]) -> Iterator[list[str]]:
        """For each event, the entities to label. A check that does not name its asset is looked up."""
        subjects = list(map(_subjects, events))
        checks = {
            urn: DEFINING_ASPECTS[entity_type(urn)]
            for event, urns in zip(events, subjects, strict=True)
            for urn in urns
            if entity_type(urn) in DEFINING_ASPECTS and not self._takes(event, urn)
        }
        reader = AspectReader(writer.datahub)
        reader.load_places(checks.items())
        for event, urns in zip(events, subjects, strict=True):
            if urns and urns[0] in checks:
                stored = reader.value(urns[0], checks[urns[0]])
                urns = [asset.urn for asset in assets_of(event.body, stored)]
            yield [urn for urn in urns if self._takes(event, urn)]

    def _takes(self, event: Event, urn: str) -> bool:
        if self._config.entity_types:
            return entity_type(urn) in self._config.entity_types
        return event.event_type == ENTITY_SCAN or "item" in event.meta or bool(edited_aspects(urn))

    def _with_earlier_targets(self, event: Event, urns: list[str], dry_run: bool) -> list[str]:
        """Add the entities that the alert labelled earlier: its resolving event may name another."""
        alert = event.meta["alert"]
        if "item" in event.meta or (alert["state"] == "firing" and urns == [alert["key"]]):
            return urns
        earlier = self._services.alert_handle(event) or []
        if alert["state"] != "firing":
            return list(dict.fromkeys([*urns, *earlier, *filter(_is_urn, [alert["key"]])]))
        if (new := [urn for urn in urns if urn not in earlier]) and not dry_run:
            self._services.keep_alert_handle(event, [*earlier, *new])
        return urns

    def _settle(self, writer: CatalogWriter, wanted: dict[str, bool], causes: dict[str, Event]) -> None:
        by_scan: dict[int | None, dict[str, bool]] = {}
        for urn, is_wanted in wanted.items():
            by_scan.setdefault(_capped_scan(causes[urn]), {})[urn] = is_wanted
        removals = {slot for urn in wanted for slot in removals_in(causes[urn])}
        for scan, part in by_scan.items():
            plan = partial(self._goals, part, removals)
            if scan is None or writer.options.dry_run:
                writer.settle(plan)
            elif not self._settle_within_cap(writer, plan, scan):
                self._report_cap([causes[urn] for urn in part])

    def _settle_within_cap(self, writer: CatalogWriter, plan: WritePlan, scan: int) -> bool:
        """False if the scan has changed as many entities as it may, and some are left."""
        services = self._services
        key = f"{slug(services.pipeline)}#label-changes#{services.action}", str(scan)
        count = read(services.store, key)
        changed: list[list[FactChange]] = []
        left = max(self._config.max_changes - count.value.get("changed", 0), 0)
        options = replace(writer.options, max_entities=left, report=changed.append)
        try:
            replace(writer, options=options).settle(plan)
        except CapReachedError:
            return False
        finally:
            if changed:
                update(
                    services.store,
                    key,
                    lambda value: {"changed": value.get("changed", 0) + len(changed)},
                    lifetime=_COUNT_KEPT,
                    known=count,
                )
        return True

    def _report_cap(self, events: list[Event]) -> None:
        reached = (
            f"The action {self._services.own_name or 'label'} has changed the labels of "
            f"{self._config.max_changes:,} entities in this scan, and more are left. "
            "If the policy is right, raise the action's max_changes"
        )
        # An alert's change is delivered only once, where a verdict comes again with each scan.
        if any("alert" in event.meta and "verdict" not in event.meta for event in events):
            raise PermanentError(f"{reached}, and redrive.")
        self._services.report_problem(events[0], f"{reached}. The next scan continues.")

    def _goals(
        self, wanted: dict[str, bool], removals: Collection[Slot], view: CatalogView
    ) -> Iterator[Goal]:
        view.removals.update(removals)
        view.load_records(wanted)
        ledger, now = view.ledger, self._services.now()
        attribution = {"time": int(now * 1000), "actor": SYSTEM_ACTOR, "source": ledger.source}
        labels = (
            label_facts(self._config, attribution, AspectReader(view.datahub)) if any(wanted.values()) else {}
        )
        given = {urn: given_aspects(view.record(urn), ledger.author.name) for urn in wanted}
        aspects = {urn: sorted({*given[urn], *(labels if wanted[urn] else ())}) for urn in wanted}
        view.load({urn: (*names, *existence_aspects(urn)) for urn, names in aspects.items() if names})
        gives_any = False
        for urn in filter(aspects.get, aspects):
            if not view.exists(urn):
                # Its labels went with it. Nobody removed them, so a new entity of this URN may have them.
                if given[urn]:
                    ledger.forget(urn, now)
            elif not (wanted[urn] and view.is_hidden(urn)):
                gives_any |= wanted[urn]
                for aspect in aspects[urn]:
                    facts = labels.get(aspect, {}) if wanted[urn] else {}
                    if aspect == "domains" and _has_other_domain(view, urn, facts):
                        facts = {}
                    yield Goal(urn, aspect, facts, complete=True, replaces=False)
        for tag in self._config.tags if gives_any else ():
            yield Goal(tag, "tagKey", {("name",): tag.removeprefix("urn:li:tag:")})


def _is_urn(value: object) -> bool:
    return isinstance(value, str) and value.startswith("urn:li:") and value.count(":") > 2


def _subjects(event: Event) -> list[str]:
    """The `for_each` item, or else the assets that the event is about."""
    if "item" not in event.meta:
        if event.event_type == ENTITY_SCAN:
            return [event.body["entityUrn"]]
        return list(filter(_is_urn, (asset.urn for asset in assets_of(event.body))))
    item = event.meta["item"]
    urn = item.get("urn") if isinstance(item, dict) else item
    if not _is_urn(urn):
        raise PermanentError(
            "label labels each item of for_each, so an item should be a URN or have a `urn`."
        )
    return [str(urn)]


def _capped_scan(event: Event) -> int | None:
    """The scan whose cap applies. None if the entity left the scope, or a person resolved its alert."""
    left_scope = event.meta.get("verdict", {}).get("firing", False) is None
    is_final = left_scope or "reason" in event.meta.get("alert", {})
    return stamp_of(event.body).get("time") if event.event_type == ENTITY_SCAN and not is_final else None


def _has_other_domain(view: CatalogView, urn: str, facts: Facts) -> bool:
    """DataHub's UI shows one domain. One that only this action gives is about to be taken back."""
    lines, only_ours = view.lines(urn, "domains"), (view.ledger.author.name,)
    return any(
        path not in facts and (path not in lines or lines[path].writers != only_ours)
        for path in view.facts(urn, "domains")
    )
