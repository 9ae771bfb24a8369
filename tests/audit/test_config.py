"""A pack's config sets levels and parameters as Pulumi does."""

import json
from pathlib import Path

import jsonschema
import pytest

from kubectl_secaudit.audit.config import Policy, check_parameters, parse_config, resolve
from kubectl_secaudit.audit.packs.builtin.pod_security import PodSecurityPack
from kubectl_secaudit.model.errors import InputError

SCHEMA = {
    "type": "object",
    "properties": {"max": {"type": "integer"}, "tags": {"type": "object"}},
    "required": ["max"],
}
POLICY = Policy("limit", "", "disabled", SCHEMA, {"max": 1, "tags": {"a": 1}})


def config(value):
    return parse_config(json.dumps(value), "c.json")


@pytest.mark.parametrize(
    ("initial", "given", "level"),
    [
        ({}, {}, "disabled"),
        ({"all": "advisory"}, {}, "advisory"),
        ({"limit": "mandatory", "all": "advisory"}, {}, "mandatory"),
        ({"limit": "mandatory"}, {"all": "advisory"}, "advisory"),
        ({}, {"limit": {"enforcementLevel": "remediate"}, "all": "advisory"}, "remediate"),
        ({}, {"all": {"enforcementLevel": "mandatory"}, "limit": {"max": 2}}, "mandatory"),
        ({"limit": "mandatory"}, {"limit": {}, "all": {}}, "mandatory"),
    ],
)
def test_levels_follow_pulumis_precedence(initial, given, level):
    assert resolve([POLICY], config(initial), config(given))["limit"].level == level


def test_parameters_merge_one_level_deep_and_all_gives_none():
    initial = config({"limit": {"max": 2, "note": "x"}})
    given = config({"all": {"max": 9}, "limit": {"tags": {"b": 2}}})
    parameters = resolve([POLICY], initial, given)["limit"].parameters
    assert parameters == {"max": 2, "note": "x", "tags": {"b": 2}}


@pytest.mark.parametrize(
    "text", ["", " \n", "null", "{}", b"\xef\xbb\xbf{}", b"\xef\xbb\xbf", "\ufeff{}"]
)
def test_an_empty_config_is_valid(text):
    assert parse_config(text, "c.json").entries == {}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("all: advisory", "is not JSON"),
        (b"\xff{}", "is not JSON"),
        ("[]", "one JSON object"),
        ('{"all": "Mandatory"}', 'the level "Mandatory"'),
        ('{"a": {"enforcementLevel": null}}', "the level null"),
        ('{"a": true}', "must be a level"),
        ('{"a": {"enforcement_level": "mandatory"}}', 'Did you mean "enforcementLevel"'),
        ('{"environments": ["org/prod"]}', "Pulumi ESC"),
    ],
)
def test_a_malformed_config_is_refused(text, complaint):
    with pytest.raises(InputError, match=f"c.json.*{complaint}"):
        parse_config(text, "c.json")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"privilged": "disabled"}, 'Did you mean "privileged"'),
        ({"hostpath": "disabled"}, 'Did you mean "hostPathVolumes"'),
        ({"no-host-network": "disabled"}, "not have. Check that the config is for this pack"),
        ({"runAsNonRoot": "disabled"}, "not have. Check that the config is for this pack"),
        ({"ALL": "disabled"}, 'Did you mean "all"'),
        ({"privileged": {"level": "advisory"}}, "takes no parameters"),
    ],
)
def test_a_config_that_does_not_fit_its_pack_is_refused(given, complaint):
    with pytest.raises(InputError, match=complaint):
        PodSecurityPack("baseline", None).configure(config(given))


def test_a_config_may_name_a_check_of_a_later_version():
    given = config({"all": "disabled", "hostProbesAndHostLifecycle": "advisory"})
    settings = PodSecurityPack("baseline", (1, 30)).configure(given)
    assert list(settings) == ["hostProbesAndHostLifecycle"]


@pytest.mark.parametrize(
    ("schema", "parameters", "complaint"),
    [
        (SCHEMA, {"max": "3"}, "max: '3' is not of type 'integer'"),
        (SCHEMA, {}, "'max' is a required property"),
        ({"properties": {"n": {"minimum": 1, "exclusiveMinimum": True}}}, {"n": 1}, "minimum"),
        ({"properties": {"n": {"$ref": "other.json"}}}, {"n": 1}, "self-contained"),
    ],
)
def test_parameters_are_held_to_the_schema(schema, parameters, complaint):
    with pytest.raises(InputError, match=complaint):
        check_parameters(Policy("limit", "", "mandatory", schema), parameters, "c.json")


@pytest.mark.parametrize(
    "value",
    [
        {"all": "advisory", "a": {"enforcementLevel": "remediate", "n": [1]}, "b": {}},
        {"all": "loud"},
        {"a": {"enforcementLevel": 1}},
        {"a": 1},
        [],
    ],
)
def test_the_published_schema_agrees_with_the_parser(value):
    schema = json.loads(
        (Path(__file__).parents[2] / "schemas" / "policy-pack-config.schema.json").read_text()
    )
    if jsonschema.Draft202012Validator(schema).is_valid(value):
        assert config(value).entries.keys() == value.keys()
    else:
        with pytest.raises(InputError):
            config(value)
