"""The helpers for threads and child processes."""

import sys
import threading

import pytest

from kubectl_secaudit.kube import children
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.parallel import parallel_map
from kubectl_secaudit.model.errors import InputError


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


def test_once_computes_a_key_once_and_remembers_a_refusal():
    once, calls = Once(), []

    def compute():
        calls.append(1)
        threading.Event().wait(0.02)
        raise InputError("no")

    def ask(_):
        with pytest.raises(InputError):
            once.get("key", compute)
        return once.get("other", lambda: "value")

    assert parallel_map(ask, range(8), 8) == ["value"] * 8
    assert calls == [1]


@pytest.mark.parametrize(("original", "printed"), [("/users/own", b"/users/own\n"), (None, b"\n")])
def test_a_child_of_the_bundle_gets_the_users_library_path(monkeypatch, original, printed):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/bundle")
    if original:
        monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", original)
    assert children.run(["sh", "-c", "echo $LD_LIBRARY_PATH"]).stdout == printed
