"""The Services that every plugin is given, built-in or not, in a pipeline or a sync."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hubwire.clients.aws import Aws, AwsDestination
from hubwire.config.environments import local_folder
from hubwire.config.models import SOLE_ACTION
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.aspects import PIPELINE_RUN
from hubwire.core.deadline import current_clock, pause
from hubwire.core.event import Event
from hubwire.core.names import slug
from hubwire.core.sync_run import SyncRun
from hubwire.plugins.contract import DataHub, PluginState
from hubwire.plugins.state import StoredState
from hubwire.stores.base import State

if TYPE_CHECKING:
    from hubwire.clients.datahub import DataHubClient
    from hubwire.clients.ecs import Ecs
    from hubwire.clients.http import HttpClient
    from hubwire.clients.local_tasks import LocalTasks
    from hubwire.config.datahub import DataHubSettings
    from hubwire.config.sync_file import SyncFile


class PluginServices:
    def __init__(
        self,
        file: "PipelineFile | SyncFile",
        store: State | None = None,
        *,
        dry_run: bool = False,
        http: "HttpClient | None" = None,
        run: SyncRun | None = None,
    ) -> None:
        """`http` replaces the usual client, for DataHub too. A saved sync's refuses private addresses."""
        self._file = file
        self._store = store
        self._http = http
        self._run = run
        self.dry_run = dry_run
        self.redactor = file.variables.redactor
        self.locate = file.locate
        self.is_replay = False
        self.show_preview: Callable[[str], None] = lambda text: print(f"{text}\n", end="", flush=True)
        """Takes what a dry run would send. One write keeps the lines of two threads apart."""
        self.action = SOLE_ACTION
        """The name of the action that was given these services."""
        self.shared: dict[str, Any] = {}
        """Lets the plugins of one pipeline share objects."""
        self._checked_server = ""
        self._old_journals: list[str] | None = None
        self._datahub: tuple[DataHubSettings, DataHubClient] | None = None
        self.acknowledged: set[str] = set()
        self.alert_handles: Any = None
        """Set by a pipeline that has `alert:`."""
        self.policy_digests: Any = None
        """Set by a policy: where a message action keeps the lines of its digests until the scan ends."""
        self.report_problem: Callable[[Event, str], None] = lambda _event, _problem: None
        """In a policy, makes the event's scan count as failed, for this reason. The scan goes on."""
        self.prefilters: list[Any] = []
        """The pipeline's built-in filters, for an action that edits the catalog."""
        self.explain: Callable[[Event, str], None] = lambda _event, _step: None
        """Adds a step to the event's trace, in `hubwire test` and `hubwire run --explain`."""

    def for_action(self, name: str) -> Self:
        """Services for one action. It shares `shared` with the other plugins, and acknowledges alone."""
        services = copy.copy(self)
        services.action, services.acknowledged = name, set()
        return services

    @property
    def pipeline(self) -> str:
        return self._file.name

    @cached_property
    def http(self) -> "HttpClient":
        from hubwire.clients.http import HttpClient

        return self._http or HttpClient()

    @property
    def datahub(self) -> DataHub:
        return _CurrentDataHub(self)

    @cached_property
    def state(self) -> PluginState:
        # Each function's role allows only the keys that begin so.
        prefix = "" if isinstance(self._file, PipelineFile) else "sync:"
        return StoredState(self._store, f"{prefix}{slug(self.pipeline)}#plugin", dry_run=self.dry_run)

    @property
    def run(self) -> SyncRun:
        if self._run is None:
            raise TypeError("Only a sync's source has services.run.")
        return self._run

    def aws(self, region: str | None = None, endpoint_url: str | None = None) -> AwsDestination:
        return AwsDestination(region, endpoint_url)

    def acknowledge(self, event: Event) -> None:
        self.acknowledged.add(event.id)

    def alert_handle(self, event: Event) -> Any:
        return self.alert_handles.get(self.action, event) if self.alert_handles else None

    def keep_alert_handle(self, event: Event, value: Any) -> None:
        if self.alert_handles:
            self.alert_handles.keep(self.action, event, value)

    # The rest is not part of the public Services protocol, and may change in any release.

    sleep = staticmethod(pause)

    def now(self) -> float:
        return current_clock().now()

    @property
    def own_name(self) -> str | None:
        """The action's name where it is part of keys and ids: for an entry of `actions:`."""
        return None if self.action == SOLE_ACTION else self.action

    @property
    def run_id(self) -> str:
        """Marks the action's writes, and the events that they cause."""
        return PIPELINE_RUN + "/".join(filter(None, [slug(self.pipeline), self.own_name]))

    @property
    def folders(self) -> list[Path]:
        return self._file.folders

    @property
    def store(self) -> State:
        assert self._store is not None
        return self._store

    @property
    def old_journals(self) -> list[str]:
        """The pipelines whose journals of an earlier release every writer reads."""
        from hubwire.catalog import old_journal

        # Before Python 3.12, cached_property would hold one lock for all instances while the store answers.
        if self._old_journals is None:
            self._old_journals = old_journal.find(self.store, self._file, dry_run=self.dry_run)
        return self._old_journals

    def tasks(self, module: str, environment: Mapping[str, str]) -> "Ecs | LocalTasks":
        """What runs an action's tasks. The arguments are for local processes: ECS has its task definition."""
        from hubwire.clients.ecs import Ecs
        from hubwire.clients.local_tasks import LocalTasks

        values = self._file.variables.environment
        if ecs := Ecs.from_environment(Aws(), values):
            return ecs
        if self._file.variables.deployed:
            message = "starts tasks, and the stack has no cluster. Run `hubwire stack`, and deploy again."
            raise self._file.document.error((), message)
        return LocalTasks(local_folder(values) / "tasks", module, environment)

    @property
    def has_datahub(self) -> bool:
        return not isinstance(self._file, PipelineFile) or self._file.outline.datahub is not None

    def guarded_datahub(self) -> "DataHubClient":
        """For writing. Raises for a server that would ignore the conditions on our writes."""
        client = self.datahub_client()
        if self._checked_server != client.server:
            client.version()
            self._checked_server = client.server
        return client

    def datahub_settings(self) -> "DataHubSettings":
        """As they are now: a token may have been rotated."""
        if not self.has_datahub:
            raise self._file.document.error(("datahub",), "is missing, and a plugin calls DataHub.")
        if isinstance(self._file, PipelineFile):
            from hubwire.config.datahub import DataHubSettings

            return self._file.reader.read(("datahub",), DataHubSettings)
        from hubwire.config.sync_file import RestSink

        return self._file.reader.read(self._file.destination, RestSink)

    def datahub_client(self) -> "DataHubClient":
        from hubwire.clients.datahub import DataHubClient

        settings = self.datahub_settings()
        if self._datahub is None or self._datahub[0] != settings:
            client = DataHubClient(settings, self.locate, http=self._http, redactor=self.redactor)
            self._datahub = settings, client
        return self._datahub[1]


class _CurrentDataHub:
    """A handle that a constructor can keep: it fetches no secret until it is called."""

    def __init__(self, services: PluginServices) -> None:
        self._services = services

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return self._services.datahub_client().graphql(query, variables)
