"""The API server's own record of the plugin's requests, and the proof that none could write."""

import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PLUGIN_AGENT = "kubectl-secaudit/"

# A policy cannot select by user agent, so it leaves out the users that the plugin never logs in
# as. Impersonating one of them is still logged: rules see the user who authenticated.
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-controller-manager"]},
        {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
        {"level": "None", "users": ["sandbox"], "verbs": ["get", "list"]},
        {
            "level": "Request",
            "verbs": ["create", "patch", "update"],
            "resources": [
                {"group": "", "resources": ["pods", "podtemplates", "replicationcontrollers"]},
                {"group": "apps"},
                {"group": "batch"},
            ],
        },
        {"level": "Metadata"},
    ],
}

_REVIEWS = {
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "localsubjectaccessreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
    ("authentication.k8s.io", "selfsubjectreviews"),
}


def read_events(log: Path) -> Iterator[dict]:
    if log.exists():
        with log.open(encoding="utf-8") as lines:
            # The server may be in the middle of the last line.
            yield from (json.loads(line) for line in lines if line.endswith("\n"))


def from_plugin(event: dict) -> bool:
    return event.get("userAgent", "").startswith(PLUGIN_AGENT)


def could_persist(event: dict) -> bool:
    """Whether a request is anything but a read, a dry-run write, a review or a webhook call."""
    target = event.get("objectRef", {})
    resource = (target.get("apiGroup", ""), target.get("resource"))
    subresource = target.get("subresource")
    if event["verb"] in ("get", "list"):
        return subresource in ("exec", "attach", "portforward")
    # A DELETE or an eviction can act even with dryRun, so neither may ever be sent.
    if event["verb"] not in ("create", "patch"):
        return True
    if subresource:
        return (event["verb"], resource, subresource) != ("create", ("", "services"), "proxy")
    dry_run = parse_qs(urlsplit(event["requestURI"]).query).get("dryRun") == ["All"]
    return not dry_run and resource not in _REVIEWS


def assert_plugin_wrote_nothing(log: Path) -> None:
    writes = [
        f"{event['verb']} {event['requestURI']}"
        for event in read_events(log)
        if from_plugin(event) and could_persist(event)
    ]
    assert not writes, "the plugin sent requests that could persist:\n" + "\n".join(writes)
