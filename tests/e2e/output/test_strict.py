"""--strict, from the command line on a real control plane."""

import pytest

from tests.builders import deployment

ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "new"}}
APPROXIMATE = [ACCOUNT, deployment(serviceAccountName="new")]


@pytest.mark.parametrize("command", ["diff", "audit"])
def test_an_approximate_workload_fails_only_with_strict(namespace, secaudit, command):
    def run(*flags):
        return secaudit.in_process(command, "-f-", "-n", namespace, *flags, stdin=APPROXIMATE)

    lenient, strict = run("-ojson"), run("--strict")
    assert (lenient.code, lenient.json["summary"]["clean"]) == (0, 0)
    assert "stand-in" in [each["code"] for each in lenient.json["workloads"][0]["assumptions"]]
    assert strict.code == 2
    assert "--strict gives exit 2: 1 result is approximate." in strict.out


def test_passthrough_keeps_an_approximate_input_back(namespace, secaudit):
    run = secaudit("audit", "-f-", "-n", namespace, "--passthrough", "--strict", stdin=APPROXIMATE)
    assert (run.code, run.out) == (2, "")
    assert "--strict gives exit 2" in run.err
