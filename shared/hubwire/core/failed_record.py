"""A parked record or a dead letter. It is a stored format, which every later release must read."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from hubwire.core.errors import HubwireError
from hubwire.core.outcome import Failure
from hubwire.core.record import Record, is_record

VERSION = 2
"""Version 2 adds `action`, `meta` and `finished`. A letter that has none of them is written as version 1."""


class NewerFormatError(HubwireError):
    """Stored data that a later release wrote. It is left as it is."""

    def __init__(self, what: str, version: object, known: int) -> None:
        super().__init__(f"{what} has format {version}, and this Hubwire reads {known}. Upgrade Hubwire.")


class FailedRecord(NamedTuple):
    pipeline: str
    id: str
    failure: Failure
    failed_at: float
    record: Record
    writer_schema: str | None = None
    """Stored with the record, because a registry may reuse a schema id after an upgrade."""
    keep_fields: tuple[str, ...] = ()
    """The pipeline's `keep_fields`, so that those fields also survive when the record is stored again."""
    asset: str | None = None
    """The event's key, for the archive's index. It is not serialized, since the record contains it."""
    action: str | None = None
    """The one action that it is for. None for a whole event, and in a pipeline with a plain `action:`."""
    meta: dict[str, Any] = {}
    """What the delivery adds to its event's `meta`: `item`, `items_omitted` and `alert`."""
    finished: tuple[str, ...] | None = None
    """Set if the event has yet to be split into deliveries: the actions and delivery ids to leave out."""

    @property
    def item(self) -> Any:
        return self.meta.get("item")

    def to_dict(self) -> dict[str, Any]:
        from hubwire.core.credentials import record_without_credentials

        delivery = {"action": self.action, "meta": self.meta or None, "finished": self.finished}
        delivery = {name: value for name, value in delivery.items() if value is not None}
        data: dict[str, Any] = {
            "version": VERSION if delivery else 1,
            "pipeline": self.pipeline,
            "id": self.id,
            **delivery,
            "stage": self.failure.stage,
            "error": {"type": self.failure.error_type, "message": self.failure.message},
            "attempts": self.failure.attempts,
            "failed_at": iso_time(self.failed_at),
            "record": record_without_credentials(self.record, self.keep_fields),
        }
        if self.writer_schema:
            data["writer_schema"] = self.writer_schema
        if self.keep_fields:
            data["keep_fields"] = list(self.keep_fields)
        return data

    @classmethod
    def from_dict(cls, data: Any) -> "FailedRecord":
        """Raise ValueError if the data is not a failed record."""
        try:
            if data["version"] > VERSION:
                raise NewerFormatError("A letter", data["version"], VERSION)
            if not is_record(data["record"]):
                raise ValueError("its record has no position")
            failure = Failure(
                data["stage"], data["error"]["type"], data["error"]["message"], int(data["attempts"])
            )
            failed_at = datetime.fromisoformat(data["failed_at"]).timestamp()
            schema, keep_fields = data.get("writer_schema"), tuple(data.get("keep_fields", ()))
            action, meta, finished = data.get("action"), data.get("meta", {}), data.get("finished")
            if not (isinstance(action, str | None) and isinstance(meta, dict)):
                raise ValueError("its action is not a name, or its meta is not an object")
            return cls(
                data["pipeline"],
                data["id"],
                failure,
                failed_at,
                data["record"],
                schema,
                keep_fields,
                action=action,
                meta=meta,
                finished=None if finished is None else tuple(map(str, finished)),
            )
        except KeyError as error:
            raise ValueError(f"it has no {error}") from None
        except TypeError as error:
            raise ValueError(str(error)) from None


def is_millis(value: object) -> bool:
    """Whether an event's time is one that a date can hold."""
    return isinstance(value, int) and 0 < value < 253_402_300_800_000


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
