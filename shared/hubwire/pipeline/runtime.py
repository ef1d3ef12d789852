"""What a process keeps of its pipeline from one batch to the next."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hubwire.config.models import Options
from hubwire.core.changes import stamp_of
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.event import Event
from hubwire.core.failed_record import FailedRecord
from hubwire.core.parallel import Watchdog, run_on_workers
from hubwire.core.record import Record
from hubwire.decode.decoder import Decoder
from hubwire.pipeline.action_runtime import ActionRuntime
from hubwire.pipeline.control import Control
from hubwire.pipeline.delivery import Destination, Policy
from hubwire.pipeline.item import PROCESS_DIED, BatchItem
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.progress import Progress
from hubwire.pipeline.receipts import Receipts
from hubwire.pipeline.screening import Screener
from hubwire.pipeline.versions import VersionLog
from hubwire.plugins.services import PluginServices
from hubwire.stores.base import Key, State, StateItem, Stores

if TYPE_CHECKING:
    from hubwire.pipeline.alerts.gate import AlertGate
    from hubwire.pipeline.alerts.scan_log import ScanLog
    from hubwire.pipeline.explain import Explainer
    from hubwire.pipeline.parked_causes import ParkedCauses
    from hubwire.stores.failures import FailureStore

log = logging.getLogger("hubwire")

_CLOSES_WITHIN = 120


class Runtime:
    def __init__(
        self,
        plan: Plan,
        stores: Stores,
        decoder: Decoder,
        clock: Clock,
        fetch_record: Callable[[Record], Record],
        *,
        consumer_state: State | None = None,
        plugin_state: State | None = None,
        dry_run: bool = False,
        explainer: "Explainer | None" = None,
        scratch: Path | None = None,
    ) -> None:
        """`consumer_state` holds progress and marks for a reader that is not the deployed function.

        `plugin_state` lets a dry run, whose stores are empty, read the real journal. `scratch` is a folder
        that outlives a crash of the process.
        """
        self._plugin_state = plugin_state or stores.state
        self.plan = plan
        self.name = plan.file.name
        self.stores = stores
        self.decoder = decoder
        self.clock = clock
        self.fetch_record = fetch_record
        self.consumer_state = consumer_state or stores.state
        self.redactor = plan.file.variables.redactor
        self.explainer = explainer
        self.scratch = scratch
        self.screener = explainer.screener(plan, decoder) if explainer else Screener(plan, decoder)
        self.control = Control(self.consumer_state, self.name)
        self.versions = VersionLog(self.consumer_state, plan.file, clock)
        self.receipts = Receipts(stores.state, self.name)
        self._left_counts: dict[Key, StateItem] = {}
        self.watchdog = Watchdog()
        options = plan.file.reader.read(("options",), Options)
        self.policy = Policy(
            transient_retries=options.retry_count,
            other_retries=options.retry_count or 0,
            concurrency=1 if dry_run else options.concurrency,
            may_park=options.failure_mode == "CONTINUE",
            redactor=self.redactor,
        )
        self.rate_limit = None if dry_run else options.rate_limit
        self.dry_run = dry_run
        self.fans_out = plan.fans_out
        self.alerts: AlertGate | None = None
        if plan.alert:
            from hubwire.pipeline.alerts import gate

            self.alerts = gate.AlertGate(self)
        self.actions = {
            action.name: ActionRuntime(self, action, prepares=not self.fans_out) for action in plan.actions
        }
        self._preparation = ActionRuntime(self, None, prepares=True)
        self._services: dict[str, PluginServices] = {}

    @cached_property
    def failure_store(self) -> "FailureStore":
        from hubwire.stores.failures import FailureStore

        return FailureStore(self.name, self.stores)

    @cached_property
    def parked_causes(self) -> "ParkedCauses":
        from hubwire.pipeline.parked_causes import ParkedCauses

        return ParkedCauses(self.stores.state, self.name, self.clock)

    def progress(self, records: list[Record], items: list[BatchItem], *, mapped: bool) -> Progress:
        in_turn, left_counts = not self.policy.may_park, self._left_counts if mapped else None
        return Progress(self.consumer_state, self.name, records, items, in_turn, left_counts)

    def open_preparation(self, policy: Policy) -> Destination:
        """The filters and transformers of a pipeline that fans out. Open them before its actions."""
        return self._preparation.open(policy, self._new_services)

    def open_action(self, name: str, policy: Policy) -> Destination:
        services = (lambda: self._services[name]) if self.fans_out else self._new_services
        return self.actions[name].open(policy, services)

    def _new_services(self) -> PluginServices:
        # An action may rely on what the transformers share with it, so it is built again after them.
        self._close_actions()
        plan = self.plan
        services = PluginServices(plan.file, self._plugin_state, dry_run=self.dry_run)
        if self.explainer:
            services.explain = self.explainer.note
        if any(plugin.spec.backfills for plugin in plan.action_plugins):
            services.prefilters = [ref.open(plan.file, services) for ref in plan.prefilters]
        if self.alerts:
            self.alerts.equip(services)
        elif plan.source.needs.scans:
            services.report_problem = self._report_problem
        self._services = {
            action.name: services.for_action(action.name) if action.named else services
            for action in plan.actions
        }
        return services

    def scan_problem(self, started_at: float) -> str | None:
        """What the operator has to know of a scan, such as a cap that it reached."""
        scan = self._scan_log().read()
        is_this_scan = scan.time == round(started_at * 1000) / 1000
        return " ".join(scan.problems) if scan.problems and is_this_scan else None

    def _report_problem(self, event: Event, problem: str) -> None:
        """For a scan without `alert:`, which has no gate to do this."""
        scans, time = self._scan_log(), stamp_of(event.body)["time"] / 1000
        scans.begin(time)
        scans.report(time, problem)

    def _scan_log(self) -> "ScanLog":
        from hubwire.pipeline.alerts.scan_log import ScanLog

        return ScanLog(self.stores.state, self.name)

    def close(self) -> None:
        """For the command line. Lambda gives no notice before it ends a process."""
        if any(action.is_open for action in self.actions.values()):
            self.watchdog.run(self._close_actions, Deadline(_CLOSES_WITHIN, self.clock))

    def _close_actions(self) -> None:
        jobs = [(action.worker, action.close) for action in self.actions.values() if action.is_open]
        run_on_workers(jobs, lambda: None)

    def failed_record(self, item: BatchItem) -> FailedRecord:
        assert item.failure is not None
        schema = None if item.failure is PROCESS_DIED else self._writer_schema(item.record)
        source, finished = item.parent or item, item.finished
        if self.fans_out and not (item.action or finished):
            # This tells a letter for every action from one that a plain `action:` left.
            finished = frozenset()
        return FailedRecord(
            self.name,
            item.id,
            item.failure,
            self.clock.now(),
            item.record,
            schema,
            self.decoder.keep_fields,
            asset=source.event.key if source.event else None,
            action=item.action,
            meta=item.meta or {},
            finished=None if finished is None else tuple(sorted(finished)),
        )

    def _writer_schema(self, record: Record) -> str | None:
        try:
            return self.decoder.writer_schema(record)
        except Exception as error:  # noqa: BLE001 - whatever made the record fail must not keep it from being stored
            log.warning("A letter is stored without its schema: %s", type(error).__name__)
            return None
