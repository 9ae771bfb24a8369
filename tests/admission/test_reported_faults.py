"""Faults that people reported in public, each on the real control plane."""

import pytest

from tests.admission.scenes import (
    APPARMOR,
    ENFORCE,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    UNCONFINED,
    annotate,
    changes,
    container,
    deployment,
    innocent,
    only,
    rows,
    strip,
    strip_apparmor,
)
from tests.sandbox.webhooks import Webhooks

SLEEPS = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}


def test_cilium_loses_its_apparmor_profile(cluster, secaudit, shared_data):
    """intel/intel-device-plugins-for-kubernetes#1943"""
    chart = str(shared_data / "manifests" / "cilium-1.16.5.yaml")
    assert secaudit("diff", "-f", chart).code == 0
    with Webhooks(cluster, "kube-system") as webhooks:
        only_cilium = {"objectSelector": {"matchLabels": {"k8s-app": "cilium"}}}
        webhooks.mutating("sgx", strip_apparmor, **only_cilium)
        from_file = secaudit("diff", "-f", chart, "-o", "json")
        cluster.kubectl("apply", "-f", chart)
        try:
            live = secaudit("diff", "ds/cilium", "-n", "kube-system", "-o", "json")
        finally:
            cluster.kubectl("delete", "--wait=false", "-f", chart)
    for result in (from_file, live):
        found = {(w["kind"], w["name"]): rows(w) for w in result.json["workloads"] if w["changes"]}
        assert found == {
            ("DaemonSet", "cilium"): [("high", "removed", APPARMOR, "sgx.example.com")]
        }
        assert result.code == 1


def test_the_guilty_one_of_two_webhooks_is_named(webhooks, diff):
    """intel/intel-device-plugins-for-kubernetes#1943"""
    webhooks.mutating("fpga", innocent)
    webhooks.mutating("sgx", strip_apparmor)
    result = diff(deployment(securityContext=UNCONFINED), "--replay=all")
    (change,) = only(result)["changes"]
    assert change["before"] == {"type": "Unconfined"}
    assert (
        change["message"] == "The runtime's default AppArmor profile applies instead of Unconfined."
    )
    assert (change["source"]["name"], change["source"]["evidence"]) == ("sgx.example.com", "replay")
    (advice,) = result.json["advice"]
    assert advice["fitsBuildBefore"] == "v0.30"
    assert "spec.securityContext.seLinuxChangePolicy" in advice["fieldsAtRisk"]


@pytest.mark.scenario
def test_a_sidecar_that_loses_its_restart_policy_blocks_start_up(webhooks, diff):
    """aws/aws-app-mesh-controller-for-k8s#774"""
    webhooks.mutating("mesh", strip("initContainers", 0, "restartPolicy"))
    workload = only(diff(deployment(initContainers=[container("logs", restartPolicy="Always")])))
    path = "spec.initContainers[logs].restartPolicy"
    assert rows(workload) == [("medium", "removed", path, "mesh.example.com")]
    assert "blocks start-up for ever" in workload["changes"][0]["message"]


@pytest.mark.parametrize("evidence", ["replay", "audit-log"])
def test_a_field_that_one_webhook_adds_and_another_strips(cluster, webhooks, diff, evidence):
    """GoogleCloudPlatform/gcs-fuse-csi-driver#322"""
    sidecar = container("fuse", restartPolicy="Always")
    webhooks.mutating("fuse", lambda pod, _: pod["spec"].update(initContainers=[dict(sidecar)]))
    webhooks.mutating("old", strip("initContainers", 0, "restartPolicy"))
    flag = "--replay=all" if evidence == "replay" else f"--audit-log={cluster.audit_log}"
    result = diff(deployment(), flag)
    path = "spec.initContainers[fuse].restartPolicy"
    assert rows(only(result)) == [
        ("medium", "removed", path, "old.example.com"),
        ("low", "added", "spec.initContainers", "fuse.example.com"),
    ]
    assert changes(only(result))[path]["addedBy"]["name"] == "fuse.example.com"
    assert result.code == 1


@pytest.mark.scenario
@pytest.mark.parametrize("flag", ["--replay=all", "--replay=off", "--audit-log"])
def test_a_probe_that_loses_its_handler_gets_the_pod_refused(cluster, webhooks, diff, flag):
    """bank-vaults/vault-secrets-webhook#80"""
    webhooks.mutating("vault", strip("containers", 0, "livenessProbe", "grpc"))
    flags = [flag, str(cluster.audit_log)] if flag == "--audit-log" else [flag]
    result = diff(deployment(app={"livenessProbe": {"grpc": {"port": 80}}}), *flags)
    workload = only(result)
    assert (result.code, workload["status"], workload["reasonCode"]) == (1, "denied", "invalid")
    assert "must specify a handler type" in workload["reason"]
    path = "spec.containers[app].livenessProbe.grpc"
    assert rows(workload) == [("medium", "removed", path, "vault.example.com")]
    assert workload["templatePasses"] is True


