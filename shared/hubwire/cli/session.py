"""What every command shares: the wiring, and output with secrets masked."""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, TextIO, TypeVar, cast

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import find_named, find_pipeline, load_all, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.redaction import MaskedStream, plain_record
from hubwire.handlers.environment import Environment
from hubwire.handlers.wiring import Wiring
from hubwire.pipeline.explain import Explanation

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
T = TypeVar("T")


class Session(logging.Handler):
    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__()
        self.environment = Environment(environment)
        self.clock = Clock()
        self.wiring = Wiring(self.environment, self.clock)
        # On the root, so that a library's or a plugin's lines are masked too.
        logging.getLogger().handlers = [self]
        logging.getLogger("hubwire").setLevel(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception as error:  # noqa: BLE001 - the line says so, and a log call must not fail its event
            line = self.format(plain_record(record, error))
        self.tell(line)

    @contextmanager
    def masking_output(self) -> Iterator[None]:
        """Mask secrets in whatever a command, a plugin or a library prints."""
        # The redactor is looked up each time, because `serve` replaces the wiring.
        out, err = (
            cast(TextIO, MaskedStream(stream, lambda: self.wiring.variables.redactor))
            for stream in (sys.stdout, sys.stderr)
        )
        with redirect_stdout(out), redirect_stderr(err):
            yield

    def tell(self, message: str) -> None:
        """Print progress or an error on stderr."""
        sys.stderr.write(f"{printable(self.wiring.variables.redactor(message))}\n")

    def warn(self, *warnings: Problem | str) -> None:
        for warning in warnings:
            self.tell(f"warning: {warning}")

    def pipeline_file(self, name_or_path: str) -> PipelineFile:
        if _is_path(name_or_path):
            return PipelineFile.load(Path(name_or_path), self.wiring.variables)
        return find_pipeline(self.environment.config_dir, name_or_path, self.wiring.variables)

    def sync_file(self, name_or_path: str) -> SyncFile:
        if _is_path(name_or_path):
            return SyncFile.load(Path(name_or_path), self.wiring.variables)
        folder, variables = self.environment.config_dir, self.wiring.variables
        return find_named("sync", folder, name_or_path, *load_all(SyncFile, sync_paths(folder), variables))


def _is_path(text: str) -> bool:
    return Path(text).is_file() or text.lower().endswith((".yaml", ".yml"))


def parse_argument(parse: Callable[[str], T], text: str, *, subject: str, end: str = "") -> T:
    """Report the parser's ValueError as a wrong call, with its message between `subject` and `end`."""
    try:
        return parse(text)
    except ValueError as error:
        raise ConfigError.of(f"{subject} {error}{end}") from None


def printable(text: str) -> str:
    """Escape control characters: errors quote events and replies, which must not drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def print_text(text: str) -> None:
    print(printable(text))


def print_json(value: Any, indent: int | None = None) -> None:
    text = json.dumps(value, indent=indent)
    out: object = sys.stdout
    if isinstance(out, MaskedStream) and out.redactor()(text) != text:
        # Value by value, or a password such as 1234 would be masked inside a number and break the JSON.
        print(json.dumps(out.redactor().json_value(value), indent=indent), file=out.stream)
    else:
        print(text)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print one line for each row, however long, so that the table can be piped."""
    lines = [[printable(" ".join(str(cell).split())) for cell in row] for row in [headings, *rows] if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_bar(noun: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function that takes the number done and the total. Only a terminal shows the bar."""
    console = Console(stderr=True)
    columns = (noun, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    shown = console.is_terminal
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty(), disable=not shown
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def handling(handler: Callable[[int, FrameType | None], object], *signals: int) -> Iterator[None]:
    """Give these signals to the handler while the block runs."""
    previous = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def format_explanation(explanation: Explanation) -> str:
    head = " ".join(filter(None, [explanation.place, explanation.event_type, explanation.key]))
    steps = (line for step in explanation.steps for line in step.splitlines())
    return "\n  ".join([head, *steps, f"=> {explanation.conclusion}"])
