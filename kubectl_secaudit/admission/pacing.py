"""Keeps the run from overloading a webhook that fails open, since real pods would then skip it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.cluster_view import ClusterView

# The part of a webhook's timeout that a reply may take.
_SAFE_SHARE = 0.5


@dataclass(slots=True)
class _Load:
    limit: int = 1
    in_flight: int = 0
    # It has timed out for requests that were sent alone, so a timeout is no sign of overload.
    has_hung: bool = False
    # It has not answered since, so holding requests back would not help it.
    hangs: bool = False


class Pacer:
    """Limits the requests in flight to each webhook. Thread-safe."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._loads: defaultdict[Hook, _Load] = defaultdict(_Load)
        self._only_thread: int | None = None

    @contextmanager
    def slot(self, webhooks: Sequence[Hook]) -> Iterator[None]:
        """Wait until each webhook has room, and learn from how long the request then takes."""
        if not webhooks:
            yield
            return
        with self._changed:
            loads = {webhook: self._loads[webhook] for webhook in webhooks}
            self._changed.wait_for(lambda: self._has_room(list(loads.values())))
            for load in loads.values():
                load.in_flight += 1
            sent_among = {webhook: load.in_flight for webhook, load in loads.items()}
        started = time.monotonic()
        seconds = None
        try:
            yield
            seconds = time.monotonic() - started
        finally:
            self._finish(sent_among, seconds)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Let only this thread call webhooks that fail open."""
        with self._changed:
            self._changed.wait_for(lambda: self._only_thread is None)
            self._only_thread = threading.get_ident()
            self._changed.wait_for(lambda: not any(x.in_flight for x in self._loads.values()))
        try:
            yield
        finally:
            with self._changed:
                self._only_thread = None
                self._changed.notify_all()

    def mark_hanging(self, webhook: Hook) -> None:
        with self._changed:
            self._loads[webhook].hangs = self._loads[webhook].has_hung = True
            self._changed.notify_all()

    def _has_room(self, loads: list[_Load]) -> bool:
        if self._only_thread not in (None, threading.get_ident()):
            return False
        return all(load.hangs or load.in_flight < load.limit for load in loads)

    def _finish(self, sent_among: dict[Hook, int], seconds: float | None) -> None:
        """`seconds` is None if there was no reply to learn from."""
        with self._changed:
            for webhook in sent_among:
                self._loads[webhook].in_flight -= 1
            self._changed.notify_all()
            if seconds is None:
                return
            for webhook in sent_among:
                self._loads[webhook].hangs &= seconds >= webhook.timeout
            hung = [w for w in sent_among if self._loads[w].has_hung and seconds >= w.timeout]
            # The wait for a webhook that hangs says nothing about the others.
            seconds -= sum(each.timeout for each in hung)
            for webhook in sent_among.keys() - hung:
                load, share = self._loads[webhook], seconds / webhook.timeout
                load.limit = next_limit(load.limit, sent_among[webhook], share)


def next_limit(limit: int, in_flight: int, share_of_timeout: float) -> int:
    """The limit after one reply. It grows only if a webhook with one worker would still cope."""
    if share_of_timeout >= _SAFE_SHARE:
        return max(1, min(limit, in_flight // 2))
    would_cope = share_of_timeout * (limit + 1) / limit < _SAFE_SHARE
    return limit + 1 if in_flight == limit and would_cope else limit


def pacer_of(view: ClusterView) -> Pacer:
    return view.once("pacer", Pacer)
