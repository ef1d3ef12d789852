"""The checks of `hubwire doctor`. Each gives what it found, or raises with the cause."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.kafka import fetch_record
from hubwire.config.document import texts_in
from hubwire.config.file import ConfigFile
from hubwire.config.models import CLOUD_ROUTE
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.sync_file import SyncFile
from hubwire.config.variables import VariableError
from hubwire.decode.cloudevents import from_kafka
from hubwire.handlers.wiring import Wiring
from hubwire.model.errors import DecodeError, HubwireError
from hubwire.model.names import consumer_group, suggest
from hubwire.model.record import Record, place_of, position_record
from hubwire.pipeline.plan import Plan, plan_pipeline
from hubwire.plugins.services import PipelineServices
from hubwire.sync.checks import check_connections, trial
from hubwire.sync.sources import check_sync, datahub_client

_PRIVILEGES = """query privileges($input: GetGrantedPrivilegesInput!) {
  getGrantedPrivileges(input: $input) { privileges }
}"""


@dataclass(frozen=True)
class Finding:
    name: str
    check: str
    ok: bool
    message: str
    mend: str = ""


class Diagnosis:
    def __init__(self, wiring: Wiring, file: ConfigFile, timeout: float) -> None:
        self._wiring = wiring
        self._file = file
        self._timeout = timeout
        self._findings: list[Finding] = []
        self._newest: list[Record] = []

    def run(self) -> list[Finding]:
        file = self._file
        self._check(
            "variables", self._variables, "Set each as its message says; a secret also needs your AWS rights."
        )
        lenient = replace(file, variables=replace(file.variables, allow_unset=True))
        if isinstance(file, SyncFile) and isinstance(lenient, SyncFile):
            if self._check("file", lambda: _valid(check_sync(lenient)), "Mend the file."):
                self._check(
                    "source", lambda: self._source(file), "Check the source's address and credentials."
                )
                self._check_datahub(lambda: datahub_client(file), writes=True)
        elif isinstance(file, PipelineFile) and isinstance(lenient, PipelineFile):
            plan = cache(lambda: plan_pipeline(lenient))
            if self._check("file", lambda: _valid(plan()), "Mend the file."):
                self._check_pipeline(replace(plan(), file=file))
        return self._findings

    def _check_pipeline(self, plan: Plan) -> None:
        if plan.routes and self._check(
            "kafka",
            lambda: self._kafka(plan),
            "Check connection.bootstrap and consumer_config, and that this machine can reach the brokers.",
        ):
            mend = "Check topic_routes, and that these credentials may describe and read the topics."
            self._check("topics", lambda: self._topics(plan), mend)
        if plan.routes:
            mend = "Check connection.schema_registry_url. DataHub's own is GMS/schema-registry/api/."
            self._check("registry", lambda: self._registry(plan), mend)
        if plan.file.outline.datahub is not None:
            writes = bool(plan.action and getattr(plan.action.cls, "writes_datahub", False))
            self._check_datahub(PipelineServices(plan.file).datahub_client, writes=writes)

    def _check_datahub(self, client: Callable[[], DataHubClient], *, writes: bool) -> None:
        mend = "Check that `server` is the address of GMS, and not of the web pages."
        if not self._check("datahub", lambda: f"It is version {client().version()}.", mend):
            return
        mend = "Make an access token for a service account in DataHub's settings, and set `token`."
        if self._check("token", lambda: f"DataHub knows it as {client().actor()}.", mend) and writes:
            mend = "In DataHub's policies, give that account the Edit Entity privilege, or the Editor role."
            self._check("privileges", lambda: _privileges(client()), mend)

    def _check(self, name: str, check: Callable[[], str], mend: str) -> bool:
        try:
            finding = Finding(self._file.name, name, True, check())
        except HubwireError as error:
            finding = Finding(self._file.name, name, False, self._file.variables.redactor(str(error)), mend)
        self._findings.append(finding)
        return finding.ok

    def _variables(self) -> str:
        file, faults = self._file, []
        used = [(at, text) for at, text in texts_in(file.document.data) if "${" in text]
        for at, text in used:
            try:
                file.variables.expand(text)
            except (VariableError, HubwireError) as error:
                faults.append(str(file.document.problem(at, str(error))))
        if faults:
            raise HubwireError("\n".join(faults))
        return f"All {len(used)} settings with variables or secrets have a value."

    def _source(self, file: SyncFile) -> str:
        attempt = trial(file.schedule.limits, self._wiring.clock, retries=0)
        check = check_connections(file, attempt, ["source"])["source"]
        if not (check.ok or check.asleep):
            raise HubwireError(check.message)
        return check.message

    def _kafka(self, plan: Plan) -> str:
        with closing(
            self._wiring.group(plan.file, consumer_group(None, plan.file.name), self._timeout)
        ) as group:
            return f"The brokers answer, and list {len(group.topics())} topics."

    def _topics(self, plan: Plan) -> str:
        with closing(
            self._wiring.group(plan.file, consumer_group(None, plan.file.name), self._timeout)
        ) as group:
            known = group.topics()
            if missing := [name for name in plan.routes.values() if name not in known]:
                raise HubwireError(
                    "\n".join(f"There is no topic {one}. {suggest(one, known)}" for one in missing)
                )
            for topic in plan.routes.values():
                bounds = ((partition, *group.bounds(partition)) for partition in known[topic])
                for partition, _, end in islice((one for one in bounds if one[2] > one[1]), 1):
                    position = position_record(*partition, end - 1)
                    self._newest.append(fetch_record(self._wiring.consumer_settings(plan.file), position))
        return ", ".join(f"{name} has {len(known[name])} partitions" for name in plan.routes.values()) + "."

    def _registry(self, plan: Plan) -> str:
        decoder = self._wiring.decoder(plan.file)
        for record in filter(lambda one: one.get("value"), self._newest):
            try:
                if record["topic"] == plan.routes.get(CLOUD_ROUTE):
                    from_kafka(record)
                else:
                    decoder.decode(record["value"], plan.event_types)
            except DecodeError as error:
                raise HubwireError(
                    f"The newest record, {place_of(record)}, cannot be read. {error}"
                ) from None
        if self._newest or list(plan.routes) == [CLOUD_ROUTE]:
            return "Each topic's newest record can be read."
        try:
            decoder.schemas.likeliest(1)
        except DecodeError:
            return "It answers, but has no schema 1, and there is no record to try it on."
        return "It answers."


def _valid(_: object) -> str:
    return "It is valid."


def _privileges(client: DataHubClient) -> str:
    """DataHub grants these for a resource, so one dataset stands for all."""
    (urn,) = client.scroll(["dataset"], 1, None)[0] or ["urn:li:dataset:(urn:li:dataPlatform:hive,any,PROD)"]
    asked = {"actorUrn": client.actor(), "resourceSpec": {"resourceType": "DATASET", "resourceUrn": urn}}
    granted = client.answer(_PRIVILEGES, {"input": asked}, "getGrantedPrivileges", "privileges")
    if "EDIT_ENTITY" not in granted:
        raise HubwireError(f"The account lacks EDIT_ENTITY on {urn}.")
    return f"The account may edit {urn}."
