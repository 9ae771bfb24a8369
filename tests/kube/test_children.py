"""The environment of child processes."""

import sys

import pytest

from kubectl_secaudit.kube import children


@pytest.mark.parametrize(("original", "printed"), [("/users/own", b"/users/own\n"), (None, b"\n")])
def test_a_child_of_the_bundle_gets_the_users_library_path(monkeypatch, original, printed):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/bundle")
    if original:
        monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", original)
    assert children.run(["sh", "-c", "echo $LD_LIBRARY_PATH"]).stdout == printed
