"""probe finds the fields that a cluster loses, and says which it could not test."""

import itertools

import pytest

from kubectl_secaudit.apiserver.pod_fields import pod_fields
from kubectl_secaudit.model import field_path
from tests.builders import ENFORCE, manifest
from tests.e2e.mutators import innocent, strip, strip_apparmor
from tests.e2e.results import APPARMOR
from tests.paths import parse
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import Deny, Webhooks


def lost(found):
    return {change["path"]: change["source"]["name"] for change in found["lost"]}


def untested(found):
    return {each["path"]: each["reason"] for each in found["untested"]}


@pytest.mark.scenario
def test_a_sound_cluster_loses_nothing_and_refuses_no_sample(cluster, probe):
    code, found = probe()
    assert (code, found["status"], found["lost"]) == (0, "admitted", [])
    assert found["kept"] > 70
    assert "feature gate" in untested(found)[
        "spec.containers[app].restartPolicy"
    ] or cluster.version < (1, 34)
    refused = {path for path, reason in untested(found).items() if "refused" in reason}
    assert refused <= {"spec.containers[app].restartPolicy"}


@pytest.mark.slow
def test_the_samples_of_gated_fields_are_valid(new_cluster, secaudit):
    off = [
        "ImageVolume",
        "ContainerStopSignals",
        "EnvFiles",
        "ContainerRestartRules",
        "HostnameOverride",
    ]
    off += [
        "ClusterTrustBundle",
        "ClusterTrustBundleProjection",
        "PodCertificateRequest",
        "CrossNamespaceVolumeDataSource",
    ]
    cluster = new_cluster(controllers=(), gates=dict.fromkeys(off, True))
    result = secaudit(
        "probe", "-n", cluster.make_namespace(), "-o", "json", kubeconfig=cluster.kubeconfig
    )
    (found,) = result.json["namespaces"]
    assert found["lost"] == []
    assert [
        reason
        for reason in untested(found).values()
        if "newer" not in reason and "was found" not in reason
    ] == []


def test_what_the_namespace_forbids_is_untested(cluster, namespace, probe):
    cluster.patch(
        f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {ENFORCE: "restricted"}}}
    )
    hard = {"limits.cpu": "1", "limits.memory": "1Gi"}
    quota = cluster.apply(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}), namespace)
    cluster.set_status(quota, {"hard": hard, "used": dict.fromkeys(hard, "0")})
    code, found = probe()
    assert (code, found["lost"]) == (0, [])
    assert "violates PodSecurity" in untested(found)["spec.hostPID"]
    assert "quota" in untested(found)["spec.resources"]
    assert APPARMOR not in untested(found)


def test_a_tenant_is_not_alarmed_by_gates(cluster, namespace, probe):
    for rights in ({"role": "edit"}, {"rules": [rule("create", "pods")]}):
        code, found = probe(kubeconfig=cluster.user(namespace, **rights).kubeconfig)
        assert (code, found["lost"]) == (0, [])
        assert "ImageVolume" in untested(found)["spec.volumes[image].image"]


@pytest.mark.parametrize("replay", ["all", "off"])
def test_a_field_whose_loss_gets_the_pod_refused_is_lost(webhooks, probe, replay):
    def old(pod, request):
        strip_apparmor(pod, request)
        strip("containers", 0, "livenessProbe", "grpc")(pod, request)

    webhooks.mutating("old", old)
    code, found = probe(f"--replay={replay}")
    assert code == 1
    assert lost(found) == dict.fromkeys(
        [APPARMOR, "spec.containers[app].livenessProbe.grpc"], "old.example.com"
    )


def test_a_namespace_that_refuses_every_probe_pod_is_unchecked(webhooks, probe):
    def own_registry(pod, _request):
        if not pod["spec"]["containers"][0]["image"].startswith("example.com/"):
            raise Deny("foreign image")

    webhooks.validating("registry", own_registry)
    code, found = probe()
    assert (code, found["status"], found["reasonCode"]) == (2, "unchecked", "probe-refused")
    assert probe("--image", "example.com/app:1")[0] == 0


def test_a_missing_namespace_is_unchecked(cluster, secaudit):
    result = secaudit("probe", "-n", "unborn", "-o", "json")
    assert (result.code, result.json["namespaces"][0]["reasonCode"]) == (2, "namespace-missing")
    assert result.json["namespaces"][0]["reason"].endswith("Check -n, or create the namespace.")


@pytest.mark.slow
def test_every_namespace_is_probed_and_equal_ones_are_grouped(new_cluster, secaudit):
    cluster = new_cluster(controllers=["serviceaccount"])
    odd = cluster.make_namespace()
    with Webhooks(cluster, None) as webhooks:
        webhooks.mutating(
            "inside",
            lambda pod, request: request["namespace"] == odd and strip_apparmor(pod, request),
        )
        report = secaudit("probe", "-A", "-o", "json", kubeconfig=cluster.kubeconfig).json
        table = secaudit("probe", "-A", kubeconfig=cluster.kubeconfig).out
    assert [each["name"] for each in report["namespaces"] if each["lost"]] == [odd]
    assert len(report["namespaces"]) == 5
    assert "4 namespaces with the same result" in table


def test_a_real_old_build_loses_exactly_the_fields_newer_than_itself(
    cluster, webhooks, old_webhook, probe
):
    _, sound = probe()
    unsupported = {field_path.shape(parse(path)) for path in untested(sound)}
    webhooks.mutating("bystander", innocent)
    old_webhook("old.example.com")
    code, found = probe("--replay=all")
    newer = {shape for shape, field in pod_fields().items() if field.since > 29} - unsupported
    assert {field_path.shape(parse(path)) for path in lost(found)} == newer
    assert (code, set(lost(found).values())) == (1, {"old.example.com"})


def test_a_limit_on_whole_pods_is_met(cluster, namespace, probe):
    limits = {"limits": [{"type": "Pod", "max": {"cpu": "4"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    code, found = probe()
    assert (code, found["status"]) == (0, "admitted")


@pytest.mark.parametrize("admitted", [1, 3])
def test_a_webhook_that_starts_to_deny_every_pod_leaves_it_unchecked(probe, webhooks, admitted):
    calls = itertools.count()

    def tire(pod, request):
        if next(calls) >= admitted:
            raise Deny("enough")

    webhooks.validating("guard", tire)
    code, found = probe("--replay", "off")
    assert (code, found["status"], found["reasonCode"]) == (2, "unchecked", "probe-refused")
    assert "denied later" in found["reason"]
