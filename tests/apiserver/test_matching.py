"""Matching beyond pods. test_validating.py has the cases that the server judges."""

import pytest

from kubectl_secaudit.apiserver.cel.review import creation_request
from kubectl_secaudit.apiserver.matching import resources_match, rules_match


def matches(resource="widgets", equivalent=True, **rule):
    rule = {
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "operations": ["*"],
        "resources": ["*"],
    } | rule
    request = {"group": "example.com", "version": "v2", "operation": "CREATE", "namespaced": False}
    return rules_match([rule], resource=resource, equivalent=equivalent, **request)


def test_another_version_matches_only_as_an_equivalent():
    assert matches(apiVersions=["v1"])
    assert not matches(apiVersions=["v1"], equivalent=False)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("*", False), ("widgets", False), ("widgets/*", True), ("*/scale", True), ("*/status", False)],
)
def test_a_subresource_must_be_named(pattern, expected):
    assert matches("widgets/scale", resources=[pattern]) is expected


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [("Namespace", {"env": "prod"}, True), ("Namespace", {}, False), ("Node", {}, True)],
)
def test_namespace_selector_on_cluster_scoped_objects(kind, labels, expected):
    obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}}
    request = creation_request(obj, f"{kind.lower()}s")
    match = {"namespaceSelector": {"matchLabels": {"env": "prod"}}}
    assert resources_match(match, request, object_labels=labels, namespace_labels={}) is expected
