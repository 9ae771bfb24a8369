"""Cases in which a plausible shortcut gives a wrong answer."""

import pytest

from kubectl_secaudit.admission.admitter import Admitter
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.kube.cluster import connect
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.workloads.live import list_workloads
from tests.admission.scenes import (
    APPARMOR,
    UNCONFINED,
    annotate,
    container,
    deployment,
    innocent,
    only,
    rows,
    strip,
    strip_apparmor,
)
from tests.sandbox.cluster import manifest
from tests.sandbox.faulty_proxy import FaultyProxy, html
from tests.sandbox.webhooks import Deny, creating


def test_an_annotation_that_lifts_apparmor_is_high(webhooks, diff):
    key = "container.apparmor.security.beta.kubernetes.io/app"
    webhooks.mutating("lax", annotate(key, "unconfined"))
    assert rows(only(diff(deployment()))) == [
        ("high", "added", f'metadata.annotations["{key}"]', "lax.example.com")
    ]


def test_a_stateful_pod_whose_name_is_taken_still_has_an_ordinal(
    cluster, namespace, webhooks, diff
):
    cluster.apply(
        {**deployment("db", replicas=1, securityContext=UNCONFINED), "kind": "StatefulSet"},
        namespace,
    )
    cluster.pods(namespace, "app=db")
    webhooks.mutating(
        "by-name",
        lambda pod, request: (
            request.get("name", "").startswith("db-") and strip_apparmor(pod, request)
        ),
    )
    assert rows(only(diff())) == [("high", "removed", APPARMOR, "by-name.example.com")]


def test_an_update_says_which_webhooks_may_see_it_differently(cluster, namespace, webhooks, diff):
    (on_create,) = creating("deployments", "apps")
    webhooks.mutating("on-update", innocent, rules=[{**on_create, "operations": ["UPDATE"]}])
    assert only(diff(deployment()))["notes"] == []
    cluster.apply(deployment(), namespace)
    assert "on-update.example.com" in only(diff(deployment()))["notes"][0]


def test_a_namespace_that_goes_in_mid_run_gets_no_stand_in(cluster, namespace):
    cluster.apply(deployment(), namespace)
    connection = connect(ConnectionOptions(kubeconfig=str(cluster.kubeconfig)))
    targets = list_workloads(connection, namespace)
    admitter = Admitter(connection, targets, AdmissionOptions())
    cluster.delete(f"/apis/apps/v1/namespaces/{namespace}/deployments/web")
    assert admitter.admit(targets.workloads[0]).outcome.status == "admitted"
    cluster.delete(f"/api/v1/namespaces/{namespace}")
    cluster.wait_for(
        lambda: admitter.admit(targets.workloads[0]).outcome.reason_code == "namespace-missing"
    )
    assert admitter.admit(targets.workloads[0]).outcome.status == "unchecked"


def test_an_injected_containers_broken_probe_is_not_taken_for_the_authors(webhooks, diff):
    broken = container("side", livenessProbe={"periodSeconds": 3})
    webhooks.mutating("injector", lambda pod, _: pod["spec"]["containers"].insert(0, broken))
    workload = only(diff(deployment(app={"livenessProbe": {"httpGet": {"port": 80}}})))
    assert (workload["status"], workload["changes"]) == ("denied", [])


def test_two_webhooks_of_one_name_are_told_apart(webhooks, namespace, diff):
    webhooks.mutating("mpod.kb.io", innocent, configuration=f"a-innocent-{namespace}")
    webhooks.mutating("mpod.kb.io", strip_apparmor, configuration=f"z-guilty-{namespace}")
    victim = deployment(securityContext=UNCONFINED)
    assert diff(victim).json["advice"] == []
    (advice,) = diff(victim, "--replay=all").json["advice"]
    assert "z-guilty" in advice["fix"]


def test_a_sidecar_that_lacks_the_quotas_limits(cluster, namespace, webhooks, diff):
    hard = {"limits.cpu": "8"}
    quota = cluster.apply(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}), namespace)
    cluster.set_status(quota, {"hard": hard, "used": {"limits.cpu": "0"}})
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    workload = only(diff(deployment(app={"resources": {"limits": {"cpu": "1"}}}), "--replay=all"))
    assert (workload["reasonCode"], workload["templatePasses"]) == ("quota-denied", True)


def test_a_name_that_is_too_long_is_not_admissions_fault(webhooks, diff):
    webhooks.mutating("other", annotate("seen"))
    workload = only(diff({**deployment("a" * 60), "kind": "StatefulSet"}, "--replay=all"))
    assert workload["status"] == "denied"
    assert workload["templatePasses"] is not True


def test_pod_level_huge_pages_are_a_default(webhooks, diff):
    webhooks.mutating("bystander", innocent)
    limits = {"memory": "1Gi", "hugepages-2Mi": "100Mi"}
    workload = deployment(
        app={"resources": {"limits": limits}}, resources={"limits": {"memory": "2Gi"}}
    )
    assert rows(only(diff(workload))) == []


def test_more_unknown_fields_than_the_server_lists_are_not_blamed_on_a_webhook(webhooks, diff):
    webhooks.mutating("bystander", innocent)
    spec = {"containers": [container()], **{f"{'x' * 60}{number}": 1 for number in range(70)}}
    workload = only(diff(manifest("v1", "Pod", "odd", spec=spec)))
    assert [name for *_, name in rows(workload)] == [None] * 70


