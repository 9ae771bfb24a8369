"""Makes a timeout cover a whole reply. A socket's own starts anew with each byte that drips in."""

import http.client
import io
import socket
import time
from typing import Any


class DeadlineResponse(http.client.HTTPResponse):
    """Must be complete within the socket's timeout, which urllib3 sets to the time left."""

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
