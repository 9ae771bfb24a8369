"""Each way in which a dry-run can fail gets its own status, and none passes for clean."""

import pytest

from tests.admission.scenes import (
    APPARMOR,
    ENFORCE,
    UNCONFINED,
    container,
    deployment,
    innocent,
    only,
    rows,
    strip_apparmor,
)
from tests.sandbox.cluster import manifest, rule
from tests.sandbox.faulty_proxy import FaultyProxy, html
from tests.sandbox.webhooks import Deny, Webhooks, creating

PLANNED = [
    manifest("v1", "ServiceAccount", "planned"),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "planned", value=5),
    manifest("node.k8s.io/v1", "RuntimeClass", "planned", handler="planned"),
]
NAMING = {
    "serviceAccountName": "planned",
    "priorityClassName": "planned",
    "runtimeClassName": "planned",
}


def verdict(result):
    return result.code, only(result)["status"], only(result)["reasonCode"]


def set_quota(cluster, namespace, hard):
    quota = cluster.apply(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}), namespace)
    cluster.set_status(quota, {"hard": hard, "used": dict.fromkeys(hard, "0")})


def test_names_that_are_taken_are_no_obstacle(cluster, namespace, diff):
    stateful = {**deployment("db", replicas=1), "kind": "StatefulSet"}
    bare = manifest("v1", "Pod", "bare", spec={"containers": [container()]})
    for obj in (stateful, bare):
        cluster.apply(obj, namespace)
    cluster.pods(namespace, "app=db")
    for result in (diff(), diff(stateful, bare)):
        assert {(w["status"], len(w["changes"])) for w in result.json["workloads"]} == {
            ("admitted", 0)
        }


@pytest.mark.parametrize(
    ("hard", "expected"),
    [
        ({"pods": "0"}, (2, "unchecked", "quota-full")),
        ({"limits.cpu": "1"}, (1, "denied", "quota-denied")),
    ],
)
def test_a_full_quota_says_nothing_of_the_template(cluster, namespace, diff, hard, expected):
    set_quota(cluster, namespace, hard)
    first, second = diff(deployment()), diff(deployment())
    assert verdict(first) == expected
    assert first.out == second.out


def test_a_limit_range_refuses(cluster, namespace, diff):
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    result = diff(deployment(app={"resources": {"limits": {"cpu": "2"}}}))
    assert verdict(result) == (1, "denied", "limit-range")
    assert only(result)["templatePasses"] is False


def test_a_terminating_namespace(cluster, namespace, diff):
    holder = manifest("v1", "ConfigMap", "holder", metadata={"finalizers": ["example.com/hold"]})
    cluster.apply(holder, namespace)
    cluster.delete(f"/api/v1/namespaces/{namespace}")
    cluster.wait_for(
        lambda: verdict(diff(deployment())) == (2, "unchecked", "namespace-terminating")
    )


def test_a_webhook_that_is_down(webhooks, diff):
    webhooks.mutating("down", innocent, down=True)
    result = diff(deployment())
    assert verdict(result) == (2, "unchecked", "webhook-down")
    assert "down.example.com" in only(result)["reason"]


