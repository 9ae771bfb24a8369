"""The table that `selinux` prints."""

from tests.builders import (
    cron_job,
    deployment,
    mounting,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    bind,
)

TABLE = """
Volume csi:cephfs.csi.ceph.com:shop-data
  Claim: shop/data

  high mount conflict, after the upgrade (certain)
    GROUP  LABEL     POLICY       PODS  USED BY
    1      s0:c1,c0  MountOption  0     Deployment shop/db
    2      none      MountOption  0     CronJob shop/backup
    In conflict: group 1 with 2.
    Some of these pods ask for an SELinux context, and some for none. A node
    mounts a volume with one context only. Once SELinuxMount is on, as it is by
    default from 1.37, if two of them land on one node, the later pod stays in
    ContainerCreating.

  Fix: Set the level s0:c1,c0 on CronJob shop/backup.
    kubectl patch cronjob/backup -n shop --type strategic -p '{"spec":{"jobTemplate":\
{"spec":{"template":{"spec":{"securityContext":{"seLinuxOptions":{"level":"s0:c1,c0"}}}}}}}}'
    - Pods with one level are no longer isolated from each other by SELinux.

2 workloads: 2 fail, 0 clean. Checked 1 volume, and found 1 conflict.
"""


def test_the_table(namespace, add, secaudit, live):
    add(deployment("db", **mounting(A)), cron_job("backup", pod=mounting(privileged=True)))
    result = secaudit("selinux", "-n", namespace, "--node-selinux=on", env={"COLUMNS": "80"})
    assert result.out.replace(namespace, "shop").split() == TABLE.split()
    assert all(len(line) <= 80 for line in result.out.splitlines() if "kubectl" not in line)


def test_a_printed_patch_goes_to_the_cluster_that_was_checked(cluster, namespace, secaudit):
    bind(cluster, namespace)
    cluster.apply(workload("Deployment", "web", pod=mounting(), replicas=2), namespace)
    flags = ("-n", namespace, "--node-selinux=on", "--kubeconfig", cluster.kubeconfig)
    (command,) = (
        line for line in secaudit("selinux", *flags).out.splitlines() if "kubectl patch" in line
    )
    assert f" --kubeconfig={cluster.kubeconfig} " in command
