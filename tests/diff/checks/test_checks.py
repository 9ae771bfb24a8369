"""Every example and edge of the checks, in one run on a control plane of their own."""

import pytest

from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.objects import dig
from tests.builders import container, cron_job, deployment, manifest, workload
from tests.diff.checks.scenes import (
    EDGES,
    EXAMPLES,
    as_pod,
    edited,
    is_part_of,
    namespace_of,
    objects_in,
    workload_of,
)
from tests.e2e.results import assumed, only, only_workload
from tests.sandbox.cluster import Sandbox, rule
from tests.sandbox.commands import Secaudit
from tests.sandbox.webhooks import Webhooks, creating

CASES = {**{name: {"check": name, **each} for name, each in EXAMPLES.items()}, **EDGES}
BY_NAMESPACE = {namespace_of(name): case for name, case in CASES.items()}
TEMPLATE_KEYS = {"Pod": (), "CronJob": ("spec", "jobTemplate", "spec", "template")}


@pytest.fixture(scope="module")
def cluster():
    with Sandbox(flags=["--enable-admission-plugins=PodNodeSelector"]) as sandbox:
        sandbox.kubectl("delete", "nodes", "--all")
        sandbox.add_node("fast", {"disk": "ssd"}, allocatable={"cpu": "8", "memory": "32Gi"})
        sandbox.add_node("slow", allocatable={"cpu": "2", "memory": "32Gi"})
        yield sandbox


def acting_as(actor):
    """A webhook that makes the change of each case whose `by` is this actor."""

    def mutate(obj, request):
        case = BY_NAMESPACE.get(request["namespace"], {})
        stages = [case.get(stage) for stage in ("template", "between", "admitted")]
        if actor == "first" and stages[1]:
            before, after = stages[:2]
        elif case and actor == case.get("by", "pods"):
            before, after = stages[1] or stages[0], stages[2]
        else:
            return
        template = dig(obj, *TEMPLATE_KEYS.get(obj["kind"], ("spec", "template")))
        template.update(edited(template, as_pod(before), as_pod(after)))

    return mutate


@pytest.fixture(scope="module")
def results(cluster):
    files = []
    for namespace, case in BY_NAMESPACE.items():
        cluster.make_namespace(namespace, annotations=case.get("namespace"))
        for obj in objects_in(namespace, case.get("objects", ())):
            cluster.create(obj)
        files += [workload_of(namespace, case), *objects_in(namespace, case.get("input", ()))]
    with Webhooks(cluster) as webhooks:
        webhooks.mutating("first", acting_as("first"))
        webhooks.mutating("pods", acting_as("pods"))
        webhooks.mutating("side-effects", acting_as("side-effects"), sideEffects="NoneOnDryRun")
        for group, resource in (
            ("apps", "deployments"),
            ("apps", "replicasets"),
            ("batch", "cronjobs"),
        ):
            webhooks.mutating(resource, acting_as(resource), rules=creating(resource, group))
        flags = "--replay=all", "--show-builtin", "--show-pod", "-o", "json"
        result = Secaudit(cluster.kubeconfig).in_process("diff", "-f", "-", *flags, stdin=files)
    assert result.out, result.err
    return {each["namespace"]: each for each in result.json["workloads"]}


def test_every_check_has_an_example():
    assert list(EXAMPLES) == [check.id for check in ChangeCheck]


@pytest.mark.parametrize("name", CASES)
def test_a_change_gets_its_check_and_severity(results, name):
    case, found = CASES[name], results[namespace_of(name)]
    assert found["status"] == ("denied" if name == "denied-by-default" else "admitted"), found
    worst = [each for each in found["changes"] if each["severity"] == case["severity"]]
    assert found["changes"][0] in worst, found["changes"][0]
    messages = [each["message"] for each in worst if each["check"] == case["check"]]
    assert any(case.get("says", "") in message for message in messages), worst
    assert "only" not in case or [each["path"] for each in worst] == [case["only"]]


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"denied-by-default"}))
def test_an_example_shows_the_pod_that_the_server_admits(results, name):
    assert is_part_of(as_pod(EXAMPLES[name]["admitted"]), results[name]["admittedPod"])


def inject_proxy(pod, _request):
    pod["spec"]["containers"].append(container("proxy"))


