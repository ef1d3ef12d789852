"""hubwire run: runs a pipeline on this machine."""

import math
import signal
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.run_lock import run_lock
from hubwire.cli.session import (
    AsJson,
    Session,
    format_explanation,
    handling,
    print_json,
    printable,
    progress_bar,
)
from hubwire.cli.targets import PipelinePath
from hubwire.core.errors import ConfigError, PipelineStoppedError
from hubwire.core.outcome import Outcome
from hubwire.core.plurals import count
from hubwire.decode.files import read_events
from hubwire.pipeline.batching import batch_size, retry_batch_size
from hubwire.pipeline.explain import Explainer, Explanation
from hubwire.pipeline.history import OutcomeHistory
from hubwire.pipeline.plan import plan_pipeline
from hubwire.pipeline.runner import Runner
from hubwire.stores.local import Database


def run(
    session: Session,
    pipeline: PipelinePath,
    more_events: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    events: Annotated[
        list[Path] | None, typer.Option("--events", metavar="FILE...", help="Read these, not the source.")
    ] = None,
    parked: Annotated[bool, typer.Option("--parked", help="Try each parked event once, and end.")] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Show what would be sent, or a policy's scorecard. Send, store and commit nothing.",
        ),
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each event's way through the steps, and why it missed.")
    ] = False,
    from_beginning: Annotated[
        bool,
        typer.Option("--from-beginning", help="Where no position is saved, start at the oldest record."),
    ] = False,
    until_idle: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="End once no event has come for this long.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline here, on its source or on event files.

    It reads its source until Ctrl-C. A policy makes one scan.

    Example: hubwire run pii_alerts --events events/msk-pii-tag.json --dry-run
    """
    if more_events and not events:
        raise ConfigError.of(
            f"`run` takes one pipeline. For files of events, write --events {more_events[0]}"
        )
    if parked and (events or dry_run):
        raise ConfigError.of("--parked goes with neither --events nor --dry-run.")
    file = session.pipeline_file(pipeline)
    is_trial = dry_run and (events or file.source_type == "search")
    plan = plan_pipeline(file.switched_on() if is_trial else file)
    if not plan.file.enabled:
        session.tell(f"{plan.file.name} is disabled, so there is nothing to run.")
        return
    if plan.source.needs.inbox and dry_run and not events:
        raise ConfigError.of("A dry run of a pipeline that takes events over HTTP needs --events.")
    explainer = Explainer(partial(_show, session, as_json)) if explain else None
    if dry_run and plan.source.needs.scans and not events:
        from hubwire.cli.scorecard import print_scorecard

        print_scorecard(session, plan, explainer, as_json=as_json)
        return
    files = [read_events(path) for path in [*(events or []), *(more_events or [])]]
    for action in plan.actions if dry_run else []:
        if not (action.plugin.built_in or action.plugin.spec.previews):
            session.tell(
                f"A dry run does not call {action.label}. It prints the envelopes that it would get."
            )
    # `run` has its own offsets in the topics, so it never shares the deployed function's progress.
    home = None if events or dry_run else session.environment.home
    own = Database(home, session.clock).stores(plan.file.name)
    stores = own if dry_run else session.wiring.stores(plan.file.name)
    runtime = session.wiring.runtime(
        plan, stores, consumer_state=own.state, dry_run=dry_run, explainer=explainer
    )
    runner = Runner(
        runtime=runtime,
        environment=session.environment.values,
        inbox=session.wiring.inbox,
        saved_state=partial(session.wiring.state_to_read, plan.file.name),
        tell=session.tell,
        batch_size=batch_size(plan),
        retry_batch_size=retry_batch_size(plan),
        dry_run=dry_run,
        from_beginning=from_beginning,
        until_idle=math.inf if until_idle is None else until_idle,
        history=None if dry_run else OutcomeHistory(stores.state, plan.file.name, session.clock),
    )
    try:
        with handling(runner.interrupt, signal.SIGINT, signal.SIGTERM):
            if events:
                runner.process_files(files)
            elif parked:
                runner.retry_all_parked()
            else:
                _read_source(session, runner)
            runner.wait_for_actions()
    except PipelineStoppedError as error:
        hint = "" if events or dry_run else "\n`hubwire resume` goes on; with --skip, past what stopped it."
        raise PipelineStoppedError(f"{error}{hint}") from None
    finally:
        try:
            runner.runtime.close()
            runner.save_history()
        finally:
            _summarize(session, runner, dry_run=dry_run, as_json=as_json)
    if runner.report.counts[Outcome.DEAD_LETTERED] or runner.report.counts[Outcome.PARKED]:
        raise typer.Exit(1)


def _read_source(session: Session, runner: Runner) -> None:
    needs = runner.runtime.plan.source.needs
    with ExitStack() as stack:
        if needs.schedule and not runner.dry_run:
            stack.enter_context(run_lock(session.environment.home, runner.runtime.name))
        if needs.scans:
            runner.on_progress = stack.enter_context(progress_bar("entities"))
        runner.read_source()


def _show(session: Session, as_json: bool, explanation: Explanation) -> None:
    # What a filter expects may come from a secret.
    explanation = replace(explanation, steps=list(map(session.wiring.variables.redactor, explanation.steps)))
    if as_json:
        print_json(asdict(explanation))
    else:
        print(printable(format_explanation(explanation)), flush=True)


def _summarize(session: Session, runner: Runner, *, dry_run: bool, as_json: bool) -> None:
    totals, name = runner.report.totals(), runner.runtime.name
    if as_json:
        print_json({"pipeline": name, "dry_run": dry_run, **totals})
        return
    # On stderr, because stdout may be carrying the events themselves.
    counts = ", ".join(f"{number:,} {outcome.replace('_', '-')}" for outcome, number in totals.items())
    session.tell(f"{name}: {counts}{' (a dry run: nothing was sent or stored)' if dry_run else ''}")
    if totals[Outcome.DEAD_LETTERED] and not dry_run:
        session.tell(f"`hubwire dlq list` shows the {count(totals[Outcome.DEAD_LETTERED], 'dead letter')}.")
    if totals[Outcome.PARKED] and not dry_run:
        session.tell(
            f"`hubwire run --parked` tries the {count(totals[Outcome.PARKED], 'parked event')} again."
        )
