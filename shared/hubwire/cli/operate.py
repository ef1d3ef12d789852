"""hubwire status, pause and resume."""

from typing import Annotated, Any

import typer

from hubwire.cli.session import print_json, print_table, print_text, printable
from hubwire.cli.sync_health import assess_syncs
from hubwire.cli.targets import CommonOptions, PipelineName, PipelineOrAll
from hubwire.core.errors import BatchFailedError
from hubwire.core.period import whole_second
from hubwire.core.plurals import count
from hubwire.handlers.operating import CheckedProject
from hubwire.ops.attention import Assessment, Kind, assess_pipeline, needing_attention
from hubwire.ops.status import OperatedPipeline
from hubwire.pipeline.scores import read_scores, share

_TOLD_AS_REASON: tuple[Kind, ...] = ("stopped", "scan", "poll")


def status(
    pipeline: PipelineOrAll = None,
    attention: Annotated[
        bool, typer.Option("--attention", help="Show only the pipelines and syncs that need attention.")
    ] = False,
    *,
    options: CommonOptions,
) -> None:
    """Show each pipeline's state, and what needs attention.

    That includes its lag, queues and mappings, and a policy's score.

    Example: hubwire status --stack hubwire
    """
    statuses = [target.status() for target in _checked_targets(options, pipeline)]
    assessments = list(map(assess_pipeline, statuses))
    reports = [
        status.to_dict() | _health(assessment) | _last_score(status.pipeline)
        for status, assessment in zip(statuses, assessments, strict=True)
    ]
    if options.as_json and not attention:
        print_json(reports)
        return
    concerning = needing_attention([*assessments, *([] if pipeline else assess_syncs(options))])
    if options.as_json:
        print_json([{"type": entry.type, "name": entry.name, **_health(entry)} for entry in concerning])
    elif attention:
        print(_describe(concerning) or "Nothing needs attention.")
    else:
        _print_tables(reports)
        if concerning:
            print(f"\nNeeds attention, worst first:\n{_describe(concerning, _TOLD_AS_REASON)}")
        for report in reports:
            if report["reason"]:
                print_text(f"\n{report['pipeline']} was {report['reason']}")


def _checked_targets(options: CommonOptions, pipeline: str | None) -> list[OperatedPipeline]:
    if options.stack:
        return options.targets(pipeline)
    targets = CheckedProject(options.session.wiring).targets(pipeline)
    if pipeline is None:
        return targets
    by_name = {target.name: target for target in targets}
    named = [by_name[pipeline]] if pipeline in by_name else options.targets(pipeline)
    return [by_name.get(target.name, target) for target in named]


def _health(assessment: Assessment) -> dict[str, Any]:
    concerns = [
        concern._asdict() | {"since": None if concern.since is None else whole_second(concern.since)}
        for concern in assessment.concerns
    ]
    return {"health": assessment.health, "concerns": concerns}


def _describe(assessments: list[Assessment], without_detail: tuple[Kind, ...] = ()) -> str:
    lines = []
    for assessment in assessments:
        lines.append(f"{assessment.name} ({assessment.type}): {assessment.health}")
        for concern in assessment.concerns:
            since = "" if concern.since is None else f" ({whole_second(concern.since)})"
            lines.append(f"  {concern.summary}{since}")
            if concern.detail and concern.kind not in without_detail:
                lines += [f"    {line}" for line in concern.detail.splitlines()]
    return printable("\n".join(lines))


def _print_tables(reports: list[dict[str, Any]]) -> None:
    print_table(["PIPELINE", "STATE", "LAG", "PARKED", "DEAD LETTERS", "BACKSTOP"], list(map(_row, reports)))
    mappings = [
        [report["pipeline"], *(mapping[key] for key in ("source", "state", "reason", "last_result"))]
        for report in reports
        for mapping in report["mappings"]
    ]
    if mappings:
        print()
        print_table(["PIPELINE", "MAPPING", "STATE", "REASON", "LAST RESULT"], mappings)
    if scores := [_score_row(report["pipeline"], report["score"]) for report in reports if "score" in report]:
        print()
        print_table(["POLICY", "LAST SCAN", "FAILING", "PASSING", "UNDECIDED", "SCORE"], scores)


def _row(report: dict[str, Any]) -> list[Any]:
    """A pipeline that takes events and fails them must not look like a healthy one."""
    is_failing = report["state"] in ("running", "ready") and report["health"] == "failing"
    numbers = (report[column] for column in ("lag", "parked", "dead_letters", "backstop"))
    state = "failing" if is_failing else report["state"]
    return [report["pipeline"], state, *("-" if number is None else number for number in numbers)]


def _last_score(target: OperatedPipeline) -> dict[str, Any]:
    if not (scores := read_scores(target.stores.state, target.name)):
        return {}
    return {"score": scores[-1]._asdict() | {"time": whole_second(scores[-1].time)}}


def _score_row(name: str, score: dict[str, Any]) -> list[str]:
    counts = (f"{score[column]:,}" for column in ("failing", "passing", "undecided"))
    return [name, score["time"], *counts, share(score["passing"], score["passing"] + score["failing"])]


def pause(pipeline: PipelineName, options: CommonOptions) -> None:
    """Take no more events until `resume`. They wait at the source, within its retention.

    Example: hubwire pause pii_alerts --stack hubwire
    """
    (target,) = options.targets(pipeline)
    target.pause()
    options.conclude(target.name, "paused")


def resume(
    pipeline: PipelineName,
    skip: Annotated[
        bool,
        typer.Option(
            "--skip", help="Dead-letter the record that stopped it, or give up a rejected position."
        ),
    ] = False,
    *,
    options: CommonOptions,
) -> None:
    """Continue after a pause or a stop. The backstop's batches go first.

    Example: hubwire resume pii_alerts --stack hubwire --skip
    """
    (target,) = options.targets(pipeline)
    target.check_resumable(skip=skip)
    target.control.resume(skip=skip)
    if target.function:
        try:
            replayed = target.dead_letters.replay_backstop(target.function.invoke)
        except BatchFailedError as error:
            message = f"A batch from the backstop failed, so the mappings stay off. Resume again. {error}"
            raise BatchFailedError(message) from None
        if replayed:
            options.session.tell(f"Took {count(replayed, 'batch', 'batches')} from the backstop.")
        target.function.set_enabled(True)
    options.conclude(target.name, "resumed")
