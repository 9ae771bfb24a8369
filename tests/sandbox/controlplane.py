"""etcd, kube-apiserver and kube-controller-manager on loopback: their flags and their lives."""

import base64
import json
import secrets
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import trustme
import urllib3

from tests.sandbox import audit, tools
from tests.sandbox.api import Api
from tests.sandbox.processes import Processes, StartupError, free_port, on_free_port, wait_for

# No node lifecycle controller and no pod collector: with no kubelet, they would evict everything.
CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)


class ControlPlane(Api):
    """The three servers. `gates` go to both Kubernetes servers, `flags` to the API server."""

    def __init__(
        self,
        version: str | None = None,
        *,
        gates: Mapping[str, bool] | None = None,
        flags: Sequence[str] = (),
        controllers: Sequence[str] = CONTROLLERS,
        controller_flags: Sequence[str] = (),
        mutating_policies: bool = False,
        audit_policy: dict = audit.POLICY,
    ) -> None:
        minor = tools.kubernetes_version(version)
        self.version = tuple(int(part) for part in minor.split(".")[:2])
        self.bin = tools.control_plane(minor)
        self.gates = dict(gates or {})
        self.flags = list(flags)
        self.controllers = list(controllers)
        self._controller_flags = list(controller_flags)
        self.mutating_policy_api = _mutating_policy_api(self.version) if mutating_policies else None

        self.processes = Processes()
        self.folder = self.processes.folder
        self.audit_log = self.folder / "audit.log"
        self._serial = count(1)
        self.ca = trustme.CA()
        self.ca_file = self._write("ca.crt", self.ca.cert_pem.bytes().decode())
        self.ca_bundle = base64.b64encode(self.ca.cert_pem.bytes()).decode()
        self._cert, self._key = self.certificate("127.0.0.1", "localhost", "kubernetes")
        self._audit_policy = self._write("audit-policy.json", json.dumps(audit_policy))

        self.token, own_token, self._manager_token = (secrets.token_hex(16) for _ in range(3))
        self._tokens = self._write(
            "tokens.csv",
            f"{self.token},admin,admin,system:masters\n"
            f"{own_token},sandbox,sandbox,system:masters\n"
            f"{self._manager_token},system:kube-controller-manager,manager,system:masters\n",
        )
        super().__init__(self.ca_file, own_token)

    def start(self) -> None:
        on_free_port(self._start_etcd)
        on_free_port(self._start_apiserver)
        self.kubeconfig = self.write_kubeconfig()
        self.start_controllers()

    def stop(self) -> None:
        """End the servers, and fail if the plugin ever sent a request that could persist."""
        try:
            self.stop_controllers()
            self.stop_apiserver()
            audit.assert_plugin_wrote_nothing(self.audit_log)
        finally:
            self._pool.clear()
            self.processes.close()

    def restart(
        self, *, gates: Mapping[str, bool] | None = None, flags: Sequence[str] | None = None
    ) -> None:
        """Restart on the same address and data. Gates or flags, where given, replace the old."""
        self.gates = self.gates if gates is None else dict(gates)
        self.flags = self.flags if flags is None else list(flags)
        self.stop_controllers()
        self.stop_apiserver()
        self.start_apiserver()
        self.start_controllers()

    def stop_apiserver(self) -> None:
        self.processes.stop("kube-apiserver")
        self._pool.clear()

    def start_apiserver(self) -> None:
        def started() -> bool:
            try:
                self._start_apiserver(self.port)
            except StartupError as error:
                if error.lost_port:  # Some client's outgoing connection holds it for now.
                    return False
                raise
            return True

        wait_for(started, "the API server's port")

    def stop_controllers(self) -> None:
        self.processes.stop("kube-controller-manager")

    def start_controllers(self) -> None:
        if self.controllers:
            on_free_port(self._start_controller_manager)

    def start_scheduler(self) -> None:
        """Few tests want their pods bound to nodes, so it does not run by default."""
        kubeconfig = self.write_kubeconfig(user={"token": self._manager_token})

        def start(port: int) -> None:
            flags = f"--kubeconfig={kubeconfig}", "--leader-elect=false"
            command = [self.bin / "kube-scheduler", *self._serving_flags(port, self.gates), *flags]
            url = f"https://127.0.0.1:{port}/healthz"
            self.processes.start("kube-scheduler", command, lambda: self._answers(url))

        on_free_port(start)

    def controller_metrics(self) -> str:
        return self.request("GET", f"{self._manager_url}/metrics").text

    def certificate(self, *hosts: str, user: str | None = None, group: str | None = None):
        """Certificate and key files from the cluster's CA: to serve `hosts`, or to be `user`."""
        issued = self.ca.issue_cert(*hosts, common_name=user, organization_name=group)
        stem = f"certificate-{next(self._serial)}"
        return (
            self._write(f"{stem}.crt", issued.cert_chain_pems[0].bytes().decode()),
            self._write(f"{stem}.key", issued.private_key_pem.bytes().decode()),
        )

    def write_kubeconfig(
        self, *, namespace: str | None = None, user: dict | None = None, cluster: dict | None = None
    ) -> Path:
        """A new kubeconfig. `user` replaces the admin's entry; `cluster` adds to the cluster's."""
        context = {"cluster": "sandbox", "user": "sandbox"}
        address = {"server": self.server, "certificate-authority-data": self.ca_bundle}
        if namespace:
            context["namespace"] = namespace
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": address | (cluster or {})}],
            "users": [{"name": "sandbox", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        return self._write(f"kubeconfig-{next(self._serial)}", json.dumps(config, indent=2))

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def _answers(self, url: str) -> bool:
        try:
            return (
                self._pool.request(
                    "GET", url, headers={"Authorization": f"Bearer {self._token}"}, timeout=5
                ).status
                == 200
            )
        except urllib3.exceptions.HTTPError:
            return False

    def _start_etcd(self, port: int) -> None:
        self._etcd_url = f"http://127.0.0.1:{port}"
        peer = f"http://127.0.0.1:{free_port()}"
        command = [
            self.bin / "etcd",
            f"--data-dir=etcd-{port}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]
        # Its own log, not its port: another sandbox's etcd may have won that.
        self.processes.start(
            "etcd", command, lambda: "ready to serve client" in self.processes.log("etcd")
        )

    def _start_apiserver(self, port: int) -> None:
        self.port = port
        self.server = f"https://127.0.0.1:{port}"
        gates, flags = self.gates, self.flags
        if self.mutating_policy_api:
            gates = {"MutatingAdmissionPolicy": True} | gates
            flags = [f"--runtime-config={self.mutating_policy_api}=true", *flags]
        command = [
            self.bin / "kube-apiserver",
            *self._serving_flags(port, gates),
            f"--etcd-servers={self._etcd_url}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--enable-aggregator-routing",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self._tokens}",
            f"--client-ca-file={self.ca_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._cert}",
            f"--service-account-signing-key-file={self._key}",
            f"--audit-policy-file={self._audit_policy}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=100000",  # Rotation would hide requests from the final check.
            *flags,
        ]
        self.processes.start(
            "kube-apiserver", command, lambda: self._answers(f"{self.server}/readyz")
        )

    def _start_controller_manager(self, port: int) -> None:
        self._manager_url = f"https://127.0.0.1:{port}"
        command = [
            self.bin / "kube-controller-manager",
            *self._serving_flags(port, self.gates),
            f"--kubeconfig={self.write_kubeconfig(user={'token': self._manager_token})}",
            f"--controllers={','.join(self.controllers)}",
            "--use-service-account-credentials",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--authorization-always-allow-paths=/healthz,/metrics",
            *(flag for flag in self.flags if flag.startswith("--emulated-version")),
            *self._controller_flags,
        ]
        self.processes.start(
            "kube-controller-manager",
            command,
            lambda: self._answers(f"{self._manager_url}/healthz"),
        )

    def _serving_flags(self, port: int, gates: Mapping[str, bool]) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self._cert}",
            f"--tls-private-key-file={self._key}",
            *(f"--feature-gates={name}={str(on).lower()}" for name, on in gates.items()),
        ]


def _mutating_policy_api(version: tuple[int, ...]) -> str | None:
    if version < (1, 32):
        return None
    return "admissionregistration.k8s.io/" + ("v1alpha1" if version < (1, 34) else "v1beta1")
