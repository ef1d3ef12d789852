"""HTTP with a timeout on every call, and failures sorted into transient and permanent."""

import http.client
import io
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError, LocationValueError, NewConnectionError
from urllib3.util import parse_url

from hubwire.core import __version__, jsonio
from hubwire.core.deadline import bounded
from hubwire.core.errors import PermanentError, TransientError
from hubwire.core.http import Response
from hubwire.core.redaction import origin_of

MAX_RESPONSE_BYTES = 32 * 2**20
_EXCERPT_CHARACTERS = 1000
# 401 and 403 are transient because a new secret fixes them.
_TRANSIENT = frozenset({401, 403, 408, 425, 429})
_TLS_RECORD_BYTES = 16_384
_TIMEOUT_SLACK = 0.05
_MAX_ORIGINS = 10
_NO_RETRIES = urllib3.Retry(False, redirect=False)
_request_deadline: ContextVar[float] = ContextVar("request_deadline")
"""When the request that this thread is making runs out of time."""

T = TypeVar("T")


class ReplyTooLargeError(PermanentError):
    """A smaller request may work."""


class Tls(NamedTuple):
    ca: str | None = None
    """A file of certificates, or the PEM text itself."""
    certificate: str | None = None
    key: str | None = None
    key_password: str | None = None
    verify: bool = True

    def context(self) -> ssl.SSLContext:
        inline = self.ca is not None and "-----BEGIN" in self.ca
        context = ssl.create_default_context(
            cafile=None if inline else self.ca, cadata=self.ca if inline else None
        )
        if self.certificate:
            with _as_file(self.certificate) as certificate, _as_file(self.key or self.certificate) as key:
                context.load_cert_chain(certificate, key, self.key_password or "")
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


@contextmanager
def _as_file(name_or_pem: str) -> Iterator[str]:
    """A key from a secret is text, and `ssl` loads one only from a file."""
    if "-----BEGIN" not in name_or_pem:
        yield name_or_pem
        return
    import tempfile

    with tempfile.NamedTemporaryFile("w", suffix=".pem") as file:
        file.write(name_or_pem)
        file.flush()
        yield file.name


