"""A violation that the template does not have is traced to its source."""

import pytest

from tests.builders import (
    PRIVILEGED,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    deployment,
    manifest,
    validating_policy,
)
from tests.e2e.audit.packs import EXAMPLES, pack_flags
from tests.e2e.mutators import inject_agent
from tests.e2e.results import levels, only, only_workload
from tests.sandbox.webhooks import creating

BASELINE = ("--policy-pack", "baseline")
HARDENED = {"securityContext": RESTRICTED_CONTAINER}


@pytest.mark.scenario
def test_an_injected_privileged_sidecar_fails_with_its_webhook_named(audit, webhooks):
    assert audit(deployment()).code == 0
    webhooks.mutating("injector", inject_agent)
    result = audit(deployment())
    assert result.code == 1
    assert levels(only_workload(result)) == [
        "mandatory baseline/privileged",
        "advisory admission/field-added-or-replaced",
    ]
    violation = only_workload(result)["violations"][0]
    assert violation["path"] == "spec.containers[agent].securityContext.privileged"
    assert violation["introducedBy"]["name"] == "injector.example.com"


def test_the_templates_own_fault_has_no_source(audit, webhooks):
    webhooks.mutating("injector", inject_agent)
    violations = only_workload(audit(deployment(app=PRIVILEGED), *BASELINE))["violations"]
    assert {each["path"].split(".")[1]: bool(each["introducedBy"]) for each in violations} == {
        "containers[agent]": True,
        "containers[app]": False,
    }


def test_a_loss_elsewhere_in_the_pod_is_traced_among_several_webhooks(audit, webhooks):
    webhooks.mutating("labels", lambda pod, request: pod["metadata"]["labels"].update(seen="yes"))
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("seccompProfile"))
    hardened = deployment(app=HARDENED, securityContext=RESTRICTED_POD)
    result = audit(hardened, "--policy-pack", "restricted", "--replay", "all")
    violation = only(only_workload(result)["violations"])
    assert violation["policy"] == "seccompProfile_restricted"
    assert violation["introducedBy"]["name"] == "old.example.com"

    unproven = only(only_workload(audit(hardened, "--policy-pack", "restricted"))["violations"])
    assert unproven["introducedBy"]["name"] is None
    assert "old.example.com" in unproven["introducedBy"]["candidates"]


def test_the_webhook_that_raises_an_injected_container_is_named_and_not_the_injector(
    audit, webhooks
):
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append({"name": "agent", "image": "a"})
    )
    webhooks.mutating("raiser", lambda pod, _: pod["spec"]["containers"][-1].update(PRIVILEGED))
    violation = only(only_workload(audit(deployment(), *BASELINE, "--replay", "all"))["violations"])
    assert violation["introducedBy"]["name"] == "raiser.example.com"


def adding(capability):
    def add(pod, request):
        context = pod["spec"]["containers"][-1].setdefault("securityContext", {})
        context.setdefault("capabilities", {}).setdefault("add", []).append(capability)

    return add


def inject_admin(pod, request):
    pod["spec"]["containers"].append({"name": "agent", "image": "a"})
    adding("SYS_ADMIN")(pod, request)


@pytest.mark.parametrize(
    "hooks",
    [
        {"guilty": adding("SYS_ADMIN"), "harmless": adding("CHOWN")},
        {"harmless": adding("CHOWN"), "guilty": adding("SYS_ADMIN")},
        {"guilty": inject_admin, "harmless": adding("CHOWN")},
        {
            "guilty": lambda pod, _: pod["spec"]["volumes"].append(
                {"name": "root", "hostPath": {"path": "/"}}
            ),
            "harmless": lambda pod, _: pod["spec"]["volumes"][-1]["hostPath"].update(
                type="Directory"
            ),
        },
    ],
)
def test_a_harmless_edit_of_the_offending_field_is_not_blamed(audit, webhooks, hooks):
    for name, function in hooks.items():
        webhooks.mutating(name, function)
    violation = only(only_workload(audit(deployment(), *BASELINE, "--replay", "all"))["violations"])
    assert violation["introducedBy"]["name"] == "guilty.example.com"


