import pytest

from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from kubectl_secaudit.apiserver.cel.validating import Decision, Evaluation, ValidatingPolicy
from kubectl_secaudit.model.errors import InputError
from tests.apiserver.cel import server

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}},
    "spec": {"containers": [{"name": "app", "image": "app:1"}]},
}
SHOP = {"metadata": {"name": "shop", "labels": {"env": "prod"}}}
DENY = [{"expression": "false", "message": "no"}]
BROKEN = "object.spec.nothing == 1"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}


def judge(params=None, namespace_object=SHOP, **spec):
    policy = ValidatingPolicy(server.validating_policy(**{"validations": DENY, **spec}))
    return policy.judge(server.pod_review(POD, namespace_object), params)


def checks(*expressions):
    return [{"name": f"c{index}", "expression": text} for index, text in enumerate(expressions)]


def validations(*expressions):
    return [{"expression": text} for text in expressions]


def constraints(**fields):
    return {"resourceRules": [server.POD_RULE], **fields}


def test_a_failure_keeps_the_errors_beside_it():
    assert judge(validations=validations("true", BROKEN, " 1 > 2\n")) == Evaluation(
        Decision.FAILED,
        ("failed expression: 1 > 2",),
        ('validations[1]: no such key: "nothing"',),
        (2,),
    )


@pytest.mark.parametrize("expression", [BROKEN, "'true'", "1", "null", "optional.of(true)", "1 +"])
def test_anything_but_a_boolean_is_an_error_even_when_the_server_would_ignore_it(expression):
    evaluation = judge(validations=validations("true", expression), failurePolicy="Ignore")
    assert evaluation.outcome is Decision.ERROR


def test_params_are_null_or_the_given_object():
    assert judge(validations=validations("params == null")).outcome is Decision.PASSED
    assert judge({"max": 1}, validations=validations("params.max == 1")).outcome is Decision.PASSED


def test_an_update_has_an_old_object_whose_labels_select_too():
    old = {**POD, "metadata": {"labels": {"app": "old"}}}
    review = Review(POD, creation_request(POD, "pods") | {"oldObject": old}, SHOP)
    document = server.validating_policy(
        matchConstraints=constraints(objectSelector={"matchLabels": {"app": "old"}}),
        validations=validations("object.metadata.labels == oldObject.metadata.labels"),
    )
    assert ValidatingPolicy(document).judge(review).outcome is Decision.FAILED


def test_policies_that_share_a_review_keep_their_own_variables_and_params():
    review = server.pod_review(POD, SHOP)
    for number in range(20):
        document = server.validating_policy(
            variables=checks(str(number)), validations=validations("variables.c0 == params.n")
        )
        assert ValidatingPolicy(document).judge(review, {"n": number}).outcome is Decision.PASSED


@pytest.mark.parametrize("variables", [checks("variables.c0"), checks("variables.c1", "true")])
def test_a_variable_sees_only_those_before_it(variables):
    (error,) = judge(variables=variables, validations=validations("variables.c0")).errors
    assert "is not defined before its use" in error


def test_without_the_namespace_whatever_needs_it_is_an_error():
    def outcome(key, value):
        match = constraints(namespaceSelector={"matchLabels": {key: value}})
        return judge(namespace_object=None, matchConstraints=match).outcome

    assert outcome("env", "prod") is Decision.ERROR
    assert outcome("kubernetes.io/metadata.name", "shop") is Decision.FAILED
    assert outcome("kubernetes.io/metadata.name", "other") is Decision.NOT_MATCHED
    reads = validations("!has(namespaceObject.metadata)")
    assert judge(namespace_object=None, validations=reads).outcome is Decision.ERROR


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"validation": DENY}, "spec has no field 'validation'"),
        ({"validations": []}, "spec.validations is missing"),
        ({"validations": "false"}, "spec.validations must be a list"),
        ({"validations": [{"expression": False}]}, "validations[0].expression must be a string"),
        ({"variables": [None]}, "spec.variables[0] must be a mapping"),
        ({"matchConstraints": {}}, "spec.matchConstraints.resourceRules is missing"),
        (
            {
                "matchConstraints": {
                    "resourceRules": [{**server.POD_RULE, "operations": ["create"]}]
                }
            },
            "operations[0] must be one of CREATE",
        ),
        (
            {"matchConstraints": constraints(objectSelector={"matchLabels": {"a": True}})},
            "matchLabels.a must be a string",
        ),
    ],
)
def test_a_malformed_policy_is_refused(spec, fault):
    with pytest.raises(InputError) as raised:
        judge(**spec)
    assert fault in str(raised.value)