def _limit_wait(sock: socket.socket) -> None:
    """A socket's timeout holds for one read or write, so each gets only what the request has left."""
    if (left := _request_deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    # Setting it is a system call, at which the other threads take their turn.
    if abs((sock.gettimeout() or math.inf) - left) > _TIMEOUT_SLACK:
        sock.settimeout(left)


def within_timeout(work: Callable[[], T], discard: Callable[[T], object] = lambda _: None) -> T:
    """Wait for work that takes no timeout, such as a DNS lookup, only as long as the request has left.

    After that it raises TimeoutError, and `discard` gets the result if there ever is one.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again on the caller's thread
            future.set_exception(error)

    # An executor's thread would keep the process from ending while the resolver hangs.
    threading.Thread(target=run, name="hubwire-lookup", daemon=True).start()
    try:
        return future.result(_request_deadline.get() - time.monotonic())
    except TimeoutError:
        future.add_done_callback(lambda done: done.exception() or discard(done.result()))
        raise


class _TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._file = sock.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> io.BufferedReader:
        """All that a response asks of its socket."""
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        _limit_wait(self._socket)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(cast(socket.socket, _TimedReader(sock)), *args, **kwargs)


class _TimedConnection(HTTPConnection):
    response_class = _TimedResponse

    def _new_conn(self) -> socket.socket:
        try:
            sock = within_timeout(super()._new_conn, socket.socket.close)
        except TimeoutError:
            raise ConnectTimeoutError("timed out") from None
        # The TLS handshake comes next, and would get the whole timeout again.
        left = max(_request_deadline.get() - time.monotonic(), 0.001)
        sock.settimeout(min(left, sock.gettimeout() or left))
        return sock

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        for start in range(0, len(data), _TLS_RECORD_BYTES):
            _limit_wait(self.sock)
            super().send(data[start : start + _TLS_RECORD_BYTES])


class _TimedTlsConnection(_TimedConnection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _TimedConnection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TimedTlsConnection


class HttpClient:
    """Safe to share between threads. Errors name only the origin, because a path is often a secret."""

    def __init__(self, tls: Tls | None = None, *, connect_timeout: float = math.inf) -> None:
        self._connect_timeout = connect_timeout
        self._tls = tls or Tls()
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._by_origin: dict[tuple[str | None, int | None, str], urllib3.HTTPConnectionPool] = {}
        """A manager takes long to find an origin's pool."""

    def request(
        self,
        method: str,
        url: str,
        *,
        body: bytes | None = None,
        json: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10,
    ) -> Response:
        """`json` is a value to send as JSON, in place of `body`."""
        parts = urlsplit(url)
        origin = origin_of(url)
        defaults = {"User-Agent": f"hubwire/{__version__}"}
        if json is not None:
            body, defaults["Content-Type"] = jsonio.dumps(json), "application/json"
        if parts.username:
            defaults["Authorization"] = basic_auth(
                f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            )
        # Of the names that differ only in case, the last one wins.
        by_name = {item[0].lower(): item for item in (*defaults.items(), *(headers or {}).items())}
        timeout = bounded(timeout)
        try:
            response = self._exchange(method, url, body, dict(by_name.values()), timeout)
        except LocationValueError:
            raise PermanentError(f"{origin} is not an HTTP address.") from None
        except NewConnectionError as error:
            raise TransientError(f"{origin} cannot be reached: {error.__cause__}", no_answer=True) from None
        except (urllib3.exceptions.TimeoutError, TimeoutError):
            raise TransientError(f"{origin} did not answer within {timeout:.3g} s.", no_answer=True) from None
        except (HTTPError, OSError) as error:
            raise TransientError(f"The call to {origin} failed: {error}") from None
        if not 200 <= response.status < 300:
            raise _failure(origin, response)
        return response

    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Response:
        _request_deadline.set(time.monotonic() + timeout)
        limits = urllib3.Timeout(total=timeout, connect=min(timeout, self._connect_timeout))
        raw = self._open(
            method,
            url,
            headers,
            body=body,
            timeout=limits,
            retries=_NO_RETRIES,
            redirect=False,
            preload_content=False,
        )
        content = bytearray()
        try:
            while chunk := raw.read1(65_536, decode_content=True):
                content += chunk
                if len(content) <= MAX_RESPONSE_BYTES:
                    continue
                if raw.status < 300:
                    raise ReplyTooLargeError(
                        f"The reply is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB."
                    )
                # The status says what kind of failure it is, however long the body.
                raw.close()
                break
        except BaseException:
            raw.close()
            raise
        finally:
            raw.release_conn()
        return Response(raw.status, raw.headers, bytes(content))

    def _open(
        self, method: str, url: str, headers: Mapping[str, str], **options: Any
    ) -> urllib3.BaseHTTPResponse:
        parts = parse_url(url)
        origin = parts.host, parts.port, parts.scheme or "http"
        if (pool := self._by_origin.get(origin)) is None:
            if len(self._by_origin) >= _MAX_ORIGINS:
                self._by_origin.clear()
            pool = self._by_origin[origin] = self._pool(origin[2]).connection_from_host(*origin)
        return pool.urlopen(method, parts.request_uri, headers=headers, assert_same_host=False, **options)

    def _pool(self, scheme: str) -> urllib3.PoolManager:
        if scheme not in self._pools:
            try:
                context = self._tls.context() if scheme == "https" else None
            except OSError as error:
                named = [self._tls.ca, self._tls.certificate, self._tls.key]
                files = ", ".join(name for name in named if name and "\n" not in name)
                raise TransientError(f"The TLS settings cannot be loaded ({files}): {error}") from None
            checks = ssl.CERT_REQUIRED if self._tls.verify else ssl.CERT_NONE
            pool = urllib3.PoolManager(maxsize=256, ssl_context=context, cert_reqs=checks)
            pool.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
            self._pools.setdefault(scheme, pool)
        return self._pools[scheme]


def path_segment(name: str) -> str:
    """Unescaped, a name of dots alone would be taken for a step up the path."""
    return quote(name, safe="") if name.strip(".") else "%2E" * len(name)


def basic_auth(user_and_password: str) -> str:
    return urllib3.make_headers(basic_auth=user_and_password, basic_auth_encoding="utf-8")["authorization"]


def _failure(origin: str, response: Response) -> TransientError | PermanentError:
    status = response.status
    excerpt = " ".join(response.body[: 4 * _EXCERPT_CHARACTERS].decode(errors="replace").split())
    if len(excerpt) > _EXCERPT_CHARACTERS:
        # Cut between words: half of an echoed secret would get past the redactor.
        excerpt = excerpt[:_EXCERPT_CHARACTERS].rpartition(" ")[0] + " ..."
    if 300 <= status < 400:
        excerpt = "Redirects are not followed; use the final address."
    message = f"{origin} answered {status}" + (f": {excerpt}" if excerpt else ".")
    error: TransientError | PermanentError = PermanentError(message)
    if status in _TRANSIENT or status >= 500:
        error = TransientError(message, retry_after=_seconds(response.headers.get("Retry-After")))
    error.http_status, error.http_body = status, response.body
    return error


def _seconds(retry_after: str | None) -> float | None:
    """Retry-After is a number or a date. Anything else leaves the usual backoff in force."""
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except ValueError:
            return None
    return min(seconds, 86_400) if seconds > 0 else None
