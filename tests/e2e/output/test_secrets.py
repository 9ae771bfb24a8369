"""No output repeats a secret, even one that a webhook adds or quotes."""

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
