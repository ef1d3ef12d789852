"""boto3, imported on first use, with timeouts, and with its errors turned into ours."""

import threading
from collections.abc import Iterator
from typing import Any

from hubwire.model.errors import UnavailableError


class AwsError(UnavailableError):
    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Aws:
    def __init__(self, *, region: str | None = None, read_timeout: float = 5) -> None:
        self._region = region
        self._read_timeout = read_timeout
        self._clients: dict[str, Any] = {}
        self._session: Any = None
        self._lock = threading.Lock()

    def client(self, service: str) -> Any:
        # A boto3 client is safe to share between threads, but making one is not.
        with self._lock:
            if service not in self._clients:
                import boto3
                from botocore.config import Config

                self._session = self._session or boto3.Session(region_name=self._region)
                config = Config(
                    connect_timeout=2,
                    read_timeout=self._read_timeout,
                    retries={"mode": "standard", "total_max_attempts": 2},
                    max_pool_connections=32,
                )
                self._clients[service] = self._session.client(service, config=config)
            return self._clients[service]

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        """Make one call. A streamed reply is read to its end."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            reply = getattr(self.client(service), operation)(**parameters)
            for stream in {"Body", "Payload"}.intersection(reply):
                reply[stream] = reply[stream].read()
        except ClientError as error:
            raise AwsError(f"{service}: {error}", error.response["Error"].get("Code", "")) from None
        except BotoCoreError as error:
            raise AwsError(f"{service}: {operation} failed: {error}") from None
        return reply

    def pages(self, service: str, operation: str, token: str, **parameters: Any) -> Iterator[Any]:
        """Each reply of a call that takes `token` and answers with `Next<token>`."""
        while True:
            reply = self.call(service, operation, **parameters)
            yield reply
            if not reply.get(f"Next{token}"):
                return
            parameters[token] = reply[f"Next{token}"]
