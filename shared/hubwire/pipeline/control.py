"""Whether a pipeline may work: one item of state, shared by the function and the command line."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hubwire.config.models import SOLE_ACTION
from hubwire.core.errors import PipelineStoppedError
from hubwire.core.failed_record import iso_time
from hubwire.core.names import slug
from hubwire.core.outcome import Failure
from hubwire.stores.base import State, Value, read, update

_SKIPS_KEPT = 20

Skips = dict[tuple[str, str | None], Failure]
"""By id and action, the items that `hubwire resume --skip` has made dead letters."""


class Marks(NamedTuple):
    stopped: dict[str, Any] | None
    """The blocking record: its `id`, `place`, `stage`, `error`, `attempts`, `at`; perhaps `action`."""
    paused_at: str | None
    skips: list[dict[str, Any]]
    """Earlier values of `stopped`, whose records are to become dead letters."""

    @property
    def why_halted(self) -> str | None:
        if self.stopped:
            action = " for {action}" if self.stopped.get("action", SOLE_ACTION) != SOLE_ACTION else ""
            text = "stopped at {place}" + action + " on {at}: {error[type]}: {error[message]}"
            return text.format_map(self.stopped)
        return f"paused on {self.paused_at}." if self.paused_at else None

    def skipped_failures(self) -> Skips:
        return {
            (skip["id"], skip.get("action")): Failure(
                skip["stage"], skip["error"]["type"], skip["error"]["message"], skip["attempts"]
            )
            for skip in self.skips
        }


class Control:
    def __init__(self, state: State, pipeline: str) -> None:
        self._state = state
        self._pipeline = pipeline
        self._key = f"{slug(pipeline)}#control", "control"

    def read(self) -> Marks:
        return _marks(read(self._state, self._key).value)

    def refuse_if_halted(self) -> None:
        if why := self.read().why_halted:
            raise PipelineStoppedError(f"{self._pipeline} was {why}")

    def stop_at(
        self, stop_id: str, place: str, failure: Failure, now: float, action: str | None = None
    ) -> Marks:
        """`stop_id` names what `hubwire resume --skip` would go past: a record, or a source's position."""
        mark = {
            "id": stop_id,
            "place": place,
            "stage": failure.stage,
            "error": {"type": failure.error_type, "message": failure.message},
            "attempts": failure.attempts,
            "at": iso_time(now),
            **({"action": action} if action else {}),
        }
        return self._change(lambda value: {"stopped": value.get("stopped") or mark})

    def pause(self, now: float) -> None:
        self._change(lambda value: {"paused_at": value.get("paused_at") or iso_time(now)})

    def resume(self, *, skip: bool) -> None:
        def change(value: Value) -> Value:
            skipped = [value["stopped"]] if skip and value.get("stopped") else []
            skips = [*value.get("skips", []), *skipped][-_SKIPS_KEPT:]
            return {"stopped": None, "paused_at": None, "skips": skips}

        self._change(change)

    def _change(self, change: Callable[[Value], Value]) -> Marks:
        entry = update(
            self._state, self._key, lambda value: {**value, "pipeline": self._pipeline, **change(value)}
        )
        return _marks(entry.value)


def _marks(value: Value) -> Marks:
    return Marks(value.get("stopped"), value.get("paused_at"), value.get("skips", []))
