"""Faults as a user meets them: what was checked is reported, and the rest is unchecked."""

import signal
import subprocess
from collections import Counter

import pytest

from tests import builders
from tests.e2e.selinux import scenes as storage
from tests.kube.scenes import deployment, exec_user, is_running
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.faulty_proxy import is_dry_run

DIFF = ("diff", "-f", "-", "-o", "json", "--request-timeout=1s")
DEPLOYMENTS = [deployment(f"web-{index}") for index in range(12)]


def outcomes(result):
    return Counter((each["status"], each["reasonCode"]) for each in result.json["workloads"])


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.reset, "unreachable"),
        (faults.html(403), "server-error"),
        pytest.param(faults.stall, "timeout", marks=pytest.mark.slow),
        pytest.param(faults.drip(headers_at_once=True), "timeout", marks=pytest.mark.slow),
        pytest.param(faults.cut_short, "unreachable", marks=pytest.mark.slow),
        pytest.param(faults.html(200), "server-error", marks=pytest.mark.slow),
        pytest.param(
            faults.api_status(503, "shutting down"), "server-error", marks=pytest.mark.slow
        ),
        pytest.param(
            faults.answer(429, "", {"Retry-After": "5"}), "throttled", marks=pytest.mark.slow
        ),
    ],
)
def test_a_fault_in_mid_run(secaudit, proxy, fault, code):
    proxy.fail(fault, when=is_dry_run, after=4)
    result = secaudit(*DIFF, stdin=DEPLOYMENTS, kubeconfig=proxy.kubeconfig())
    assert outcomes(result) == {("admitted", None): 4, ("unchecked", code): 8}
    assert result.code == 2


def test_a_login_that_cannot_be_renewed_in_mid_run(cluster, secaudit, proxy, tmp_path):
    script = f"[ $(wc -l < {tmp_path}/runs) = 1 ] || {{ echo session over >&2; exit 1; }}"
    user = exec_user(tmp_path, {"token": cluster.token}, script=script)
    proxy.fail(faults.api_status(401, "Unauthorized"), when=is_dry_run, after=4)
    config = proxy.kubeconfig(user=user)
    result = secaudit(*DIFF, "--concurrency=1", "-v", stdin=DEPLOYMENTS, kubeconfig=config)
    assert outcomes(result) == {("admitted", None): 4, ("unchecked", "unauthorized"): 8}
    assert "session over" in result.out
    assert "pods?dryRun=All 401" in result.err
    assert cluster.token not in result.out + result.err
    assert result.code == 2


def test_no_kubeconfig_is_one_sentence(secaudit):
    result = secaudit("diff")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "no kubeconfig" in result.err


def interrupt(cluster, secaudit, kubeconfig, is_stuck):
    """Ctrl-C a run that would otherwise wait for ever."""
    command = [secaudit.program, "diff", "--request-timeout=0"]
    environment = secaudit.environment(kubeconfig)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        try:
            cluster.wait_for(is_stuck)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=5)[1] == b""
        finally:
            process.kill()
    assert process.returncode == 130


def test_ctrl_c_ends_stalled_requests(cluster, secaudit, proxy, namespace):
    cluster.create(deployment("web"), namespace)
    proxy.fail(faults.stall, when=is_dry_run)
    config = proxy.kubeconfig(namespace=namespace)
    interrupt(cluster, secaudit, config, lambda: any(map(is_dry_run, proxy.requests)))


def test_ctrl_c_ends_a_credential_plugin_and_its_children(cluster, secaudit, tmp_path):
    pid = tmp_path / "pid"
    user = exec_user(tmp_path, script=f"sleep 600 & echo $! > {pid}; wait")
    config = cluster.write_kubeconfig(user=user)
    interrupt(cluster, secaudit, config, lambda: pid.exists() and pid.read_text())
    cluster.wait_for(lambda: not is_running(int(pid.read_text())))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["diff", "probe", "selinux", "audit"])
def test_no_single_failing_request_turns_findings_into_a_pass(
    cluster, namespace, webhooks, secaudit, proxy, quick_retries, command
):
    storage.bind(cluster, namespace)
    for name, level in (("a", storage.A), ("b", storage.B)):
        spec = builders.mounting(level, automountServiceAccountToken=False)
        cluster.create(builders.deployment(name, **spec), namespace)
    webhooks.mutating("lossy", lambda pod, _: pod["spec"].pop("automountServiceAccountToken", None))
    flags = ["--node-selinux=on"] if command == "selinux" else []
    config = proxy.kubeconfig(namespace=namespace)
    assert secaudit.in_process(command, *flags, kubeconfig=config).code == 1

    def route(request):
        return request.method, request.path.partition("?")[0]

    for broken in sorted(set(map(route, proxy.requests))):
        for fault in (faults.reset, faults.html(404), faults.api_status(503, "shutting down")):
            proxy.heal()
            proxy.fail(fault, when=lambda request, broken=broken: route(request) == broken)
            result = secaudit.in_process(command, *flags, "-ojson", kubeconfig=config)
            assert result.code in (1, 2), broken
            assert "unexpected" not in result.err, broken
            if command == "selinux":
                assert result.json["summary"]["clean"] == 0, broken
