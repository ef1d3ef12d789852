"""--since and --until, and the reading of that period here or through a deployed function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import typer

from hubwire.cli.session import Session, parse_argument
from hubwire.clients.mappings import Function
from hubwire.core.errors import ConfigError, HubwireError, UnavailableError
from hubwire.core.moments import parse_moment
from hubwire.core.period import Period, whole_second
from hubwire.core.record import Record
from hubwire.decode.decoder import Decoder
from hubwire.decode.schemas import Schemas
from hubwire.handlers.replay import LocalReplays, ask_function

Since = Annotated[
    str,
    typer.Option(metavar="WHEN", help="The period's start: 6h, yesterday, 2026-12-24 or '2026-12-24 9:30Z'."),
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="The period's end. Default: now.")]
Worker = LocalReplays | Function
"""What reads the stream: this process, or a deployed function, which goes by its own file."""
Ask = Callable[[dict[str, Any]], dict[str, Any]]


def period_of(session: Session, since: str, until: str | None) -> Period:
    now = session.clock.now()

    def moment(option: str, text: str) -> float:
        parsed = parse_argument(partial(parse_moment, now=now), text, subject=f"{option} {text}:")
        if zone := parsed.assumed_zone:
            session.tell(f"{option} {text} is {whole_second(parsed.time)}, by this machine's zone, {zone}.")
        return parsed.time

    start, end = moment("--since", since), now if until is None else moment("--until", until)
    if start >= now:
        raise ConfigError.of(f"--since {since} is not in the past: it is now {whole_second(now)}.")
    if start >= end:
        raise ConfigError.of(
            f"--until ({whole_second(end)}) should be later than --since ({whole_second(start)}). "
            "A date alone means the start of that day."
        )
    return Period(start, min(end, now))


@contextmanager
def asking(worker: Worker) -> Iterator[Ask]:
    """Yield a function that has one step of a read or a replay done (see jobs/replay.py)."""
    if isinstance(worker, Function):
        yield lambda request: ask_function(worker, request)
        return
    try:
        yield worker.ask
    except HubwireError as error:
        if not error.no_answer:
            raise
        hint = "If it is in a VPC, add --stack: the deployed function then does the reading."
        raise UnavailableError(f"{error}\n{hint}") from None
    finally:
        worker.close()


class PeriodReader:
    """Iterate it for the period's records, in batches. Each partition's are in order."""

    def __init__(
        self, worker: Worker, period: Period, about: str | None, topics: list[str] | None = None
    ) -> None:
        """`about` keeps only the events that mention a URN. `topics` replaces the pipeline's own."""
        self._worker = worker
        self._request = {"task": "read", "period": list(period), "about": about, "topics": topics}
        self.notes: list[str] = []
        """Where retention may have cut the period."""
        self.decoder = Decoder(Schemas())
        """Has the schemas of the records that were given so far, and asks no registry."""

    def __iter__(self) -> Iterator[list[Record]]:
        spans = None
        with asking(self._worker) as ask:
            while spans != []:
                reply = ask(self._request | {"spans": spans})
                self.notes += reply["notes"]
                self.decoder.cloud_topic = reply["cloud_topic"]
                self.decoder.keep_fields = tuple(reply["keep_fields"])
                for record, number in zip(reply["records"], reply["schema_of"], strict=True):
                    if number is not None:
                        self.decoder.offer_schema(record, reply["schemas"][number])
                if reply["records"]:
                    yield reply["records"]
                spans = reply["spans"]
