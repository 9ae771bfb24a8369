"""Calls a function on many items in a thread pool."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Is told how many items are done, and how many there are.
Progress = Callable[[int, int], None]

# Submitting no more than this keeps memory flat. `Executor.map` would submit every item at once.
_MOST_PENDING = 512
_SECONDS_BETWEEN_REPORTS = 0.1


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], threads: int, progress: Progress | None = None
) -> list[R]:
    """Return the results in the order of `items`. `progress` is called on the caller's thread.

    After a failure no new item is started, and the earliest item's exception is raised.
    """
    results: dict[int, R] = {}
    failures: dict[int, BaseException] = {}
    stop = threading.Event()

    def run(index: int) -> None:
        if stop.is_set():
            return
        try:
            results[index] = function(items[index])
        except BaseException as error:
            failures[index] = error
            stop.set()

    indexes = iter(range(len(items)))
    pending: set[Future[None]] = set()
    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            if not stop.is_set():
                room = _MOST_PENDING - len(pending)
                pending |= {pool.submit(run, index) for index in islice(indexes, room)}
            if progress:
                progress(len(results), len(items))
            if not pending:
                break
            pending = wait(pending, _SECONDS_BETWEEN_REPORTS).not_done
    finally:
        stop.set()
        # Ctrl-C must not wait for a stalled request, as leaving a `with` block would.
        pool.shutdown(wait=False)
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(items))]
