"""Three webhooks whose patches have the size and form of Linkerd's, Vault's and EKS pod identity's.

As in those, each sidecar holds values of its own pod, and one value is random on every call.
"""

import base64
import json
import random
import ssl
from collections.abc import Callable, Iterator
from functools import partial

from kubectl_secaudit.kube.resources import service_proxy_path
from tests.sandbox.webhook_server import Call, Raw, Response
from tests.sandbox.webhooks import Webhooks

Injector = Callable[[dict], Iterator[dict]]

_TRUST_ROOT = ssl.DER_cert_to_PEM_cert(random.Random(0).randbytes(430))
_HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "runAsUser": 2100,
    "seccompProfile": {"type": "RuntimeDefault"},
}
_MESH_SETTINGS = {
    f"MESH_PROXY_{side}_{setting}": value.format(side=side.lower())
    for side in ("INBOUND", "OUTBOUND", "CONTROL", "ADMIN", "POLICY")
    for setting, value in (
        ("LISTEN_ADDRESS", "0.0.0.0:4140"),
        ("SERVICE_ADDRESS", "mesh-{side}-headless.mesh-system.svc.cluster.local.:8086"),
        ("SERVICE_NAME", "mesh-{side}.mesh-system.serviceaccount.identity.mesh.cluster.local"),
        ("NETWORKS", "10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fd00::/8"),
        ("CONNECT_TIMEOUT", "1000ms"),
        ("DISCOVERY_IDLE_TIMEOUT", "90s"),
        ("ACCEPT_KEEPALIVE", "10000ms"),
        ("HTTP2_KEEP_ALIVE_INTERVAL", "10s"),
        ("HTTP2_KEEP_ALIVE_TIMEOUT", "3s"),
    )
}


def _add(path: str, value: object) -> dict:
    return {"op": "add", "path": path, "value": value}


def _variables(values: dict[str, str], **fields: str) -> list[dict]:
    from_fields = [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in fields.items()
    ]
    return from_fields + [{"name": name, "value": value} for name, value in values.items()]


def _token_volume(name: str, seconds: int) -> dict:
    token = {"audience": f"{name}.example.com", "expirationSeconds": seconds, "path": "token"}
    return {"name": name, "projected": {"sources": [{"serviceAccountToken": token}]}}


def _account_mounts(pod: dict) -> list[dict]:
    mounts = pod["spec"]["containers"][-1].get("volumeMounts", [])
    return [mount for mount in mounts if mount["name"].startswith("kube-api-access-")]


def _lists(pod: dict, *names: str) -> Iterator[dict]:
    return (_add(f"/spec/{name}", []) for name in names if name not in pod["spec"])


def mesh(pod: dict) -> Iterator[dict]:
    """About 9 kB: a proxy with 54 variables, put first, and an init container."""
    app, port = pod["metadata"]["labels"]["app"], pod["spec"]["containers"][0]["ports"][0]
    yield _add("/metadata/annotations", {"mesh.example.com/inject": "enabled"})
    for key, value in (("created-by", "injector"), ("version", "2.19"), ("root", "ae89" * 16)):
        yield _add(f"/metadata/annotations/mesh.example.com~1{key}", value)
    for key, value in (("control-plane", "mesh-system"), ("workload", app), ("zone", "a")):
        yield _add(f"/metadata/labels/mesh.example.com~1{key}", value)
    yield from _lists(pod, "initContainers", "volumes")
    yield _add("/spec/volumes/-", {"name": "mesh-lock", "emptyDir": {}})
    yield _add("/spec/volumes/-", {"name": "mesh-identity", "emptyDir": {"medium": "Memory"}})
    yield _add("/spec/volumes/-", _token_volume("mesh-token", 86400))
    common = {"image": "example.com/mesh/proxy:2.19", "imagePullPolicy": "IfNotPresent"}
    rules = ("firewall-path", "save-path", "inbound", "outbound", "uid", "skip-in", "skip-out")
    init = {
        "name": "mesh-init",
        "command": ["/usr/lib/mesh/proxy-init"],
        "args": [word for rule in rules for word in (f"--proxy-rule-{rule}", "4190,4191,4567")],
        "securityContext": {**_HARDENED, "capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        "volumeMounts": [{"name": "mesh-lock", "mountPath": "/run"}, *_account_mounts(pod)],
    }
    yield _add("/spec/initContainers/-", common | init)
    own = {
        "MESH_PROXY_INBOUND_PORTS": str(port["containerPort"]),
        "MESH_PROXY_CONTEXT": '{"ns":"$(POD_NS)", "node":"$(NODE)", "pod":"$(POD)"}',
        "MESH_PROXY_IDENTITY_TOKEN_FILE": "/var/run/secrets/tokens/token",
        "MESH_PROXY_TRUST_ROOT": _TRUST_ROOT,
    }
    fields = {"POD": "metadata.name", "POD_NS": "metadata.namespace", "POD_UID": "metadata.uid"}
    proxy = {
        "name": "mesh-proxy",
        "env": _variables(_MESH_SETTINGS | own, **fields, IP="status.podIP", NODE="spec.nodeName"),
        "lifecycle": {"postStart": {"exec": {"command": ["/usr/lib/mesh/await", "--port=4191"]}}},
        "livenessProbe": {"httpGet": {"path": "/live", "port": 4191}, "initialDelaySeconds": 10},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 4191}, "initialDelaySeconds": 2},
        "ports": [{"containerPort": 14143, "name": "proxy"}, {"containerPort": 14191}],
        "securityContext": _HARDENED,
        "volumeMounts": [
            {"name": "mesh-identity", "mountPath": "/var/run/mesh/identity"},
            {"name": "mesh-token", "mountPath": "/var/run/secrets/tokens"},
            *_account_mounts(pod),
        ],
    }
    yield _add("/spec/containers/0", common | proxy)


