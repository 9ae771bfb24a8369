"""Packs of ValidatingAdmissionPolicies."""

import pytest

from kubectl_secaudit.audit.packs.cel.defaults import as_stored
from kubectl_secaudit.audit.packs.cel.pack import ValidatingPack
from kubectl_secaudit.audit.packs.cel.sources import objects_in_path
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import clone
from tests.policy.samples import (
    EXAMPLES,
    deployment,
    inject_agent,
    levels,
    only,
    pack_flags,
    policy,
    role_binding,
    stream,
    workload,
)
from tests.sandbox.cluster import manifest, rule
from tests.sandbox.webhooks import creating

LIMITED = policy(
    "replicas",
    "object.spec.replicas <= int(params.data.max)",
    on=["deployments"],
    paramKind={"apiVersion": "v1", "kind": "ConfigMap"},
)
IN_PROD = policy("never", "false", match={"namespaceSelector": {"matchLabels": {"env": "prod"}}})


def limit(most, name="limit"):
    return manifest("v1", "ConfigMap", name, data={"max": str(most)})


def bound_to(name=None, **reference):
    spec = {"policyName": "replicas", "paramRef": {"name": name, **reference}}
    return manifest(
        "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "b", spec=spec
    )


@pytest.mark.parametrize(
    ("objects", "config", "code"),
    [
        ([limit(2)], None, 1),
        ([limit(2)], {"replicas": {"data": {"max": "3"}}}, 0),
        ([], {"replicas": {"data": {"max": "2"}}}, 1),
        ([limit(5, "loose"), limit(2)], None, 1),
        ([limit(5, "loose"), limit(2), bound_to("loose")], None, 0),
    ],
)
def test_params_are_the_packs_object_under_the_config(offline, tmp_path, objects, config, code):
    flags = pack_flags(tmp_path, LIMITED, *objects, config=config)
    assert offline(deployment(replicas=3), *flags).code == code


@pytest.mark.parametrize(
    ("broken", "reason_code"),
    [
        (LIMITED, "params-missing"),
        (policy("throws", "object.spec.absent == 1", failurePolicy="Ignore"), "policy-error"),
        (policy("unparsed", "object.spec.("), "policy-error"),
        (policy("asks", "authorizer.path('/').check('get').allowed()"), "policy-error"),
        (IN_PROD, "policy-error"),
    ],
)
def test_a_broken_policy_is_no_pass_and_silences_no_other(offline, tmp_path, broken, reason_code):
    result = offline(deployment(), *pack_flags(tmp_path, broken, policy("sound", "false")))
    audited = workload(result)
    assert (result.code, audited["status"], audited["reasonCode"]) == (2, "unchecked", reason_code)
    assert broken["metadata"]["name"] in audited["reason"]
    assert levels(audited) == ["mandatory team/sound"]


def test_a_missing_extra_says_how_to_install_it(offline, tmp_path):
    (tmp_path / "cel_expr_python.py").write_text("raise ImportError")
    flags = pack_flags(tmp_path, policy("fine", "true"))
    result = offline(deployment(), *flags, env={"PYTHONPATH": tmp_path}, own_process=True)
    assert result.code == 2
    assert "kubectl-secaudit[cel]" in workload(result)["reason"]


def test_other_objects_are_listed_when_a_policy_matches_them(offline):
    objects = [role_binding("cluster-admin"), role_binding("view"), limit(1)]
    result = offline(objects, "--policy-pack", EXAMPLES / "no-cluster-admin.yaml")
    assert result.code == 1
    assert {each["name"]: levels(each) for each in result.json["objects"]} == {
        "cluster-admin": ["mandatory no-cluster-admin/no-cluster-admin"],
        "view": [],
    }


def test_a_fault_of_both_workload_and_pod_is_one_row(offline, tmp_path):
    both = policy("named", "false", on=["deployments", "pods"], message="object.kind")
    result = offline(deployment(), *pack_flags(tmp_path, both))
    assert only(workload(result)["violations"])["message"] == "Deployment"


def test_messages_do_not_repeat_secrets(offline, tmp_path):
    quoting = [
        policy("env", "false", message="'got ' + object.spec.containers[0].env[0].value"),
        policy("data", "false", on=["secrets"], message="'got ' + object.data.k"),
    ]
    objects = [
        deployment(container={"env": [{"name": "DB_PASSWORD", "value": "hunter22"}]}),
        manifest("v1", "Secret", "s", stringData={"k": "hunter33"}),
    ]
    report = offline(objects, *pack_flags(tmp_path, *quoting)).json
    messages = [
        only(only(report[key])["violations"])["message"] for key in ("workloads", "objects")
    ]
    assert messages == ["got ***", "got ***"]


