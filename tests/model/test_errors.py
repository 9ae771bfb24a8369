import sys

from kubectl_secaudit.model.errors import how_to_install


def test_the_krew_build_sends_its_user_to_a_clone_and_not_to_pypi(monkeypatch):
    assert how_to_install("pulumi").endswith("pip install 'kubectl-secaudit[pulumi]'")
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert how_to_install("pulumi").endswith("from a clone with: pip install '.[pulumi]'")