@pytest.mark.parametrize("output", ["table", "json", "diff", "sarif", "junit", "markdown"])
def test_no_format_shows_a_secret(secaudit, namespace, webhooks, output):
    def meddle(pod, request):
        app = pod["spec"]["containers"][0]
        app["env"].append({"name": "API_TOKEN", "value": "hunter2-injected"})
        app["livenessProbe"]["httpGet"]["httpHeaders"][0]["value"] = "hunter2-changed"
        strip("containers", 0, "args")(pod, request)

    def quote(pod, _request):
        if pod["metadata"]["labels"]["app"] == "refused":
            raise Deny(
                " and ".join(each.get("value", "") for each in pod["spec"]["containers"][0]["env"])
            )

    webhooks.mutating("meddler", meddle)
    webhooks.validating("quoter", quote)
    app = {
        "args": ["--password", "hunter2-argument"],
        "env": [
            {"name": "DB_PASSWORD", "value": "hunter2-own"},
            {"name": "SECRET", "Value": "hunter2-typo"},
        ],
        "environment": {"DB_PASSWORD": "hunter2-compose"},
        "livenessProbe": {
            "httpGet": {
                "port": 80,
                "httpHeaders": [{"name": "X-Api-Key", "value": "hunter2-header"}],
            }
        },
    }
    flags = ("-n", namespace, "-o", output, "--replay=all", "--show-builtin", "--show-pod", "-v")
    result = secaudit(
        "diff", "-f", "-", *flags, stdin=[deployment(app=app), deployment("refused", app=app)]
    )
    assert result.code == 1
    assert "hunter2" not in result.out + result.err


def test_a_fault_in_the_workloads_own_dry_run_is_no_pass(cluster, diff):
    with FaultyProxy(cluster) as proxy:
        proxy.fail(html(403), when=lambda request: "/deployments?" in request.path)
        result = diff(deployment(), kubeconfig=proxy.kubeconfig())
    assert (result.code, only(result)["status"]) == (2, "unchecked")


def test_a_lost_probe_is_not_explained_by_its_handler(webhooks, diff):
    webhooks.mutating("lax", strip("containers", 0, "livenessProbe"))
    (change,) = only(diff(deployment(app={"livenessProbe": {"grpc": {"port": 80}}})))["changes"]
    assert change["message"] == "A container that hangs is never restarted."


def test_a_null_argument_is_an_empty_one(diff):
    workload = only(diff(deployment(app={"args": ["a", None]}), "--show-pod"))
    assert (rows(workload), workload["admittedPod"]["spec"]["containers"][0]["args"]) == (
        [],
        ["a", ""],
    )


def test_a_clean_pod_is_not_replayed_but_a_fail_open_webhook_is_noted(cluster, webhooks, diff):
    hook = webhooks.mutating("optional", innocent, failurePolicy="Ignore")
    assert "optional.example.com" in " ".join(diff(deployment(), "--replay=all").json["notes"])
    assert hook.replays == []
    assert "optional.example.com" not in diff(deployment(), f"--audit-log={cluster.audit_log}").out


def test_a_refused_pod_is_rebuilt_from_patches_that_were_made_for_the_servers_own(
    cluster, namespace, webhooks, diff
):
    """The server's pod had a random token volume, and LimitRanger's annotation."""

    def inject(pod, _request):
        pod["metadata"]["annotations"]["injected"] = "yes"
        pod["spec"]["volumes"].insert(0, {"name": "Invalid", "emptyDir": {}})

    limits = {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    webhooks.mutating("injector", inject)
    for flag in (f"--audit-log={cluster.audit_log}", "--replay=all"):
        assert rows(only(diff(deployment(), flag))) == [
            ("low", "added", "metadata.annotations.injected", "injector.example.com"),
            ("low", "added", "spec.volumes[Invalid]", "injector.example.com"),
        ]


def test_a_list_that_comes_back_as_null_is_removed(webhooks, diff):
    webhooks.mutating("bystander", innocent)
    webhooks.mutating("lax", strip("volumes", 0, "projected", "sources"))
    volume = {"name": "all", "projected": {"sources": [{"secret": {"name": "a"}}]}}
    assert rows(only(diff(deployment(volumes=[volume]), "--replay=all"))) == [
        ("medium", "removed", "spec.volumes[all].projected.sources", "lax.example.com")
    ]


def test_whichever_of_two_limit_ranges_wins_is_no_finding(cluster, namespace, webhooks, diff):
    webhooks.mutating("bystander", innocent)
    for cpu in "12":
        limits = {"limits": [{"type": "Container", "default": {"cpu": cpu}}]}
        cluster.apply(manifest("v1", "LimitRange", f"cpu-{cpu}", spec=limits), namespace)
    report = diff(*(deployment(f"web-{number}") for number in range(12))).json
    assert report["summary"]["clean"] == 12


def test_a_pods_webhook_does_not_soften_what_the_workloads_did(webhooks, diff):
    def reset(workload, _request):
        del workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]

    webhooks.mutating("resetter", reset, rules=creating("deployments", "apps"))
    webhooks.mutating("tuner", lambda pod, _: pod["spec"].update(terminationGracePeriodSeconds=40))
    path = "spec.terminationGracePeriodSeconds"
    assert rows(only(diff(deployment(terminationGracePeriodSeconds=600)))) == [
        ("medium", "changed", path, "resetter.example.com"),
        ("low", "changed", path, "tuner.example.com"),
    ]
