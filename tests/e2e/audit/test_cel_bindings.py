"""A binding in a pack picks the params that the real server picks."""

import pytest

from tests.apiserver.cel import server
from tests.builders import deployment, manifest, validating_policy
from tests.e2e.audit.packs import pack_flags
from tests.e2e.results import only_workload

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
POD = manifest("v1", "Pod", "web", spec=deployment()["spec"]["template"]["spec"])


def params(name, namespace, text):
    metadata = {"namespace": namespace, "labels": {"named": name}}
    return manifest("v1", "ConfigMap", name, metadata=metadata, data={"text": text})


def quoting(name, reference, namespace="shop", kind=CONFIG_MAP):
    """A policy that fails with the text of its params, and its binding."""
    policy = validating_policy(name, "false", message="'got ' + params.data.text", paramKind=kind)
    reference = {"parameterNotFoundAction": "Deny", **reference}
    spec = {"paramRef": reference, "validationActions": ["Deny"]}
    return policy, server.binding_for(policy, namespace, **spec)


def picked(offline, tmp_path, namespace, *pack, config=None):
    flags = pack_flags(tmp_path, *pack, config=config)
    audited = only_workload(offline(POD, "-n", namespace, *flags))
    return audited["reasonCode"], [each["message"] for each in audited["violations"]]


@pytest.mark.slow
def test_the_choice_agrees_with_the_server(offline, new_cluster, tmp_path):
    # A server stops watching ConfigMaps for good once the last policy that reads them is deleted.
    cluster = new_cluster(controllers=())
    namespace, other = cluster.make_namespace(), cluster.make_namespace()
    objects = [
        params("both", namespace, "own"),
        params("both", other, "other"),
        params("far", other, "far"),
    ]
    cases = [
        ({"name": "both"}, "got own"),
        ({"name": "both", "namespace": other}, "got other"),
        ({"selector": {"matchLabels": {"named": "both"}}}, "got own"),
        ({"selector": {"matchLabels": {"named": "far"}}, "namespace": other}, "got far"),
        ({"name": "far"}, None),
        ({"name": "far", "namespace": namespace}, None),
        ({"name": "absent"}, None),
        ({"selector": {"matchLabels": {"named": "absent"}}}, None),
    ]
    packs = [
        quoting(f"{namespace}-{index}", reference, namespace)
        for index, (reference, _) in enumerate(cases)
    ]
    for index, (_, binding) in enumerate(packs):
        binding["spec"]["matchResources"]["objectSelector"] = {"matchLabels": {"case": str(index)}}

    with server.installed(cluster, [*objects, *(obj for pack in packs for obj in pack)]):
        for index, (reference, message) in enumerate(cases):
            pod = {**POD, "metadata": {"name": "web", "labels": {"case": str(index)}}}
            said = message or "no params found"
            cluster.wait_for(
                lambda pod=pod, said=said: said in server.dry_run(cluster, pod, namespace).text
            )
            expected = (None, [message]) if message else ("params-missing", [])
            found = picked(offline, tmp_path, namespace, *packs[index], *objects)
            assert found == expected, reference


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([params("p", None, "any")], ["got any"]),
        ([params("p", None, "any"), params("p", "shop", "own")], ["got own"]),
    ],
)
def test_an_object_with_no_namespace_is_in_any(offline, tmp_path, objects, expected):
    pack = quoting("quote", {"name": "p"})
    assert picked(offline, tmp_path, "shop", *pack, *objects) == (None, expected)


def test_each_namespace_of_a_run_gets_its_own_params(offline, tmp_path):
    objects = [params("p", name, name) for name in ("a", "b")]
    pods = [{**POD, "metadata": {"name": "web", "namespace": name}} for name in ("a", "b")]
    result = offline(pods, *pack_flags(tmp_path, *quoting("quote", {"name": "p"}), *objects))
    messages = [[v["message"] for v in each["violations"]] for each in result.json["workloads"]]
    assert messages == [["got a"], ["got b"]]


def test_a_binding_that_finds_nothing_is_not_hidden_by_another(offline, tmp_path):
    policy, found = quoting("quote", {"name": "p"})
    _, lost = quoting("quote", {"name": "absent"})
    pack = policy, found, lost, params("p", "shop", "own")
    assert picked(offline, tmp_path, "shop", *pack) == ("params-missing", ["got own"])
    config = {"quote": {"data": {"text": "set"}}}
    assert picked(offline, tmp_path, "shop", *pack, config=config) == (None, ["got set"])


def test_a_cluster_scoped_kind_has_no_namespace(offline, tmp_path):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    obj = params("p", "stray", "wide") | kind
    for reference, expected in (
        ({"name": "p"}, (None, ["got wide"])),
        ({"name": "p", "namespace": "stray"}, ("params-missing", [])),
    ):
        pack = quoting("quote", reference, kind=kind)
        assert picked(offline, tmp_path, "shop", *pack, obj) == expected
