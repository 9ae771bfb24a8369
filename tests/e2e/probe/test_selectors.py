"""probe sets the labels that webhooks select by, and says which webhooks it could not reach."""

import pytest
import yaml

from tests.builders import manifest
from tests.e2e.mutators import innocent, label, strip, strip_apparmor
from tests.e2e.results import APPARMOR
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import Deny, creating

ON = {"matchLabels": {"mesh": "on"}}
strip_host_users = strip("hostUsers")


def losses(found):
    return [(c["path"], c["source"]["name"], c["probeLabels"]) for c in found["lost"]]


def unreached(found):
    return [a["message"] for a in found["assumptions"] if a["code"] == "webhook-not-reached"]


def deny(_pod, _request):
    raise Deny("no such queue")


def test_a_label_is_set_and_a_denied_one_hides_nothing(webhooks, probe):
    webhooks.mutating("queue", deny, objectSelector={"matchLabels": {"queue": "main"}})
    webhooks.mutating("opt-in", strip_apparmor, objectSelector=ON)
    code, found = probe()
    assert (code, found["status"], found["unmetWebhooks"]) == (1, "admitted", [])
    assert losses(found) == [(APPARMOR, "opt-in.example.com", {"mesh": "on"})]
    assert found["lost"][0]["message"].endswith("The probe set the label mesh=on to find this.")
    (message,) = unreached(found)
    assert all(part in message for part in ("queue.example.com", "queue=main", "no such queue"))


