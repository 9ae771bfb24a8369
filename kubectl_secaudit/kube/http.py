"""One HTTP exchange over kept-alive connections: no retry, no redirect, bounded time and size."""

import http.client
import ssl
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3 import exceptions

from kubectl_secaudit import __version__
from kubectl_secaudit.kube import library, trace
from kubectl_secaudit.kube.auth.tls import tls_context
from kubectl_secaudit.kube.connections import tuned
from kubectl_secaudit.kube.errors import config_error, excerpt
from kubectl_secaudit.kube.proxies import proxy_for
from kubectl_secaudit.model.objects import Json

_USER_AGENT = ("User-Agent", f"kubectl-secaudit/{__version__}")
_CONNECT_TIMEOUT = 10.0
_CHUNK = 1 << 20
_NO_RETRIES = urllib3.Retry(False)
_ADDRESS_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify")


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    # A name may repeat.
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes | None = None
    timeout: float | None = None
    # The largest reply, in bytes after decompression.
    limit: int = 1 << 29


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes


class NoReply(Exception):
    """`kind` is connect, tls, timeout, broken or huge. The text is a clause on what happened."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


class Endpoint:
    """A server that is described as a kubeconfig's cluster entry is. Thread-safe."""

    def __init__(self, cluster: Json, connections: int, client_pem: bytes | None = None) -> None:
        self._url: str = cluster["server"]
        url = urlsplit(self._url)
        settings = library.load_settings({k: cluster[k] for k in _ADDRESS_FIELDS if k in cluster})
        settings.connection_pool_maxsize = connections
        self._proxy = proxy_for(self._url, cluster.get("proxy-url"))
        if self._proxy:
            settings.proxy, settings.proxy_headers = self._proxy.url, self._proxy.headers
        if not settings.verify_ssl:
            warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)
        extra = {}
        if url.scheme == "https":
            # One context for all connections, so that certificates are parsed once.
            extra["ssl_context"] = tls_context(cluster, client_pem)
            if self._proxy and self._proxy.url.startswith("https:"):
                settings.proxy_ssl_context = tls_context(cluster, None)
        try:
            self._pool: Any = library.pool_manager(settings).connection_from_url(self._url, extra)
        except exceptions.LocationValueError:
            raise config_error(f"{self._url!r} is not a usable address; correct it.") from None
        self._pool.ConnectionCls = tuned(self._pool.ConnectionCls)
        # A proxy that forwards plain HTTP, with no tunnel, needs the whole URL.
        self._prefix = self._url if self._pool.proxy and url.scheme == "http" else url.path

    def exchange(self, request: Request) -> Reply:
        started = time.monotonic()
        result: object = "interrupted"
        try:
            reply = self._exchange(request)
            result = reply.status
            return reply
        except NoReply as error:
            result = f"failed ({error})"
            raise
        finally:
            seconds = time.monotonic() - started
            trace.request(request.method, self._url + request.path, result, seconds)

    def _exchange(self, request: Request) -> Reply:
        timeout = request.timeout
        try:
            response = self._pool.urlopen(
                request.method,
                self._prefix + request.path,
                body=request.body,
                headers=_headers(request),
                timeout=_timeouts(timeout),
                retries=_NO_RETRIES,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            return Reply(response.status, response.headers, _read(response, request.limit))
        except (exceptions.HTTPError, http.client.HTTPException, OSError, ValueError) as error:
            kind, text = _explain(error, timeout)
            through = f", through the proxy {self._proxy.address}" if self._proxy else ""
            raise NoReply(kind, text + through) from None


def _headers(request: Request) -> urllib3.HTTPHeaderDict:
    headers = urllib3.HTTPHeaderDict((_USER_AGENT, *request.headers))
    headers.setdefault("Accept", "application/json")
    if request.body is not None:
        headers["Content-Type"] = "application/json"
    return headers


def _timeouts(seconds: float | None) -> urllib3.Timeout:
    connect = _CONNECT_TIMEOUT if seconds else None
    return urllib3.Timeout(total=seconds, connect=connect, read=None)


def _read(response: urllib3.BaseHTTPResponse, limit: int) -> bytes:
    chunks = []
    size = 0
    try:
        while chunk := response.read(_CHUNK):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise NoReply("huge", f"the reply is larger than {limit >> 20} MiB")
            if len(chunk) < _CHUNK and response.length_remaining == 0:
                break
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()
    return b"".join(chunks)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = (each for each in error.args if isinstance(each, BaseException))
        error = error.__cause__ or next(wrapped, None) or error.__context__


def _explain(error: Exception, timeout: float | None) -> tuple[str, str]:
    """In words that are the same on every run: urllib3's own hold memory addresses."""
    causes = list(_causes(error))
    root = causes[-1]

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(TimeoutError):
        if caused_by(exceptions.ConnectTimeoutError) or timeout is None:
            return "timeout", "the connection timed out"
        return "timeout", f"timed out with no complete reply in {timeout:g}s"
    if isinstance(root, ssl.SSLCertVerificationError):
        return "tls", f"its TLS certificate is not trusted ({excerpt(root.verify_message)})"
    if isinstance(root, ssl.SSLError) and "EOF" not in str(root):
        return "tls", f"the TLS handshake failed ({str(root.reason).lower().replace('_', ' ')})"
    if caused_by(exceptions.NewConnectionError, exceptions.ProxyError):
        words = excerpt(getattr(root, "strerror", None) or str(root))
        return "connect", words[:1].lower() + words[1:]
    if isinstance(error, ValueError):
        return "connect", "its address or TLS server name is not valid"
    return "broken", "the connection was reset or closed before the reply was complete"
