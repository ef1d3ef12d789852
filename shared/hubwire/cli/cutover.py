"""hubwire cutover: copies a pipeline's Kafka offsets or Events API positions from the daemon, or back."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import typer

from hubwire.cli.session import print_json, print_table
from hubwire.cli.targets import CommonOptions, PipelinePath
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.errors import ConfigError
from hubwire.core.names import consumer_group
from hubwire.core.plurals import count
from hubwire.ops.cutover import Cutover
from hubwire.pipeline.plan import Plan, plan_pipeline, without_topics
from hubwire.plugins.services import PluginServices
from hubwire.sources.datahub_cloud.source import DataHubCloudEventSource
from hubwire.sources.kafka.connection import KafkaConnection


@dataclass(frozen=True)
class _CutoverOptions(CommonOptions):
    back: Annotated[bool, typer.Option("--back", help="Copy from Hubwire to the daemon.")] = False
    daemon_group: Annotated[
        str | None, typer.Option(help="The name in the daemon's file. Default: the pipeline's name.")
    ] = None
    uncommitted: Annotated[
        Literal["earliest", "latest"],
        typer.Option(help="Where to start on a partition or topic for which the daemon saved nothing."),
    ] = "earliest"
    force: Annotated[bool, typer.Option("--force", help="Go ahead although records would be repeated.")] = (
        False
    )
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the offsets, and set none.")] = False


def cutover(pipeline: PipelinePath, options: _CutoverOptions) -> None:
    """Give a pipeline the daemon's offsets or Events API positions.

    They go to a stack, or else to `hubwire run` on this machine.

    Example: hubwire cutover pii_alerts --stack hubwire
    """
    file = options.session.pipeline_file(pipeline)
    # The action's variables may be set only in the stack.
    plan = plan_pipeline(file.with_variables(allow_unset=True))
    if isinstance(plan.source, DataHubCloudEventSource):
        _copy_positions(options, file, plan.source.topics(plan), plan.source.named_topics)
    elif plan.source.needs.topics:
        _copy_offsets(options, file, plan)
    else:
        raise file.document.error(("source", "type"), "has no place in Kafka or the Events API to copy.")


def _copy_offsets(options: _CutoverOptions, file: PipelineFile, plan: Plan) -> None:
    if not plan.routes:
        raise ConfigError(without_topics(plan))
    environment, daemon = options.session.environment, options.daemon_group or file.name
    routes = []
    for route, topic in plan.routes.items():
        ours = consumer_group(options.stack, file.name, route, environment.name)
        routes.append((topic, ours, daemon) if options.back else (topic, daemon, ours))
    kafka = KafkaConnection(file, environment.values)
    uncommitted = None if options.back else options.uncommitted
    moves = Cutover(kafka.group, routes, uncommitted, options.force).run(dry_run=options.dry_run)
    if options.as_json:
        print_json({"pipeline": file.name, "dry_run": options.dry_run, "offsets": list(map(asdict, moves))})
        return
    rows = [[row.group, f"{row.topic}-{row.partition}", row.offset, row.waiting, row.note] for row in moves]
    print_table(["GROUP", "PARTITION", "OFFSET", "WAITING", ""], rows)
    _summarize(options, "offsets", [move.waiting for move in moves])


def _copy_positions(
    options: _CutoverOptions, file: PipelineFile, topics: list[str], daemons_topics: list[str]
) -> None:
    from hubwire.clients.events_api import EventsApi
    from hubwire.ops.cutover_positions import PositionCutover
    from hubwire.ops.daemon_position import DaemonPosition
    from hubwire.sources.datahub_cloud.position import Positions

    session, name = options.session, file.name
    datahub, daemon = PluginServices(file).datahub_client(), options.daemon_group or name
    theirs = {topic: DaemonPosition(datahub, daemon, daemons_topics, topic) for topic in topics}
    stores = options.targets(name)[0].stores if options.stack else session.wiring.stores(name)
    ours = Positions(stores.state, name)
    job = PositionCutover(EventsApi(datahub), theirs, ours, options.back, options.uncommitted, options.force)
    moves = job.run(session.clock.now(), dry_run=options.dry_run)
    if options.as_json:
        print_json({"pipeline": name, "dry_run": options.dry_run, "positions": list(map(asdict, moves))})
        return
    rows = [[row.topic, "unknown" if row.waiting is None else row.waiting, row.note] for row in moves]
    print_table(["TOPIC", "WAITING", ""], rows)
    _summarize(options, "positions", [move.waiting for move in moves])


def _summarize(options: _CutoverOptions, what: str, waiting: list[int | None]) -> None:
    done = "A dry run: nothing was set" if options.dry_run else f"The {what} are set"
    total = count(sum(filter(None, waiting)), "record")
    options.session.tell(f"{done}." if None in waiting else f"{done}, with {total} waiting.")