def checks_of(result):
    changes = only_workload(result)["changes"]
    return result.code, [(each["check"], each["severity"]) for each in changes]


@pytest.fixture
def diff(cluster, secaudit, namespace):
    return lambda *flags, **options: secaudit.in_process(
        "diff", "-n", namespace, "-o", "json", *flags, **options
    )


def test_a_job_that_has_finished_with_its_sidecar_is_low(cluster, namespace, webhooks, diff):
    """linkerd/linkerd2#2833"""
    webhooks.mutating("mesh", inject_proxy)
    cluster.create(cron_job(), namespace)
    assert checks_of(diff()) == (1, [("job-sidecar", "medium")])
    cluster.kubectl("create", "job", "-n", namespace, "once", "--from=cronjob/backup")
    pod = only(cluster.pods(namespace))
    for flags in ((), ("--running",)):
        assert checks_of(diff("cronjob/backup", *flags)) == (1, [("job-sidecar", "medium")])
    cluster.set_status(pod, {"phase": "Succeeded"})
    assert checks_of(diff("cronjob/backup")) == (0, [("job-sidecar", "low")])


def test_audit_enforces_a_check_and_names_it(secaudit, namespace, webhooks):
    webhooks.mutating("mesh", inject_proxy)
    flags = "-n", namespace, "--policy-pack", "admission", "-o", "json"
    result = secaudit.in_process("audit", "-f", "-", *flags, stdin=[workload("Job")])
    violation = only(only_workload(result)["violations"])
    assert (result.code, violation["policy"], violation["check"]) == (
        1,
        "field-lost",
        "job-sidecar",
    )


def test_a_sysctl_that_a_pod_runs_with_is_allowed(cluster, namespace, webhooks, diff):
    sysctls = [{"name": "net.core.somaxconn", "value": "4096"}]
    webhooks.mutating(
        "tuner", lambda pod, _: pod["spec"].update(securityContext={"sysctls": sysctls})
    )
    cluster.create(deployment(replicas=1), namespace)
    pod = only(cluster.pods(namespace))
    assert checks_of(diff()) == (1, [("sysctl-forbidden", "medium")])
    cluster.set_status(pod, {"phase": "Running"})
    assert checks_of(diff()) == (0, [("field-added", "low")])


def test_a_missing_node_is_low_where_an_autoscaler_may_add_it(cluster, webhooks, diff):
    webhooks.mutating("pool", lambda pod, _: pod["spec"].update(nodeSelector={"pool": "new"}))
    node = cluster.create(manifest("v1", "Node", "rented", spec={"providerID": "cloud://1"}))
    try:
        assert checks_of(diff("-f", "-", stdin=[deployment()])) == (0, [("no-node", "low")])
    finally:
        cluster.delete(node)


def test_what_may_not_be_read_makes_the_result_approximate(cluster, namespace, webhooks):
    def mutate(pod, _request):
        pod["spec"]["nodeSelector"] = {"disk": "tape"}
        pod["spec"]["containers"][0]["env"] = [{"name": "A", "value": "b"}]

    webhooks.mutating("platform", mutate)
    user = cluster.user(
        namespace, rules=[rule("create", "pods"), rule("get", "deployments", "apps")]
    )
    cluster.create(deployment(app={"envFrom": [{"configMapRef": {"name": "own"}}]}), namespace)
    result = Secaudit(user.kubeconfig).in_process(
        "diff", "-n", namespace, "deploy/web", "-o", "json"
    )
    found = only_workload(result)
    assert (result.code, assumed(found).count("effect-unknown")) == (0, 2)
    for right in ("list nodes", "get configmaps"):
        assert any(right in each["message"] for each in found["assumptions"])


def test_a_live_workload_says_that_a_webhook_edits_its_kind(cluster, namespace, webhooks, diff):
    """ansible/awx-operator#1115"""
    webhooks.mutating("platform", rules=creating("deployments", "apps"))
    cluster.create(deployment(), namespace)
    note = only(diff().json["notes"])
    assert all(part in note for part in ("also edits Deployments", "-f", "platform.example.com"))
    assert diff("-f", "-", stdin=[deployment(namespace=namespace)]).json["notes"] == []
