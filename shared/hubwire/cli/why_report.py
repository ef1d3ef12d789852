"""The report of `hubwire why`, as text."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from hubwire.core.plurals import count

Json = dict[str, Any]
_WORDS = {"dead_lettered": "dead-lettered", "not_read": "not read yet"}


def format_report(report: Json) -> Iterator[str]:
    """Its paragraphs."""
    if (events := report["events"]) is not None:
        number = count(len(events), "event") + (" found" if report["errors"] else "")
        yield f"{report['urn']}\n{number} from {report['since']} to {report['until']}"
        yield from ("\n".join(_event_lines(event)) for event in events)
    yield from ("\n".join(_policy_lines(policy)) for policy in report["policies"])
    if letters := report["http_dead_letters"]:
        yield "\n".join(["Events that came over HTTP", *_outcome_lines(letters)])
    if report["notes"]:
        yield "\n".join(report["notes"])


def _event_lines(event: Json) -> Iterator[str]:
    yield f"{event['time'] or 'At an unknown time:'} {_one_line(event['summary'])} [{event['place']}]"
    for pipeline, group in groupby(event["outcomes"], lambda outcome: outcome["pipeline"]):
        outcomes = list(group)
        yield from _outcome_lines(outcomes)
        if changed := outcomes[0]["file_changed"]:
            yield f"  {pipeline}: {changed}"


def _outcome_lines(outcomes: list[Json]) -> Iterator[str]:
    for outcome in outcomes:
        subject = " / ".join(filter(None, (outcome[part] for part in ("pipeline", "action", "item"))))
        what = _words(outcome["outcome"]) + (f" at {outcome['at']}" if outcome["at"] else "")
        what += " (inferred)" if outcome["inferred_from"] else ""
        yield _indented(f"{subject}: {what}. {outcome['reason'] or ''}")
        if outcome["inferred_from"]:
            yield f"    Inferred from {outcome['inferred_from']}."
        if outcome["letter"]:
            yield f"    Its dead letter is {outcome['letter']}."


def _policy_lines(policy: Json) -> Iterator[str]:
    yield f"{policy['pipeline']}, judged now: {_words(policy['verdict'])}. {_one_line(policy['reason'])}"
    if alert := policy["alert"]:
        yield f"  Its alert opened at {alert['since']}, and is {alert['state']}."
        if alert["due"]:
            yield f"  The first scan from {alert['due']} on that still finds it failing fires it."
        if alert["silenced_until"]:
            yield f"  It is silenced until {alert['silenced_until']}."
        if told := [" / ".join(filter(None, recipient.values())) for recipient in alert["told"]]:
            yield _indented(f"Told of the firing: {', '.join(told)}.")
    else:
        yield "  It has no alert."
    yield from _outcome_lines(policy["failures"])
    scan = f"The last scan began at {policy['last_scan']}." if policy["last_scan"] else "No scan has ended."
    halted = policy["halted"] and f"The pipeline was {policy['halted']}"
    yield from map(_indented, filter(None, [scan, policy["scan_problem"], policy["file_changed"], halted]))


def _words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def _indented(text: str) -> str:
    return f"  {_one_line(text)}"


def _one_line(text: str) -> str:
    """An event's text must not be able to pass for a line of the report."""
    return " ".join(text.split())
