"""The `executor` action."""

from functools import cached_property
from pathlib import Path

from hubwire.config.document import KeyPath
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.reader import SettingsReader
from hubwire.core.errors import PermanentError, Problem
from hubwire.core.event import CHANGE_LOG, Event
from hubwire.integrations.executor.requests import ENTITY_TYPE, INPUT, SIGNAL
from hubwire.integrations.executor.scheduler import Scheduler
from hubwire.integrations.executor.settings import TLS_FILES, DeploySettings, ExecutorSettings, TaskSettings
from hubwire.plugins.services import PluginServices

_SDK_TASKS = ("datahub.executor.", "acryl.executor.")


class ExecutorAction:
    """Run each ingestion and connection test that DataHub's UI asks for, in a task of its own."""

    DeployConfig = DeploySettings
    Config = ExecutorSettings
    needs_datahub = True
    default_event_types = (CHANGE_LOG,)
    unused_routes = ("mcl_timeseries", "pe")
    # Requests start in the order in which they were made.
    concurrency = 1

    @staticmethod
    def check_file(file: PipelineFile, reader: SettingsReader, at: KeyPath) -> list[Problem]:
        document, block = file.document, at[:-1]
        first = next(
            other
            for other in file.action_blocks
            if file.deploy_reader.value((*other, "type")) == file.deploy_reader.value((*block, "type"))
        )
        if first != block:
            message = "a pipeline has one executor. Give this one a file of its own."
            raise document.error((*block, "type"), message)
        settings = reader.check(at, ExecutorSettings)
        if settings is None or "packages" in settings.model_fields_set:
            return []
        message = "is not part of acryl-datahub, so its requests will fail. List both packages in `packages`."
        return [
            document.problem((*at, "task_configs", index, "type"), message)
            for index, task in enumerate(settings.task_configs)
            if not task.type.startswith(_SDK_TASKS)
        ]

    def __init__(self, config: ExecutorSettings, services: PluginServices) -> None:
        self._config = config
        self._services = services

    def wants(self, event: Event) -> bool:
        return self.why_not(event) is None

    def why_not(self, event: Event) -> str | None:
        body = event.body
        change = event.event_type, body.get("entityType"), body.get("changeType")
        if change != (CHANGE_LOG, ENTITY_TYPE, "UPSERT") or body.get("aspectName") not in (INPUT, SIGNAL):
            return "takes only execution requests and their cancel signals"
        aspect = event.aspect
        if not isinstance(aspect, dict) or not body.get("entityUrn"):
            raise PermanentError(f"The change log of {body['aspectName']} lacks its entityUrn or its aspect.")
        if (executor_id := aspect.get("executorId", "default")) != self._config.executor_id:
            return f"is the executor {self._config.executor_id}, and this is for {executor_id}"
        if body["aspectName"] == SIGNAL and aspect.get("signal") != "KILL":
            return "knows no signal but KILL"
        return None

    def preview(self, event: Event) -> str:
        # The recipe is left out, since it may hold passwords.
        verb = "Cancel" if event.body["aspectName"] == SIGNAL else f"Start {event.aspect.get('task')} for"
        return f"{verb} {event.body['entityUrn']}"

    def act(self, event: Event) -> None:
        urn = event.body["entityUrn"]
        if event.body["aspectName"] == SIGNAL:
            self._scheduler.cancel(urn)
        else:
            self._scheduler.submit(urn, is_test=event.aspect.get("task") == "TEST_CONNECTION")

    def sweep(self) -> int:
        return self._scheduler.sweep()

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self._config, self._services, self._task_settings)

    def _task_settings(self) -> str:
        datahub = self._services.datahub_settings()
        paths = {key: path for key in TLS_FILES if (path := self._services.locate(getattr(datahub, key)))}
        try:
            files = {key: Path(path).read_text() for key, path in paths.items()}
        except (OSError, UnicodeError) as error:
            raise PermanentError(f"A certificate of the `datahub:` block cannot be read: {error}") from None
        shared = self._config.model_dump(include=set(TaskSettings.model_fields))
        settings = TaskSettings(**shared, datahub=datahub, files=files)
        return settings.model_dump_json(exclude_none=True)
