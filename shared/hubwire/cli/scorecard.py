"""hubwire run POLICY --dry-run: prints a policy's scorecard."""

import logging
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

import typer

from hubwire.builtin.messages.message import cut, one_line
from hubwire.cli.session import Session, print_json, print_table, print_text, progress_bar
from hubwire.core.plurals import count
from hubwire.ops.lint import warnings_of
from hubwire.ops.scorecard import Scorecard
from hubwire.pipeline.explain import Explainer
from hubwire.pipeline.plan import Plan
from hubwire.pipeline.scores import share
from hubwire.sources.search.source import SearchEventSource
from hubwire.stores.local import Database

_ROWS = 10
_EXAMPLE_LINES = 6
_WIDTH = 160
_NAME_WIDTH = 40

Card = dict[str, Any]


def print_scorecard(session: Session, plan: Plan, explainer: Explainer | None, *, as_json: bool) -> None:
    name, source = plan.file.name, cast(SearchEventSource, plan.source)
    session.warn(*warnings_of(plan))
    stores = Database(None, session.clock).stores(name)
    runtime = session.wiring.runtime(plan, stores, dry_run=True, explainer=explainer)
    with closing(runtime), _each_warning_once(session), progress_bar("entities") as show_progress:
        scorecard, done = Scorecard(runtime, session.wiring.state_to_read(name)), 0
        for records, total in source.pages(runtime):
            scorecard.add(records)
            done += len(records)
            show_progress(done, total)
        card = scorecard.result()
    if not card["entities"]:
        session.tell(source.why_empty())
    if as_json:
        print_json(card)
    else:
        # Masked before it is cut, which could leave half a secret.
        _print(session.wiring.variables.redactor.json_value(card))
        session.tell("This was a dry run: nothing was sent or stored.")
    if card["errors"]:
        raise typer.Exit(1)


@contextmanager
def _each_warning_once(session: Session) -> Iterator[None]:
    """A warning about one entity would otherwise be repeated for thousands."""
    seen = Counter[str]()

    def is_first(record: logging.LogRecord) -> bool:
        seen[str(record.msg)] += 1
        return seen[str(record.msg)] == 1

    session.addFilter(is_first)
    try:
        yield
    finally:
        session.removeFilter(is_first)
        if repeats := seen.total() - len(seen):
            session.tell(f"{count(repeats, 'more warning')} like those above.")


def _print(card: Card) -> None:
    print_text(_headline(card))
    if not card["entities"]:
        return
    judged = card["alerts"] is not None
    for noun in ("domain", "owner"):
        _print_groups(noun, card[f"{noun}s"], judged=judged)
    if names := [_cut(entity["name"], _NAME_WIDTH) for entity in card["examples"]]:
        print_text(f"\nFailing: {', '.join(names)}{', ...' * (card['failing'] > len(names))}")
    _print_actions(card)
    notes = list(_notes(card))
    if notes:
        print_text("\n".join(["", *notes]))


def _headline(card: Card) -> str:
    parts = [f"{count(card['entities'], 'entity', 'entities')} in scope"]
    if card["filtered"]:
        parts.append(f"{card['filtered']:,} filtered out")
    if card["alerts"] and card["entities"]:
        passing, failing = card["passing"], card["failing"]
        parts += [f"{passing:,} passing ({share(passing, passing + failing)})", f"{failing:,} failing"]
        if card["undecided"]:
            parts.append(f"{card['undecided']:,} undecided")
    return f"{card['pipeline']}: {', '.join(parts)}"


def _print_groups(noun: str, groups: list[Card], *, judged: bool) -> None:
    def row(label: str, members: list[Card]) -> list[str]:
        passing, failing, undecided = (
            sum(group[name] for group in members) for name in ("passing", "failing", "undecided")
        )
        if not judged:
            return [label, f"{undecided:,}"]
        return [label, f"{failing:,}", f"{passing:,}", share(passing, passing + failing)]

    rows = [row(_cut(group["name"] or f"(no {noun})", _NAME_WIDTH), [group]) for group in groups[:_ROWS]]
    if rest := groups[_ROWS:]:
        rows.append(row(f"({len(rest):,} more; see --json)", rest))
    if rows:
        print()
        print_table([noun.upper(), *(["FAILING", "PASSING", "SCORE"] if judged else ["ENTITIES"])], rows)


def _print_actions(card: Card) -> None:
    wait = card["alerts"]["for_seconds"] if card["alerts"] else 0
    moments = {"now": "NOW", **({"later": f"AFTER {_duration(wait)}"} if wait else {})}
    rows = [
        [action["name"], *(f"{action[moment]:,}" for moment in moments), _unit(action)]
        for action in card["actions"]
    ]
    print()
    print_table(["ACTION", *moments.values(), "WHAT"], rows)
    for action in card["actions"]:
        if action["example"]:
            lines = [_cut(line, _WIDTH) for line in action["example"].splitlines()]
            shown = "\n".join(lines[:_EXAMPLE_LINES] + ["..."] * (len(lines) > _EXAMPLE_LINES))
            print_text(f"\nAn example from {action['name']}:\n{textwrap.indent(shown, '    ')}")


def _unit(action: Card) -> str:
    if action["counts"] == "entities":
        return f"entities changed by {action['type']}"
    to = f" to {count(action['recipients'], 'recipient')}" if action["recipients"] else ""
    if action["digest"]:
        return f"lines of digests by {action['type']}{to}, one digest for each"
    return f"deliveries by {action['type']}{to}"


def _notes(card: Card) -> Iterator[str]:
    if (alerts := card["alerts"]) and (alerts["open"] or alerts["resolving"]):
        yield "Alerts: {new:,} new, {open:,} open already, {resolving:,} to resolve.".format_map(alerts)
    for action in card["actions"]:
        if number := action["without_recipient"]:
            entities = count(number, "entity", "entities")
            yield f"{action['name']} tells nobody of {entities}: its for_each is empty for them."
    for cap in card["caps_exceeded"]:
        needs = "{setting} is {limit:,}, and {needed:,} are needed".format_map(cap)
        yield f"A scan would hit a cap: {needs}. If the policy is right, raise it."
    for error in card["errors"]:
        yield (
            f"{count(error['count'], 'error')} in {error['stage']}, "
            f"the first for {_cut(error['example'], _WIDTH)}: {error['message']}"
        )


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if not seconds % length:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"


def _cut(value: Any, width: int) -> str:
    return cut(one_line(str(value)), width)
