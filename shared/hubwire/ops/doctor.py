"""The checks of `hubwire doctor`. Each returns what it found, or raises with the cause."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any, cast

from hubwire.clients.aws import Aws
from hubwire.clients.datahub import DataHubClient
from hubwire.clients.groups import Group
from hubwire.clients.kafka import fetch_record
from hubwire.clients.mappings import NO_SOURCE
from hubwire.config.document import KeyPath, texts_in
from hubwire.config.file import ConfigFile
from hubwire.config.models import CLOUD_ROUTE, BrokerSettings
from hubwire.config.pipeline_file import CONNECTION, PipelineFile
from hubwire.config.sync_file import SyncFile
from hubwire.config.variables import VariableError, names_in
from hubwire.core.deadline import Clock
from hubwire.core.errors import DecodeError, HubwireError, TransientError, got_no_answer
from hubwire.core.names import consumer_group, suggest
from hubwire.core.record import Record, place_of, position_record
from hubwire.core.sync_run import NotReadyError
from hubwire.jobs.poll_state import describe_poll, last_poll
from hubwire.jobs.sync.checks import check_connections, trial
from hubwire.jobs.sync.sources import check_sync, datahub_client
from hubwire.ops.deployment import Deployment
from hubwire.ops.privileges import check_privileges
from hubwire.pipeline.plan import Plan, plan_pipeline
from hubwire.pipeline.source import ScheduledSource
from hubwire.plugins.services import PluginServices
from hubwire.sources.kafka.connection import KafkaConnection
from hubwire.stores.base import State, Stores

_ONLY_FOR_LOCAL_RUNS = {(*CONNECTION, key) for key in BrokerSettings.model_fields}


@dataclass(frozen=True)
class Finding:
    name: str
    check: str
    ok: bool
    message: str
    mend: str = ""
    """How to fix a failure. The name is a key of the `--json` output."""
    seen: bool = True
    """False if the check cannot be made for the stack from this machine. That is not a failure."""


@dataclass
class Diagnosis:
    """Runs every check that applies to one pipeline or sync file."""

    file: ConfigFile
    deployment: Deployment | None
    environment: Mapping[str, str]
    aws: Aws
    clock: Clock
    timeout: float
    local_state: Callable[[str], State]
    _findings: list[Finding] = field(default_factory=list)
    _newest: list[Record] = field(default_factory=list)

    def run(self) -> list[Finding]:
        file = self.file
        fix = "Set each as its message says; a secret also needs your AWS rights."
        self._check("variables", self._variables, fix)
        self._note_shell_variables()
        if isinstance(file, SyncFile):
            lenient = file.with_variables(allow_unset=True)
            if self._check("file", lambda: _valid(check_sync(lenient)), "Mend the file."):
                fix = "Check the source's address and credentials."
                self._check("source", lambda: self._source(file), fix)
                self._check_datahub(lambda: datahub_client(file), writer=file)
        elif isinstance(file, PipelineFile):
            plan = cache(lambda: plan_pipeline(file.with_variables(allow_unset=True)))
            if self._check("file", lambda: _valid(plan()), "Mend the file."):
                self._check_pipeline(plan()._replace(file=file))
        return self._findings

    def _check_pipeline(self, plan: Plan) -> None:
        if self.deployment:
            fix = "Deploy it, and check that you may read the stack's table and list its mappings."
            self._check("stack", lambda: self._mappings(plan), fix)
        fix = "Check connection.bootstrap and consumer_config, and that this machine can reach the brokers."
        if plan.routes and self._check("kafka", lambda: self._kafka(plan), fix):
            fix = "Check topic_routes, and that these credentials may describe and read the topics."
            self._check("topics", lambda: self._topics(plan), fix)
        uses_glue = self.deployment and self.deployment.parameters.get("UsesGlueSchemaRegistry") == "true"
        if uses_glue and not self._newest:
            self._unseen("registry", "Glue can be tried only on a record, and none could be read from here.")
        elif plan.routes:
            fix = "Check connection.schema_registry_url. DataHub's own is GMS/schema-registry/api/."
            self._check("registry", lambda: self._registry(plan), fix)
        if plan.file.outline.datahub is not None:
            writes = any(action.spec.writes_datahub for action in plan.action_plugins)
            client = PluginServices(plan.file).datahub_client
            if self._check_datahub(client, writer=plan if writes else None) and plan.source.needs.schedule:
                page = "policies" if plan.source.needs.scans else "events-api"
                fix = f"Do as its message says. docs/{page}.md lists what the source needs of DataHub."
                self._check("source", lambda: self._scheduled_source(plan), fix)

    def _scheduled_source(self, plan: Plan) -> str:
        target = self.deployment.targets.get(plan.file.name) if self.deployment else None
        state = target.stores.state if target else self.local_state(plan.file.name)
        return cast(ScheduledSource, plan.source).diagnose(plan, state)

    def _check_datahub(self, client: Callable[[], DataHubClient], *, writer: Plan | SyncFile | None) -> bool:
        """Return True if DataHub answers and accepts the token."""
        fix = "Check that `server` is the address of GMS, and not of the web pages."
        if not self._check("datahub", lambda: f"It is version {client().version()}.", fix):
            return False
        fix = "Make an access token for a service account in DataHub's settings, and set `token`."
        if not self._check("token", lambda: f"DataHub knows it as {client().actor()}.", fix):
            return False
        if writer:
            fix = (
                "In DataHub's policies, give that account Edit Entity on each type named (the Editor role "
                "covers only some types), or upgrade DataHub where a version is named."
            )
            self._check("privileges", lambda: check_privileges(client(), writer), fix)
        return True

    def _check(self, name: str, check: Callable[[], str], fix: str) -> bool:
        """Record the result of a check. Return True if it passed, so that dependent checks can run."""
        try:
            message = check()
        except HubwireError as error:
            message = self.file.variables.redactor(str(error))
            if reason := self._why_inconclusive(name, error):
                self._unseen(name, f"{message}\n{reason}")
            else:
                self._findings.append(Finding(self.file.name, name, False, message, fix))
            return False
        self._findings.append(Finding(self.file.name, name, True, message))
        return True

    def _why_inconclusive(self, check: str, error: HubwireError) -> str | None:
        if self.deployment and check == "kafka":
            return "Lambda reads Kafka with its own role and network. The mappings show whether it can."
        if self.deployment and self.deployment.in_vpc(self.file) and got_no_answer(error):
            return (
                "The function is in a VPC, and may reach what this machine cannot. Run this there to be sure."
            )
        return None

    def _unseen(self, check: str, message: str) -> None:
        self._findings.append(Finding(self.file.name, check, True, message, seen=False))

    def _mappings(self, plan: Plan) -> str:
        """Add a finding for each event source mapping."""
        assert self.deployment is not None
        name = plan.file.name
        if not (target := self.deployment.targets.get(name)) or not target.function:
            raise HubwireError("The stack has no such pipeline.")
        marks = target.control.read()
        if marks.stopped:
            message = f"The pipeline was {marks.why_halted}"
            self._findings.append(Finding(name, "mapping", False, message, "See `hubwire resume --help`."))
        elif marks.paused_at or not target.enabled:
            state = "paused" if marks.paused_at else "deployed with `enabled: false`"
            self._unseen("mapping", f"The pipeline is {state}, so its mappings are off.")
        else:
            mappings = target.function.mappings()
            fix = "Wait if it is being created or changed. Otherwise see Impaired in docs/reliability.md."
            for mapping in mappings:
                ok = mapping.is_healthy
                self._findings.append(Finding(name, "mapping", ok, mapping.describe(), "" if ok else fix))
            if plan.source.needs.schedule:
                self._check("poll", lambda: self._last_poll(target.stores), "Read the function's log.")
            elif not any(mapping.brings_events for mapping in mappings):
                raise HubwireError(NO_SOURCE)
        return f"Its function is {target.function.name}."

    def _last_poll(self, stores: Stores) -> str:
        if (poll := last_poll(stores, self.file.name)) is None:
            raise HubwireError("No poll has ended yet. The first does within two minutes of a deployment.")
        message = f"The source was {describe_poll(poll)}"
        if poll.result == "failed":
            raise HubwireError(message)
        return message

    def _settings_with_variables(self) -> list[tuple[KeyPath, str]]:
        ignored = _ONLY_FOR_LOCAL_RUNS if self.deployment and isinstance(self.file, PipelineFile) else ()
        texts = texts_in(self.file.document.data)
        return [(at, text) for at, text in texts if "${" in text and at[: len(CONNECTION) + 1] not in ignored]

    def _note_shell_variables(self) -> None:
        names = {name for _, text in self._settings_with_variables() for name in names_in(text)}
        names &= set(self.file.variables.environment)
        if self.deployment and (from_shell := sorted(names - set(self.deployment.variables))):
            message = "came from this shell, which the function cannot read. Unset to check the stack's own."
            self._unseen("variables", f"{', '.join(from_shell)} {message}")

    def _variables(self) -> str:
        file, faults, used = self.file, [], self._settings_with_variables()
        for at, text in used:
            try:
                file.variables.expand(text)
            except (VariableError, HubwireError) as error:
                faults.append(str(file.document.problem(at, str(error))))
        if faults:
            raise HubwireError("\n".join(faults))
        return f"All {len(used)} settings with variables or secrets have a value."

    def _source(self, file: SyncFile) -> str:
        attempt = trial(file.schedule.limits, self.clock, retries=0)
        check = check_connections(file, attempt, ["source"])["source"]
        if not (check.ok or isinstance(check.error, NotReadyError)):
            raise TransientError(check.message, no_answer=got_no_answer(check.error))
        return check.message

    def _consumer_settings(self, file: PipelineFile) -> dict[str, Any]:
        if not self.deployment:
            return KafkaConnection(file, self.environment).consumer_settings()
        return self.deployment.consumer_settings(file) | {"group.id": _local_group(file)}

    def _group(self, file: PipelineFile) -> closing[Group]:
        return closing(Group(self._consumer_settings(file), _local_group(file), self.timeout))

    def _kafka(self, plan: Plan) -> str:
        with self._group(plan.file) as group:
            return f"The brokers answer, and list {len(group.topics())} topics."

    def _topics(self, plan: Plan) -> str:
        with self._group(plan.file) as group:
            known = group.topics()
            if missing := [name for name in plan.routes.values() if name not in known]:
                lines = (f"There is no topic {name}. {suggest(name, known)}" for name in missing)
                raise HubwireError("\n".join(lines))
            for topic in plan.routes.values():
                for partition in known[topic]:
                    oldest, end = group.bounds(partition)
                    if end > oldest:
                        position = position_record(*partition, end - 1)
                        self._newest.append(fetch_record(self._consumer_settings(plan.file), position))
                        break
        return ", ".join(f"{name} has {len(known[name])} partitions" for name in plan.routes.values()) + "."

    def _registry(self, plan: Plan) -> str:
        decoder = KafkaConnection(plan.file, self.environment).decoder(self.aws)
        for record in filter(lambda record: record.get("value"), self._newest):
            try:
                decoder.decode(record, plan.event_types)
            except DecodeError as error:
                message = f"The newest record, {place_of(record)}, cannot be read. {error}"
                raise HubwireError(message) from None
        if self._newest or list(plan.routes) == [CLOUD_ROUTE]:
            return "Each topic's newest record can be read."
        try:
            decoder.schemas.likeliest(1)
        except DecodeError:
            return "It answers, but has no schema 1, and there is no record to try it on."
        return "It answers."


def _valid(_: object) -> str:
    return "It is valid."


def _local_group(file: PipelineFile) -> str:
    return consumer_group(None, file.name, environment=file.variables.environment_name)
