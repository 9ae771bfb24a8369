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
    # It times out even for one request at a time, so holding requests back would not help it.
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
        try:
            yield
        finally:
            self._finish(sent_among, time.monotonic() - started)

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
            self._loads[webhook].hangs = True
            self._changed.notify_all()

    def _has_room(self, loads: list[_Load]) -> bool:
        if self._only_thread not in (None, threading.get_ident()):
            return False
        return all(load.hangs or load.in_flight < load.limit for load in loads)

    def _finish(self, sent_among: dict[Hook, int], seconds: float) -> None:
        with self._changed:
            for webhook in sent_among:
                load = self._loads[webhook]
                load.in_flight -= 1
                load.hangs = load.hangs and seconds >= webhook.timeout
            # The wait for a webhook that hangs says nothing about the others.
            seconds -= sum(each.timeout for each in sent_among if self._loads[each].hangs)
            for webhook, in_flight in sent_among.items():
                load = self._loads[webhook]
                load.limit = next_limit(load.limit, in_flight, seconds / webhook.timeout)
            self._changed.notify_all()


def next_limit(limit: int, in_flight: int, share_of_timeout: float) -> int:
    """The limit after one reply. It grows only if a webhook with one worker would still cope."""
    if share_of_timeout >= _SAFE_SHARE:
        return max(1, min(limit, in_flight // 2))
    would_cope = share_of_timeout * (limit + 1) / limit < _SAFE_SHARE
    return limit + 1 if in_flight == limit and would_cope else limit


def pacer_of(view: ClusterView) -> Pacer:
    return view.once("pacer", Pacer)
