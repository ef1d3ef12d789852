"""hubwire backfill and undo."""

import math
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import typer

from hubwire.catalog.wording import in_words
from hubwire.catalog.writer import CapReachedError, FactChange, WriteOptions
from hubwire.cli.session import print_json, print_text, progress_bar
from hubwire.cli.targets import ActionName, Apply, CommonOptions, PipelinePath
from hubwire.core.errors import HubwireError
from hubwire.core.plurals import count
from hubwire.jobs.backfill import Backfill, actions_for
from hubwire.pipeline.plan import Plan, plan_pipeline
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.stores.base import State

Mode = Literal["backfill", "undo"]
MaxChanges = Annotated[
    int, typer.Option(min=1, help="With --apply, stop once an action has changed this many entities.")
]


@dataclass(frozen=True)
class _BackfillOptions(CommonOptions):
    """Those that `backfill` and `undo` share."""

    apply: Apply = False
    max_changes: MaxChanges = 10_000
    action: ActionName = None


def backfill(
    pipeline: PipelinePath,
    restart: Annotated[bool, typer.Option("--restart", help="Do not go on from where a run ended.")] = False,
    skip_plugins: Annotated[
        bool,
        typer.Option("--skip-plugins", help="Go ahead without the filters and transformers of your own."),
    ] = False,
    *,
    options: _BackfillOptions,
) -> None:
    """Apply a pipeline's rules or propagation to the existing catalog.

    Example: hubwire backfill govern --stack hubwire --apply
    """
    session = options.session
    plan = plan_pipeline(session.pipeline_file(pipeline))
    custom = [*plan.filters, *(ref for ref in plan.transformers if not ref.built_in)]
    if custom and not skip_plugins:
        message = "works on events, and a backfill has none. Add --skip-plugins to go ahead without it."
        raise plan.file.document.error(custom[0].type_at, message)
    session.warn(*plan.warnings)
    _run(options, plan, "backfill", restart=restart)


def undo(pipeline: PipelinePath, options: _BackfillOptions) -> None:
    """Revert a pipeline's changes that nobody has touched since.

    Example: hubwire undo govern --stack hubwire --apply
    """
    _run(options, plan_pipeline(options.session.pipeline_file(pipeline)), "undo")


def _run(options: _BackfillOptions, plan: Plan, mode: Mode, *, restart: bool = False) -> None:
    session, name = options.session, plan.file.name
    actions = actions_for(plan, mode, options.action)
    if options.stack:
        state = options.targets(name)[0].stores.state
    else:
        state = session.wiring.stores(name).state if options.apply else session.wiring.state_to_read(name)
    failed = [_run_action(options, plan, action, state, mode, restart) for action in actions]
    if mode == "undo" and options.apply and plan.source.needs.scans and plan.file.enabled:
        session.tell(f"{name} is enabled, so its next scan makes these changes again. Set `enabled: false`.")
    if any(failed):
        raise typer.Exit(1)


def _run_action(
    options: _BackfillOptions, plan: Plan, action: PlannedAction, state: State, mode: Mode, restart: bool
) -> int:
    """Return how many entities failed."""
    printer = _Printer(options)
    max_entities = options.max_changes if options.apply else math.inf
    job = Backfill(plan, state, WriteOptions(mode, not options.apply, max_entities, printer.show), action)
    try:
        with progress_bar("entities") as advance:
            for examined in job.run(restart=restart):
                advance(examined, None)
    except CapReachedError:
        cap = count(options.max_changes, "entity", "entities")
        message = f"Stopped at the cap of {cap}. Run it again to go on, or raise --max-changes."
        raise HubwireError(message) from None
    finally:
        subject = {"pipeline": plan.file.name} | ({"action": action.name} if action.named else {})
        _summarize(options, subject, job, printer.changes)
    return job.failed


class _Printer:
    _REMEMBERED = 100_000

    def __init__(self, options: _BackfillOptions) -> None:
        self._options = options
        self.changes = 0
        self._shown: dict[int, None] = {}

    def show(self, changes: list[FactChange]) -> None:
        for change in changes if self._options.apply else filter(self._is_new, changes):
            self.changes += 1
            print_change(change, as_json=self._options.as_json)

    def _is_new(self, change: FactChange) -> bool:
        """In a dry run, a container's change comes up again with each page of its datasets."""
        name = hash((change.urn, change.aspect, change.path))
        is_new = self._shown.pop(name, True) is not None
        self._shown[name] = None
        if len(self._shown) > self._REMEMBERED:
            del self._shown[next(iter(self._shown))]
        return is_new


def print_change(change: FactChange, *, as_json: bool) -> None:
    if as_json:
        print_json(asdict(change))
    else:
        print_text(in_words(change))


def _summarize(options: _BackfillOptions, subject: dict[str, str], job: Backfill, changes: int) -> None:
    if options.as_json:
        totals = {"examined": job.examined, "changes": changes, "failed": job.failed}
        print_json({**subject, "applied": options.apply, "resumed": job.resumed, **totals})
        return
    resumed = " after an earlier run" if job.resumed else ""
    note = "written" if options.apply else "to make; --apply writes them"
    options.session.tell(
        f"{'/'.join(subject.values())}: {count(job.examined, 'entity', 'entities')} examined{resumed}, "
        f"{job.failed:,} failed, {count(changes, 'change')} {note}."
    )
