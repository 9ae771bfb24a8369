"""Calls a function on many items in a thread pool."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Is told how many items are done, and how many there are.
Progress = Callable[[int, int], None]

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

    # Each thread takes the next item itself. A future for each item would cost time and memory.
    waiting = iter(range(len(items)))
    taking = threading.Lock()

    def next_index() -> int | None:
        with taking:
            return None if stop.is_set() else next(waiting, None)

    def work() -> None:
        while (index := next_index()) is not None:
            try:
                results[index] = function(items[index])
            except BaseException as error:
                failures[index] = error
                stop.set()

    pool = ThreadPoolExecutor(threads)
    try:
        workers = {pool.submit(work) for _ in range(min(threads, len(items)))}
        while True:
            if progress:
                progress(len(results), len(items))
            if not workers:
                break
            workers = wait(workers, _SECONDS_BETWEEN_REPORTS).not_done
    finally:
        stop.set()
        # Ctrl-C must not wait for a stalled request, as leaving a `with` block would.
        pool.shutdown(wait=False)
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(items))]
