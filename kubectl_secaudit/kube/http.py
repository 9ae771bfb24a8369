"""One HTTP exchange over kept-alive connections: no retry, no redirect, bounded time and size.

The `kubernetes` package provides the API client and its connection pool. Its typed models are
never used, because they drop the fields that they do not know.
"""

import http.client
import io
import json
import logging
import socket
import ssl
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import urllib3
from kubernetes.client import ApiClient, Configuration
from urllib3 import exceptions
from urllib3.contrib.socks import SOCKSProxyManager

from kubectl_secaudit import __version__
from kubectl_secaudit.kube.auth.tls import tls_context
from kubectl_secaudit.kube.errors import config_error, excerpt
from kubectl_secaudit.kube.proxies import Proxy, proxy_for
from kubectl_secaudit.kube.replies import NoReply, Reply
from kubectl_secaudit.model.masking import mask_text
from kubectl_secaudit.model.objects import Json

_USER_AGENT = ("User-Agent", f"kubectl-secaudit/{__version__}")
_CONNECT_TIMEOUT = 10.0
# The seconds by which a reply may overrun its time. Most then need no system call to enforce it.
_DEADLINE_SLACK = 0.1
_CHUNK = 1 << 20

# The log of -v. It is never given a header or a body.
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    # A name may repeat.
    headers: tuple[tuple[str, str], ...] = ()
    body: Json | None = None
    # Seconds for the whole exchange. None is no limit.
    timeout: float | None = None
    # The largest reply, in bytes after decompression.
    limit: int = 1 << 29


class Endpoint:
    """The connections to one server, which a kubeconfig cluster entry describes. Thread-safe."""

    def __init__(self, cluster: Json, connections: int, client_pem: bytes | None = None) -> None:
        self._url: str = cluster["server"]
        self._proxy = proxy_for(self._url, cluster.get("proxy-url"))
        url = urlsplit(self._url)
        if cluster.get("insecure-skip-tls-verify"):
            warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)
        tls = {}
        if url.scheme == "https":
            # The client takes a key only as a file, so it gets a ready context. Older clients
            # also set `ca_certs` to the public CAs, which urllib3 would add to that context.
            tls = {"ssl_context": tls_context(cluster, client_pem), "ca_certs": None}
        try:
            if self._proxy:
                manager = _proxy_pools(self._proxy, cluster, connections)
            else:
                manager = _api_client_pools(cluster, connections)
            self._pool = manager.connection_from_url(self._url, tls)
        except exceptions.LocationValueError:
            raise config_error(f"{self._url!r} is not a usable address; correct it.") from None
        self._pool.ConnectionCls = _with_deadline(self._pool.ConnectionCls)
        # A proxy that forwards plain HTTP, with no tunnel, needs the whole URL.
        self._prefix = self._url if self._pool.proxy and url.scheme == "http" else url.path

    def exchange(self, request: Request) -> Reply:
        """Send a request and read its whole reply. Raises NoReply."""
        started = time.monotonic()
        try:
            reply = self._send(request)
        except NoReply as error:
            self._log_result(request, f"failed ({error})", started)
            raise
        self._log_result(request, str(reply.status), started)
        return reply

    def _log_result(self, request: Request, result: str, started: float) -> None:
        if _log.isEnabledFor(logging.INFO):
            url = mask_text(self._url + request.path)
            milliseconds = (time.monotonic() - started) * 1000
            _log.info("%s %s %s in %.0f ms", request.method, url, result, milliseconds)

    def _send(self, request: Request) -> Reply:
        headers = urllib3.HTTPHeaderDict((_USER_AGENT, *request.headers))
        headers.setdefault("Accept", "application/json")
        body = None
        if request.body is not None:
            headers.setdefault("Content-Type", "application/json")
            body = json.dumps(request.body, separators=(",", ":"), check_circular=False).encode()
        connect_timeout = _CONNECT_TIMEOUT if request.timeout else None
        try:
            response = self._pool.urlopen(
                request.method,
                self._prefix + request.path,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(total=request.timeout, connect=connect_timeout, read=None),
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            return Reply(response.status, response.headers, _read(response, request.limit))
        except (exceptions.HTTPError, http.client.HTTPException, OSError, ValueError) as error:
            failure = _explain(error, request.timeout)
            through = f", through the proxy {self._proxy.address}" if self._proxy else ""
            raise NoReply(failure.kind, f"{failure}{through}") from None


def _api_client_pools(cluster: Json, connections: int) -> urllib3.PoolManager:
    settings = Configuration(host=cluster["server"])
    settings.verify_ssl = not cluster.get("insecure-skip-tls-verify")
    settings.tls_server_name = cluster.get("tls-server-name")
    settings.connection_pool_maxsize = connections
    # The client would choose a proxy from the environment, by other rules than kubectl's.
    settings.proxy = None
    pools: urllib3.PoolManager = ApiClient(settings).rest_client.pool_manager
    return pools


def _proxy_pools(proxy: Proxy, cluster: Json, connections: int) -> urllib3.PoolManager:
    """Connect through a proxy. Before version 37, the client has no SOCKS and no proxy CA."""
    name = cluster.get("tls-server-name")
    if proxy.url.startswith("socks"):
        return SOCKSProxyManager(proxy.url, maxsize=connections, server_hostname=name)
    return urllib3.ProxyManager(
        proxy.url,
        proxy_headers=proxy.headers,
        proxy_ssl_context=tls_context(cluster, None) if proxy.url.startswith("https:") else None,
        maxsize=connections,
        server_hostname=name,
    )


def _with_deadline(connection_class: type) -> type:
    """Subclass a pool's connection class, so that its timeout covers the whole reply.

    A socket's own timeout starts again with each byte, so it never ends a reply that drips in.
    """

    class Connection(connection_class):  # type: ignore[misc]
        response_class = _DeadlineResponse

    return Connection


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        # urllib3 has just set the socket's timeout to the time that the request has left.
        if (seconds := sock.gettimeout()) is not None:
            self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock, seconds))


