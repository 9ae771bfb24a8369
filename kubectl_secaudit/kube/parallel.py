"""A parallel map that Ctrl-C ends at once.

concurrent.futures joins its threads at exit, so one stalled request would hold the process.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[int, int], None]

_PROGRESS_INTERVAL = 0.1


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], threads: int, progress: Progress | None = None
) -> list[R]:
    """Results in the order of `items`. `progress` is called on the caller's thread.

    After a failure no new item is started, and the earliest item's exception is raised.
    """
    results: dict[int, Any] = {}
    failures: dict[int, BaseException] = {}
    indexes = iter(range(len(items)))
    taking = threading.Lock()
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            with taking:
                index = next(indexes, None)
            if index is None:
                return
            try:
                results[index] = function(items[index])
            except BaseException as error:
                failures[index] = error
                stop.set()

    workers = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(items)))]
    report = progress or (lambda done, total: None)
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                report(len(results), len(items))
                worker.join(_PROGRESS_INTERVAL)
    finally:
        stop.set()
    if failures:
        raise failures[min(failures)]
    report(len(items), len(items))
    return [results[index] for index in range(len(items))]
