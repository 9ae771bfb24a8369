import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.model.masking import MASK, Secrets, mask_text, mask_value
from kubectl_secaudit.model.objects import clone
from tests.paths import parse

SECRET_NAMES = [
    *("DB_PASSWORD", "dbPassword", "PGPASSWORD", "MYSQL_PWD", "REDIS_PASS", "API_KEY", "apikey"),
    *("GITHUB_TOKEN", "CLIENT_SECRET", "SENTRY_DSN", "ENCRYPTION_KEY", "BASIC_AUTH", "KEY"),
    *("dbPass", "licenseKey", "AWS_CREDS", "Authorization", "MYSQL_ROOTPASS"),
]
PLAIN_NAMES = ["LOG_LEVEL", "BYPASS_CACHE", "AUTHOR", "KEYBOARD", "MONKEY", "PORT"]


@pytest.mark.parametrize("name", SECRET_NAMES + PLAIN_NAMES)
def test_an_env_value_is_masked_by_its_name(name):
    shown = MASK if name in SECRET_NAMES else "hunter2"
    assert mask_value({"name": name, "value": "hunter2"}) == {"name": name, "value": shown}
    assert mask_value("hunter2", parse(f"spec.containers[a].env[{name}].value")) == shown


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://shop:hunter2@db/shop", "postgres://shop:***@db/shop"),
        ("redis://:hun@ter2@cache:6379", "redis://:***@cache:6379"),
        ("--db-password=hunter2 --port=1", "--db-password=*** --port=1"),
        ("run --password hunter2 --port 1", "run --password *** --port 1"),
        ("export TOKEN='hunter two'; run", "export TOKEN='***'; run"),
        ("root:hunter2@tcp(db:3306)/shop", "root:***@tcp(db:3306)/shop"),
        ("AccountName=a;AccountKey=hunter2;", "AccountName=a;AccountKey=***;"),
        ("curl -u admin:hunter2 db", "curl -u admin:*** db"),
        ("https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/services/***"),
        ("db:\n  password: hunter2\n  port: 1", "db:\n  password: ***\n  port: 1"),
        ("[{Name:API_TOKEN Value:hunter2}]", "[{Name:API_TOKEN Value:***}]"),
        ('{"name":"API_TOKEN","value":"hunter2"}', '{"name":"API_TOKEN","value":"***"}'),
        ("Server=db;Pwd=hunter2;", "Server=db;Pwd=***;"),
        ('{"apiKey": "hunter2"}', '{"apiKey": "***"}'),
        ("Bearer abc123def456", "Bearer ***"),
        ("a eyJ" + "a" * 10 + ".b" + "b" * 10 + ".c z", "a *** z"),
        ("ghp_" + "a" * 36, MASK),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----", MASK),
    ],
)
def test_secrets_in_free_text(text, masked):
    assert mask_text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/path",
        "example.com:5000/app@sha256:" + "ab12" * 16,
        "automountServiceAccountToken=false",
        'secrets "db" is forbidden',
        "Basic authentication is off",
        "object.token == 'x'",
        "Pass --token or --kubeconfig.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    "value",
    [
        {"args": ["--token", "hunter2"]},
        {"args": ["--requirepass", "hunter2"]},
        {"args": ["-u", "admin:hunter2"]},
        {"httpHeaders": [{"name": "Cookie", "value": "hunter2"}]},
        {"metadata": {"annotations": {"example.com/api-key": "hunter2"}}},
        {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}},
        {"csi": {"volumeAttributes": {"password": "hunter2"}}},
        {"kind": "Secret", "data": {"a": "hunter2"}, "stringData": "hunter2"},
        {"name": "ANY", "value": "hunter2" + "Ab1" * 10},
    ],
)
def test_secrets_elsewhere_in_an_object(value):
    assert "hunter2" not in json.dumps(mask_value(value))


def test_references_and_switches_stay_readable():
    env = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
        {"name": "USE_AUTH", "value": "true"},
    ]
    assert mask_value(env) == env


@pytest.mark.parametrize("secret", ["hunter2", 'hun"ter\n2'])
@pytest.mark.parametrize("quote", [str, json.dumps])
def test_a_message_that_quotes_a_secret_is_scrubbed(secret, quote):
    secrets = Secrets(
        {"env": [{"name": "PASSWORD", "value": secret}, {"name": "A", "value": "info"}]}
    )
    scrubbed = secrets.scrub(f"denied {quote(secret)} at info")
    assert scrubbed.replace('"', "") == "denied *** at info"


def test_a_message_that_quotes_part_of_an_argument_is_scrubbed():
    assert Secrets({"args": ["--password=hunter2"]}).scrub("weak: hunter2") == "weak: ***"


keys = st.sampled_from(["name", "value", "kind", "data", "env", "annotations", "options", "x"])
texts = st.sampled_from(["Secret", "TOKEN", "--token", "a=b", ""]) | st.text(max_size=8)
json_values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


@given(json_values)
def test_masking_takes_any_json_leaves_it_unchanged_and_is_final(value):
    original = clone(value)
    masked = mask_value(value)
    assert value == original
    assert mask_value(masked) == masked
    assert Secrets(value).scrub("ok") == "ok"


@given(st.sampled_from(SECRET_NAMES), st.text(min_size=6))
def test_no_value_under_a_secret_name_is_shown(name, secret):
    pod = {"spec": {"containers": [{"name": "a", "env": [{"name": name, "value": secret}]}]}}
    assert mask_value(pod)["spec"]["containers"][0]["env"][0]["value"] == MASK
    assert Secrets(pod).scrub(secret) == MASK
