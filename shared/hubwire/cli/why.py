"""hubwire why."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Annotated, Any, cast

import typer

from hubwire.cli.period import PeriodReader, Since, Until, Worker, asking, period_of
from hubwire.cli.session import parse_argument
from hubwire.cli.targets import CommonOptions
from hubwire.cli.why_report import format_report
from hubwire.config.pipeline_file import CONNECTION, PipelineFile
from hubwire.config.project import load_all, pipeline_paths
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.links import urn_in
from hubwire.core.names import suggest
from hubwire.core.period import Period, whole_second
from hubwire.core.record import place_of
from hubwire.handlers.replay import LocalReplays
from hubwire.ops.status import OperatedPipeline
from hubwire.ops.why.events import PastEvent, past_event
from hubwire.ops.why.evidence import Evidence
from hubwire.ops.why.policy import policy_on
from hubwire.ops.why.tracing import TracedOutcome, Tracer, outcome_of_letter
from hubwire.pipeline.plan import Plan, plan_pipeline
from hubwire.pipeline.versions import VersionLog
from hubwire.sources.history import topics_of
from hubwire.sources.unread import position_request
from hubwire.stack.needs import logical_name

PlannedTarget = tuple[OperatedPipeline, Plan]
Json = dict[str, Any]


def why(
    entity: Annotated[str, typer.Argument(help="An entity's URN, or a link to its page, in quotes.")],
    since: Since = "1d",
    until: Until = None,
    pipelines: Annotated[
        list[str] | None, typer.Option("--pipeline", metavar="NAME", help="Only this one. May be repeated.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="How many of the newest events to show.")] = 100,
    *,
    options: CommonOptions,
) -> None:
    """Show an entity's events, and what each pipeline made of them.

    It reads the stream again. It sends nothing, stores nothing and runs no action.

    Example: hubwire why 'urn:li:container:sales' --since 1d --stack hubwire
    """
    urn = parse_argument(urn_in, entity, subject=entity)
    builder = _ReportBuilder(options, urn, period_of(options.session, since, until), limit)
    report = builder.run(pipelines or [])
    options.report(report, "\n\n".join(format_report(report)))
    for error_text in report["errors"]:
        options.session.tell(error_text)
    if report["errors"]:
        raise typer.Exit(1)


class _ReportBuilder:
    """A pipeline that cannot be looked into is an error in the report, and holds back no other."""

    def __init__(self, options: CommonOptions, urn: str, period: Period, limit: int) -> None:
        self._options = options
        self._session = options.session
        self._urn = urn
        self._period = period
        self._limit = limit
        self._notes: list[str] = []
        self._errors: list[str] = []

    def run(self, names: list[str]) -> Json:
        streams: dict[str, list[PlannedTarget]] = {}
        policies, others = [], []
        for target, plan in self._pipelines(names):
            with self._reporting(target.name):
                if plan.source.needs.scans:
                    policies.append(policy_on(self._urn, target, plan))
                elif plan.source.needs.inbox:
                    others += self._of_inbox(target, plan)
                else:
                    streams.setdefault(self._stream_of(plan), []).append((target, plan))
        events = [event for pipelines in streams.values() for event in self._of_stream(pipelines)]
        events.sort(key=lambda event: event["time"] or "")
        return {
            "urn": self._urn,
            "since": whole_second(self._period.since),
            "until": whole_second(self._period.until),
            "events": events if streams else None,
            "policies": policies,
            "http_dead_letters": list(map(vars, others)),
            "notes": list(dict.fromkeys(self._notes)),
            "errors": self._errors,
        }

    @contextmanager
    def _reporting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except HubwireError as error:
            self._errors.append(f"{subject}: {error}")

    def _pipelines(self, names: list[str]) -> Iterator[PlannedTarget]:
        session, stack = self._session, self._options.stack
        folder = session.environment.config_dir
        if not folder.is_dir():
            raise ConfigError.of(
                "there is no such config folder, and `why` needs the pipelines' files.", folder
            )
        loaded, problems = load_all(PipelineFile, pipeline_paths(folder), session.wiring.variables)
        files, deployment = {file.name: file for file in loaded}, self._options.deployment()
        known = list(deployment.targets if deployment else files)
        for name in set(names).difference(known):
            raise ConfigError.of(f"{stack or folder} has no pipeline {name}. {suggest(name, known)}")
        if not (known or problems):
            raise ConfigError.of("holds no pipeline.", folder)
        self._errors += [] if names else map(str, problems)
        if deployment and not names:
            self._notes += [f"{name} is not deployed in {stack}." for name in files if name not in known]
        for name in dict.fromkeys(names or sorted(known)):
            if not (file := files.get(name)):
                self._errors.append(f"{name}: it is deployed, but {folder} has no file for it.")
                continue
            with self._reporting(name):
                target = deployment.targets[name] if deployment else self._local_target(file)
                if not (
                    target.enabled or VersionLog(target.stores.state, file, session.clock).read().versions
                ):
                    self._notes.append(f"{name} is disabled.")
                    continue
                if deployment:
                    file = cast(PipelineFile, deployment.as_deployed(file, f"{logical_name(file)}Secret"))
                # An action's token need not be set here, since no action runs.
                plan = plan_pipeline(file.switched_on().with_variables(allow_unset=True))
                yield target, plan._replace(file=file)

    def _local_target(self, file: PipelineFile) -> OperatedPipeline:
        stores = self._session.wiring.stores_to_read(file.name)
        return OperatedPipeline(file.name, stores, enabled=file.enabled, clock=self._session.clock)

    def _stream_of(self, plan: Plan) -> str:
        """Equal for pipelines whose topics of the same name are the same topics."""
        file = plan.file
        topics_of(plan)
        if not plan.source.needs.topics:
            return f"DataHub {file.document.get(('datahub', 'server'))}"
        if self._options.stack:
            return f"Kafka {file.lambda_settings.cluster}"
        return f"Kafka {file.reader.value(CONNECTION, ['bootstrap'])}"

    def _of_stream(self, pipelines: list[PlannedTarget]) -> Iterator[Json]:
        events = self._read(pipelines)
        outcomes: dict[str, list[TracedOutcome]] = {past.id: [] for past in events}
        for target, plan in pipelines if events else ():
            with self._reporting(target.name):
                evidence = Evidence(target, plan, events, self._urn)
                tracer = Tracer(target, plan, evidence, self._were_read(target, plan, events))
                for past in events:
                    outcomes[past.id] += tracer.trace(past)
                self._notes += evidence.notes
        for past in events:
            yield {
                "id": past.id,
                "time": whole_second(past.time) if past.time else None,
                "event_type": past.event.event_type if past.event else None,
                "place": place_of(past.record),
                "actor": past.actor,
                "summary": past.summary,
                "outcomes": list(map(vars, outcomes[past.id])),
            }

    def _read(self, pipelines: list[PlannedTarget]) -> list[PastEvent]:
        """Read each topic once, through the first pipeline that has it."""
        events: list[PastEvent] = []
        done: set[str] = set()
        total = 0
        for target, plan in sorted(pipelines, key=lambda pipeline: not pipeline[0].enabled):
            if not (topics := [topic for topic in topics_of(plan) if topic not in done]):
                continue
            self._session.tell(f"Reading {', '.join(topics)}.")
            done.update(topics)
            with self._reporting(", ".join(topics)):
                reader = PeriodReader(self._worker(target, plan), self._period, self._urn, topics)
                for records in reader:
                    entity_events = [
                        past for record in records if (past := past_event(self._urn, record, reader.decoder))
                    ]
                    total += len(entity_events)
                    events = sorted([*events, *entity_events], key=attrgetter("time"))[-self._limit :]
                self._notes += reader.notes
        if not (total or self._errors):
            self._notes.append(f"No event was found in {', '.join(sorted(done))}, which the pipelines read.")
        if total > len(events):
            self._notes.append(
                f"These are the newest {len(events):,} of {total:,} events. --limit shows more."
            )
        return events

    def _worker(self, target: OperatedPipeline, plan: Plan) -> Worker:
        return target.function or LocalReplays(self._session.wiring, plan)

    def _were_read(self, target: OperatedPipeline, plan: Plan, events: list[PastEvent]) -> Json:
        request = position_request(self._options.stack, [past.record for past in events])
        try:
            with asking(self._worker(target, plan)) as ask:
                return ask(request)
        except HubwireError as error:
            self._notes.append(f"How far {target.name} has read is not known. {error}")
            return {}

    def _of_inbox(self, target: OperatedPipeline, plan: Plan) -> list[TracedOutcome]:
        self._notes.append(
            f"{target.name} takes its events over HTTP and keeps none, so only its dead letters can be shown."
        )
        since, until = self._period
        letters = Evidence(target, plan, [], self._urn).letters
        return [
            outcome_of_letter(plan, letter)
            for letter in letters
            if letter.is_of_entity and since <= letter.stored.failed_at < until
        ]
