"""What a policy makes of one entity: its verdict now, and the alert that the scans have stored."""

from typing import Any

from hubwire.clients.search import search
from hubwire.config.pipeline_file import SOURCE
from hubwire.config.search_source import SearchSource
from hubwire.core.aspects import entity_type
from hubwire.core.errors import HubwireError
from hubwire.core.period import whole_second
from hubwire.core.scan import scan_record
from hubwire.ops.status import OperatedPipeline
from hubwire.ops.why.evidence import Evidence
from hubwire.ops.why.reevaluation import Reevaluator, Stop
from hubwire.ops.why.tracing import item_name, outcome_of_letter
from hubwire.pipeline.alerts.machine import PENDING
from hubwire.pipeline.plan import Plan
from hubwire.plugins.services import PluginServices
from hubwire.sources.search.scope import scope_of
from hubwire.sources.search.state import ScanStore


def policy_on(urn: str, target: OperatedPipeline, plan: Plan) -> dict[str, Any]:
    evidence = Evidence(target, plan, [], urn)
    verdict, reason, key = _verdict(urn, target, plan)
    last = ScanStore(target.stores.state, target.name).read().last
    letters = [
        letter for letter in evidence.letters if letter.is_of_entity or _key_of(letter.stored.meta) == key
    ]
    return {
        "pipeline": target.name,
        "verdict": verdict,
        "reason": reason,
        "alert": _alert(evidence, plan, key, target.clock.now()),
        "last_scan": whole_second(last.started_at) if last else None,
        "scan_problem": last.problem if last else None,
        "halted": evidence.marks.why_halted,
        "failures": [vars(outcome_of_letter(plan, letter)) for letter in letters],
        "file_changed": evidence.file_changed(last.started_at) if last else None,
    }


def _verdict(urn: str, target: OperatedPipeline, plan: Plan) -> tuple[str, str, str]:
    """With its reason, and the alert's key. A scan stores no verdict, so the entity is judged again."""
    try:
        if reason := _why_out_of_scope(urn, plan):
            return "out_of_scope", reason, urn
    except HubwireError as error:
        return "unknown", f"DataHub cannot be asked from here: {error}", urn
    reevaluator = Reevaluator(plan, target.stores.state, target.clock)
    item = reevaluator.prepare(scan_record(urn, target.clock.now()))
    if isinstance(item, Stop):
        return item.outcome, item.reason, urn
    if not plan.alert:
        return "in_scope", "The pipeline has no `alert:`, so each scan gives the entity to its actions.", urn
    judged = reevaluator.judge(item)
    if isinstance(judged, Stop):
        return "unknown" if judged.outcome == "unknown" else "undecided", judged.reason, urn
    key, verdict = judged
    reason = f"`firing: {plan.alert.firing}` is {str(verdict.firing).lower()}."
    return "failing" if verdict.firing else "passing", reason, key


def _why_out_of_scope(urn: str, plan: Plan) -> str | None:
    scope = scope_of(plan.file.reader.read(SOURCE, SearchSource))
    if entity_type(urn) not in scope.types:
        return f"It covers only these types: {', '.join(scope.types)}."
    narrowed = scope._replace(filters={**scope.filters, "urn": [urn]})
    if urn in search(PluginServices(plan.file).datahub_client(), narrowed, 1).urns:
        return None
    return "DataHub's search does not find the entity within the scope in source.config."


def _alert(evidence: Evidence, plan: Plan, key: str, now: float) -> dict[str, Any] | None:
    if not (alert := evidence.alerts.get(key).alert).id:
        return None
    labels = {action.name: action.label for action in plan.actions}
    return {
        "key": key,
        "state": alert.state,
        "since": whole_second(alert.since),
        "due": whole_second(alert.due) if alert.due and alert.state == PENDING else None,
        "silenced_until": whole_second(alert.silenced_until) if alert.silenced_until > now else None,
        "told": [
            {"action": labels.get(value["action"], value["action"]), "item": item_name(value["item"])}
            for value in evidence.recipients(key)
            if alert.id in value["open"] and value["told"] >= value["open"][alert.id]["change"]
        ],
    }


def _key_of(meta: dict[str, Any]) -> str | None:
    key: str | None = (meta.get("alert") or meta.get("verdict") or {}).get("key")
    return key
