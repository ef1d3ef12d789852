"""AWS's clients, imported on first use, with timeouts, and with their errors turned into ours.

They come from botocore. boto3 hands out the same clients, and takes longer to import.
"""

import re
import threading
from collections.abc import Iterator
from typing import Any

from hubwire.core.deadline import bounded
from hubwire.core.errors import PermanentError, TransientError, UnavailableError

_TRANSIENT_CODES = re.compile(
    "Throttl|LimitExceeded|TooManyRequests|AccessDenied|ExpiredToken|Timeout|Paused|KMS|Kms"
)
"""AWS answers some of these with 400, although time or a new policy fixes them."""


class AwsError(UnavailableError):
    def __init__(
        self, message: str, code: str = "", http_status: int | None = None, reply: Any = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.http_status = http_status
        self.reply = reply or {}

    def classified(self, context: str = "") -> PermanentError | TransientError:
        """The same failure, as one that another try can or cannot mend."""
        refused = self.http_status in (400, 404, 413) and not _TRANSIENT_CODES.search(self.code)
        return (PermanentError if refused else TransientError)(f"{context}{self}")


class Aws:
    def __init__(
        self,
        *,
        region: str | None = None,
        read_timeout: float = 5,
        endpoint_url: str | None = None,
        attempts: int = 2,
    ) -> None:
        self._endpoint_url = endpoint_url
        self._attempts = attempts
        self._region = region
        self._read_timeout = read_timeout
        self._clients: dict[tuple[str, float], Any] = {}
        self._session: Any = None
        self._lock = threading.Lock()

    def client(self, service: str) -> Any:
        timeout = self._timeout()
        # A client is safe to share between threads, but making one is not.
        with self._lock:
            if (service, timeout) not in self._clients:
                from botocore.config import Config

                from hubwire.clients.aws_session import new_session

                self._session = self._session or new_session()
                config = Config(
                    connect_timeout=min(timeout, 2),
                    read_timeout=timeout,
                    retries={"mode": "standard", "total_max_attempts": self._attempts},
                    max_pool_connections=32,
                )
                self._clients[service, timeout] = self._session.create_client(
                    service, self._region, endpoint_url=self._endpoint_url, config=config
                )
            return self._clients[service, timeout]

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        """Make one call. A streamed reply is read to its end."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            reply = getattr(self.client(service), operation)(**parameters)
            for stream in {"Body", "Payload"}.intersection(reply):
                reply[stream] = reply[stream].read()
        except ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            code = error.response["Error"].get("Code", "")
            raise AwsError(f"{service}: {error}", code, status, error.response) from None
        except BotoCoreError as error:
            raise AwsError(f"{service}: {operation} failed: {error}") from None
        return reply

    def pages(self, service: str, operation: str, token: str, **parameters: Any) -> Iterator[Any]:
        """Yield each reply of a paged call. `token` is the parameter that says where to continue."""
        next_token = "LastEvaluatedKey" if service == "dynamodb" else f"Next{token}"
        while True:
            reply = self.call(service, operation, **parameters)
            yield reply
            if not reply.get(next_token):
                return
            parameters[token] = reply[next_token]

    def _timeout(self) -> float:
        return self._read_timeout


class AwsDestination(Aws):
    """AWS as a plugin's destination: calls keep to the deadline, and a failure is the event's."""

    def __init__(self, region: str | None = None, endpoint_url: str | None = None) -> None:
        # The engine does the retrying, and knows how much time is left.
        super().__init__(region=region, endpoint_url=endpoint_url, attempts=1)

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        try:
            return super().call(service, operation, **parameters)
        except AwsError as error:
            raise error.classified() from None

    def _timeout(self) -> float:
        # A client's timeouts are fixed, so there is one client for each whole second.
        return int(bounded(self._read_timeout)) or 0.5