def test_a_sleep_hook_refused_through_a_webhook(webhooks, diff):
    """Azure/AKS#4657"""
    webhooks.mutating("old", strip("containers", 0, "lifecycle", "preStop", "sleep"))
    workload = only(diff(deployment(app=SLEEPS), "--replay=all"))
    assert workload["status"] == "denied"
    path = "spec.containers[app].lifecycle.preStop.sleep"
    assert rows(workload) == [("medium", "removed", path, "old.example.com")]


@pytest.mark.slow
def test_a_sleep_hook_refused_because_its_gate_is_off(new_cluster, secaudit):
    """kubernetes/kubernetes#122488. The probe's gate is on, and must not share the blame."""
    app = {**SLEEPS, "livenessProbe": {"grpc": {"port": 80}}}
    cluster = new_cluster("1.29", controllers=["clusterrole-aggregation"])
    namespace = cluster.make_namespace()
    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        for kubeconfig in (cluster.kubeconfig, cluster.user(namespace, role="edit").kubeconfig):
            arguments = ("diff", "-f", "-", "-n", namespace, "-o", "json", "--replay=all")
            workload = only(secaudit(*arguments, stdin=deployment(app=app), kubeconfig=kubeconfig))
            (change,) = workload["changes"]
            assert change["source"]["type"] == "feature-gate"
            assert change["source"]["name"] == "PodLifecycleSleepAction"
            assert (workload["status"], workload["templatePasses"]) == ("denied", False)


@pytest.mark.scenario
def test_a_replaced_security_context_is_no_old_build(webhooks, diff):
    """istio/istio#20409"""
    webhooks.mutating("mesh", lambda pod, _: pod["spec"].update(securityContext={"fsGroup": 1337}))
    result = diff(deployment(securityContext={"runAsUser": 1000}))
    assert rows(only(result)) == [
        ("high", "removed", "spec.securityContext.runAsUser", "mesh.example.com"),
        ("low", "added", "spec.securityContext.fsGroup", "mesh.example.com"),
    ]
    assert "k8s.io/api" not in result.out


def test_order_matters_for_env_and_init_containers_only(webhooks, diff):
    """DataDog/datadog-agent#12820"""

    def reorder(pod, _request):
        spec = pod["spec"]
        spec["containers"][0]["env"].append({"name": "HOST", "value": "agent"})
        spec["initContainers"][0]["env"].reverse()
        spec["initContainers"].reverse()
        spec["volumes"].reverse()

    webhooks.mutating("agent", reorder)
    url, host = {"name": "URL", "value": "http://$(HOST)"}, {"name": "HOST", "value": "db"}
    workload = deployment(
        app={"env": [url]},
        initContainers=[container("first", env=[host, url]), container("second")],
        volumes=[{"name": "a"}, {"name": "b"}],
    )
    found = only(diff(workload, "--replay=all"))
    assert rows(found) == [
        ("medium", "added", "spec.containers[app].env[HOST]", "agent.example.com"),
        ("medium", "moved", "spec.initContainers[first]", "agent.example.com"),
        ("medium", "moved", "spec.initContainers[first].env[HOST]", "agent.example.com"),
    ]
    assert "will not expand" in found["changes"][0]["message"]
    assert "will not expand" in found["changes"][2]["message"]


@pytest.mark.scenario
def test_injected_parts_get_a_restricted_pod_refused(cluster, namespace, webhooks, diff):
    """DataDog/helm-charts#1307"""

    def inject(pod, _request):
        pod["spec"]["initContainers"] = [container("library")]
        pod["spec"]["volumes"].append({"name": "socket", "hostPath": {"path": "/run/agent"}})

    cluster.patch(
        f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {ENFORCE: "restricted"}}}
    )
    webhooks.mutating("bystander", innocent)
    webhooks.mutating("agent", inject)
    compliant = deployment(
        app={"securityContext": RESTRICTED_CONTAINER}, securityContext=RESTRICTED_POD
    )
    workload = only(diff(compliant, "--replay=all"))
    assert (workload["status"], workload["reasonCode"]) == ("denied", "pod-security")
    assert workload["templatePasses"] is True
    assert rows(workload) == [
        ("low", "added", "spec.initContainers", "agent.example.com"),
        ("low", "added", "spec.volumes[socket]", "agent.example.com"),
    ]
    assert all(change["causedRefusal"] for change in workload["changes"])
    assert "restrictedVolumes" in workload["changes"][1]["message"]
    assert only(diff(deployment(), "--replay=all"))["templatePasses"] is False


