"""Values that threads share."""

import threading

import pytest

from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.parallel import parallel_map
from kubectl_secaudit.model.errors import InputError


def test_once_computes_a_key_once_and_remembers_an_error():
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