@pytest.mark.parametrize(
    ("objects", "complaint"),
    [
        ([limit(1)], "holds no ValidatingAdmissionPolicy"),
        ([LIMITED, LIMITED], "2 policies named replicas"),
        ([policy("all", "true")], "other than"),
        ([LIMITED, {**IN_PROD, "kind": "ValidatingAdmisionPolicy"}], "its kind is"),
        ([LIMITED, limit(1), bound_to(selector="a=b")], "selector must be a mapping"),
        ([LIMITED, limit(1) | {"metadata": {"labels": ["a"]}}, bound_to(selector={})], "labels"),
    ],
)
def test_a_malformed_pack_is_refused(tmp_path, objects, complaint):
    (tmp_path / "pack.yaml").write_text(stream(*objects))
    with pytest.raises(InputError, match=complaint):
        ValidatingPack("team", objects_in_path(tmp_path, print), "team")


def test_the_webhook_whose_change_fails_a_policy_is_named(audit, webhooks):
    webhooks.mutating("labels", lambda pod, request: pod["metadata"]["labels"].update(seen="yes"))
    webhooks.mutating("injector", inject_agent)
    result = audit(deployment(), "--policy-pack", EXAMPLES / "registries", "--replay", "all")
    violation = only(workload(result)["violations"])
    assert violation["message"] == "not from an allowed registry: vendor.example/a:1"
    assert violation["introducedBy"]["name"] == "injector.example.com"


def test_a_later_edit_of_an_injected_container_is_laid_on_its_editor(audit, webhooks):
    def mirror(pod, request):
        pod["spec"]["containers"][-1]["image"] = "mirror.example/a:1"

    agent = {"name": "agent", "image": "registry.example.com/a:1"}
    webhooks.mutating("injector", lambda pod, request: pod["spec"]["containers"].append(agent))
    webhooks.mutating("mirror", mirror)
    result = audit(deployment(), "--policy-pack", EXAMPLES / "registries", "--replay", "all")
    assert only(workload(result)["violations"])["introducedBy"]["name"] == "mirror.example.com"


def test_a_workload_is_judged_as_the_server_would_store_it(
    audit, cluster, namespace, webhooks, tmp_path
):
    cluster.apply(deployment(replicas=0), namespace)
    flags = pack_flags(tmp_path, LIMITED, limit(2))
    assert audit(deployment(), *flags).code == 0
    rules = creating("deployments", "apps")
    webhooks.mutating("scaler", lambda obj, _: obj["spec"].update(replicas=3), rules=rules)
    assert audit(deployment(), *flags).code == 1


def test_a_webhook_for_the_workloads_own_kind_is_named(audit, webhooks, tmp_path):
    rules = creating("deployments", "apps")
    webhooks.mutating("early", lambda obj, r: inject_agent(obj["spec"]["template"], r), rules=rules)
    alone = policy("alone", "size(object.spec.template.spec.containers) == 1", on=["deployments"])
    violation = only(workload(audit(deployment(), *pack_flags(tmp_path, alone)))["violations"])
    assert violation["introducedBy"]["name"] == "early.example.com"


def test_a_built_in_plugin_is_named_too(audit, cluster, namespace, tmp_path):
    limits = [{"type": "Container", "default": {"cpu": "4"}}]
    cluster.create(manifest("v1", "LimitRange", "cpu", spec={"limits": limits}), namespace)
    unlimited = policy("unlimited", "object.spec.containers.all(c, !has(c.resources.limits))")
    result = audit(deployment(), *pack_flags(tmp_path, unlimited))
    assert only(workload(result)["violations"])["introducedBy"]["name"] == "LimitRanger"


def test_messages_that_quote_generated_names_are_stable(audit, tmp_path):
    quoting = policy("q", "false", message="object.metadata.name + object.spec.volumes[0].name")
    flags = pack_flags(tmp_path, quoting)
    first = audit(deployment(), *flags)
    assert "kube-api-access" in only(workload(first)["violations"])["message"]
    assert audit(deployment(), *flags).out == first.out


def test_a_namespace_counts_as_it_is_and_as_the_input_leaves_it(audit, namespace, tmp_path):
    flags = pack_flags(tmp_path, IN_PROD)
    promoted = manifest("v1", "Namespace", namespace, metadata={"labels": {"env": "prod"}})
    assert audit(deployment(), *flags).code == 0
    assert audit([promoted, deployment()], *flags).code == 1


