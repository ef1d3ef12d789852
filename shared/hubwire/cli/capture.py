"""hubwire capture: saves a period's events as a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from hubwire.cli.period import PeriodReader, Since, Until, Worker, period_of
from hubwire.cli.session import parse_argument, print_json, progress_bar
from hubwire.cli.targets import CommonOptions, PipelinePath
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.links import urn_in
from hubwire.core.period import whole_second
from hubwire.core.plurals import count
from hubwire.decode.capture import CaptureWriter, line
from hubwire.decode.files import MAX_MIB
from hubwire.handlers.replay import LocalReplays
from hubwire.pipeline.plan import plan_pipeline


def capture(
    pipeline: PipelinePath,
    *,
    since: Since,
    until: Until = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new file.")],
    urn: Annotated[
        str | None, typer.Option("--urn", help="Only the events that mention this URN. A link also serves.")
    ] = None,
    options: CommonOptions,
) -> None:
    """Save a period's events for `run --events` and `test`.

    Example: hubwire capture pii_alerts --since 6h -o events.jsonl
    """
    session = options.session
    period = period_of(session, since, until)
    if str(output) == "-":
        raise ConfigError.of("A capture is not written to stdout. Name a file, such as -o events.jsonl.")
    urn = None if urn is None else parse_argument(urn_in, urn, subject=f"--urn {urn}")
    worker: Worker
    if options.stack:
        (target,) = options.targets(pipeline)
        assert target.function is not None
        name, worker = target.name, target.function
    else:
        plan = plan_pipeline(session.pipeline_file(pipeline))
        name, worker = plan.file.name, LocalReplays(session.wiring, plan)
    reader = PeriodReader(worker, period, urn)
    summary = {"pipeline": name, "since": whole_second(period.since), "until": whole_second(period.until)}
    writer, events = CaptureWriter(reader.decoder), 0
    with _new_file(output) as file, progress_bar("events") as advance:
        file.write(line(**summary))
        for records in reader:
            file.writelines(text for record in records for text in writer.lines(record))
            events += len(records)
            advance(events, None)
            if file.tell() > MAX_MIB * 2**20:
                limit = f"more than the {MAX_MIB} MiB that a file of events may have"
                raise ConfigError.of(f"The period holds {limit}. Shorten it, or add --urn.")
        if reader.notes:
            file.write(line(notes=reader.notes))
    session.warn(*reader.notes)
    if options.as_json:
        print_json(summary | {"file": str(output), "events": events, "notes": reader.notes})
    else:
        print(f"{output}: {count(events, 'event')} of {name}, from {period}.")


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """Only its owner may read it, as events can hold secrets. A capture that fails leaves no file."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        # It may be the only copy of events that retention has deleted since.
        raise ConfigError.of(f"{path} exists already. Delete it, or name another file.") from None
    except OSError as error:
        raise ConfigError.of(f"{path} cannot be written: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
    except BaseException as error:
        path.unlink()
        if isinstance(error, OSError):
            raise HubwireError(f"{path} was not written: {error.strerror}.") from None
        raise
