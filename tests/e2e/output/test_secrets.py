"""No output repeats a secret, even one that a webhook adds or quotes."""

import json

import pytest

from tests.builders import deployment
from tests.e2e.mutators import strip
from tests.sandbox.webhooks import Deny


@pytest.mark.parametrize("output", ["table", "json", "diff", "sarif", "junit", "markdown"])
def test_no_format_shows_a_secret(secaudit, namespace, webhooks, output):
    def meddle(pod, request):
        app = pod["spec"]["containers"][0]
        app["env"].append({"name": "API_TOKEN", "value": "hunter2-injected"})
        app["livenessProbe"]["httpGet"]["httpHeaders"][0]["value"] = "hunter2-changed"
        strip("containers", 0, "args")(pod, request)

    def quote(pod, _request):
        if pod["metadata"]["labels"]["app"] == "refused":
            raise Deny(
                " and ".join(each.get("value", "") for each in pod["spec"]["containers"][0]["env"])
            )

    webhooks.mutating("meddler", meddle)
    webhooks.validating("quoter", quote)
    app = {
        "args": ["--password", "hunter2-argument"],
        "env": [
            {"name": "DB_PASSWORD", "value": "hunter2-own"},
            {"name": "SECRET", "Value": "hunter2-typo"},
        ],
        "environment": {"DB_PASSWORD": "hunter2-compose"},
        "livenessProbe": {
            "httpGet": {
                "port": 80,
                "httpHeaders": [{"name": "X-Api-Key", "value": "hunter2-header"}],
            }
        },
    }
    flags = ("-n", namespace, "-o", output, "--replay=all", "--show-builtin", "--show-pod", "-v")
    result = secaudit(
        "diff", "-f", "-", *flags, stdin=[deployment(app=app), deployment("refused", app=app)]
    )
    assert result.code == 1
    assert "hunter2" not in result.out + result.err


INJECTED = {
    "DATABASE": "mysql://me@corp.example:hunter2a@db",
    "REPOSITORY": "https://hunter2b@host",
    "SETTINGS": "password = hunter2c",
    "START": "mysql -phunter2d",
    "OTEL_EXPORTER_OTLP_HEADERS": "x-team=hunter2e",
    "AWS_WEB_IDENTITY_TOKEN_FILE": "/var/run/secrets/token",
}


def inject(pod, _request):
    app = pod["spec"]["containers"][0]
    app["env"] = [{"name": name, "value": value} for name, value in INJECTED.items()]
    app["args"].append("hunter2f")


def quote_other_secrets(pod, _request):
    if pod["metadata"]["labels"]["app"] == "refused":
        pairs = (f"{name}={value}" for name, value in INJECTED.items())
        raise Deny(" and ".join(pairs).replace("hunter2", "hunter2-other-"))


def test_secrets_inside_values_and_denials_are_masked(secaudit, namespace, webhooks, tmp_path):
    webhooks.mutating("injector", inject)
    webhooks.validating("quoter", quote_other_secrets)
    app = {"command": ["redis-cli"], "args": ["-a"]}
    workloads = [deployment(app=app), deployment("refused", app=app)]
    written = tmp_path / "exceptions.yaml"
    runs = [
        *(
            ("diff", "-o", output, "--show-pod", "--trace")
            for output in ("table", "json", "yaml", "diff", "sarif", "junit", "markdown")
        ),
        ("audit", "-o", "json", "--write-exceptions", str(written)),
    ]
    for command, *flags in runs:
        result = secaudit.in_process(
            command, "-f", "-", "-n", namespace, "--replay=all", *flags, stdin=workloads
        )
        assert result.code < 2, result
        assert "json" not in flags or "/var/run/secrets/token" in result.out
        assert "hunter2" not in result.out + result.err
    assert "hunter2" not in written.read_text()


def test_an_exception_that_quotes_a_secret_still_matches(secaudit, namespace, webhooks, tmp_path):
    def deny(_pod, _request):
        raise Deny("do not run mysql -phunter2 here")

    webhooks.validating("quoter", deny)
    entry = {"reasonCode": "webhook-denied", "message": "*mysql -phunter2 here", "reason": "known"}
    file = tmp_path / "exceptions.json"
    head = {"apiVersion": "secaudit.dev/v1alpha1", "kind": "Exceptions"}
    file.write_text(json.dumps({**head, "exceptions": [entry]}))
    flags = ("-n", namespace, "-o", "json", "--exceptions", str(file))
    result = secaudit.in_process("diff", "-f", "-", *flags, stdin=deployment())
    assert result.code == 0, result
    assert "hunter2" not in result.out
