import json

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.exception_files.globs import matches
from kubectl_secaudit.model.field_path import descendants, value_at
from kubectl_secaudit.model.masking import (
    MASK,
    Secrets,
    mask_glob,
    mask_part,
    mask_text,
    mask_value,
)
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


# Each has `PW` in the place of a secret.
AROUND_A_SECRET = [
    *("mysql://me@corp.example:PW@db", "amqp://me:PW@mq/vhost?from=a@b", "me:PW@db:5432/shop"),
    *("https://PW@host/repo.git", "https://PW:@host"),
    *("redis://PW@cache", "jdbc:oracle:thin:me/PW@db"),
    *("password = PW", "password= PW", "password := PW", "'password' => 'PW'", 'token = "PW"'),
    *("{'password': 'PW'}", '{"password" : "PW"}', '{\\"token\\": \\"PW\\"}', "-DdbPass=PW"),
    *("bad password: PW in the file", "- token: PW", "api_key: 'PW' is short"),
    *("map[password:PW user:me]", "<password>PW</password>", "requirepass PW"),
    *("CREATE USER me IDENTIFIED BY 'PW'", "ALTER ROLE me PASSWORD 'PW'", "-passin pass:PW"),
    *(
        "mysql -pPW",
        "mkdir -p /d && /bin/mysqldump -h db \\\n -p'PW' shop",
        "[mysql -uroot -pPW db]",
    ),
    *('["mariadb","-pPW"]', "sshpass -p PW ssh host", '["redis-cli", "-a", "PW"]'),
    *("docker login -u me -p PW host", "sqlcmd -P PW", "curl -ume:PW host", "run -token PW"),
    *("OTEL_EXPORTER_OTLP_HEADERS=x-team=PW", "OTEL_EXPORTER_OTLP_HEADERS='a=PW,b=PW' run"),
    *("{Name:OTEL_EXPORTER_OTLP_HEADERS Value:x-team=PW}", "--otlp-headers x-team=PW"),
    '{"name":"OTEL_EXPORTER_OTLP_HEADERS","value":"x-team=PW"}',
    *("curl -H 'X-Api-Key: PW' host", "Authorization: token PW", "TOKEN_FILE=PW"),
]


@pytest.mark.parametrize("template", AROUND_A_SECRET)
def test_only_the_secret_is_masked(template):
    text, masked = template.replace("PW", "hunter2"), template.replace("PW", MASK)
    assert mask_text(text) == masked
    assert mask_text(masked) == masked
    assert mask_text(f"denied: {text} is not allowed").count("hunter2") == 0
    assert Secrets({"args": [text]}).scrub("weak one, hunter2") == "weak one, ***"


@pytest.mark.parametrize("template", AROUND_A_SECRET)
def test_a_glob_with_the_secret_matches_the_masked_message(template):
    text = template.replace("PW", "hunter2")
    for glob in (f"denied: {text} at last", f"* {text}*"):
        assert "hunter2" not in mask_glob(glob)
        assert mask_glob(mask_glob(glob)) == mask_glob(glob)
        assert matches(mask_glob(glob), mask_text(f"denied: {text} at last"))


def test_a_glob_keeps_what_follows_its_own_wildcard():
    assert mask_glob("token=*expired") == "token=*expired"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://me:hun/ter2@db/shop", "postgres://me:***@db/shop"),
        (f"https://me:{'a' * 900}@host", "https://me:***@host"),
        ("https://hunter2:x-oauth-basic@host", "https://***:***@host"),
        ("password = swordfish", "password = ***"),
        ("wrong password: swordfish", "wrong password: ***"),
        ("mysql -p'two words' shop", "mysql -p'***' shop"),
        ("PASSWORD=/var/hunter2", "PASSWORD=***"),
    ],
)
def test_a_secret_of_unusual_form(text, masked):
    assert mask_text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        *("mkdir -p /data", "mysql -h db -p shop", "mysql -e x; cp -pr a b", "ssh -p22 host"),
        *("ssh://git@host/repo", "https://git@host/repo", "postgres://app@db/shop"),
        *("https://host:8443/users/@me", "https://host?to=me@example.com", "git@host:team/repo"),
        *(f"{each}app:1.2@sha256:{'ab12' * 16}" for each in ("", "docker://", "oci://host:5000/")),
        *("AWS_WEB_IDENTITY_TOKEN_FILE=/var/run/token", "--tls-key=/etc/tls/tls.key"),
        *("--secret-name=db-1", "--token-ttl=24h", "--token-url=https://id.example.com/v2/token"),
        *("PASSWORD=$(DB_PASSWORD)", "mysql -p${DB_PASSWORD}", "https://$(TOKEN)@host"),
        *("invalid token: expired", "cannot read the secret: not found", "image example/auth:1.2"),
        'failed calling webhook "auth.example.com": Post "https://auth:8443/mutate": EOF',
        "spec.volumes[0].secret.secretName: Required value",
        "CORS_HEADERS=Content-Type,Accept",
    ],
)
def test_what_readers_need_is_shown(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=hunter2,x-set=two", "x-team=***,x-set=***"),
        ("EXTRA_HEADERS", "X-Team: hunter2", "X-Team: ***"),
        ("TOKEN_FILE", "hunter2", MASK),
        ("API_TOKEN", "/hunter2/x", MASK),
        ("AUTH_URL", "https://host/Hunter2x", MASK),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/var/run/secrets/token", None),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/gcp/key.json", None),
        ("TLS_SECRET_NAME", "web-tls", None),
        ("DB_PASSWORD", "$(OTHER)", None),
    ],
)
def test_a_variable_is_judged_by_its_name_and_its_value(name, value, shown):
    assert mask_value({"name": name, "value": value})["value"] == (shown or value)


@pytest.mark.parametrize(
    ("command", "args", "shown"),
    [
        (["/usr/bin/mysql"], ["-u", "me", "-pswordfish"], ["-u", "me", "-p***"]),
        (["redis-cli", "-a"], ["swordfish", "ping"], [MASK, "ping"]),
        ([], ["-phunter2"], ["-p***"]),
        ([], ["me", "--password", "me"], [MASK, "--password", MASK]),
        (["mysql"], ["-p", "shop"], None),
        (["mkdir"], ["-p", "/data"], None),
        ([], ["-port=80", "-p8080:80", "-pidFile", "-pretty", "--token-file", "/t/token"], None),
    ],
)
def test_an_argument_is_judged_by_its_command_line(command, args, shown):
    pod = {"spec": {"containers": [{"name": "a", "command": command, "args": args}]}}
    path = parse("spec.containers[a].args")
    alone = [
        mask_part(word, parse(f"spec.containers[a].args[#{index}]"), pod)
        for index, word in enumerate(args)
    ]
    assert alone == (shown or args)
    assert mask_part(args, path, pod)[1:] == value_at(mask_value(pod), path)[1:] == alone[1:]


def test_of_what_real_injectors_add_only_vaults_whole_configuration_is_masked(shared_data):
    masked = set()
    for file in (shared_data / "injectors").glob("*/*-patched.json"):
        recording = json.loads(file.read_text())
        sent = recording["admissionReview"]["request"]["object"]
        pod = jsonpatch.apply_patch(sent, recording["replies"][0]["patch"])
        shown = dict(descendants(mask_value(pod)))
        written = dict(descendants(sent))
        masked |= {
            path[-2]
            for path, value in descendants(pod)
            if isinstance(value, str) and value not in (shown[path], written.get(path))
        }
    assert masked == {"VAULT_CONFIG"}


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
