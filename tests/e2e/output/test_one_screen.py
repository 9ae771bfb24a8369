"""A cluster with real injectors reads in one screen, and every command counts it alike."""

import json

import pytest

from tests.builders import container, deployment, pod
from tests.e2e.output.meshed import INJECTORS, manifest_flags, meshed_cluster
from tests.sandbox.commands import Secaudit

pytestmark = pytest.mark.slow

NAMED = [
    *("linkerd-proxy", "linkerd-init (NET_ADMIN, NET_RAW)", "vault-agent-init"),
    *("opentelemetry-auto-instrumentation-python", "hostPort:4143", "hostPath:/var/run/aesmd"),
]


@pytest.fixture(scope="module")
def scene(shared_data):
    with meshed_cluster(shared_data) as both:
        yield both


@pytest.fixture
def run(scene):
    secaudit = Secaudit(scene[0].kubeconfig)
    return lambda *arguments, **options: secaudit.in_process(
        *arguments, env={"COLUMNS": "80"}, **options
    )


def assert_one_screen(result):
    assert result.code == 0, result
    lines = result.out.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    text = " ".join(result.out.split())
    assert [name for name in [*NAMED, *INJECTORS] if name not in text] == []
    return text


@pytest.mark.parametrize("replay", ["all", "off"])
def test_diff(run, replay):
    text = assert_one_screen(run("diff", "-A", f"--replay={replay}"))
    assert ("not proven" in text) == (replay == "off")
    assert text.endswith("24 workloads: 0 fail, 21 have only low changes, 3 clean.")


@pytest.mark.parametrize("replay", ["all", "off"])
def test_audit(run, replay, tmp_path):
    # Cilium and Longhorn need what the baseline forbids.
    (config := tmp_path / "advisory.json").write_text(json.dumps({"all": "advisory"}))
    packs = ["--policy-pack=admission", "--policy-pack=baseline"]
    configs = ["--policy-pack-config=", f"--policy-pack-config={config}"]
    text = assert_one_screen(run("audit", "-A", f"--replay={replay}", *packs, *configs))
    assert "baseline/hostPathVolumes" in text


def test_audit_says_once_what_the_mesh_violates_everywhere(run):
    text = " ".join(run("audit", "-A", "--replay=all").out.split())
    assert text.count('"linkerd-init" must not add the capability') == 1


def test_one_high_change_comes_first_and_is_counted(run, scene):
    def strip(pod, _request):
        if pod["metadata"]["labels"].get("app.kubernetes.io/name") == "prometheus-operator":
            del pod["spec"]["securityContext"]["runAsNonRoot"]

    hook = scene[1].mutating("stripper", strip)
    try:
        table = run("diff", "-A", "--replay=all").out
        summary = run("diff", "-A", "-ojson").json["summary"]
    finally:
        scene[1].remove(hook)
    block, _ = table.split("Other changes by admission")
    assert block.startswith("Deployment monitoring/prometheus-operator\n")
    assert "[check: security-setting-lost]" in " ".join(block.split())
    assert "linkerd" not in block
    assert "24 workloads: 1 fails, 20 have only low changes, 3 clean." in table
    assert summary["failing"] == 1


def test_init_containers_of_two_webhooks_are_in_the_pods_order(run):
    workload = deployment(namespace="monitoring", initContainers=[container("own")])
    for written in (workload, deployment(namespace="monitoring")):
        out = run("diff", "-f-", "--replay=all", "-owide", stdin=written).out
        text = " ".join(out.split())
        vault = text.index("[vault-agent-init] admitted: hashicorp/vault:1.21.1 (position 1)")
        assert vault < text.index("(position 2; NET_ADMIN, NET_RAW) by: linkerd")
        assert "{" not in text


def test_all_commands_count_the_same_workloads(run, scene, shared_data):
    solo = scene[0].create(pod("solo"), "kube-system")
    try:
        for targets in (["-A"], manifest_flags(shared_data)):
            for command in (["diff"], ["audit"], ["selinux", "--node-selinux=on"]):
                has_pod = targets == ["-A"] and command == ["audit"]
                total = "24 workloads and 1 running pod: " if has_pod else "24 workloads: "
                assert f"\n{total}" in "\n" + run(*command, *targets).out
    finally:
        scene[0].delete(solo)
