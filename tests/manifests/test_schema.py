"""Wrong types are refused at their line, and the table of types agrees with the server's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secaudit.manifests import objects
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import clone
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import shape_of
from tests.builders import API_VERSIONS, owned_by, workload
from tests.workloads.helpers import from_objects, from_text

POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: app\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (POD + '    securityContext:\n      privileged: "true"', 8, "true or false, but is text"),
        (POD + "    env:\n    - name: PIN\n      value: 271828", 9, "a number; put it in quotes"),
        (POD + "    env:\n    - name: A\n      value: on", 9, "a boolean; put it in quotes"),
        (POD + "    env:\n    - value: '271828'", 8, r"env\[#0\].name is missing"),
        (POD + "    resources: {limits: {memory: 271828MB}}", 7, "memory must be a quantity"),
        (POD + "    ports: [{containerPort: 1.5}]", 7, "whole number, but is a fraction"),
        (POD + "    image: '{{ .Values.image }}'", 7, "unrendered Helm"),
        (POD.replace("  - name", "    name"), 5, "containers must be a list, but is a map"),
        (POD.replace("- name: app", ""), 5, "containers is missing"),
        (POD.replace("name: a}", "name: a, labels: {v: 1.0}}"), 3, "labels.v must be text"),
        (POD.replace("name: a}", "name: 'a-{{ .Release.Name }}'}"), 3, "unrendered Helm"),
        (POD.replace("{name: a}", "{}"), 3, "metadata.name is missing"),
        (POD.replace("kind: Pod", "kind: pod"), 2, "check its spelling"),
        (POD.replace("kind: Pod", "kind: [Pod]"), 2, "kind is missing or is not text"),
        (POD.replace("apiVersion: v1\n", ""), 1, "apiVersion is missing"),
        ("# note\n- 271828", 2, "not a Kubernetes object"),
        ("apiVersion: v1\nkind: List\nitems:\n- 271828", 4, "not a Kubernetes object"),
        ("apiVersion: v1\nkind: List\nitems: {}", 3, "items must be a list"),
        ("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}", 1, "spec is missing"),
        ("kind: Deployment\napiVersion: extensions/v1beta1", 2, "not served .* use apps/v1"),
        ("kind: CronJob\napiVersion: batch/v1beta1", 2, "not served .* use batch/v1"),
        (
            "apiVersion: v1\nkind: PersistentVolumeClaim\nspec: {accessModes: a}",
            3,
            "must be a list",
        ),
    ],
)
def test_a_fault_is_named_at_its_line_without_its_value(text, line, words):
    with pytest.raises(InputError, match=rf"^in\.yaml:{line}: .*{words}") as raised:
        from_text(text)
    assert "271828" not in str(raised.value)


def test_nulls_are_dropped_and_unknown_fields_pass():
    (found,) = from_text(POD + "    env:\n    future: [1, null, {a: b}]\n  volumes: ~").workloads
    assert found.template()["spec"] == {
        "containers": [{"name": "app", "future": [1, None, {"a": "b"}]}]
    }


def disagreements(shape, schema, definitions, path):
    """Where a shape and the server's OpenAPI schema give a field different types."""
    reference = schema.get("allOf", [schema])[0].get("$ref", "")
    schema = definitions[reference.rpartition("/")[2]] if reference else schema
    if isinstance(shape, objects.Record) and schema.get("type") == "object":
        for name, child in schema.get("properties", {}).items():
            if name in shape.fields:
                yield from disagreements(shape.fields[name], child, definitions, f"{path}.{name}")
        if shape.others:
            yield from disagreements(
                shape.others, schema["additionalProperties"], definitions, path
            )
    elif isinstance(shape, list) and schema.get("type") == "array":
        yield from disagreements(shape[0], schema["items"], definitions, path)
    else:
        by_name = {"Quantity": objects.QUANTITY, "IntOrString": objects.WHOLE_OR_TEXT}
        by_type = {"string": objects.TEXT, "boolean": objects.FLAG, "integer": objects.WHOLE}
        if shape is not by_name.get(reference.rpartition(".")[2], by_type.get(schema.get("type"))):
            yield path


@pytest.mark.parametrize(
    "group",
    [
        "api/v1",
        "apis/apps/v1",
        "apis/batch/v1",
        "apis/node.k8s.io/v1",
        "apis/scheduling.k8s.io/v1",
        "apis/storage.k8s.io/v1",
    ],
)
def test_no_type_differs_from_the_servers(cluster, group):
    definitions = cluster.get(f"/openapi/v3/{group}")["components"]["schemas"]
    version = group.partition("/")[2]
    kinds = {
        types[0]["kind"]: schema
        for schema in definitions.values()
        if len(types := schema.get("x-kubernetes-group-version-kind", [])) == 1
        and not types[0]["kind"].endswith(("List", "Status", "Options"))
    }
    assert kinds
    for kind, schema in kinds.items():
        shape = shape_of({"apiVersion": version, "kind": kind})
        assert list(disagreements(shape, schema, definitions, kind)) == []


FULL = {
    "tolerations": [{"key": "a"}],
    "affinity": {"nodeAffinity": {}},
    "volumes": [{"name": "data"}],
    "initContainers": [{"name": "init", "env": [{"name": "A"}]}],
}
SAMPLES = [
    workload(
        kind,
        "a",
        api_version=version,
        metadata=owned_by(workload("Job", "owner")) | {"annotations": {"a": "b"}, "uid": "1"},
        pod=FULL,
        replicas=0,
        completionMode="Indexed",
        ordinals={"start": 1},
        volumeClaimTemplates=[{"metadata": {"name": "data"}}],
    )
    for kind, version in [
        *API_VERSIONS.items(),
        ("Rollout", "argoproj.io/v1alpha1"),
        ("CloneSet", "apps.kruise.io/v1alpha1"),
        ("CronJob", "example.com/v1"),
        ("Pod", "example.com/v1"),
    ]
]
JUNK = [None, "", "text", 0, 1, 1.5, True, [], [None], ["a"], [{}], [[]], {}, {"a": 1}]


@settings(max_examples=500)
@given(st.sampled_from(SAMPLES), st.sampled_from(JUNK), st.data())
def test_junk_in_any_field_gives_a_pod_or_an_error(sample, junk, data):
    obj = clone(sample)
    path = data.draw(st.sampled_from([path for path, _ in field_path.descendants(obj)]))
    *_, (_, parent), (key, _) = [(None, obj), *field_path.walk(obj, path)]
    parent[key] = junk
    try:
        targets = from_objects(obj)
    except InputError as error:
        assert str(error).startswith("in.yaml:")  # noqa: PT017
        return
    assert len(targets.workloads + targets.others) == 1
    for found in targets.workloads:
        assert controller_pod(found)["spec"]["containers"][0]["name"]
