"""Which pod templates are found in the custom resources of a file."""

import pytest

from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.workloads.controllers import controller_pod
from tests.builders import container, manifest, pod, template, workload
from tests.workloads.helpers import from_objects
from tests.workloads.operator_objects import (
    job_set,
    leader_worker_set,
    ray_cluster,
    ray_spec,
    scaled_job,
    unknown,
)

WEB = template()
MOUNTING = template(app={"volumeMounts": [{"name": "data", "mountPath": "/data"}]})
CLAIMS = [{"metadata": {"name": "data"}}]


def found(targets):
    return [each.subject.template for each in targets.workloads]


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (
            ray_cluster(gpu=WEB, cpu=WEB),
            "spec.headGroupSpec.template spec.workerGroupSpecs[cpu].template "
            "spec.workerGroupSpecs[gpu].template",
        ),
        (
            manifest(
                "ray.io/v1",
                "RayJob",
                "a",
                spec={"rayClusterSpec": ray_spec(), "submitterPodTemplate": WEB},
            ),
            "spec.rayClusterSpec.headGroupSpec.template spec.submitterPodTemplate",
        ),
        (
            manifest("ray.io/v1alpha1", "RayService", "a", spec={"rayClusterConfig": ray_spec()}),
            "spec.rayClusterConfig.headGroupSpec.template",
        ),
        (scaled_job(WEB), "spec.jobTargetRef.template"),
        (leader_worker_set(workerTemplate=WEB), "spec.leaderWorkerTemplate.workerTemplate"),
        (job_set(driver=WEB), "spec.replicatedJobs[driver].template.spec.template"),
        (
            manifest("core.strimzi.io/v1", "StrimziPodSet", "k", spec={"pods": [pod("k-0")]}),
            "spec.pods[k-0]",
        ),
        (unknown(roles={"a.b": {"pod": WEB}}), 'spec.roles["a.b"].pod'),
        (unknown(steps=[[{"run": WEB}]]), "spec.steps[#0][#0].run"),
        (unknown(steps=[{"name": "a", "run": WEB}] * 2), "spec.steps[#0].run spec.steps[#1].run"),
        (unknown(db={"pod": MOUNTING, "volumeClaimTemplates": CLAIMS}), "spec.db.pod"),
        (manifest("example.com/v1", "Bare", "a", runs=WEB, status={"last": WEB}), "runs"),
    ],
)
def test_each_template_is_a_workload_that_its_object_owns(obj, expected):
    targets = from_objects(obj)
    assert found(targets) == expected.split()
    assert (targets.coverage.without_template, targets.coverage.left_out) == ((), ())
    for each in targets.workloads:
        made = controller_pod(each)
        assert made["spec"]["containers"] == each.template()["spec"]["containers"]
        assert made["metadata"]["ownerReferences"][0]["kind"] == obj["kind"]


def test_the_template_at_the_usual_place_has_no_name():
    assert found(from_objects(unknown(template=WEB, backup=WEB))) == ["", "spec.backup"]
    assert found(from_objects(unknown(template=WEB))) == [""]


@pytest.mark.parametrize(
    "obj",
    [
        unknown(pod={"spec": {"containers": [{"name": "app"}]}}),
        unknown(pod=MOUNTING),
        unknown(override={"statefulSet": {"spec": {"template": WEB}}}),
        unknown(pod=template(app={"image": "{{ inputs.image }}"})),
        unknown(pod=template(hostPID="{{ inputs.pid }}")),
        unknown(containers=[container()]),
        unknown(podSpec=WEB["spec"]),
        unknown(resources=[workload("Service", "a", api_version="serving.knative.dev/v1")]),
        unknown(resources=[workload("Deployment", "a", metadata={"namespace": "other"})]),
        manifest("kibana.k8s.elastic.co/v1", "Kibana", "a", spec={"podTemplate": WEB}),
        manifest("example.com/v1", "ClusterRuntime", "a", spec={"pod": WEB}),
    ],
)
def test_what_only_looks_like_a_template_is_counted_and_not_checked(obj):
    targets = from_objects(obj)
    assert targets.workloads == ()
    assert [each.kind for each in targets.coverage.without_template] == [obj["kind"]]


def test_the_pattern_of_a_policy_is_no_template():
    targets = from_objects(manifest("kyverno.io/v1", "Policy", "a", spec={"pattern": WEB}))
    assert (targets.workloads, targets.coverage.without_template) == ((), ())


def test_a_partial_template_beside_a_whole_one_is_named():
    targets = from_objects(unknown(main=WEB, side={"spec": {"containers": [{"name": "app"}]}}))
    assert found(targets) == ["spec.main"]
    (sentence,) = targets.coverage.left_out
    assert "spec.side of Pipeline default/etl" in sentence


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (template(hostPID="yes"), r"workerGroupSpecs\[#0\].template.spec.hostPID must be true"),
        (template(app={"image": "{{ .Values.image }}"}), "unrendered Helm template"),
    ],
)
def test_a_fault_in_a_known_template_is_an_error(broken, words):
    with pytest.raises(InputError, match=rf"in.yaml:\d\d: RayCluster: .*{words}"):
        from_objects(ray_cluster(gpu=broken))


def test_claim_templates_become_volumes():
    shared = job_set(node=MOUNTING)
    shared["spec"]["volumeClaimPolicies"] = [{"templates": CLAIMS}]
    own = leader_worker_set(workerTemplate=MOUNTING, volumeClaimTemplates=CLAIMS)
    pods = map(controller_pod, from_objects(shared, own).workloads)
    claims = [each["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] for each in pods]
    assert claims == ["data-train", "data-llm-0"]


def test_an_edit_changes_only_its_own_template():
    _, first, _ = from_objects(ray_cluster(a=WEB, b=WEB)).workloads
    edited = first.with_template(template(hostPID=True))
    assert edited.template()["spec"]["hostPID"]
    groups = edited.object()["spec"]["workerGroupSpecs"]
    assert ["hostPID" in each["template"]["spec"] for each in groups] == [True, False]
