"""Two changes to urllib3's connections: a timeout for the whole reply, and one write a request."""

import http.client
import io
import socket
import time
from typing import Any


def tuned(connection_class: type) -> type:
    """A subclass of a pool's connection class, be it plain, TLS or SOCKS."""

    class Connection(connection_class):  # type: ignore[misc]
        response_class = _DeadlineResponse
        _held: list[bytes] | None = None

        def request(self, *arguments: Any, **keywords: Any) -> None:
            # Headers and body sent apart cost both sides a second TLS record and wake-up.
            held = self._held = []
            try:
                super().request(*arguments, **keywords)
            finally:
                self._held = None
            self.send(b"".join(held))

        def send(self, data: bytes) -> None:
            if self._held is None:
                super().send(data)
            else:
                self._held.append(data)

    return Connection


class _DeadlineResponse(http.client.HTTPResponse):
    """Must be complete within the socket's timeout, which urllib3 sets to the time left.

    The socket's own would start anew with each byte that drips in.
    """

    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        seconds = sock.gettimeout()
        if seconds is not None:
            self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock, seconds), 1 << 16)


class _DeadlineReader(io.RawIOBase):
    def __init__(self, stream: io.RawIOBase, sock: socket.socket, seconds: float) -> None:
        self._stream = stream
        self._socket = sock
        self._deadline = time.monotonic() + seconds
        self._is_first_read = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        # Most replies come in one read, for which the socket's timeout is right already.
        if not self._is_first_read:
            left = self._deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError("timed out")
            self._socket.settimeout(left)
        self._is_first_read = False
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()