@pytest.mark.parametrize("code", [400, 403, 500])
def test_a_denial_is_traced_to_the_change_that_caused_it(webhooks, diff, code):
    def demand_apparmor(pod, _request):
        if "appArmorProfile" not in pod["spec"]["securityContext"]:
            raise Deny(f"no profile in {pod['spec']['containers'][0].get('env')}", code)

    webhooks.mutating("old", strip_apparmor)
    webhooks.validating("guard", demand_apparmor)
    secret = {"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]}
    result = diff(deployment(securityContext=UNCONFINED, app=secret), "--replay=all")
    assert verdict(result) == (1, "denied", "webhook-denied")
    assert rows(only(result)) == [("high", "removed", APPARMOR, "old.example.com")]
    assert only(result)["templatePasses"] is True
    assert "hunter2" not in result.out
    assert only(diff(deployment(), "--replay=all"))["templatePasses"] is False
    assert only(diff(deployment(), "--replay=off"))["templatePasses"] is None


def test_a_validating_policy_refuses_what_a_webhook_did(cluster, namespace, webhooks, diff):
    api = "admissionregistration.k8s.io/v1"
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    spec = {
        "matchConstraints": {"resourceRules": creating("pods"), **here},
        "validations": [{"expression": "has(object.spec.securityContext.appArmorProfile)"}],
    }
    cluster.apply(manifest(api, "ValidatingAdmissionPolicy", namespace, spec=spec))
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    cluster.apply(manifest(api, "ValidatingAdmissionPolicyBinding", namespace, spec=binding))
    webhooks.mutating("old", strip_apparmor)
    workload = deployment(securityContext=UNCONFINED)
    cluster.wait_for(lambda: verdict(diff(workload)) == (1, "denied", "policy-denied"))
    assert only(diff(workload, "--replay=all"))["templatePasses"] is True


@pytest.mark.scenario
def test_unknown_fields_are_not_blamed_on_a_webhook(webhooks, diff):
    webhooks.mutating("bystander", innocent)
    workload = deployment(
        bogus="", app={"securityContext": {"runAsNonroot": True}, "a.b": {"c": 1}}
    )
    workload["spec"]["replcas"] = 3
    bare = manifest("v1", "Pod", "bare", **workload["spec"]["template"])
    for obj in (bare, workload):
        found = only(diff(obj))
        assert [row[:3] for row in rows(found)] == [
            ("high", "removed", "spec.containers[app].securityContext.runAsNonroot"),
            ("medium", "removed", "spec.bogus"),
            ("medium", "removed", 'spec.containers[app]["a.b"]'),
        ]
        assert {change["source"]["type"] for change in found["changes"]} == {"unknown-field"}
    assert "spec.replcas" in found["notes"][0]


@pytest.mark.slow
def test_a_server_that_is_too_old_for_a_field_says_so(new_cluster, secaudit):
    cluster = new_cluster("1.29", controllers=())
    namespace = cluster.make_namespace()
    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        arguments = ("diff", "-f", "-", "-n", namespace, "-o", "json")
        result = secaudit(
            *arguments, stdin=deployment(securityContext=UNCONFINED), kubeconfig=cluster.kubeconfig
        )
    (change,) = only(result)["changes"]
    assert (change["severity"], change["source"]["type"]) == ("high", "unknown-field")
    assert "(1.29) is too old for this field, which came in 1.30" in change["message"]


def test_a_workload_that_would_itself_be_refused(diff):
    workload = deployment()
    workload["spec"]["selector"] = {"matchLabels": {"app": "other"}}
    result = diff(workload)
    assert verdict(result) == (1, "denied", "invalid")
    assert only(result)["reason"].startswith("The Deployment itself would not be accepted")


@pytest.mark.parametrize("field", NAMING)
def test_a_missing_account_or_class_that_nothing_creates_is_a_denial(diff, field):
    code = f"{field.removesuffix('Name').lower()}-missing"
    assert verdict(diff(deployment(**{field: "planned"}))) == (1, "denied", code)


@pytest.mark.scenario
def test_a_first_install_is_checked_with_stand_ins(webhooks, diff):
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("runAsUser"))
    objects = [deployment(securityContext={"runAsUser": 1}, **NAMING), *PLANNED]
    workload = only(diff(*objects))
    assert [(each["kind"], each["name"]) for each in workload["standIns"]] == [
        (obj["kind"], "planned") for obj in PLANNED
    ]
    assert rows(workload) == [
        ("high", "removed", "spec.securityContext.runAsUser", "old.example.com")
    ]
    assert verdict(diff(*objects, "--no-stand-ins")) == (2, "unchecked", "serviceaccount-missing")


def test_a_missing_namespace_says_what_would_differ(cluster, namespace, webhooks, secaudit):
    webhooks.mutating("here-only", innocent)
    webhooks.mutating("mesh", innocent, namespaceSelector={"matchLabels": {"mesh": namespace}})
    labels = {"mesh": namespace, ENFORCE: "restricted"}
    objects = [manifest("v1", "Namespace", "unborn", metadata={"labels": labels}), deployment()]

    def run(*flags, **options):
        return secaudit(
            "diff", "-f", "-", "-n", "unborn", "-o", "json", *flags, stdin=objects, **options
        )

    result = run("--stand-in-namespace", namespace)
    assert verdict(result) == (0, "admitted", None)
    assert (result.json["summary"]["approximate"], result.json["summary"]["clean"]) == (1, 0)
    notes = "\n".join(only(result)["notes"])
    for expected in (
        "here-only.example.com sees",
        f"{ENFORCE} would be restricted",
        "would refuse",
    ):
        assert expected in notes
    assert verdict(run("--no-stand-ins")) == (2, "unchecked", "namespace-missing")

    tenant = cluster.user(namespace, role="edit")
    assert (
        verdict(run("--stand-in-namespace", namespace, kubeconfig=tenant.kubeconfig))[1]
        == "admitted"
    )

    strict = cluster.make_namespace(labels={ENFORCE: "restricted"})
    assert verdict(run("--stand-in-namespace", strict)) == (2, "unchecked", "stand-in-refused")


