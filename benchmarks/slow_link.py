"""A relay on loopback that delays every byte, as the link to a distant cluster does."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def slow_link(port: int, round_trip: float) -> Iterator[int]:
    """Gives a port that leads to `port`. The bandwidth is not limited."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                time.sleep(round_trip)  # The TCP handshake.
                back = _in_background(_carry, server, self.request, round_trip / 2)
                _carry(self.request, server, round_trip / 2)
                back.join()

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Relay) as relay:
        _in_background(relay.serve_forever)
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def _in_background(function, *arguments) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _carry(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Copy until the source closes. Reading goes on while earlier bytes wait."""
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 20):
                chunks.put((time.monotonic() + delay, chunk))
        chunks.put((0, b""))

    _in_background(read)
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        for due, chunk in iter(chunks.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