def test_an_injector_is_not_blamed_alone_for_what_its_container_no_longer_inherits(audit, webhooks):
    agent = {"name": "agent", "image": "a", **HARDENED}
    webhooks.mutating("injector", lambda pod, _: pod["spec"]["containers"].append(agent))
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("seccompProfile"))
    hardened = deployment(app=HARDENED, securityContext=RESTRICTED_POD)
    result = audit(hardened, "--policy-pack", "restricted", "--replay", "all")
    of_agent, of_app = (each["introducedBy"] for each in only_workload(result)["violations"])
    assert of_app["name"] == "old.example.com"
    assert of_agent["candidates"] == ["injector.example.com", "old.example.com"]


def test_a_default_that_follows_from_a_webhooks_change_is_traced_to_the_webhook(audit, webhooks):
    webhooks.mutating("host", lambda pod, _: pod["spec"].update(hostNetwork=True))
    result = audit(deployment(app={"ports": [{"containerPort": 80}]}), *BASELINE)
    assert {
        v["policy"]: v["introducedBy"]["name"] for v in only_workload(result)["violations"]
    } == {
        "hostNamespaces": "host.example.com",
        "hostPorts": "host.example.com",
    }


def test_the_webhook_whose_change_fails_a_policy_is_named(audit, webhooks):
    webhooks.mutating("labels", lambda pod, request: pod["metadata"]["labels"].update(seen="yes"))
    webhooks.mutating("injector", inject_agent)
    result = audit(deployment(), "--policy-pack", EXAMPLES / "registries", "--replay", "all")
    violation = only(only_workload(result)["violations"])
    assert violation["message"] == "not from an allowed registry: vendor.example/a:1"
    assert violation["introducedBy"]["name"] == "injector.example.com"


def test_a_later_edit_of_an_injected_container_is_traced_to_that_webhook(audit, webhooks):
    def mirror(pod, request):
        pod["spec"]["containers"][-1]["image"] = "mirror.example/a:1"

    agent = {"name": "agent", "image": "registry.example.com/a:1"}
    webhooks.mutating("injector", lambda pod, request: pod["spec"]["containers"].append(agent))
    webhooks.mutating("mirror", mirror)
    result = audit(deployment(), "--policy-pack", EXAMPLES / "registries", "--replay", "all")
    assert only(only_workload(result)["violations"])["introducedBy"]["name"] == "mirror.example.com"


def test_a_webhook_for_the_workloads_own_kind_is_named(audit, webhooks, tmp_path):
    rules = creating("deployments", "apps")
    webhooks.mutating("early", lambda obj, r: inject_agent(obj["spec"]["template"], r), rules=rules)
    alone = validating_policy(
        "alone", "size(object.spec.template.spec.containers) == 1", on=["deployments"]
    )
    violation = only(only_workload(audit(deployment(), *pack_flags(tmp_path, alone)))["violations"])
    assert violation["introducedBy"]["name"] == "early.example.com"


def test_a_built_in_plugin_is_named_too(audit, cluster, namespace, tmp_path):
    limits = [{"type": "Container", "default": {"cpu": "4"}}]
    cluster.create(manifest("v1", "LimitRange", "cpu", spec={"limits": limits}), namespace)
    unlimited = validating_policy(
        "unlimited", "object.spec.containers.all(c, !has(c.resources.limits))"
    )
    result = audit(deployment(), *pack_flags(tmp_path, unlimited))
    assert only(only_workload(result)["violations"])["introducedBy"]["name"] == "LimitRanger"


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
    each = validating_policy("each", f"object.spec.?{field}.orValue([]).all(each, {expression})")
    result = audit(deployment(), *pack_flags(tmp_path, each), "--replay", "all")
    violation = only(only_workload(result)["violations"])
    assert violation["introducedBy"]["name"] == "adder.example.com"
