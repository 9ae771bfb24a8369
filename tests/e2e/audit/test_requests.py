"""Each command dry-runs the pod of each workload once, as the server's audit log shows."""

from collections import Counter

import pytest

from tests.builders import csi_driver, deployment, mounting
from tests.e2e.selinux.scenes import A, bind

COUNT = 20


def pod_dry_runs(cluster, namespace):
    paths = (each["requestURI"] for each in cluster.plugin_requests())
    return sum(f"/namespaces/{namespace}/pods?" in path and "dryRun=All" in path for path in paths)


@pytest.mark.parametrize(
    "command",
    [("audit", "--node-selinux=on"), ("selinux", "--node-selinux=on"), ("diff",)],
    ids=lambda command: command[0],
)
def test_one_dry_run_for_each_workload(cluster, namespace, secaudit, command):
    cluster.apply(csi_driver())
    bind(cluster, namespace)
    for number in range(COUNT):
        cluster.create(deployment(f"web-{number}", **mounting(A)), namespace)
    result = secaudit.in_process(*command, "-n", namespace, "-o", "json")
    assert Counter(each["status"] for each in result.json["workloads"]) == {"admitted": COUNT}
    assert pod_dry_runs(cluster, namespace) == COUNT


def test_one_dry_run_for_a_target_whose_volume_admission_adds(
    cluster, namespace, secaudit, webhooks
):
    webhooks.mutating("injector", lambda pod, _: pod["spec"].update(mounting(A)))
    bind(cluster, namespace)
    cluster.create(deployment("web"), namespace)
    flags = "-n", namespace, "--node-selinux=on", "-o", "json"
    assert secaudit.in_process("selinux", "deploy/web", *flags).json["summary"]["volumes"] == 1
    assert pod_dry_runs(cluster, namespace) == 1
