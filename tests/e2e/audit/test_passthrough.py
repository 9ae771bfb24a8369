"""--passthrough copies the input to stdout only when the audit passes."""

import pytest

from tests.builders import PRIVILEGED, deployment, manifest, stream
from tests.e2e.mutators import inject_agent

GATE = ("audit", "--offline", "-f", "-", "--passthrough")


def test_a_pass_copies_the_input_byte_for_byte(secaudit):
    data = f"\ufeff# café\r\n{stream(deployment())}# no newline".encode()
    result = secaudit(*GATE, stdin=data)
    assert (result.code, result.out_bytes) == (0, data)
    assert "1 workload" in result.err


@pytest.mark.parametrize(
    ("text", "code"),
    [(stream(deployment(), deployment("x", app=PRIVILEGED)), 1), ("a: [", 2)],
)
def test_anything_else_writes_nothing(secaudit, text, code):
    result = secaudit(*GATE, "-o", "json", stdin=text)
    assert (result.code, result.out_bytes) == (code, b"")


def test_a_pod_cannot_hide_behind_an_owner(secaudit):
    owner = deployment()
    owner["metadata"]["uid"] = "1"
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1"}
    metadata = {"uid": "2", "ownerReferences": [{**reference, "controller": True}]}
    spec = deployment(app=PRIVILEGED)["spec"]["template"]["spec"]
    pod = manifest("v1", "Pod", "web-1", metadata=metadata, spec=spec)
    assert secaudit(*GATE, stdin=[owner, pod]).code == 1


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


def test_a_document_cannot_hide_in_a_comment_of_another_encoding(secaudit):
    hidden = b"\n---\n" + stream(deployment("x", app=PRIVILEGED)).encode()
    data = f"{stream(deployment())}\n#".encode("utf-16-le") + hidden
    result = secaudit.in_process(*GATE, stdin=data)
    assert (result.code, result.out_bytes) == (2, b"")
    assert "UTF-16 with a BOM" in result.err
