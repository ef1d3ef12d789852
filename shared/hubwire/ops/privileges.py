"""Whether DataHub would take each kind of write that a file makes. For `hubwire doctor`."""

from hubwire.clients.datahub import DataHubClient, graphql_type
from hubwire.clients.datahub_errors import RefusedError
from hubwire.clients.search import Scope, search
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import HubwireError
from hubwire.pipeline.plan import Plan
from hubwire.plugins.binding import source_plugin
from hubwire.plugins.privileges import SUBJECTS, EntityWrite, transformer_writes

_PRIVILEGES = """query privileges($input: GetGrantedPrivilegesInput!) {
  getGrantedPrivileges(input: $input) { privileges }
}"""
_PLATFORM = "urn:li:dataPlatform:hive"
_DATASET = f"urn:li:dataset:({_PLATFORM},any,PROD)"
_FLOW = "urn:li:dataFlow:(airflow,any,PROD)"
_EXAMPLES = {
    "dataset": _DATASET,
    "schemaField": f"urn:li:schemaField:({_DATASET},any)",
    "dataFlow": _FLOW,
    "dataJob": f"urn:li:dataJob:({_FLOW},any)",
    **{kind: f"urn:li:{kind}:(looker,any)" for kind in ("chart", "dashboard")},
    **{kind: f"urn:li:{kind}:({_PLATFORM},any,PROD)" for kind in ("mlModel", "mlModelGroup")},
}
_SEARCHED = ("dataset", "container", "chart", "dashboard", "dataFlow", "dataJob")
"""A policy may be limited to a domain, so for these an entity that exists is the better example."""


def check_privileges(client: DataHubClient, subject: Plan | SyncFile) -> str:
    """Return a summary, or raise with everything that the account or the server's release lacks."""
    writes = _of_pipeline(subject) if isinstance(subject, Plan) else _of_sync(subject, client)
    actor, problems = client.actor(), []
    for write in dict.fromkeys(writes):
        try:
            client.require(write.entity_type, write.aspect)
        except RefusedError as error:
            problems.append(str(error))
            continue
        if "EDIT_ENTITY" not in _granted(client, actor, write):
            problems.append(f"The account lacks EDIT_ENTITY on {write.entity_type} entities.")
    if problems:
        raise HubwireError("\n".join(problems))
    kinds = ", ".join(dict.fromkeys(write.entity_type for write in writes))
    summary = f"The account may edit entities of these types: {kinds}."
    if "DELETE_ENTITY" not in _granted(client, actor, EntityWrite("dataset")):
        summary += " It lacks DELETE_ENTITY, which is needed only to remove an aspect that cannot be emptied."
    return summary


def _of_pipeline(plan: Plan) -> list[EntityWrite]:
    writes: list[EntityWrite] = []
    for action in (action for action in plan.action_plugins if action.spec.writes_datahub):
        declares = action.spec.model_with("datahub_writes")
        writes += action.settings(plan.file.reader).datahub_writes() if declares else [EntityWrite(SUBJECTS)]
    subjects = scan.types if (scan := plan.scan_settings) else ["dataset"]
    return [
        write._replace(entity_type=kind)
        for write in writes
        for kind in (subjects if write.entity_type == SUBJECTS else [write.entity_type])
    ]


def _of_sync(file: SyncFile, client: DataHubClient) -> list[EntityWrite]:
    """Every source is assumed to write datasets and containers, since DataHub's own sources do not say."""
    writes = [EntityWrite("dataset"), EntityWrite("container"), *transformer_writes(file.recipe.transformers)]
    if (source := source_plugin(file)) and source.spec.model_with("datahub_writes"):
        # The offline settings come first, so that the check works without the source's secrets.
        writes += (source.checked or source.settings(file.reader)).datahub_writes()
    return [
        write
        for write in writes
        if not (write.urn and write.unless_has and client.read({write.urn: [write.unless_has]}))
    ]


def _granted(client: DataHubClient, actor: str, write: EntityWrite) -> list[str]:
    """DataHub grants privileges for a resource, so one entity stands for its type."""
    kind = write.entity_type
    existing = search(client, Scope([kind]), 1).urns if kind in _SEARCHED else []
    urn = write.urn or next(iter(existing), _EXAMPLES.get(kind, f"urn:li:{kind}:any"))
    asked = {"actorUrn": actor, "resourceSpec": {"resourceType": graphql_type(kind), "resourceUrn": urn}}
    return list(client.answer(_PRIVILEGES, {"input": asked}, "getGrantedPrivileges", "privileges"))