class _DeadlineReader(io.RawIOBase):
    """Lowers the socket's timeout to the time that is left, before each read."""

    def __init__(self, stream: io.RawIOBase, sock: socket.socket, seconds: float) -> None:
        self._stream = stream
        self._socket = sock
        self._timeout = seconds
        self._deadline = time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if left < self._timeout - _DEADLINE_SLACK:
            self._socket.settimeout(left)
            self._timeout = left
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _read(response: urllib3.BaseHTTPResponse, limit: int) -> bytes:
    chunks = []
    size = 0
    try:
        while chunk := response.read(_CHUNK):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                response.close()
                raise NoReply("huge", f"the reply is larger than {limit >> 20} MiB")
    finally:
        response.release_conn()
    return b"".join(chunks)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = (each for each in error.args if isinstance(each, BaseException))
        error = error.__cause__ or next(wrapped, None) or error.__context__


def _explain(error: Exception, timeout: float | None) -> NoReply:
    """Describe a failure in stable words. urllib3's own messages hold memory addresses."""
    causes = list(_causes(error))
    root = causes[-1]

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(TimeoutError):
        if caused_by(exceptions.ConnectTimeoutError) or timeout is None:
            return NoReply("timeout", "the connection timed out")
        return NoReply("timeout", f"timed out with no complete reply in {timeout:g}s")
    if isinstance(root, ssl.SSLCertVerificationError):
        return NoReply(
            "tls", f"its TLS certificate is not trusted ({excerpt(root.verify_message)})"
        )
    if isinstance(root, ssl.SSLError) and "EOF" not in str(root):
        return NoReply(
            "tls", f"the TLS handshake failed ({str(root.reason).lower().replace('_', ' ')})"
        )
    if caused_by(exceptions.NewConnectionError, exceptions.ProxyError):
        words = excerpt(getattr(root, "strerror", None) or str(root))
        return NoReply("connect", words[:1].lower() + words[1:])
    if isinstance(error, ValueError):
        return NoReply("connect", "its address or TLS server name is not valid")
    return NoReply("broken", "the connection was reset or closed before the reply was complete")
