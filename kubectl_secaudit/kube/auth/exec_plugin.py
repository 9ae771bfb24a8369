"""Runs a kubeconfig's credential plugin as kubectl does.

The Python client's runner logs a failure and carries on anonymously, ignores `interactiveMode`,
changes the working directory, puts keys in temporary files and cannot be stopped.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from kubectl_secaudit.kube import children
from kubectl_secaudit.kube.auth.kubeconfig import expect
from kubectl_secaudit.kube.auth.tls import read_pem
from kubectl_secaudit.kube.errors import ClusterError, config_error, excerpt
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.kube.replies import json_object
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_SHARED_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


@dataclass(frozen=True, eq=False)
class Credential:
    authorization: str | None = field(default=None, repr=False)
    # The client certificate followed by its key.
    client_pem: bytes | None = field(default=None, repr=False)
    # Seconds since the epoch.
    expires: float | None = None


class ExecPlugin:
    def __init__(self, config: Json, cluster: Json, options: ConnectionOptions) -> None:
        self._config = config
        self._cluster = cluster
        self._options = options
        self._command: str = expect(config.get("command"), str, "exec command")
        self._api_version = config.get("apiVersion")
        if not self._command or self._api_version not in _API_VERSIONS:
            raise config_error(
                f"The kubeconfig's exec section needs a command and the apiVersion "
                f"{' or '.join(_API_VERSIONS)}; generate the kubeconfig again."
            )

    def fetch(self) -> Credential:
        reply = json_object(self._run()) or {}
        # The output is never quoted: it may be a bare token.
        if reply.get("kind") != "ExecCredential" or reply.get("apiVersion") != self._api_version:
            raise self._failure(f"printed no ExecCredential of {self._api_version}")
        token, certificate, key = (
            value if isinstance(value := dig(reply, "status", name), str) else ""
            for name in ("token", "clientCertificateData", "clientKeyData")
        )
        if bool(certificate) != bool(key) or not (token or key):
            raise self._failure("returned neither a token nor a certificate with its key")
        return Credential(
            f"Bearer {token.strip()}" if token else None,
            f"{certificate}\n{key}".encode(errors="replace") if key else None,
            self._expiry(dig(reply, "status", "expirationTimestamp")),
        )

    def _run(self) -> bytes:
        interactive = self._is_interactive()
        # Someone who is watching may have to read a prompt or finish a login in a browser.
        watched = interactive or (self._options.interactive and os.isatty(2))
        timeout = None if watched and not self._options.request_timeout else self._options.timeout
        arguments = expect(self._config.get("args"), list, "exec args")
        try:
            done = children.run(
                [shutil.which(self._command) or self._command, *map(str, arguments)],
                env=self._environment(interactive),
                terminal=watched,
                stdin=sys.stdin if interactive else subprocess.DEVNULL,
                stderr=None if watched else subprocess.PIPE,
                timeout=None if interactive else timeout,
            )
        except FileNotFoundError:
            hint = excerpt(str(self._config.get("installHint") or ""))
            raise self._failure("was not found", hint or "install it, or put it on PATH") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise self._failure(f"cannot be started ({cause})") from None
        except subprocess.TimeoutExpired:
            raise self._failure(f"did not finish in {timeout:g}s") from None
        if done.returncode:
            said = excerpt(done.stderr.decode(errors="replace"))
            detail = f" ({said})" if said else ""
            raise self._failure(f"failed with exit code {done.returncode}{detail}")
        return done.stdout

    def _is_interactive(self) -> bool:
        mode = self._config.get("interactiveMode")
        available = self._options.interactive and sys.stdin is not None and sys.stdin.isatty()
        if mode == "Always" and not available:
            raise self._failure("needs a terminal on standard input", "run this from one")
        return available and mode != "Never"

    def _environment(self, interactive: bool) -> dict[str, str]:
        spec: Json = {"interactive": interactive}
        if self._config.get("provideClusterInfo"):
            spec["cluster"] = self._cluster_info()
        info = {"apiVersion": self._api_version, "kind": "ExecCredential", "spec": spec}
        variables = {
            str(dig(each, "name")): str(dig(each, "value") or "")
            for each in expect(self._config.get("env"), list, "exec env")
        }
        return variables | {"KUBERNETES_EXEC_INFO": json.dumps(info, default=str)}

    def _cluster_info(self) -> Json:
        info = {key: self._cluster[key] for key in _SHARED_CLUSTER_FIELDS if key in self._cluster}
        if authority := read_pem(self._cluster, "certificate-authority"):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        info["config"] = None
        for extension in self._cluster.get("extensions", ()):
            if dig(extension, "name") == "client.authentication.k8s.io/exec":
                info["config"] = extension.get("extension")
        return info

    def _expiry(self, timestamp: Any) -> float | None:
        if timestamp is None:
            return None
        # Python 3.10 reads neither the Z nor nanoseconds.
        plain = re.sub(r"\.\d+", "", str(timestamp)).replace("Z", "+00:00")
        try:
            return datetime.fromisoformat(plain).timestamp()
        except ValueError:
            raise self._failure("returned an expirationTimestamp that is not RFC 3339") from None

    def _failure(self, what: str, step: str = "log in again, or run it by hand") -> ClusterError:
        return ClusterError(
            f'The exec credential plugin "{self._command}" {what}; {step}.', ReasonCode.UNAUTHORIZED
        )