def with_message(expression):
    return {"validations": [{**DENY[0], "messageExpression": expression}]}


def with_rule(match_policy="Equivalent", **fields):
    rules = [{**server.POD_RULE, **fields}]
    return {"matchConstraints": {"resourceRules": rules, "matchPolicy": match_policy}}


def with_match(**fields):
    return {"matchConstraints": constraints(**fields)}


# What each policy does to POD: its message, "error", or None.
SCENES = [
    (with_message("' ' + object.metadata.name + '! '"), "web!"),
    (with_message("string(object.spec.nothing)"), "no"),
    (with_message("' '"), "no"),
    (with_message("'a\\nb'"), "no"),
    ({"validations": validations(" 1 > 2 ")}, "failed expression: 1 > 2"),
    ({"validations": validations("params == null"), "paramKind": CONFIG_MAP}, None),
    ({"validations": validations("namespaceObject.metadata.labels.env == 'prod'")}, None),
    ({"variables": checks(BROKEN)}, "no"),
    ({"matchConditions": checks("true", "true")}, "no"),
    ({"matchConditions": checks(BROKEN, "false")}, None),
    ({"matchConditions": checks("true", BROKEN)}, "error"),
    ({"matchConditions": checks("namespaceObject.metadata.name != ''")}, "error"),
    (with_rule(apiGroups=["*"], apiVersions=["*"], operations=["*"], resources=["*"]), "no"),
    (with_rule(resources=["*/*"]), "no"),
    (with_rule(resources=["pods/*"]), "no"),
    (with_rule(resources=["pods/status"]), None),
    (with_rule(resources=["*/status"]), None),
    (with_rule(apiGroups=["apps"]), None),
    (with_rule(apiVersions=["v1beta1"]), None),
    (with_rule("Exact", apiVersions=["v2"]), None),
    (with_rule(operations=["UPDATE"]), None),
    (with_rule(scope="Cluster"), None),
    (with_rule(scope="Namespaced"), "no"),
    (with_rule(resourceNames=["web"]), "no"),
    (with_rule(resourceNames=["db"]), None),
    (with_match(excludeResourceRules=[server.POD_RULE]), None),
    (with_match(excludeResourceRules=[{**server.POD_RULE, "resourceNames": ["db"]}]), "no"),
    (with_match(objectSelector={"matchLabels": {"app": "web"}}), "no"),
    (with_match(objectSelector={"matchLabels": {"app": "db"}}), None),
    (with_match(namespaceSelector={"matchLabels": {"env": "prod"}}), "no"),
    (with_match(namespaceSelector={"matchLabels": {"env": "dev"}}), None),
    ({}, "no"),
]


@pytest.mark.parametrize(("spec", "expected"), SCENES)
def test_matching_and_messages(spec, expected):
    evaluation = judge(**spec)
    assert ("error" if evaluation.errors else next(iter(evaluation.messages), None)) == expected


def test_the_server_matches_and_words_them_the_same(cluster):
    namespace = cluster.make_namespace(labels={"env": "prod"})
    objects = []
    for index, (spec, _) in enumerate(SCENES):
        policy = server.validating_policy(f"{namespace}-{index}", **{"validations": DENY, **spec})
        objects += [policy, server.binding_for(policy, namespace, validationActions=["Warn"])]
    pod = {**POD, "metadata": {**POD["metadata"], "namespace": namespace}}

    def results():
        found = [None] * len(SCENES)
        for warning in server.warnings_of(server.dry_run(cluster, pod, namespace)):
            binding, _, text = warning.partition("': ")
            found[int(binding.rpartition("-")[2])] = "error" if "in error" in text else text
        return found

    with server.installed(cluster, objects):
        cluster.wait_for(lambda: results()[-1], "the policies")
        assert results() == [expected for _, expected in SCENES]