@pytest.mark.parametrize(
    ("options", "flags", "why"),
    [
        ({"objectSelector": ON}, ["--label", "mesh=off"], "has the label mesh=off"),
        pytest.param(
            {
                "matchConditions": [
                    {"name": "big", "expression": "size(object.spec.containers) > 9"}
                ]
            },
            [],
            "matchConditions",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_webhook_out_of_reach_makes_it_approximate(
    webhooks, secaudit, namespace, options, flags, why
):
    webhooks.mutating("opt-in", strip_apparmor, **options)
    result = secaudit.in_process("probe", "-n", namespace, "-o", "json", "--strict", *flags)
    (found,) = result.json["namespaces"]
    assert (result.code, result.json["summary"]["approximate"], found["lost"]) == (2, 1, [])
    assert found["unmetWebhooks"] == ["opt-in.example.com"]
    (message,) = unreached(found)
    assert why in message


@pytest.mark.slow
def test_opposed_selectors_get_separate_pods_and_a_loss_is_listed_once(webhooks, probe):
    webhooks.mutating("always", strip_host_users)
    webhooks.mutating("on", strip_apparmor, objectSelector=ON)
    webhooks.mutating("off", strip_apparmor, objectSelector={"matchLabels": {"mesh": "off"}})
    never = [{"key": "a", "operator": "Exists"}, {"key": "a", "operator": "DoesNotExist"}]
    webhooks.mutating("never", deny, objectSelector={"matchExpressions": never})
    _, found = probe("--replay=all")
    assert losses(found) == [
        ("spec.hostUsers", "always.example.com", {}),
        (APPARMOR, "on.example.com", {"mesh": "on"}),
        (APPARMOR, "off.example.com", {"mesh": "off"}),
    ]
    assert unreached(found) == []


@pytest.mark.slow
def test_a_webhook_that_is_down_behind_a_label_is_unchecked(webhooks, probe):
    webhooks.mutating("always", strip_apparmor)
    webhooks.mutating("opt-in", down=True, objectSelector=ON)
    code, found = probe()
    assert (code, found["reasonCode"]) == (2, "webhook-down")
    assert found["reason"].startswith("With the label mesh=on: ")
    assert losses(found) == [(APPARMOR, "always.example.com", {})]


@pytest.mark.slow
def test_a_label_from_an_earlier_webhook_can_keep_the_pods_away(webhooks, probe):
    webhooks.mutating("first", label("skip"))
    unless = {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}
    webhooks.mutating("second", strip_apparmor, objectSelector=unless)
    (message,) = unreached(probe("--replay=all")[1])
    assert "second.example.com" in message
    assert "skip=yes" in message


@pytest.mark.slow
def test_a_caller_who_cannot_read_the_selectors_is_told(cluster, namespace, probe):
    user = cluster.user(namespace, rules=[rule("create", "pods")])
    code, found = probe(kubeconfig=user.kubeconfig)
    (message,) = unreached(found)
    assert (code, "could not be listed" in message) == (0, True)


@pytest.mark.slow
def test_a_policy_and_its_binding_are_both_met(cluster, namespace, probe):
    api = cluster.mutating_policy_api
    if api is None:
        pytest.skip("This server has no MutatingAdmissionPolicy.")
    removal = "[JSONPatch{op: 'remove', path: '/spec/hostUsers'}]"
    spec = {
        "matchConstraints": {"resourceRules": creating("pods"), "objectSelector": ON},
        "reinvocationPolicy": "Never",
        "mutations": [
            {
                "patchType": "JSONPatch",
                "jsonPatch": {"expression": f"has(object.spec.hostUsers) ? {removal} : []"},
            }
        ],
    }
    match = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchExpressions": [{"key": "team", "operator": "Exists"}]},
    }
    bound = {"policyName": namespace, "matchResources": match}
    objects = [
        cluster.create(manifest(api, "MutatingAdmissionPolicy", namespace, spec=spec)),
        cluster.create(manifest(api, "MutatingAdmissionPolicyBinding", namespace, spec=bound)),
    ]
    try:
        found = cluster.wait_for(lambda: losses(probe()[1]), "the policy to take effect")
    finally:
        for each in objects:
            cluster.delete(each)
    assert found == [("spec.hostUsers", namespace, {"mesh": "on", "team": "true"})]


@pytest.fixture
def install(webhooks, shared_data):
    """Register a real injector's entries with their own selectors, all on one test server."""

    def register(folder, function):
        text = (
            shared_data / "injectors" / folder / "mutatingwebhookconfiguration.yaml"
        ).read_text()
        (configuration,) = filter(None, yaml.safe_load_all(text))
        shared = {}
        for entry in configuration["webhooks"]:
            fields = {key: entry[key] for key in ("rules", "objectSelector", "namespaceSelector")}
            hook = webhooks.mutating(entry["name"], function, **fields, **shared)
            shared = {"clientConfig": hook.client_config}

    return register


@pytest.mark.slow
def test_istio_and_azure_are_reached_with_their_own_labels(install, cluster, namespace, probe):
    install("istio-1.28.5", strip_host_users)
    install("azure-workload-identity-v1.3.0", strip_apparmor)
    azure = APPARMOR, "mutation.azure-workload-identity.io", {"azure.workload.identity/use": "true"}

    def istio(entry, labels):
        return "spec.hostUsers", f"{entry}.sidecar-injector.istio.io", labels

    _, found = probe("--replay=all")
    assert unreached(found) == []
    assert losses(found) == [
        istio("rev.object", {"istio.io/rev": "default"}),
        istio("object", {"sidecar.istio.io/inject": "true"}),
        azure,
    ]

    # This label keeps the pods from one entry, but the other reaches the same server.
    _, found = probe("--replay=all", "--label", "istio.io/rev=default")
    assert (unreached(found), losses(found)) == ([], [istio("rev.object", {}), azure])

    _, found = probe("--replay=all", "--label", "sidecar.istio.io/inject=false")
    assert (len(unreached(found)), losses(found)) == (2, [azure])

    enabled = {"metadata": {"labels": {"istio-injection": "enabled"}}}
    cluster.patch(f"/api/v1/namespaces/{namespace}", enabled)
    _, found = probe("--replay=all")
    assert (unreached(found), losses(found)) == ([], [istio("namespace", {}), azure])


@pytest.mark.netns
def test_two_paths_of_one_service_count_as_one(webhooks, probe):
    webhooks.mutating("reached", innocent, service=True)
    webhooks.mutating("excluded", innocent, service=True, objectSelector=ON)
    _, found = probe("--label", "mesh=off")
    assert (unreached(found), found["unmetWebhooks"]) == ([], ["excluded.example.com"])
