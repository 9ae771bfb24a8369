"""The model of LimitRanges, compared with the real server."""

import pytest

from kubectl_secaudit.apiserver.limit_ranger import (
    limit_range_violations,
    with_limit_range_defaults,
)


def limit_range(*limits):
    return {
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "bounds"},
        "spec": {"limits": list(limits)},
    }


def sized(name, requests=None, limits=None, **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "app:1", "resources": resources, **fields}


@pytest.mark.parametrize(
    "limit",
    [
        {"type": "Container", "max": {"cpu": 2, "memory": "1.5Gi"}},
        {"type": "Container", "min": {"cpu": 0.1, "memory": "1000k"}, "default": {"cpu": "1000m"}},
        {"type": "Container", "max": {"cpu": "2"}, "defaultRequest": {"cpu": "1"}, "min": {}},
        {"type": "Pod", "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": 1.5}},
    ],
)
def test_a_limit_range_gets_the_servers_defaults(cluster, limit):
    stored = cluster.create(limit_range(limit), "default", dry_run=True)
    assert with_limit_range_defaults(limit_range(limit))["spec"] == stored["spec"]


PODS = [
    {"containers": [sized("a")]},
    {"containers": [sized("a", {"cpu": "700m"})]},
    {"containers": [sized("a", {"cpu": "10m"}, {"cpu": "400m"})]},
    {"containers": [sized("a", {"cpu": "0"}, {"memory": "200Mi"})]},
    {"containers": [sized("a", limits={"cpu": "3", "memory": "2Gi"})]},
    {"containers": [sized(name, limits={"cpu": "400m", "memory": "600Mi"}) for name in "abc"]},
    {"containers": [sized("a", limits={"cpu": "300m", "memory": "100Mi"})]},
    {
        "containers": [sized("a", limits={"cpu": "100m", "memory": "100M"})],
        "initContainers": [
            sized("proxy", limits={"cpu": "400m", "memory": "1Gi"}, restartPolicy="Always"),
            sized("setup", {"cpu": "900m"}, {"cpu": "900m", "memory": "1Gi"}),
        ],
    },
]


@pytest.mark.parametrize(
    "limits",
    [
        [{"type": "Container", "default": {"cpu": "500m"}}, {"type": "Pod", "max": {"cpu": "1"}}],
        [{"type": "Container", "min": {"cpu": "200m"}, "max": {"cpu": "2", "memory": "1Gi"}}],
        [{"type": "Container", "maxLimitRequestRatio": {"cpu": "3"}}],
        [{"type": "Pod", "min": {"cpu": "200m"}, "max": {"memory": "1Gi"}}],
        [{"type": "Pod", "maxLimitRequestRatio": {"cpu": "1500m"}}],
    ],
)
def test_violations_are_the_servers(cluster, namespace, limits):
    stored = cluster.create(limit_range(*limits), namespace)
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
    pods = [{"metadata": {"name": "web"}, "spec": spec} for spec in PODS]

    def complaint(pod):
        return cluster.request("POST", path, pod, check=False).json.get("message", "")

    cluster.wait_for(lambda: any(map(complaint, pods)))
    for pod in pods:
        said = complaint(pod).partition(": ")[2]
        modelled = limit_range_violations(pod, [stored])
        assert bool(said) == bool(modelled), (said, modelled)
        if "must be less than" in said:
            assert modelled[0] == said
        else:
            assert len(said.strip("[]")) == len(", ".join(modelled)), (said, modelled)
            assert all(each in said for each in modelled), (said, modelled)
