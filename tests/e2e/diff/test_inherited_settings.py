"""A container that loses a setting takes the pod's, and the report says so."""

from tests.builders import pod


def test_a_removed_default_is_not_harmless_if_the_pod_overrides_it(
    cluster, namespace, webhooks, secaudit
):
    obj = pod(securityContext={"appArmorProfile": {"type": "Unconfined"}})
    obj["spec"]["containers"][0]["securityContext"] = {
        "appArmorProfile": {"type": "RuntimeDefault"}
    }
    webhooks.mutating(
        "strip", lambda pod, _: pod["spec"]["containers"][0].pop("securityContext", None)
    )
    result = secaudit.in_process("diff", "-n", namespace, "-f", "-", "-o", "json", stdin=obj)
    assert result.code == 1
    assert "now inherits Unconfined from the pod" in result.out
    assert "behaves the same" not in result.out
