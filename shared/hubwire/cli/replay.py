"""hubwire replay: runs a period's events through a pipeline again."""

import signal
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Annotated, Any

import typer

from hubwire.cli.period import Since, Until, Worker, asking, period_of
from hubwire.cli.session import Session, handling, print_json, print_text, progress_bar
from hubwire.cli.targets import ActionName, CommonOptions, PipelinePath
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.period import Period, whole_second
from hubwire.core.plurals import count
from hubwire.handlers.replay import LocalReplays
from hubwire.pipeline.plan import plan_pipeline
from hubwire.pipeline.replay import MAX_FAILURES

_LOCAL = (
    "This replay knows only the receipts and alerts of runs on this machine. "
    "If the pipeline is deployed, add --stack."
)
_EVENT_WORDS = {
    "filtered": "filtered",
    "outdated": "outdated for their alerts",
    "pending": "leaving an alert pending",
    "failed": "failed before any action",
}


@dataclass
class _Summary:
    notes: list[str]
    events: Counter[str] = field(default_factory=Counter)
    actions: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    failures: list[str] = field(default_factory=list)
    has_begun: bool = False
    is_complete: bool = False

    def add(self, reply: dict[str, Any]) -> None:
        self.notes += reply["notes"]
        self.events.update(reply["events"])
        for action, counts in reply["actions"].items():
            self.actions[action].update(counts)
        self.failures = [*self.failures, *reply["failures"]][:MAX_FAILURES]
        self.has_begun, self.is_complete = True, reply["state"] is None


def replay(
    pipeline: PipelinePath,
    *,
    since: Since,
    until: Until = None,
    apply: Annotated[bool, typer.Option("--apply", help="Send. Without it, this is a dry run.")] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Also send what has a receipt.")] = False,
    action: ActionName = None,
    options: CommonOptions,
) -> None:
    """Send what a pipeline missed in a period.

    Example: hubwire replay pii_alerts --since 6h --stack hubwire --apply
    """
    session = options.session
    period = period_of(session, since, until)
    name, worker = _worker(options, pipeline, apply=apply)
    summary = _Summary([] if options.stack or session.environment.aws_stores else [_LOCAL])
    request = {"task": "replay", "period": list(period), "apply": apply, "resend": resend, "action": action}
    state = None
    try:
        with asking(worker) as ask, _ctrl_c(worker) as ended, progress_bar("events") as advance:
            while not summary.is_complete:
                if ended.is_set():
                    raise HubwireError("The replay was interrupted.")
                summary.add(reply := ask(request | {"state": state}))
                for preview in () if options.as_json else reply["previews"]:
                    print_text(preview)
                if reply["error"]:
                    raise HubwireError(reply["error"])
                state = reply["state"]
                advance(summary.events["read"], None)
    finally:
        if summary.has_begun and options.as_json:
            print_json(_as_json(name, period, summary, applied=apply))
        elif summary.has_begun:
            _tell(session, name, period, summary, applied=apply)
    if summary.failures:
        raise typer.Exit(1)


def _worker(options: CommonOptions, pipeline: str, *, apply: bool) -> tuple[str, Worker]:
    if options.stack:
        (target,) = options.targets(pipeline)
        assert target.function is not None
        return target.name, target.function
    file = options.session.pipeline_file(pipeline)
    if apply and not file.enabled:
        raise ConfigError.of(f"{file.name} is disabled, so it sends nothing. Set `enabled: true` first.")
    return file.name, LocalReplays(options.session.wiring, plan_pipeline(file.switched_on()))


@contextmanager
def _ctrl_c(worker: Worker) -> Iterator[Event]:
    """The first Ctrl-C lets the running calls finish and get their receipts. The second ends the process."""
    ended = Event()

    def interrupt(number: int, _frame: object) -> None:
        ended.set()
        signal.signal(number, signal.SIG_DFL)
        if isinstance(worker, LocalReplays):
            worker.interrupt()

    with handling(interrupt, signal.SIGINT):
        yield ended


def _as_json(name: str, period: Period, summary: _Summary, *, applied: bool) -> dict[str, Any]:
    results = ("sent", "already_sent", "filtered", "failed")
    return {
        "pipeline": name,
        "since": whole_second(period.since),
        "until": whole_second(period.until),
        "applied": applied,
        "complete": summary.is_complete,
        "events": {result: summary.events[result] for result in ("read", *_EVENT_WORDS)},
        "actions": {
            action: {result: counts[result] for result in results}
            for action, counts in summary.actions.items()
        },
        "failures": summary.failures,
        "notes": summary.notes,
    }


def _tell(session: Session, name: str, period: Period, summary: _Summary, *, applied: bool) -> None:
    """On stderr, because stdout carries what a dry run would send."""
    events = summary.events
    others = [f"{events[result]:,} {words}" for result, words in _EVENT_WORDS.items() if events[result]]
    session.tell(f"{name}, from {period}: {', '.join([count(events['read'], 'event') + ' read', *others])}.")
    for action, counts in summary.actions.items():
        sent = (
            f"{counts['sent']:,} {'sent' if applied else 'to send'}, {counts['already_sent']:,} sent before"
        )
        rest = [f"{counts[result]:,} {result}" for result in ("filtered", "failed") if counts[result]]
        session.tell(f"  {action}: {', '.join([sent, *rest])}")
    for failure in summary.failures:
        session.tell(f"failed: {failure}")
    for note in summary.notes:
        session.tell(f"note: {note}")
    if not applied:
        session.tell("This was a dry run: nothing was sent or stored. --apply sends.")
    elif summary.failures or not summary.is_complete:
        session.tell("Nothing was parked. Run it again, without --resend, to send what is left.")
