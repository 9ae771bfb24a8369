"""The thread pool's order, failures and memory."""

import threading
import tracemalloc

import pytest

from kubectl_secaudit.kube.parallel import parallel_map


def test_map_runs_side_by_side_and_keeps_the_order():
    together = threading.Barrier(4, timeout=10)
    reports = []

    def square(number):
        together.wait()
        return number * number

    results = parallel_map(square, range(8), 4, lambda *report: reports.append(report))
    assert results == [0, 1, 4, 9, 16, 25, 36, 49]
    assert reports[-1] == (8, 8)


def test_map_stops_at_a_failure():
    started = []

    def invert(number):
        started.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        parallel_map(invert, [1, 0, 2], 1)
    assert started == [1, 0]


def test_the_earliest_items_failure_is_raised():
    second_failed = threading.Event()

    def fail(number):
        if number == 0:
            second_failed.wait(30)
        second_failed.set()
        raise KeyError(number)

    with pytest.raises(KeyError, match="0"):
        parallel_map(fail, [0, 1], 2)


def test_a_slow_item_does_not_hold_up_the_others():
    last_done = threading.Event()

    def run(number):
        if number == 999:
            last_done.set()
        return last_done.wait(30) if number == 0 else True

    assert all(parallel_map(run, range(1000), 2))


def test_an_interrupt_does_not_wait_for_a_running_item():
    started, release = threading.Event(), threading.Event()
    finished = []

    def stall(number):
        started.set()
        release.wait(30)
        finished.append(number)

    def interrupt(_done, _total):
        started.wait(30)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parallel_map(stall, range(3), 1, interrupt)
    assert finished == []
    release.set()


def test_ten_thousand_items_cost_little_more_memory_than_their_results():
    tracemalloc.start()
    try:
        parallel_map(bool, range(10_000), 16)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # A future for each item would take over 15 MB.
    assert peak < 5_000_000


def test_no_items():
    assert parallel_map(bool, [], 4) == []
