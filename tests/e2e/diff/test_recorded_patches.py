"""The recorded patches of real injectors fail a run only where they strip or override something."""

import json

from tests.builders import manifest
from tests.e2e.results import by_name
from tests.sandbox.webhooks import Response

HARMFUL = {
    "azure-workload-identity-v1-3-0-02": {"security-setting-lost"},
    "gatekeeper-v3-21-0-07": {"security-setting-replaced"},
    "intel-sgx-v0-29-0-01": {"security-setting-lost"},
}


def test_intended_injection_is_low(cluster, namespace, webhooks, diff, shared_data):
    pods, patches = [], {}
    for path in sorted((shared_data / "injectors").glob("*/*-patched.json")):
        recording = json.loads(path.read_text())
        sent = recording["admissionReview"]["request"]["object"]
        if sent["kind"] != "Pod":
            continue
        name = f"{path.parent.name}-{path.name[:2]}".replace(".", "-")
        metadata = {k: v for k, v in sent["metadata"].items() if k in ("labels", "annotations")}
        pods.append(manifest("v1", "Pod", name, metadata=metadata, spec=sent["spec"]))
        patches[name] = recording["replies"][0]["patch"]
    for account in {pod["spec"]["serviceAccountName"] for pod in pods} - {"default"}:
        cluster.create(manifest("v1", "ServiceAccount", account), namespace)
    webhooks.mutating("recorded", lambda pod, _: Response(patch=patches[pod["metadata"]["name"]]))
    found = by_name(diff(*pods, "--replay=all"))
    assert len(found) > 40
    assert {name: each["reason"] for name, each in found.items() if each["reason"]} == {}
    failing = {
        name: {change["check"] for change in each["changes"] if change["severity"] != "low"}
        for name, each in found.items()
    }
    assert {name: checks for name, checks in failing.items() if checks} == HARMFUL
    injectors = ("linkerd", "vault", "opentelemetry", "eks", "intel-fpga")
    assert all(each["changes"] for name, each in found.items() if name.startswith(injectors))
