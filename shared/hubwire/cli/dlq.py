"""hubwire dlq: dead letters, and what the backstop holds."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from hubwire.cli.commands import group
from hubwire.cli.session import parse_argument, print_json, print_table
from hubwire.cli.targets import CommonOptions, StackOptions
from hubwire.core import jsonio
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.failed_record import FailedRecord
from hubwire.core.period import whole_second
from hubwire.core.plurals import count
from hubwire.core.record import place_of
from hubwire.core.settings import seconds_in
from hubwire.ops.dead_letters import DeadLetters, LetterEvents, LetterQuery, StoredLetter
from hubwire.ops.status import halt_of

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="Letters' ids, or their beginnings.")
]
Pipeline = Annotated[str | None, typer.Option("--pipeline", "-p", help="Only this pipeline's.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="A new file. Default: stdout.")]
Yes = Annotated[bool, typer.Option("--yes", help="Needed unless the letters are named by id.")]
Age = Annotated[str | None, typer.Option(metavar="AGE", help="Such as 30m, 12h or 7d.")]


@dataclass(frozen=True)
class Filters:
    pipeline: Pipeline = None
    error: Annotated[str | None, typer.Option(help="Only those with this text in their stage or error.")] = (
        None
    )
    cause: Annotated[str | None, typer.Option(help="Only those with this cause, from `dlq causes`.")] = None
    asset: Annotated[str | None, typer.Option(metavar="URN", help="Only those about this asset.")] = None
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this action.")] = None
    older_than: Age = None
    newer_than: Age = None


class _SelectedLetters:
    """The letters that a command's arguments select."""

    def __init__(self, options: StackOptions, filters: Filters, given_ids: list[str] | None = None) -> None:
        ids, now = tuple(given_ids or ()), options.session.clock.now()
        if "" in (*ids, filters.error):
            raise ConfigError.of(
                "An empty id or --error would select every letter. Is a shell variable unset?"
            )
        before = _moment("--older-than", filters.older_than, now)
        after = _moment("--newer-than", filters.newer_than, now)
        query = LetterQuery(ids, filters.error, before, after, filters.cause, filters.asset, filters.action)
        targets = options.targets(filters.pipeline)
        self._matches = [
            (target, matches) for target in targets if (matches := target.dead_letters.find(query))
        ]
        self.targets = [target for target, _ in self._matches]
        letters = (match.letter for _, matches in self._matches for match in matches)
        self.letters = sorted(letters, key=lambda letter: letter.failed_at)
        for wanted in ids:
            named = {letter.id for letter in self.letters if letter.id.startswith(wanted)}
            if len(named) != 1:
                raise ConfigError.of(f"{count(len(named), 'dead letter')} with an id that begins {wanted}.")

    def apply(
        self, change: Callable[[DeadLetters, list[StoredLetter]], None], done: str, options: CommonOptions
    ) -> None:
        for target, matches in self._matches:
            change(target.dead_letters, matches)
        ids = [letter.id for letter in self.letters]
        options.report({done: ids}, f"{count(len(ids), 'letter')} {done}.")


def _moment(option: str, age: str | None, now: float) -> float | None:
    subject = f"{option}: {age} is not an age. It"
    return None if age is None else now - parse_argument(seconds_in, age, subject=subject, end=".")


def list_(filters: Filters, options: CommonOptions) -> None:
    """List dead letters, oldest first.

    Example: hubwire dlq list --stack hubwire --error 404 --newer-than 1d
    """
    letters = _SelectedLetters(options, filters).letters
    if options.as_json:
        print_json([_summary(letter) for letter in letters])
    elif letters:
        print_table(["ID", "PIPELINE", "FAILED", "RECORD", "STAGE", "ERROR"], list(map(_row, letters)))
    else:
        print("No dead letters.")


def causes(pipeline: Pipeline = None, *, options: CommonOptions) -> None:
    """Count dead letters by cause, with the newest letter of each.

    Example: hubwire dlq causes --stack hubwire
    """
    groups = [cause for target in options.targets(pipeline) for cause in target.dead_letters.causes()[0]]
    if options.as_json:
        print_json(
            [
                {"cause": cause.id, "letters": cause.count, "newest": _summary(cause.newest)}
                for cause in groups
            ]
        )
    elif groups:
        rows = [[cause.id, str(cause.count), *_row(cause.newest)[1:]] for cause in groups]
        print_table(["CAUSE", "LETTERS", "PIPELINE", "NEWEST", "RECORD", "STAGE", "ERROR"], rows)
    else:
        print("No dead letters.")


def show(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Letters' ids, or their beginnings.")],
    pipeline: Pipeline = None,
    *,
    options: CommonOptions,
) -> None:
    """Show a letter, with the event in it if that can be decoded.

    Example: hubwire dlq show 3f9a1c
    """
    for letter in _SelectedLetters(options, Filters(pipeline), ids).letters:
        shown = {**letter.to_dict(), **LetterEvents().event_in(letter)}
        if not options.as_json:
            shown.pop("writer_schema", None)
        print_json(shown, indent=None if options.as_json else 2)


def export(ids: Ids = None, output: Output = None, *, filters: Filters, options: StackOptions) -> None:
    """Write whole letters as JSON Lines, for `hubwire run --events`.

    Example: hubwire dlq export --pipeline pii_alerts -o letters.jsonl
    """
    selection = _SelectedLetters(options, filters, ids)
    text = "".join(f"{jsonio.ascii_text(letter.to_dict())}\n" for letter in selection.letters)
    if output is None:
        print(text, end="")
    else:
        try:
            # An earlier export may be the only copy of letters that have since been dropped.
            with output.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as failure:
            raise HubwireError(f"{output} was not written: {failure.strerror}.") from None
    options.session.tell(f"Exported {count(len(selection.letters), 'letter')}.")


def redrive(ids: Ids = None, *, filters: Filters, options: CommonOptions) -> None:
    """Park letters again, for the pipeline to deliver.

    Example: hubwire dlq redrive --stack hubwire --pipeline pii_alerts
    """
    selection = _SelectedLetters(options, filters, ids)
    selection.apply(DeadLetters.redrive, "redriven", options)
    for target in selection.targets:
        if halted := halt_of(target.control.read(), enabled=target.enabled):
            options.session.tell(f"{target.name} is {halted}, so its letters stay parked for now.")
    if selection.letters and not options.stack:
        options.session.tell("`hubwire run PIPELINE --parked` delivers them now.")


def drop(ids: Ids = None, *, filters: Filters, yes: Yes = False, options: CommonOptions) -> None:
    """Delete letters for good.

    Example: hubwire dlq drop --older-than 90d --yes
    """
    selection = _SelectedLetters(options, filters, ids)
    if selection.letters and not (ids or yes):
        raise ConfigError.of(
            f"This would delete {count(len(selection.letters), 'letter')} for good. Add --yes."
        )
    selection.apply(DeadLetters.drop, "dropped", options)


app = group("List, read, redrive and drop dead letters.", list_, causes, show, export, redrive, drop)


def _summary(letter: FailedRecord) -> dict[str, Any]:
    fields = {key: value for key, value in letter.to_dict().items() if key not in ("record", "writer_schema")}
    return {**fields, "place": place_of(letter.record)}


def _row(letter: FailedRecord) -> list[str]:
    failure = letter.failure
    error = f"{failure.error_type}: {failure.message}"
    error = error if len(error) <= 160 else f"{error[:157]}..."
    when = whole_second(letter.failed_at)
    stage = f"{failure.stage} {letter.action}" if letter.action else failure.stage
    return [letter.id[:12], letter.pipeline, when, place_of(letter.record), stage, error]
