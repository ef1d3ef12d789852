"""Whether a sync's source and DataHub answer, and take their tokens."""

from collections.abc import Iterable
from dataclasses import dataclass

from hubwire.config.sync_file import RunLimits, SyncFile
from hubwire.core.deadline import Clock, Deadline
from hubwire.core.errors import HubwireError, describe
from hubwire.core.parallel import in_order
from hubwire.jobs.sync.attempt import RETRIES, RunningAttempt
from hubwire.jobs.sync.sources import build_source, datahub_client


@dataclass(frozen=True)
class ConnectionCheck:
    ok: bool
    message: str
    error: Exception | None = None

    @property
    def setting(self) -> str | None:
        return self.error.setting if isinstance(self.error, HubwireError) else None


def trial(limits: RunLimits, clock: Clock, retries: int = RETRIES) -> RunningAttempt:
    """A run for checks and previews: it holds no lease, and is not recorded."""
    # A deadline keeps a fifth of its time, and at most 20 seconds, for ending.
    seconds = limits.duration + min(limits.duration / 4, 20)
    return RunningAttempt("hubwire-check", limits, Deadline(seconds, clock), retries)


def check_connections(
    file: SyncFile, run: RunningAttempt, sides: Iterable[str]
) -> dict[str, ConnectionCheck]:
    """Check each side at once. The side `source` is the source, and any other name means DataHub."""

    def source() -> str:
        build_source(file, run, dry_run=True).test_connection()
        if run.problems:
            raise HubwireError(" ".join(run.problems), setting=run.problem_setting)
        return f"{file.source_type} answers."

    def datahub() -> str:
        client = datahub_client(file)
        version = run.call("DataHub", client.version)
        return f"DataHub {version} knows the token as {run.call('DataHub', client.actor)}."

    def check(side: str) -> tuple[str, ConnectionCheck]:
        redactor = file.variables.redactor
        try:
            return side, ConnectionCheck(True, redactor(source() if side == "source" else datahub()))
        except Exception as error:  # noqa: BLE001 - a source of the SDK may raise anything, and it is the result
            return side, ConnectionCheck(False, redactor(describe(error)), error)

    return dict(in_order(check, list(sides), 2))
