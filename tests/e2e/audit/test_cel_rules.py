"""A policy whose rule is misspelt does not pass everything."""

from tests.builders import deployment, manifest, validating_policy
from tests.e2e.audit.packs import pack_flags
from tests.e2e.results import only


def never(**rule):
    policy = validating_policy("never", "false")
    policy["spec"]["matchConstraints"]["resourceRules"][0].update(rule)
    return policy


def test_a_misspelt_rule_is_an_error(offline, tmp_path):
    result = offline(deployment(), *pack_flags(tmp_path, never(resources=["Pods"])))
    assert (result.code, result.out) == (2, "")
    assert 'Did you mean "pods"?' in result.err


def test_a_custom_resource_named_in_the_singular_is_unchecked(offline, tmp_path):
    objects = [deployment(), manifest("example.com/v1", "Widget", "w")]
    singular = never(apiGroups=["example.com"], resources=["widget"])
    result = offline(objects, *pack_flags(tmp_path, singular))
    assert result.code == 2
    assert '"widgets"' in only(result.json["objects"])["reason"]
    plural = never(apiGroups=["example.com"], resources=["widgets"])
    assert offline(objects, *pack_flags(tmp_path, plural)).code == 1
