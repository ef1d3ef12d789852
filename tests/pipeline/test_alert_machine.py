"""The table of an alert's cases. Times are minutes."""

from dataclasses import replace

import pytest

from hubwire.pipeline.alerts import machine
from hubwire.pipeline.alerts.machine import Alert, AlertTiming, Verdict

# Each step is `what@minute`. An event's own time is that minute, unless `/minute` gives an earlier one.
CASES = {
    "fires once": (0, None, "fail@1 fail@2 wake@900", "firing", "firing"),
    "resolves once": (0, None, "fail@1 pass@2 pass@3", "firing resolved", "resolved"),
    "a pass alone says nothing": (0, None, "pass@1", "", "resolved"),
    "fires again": (0, None, "fail@1 pass@2 fail@3", "firing resolved firing", "firing"),
    "a late failure": (0, None, "pass@5 fail@6/4", "", "resolved"),
    "a late pass": (0, None, "fail@5 pass@6/4", "firing", "firing"),
    "a tie goes by arrival": (0, None, "fail@1 pass@1", "firing resolved", "resolved"),
    "a redelivered tie": (0, None, "fail@1 pass@1 fail@1", "firing resolved", "resolved"),
    "waits": (10, None, "fail@1 wake@10", "", "pending"),
    "is woken": (10, None, "fail@1 wake@11 wake@12", "firing", "firing"),
    "an event ends the wait": (10, None, "fail@1 fail@11", "firing", "firing"),
    "a second failure keeps the wait": (10, None, "fail@1 fail@9 wake@11", "firing", "firing"),
    "recovers in time": (10, None, "fail@1 pass@5 wake@20", "", "resolved"),
    "a recovery restarts the wait": (10, None, "fail@1 pass@5 fail@6 wake@12", "", "pending"),
    "a backlog's blip": (10, None, "fail@60/1 pass@60/2 wake@61", "", "resolved"),
    "repeats": (0, 60, "fail@1 wake@60 wake@61 wake@62 wake@121", "firing 1 2", "firing"),
    "missed reminders are one": (0, 60, "fail@1 wake@900 wake@901", "firing 1", "firing"),
    "no reminder once resolved": (0, 60, "fail@1 pass@2 wake@900", "firing resolved", "resolved"),
    "a silence holds reminders": (0, 10, "fail@1 silence@50 wake@49", "firing", "firing"),
    "a silence ends": (0, 10, "fail@1 silence@50 wake@50", "firing 1", "firing"),
    "a silence outlasts a recovery": (
        0,
        None,
        "fail@1 silence@50 pass@2 fail@3",
        "firing resolved",
        "pending",
    ),
    "fires after a silence": (5, None, "fail@1 silence@50 fail@20 wake@49 wake@50", "firing", "firing"),
    "resolved by hand": (0, None, "fail@1 resolve@2 fail@1", "firing resolved", "resolved"),
    "fires after that": (0, None, "fail@1 resolve@2 fail@3", "firing resolved firing", "firing"),
    "pending, resolved by hand": (10, None, "fail@1 resolve@2 wake@20", "", "resolved"),
}


@pytest.mark.parametrize(("wait", "repeat", "steps", "heard", "state"), CASES.values(), ids=CASES)
def test_case(wait, repeat, steps, heard, state):
    alert, timing, changes = Alert("key"), AlertTiming(wait * 60, repeat and repeat * 60), {}
    for step in steps.split():
        what, times = step.split("@")
        now, own = (int(times.split("/")[index]) * 60 for index in (0, -1))
        match what:
            case "wake":
                alert = machine.wake(alert, timing, now)
            case "resolve":
                alert = machine.resolve(alert, now)
            case "silence":
                alert = replace(alert, silenced_until=now)
            case _:
                alert = machine.observe(alert, Verdict(step, what == "fail", own), timing, now)
        changes |= {entry["change"]["change"]: entry["change"] for entry in alert.changes.values()}
    announced = [str(change["reminder"] or change["state"]) for _, change in sorted(changes.items())]
    assert (" ".join(announced), alert.state) == (heard, state)
