"""Keeps a run gentle on a busy server, and short against a dead one."""

import threading
import time

from kubectl_secaudit.kube.errors import ClusterError


class Limiter:
    """Bounds requests in flight. The bound halves when the server throttles, and creeps back."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._in_flight = 0
        self._last_cut = 0.0
        self._changed = threading.Condition(threading.Lock())

    def __enter__(self) -> None:
        with self._changed:
            while self._in_flight >= int(self._limit):
                self._changed.wait()
            self._in_flight += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify(max(0, int(self._limit) - self._in_flight))

    def throttled(self, sent_at: float) -> None:
        with self._changed:
            # Requests that were in flight together tell of one overload, not of many.
            if sent_at >= self._last_cut:
                self._limit = max(1.0, self._limit / 2)
                self._last_cut = time.monotonic()

    def served(self) -> None:
        # Each 429 costs its request a second or more, so the bound grows slowly.
        if self._limit < self._most:
            with self._changed:
                self._limit = min(self._most, self._limit + 0.1 / self._limit)


class Breaker:
    """After `threshold` failures in a row, calls fail at once with the last one's cause.

    After a rest one call is let through, and its success ends the refusals. The rest is several
    times what the failure cost, so a thing that stays dead takes a small share of the run.
    Times are those of `time.monotonic`.
    """

    def __init__(self, threshold: int, shortest_rest: float) -> None:
        self._threshold = threshold
        self._shortest_rest = shortest_rest
        self._lock = threading.Lock()
        self._failures = 0
        self._cause: ClusterError | None = None
        self._last_success = self._tripped_at = self._next_try = self._rest = 0.0

    def check(self) -> None:
        if self._cause is None:
            return
        with self._lock:
            now = time.monotonic()
            if self._cause is not None and now < self._next_try:
                raise self._cause.with_traceback(None)
            self._next_try = now + self._rest

    def tripped_since(self, moment: float) -> ClusterError | None:
        """For a call that passed `check`, and has been waiting since."""
        return self._cause if self._tripped_at > moment else None

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._cause, self._last_success = 0, None, time.monotonic()

    def failed(self, cause: ClusterError, started: float, *, surely: bool = False) -> None:
        with self._lock:
            # A few slow failures end up holding every thread, and then end in a row. Only those
            # that no success overtook say something about the calls still to come.
            if started >= self._last_success:
                self._failures += 1
            if surely or self._failures >= self._threshold:
                self._cause, self._tripped_at = cause, time.monotonic()
                self._rest = max(self._shortest_rest, 4 * (self._tripped_at - started))
                self._next_try = self._tripped_at + self._rest
