"""--audit-log names sources from the API server's own record."""

import json
import random

import pytest

from tests.builders import UNCONFINED, container, deployment
from tests.e2e.mutators import annotate, innocent, strip, strip_apparmor
from tests.e2e.results import APPARMOR, only_workload, source
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import Webhooks

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


@pytest.mark.slow
def test_a_log_at_metadata_level_says_what_to_change(new_cluster, secaudit, tmp_path):
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    cluster = new_cluster(controllers=(), flags=[f"--audit-policy-file={tmp_path / 'policy.json'}"])
    namespace = cluster.make_namespace()

    def run():
        flags = ("-n", namespace, "-o", "json", "--audit-log", str(cluster.audit_log))
        return secaudit(
            "diff", "-f", "-", *flags, stdin=UNCONFINED_WEB, kubeconfig=cluster.kubeconfig
        )

    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        webhooks.mutating("guilty", strip_apparmor)
        assert (source(run())["name"], source(run())["evidence"]) == (
            "guilty.example.com",
            "audit-log",
        )
        webhooks.mutating("other", annotate("seen"))
        result = run()
    assert source(result)["candidates"] == ["guilty.example.com", "other.example.com"]
    assert "level Request" in only_workload(result)["notes"][0]


def test_a_log_that_cannot_be_read_is_an_error(diff, tmp_path):
    result = diff(UNCONFINED_WEB, "--audit-log", str(tmp_path / "absent.log"))
    assert (result.code, result.out) == (2, "")
    assert "absent.log" in result.err


SIX_FIELDS = {
    APPARMOR: strip_apparmor,
    "spec.hostUsers": strip("hostUsers"),
    "spec.tolerations[#0]": lambda pod, _: pod["spec"]["tolerations"].pop(0),
    "spec.containers[app].image": lambda pod, _: pod["spec"]["containers"][0].update(
        image="mirror/app:1"
    ),
    "spec.containers[side]": lambda pod, _: pod["spec"]["containers"].append(container("side")),
    "metadata.annotations.seen": annotate("seen"),
}


@pytest.mark.netns
def test_six_service_webhooks_through_the_proxy_and_from_the_log(
    cluster, namespace, webhooks, diff
):
    generator = random.Random(3)
    duties = {f"w{number}": generator.sample(list(SIX_FIELDS), 6) for number in range(12)}
    for index in range(6):

        def do_duty(pod, request, index=index):
            SIX_FIELDS[duties[pod["metadata"]["labels"]["app"]][index]](pod, request)

        webhooks.mutating(f"hook{index}", do_duty, service=True)
    tolerations = [{"key": "spot", "operator": "Exists"}]
    for name in duties:
        cluster.apply(
            deployment(name, securityContext=UNCONFINED, hostUsers=False, tolerations=tolerations),
            namespace,
        )

    def names(*flags, **options):
        return {
            w["name"]: {
                c["path"]: (c["source"]["name"], c["source"]["evidence"]) for c in w["changes"]
            }
            for w in diff(*flags, **options).json["workloads"]
        }

    def expected(evidence):
        return {
            name: {
                path: (f"hook{i}.example.com" if evidence != "none" else None, evidence)
                for i, path in enumerate(paths)
            }
            for name, paths in duties.items()
        }

    assert names() == expected("replay")
    assert names("--replay=off", f"--audit-log={cluster.audit_log}") == expected("audit-log")
    assert names("--replay=off") == expected("none")

    listing = [rule("list", "*", "admissionregistration.k8s.io"), rule("get", "namespaces")]
    no_proxy = cluster.user(
        namespace, rules=[rule("create", "pods")], role="view", cluster_rules=listing
    )
    assert names(kubeconfig=no_proxy.kubeconfig) == expected("none")
    assert "services/proxy" in diff(kubeconfig=no_proxy.kubeconfig).out