@pytest.mark.scenario
def test_a_tenant_gets_the_diff_with_less_about_its_source(cluster, namespace, webhooks, diff):
    limits = {"limits": [{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    cluster.apply(deployment(securityContext={"runAsUser": 1}), namespace)
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("runAsUser"))
    reader = [rule("get", "deployments", "apps")]
    tenant = cluster.user(namespace, rules=[*reader, rule("create", "pods")])
    result = diff("deploy/web", kubeconfig=tenant.kubeconfig)
    assert rows(only(result)) == [("high", "removed", "spec.securityContext.runAsUser", None)]
    assert any("list mutatingwebhookconfigurations" in note for note in result.json["notes"])

    result = diff("deploy/web", kubeconfig=cluster.user(namespace, rules=reader).kubeconfig)
    assert verdict(result) == (2, "unchecked", "forbidden")
    assert "cannot create pods" in only(result)["reason"]


def test_optional_plugins_and_owner_enforcement(new_cluster, secaudit):
    plugins = "AlwaysPullImages,OwnerReferencesPermissionEnforcement,ExtendedResourceToleration"
    flags = [f"--enable-admission-plugins={plugins}", "--default-not-ready-toleration-seconds=60"]
    cluster = new_cluster(controllers=["clusterrole-aggregation"], flags=flags)
    namespace = cluster.make_namespace()
    workload = deployment(app={"resources": {"limits": {"example.com/gpu": 1}}})

    def run(*flags, kubeconfig=cluster.kubeconfig):
        arguments = ("diff", "-f", "-", "-n", namespace, "-o", "json", *flags)
        return secaudit(*arguments, stdin=workload, kubeconfig=kubeconfig)

    assert rows(only(run())) == []
    assert verdict(run(kubeconfig=cluster.user(namespace, role="edit").kubeconfig)) == (
        0,
        "admitted",
        None,
    )
    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        unheard = only(run())["changes"]
        assert len(unheard) >= 3
        for change in unheard:
            assert change["source"]["name"] is None
            assert change["source"]["candidates"] == ["bystander.example.com", "kube-apiserver"]
        assert rows(only(run("--replay=all"))) == []


def test_openshift_constraints(new_cluster, secaudit):
    """A CRD serves the group, and a webhook plays the plugin's part."""
    cluster = new_cluster(controllers=())
    namespace = cluster.make_namespace()
    group, plural = "security.openshift.io", "securitycontextconstraints"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"plural": plural, "kind": "SecurityContextConstraints"}
    spec = {"group": group, "scope": "Cluster", "names": names, "versions": [version]}

    def constrain(pod, _request):
        pod["metadata"]["annotations"] = {"openshift.io/scc": "anyuid"}
        pod["spec"]["securityContext"].update(
            fsGroup=1000650000, seLinuxOptions={"level": "s0:c26,c5"}
        )
        pod["spec"]["containers"][0]["securityContext"] = {
            "runAsUser": 1000650000,
            "capabilities": {"drop": ["ALL"]},
        }

    def run(*flags):
        arguments = ("diff", "-f", "-", "-n", namespace, "-o", "json", *flags)
        return secaudit(*arguments, stdin=deployment(), kubeconfig=cluster.kubeconfig)

    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("scc", constrain)
        assert len(rows(only(run()))) == 5
        cluster.apply(
            manifest(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                f"{plural}.{group}",
                spec=spec,
            )
        )
        cluster.wait_for(lambda: verdict(run()) == (2, "unchecked", "scc-unusable"))
        assert verdict(run("--as-controller")) == (0, "admitted", None)
        with FaultyProxy(cluster) as proxy:
            proxy.fail(html(403), when=lambda request: request.path == "/apis")
            blind = run("--kubeconfig", proxy.kubeconfig())
        assert verdict(blind) == (2, "unchecked", "scc-unusable")

        rbac = "rbac.authorization.k8s.io"
        cluster.apply(
            manifest(f"{rbac}/v1", "Role", "use", rules=[rule("use", plural, group)]), namespace
        )
        subject = {"kind": "ServiceAccount", "name": "default", "namespace": namespace}
        role = {"apiGroup": rbac, "kind": "Role", "name": "use"}
        cluster.apply(
            manifest(f"{rbac}/v1", "RoleBinding", "use", subjects=[subject], roleRef=role),
            namespace,
        )
        cluster.wait_for(lambda: verdict(run()) == (0, "admitted", None))
        assert rows(only(run())) == []
