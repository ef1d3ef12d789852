"""The kinds of failure. Clients and plugins raise them; the engine alone decides what follows."""

from pathlib import PurePath
from traceback import extract_tb
from typing import NamedTuple


class HubwireError(Exception):
    """A failure whose message says all that a user needs, so it is shown without a traceback."""

    http_status: int | None = None
    """Set if a server's answer was the cause."""
    http_body: bytes = b""
    no_answer = False
    setting: str | None = None
    """For a sync, the field that the console marks as the one to check, such as `source.token`."""

    def __init__(self, *args: object, no_answer: bool = False, setting: str | None = None) -> None:
        """`no_answer` says that a server could not be reached, or did not answer in time."""
        super().__init__(*args)
        self.no_answer = no_answer
        self.setting = setting


class TransientError(HubwireError):
    """The same call may work later. The event is retried, then parked."""

    def __init__(self, message: str, *, retry_after: float | None = None, no_answer: bool = False) -> None:
        super().__init__(message, no_answer=no_answer)
        self.retry_after = retry_after


class PermanentError(HubwireError):
    """The same call will never work. The event becomes a dead letter without a retry."""


class DecodeError(PermanentError):
    """A record holds no readable event."""


class SettingError(HubwireError, ValueError):
    """What a validator raises in place of a ValueError, to name a `setting`."""


class UnavailableError(HubwireError):
    """Something that Hubwire itself needs is out of reach, through no fault of the event."""


class BatchFailedError(HubwireError):
    """Some records have no outcome yet, so the batch must be retried."""


class PluginHungError(BatchFailedError):
    """A call outlived the invocation. Its thread cannot be stopped, so the process has to end."""


class PipelineStoppedError(BatchFailedError):
    """The pipeline takes no record until someone resumes it."""


class Problem(NamedTuple):
    """One mistake in a user's file: where it is, what is wrong, and how to fix it."""

    file: str
    line: int | None
    key: str
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.key, self.message) if part)


class ConfigError(HubwireError):
    """A file or a call is wrong."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def of(cls, message: str, file: object = "", line: int | None = None) -> "ConfigError":
        return cls(Problem(str(file), line, "", message))


def got_no_answer(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, says that a server gave no answer."""
    if error is None:
        return False
    return (isinstance(error, HubwireError) and error.no_answer) or got_no_answer(error.__context__)


def describe(error: BaseException) -> str:
    """An error's message; an unexpected error also gets the line that raised it."""
    if isinstance(error, HubwireError | SyntaxError):
        return str(error)
    frames = extract_tb(error.__traceback__)
    location = f" ({PurePath(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{error}{location}".strip()
