"""The `file` action."""

import os
import stat
import sys
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from hubwire.core.errors import TransientError
from hubwire.core.event import Event
from hubwire.core.settings import StrictModel
from hubwire.plugins.contract import Services

_LARGE = 256 * 2**10


class FileAction:
    """Append each envelope to a file as one line of JSON, or print it."""

    concurrency = 1
    rate = 1000

    class Config(StrictModel):
        sends_envelope: ClassVar = True

        path: str | None = Field(None, min_length=1, description="Without it, standard output.")

        def undeployable(self) -> str | None:
            return self.path and "a function's files vanish with it. Remove `path` to print to its log."

    def __init__(self, config: Config, services: Services) -> None:
        self._path = Path(config.path).expanduser() if config.path else None
        self._lines = bytearray()

    def act(self, event: Event) -> None:
        self._lines += event.to_bytes()
        self._lines += b"\n"

    def flush(self) -> None:
        content, self._lines = self._lines, bytearray()
        try:
            if self._path:
                append(self._path, content)
            else:
                _print(content)
        except OSError as error:
            target = self._path or "Standard output"
            raise TransientError(f"{target} cannot be written: {error.strerror}.") from None


def _print(content: bytearray) -> None:
    # JSON is UTF-8 whatever the terminal's encoding, but a stream put in stdout's place may take only text.
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content.decode())
    sys.stdout.flush()


def append(path: Path, content: bytearray) -> None:
    try:
        file = path.open("ab")
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    with file:
        status = os.fstat(file.fileno())
        regular = stat.S_ISREG(status.st_mode)
        if regular and status.st_size and not _ends_a_line(path):
            file.write(b"\n")
        file.write(content)
        file.flush()
        if regular:
            os.fsync(file.fileno())
            if len(content) >= _LARGE and sys.platform == "linux":
                # The next batch then reuses these pages, which in a virtual machine is quicker than new ones.
                os.posix_fadvise(file.fileno(), status.st_size, len(content) - 1, os.POSIX_FADV_DONTNEED)


def _ends_a_line(path: Path) -> bool:
    """An interrupted write leaves half a line, and the next event must not be appended to it."""
    with path.open("rb", buffering=0) as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) == b"\n"