def test_gates_are_named_and_no_webhook(new_cluster, secaudit):
    """canonical/microk8s#3986, and the upgrade test of KEP-1710."""
    cluster = new_cluster(controllers=["clusterrole-aggregation"])
    namespace = cluster.make_namespace()
    opted_out = deployment("stored", securityContext={"seLinuxChangePolicy": "Recursive"})
    cluster.apply(opted_out, namespace)
    cluster.restart(gates={"SELinuxChangePolicy": False, "ProcMountType": False})
    nested = deployment(hostUsers=False, app={"securityContext": {"procMount": "Unmasked"}})
    with_image = deployment(
        app={"volumeMounts": [{"name": "model", "mountPath": "/model"}]},
        volumes=[{"name": "model", "image": {"reference": "example.com/model:1"}}],
    )
    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        for kubeconfig in (cluster.kubeconfig, cluster.user(namespace, role="edit").kubeconfig):

            def found(*targets, stdin=None, kubeconfig=kubeconfig):
                flags = ("-n", namespace, "-o", "json")
                workload = only(
                    secaudit("diff", *targets, *flags, stdin=stdin, kubeconfig=kubeconfig)
                )
                assert {c["source"]["type"] for c in workload["changes"]} == {"feature-gate"}
                return rows(workload)

            path = "spec.securityContext.seLinuxChangePolicy"
            assert found("deploy/stored") == [("high", "removed", path, "SELinuxChangePolicy")]
            assert found("-f", "-", stdin=opted_out) == found("deploy/stored")
            path = "spec.containers[app].securityContext.procMount"
            assert found("-f", "-", stdin=nested) == [("high", "changed", path, "ProcMountType")]
            assert {name for *_, name in found("-f", "-", stdin=with_image)} == {"ImageVolume"}


def test_a_webhook_that_treats_controllers_differently(webhooks, diff):
    """kyverno/kyverno#7222"""

    def for_controllers(pod, request):
        if request["userInfo"]["username"].startswith("system:serviceaccount:kube-system:"):
            strip_apparmor(pod, request)

    hook = webhooks.mutating("policy", for_controllers)
    workload = deployment(securityContext=UNCONFINED)
    as_caller = diff(workload)
    assert rows(only(as_caller)) == []
    assert any("--as-controller" in note for note in as_caller.json["notes"])
    result = diff(workload, "--as-controller", "--replay=all")
    assert rows(only(result)) == [("high", "removed", APPARMOR, "policy.example.com")]
    assert "--as-controller" not in result.out
    account = "system:serviceaccount:kube-system:replicaset-controller"
    assert hook.replays[0].request["userInfo"]["username"] == account


def test_the_pod_has_its_real_owner(webhooks, diff):
    """kyverno/kyverno#1338"""

    def by_owner(pod, request):
        owners = pod["metadata"].get("ownerReferences", [{"kind": "none"}])
        annotate("owner", owners[0]["kind"])(pod, request)

    webhooks.mutating("policy", by_owner)
    bare = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bare"},
        "spec": {"containers": [container()]},
    }
    report = diff(deployment(), bare).json
    assert [w["changes"][0]["after"] for w in report["workloads"]] == ["ReplicaSet", "none"]


def test_a_token_turned_off_too_late_is_mounted_all_the_same(webhooks, diff):
    """kyverno/kyverno#3236"""
    webhooks.mutating(
        "policy", lambda pod, _: pod["spec"].update(automountServiceAccountToken=False)
    )
    workload = only(diff(deployment()))
    assert rows(workload) == [
        ("low", "added", "spec.automountServiceAccountToken", "policy.example.com")
    ]
    assert "mounted all the same" in workload["changes"][0]["message"]


def test_a_pod_made_while_a_webhook_was_down(cluster, namespace, webhooks, diff):
    """Azure/azure-workload-identity#540"""
    down = webhooks.mutating("identity", annotate("identity"), failurePolicy="Ignore", down=True)
    webhooks.mutating("other", annotate("other"))
    cluster.apply(deployment(replicas=1), namespace)
    (early,) = (pod["metadata"]["name"] for pod in cluster.pods(namespace, "app=web"))
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        (note,) = only(diff(flag))["notes"]
        assert "identity.example.com" in note
        assert "down" in note

    webhooks.remove(down)
    webhooks.mutating("identity", annotate("identity"))
    cluster.apply(deployment(replicas=2), namespace)
    cluster.pods(namespace, "app=web", at_least=2)
    workload = only(diff("--running"))
    found = changes(workload)
    assert early not in found["metadata.annotations.identity"]["pods"]
    assert early in found["metadata.annotations.other"]["pods"]
    assert workload["notes"] == [
        f"Unlike the other pods, {early} did not get metadata.annotations.identity."
    ]
