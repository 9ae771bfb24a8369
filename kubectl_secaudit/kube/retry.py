"""When to repeat a failed request, when to slow down, and when to stop asking a dead server."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import TypeVar

from kubectl_secaudit.kube.errors import ClusterError, CutOff, RequestTest
from kubectl_secaudit.kube.replies import Reply
from kubectl_secaudit.model.objects import Json

T = TypeVar("T")

# Seconds before each retry. The last value repeats.
_BACKOFF = (0.05, 0.2, 0.5, 1.0, 1.5)
_REMEMBERED_SUCCESSES = 64


class AttemptFailed(Exception):
    """An attempt failed because of the server or the network, not because of the request."""

    def __init__(self, error: ClusterError, retries: int, retry_after: float | None = None) -> None:
        super().__init__(error)
        self.error = error
        self.retries = retries
        self.retry_after = retry_after


def with_retries(attempt: Callable[[], T], seconds: float) -> T:
    """Call `attempt` until it succeeds or has no retries left. No retry starts after `seconds`."""
    give_up_at = time.monotonic() + seconds
    retries = 0
    while True:
        try:
            return attempt()
        except AttemptFailed as failure:
            backoff = _BACKOFF[min(retries, len(_BACKOFF) - 1)]
            # The jitter keeps threads that failed together from coming back together.
            pause = max(backoff, failure.retry_after or 0) + random.uniform(0, backoff / 4)
            if retries >= failure.retries or time.monotonic() + pause > give_up_at:
                raise
        time.sleep(pause)
        retries += 1


def retry_after(reply: Reply) -> float | None:
    """The seconds that a reply's Retry-After header asks us to wait."""
    value = reply.headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


class Limiter:
    """Limits the requests in flight. The limit halves on a 429, and then slowly grows back."""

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
            # Requests that were in flight together count as one overload.
            if sent_at >= self._last_cut:
                self._limit = max(1.0, self._limit / 2)
                self._last_cut = time.monotonic()

    def served(self) -> None:
        # Each 429 costs its request a second or more, so the limit grows slowly.
        if self._limit < self._most:
            with self._changed:
                self._limit = min(self._most, self._limit + 0.1 / self._limit)


class HeldBack:
    """The dry-runs that are not sent, because others like them were cut off by the server."""

    def __init__(self) -> None:
        self._groups: list[tuple[RequestTest, str]] = []
        self._successes: deque[tuple[float, str, Json]] = deque(maxlen=_REMEMBERED_SUCCESSES)

    def check(self, path: str, body: Json) -> None:
        for belongs, message in self._groups:
            if belongs(path, body):
                raise CutOff(message, lambda _: None, was_sent=False)

    def succeeded(self, path: str, body: Json) -> None:
        self._successes.append((time.monotonic(), path, body))

    def add(self, belongs: RequestTest, message: str, since: float) -> None:
        """Hold a group back, unless one of it has succeeded while the others were waiting."""
        if not any(at > since and belongs(path, body) for at, path, body in self._successes.copy()):
            self._groups.append((belongs, message))


class Breaker:
    """A circuit breaker: after `threshold` failures in a row, calls fail at once with that error.

    After a rest, one call is let through, and its success resets the breaker. The rest is several
    times as long as the failed call took, so a server that stays down uses little of the run.
    All times come from `time.monotonic`.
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
        """The error that tripped the breaker after `moment`, for a call that has been waiting."""
        return self._cause if self._tripped_at > moment else None

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._cause, self._last_success = 0, None, time.monotonic()

    def failed(self, cause: ClusterError, started: float, *, surely: bool = False) -> None:
        with self._lock:
            # A few slow calls can fill every thread and then fail in a row, although others work.
            # So a failure counts only if no call has succeeded since it started.
            if started >= self._last_success:
                self._failures += 1
            if surely or self._failures >= self._threshold:
                self._cause, self._tripped_at = cause, time.monotonic()
                self._rest = max(self._shortest_rest, 4 * (self._tripped_at - started))
                self._next_try = self._tripped_at + self._rest
