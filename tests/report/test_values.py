import json

import pytest

from kubectl_secaudit.report.values import value_text
from tests.paths import parse

STATUS = json.dumps({"containers": [f"proxy-{n}" for n in range(20)]})
TERM = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "a" * 100}}}


@pytest.mark.parametrize(
    ("path", "value", "text"),
    [
        ("spec.hostUsers", False, "false"),
        ("spec.hostname", None, "-"),
        ("spec.hostname", "", '""'),
        ("spec.hostname", "-", '"-"'),
        ("spec.securityContext.seccompProfile", {"type": "Unconfined"}, "Unconfined"),
        ("spec.containers[a]", {"name": "a", "image": "a:1", "args": ["x"]}, "a:1"),
        ("spec.containers[a].env[A]", {"name": "A", "value": "1"}, "1"),
        ("spec.volumes[v]", {"name": "v", "secret": {"secretName": "s"}}, "secret.secretName=s"),
        ("spec.volumes", [{"name": name} for name in "abcde"], "a, b, c and 2 more"),
        ("spec.containers[a].env", list("DCBA"), "D, C, B and 1 more"),
        ("spec.containers[a].args", ["--port", "80"], "--port 80"),
        ("spec.tolerations", [{"key": "k" * 60}] * 2, "2 items"),
        ("spec.affinity", {"podAffinity": {"terms": [TERM]}}, "fields podAffinity"),
        ("metadata.annotations.a", '{"a": 1}', '{"a": 1}'),
        ("metadata.annotations.a", STATUS, f"JSON of {len(STATUS)} characters"),
        ("metadata.annotations.a", f"x={STATUS}", f"x=... ({len(STATUS) + 2} characters)"),
        ("metadata.annotations.a", "word " * 40, f"{'word ' * 9}word... (200 characters)"),
    ],
)
def test_a_value_is_plain_text_and_json_is_never_cut(path, value, text):
    assert value_text(value, parse(path)) == text
