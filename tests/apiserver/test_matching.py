"""Matching beyond pods. test_validating.py has the cases that the server judges."""

import pytest

from kubectl_secaudit.apiserver.cel.review import creation_request
from kubectl_secaudit.apiserver.matching import Attributes, Matcher, bound_params


def matches(resource="widgets", equivalent=True, **rule):
    rule = {
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "operations": ["*"],
        "resources": ["*"],
    } | rule
    webhook = {"rules": [rule], "matchPolicy": "Equivalent" if equivalent else "Exact"}
    request = Attributes("example.com", "v2", resource, namespaced=False)
    return Matcher.of_webhook(webhook).covers(request)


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
    obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "labels": labels}}
    request = creation_request(obj, f"{kind.lower()}s")
    match = {"namespaceSelector": {"matchLabels": {"env": "prod"}}}
    assert Matcher.of_policy(match).matches(request, [obj], None) is expected


PODS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
NAMED = {**PODS, "resourceNames": ["db-0"]}


@pytest.mark.parametrize(
    ("match", "name", "expected"),
    [
        ({}, "web", True),
        ({"resourceRules": [NAMED]}, "db-0", True),
        ({"resourceRules": [NAMED]}, "web", False),
        ({"resourceRules": [NAMED]}, None, True),
        ({"excludeResourceRules": [NAMED]}, "db-0", False),
        ({"excludeResourceRules": [NAMED]}, None, True),
        ({"excludeResourceRules": [PODS]}, None, False),
    ],
)
def test_no_name_asks_about_any_name(match, name, expected):
    assert Matcher.of_policy(match).covers(Attributes("", "v1", "pods", name=name)) is expected


def test_a_webhook_without_rules_matches_nothing():
    assert not Matcher.of_webhook({}).covers(Attributes("", "v1", "pods"))


@pytest.mark.parametrize(
    ("wanted", "labels", "expected"),
    [
        ({"env": "prod"}, {"env": "prod"}, True),
        ({"env": "prod"}, {}, False),
        ({"env": "prod"}, None, None),
        ({"kubernetes.io/metadata.name": "shop"}, None, True),
        ({"kubernetes.io/metadata.name": "blog", "env": "prod"}, None, False),
    ],
)
def test_unknown_namespace_labels_give_no_answer_unless_the_name_decides(wanted, labels, expected):
    matcher = Matcher.of_webhook({"namespaceSelector": {"matchLabels": wanted}})
    assert matcher.selects_namespace("shop", labels) is expected


@pytest.mark.parametrize(
    ("reference", "names"),
    [
        ({"name": "b"}, ["b"]),
        ({"name": "c"}, []),
        ({"selector": {"matchLabels": {"tier": "a"}}}, ["a"]),
        ({"selector": {}}, ["a", "b"]),
    ],
)
def test_a_param_ref_selects_by_name_or_by_labels(reference, names):
    candidates = [{"metadata": {"name": name, "labels": {"tier": name}}} for name in "ab"]
    assert [obj["metadata"]["name"] for obj in bound_params(reference, candidates)] == names
