"""An execution request as DataHub stores it: its input, its cancel signal and its result."""

from typing import NamedTuple

from hubwire.clients.datahub import DataHubClient
from hubwire.clients.datahub_errors import is_conflict
from hubwire.core.aspects import Aspect, Stored, Write
from hubwire.core.errors import PermanentError

ENTITY_TYPE = "dataHubExecutionRequest"
INPUT = "dataHubExecutionRequestInput"
SIGNAL = "dataHubExecutionRequestSignal"
RESULT = "dataHubExecutionRequestResult"


class ExecutionRequest(NamedTuple):
    urn: str
    input: Aspect | None
    """None if the request has been deleted."""
    cancelled: bool
    result: Stored | None
    """None until a task begins."""

    @property
    def running(self) -> bool:
        return self.result is not None and self.result.value["status"] == "RUNNING"

    @property
    def ended(self) -> bool:
        return self.input is None or (self.result is not None and not self.running)


def read_request(datahub: DataHubClient, urn: str) -> ExecutionRequest:
    aspects = datahub.read({urn: [INPUT, SIGNAL, RESULT]})
    given = aspects.get((urn, INPUT))
    return ExecutionRequest(
        urn, given.value if given else None, _is_kill(aspects.get((urn, SIGNAL))), aspects.get((urn, RESULT))
    )


def is_cancelled(datahub: DataHubClient, urn: str) -> bool:
    """Spares reading the result, whose log may have megabytes."""
    return _is_kill(datahub.read({urn: [SIGNAL]}).get((urn, SIGNAL)))


def _is_kill(signal: Stored | None) -> bool:
    return signal is not None and signal.value["signal"] == "KILL"


def write_result(
    datahub: DataHubClient, request: ExecutionRequest, status: str, reason: str, run_id: str, now: float
) -> bool:
    """Set the status, and add `reason` to the log so far. False if the result changed after it was read."""
    before = request.result.value if request.result else {}
    started = before.get("startTimeMs") or int(now * 1000)
    report = "\n\n".join(filter(None, [before.get("report"), reason]))
    result = {"status": status, "report": report, "startTimeMs": started}
    if status != "RUNNING":
        result["durationMs"] = max(int(now * 1000) - started, 0)
    try:
        datahub.write([Write.replacing(request.result, request.urn, RESULT, result)], run_id, now)
    except PermanentError as error:
        if not is_conflict(error):
            raise
        return False
    return True
