import pytest

from tests.workloads.helpers import define_kind

KINDS = {
    "RayCluster": "ray.io",
    "ScaledJob": "keda.sh",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io",
    "Pipeline": "example.com",
}


@pytest.fixture(scope="module", autouse=True)
def served_kinds(cluster):
    """Serve the operators' kinds for one module only, since every listing would ask for them."""
    for kind, group in KINDS.items():
        define_kind(cluster, group, kind)
    cluster.wait_for(lambda: set(KINDS.values()) <= _groups(cluster), "the new groups")
    yield
    for kind, group in KINDS.items():
        name = f"{kind.lower()}s.{group}"
        cluster.delete(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
    cluster.wait_for(lambda: "ray.io" not in _groups(cluster), "the groups to go")


def _groups(cluster):
    return {group["name"] for group in cluster.get("/apis")["groups"]}
