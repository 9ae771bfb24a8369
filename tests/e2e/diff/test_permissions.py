"""What diff reports when the caller or the pod's account has few rights."""

import pytest

from tests.builders import deployment, manifest
from tests.e2e.results import only_workload, rows, verdict
from tests.sandbox.cluster import rule
from tests.sandbox.faulty_proxy import FaultyProxy, html
from tests.sandbox.webhooks import Webhooks


@pytest.mark.scenario
def test_a_tenant_gets_the_diff_with_less_about_its_source(cluster, namespace, webhooks, diff):
    limits = {"limits": [{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    cluster.apply(deployment(securityContext={"runAsUser": 1}), namespace)
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("runAsUser"))
    reader = [rule("get", "deployments", "apps")]
    tenant = cluster.user(namespace, rules=[*reader, rule("create", "pods")])
    result = diff("deploy/web", kubeconfig=tenant.kubeconfig)
    assert rows(only_workload(result)) == [
        ("high", "removed", "spec.securityContext.runAsUser", None)
    ]
    assert any("list mutatingwebhookconfigurations" in note for note in result.json["notes"])

    result = diff("deploy/web", kubeconfig=cluster.user(namespace, rules=reader).kubeconfig)
    assert verdict(result) == (2, "unchecked", "forbidden")
    assert "cannot create pods" in only_workload(result)["reason"]


@pytest.mark.slow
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
        assert len(rows(only_workload(run()))) == 5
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
        assert rows(only_workload(run())) == []