def test_a_namespace_that_may_not_be_read_is_no_pass(audit, cluster, namespace, tmp_path):
    user = cluster.user(namespace, rules=[rule("create", "pods")])
    result = audit(deployment(), *pack_flags(tmp_path, IN_PROD), kubeconfig=user.kubeconfig)
    assert result.code == 2
    assert "namespaceSelector" in workload(result)["reason"]


def test_an_update_is_judged_against_the_live_object(audit, cluster, namespace, tmp_path):
    expression = "object.spec.replicas <= oldObject.spec.replicas"
    flags = pack_flags(
        tmp_path, policy("no-growth", expression, on=["deployments"], operations=["UPDATE"])
    )
    assert audit(deployment(replicas=1), *flags).code == 0
    cluster.apply(deployment(replicas=0), namespace)
    assert audit(deployment(replicas=1), *flags).code == 1


def _of_kind(kind, api_version="apps/v1", **spec):
    base = deployment()["spec"]
    if kind == "Job":
        base = {"template": {"spec": {**base["template"]["spec"], "restartPolicy": "Never"}}}
    return manifest(api_version, kind, "sample", spec={**base, **spec})


DEFAULTED = [
    _of_kind("Deployment"),
    _of_kind("Deployment", strategy={"type": "Recreate"}, replicas=0),
    _of_kind("DaemonSet"),
    _of_kind("ReplicaSet"),
    _of_kind("StatefulSet", serviceName="s"),
    _of_kind("StatefulSet", serviceName="s", updateStrategy={"type": "RollingUpdate"}),
    _of_kind("Job", "batch/v1"),
    _of_kind("Job", "batch/v1", parallelism=2),
    manifest("v1", "Service", "sample", spec={"ports": [{"port": 80}]}),
    manifest("v1", "Service", "sample", spec={"type": "LoadBalancer", "ports": [{"port": 80}]}),
    manifest("v1", "Secret", "sample", stringData={"k": "v"}),
    manifest(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "sample",
        spec={"egress": [{"ports": [{"port": 53}]}]},
    ),
    role_binding("view"),
    manifest(
        "batch/v1",
        "CronJob",
        "sample",
        spec={"schedule": "@daily", "jobTemplate": {"spec": _of_kind("Job")["spec"]}},
    ),
]
# The server allocates these, or derives them from a uid.
ALLOCATED = {"metadata", "status", "selector", "nodePort"}
ALLOCATED |= {"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"}


def _without_allocated(value):
    if isinstance(value, dict):
        return {k: _without_allocated(v) for k, v in value.items() if k not in ALLOCATED}
    return list(map(_without_allocated, value)) if isinstance(value, list) else value


def test_our_defaults_are_the_servers(cluster, namespace):
    for obj in DEFAULTED:
        stored = cluster.create(obj, namespace, dry_run=True)
        assert _without_allocated(as_stored(clone(obj))) == _without_allocated(stored)


def test_a_misspelt_parameter_does_not_leave_the_packs_value_in_force(offline, tmp_path):
    config = {"replicas": {"date": {"max": "1"}}}
    result = offline(
        deployment(replicas=3), *pack_flags(tmp_path, LIMITED, limit(5), config=config)
    )
    assert result.code == 2
    assert 'no parameter "date". Did you mean "data"?' in result.err


def test_a_workloads_fault_does_not_hide_its_sidecars(audit, webhooks, tmp_path):
    containers = "(object.kind == 'Pod' ? object : object.spec.template).spec.containers"
    message = f"object.kind + ': ' + {containers}.map(c, c.name).join(', ')"
    flags = pack_flags(tmp_path, policy("x", "false", on=["deployments", "pods"], message=message))

    def messages():
        return [each["message"] for each in workload(audit(deployment(), *flags))["violations"]]

    assert messages() == ["Deployment: app"]
    webhooks.mutating("injector", inject_agent)
    assert messages() == ["Deployment: app", "Pod: app, agent"]


@pytest.mark.parametrize(
    ("field", "item", "expression"),
    [
        ("volumes", {"name": "root", "hostPath": {"path": "/"}}, "!has(each.hostPath)"),
        ("tolerations", {"operator": "Exists"}, "has(each.key)"),
    ],
)
def test_a_webhook_is_named_for_its_item_in_a_list_that_the_server_began(
    audit, webhooks, tmp_path, field, item, expression
):
    webhooks.mutating("adder", lambda pod, _: pod["spec"][field].append(item))
    each = policy("each", f"object.spec.?{field}.orValue([]).all(each, {expression})")
    result = audit(deployment(), *pack_flags(tmp_path, each), "--replay", "all")
    violation = only(workload(result)["violations"])
    assert violation["introducedBy"]["name"] == "adder.example.com"
