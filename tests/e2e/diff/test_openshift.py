"""A constraint can grant itself to an account. A CRD serves it, and a webhook plays the plugin."""

import pytest

from tests.builders import deployment, manifest
from tests.e2e.mutators import annotate
from tests.e2e.results import only_workload, verdict
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import Webhooks

GROUP, PLURAL, KIND = (
    "security.openshift.io",
    "securitycontextconstraints",
    "SecurityContextConstraints",
)
ADMITTED, UNUSABLE = (0, "admitted", None), (2, "unchecked", "scc-unusable")


@pytest.mark.slow
def test_a_constraint_that_lists_the_account(new_cluster, secaudit):
    cluster = new_cluster(controllers=())
    namespace = cluster.make_namespace()
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"plural": PLURAL, "kind": KIND}
    spec = {"group": GROUP, "scope": "Cluster", "names": names, "versions": [version]}
    cluster.apply(
        manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{PLURAL}.{GROUP}", spec=spec
        )
    )
    constraints = f"/apis/{GROUP}/v1/{PLURAL}"
    cluster.wait_for(lambda: cluster.exists(constraints))
    cluster.request("POST", constraints, manifest(f"{GROUP}/v1", KIND, "anyuid"))

    def run(users=None, groups=None, kubeconfig=cluster.kubeconfig):
        cluster.patch(f"{constraints}/anyuid", {"users": users, "groups": groups})
        arguments = ("diff", "-f", "-", "-n", namespace, "-o", "json")
        return secaudit.in_process(*arguments, stdin=deployment(), kubeconfig=kubeconfig)

    account = f"system:serviceaccount:{namespace}:default"
    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("scc", annotate("openshift.io/scc", "anyuid"))
        cluster.wait_for(lambda: verdict(run()) == UNUSABLE)
        assert verdict(run(users=[account])) == ADMITTED
        assert verdict(run(groups=[f"system:serviceaccounts:{namespace}"])) == ADMITTED
        assert verdict(run(users=[f"{account}-2"], groups=["system:cluster-admins"])) == UNUSABLE

        reviews = rule("create", "localsubjectaccessreviews", "authorization.k8s.io")
        tenant = cluster.user(namespace, rules=[rule("create", "pods"), reviews])
        blind = run(users=[account], kubeconfig=tenant.kubeconfig)
        assert verdict(blind) == UNUSABLE
        assert "may not be able to use" in only_workload(blind)["reason"]
