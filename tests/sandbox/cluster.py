"""The sandbox as a test sees it: a control plane with a Node, and ways to set a scene on it."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.builders import manifest
from tests.sandbox import audit
from tests.sandbox.commands import Result, run
from tests.sandbox.controlplane import ControlPlane
from tests.sandbox.processes import wait_for

RBAC = "rbac.authorization.k8s.io"
USERS_NAMESPACE = "kube-public"


@dataclass(frozen=True)
class User:
    name: str
    token: str
    kubeconfig: Path


def rule(verbs: str, resources: str, group: str = "", **fields) -> dict:
    """An RBAC rule: rule("get,list", "deployments", "apps")."""
    lists = {"verbs": verbs.split(","), "resources": resources.split(","), "apiGroups": [group]}
    return lists | fields


class Sandbox(ControlPlane):
    node = "node-1"
    wait_for = staticmethod(wait_for)

    def __enter__(self) -> "Sandbox":
        try:
            self.start()
            self.prepare_namespace("default")
            self.add_node(self.node)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def kubectl(self, *arguments, stdin=None, check: bool = True, kubeconfig=None) -> Result:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "KUBECONFIG": str(kubeconfig or self.kubeconfig),
        }
        result = run([self.bin / "kubectl", *arguments], stdin=stdin, env=environment)
        if check and result.code:
            raise subprocess.SubprocessError(f"kubectl {arguments}: {result.err}")
        return result

    def add_node(self, name: str, labels: dict[str, str] | None = None, **status) -> dict:
        """A ready Node with no kubelet behind it."""
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name, **(labels or {})}
        status = {"conditions": [{"type": "Ready", "status": "True"}], **status}
        node = self.create(manifest("v1", "Node", name, metadata={"labels": labels}, status=status))
        return self.patch(node, {"spec": {"taints": None}})

    def make_namespace(self, name: str | None = None, *, labels=None, annotations=None) -> str:
        """A new namespace, with its default ServiceAccount."""
        name = name or f"test-{next(self._serial)}"
        metadata = {"labels": labels, "annotations": annotations}
        self.create(manifest("v1", "Namespace", name, metadata=metadata))
        self.prepare_namespace(name)
        return name

    def pods(self, namespace: str, selector: str = "", *, at_least: int = 1) -> list[dict]:
        """The pods of a namespace, once the controllers have made enough of them."""

        def enough() -> list[dict]:
            found = self.items(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")
            return found if len(found) >= at_least else []

        pods = wait_for(enough, f"{at_least} pods in {namespace}")
        return [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in pods]

    def user(
        self,
        namespace: str | None = None,
        *,
        rules: Sequence[dict] = (),
        role: str | None = None,
        cluster_rules: Sequence[dict] = (),
    ) -> User:
        """An account with `rules` and the ClusterRole `role` in `namespace` (None: everywhere)."""
        name = f"user-{next(self._serial)}"
        self.create(manifest("v1", "ServiceAccount", name), USERS_NAMESPACE)
        user = self.account(USERS_NAMESPACE, name, context_namespace=namespace)
        for granted, scope in ((rules, namespace), (cluster_rules, None)):
            if granted:
                own_role = f"{name}-{next(self._serial)}"
                self.create(manifest(f"{RBAC}/v1", "ClusterRole", own_role, rules=list(granted)))
                self.bind(user, own_role, scope)
        if role:
            self.bind(user, role, namespace)
        return user

    def account(self, namespace: str, name: str, *, context_namespace: str | None = None) -> User:
        """Credentials for a ServiceAccount that exists."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        request = {"spec": {"expirationSeconds": 86400}}
        token = self.request("POST", path, request).json["status"]["token"]
        kubeconfig = self.write_kubeconfig(namespace=context_namespace, user={"token": token})
        return User(f"system:serviceaccount:{namespace}:{name}", token, kubeconfig)

    def bind(self, user: User, role: str, namespace: str | None = None) -> None:
        """Grant a ClusterRole, and wait until the authorizer honours it."""
        binding = manifest(
            f"{RBAC}/v1",
            "RoleBinding" if namespace else "ClusterRoleBinding",
            f"sandbox-{next(self._serial)}",
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": user.name}],
        )
        self.create(binding, namespace)

        def honoured() -> bool:
            rules = self.get(f"/apis/{RBAC}/v1/clusterroles/{role}").get("rules")
            return bool(rules) and self._allows(user, rules[0], namespace)

        wait_for(honoured, f"the role {role}")

    def plugin_requests(self) -> list[dict]:
        """The audit events of the plugin's requests so far."""
        return [event for event in audit.read_events(self.audit_log) if audit.from_plugin(event)]

    def _allows(self, user: User, granted: dict, namespace: str | None) -> bool:
        verb = granted["verbs"][0]
        if "nonResourceURLs" in granted:
            spec = {"nonResourceAttributes": {"verb": verb, "path": granted["nonResourceURLs"][0]}}
        else:
            resource, _, subresource = granted["resources"][0].partition("/")
            attributes = {
                "verb": verb,
                "group": granted["apiGroups"][0],
                "resource": resource,
                "subresource": subresource,
                "name": granted.get("resourceNames", [""])[0],
                "namespace": namespace,
            }
            spec = {"resourceAttributes": attributes}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        reply = self.request("POST", path, {"spec": {"user": user.name, **spec}})
        return reply.json["status"]["allowed"]

    def prepare_namespace(self, name: str) -> None:
        wait_for(lambda: self.exists(f"/api/v1/namespaces/{name}"), f"the namespace {name}")
        # Quicker than waiting for the controller, and works without it. If it wins, that is a 409.
        accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
        self.request("POST", accounts, {"metadata": {"name": "default"}}, check=False)
        self.get(f"{accounts}/default")
