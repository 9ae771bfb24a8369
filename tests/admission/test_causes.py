"""A request that the server cut off is blamed on webhooks only if they can account for it."""

import pytest

from kubectl_secaudit.admission.causes import longest_wait
from kubectl_secaudit.admission.chain import Hook


def hook(seconds, reinvocation=None):
    spec = {"name": "hook.example.com", "timeoutSeconds": seconds}
    spec = {"timeoutSeconds": seconds, "reinvocationPolicy": reinvocation}
    return Hook("webhook", "hook", "configuration", reinvocation is not None, spec)


@pytest.mark.parametrize(
    ("hooks", "seconds"),
    [
        ([], 0),
        ([hook(10, "Never"), hook(5, "Never")], 15),
        ([hook(10, "IfNeeded"), hook(5, "Never")], 25),
        ([hook(30), hook(20)], 30),
        ([hook(10, "Never"), hook(30), hook(20)], 40),
    ],
)
def test_the_longest_wait(hooks, seconds):
    assert longest_wait(hooks) == seconds
