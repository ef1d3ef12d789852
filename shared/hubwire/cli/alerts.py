"""hubwire alerts: lists, silences and resolves alerts."""

import io
import sys
from typing import Annotated

import typer

from hubwire.cli.commands import group, with_environment
from hubwire.cli.session import parse_argument, print_json, print_table
from hubwire.cli.targets import CommonOptions, PipelineName, PipelineOrAll
from hubwire.core.errors import ConfigError
from hubwire.core.failed_record import is_millis, iso_time
from hubwire.core.names import closest
from hubwire.core.settings import seconds_in
from hubwire.ops.alert_export import Row, described, open_alerts, with_entities, write_csv
from hubwire.ops.status import OperatedPipeline
from hubwire.pipeline.alerts.machine import RESOLVED
from hubwire.pipeline.alerts.store import AlertStore
from hubwire.pipeline.alerts.waking import Waker

AlertKey = Annotated[str, typer.Argument(help="The alert's key, as `hubwire alerts` shows it.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the alerts as CSV, for a spreadsheet.")]
_COLUMNS = ("pipeline", "state", "since", "due", "silenced_until", "key")


def list_(pipeline: PipelineOrAll = None, as_csv: AsCsv = False, *, options: CommonOptions) -> None:
    """Show the alerts that are firing or pending. CSV and JSON add a policy's owners and domains.

    Example: hubwire alerts list production_has_owners --stack hubwire --csv
    """
    if as_csv and options.as_json:
        raise ConfigError.of("Choose one of --csv and --json.")
    now = options.session.clock.now()
    alerts: list[Row] = []
    for target in options.targets(pipeline):
        store = AlertStore(target.stores.state, target.name)
        rows = [described(target.name, entry, now) for entry in open_alerts(store)]
        alerts += with_entities(store, rows) if as_csv or options.as_json else rows
    if as_csv:
        _print_csv(options, alerts)
    elif options.as_json:
        print_json(alerts)
    elif alerts:
        cells = [[alert[column] or "-" for column in _COLUMNS] for alert in alerts]
        print_table([column.replace("_", " ").upper() for column in _COLUMNS], cells)
    else:
        options.session.tell("No alert is firing or pending.")


def silence(
    pipeline: PipelineName,
    key: AlertKey,
    duration: Annotated[str, typer.Option("--for", help="How long, like 2h or 7d. 0s ends a silence.")],
    *,
    options: CommonOptions,
) -> None:
    """Send no firing and no reminder of an alert for a time. Its resolution is still sent.

    Example: hubwire alerts silence failed_checks urn:li:assertion:fresh --for 2h
    """
    until = options.session.clock.now() + parse_argument(seconds_in, duration, subject="--for", end=".")
    if not is_millis(int(min(until, 1e12) * 1000)):
        raise ConfigError.of("--for is too long for a date to hold.")
    target, waker = _find(options, pipeline, key)
    waker.silence(key, until)
    result = {"pipeline": target.name, "key": key, "silenced_until": iso_time(until)}
    options.report(result, f"{key} is silenced until {iso_time(until)}.")


def resolve(pipeline: PipelineName, key: AlertKey, options: CommonOptions) -> None:
    """Resolve an alert, and tell its destinations. A newer failing event fires it again.

    Example: hubwire alerts resolve failed_checks urn:li:assertion:fresh --stack hubwire
    """
    target, waker = _find(options, pipeline, key)
    queued = waker.resolve(key, options.session.clock.now())
    options.report({"pipeline": target.name, "key": key, "state": RESOLVED}, f"{key} is resolved.")
    if queued and target.control.read().why_halted:
        options.session.tell("Its destinations are told when the pipeline resumes.")
    elif queued and not target.function:
        options.session.tell(f"`hubwire run {target.name}` tells its destinations; with --parked, at once.")


app = group("List, silence and resolve alerts. Alone, it lists them.", list_, silence, resolve)


@app.callback(invoke_without_command=True, no_args_is_help=False)
@with_environment
def _list_by_default(context: typer.Context, options: CommonOptions, as_csv: AsCsv = False) -> None:
    if context.invoked_subcommand is None:
        list_(as_csv=as_csv, options=options)
    else:
        # Otherwise `alerts --stack X resolve` would act on the local store.
        given = {name: context.params[name] for name in ("stack", "region", "as_json", "as_csv")}
        context.default_map = {
            context.invoked_subcommand: {name: value for name, value in given.items() if value}
        }


def _print_csv(options: CommonOptions, alerts: list[Row]) -> None:
    """As bytes, so that neither the terminal's encoding nor its line ends change the file."""
    text = io.StringIO()
    write_csv(map(options.session.wiring.variables.redactor.json_value, alerts), text)
    sys.stdout.buffer.write(text.getvalue().encode())


def _find(options: CommonOptions, pipeline: str, key: str) -> tuple[OperatedPipeline, Waker]:
    (target,) = options.targets(pipeline)
    waker = Waker(target.stores, target.name)
    alert = waker.store.get(key).alert
    if alert.state == RESOLVED and not alert.unqueued:
        near = closest(key, sorted(entry["key"] for entry in open_alerts(waker.store)))
        hint = f"Did you mean {near}?" if near else "`hubwire alerts` lists those that it has."
        raise ConfigError.of(f"{target.name} has no firing or pending alert {key}. {hint}")
    return target, waker
