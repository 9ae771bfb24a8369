"""Loopback proxies in front of the real API server: one that misbehaves, and two plain tunnels.

    with FaultyProxy(cluster) as proxy:
        proxy.fail(reset, when=is_dry_run, after=3, times=2)
        secaudit("diff", kubeconfig=proxy.kubeconfig())

A fault is a function of an Exchange. Requests that no fault takes go to the real server.
"""

import contextlib
import http.client
import json
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

HTML = "<html><head><title>Gateway</title></head><body>Please sign in</body></html>"
_HOP_HEADERS = ("content-length", "transfer-encoding", "connection", "date", "server")


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.closing = threading.Event()

    def serve_tls(self, cluster) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*cluster.certificate("127.0.0.1"))
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    at: float
    client_port: int


@dataclass
class _Rule:
    fault: Callable[["Exchange"], None]
    when: Callable[[Seen], bool]
    after: int
    times: float


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "FaultyProxy"
    _upstream = None

    def handle(self) -> None:
        # Clients time out, distrust the certificate and get killed; that is the point.
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        if self._upstream:
            self._upstream.close()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        port = self.client_address[1]
        self.seen = Seen(self.command, self.path, self.headers, body, time.monotonic(), port)
        self.server.fault_for(self.seen)(self)

    do_POST = do_PATCH = do_GET

    def ask_server(self) -> tuple[int, list[tuple[str, str]], bytes]:
        """The real server's status, headers and body."""
        self._upstream = self._upstream or self.server.connect_upstream()
        path = self.path.removeprefix(self.server.prefix)
        self._upstream.putrequest(self.command, path, skip_host=True, skip_accept_encoding=True)
        for name, value in self.headers.items():
            self._upstream.putheader(name, value)
        self._upstream.endheaders(self.seen.body)
        reply = self._upstream.getresponse()
        headers = [pair for pair in reply.getheaders() if pair[0].lower() not in _HOP_HEADERS]
        return reply.status, headers, reply.read()

    def send(self, status: int, headers, body: bytes) -> None:
        self.wfile.write(self.on_the_wire(status, headers, body))

    @staticmethod
    def on_the_wire(status: int, headers, body: bytes) -> bytes:
        lines = [f"HTTP/1.1 {status} -", *(f"{name}: {value}" for name, value in headers)]
        return (
            "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode("latin-1") + body
        )


class FaultyProxy(_Server):
    """Ends TLS with a certificate from the cluster's CA, so it passes on tokens only."""

    def __init__(self, cluster, *, prefix: str = "", tls: bool = True) -> None:
        super().__init__(Exchange)
        self.cluster = cluster
        self.prefix = prefix
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{prefix}"
        self.requests: list[Seen] = []
        self._rules: list[_Rule] = []
        self._lock = threading.Lock()
        self._trust = ssl.create_default_context(cafile=cluster.ca_file)
        if tls:
            self.serve_tls(cluster)

    def kubeconfig(self, **options):
        return self.cluster.write_kubeconfig(cluster={"server": self.url}, **options)

    def fail(self, fault, *, when=lambda request: True, after: int = 0, times=float("inf")) -> None:
        """Of the requests that `when` picks, let `after` pass, then spoil `times`."""
        with self._lock:
            self._rules.append(_Rule(fault, when, after, times))

    def heal(self) -> None:
        with self._lock:
            self._rules.clear()

    def fault_for(self, request: Seen):
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                if rule.times > 0 and rule.when(request):
                    if rule.after <= 0:
                        rule.times -= 1
                        return rule.fault
                    rule.after -= 1
        return forward

    def connect_upstream(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.cluster.port, context=self._trust)


def is_dry_run(request: Seen) -> bool:
    return request.method == "POST" and "/pods?" in request.path


def forward(exchange: Exchange) -> None:
    exchange.send(*exchange.ask_server())


def stall(exchange: Exchange) -> None:
    exchange.server.closing.wait()
    exchange.close_connection = True


def reset(exchange: Exchange) -> None:
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(exchange.connection.detach())
    exchange.close_connection = True


def cut_short(exchange: Exchange) -> None:
    exchange.wfile.write(exchange.on_the_wire(*exchange.ask_server())[:-20])
    exchange.close_connection = True


def half_json(exchange: Exchange) -> None:
    """Whole as HTTP, but not as JSON."""
    status, headers, body = exchange.ask_server()
    exchange.send(status, headers, body[: len(body) // 2])


def drip(*, headers_at_once: bool):
    """The real reply, a byte at a time, each soon enough to satisfy a socket's timeout."""

    def fault(exchange: Exchange) -> None:
        reply = exchange.on_the_wire(*exchange.ask_server())
        start = reply.index(b"\r\n\r\n") + 4 if headers_at_once else 0
        exchange.wfile.write(reply[:start])
        for index in range(start, len(reply)):
            if exchange.server.closing.wait(0.05):
                break
            exchange.wfile.write(reply[index : index + 1])

    return fault


def answer(status: int, body: str | dict = "", headers: dict | None = None):
    text = json.dumps(body) if isinstance(body, dict) else body
    return lambda exchange: exchange.send(status, (headers or {}).items(), text.encode())


def html(status: int):
    return answer(status, HTML, {"Content-Type": "text/html"})


def api_status(code: int, message: str, headers: dict | None = None, **fields):
    status = {"kind": "Status", "apiVersion": "v1", "code": code, "message": message, **fields}
    return answer(code, status, headers)


class Tunnel(_Server):
    """An HTTP CONNECT and SOCKS5 proxy that leads to the cluster, whatever host is asked for."""

    def __init__(self, cluster, *, tls: bool = False) -> None:
        super().__init__(_TunnelConnection)
        if tls:
            self.serve_tls(cluster)
        self.bytes_carried = 0
        self.cluster_port = cluster.port
        self.address = f"127.0.0.1:{self.port}"
        # The whole CONNECT request, or the host name given to SOCKS.
        self.asked: list[str] = []


class _TunnelConnection(BaseRequestHandler):
    server: Tunnel

    def handle(self) -> None:
        client = self.request
        if not isinstance(client, ssl.SSLSocket) and client.recv(1, socket.MSG_PEEK) == b"\x05":
            self._greet_socks(client)
        else:
            self._greet_http(client)
        upstream = socket.create_connection(("127.0.0.1", self.server.cluster_port))
        with upstream, contextlib.suppress(OSError):
            while not self.server.closing.is_set():
                for source in select.select([client, upstream], [], [], 0.1)[0]:
                    if not (data := source.recv(65536)):
                        return
                    self.server.bytes_carried += len(data)
                    (upstream if source is client else client).sendall(data)

    def _greet_socks(self, client: socket.socket) -> None:
        client.recv(256)
        client.sendall(b"\x05\x00")
        self.server.asked.append(client.recv(512)[5:-2].decode("latin-1"))
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))

    def _greet_http(self, client: socket.socket) -> None:
        head = b""
        while not head.endswith(b"\r\n\r\n") and (data := client.recv(4096)):
            head += data
        self.server.asked.append(head.decode())
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
