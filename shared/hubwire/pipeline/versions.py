"""When each version of a pipeline's file began to run, so that `hubwire why` can say that it has changed.

One item of state holds `versions`, each a `digest` and `since`, oldest first; and `oldest`, the time of the
oldest event that any of them has read.
"""

import logging
import math
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from hubwire.config.document import texts_in
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.variables import names_in
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import HubwireError
from hubwire.core.names import hex_digest, slug
from hubwire.stores.base import State, Value, read, update

log = logging.getLogger("hubwire")

_KEPT = 20
_PATIENCE = 60
"""Seconds for which a process that filters everything out stays off the stores, as its cold start must."""
_TIME_NEEDED = 5
_BY_TIME = attrgetter("since")


class Version(NamedTuple):
    digest: str
    since: float


class Versions(NamedTuple):
    versions: list[Version]
    oldest: float

    def since(self, time: float) -> list[Version]:
        """Those that may have handled an event of that time: the one that ran then, and all later ones."""
        later = [version for version in self.versions if version.since > time]
        return self.versions[max(len(self.versions) - len(later) - 1, 0) :]


class VersionLog:
    def __init__(self, state: State, file: PipelineFile, clock: Clock) -> None:
        self._state = state
        self._file = file
        self._clock = clock
        self._key = f"{slug(file.name)}#versions", "versions"
        self._began = clock.now()
        self._failed_at = -math.inf
        self._oldest_read = self._began
        self._oldest_stored: float | None = None
        """None until this process has made its note."""

    @cached_property
    def digest(self) -> str:
        """Of the file's settings, and what variables.yaml gives them. Comments and `lambda:` do not count."""
        settings = {key: value for key, value in self._file.document.data.items() if key != "lambda"}
        names = sorted({name for _, text in texts_in(settings) for name in names_in(text)})
        values = [self._file.variables.committed.get(name) for name in names]
        return hex_digest(ascii([settings, values]), 8)

    def read(self) -> Versions:
        return _parse(read(self._state, self._key).value)

    def after_batch(self, oldest_millis: int | None, deadline: Deadline, *, used_stores: bool) -> None:
        """A process makes its note once, and again only for a backlog that is older than any before."""
        if oldest_millis and oldest_millis > 0:
            self._oldest_read = min(self._oldest_read, oldest_millis / 1000)
        now = self._clock.now()
        if self._oldest_stored is None:
            is_due = used_stores or now >= self._began + _PATIENCE
        else:
            is_due = self._oldest_read < self._oldest_stored
        if is_due and now >= self._failed_at + _PATIENCE and deadline.to_start() > _TIME_NEEDED:
            with deadline.in_force():
                self.note()

    def note(self) -> None:
        """A failure is only logged, because the note is not worth a batch."""
        try:
            self._oldest_stored = _parse(update(self._state, self._key, self._with_own).value).oldest
        except HubwireError as error:
            self._failed_at = self._clock.now()
            log.info("The version of the pipeline's file was not noted for `hubwire why`. %s", error)

    def _with_own(self, value: Value) -> Value | None:
        stored = _parse(value)
        versions: list[Version] = []
        # During a deployment, a process of the old version may make its note after one of the new.
        for version in sorted([*stored.versions, Version(self.digest, self._began)], key=_BY_TIME):
            if not versions or versions[-1].digest != version.digest:
                versions.append(version)
        oldest = min(stored.oldest, self._oldest_read)
        if Versions(versions, oldest) == stored:
            return None
        return {"versions": [version._asdict() for version in versions[-_KEPT:]], "oldest": oldest}


def _parse(value: Value) -> Versions:
    versions = [Version(version["digest"], version["since"]) for version in value.get("versions", [])]
    return Versions(versions, value.get("oldest", math.inf))
