import json

import pytest

from kubectl_secaudit.audit.passthrough import one_stream
from kubectl_secaudit.model.errors import InputError
from tests.policy.samples import PRIVILEGED, deployment, inject_agent, stream
from tests.sandbox.cluster import manifest

GATE = ("audit", "--offline", "-f", "-", "--passthrough")


def test_a_pass_copies_the_input_byte_for_byte(secaudit):
    data = f"\ufeff# café\r\n{stream(deployment())}# no newline".encode()
    result = secaudit(*GATE, stdin=data)
    assert (result.code, result.out_bytes) == (0, data)
    assert "1 workload" in result.err


@pytest.mark.parametrize(
    ("text", "code"),
    [(stream(deployment(), deployment("x", container=PRIVILEGED)), 1), ("a: [", 2)],
)
def test_anything_else_writes_nothing(secaudit, text, code):
    result = secaudit(*GATE, "-o", "json", stdin=text)
    assert (result.code, result.out_bytes) == (code, b"")


def test_a_pod_cannot_hide_behind_an_owner(secaudit):
    owner = deployment()
    owner["metadata"]["uid"] = "1"
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1"}
    metadata = {"uid": "2", "ownerReferences": [{**reference, "controller": True}]}
    spec = deployment(container=PRIVILEGED)["spec"]["template"]["spec"]
    pod = manifest("v1", "Pod", "web-1", metadata=metadata, spec=spec)
    assert secaudit(*GATE, stdin=[owner, pod]).code == 1


def as_json(name):
    return json.dumps(manifest("v1", "ConfigMap", name), indent="\t").encode()


def as_yaml(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}".encode()


@pytest.mark.parametrize(
    "files",
    [
        [as_yaml("a"), b"\xef\xbb\xbf" + as_yaml("b")],
        [as_yaml("a"), as_yaml("b").decode().encode("utf-16")],
        [as_json("a"), as_json("b")],
        [as_json("a"), as_yaml("b")],
        [as_yaml("a") + b"\n---\n", as_json("b")],
    ],
)
def test_kubectl_reads_several_files_as_one_stream(cluster, files):
    arguments = ("create", "--dry-run=client", "--validate=false", "-o", "name", "-f", "-")
    created = cluster.kubectl(*arguments, stdin=one_stream(files))
    assert created.out.split() == ["configmap/a", "configmap/b"]


def test_files_that_cannot_be_joined_are_refused():
    with pytest.raises(InputError, match="cannot join"):
        one_stream([as_yaml("a"), as_json("b") + as_json("c")])


def test_kubectl_applies_only_what_passes(secaudit, cluster, namespace, webhooks):
    def gated_apply(name):
        gate = secaudit(
            "audit", "-n", namespace, "-f", "-", "--passthrough", stdin=deployment(name)
        )
        cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=gate.out_bytes, check=False)
        return cluster.exists(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")

    assert gated_apply("before")
    webhooks.mutating("injector", inject_agent)
    assert not gated_apply("after")
