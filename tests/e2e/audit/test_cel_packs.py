"""Packs of ValidatingAdmissionPolicies."""

import pytest

from tests.builders import deployment, manifest, role_binding, validating_policy
from tests.e2e.audit.packs import EXAMPLES, pack_flags
from tests.e2e.mutators import inject_agent
from tests.e2e.results import levels, only, only_workload
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import updating

LIMITED = validating_policy(
    "replicas",
    "object.spec.replicas <= int(params.data.max)",
    on=["deployments"],
    paramKind={"apiVersion": "v1", "kind": "ConfigMap"},
)
IN_PROD = validating_policy(
    "never", "false", match={"namespaceSelector": {"matchLabels": {"env": "prod"}}}
)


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
        (
            validating_policy("throws", "object.spec.absent == 1", failurePolicy="Ignore"),
            "policy-error",
        ),
        (validating_policy("unparsed", "object.spec.("), "policy-error"),
        (validating_policy("asks", "authorizer.path('/').check('get').allowed()"), "policy-error"),
        (IN_PROD, "policy-error"),
    ],
)
def test_a_broken_policy_is_no_pass_and_silences_no_other(offline, tmp_path, broken, reason_code):
    result = offline(
        deployment(), *pack_flags(tmp_path, broken, validating_policy("sound", "false"))
    )
    audited = only_workload(result)
    assert (result.code, audited["status"], audited["reasonCode"]) == (2, "unchecked", reason_code)
    assert broken["metadata"]["name"] in audited["reason"]
    assert levels(audited) == ["mandatory team/sound"]


def test_a_missing_extra_says_how_to_install_it(offline, tmp_path):
    (tmp_path / "cel_expr_python.py").write_text("raise ImportError")
    flags = pack_flags(tmp_path, validating_policy("fine", "true"))
    result = offline(deployment(), *flags, env={"PYTHONPATH": tmp_path}, own_process=True)
    assert result.code == 2
    assert "kubectl-secaudit[cel]" in only_workload(result)["reason"]


def test_other_objects_are_listed_when_a_policy_matches_them(offline):
    objects = [role_binding("cluster-admin"), role_binding("view"), limit(1)]
    result = offline(objects, "--policy-pack", EXAMPLES / "no-cluster-admin.yaml")
    assert result.code == 1
    assert {each["name"]: levels(each) for each in result.json["objects"]} == {
        "cluster-admin": ["mandatory no-cluster-admin/no-cluster-admin"],
        "view": [],
    }


def test_a_fault_of_both_workload_and_pod_is_one_row(offline, tmp_path):
    both = validating_policy("named", "false", on=["deployments", "pods"], message="object.kind")
    result = offline(deployment(), *pack_flags(tmp_path, both))
    assert only(only_workload(result)["violations"])["message"] == "Deployment"


def test_messages_do_not_repeat_secrets(offline, tmp_path):
    quoting = [
        validating_policy(
            "env", "false", message="'got ' + object.spec.containers[0].env[0].value"
        ),
        validating_policy("data", "false", on=["secrets"], message="'got ' + object.data.k"),
    ]
    objects = [
        deployment(app={"env": [{"name": "DB_PASSWORD", "value": "hunter22"}]}),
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
        ([validating_policy("all", "true")], "other than"),
        ([LIMITED, {**IN_PROD, "kind": "ValidatingAdmisionPolicy"}], "its kind is"),
        ([LIMITED, limit(1), bound_to("limit", namspace="a")], "no field 'namspace'"),
        ([LIMITED, limit(1), bound_to(selector="a=b")], "selector must be a mapping"),
        ([LIMITED, limit(1) | {"metadata": {"labels": ["a"]}}, bound_to(selector={})], "labels"),
    ],
)
def test_a_malformed_pack_is_refused(offline, tmp_path, objects, complaint):
    result = offline(deployment(), *pack_flags(tmp_path, *objects))
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_a_workload_is_judged_as_the_server_would_store_it(
    audit, cluster, namespace, webhooks, tmp_path
):
    cluster.apply(deployment(replicas=0), namespace)
    flags = pack_flags(tmp_path, LIMITED, limit(2))
    assert audit(deployment(replicas=None), *flags).code == 0
    rules = updating("deployments", "apps")
    webhooks.mutating("scaler", lambda obj, _: obj["spec"].update(replicas=3), rules=rules)
    assert audit(deployment(replicas=None), *flags).code == 1


def test_messages_that_quote_generated_names_are_stable(audit, tmp_path):
    quoting = validating_policy(
        "q", "false", message="object.metadata.name + object.spec.volumes[0].name"
    )
    flags = pack_flags(tmp_path, quoting)
    first = audit(deployment(), *flags)
    assert "kube-api-access" in only(only_workload(first)["violations"])["message"]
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
    assert "namespaceSelector" in only_workload(result)["reason"]


def test_an_update_is_judged_against_the_live_object(audit, cluster, namespace, tmp_path):
    expression = "object.spec.replicas <= oldObject.spec.replicas"
    flags = pack_flags(
        tmp_path,
        validating_policy("no-growth", expression, on=["deployments"], operations=["UPDATE"]),
    )
    assert audit(deployment(replicas=1), *flags).code == 0
    cluster.apply(deployment(replicas=0), namespace)
    assert audit(deployment(replicas=1), *flags).code == 1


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
    flags = pack_flags(
        tmp_path, validating_policy("x", "false", on=["deployments", "pods"], message=message)
    )

    def messages():
        return [
            each["message"] for each in only_workload(audit(deployment(), *flags))["violations"]
        ]

    assert messages() == ["Deployment: app"]
    webhooks.mutating("injector", inject_agent)
    assert messages() == ["Deployment: app", "Pod: app, agent"]
