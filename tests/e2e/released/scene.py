"""The cluster that the released results were recorded on: the demo's, and three more namespaces."""

import contextlib
from pathlib import Path

from examples.demo.scene import demo_cluster
from tests.sandbox.webhooks import Webhooks

ROOT = Path(__file__).parents[3]
DATA = Path(__file__).parent / "data"
INPUTS = DATA / "inputs"


def add_net_admin(pod, _request):
    pod["spec"]["containers"][0]["securityContext"]["capabilities"]["add"] = ["NET_ADMIN"]


@contextlib.contextmanager
def recorded_cluster():
    with demo_cluster() as cluster:
        cluster.make_namespace("mesh")
        cluster.make_namespace(
            "locked", labels={"pod-security.kubernetes.io/enforce": "restricted"}
        )
        cluster.kubectl("apply", "-f", INPUTS / "workloads.yaml")
        _add_policy_group(cluster, cluster.make_namespace("governed"))
        with Webhooks(cluster, "mesh") as webhooks:
            webhooks.mutating("mesh.example.com", add_net_admin, configuration="zz-mesh")
            yield cluster


def _add_policy_group(cluster, namespace):
    cluster.kubectl("apply", "-f", ROOT / "deploy" / "policygroup-crd.yaml")
    cluster.wait_for(
        lambda: cluster.exists("/apis/secaudit.dev/v1alpha1/policygroups"), "the PolicyGroup CRD"
    )
    policies = f"--from-file={INPUTS / 'registries'}"
    cluster.kubectl("create", "configmap", "registry-policies", "-n", namespace, policies)
    cluster.kubectl("apply", "-n", namespace, "-f", INPUTS / "policygroup.yaml")
