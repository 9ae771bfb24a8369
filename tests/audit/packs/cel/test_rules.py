"""A misspelt rule is an error, and an unusual one is not."""

import pytest

from kubectl_secaudit.audit.packs.cel.rules import check_rules
from kubectl_secaudit.model.errors import InputError

CORE = '"" (the core group)'


def rule(groups, resources, versions="v1", operations="CREATE"):
    lists = {"apiGroups": groups, "resources": resources, "apiVersions": versions}
    return {key: text.split(",") for key, text in {**lists, "operations": operations}.items()}


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        *((rule("", word), '"pods"') for word in ("pod", "Pods", "Pod", "po", "pdos", "pod/*")),
        (rule("*", "pod"), '"pods"'),
        (rule("", "pods,service"), '"services"'),
        (rule("apps", "deployments.apps"), '"deployments"'),
        (rule("networking.k8s.io", "networkpolicys"), '"networkpolicies"'),
        (rule("argoproj.io", "Rollout"), '"rollouts"'),
        *((rule(group, "pods"), CORE) for group in ("core", "Core", "v1", "core/v1", "apps")),
        (rule("core", "*"), CORE),
        *((rule(group, "deployments"), '"apps"') for group in ("", "app", "apps/v1", "extensions")),
        (rule("rbac", "roles"), '"rbac.authorization.k8s.io"'),
        (rule("networking.k8s.com", "ingresses"), '"networking.k8s.io"'),
        (rule("argoproj.io/v1alpha1", "rollouts"), '"argoproj.io"'),
        (rule("apps", "deployments", "apps/v1"), '"v1"'),
        (rule("batch", "cronjobs", "v1beta1"), '"v1"'),
    ],
)
@pytest.mark.parametrize("field", ["resourceRules", "excludeResourceRules"])
def test_a_misspelt_name_gets_the_right_spelling(field, wrong, meant):
    with pytest.raises(InputError) as raised:
        check_rules("p", {field: [rule("", "secrets"), wrong]})
    assert f"{field}[1]" in str(raised.value)
    assert str(raised.value).endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize(
    "rules",
    [
        [rule("*", "*", "*", "*")],
        [rule("", "*/*,pods/exec,pods/*")],
        [rule(",apps,batch", "pods,deployments,jobs")],
        [rule(",core", "pods,pod")],
        [rule("extensions", "ingresses", "v1beta1"), rule("networking.k8s.io", "ingresses")],
        [rule("serving.knative.dev", "services")],
        [rule("batch.volcano.sh", "jobs", "v1alpha1")],
        [rule("*", "rollouts")],
        [rule("events.k8s.io", "events")],
        [rule("policy", "podsecuritypolicies", "v1beta1")],
        [rule("resource.k8s.io", "devicetaintrules", "v1alpha3")],
    ],
)
def test_a_rule_that_can_match_is_accepted(rules):
    check_rules("p", {"resourceRules": rules})


def test_an_update_rule_is_not_excused_by_one_for_creations():
    rules = [rule("", "pods"), rule("", "pod", operations="UPDATE")]
    with pytest.raises(InputError, match='Did you mean "pods"'):
        check_rules("p", {"resourceRules": rules})
