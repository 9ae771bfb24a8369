"""Objects and helpers that the connection tests share."""

import base64
import json

import pytest
import trustme

from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from tests import builders

PODS = builtin("Pod")
CONFIG_MAPS = builtin("ConfigMap")
POD = builders.pod()
OTHER_CA = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()
EXEC_API = "client.authentication.k8s.io/v1"


def failure(function, *arguments, **keywords) -> ClusterError:
    with pytest.raises(ClusterError) as raised:
        function(*arguments, **keywords)
    return raised.value


def outcome(connection, namespace: str = "default") -> str:
    """Send one dry-run. Return "admitted", or the error's reason code."""
    try:
        connection.dry_run_create(PODS, namespace, POD)
    except ClusterError as error:
        return error.reason_code
    return "admitted"


def exec_user(folder, *statuses: dict, script: str | None = None, **fields) -> dict:
    """A user whose plugin prints each status in turn, and logs its runs to `folder`/runs."""
    replies = [
        json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})
        for status in statuses
    ]
    (folder / "replies").write_text("".join(f"{reply}\n" for reply in replies))
    plugin = folder / "plugin"
    plugin.write_text(f"""#!/bin/sh
printf '%s\\n' "$KUBERNETES_EXEC_INFO" | grep . >> {folder}/runs
{script or ""}
head -n $(wc -l < {folder}/runs) {folder}/replies | tail -n 1
""")
    plugin.chmod(0o755)
    config = {"apiVersion": EXEC_API, "command": str(plugin), "interactiveMode": "IfAvailable"}
    return {"exec": config | fields}


def plugin_runs(folder) -> list[dict]:
    return [json.loads(line) for line in (folder / "runs").read_text().splitlines()]


def is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def statuses(cluster, path: str = "") -> list[int]:
    """The status codes that the audit log holds for our requests to a path."""
    events = cluster.plugin_requests()
    return [each["responseStatus"]["code"] for each in events if path in each["requestURI"]]


def username(connection) -> str:
    return connection.whoami()["username"]