def secrets(pod: dict) -> Iterator[dict]:
    """About 5 kB: an agent and its init container, and a mount in every other container."""
    app, spec = pod["metadata"]["labels"]["app"], pod["spec"]
    yield from _lists(pod, "initContainers", "volumes")
    for name in ("agent-init", "agent", "agent-files"):
        yield _add("/spec/volumes/-", {"name": name, "emptyDir": {"medium": "Memory"}})
    mount = {"name": "agent-files", "mountPath": "/agent/files"}
    for name in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(name, ())):
            path = f"/spec/{name}/{index}/volumeMounts"
            yield _add(f"{path}/-", mount) if "volumeMounts" in container else _add(path, [mount])
    files = [{"from": f"data/{app}/{n}", "to": f"/agent/files/{n}", "mode": 400} for n in range(8)]
    settings = {
        "AGENT_LOG_LEVEL": "info",
        "AGENT_LOG_FORMAT": "standard",
        "AGENT_CONFIG": base64.b64encode(
            json.dumps({"role": app, "files": files}).encode()
        ).decode(),
    }
    for list_name, name in (("initContainers", "agent-init"), ("containers", "agent")):
        agent = {
            "name": name,
            "image": "example.com/secrets/agent:1.21",
            "command": ["/bin/sh", "-ec"],
            "args": ["echo ${AGENT_CONFIG?} | base64 -d > ~/agent.json && agent -c ~/agent.json"],
            "env": _variables(
                settings, NAMESPACE="metadata.namespace", HOST="status.hostIP", IP="status.podIP"
            ),
            "resources": {
                "limits": {"cpu": "500m", "memory": "128Mi"},
                "requests": {"cpu": "250m", "memory": "64Mi"},
            },
            "securityContext": _HARDENED,
            "volumeMounts": [*_account_mounts(pod), {"name": name, "mountPath": "/home"}, mount],
        }
        yield _add(f"/spec/{list_name}/-", agent)
    annotations = pod["metadata"].get("annotations", {})
    yield _add("/metadata/annotations", {**annotations, "secrets.example.com/status": "injected"})


def identity(pod: dict) -> Iterator[dict]:
    """About 14 kB, since it replaces whole lists. Its token's lifetime is random."""
    yield from _lists(pod, "volumes")
    yield _add("/spec/volumes/0", _token_volume("cloud-token", random.randrange(82800, 86400)))
    env = _variables(
        {
            "CLOUD_ENDPOINTS": "regional",
            "CLOUD_DEFAULT_REGION": "west-1",
            "CLOUD_REGION": "west-1",
            "CLOUD_CREDENTIALS_URI": "http://identity.example.com/v1/credentials",
            "CLOUD_AUTHORIZATION_TOKEN_FILE": "/var/run/secrets/cloud/token",
        }
    )
    mount = {"name": "cloud-token", "readOnly": True, "mountPath": "/var/run/secrets/cloud"}
    for name in ("containers", "initContainers"):
        containers = [
            {
                **c,
                "env": c.get("env", []) + env,
                "volumeMounts": [*c.get("volumeMounts", ()), mount],
            }
            for c in pod["spec"].get(name, ())
        ]
        yield _add(f"/spec/{name}", containers)


def register(webhooks: Webhooks, *, service: bool) -> list[str]:
    """Register the three, to fail open as the real ones do. Returns where to send replays."""
    hooks = []

    def answer(injector: Injector, call: Call) -> Raw:
        for hook in hooks:
            hook.calls.clear()  # The sandbox would keep every request.
        patch = list(injector(call.request["object"]))
        response = {"uid": call.request["uid"], **Response(patch=patch).fields}
        return Raw(json.dumps({**call.review, "request": None, "response": response}))

    options = {"failurePolicy": "Ignore", "timeoutSeconds": 10, "service": service}
    for injector in (mesh, secrets, identity):
        hooks.append(webhooks.mutating(injector.__name__, raw=partial(answer, injector), **options))
    configs = [hook.client_config for hook in hooks]
    return [each.get("url") or service_proxy_path(each["service"]) for each in configs]
