"""Faults as a user meets them: what was checked is reported, and the rest is unchecked."""

import threading
import time
from collections import Counter

import pytest

from tests.builders import deployment, mounting
from tests.e2e.selinux import scenes as storage
from tests.kube.scenes import exec_user
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.commands import Secaudit
from tests.sandbox.faulty_proxy import is_dry_run
from tests.sandbox.webhooks import Webhooks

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


@pytest.mark.slow
@pytest.mark.parametrize("command", ["diff", "probe", "selinux", "audit"])
def test_no_single_failing_request_turns_findings_into_a_pass(
    cluster, namespace, webhooks, secaudit, proxy, quick_retries, command
):
    storage.bind(cluster, namespace)
    for name, level in (("a", storage.A), ("b", storage.B)):
        spec = mounting(level, automountServiceAccountToken=False)
        cluster.create(deployment(name, **spec), namespace)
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


@pytest.mark.slow
@pytest.mark.parametrize("comes_back", [False, True])
def test_the_server_is_killed_in_mid_run(new_cluster, comes_back):
    own = new_cluster(controllers=())
    for index in range(200):
        own.create(deployment(f"web-{index:03}"))

    def kill():
        own.stop_apiserver()
        if comes_back:
            own.start_apiserver()

    killer = threading.Thread(target=kill)

    def kill_at_the_fiftieth(pod, _request):
        if pod["metadata"].get("labels", {}).get("app") == "web-050" and killer.ident is None:
            killer.start()
            time.sleep(1)

    with Webhooks(own) as webhooks:
        webhooks.validating("killer", kill_at_the_fiftieth)
        result = Secaudit(own.kubeconfig)("diff", "-o", "json", "--concurrency=2")
        killer.join()
    workloads = result.json["workloads"]
    unchecked = [each for each in workloads if each["status"] != "admitted"]
    assert len(workloads) == 200
    assert len(unchecked) < 160
    assert unchecked or comes_back
    assert {each["status"] for each in unchecked} <= {"unchecked"}
    assert result.code == (2 if unchecked else 0)
    if not comes_back:
        assert {each["reasonCode"] for each in unchecked} == {"unreachable"}
