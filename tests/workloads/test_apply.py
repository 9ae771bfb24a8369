"""The merged object is the one that `kubectl apply` gives, as the real server stores each."""

import random

import pytest
from deepdiff import DeepDiff

from kubectl_secaudit.workloads.apply import applied, merge_patch
from tests.builders import container, deployment

MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}


def some(generator, items):
    return generator.sample(items, generator.randrange(len(items) + 1))


def random_deployment(generator, name):
    pick = generator.choice
    volumes = [
        {"name": each, **pick([{"emptyDir": {}}, {"configMap": {"name": pick("xy")}}])}
        for each in some(generator, ["a", "b", "c"])
    ]
    containers = [
        container(
            each,
            env=[{"name": key, "value": pick("12")} for key in some(generator, list("ABCD"))],
            **pick(
                [{}, {"args": some(generator, ["-a", "-b"])}, {"securityContext": {"runAsUser": 1}}]
            ),
        )
        for each in ["app", *some(generator, ["side", "logs"])]
    ]
    generator.shuffle(containers)
    spec = {
        "containers": containers,
        "volumes": volumes,
        "tolerations": some(generator, [{"operator": "Exists"}]),
    }
    obj = deployment(
        name,
        replicas=pick([0, None]),
        labels={key: pick("12") for key in some(generator, ["x", "y"])},
        **{key: value for key, value in spec.items() if value},
    )
    obj["spec"].update(paused=True, **pick([{}, {"strategy": {"type": "Recreate"}}]))
    if notes := some(generator, ["p", "q"]):
        obj["metadata"]["annotations"] = dict.fromkeys(notes, "1")
    return obj


def essence(obj):
    """Where the server puts the items that only the live object has is left open."""
    containers = obj["spec"]["template"]["spec"]["containers"]
    for items in (containers, *(each.get("env", []) for each in containers)):
        items.sort(key=lambda item: item["name"] in ("OTHER", "injected"))
    annotations = obj["metadata"].get("annotations", {})
    return obj["spec"], {key: value for key, value in annotations.items() if "/" not in key}


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_a_file_is_merged_as_kubectl_merges_it(cluster, namespace, seed):
    generator, names = random.Random(seed), [f"w{n}" for n in range(25)]
    first, second = ([random_deployment(generator, name) for name in names] for _ in range(2))
    cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=first)
    for name in names:
        by_others = {
            "containers": [container("app", env=[{"name": "OTHER"}]), container("injected")]
        }
        drift = {
            "metadata": {"annotations": {"other": "1"}},
            "spec": {"template": {"spec": by_others}},
        }
        cluster.patch(
            f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}", drift, "strategic"
        )
    words = ("apply", "--dry-run=server", "-o", "json", "-n", namespace, "-f", "-")
    expected = cluster.kubectl(*words, stdin=second).json["items"]
    for written, by_kubectl in zip(second, expected, strict=True):
        path = cluster.path(written, namespace)
        live = cluster.get(path)
        patch = merge_patch(live, applied(live, written))
        ours = cluster.request("PATCH", f"{path}?dryRun=All", patch, headers=MERGE_PATCH).json
        assert not DeepDiff(essence(by_kubectl), essence(ours))


def test_a_custom_resources_lists_are_replaced_whole():
    def rollout(*names):
        spec = {"template": {"spec": {"containers": [container(name) for name in names]}}}
        return {"apiVersion": "argoproj.io/v1alpha1", "metadata": {}, "spec": spec}

    assert applied(rollout("app", "injected"), rollout("app"))["spec"] == rollout("app")["spec"]
