"""Checks for what keeps a container from starting, or from staying up, on its node."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from kubectl_secaudit.apiserver.pod_resources import amount
from kubectl_secaudit.apiserver.podsecurity.evaluate import SAFE_SYSCTLS_SINCE
from kubectl_secaudit.diff.checks.pods import Pods, Problem, items, open_ports
from kubectl_secaudit.diff.effects import referenced_names
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import Path, named
from kubectl_secaudit.model.objects import HANDLER_PATHS, Json, dig

# A container's runtime needs more than this before the program has even started.
_LEAST_MEMORY = 2**20


class _Setting(NamedTuple):
    value: Any
    # The fields that decide it: the container's, and the pod's if the container has none.
    fields: list[Path]


def _security_setting(spec: Json, path: Path, container: Json, name: str) -> _Setting:
    own, at = dig(container, "securityContext", name), (*path, "securityContext", name)
    if own is not None:
        return _Setting(own, [at])
    return _Setting(dig(spec, "securityContext", name), [at, ("spec", "securityContext", name)])


def root_forbidden(pods: Pods) -> Iterator[Problem]:
    for path, container in pods.containers:
        non_root = _security_setting(pods.spec, path, container, "runAsNonRoot")
        user = _security_setting(pods.spec, path, container, "runAsUser")
        if non_root.value and user.value == 0:
            message = (
                f"The kubelet will not start container {container['name']}: "
                "it runs as user 0, and runAsNonRoot is true."
            )
            yield Problem(ChangeCheck.ROOT_FORBIDDEN, message, non_root.fields + user.fields)


def sysctl_forbidden(pods: Pods) -> Iterator[Problem]:
    for path, sysctl in items(_security(pods.spec), ("spec", "securityContext"), "sysctls"):
        name = sysctl["name"]
        if name.replace("/", ".") in SAFE_SYSCTLS_SINCE or not pods.changes_at(path):
            continue
        has_run = any(
            dig(pod, "status", "phase") in ("Running", "Succeeded")
            and name in (each["name"] for each in _security(pod["spec"]).get("sysctls", ()))
            for pod in pods.existing_pods()
        )
        if not has_run:
            message = (
                f"The sysctl {name} is unsafe, so a kubelet rejects the pod "
                "unless its --allowed-unsafe-sysctls has it."
            )
            yield Problem(ChangeCheck.SYSCTL_FORBIDDEN, message, [path])


def _security(spec: Json) -> Json:
    return spec.get("securityContext") or {}


def port_conflict(pods: Pods) -> Iterator[Problem]:
    listeners: dict[str, dict[str, Path]] = {}
    for path, port in open_ports(pods.spec):
        number = f"{port['containerPort']}/{port.get('protocol') or 'TCP'}"
        listeners.setdefault(number, {})[path[2]] = (*path, "containerPort")
    for number, paths in listeners.items():
        for one, other in combinations(paths, 2):
            message = (
                f"Containers {one} and {other} both declare port {number}, "
                "and only one of them can listen on it."
            )
            yield Problem(ChangeCheck.PORT_CONFLICT, message, [paths[one], paths[other]])


def port_name_missing(pods: Pods) -> Iterator[Problem]:
    for path, container in pods.containers:
        names = {port.get("name") for port in container.get("ports", ())}
        for handler in HANDLER_PATHS:
            for action in ("httpGet", "tcpSocket"):
                port = dig(container, *handler, action, "port")
                if not isinstance(port, str) or port in names or port.isdecimal():
                    continue
                lost = [c.path for c in pods.changes_at((*path, "ports")) if c.op != "added"]
                message = (
                    f"The {handler[-1]} of container {container['name']} calls the port named "
                    f"{port}, which that container does not have."
                )
                fields = [(*path, *handler, action, "port"), *lost]
                yield Problem(ChangeCheck.PORT_NAME_MISSING, message, fields)


def sub_path_unexpanded(pods: Pods) -> Iterator[Problem]:
    for path, container in pods.containers:
        if container.get("envFrom"):
            continue  # Any variable may come from there.
        for at, mount in items(container, path, "volumeMounts"):
            for name in referenced_names(mount.get("subPathExpr", "")):
                variables = (each for each in container.get("env", ()) if each["name"] == name)
                if not any(each.get("value") or each.get("valueFrom") for each in variables):
                    message = (
                        f"The kubelet will not start container {container['name']}: the "
                        f"subPathExpr of its mount at {mount['mountPath']} needs the variable "
                        f"{name}, which has no value."
                    )
                    fields = [(*at, "subPathExpr"), (*path, "env", named(name))]
                    yield Problem(ChangeCheck.SUB_PATH_UNEXPANDED, message, fields)


def memory_limit_too_small(pods: Pods) -> Iterator[Problem]:
    for path, container in pods.containers:
        limit = dig(container, "resources", "limits", "memory")
        if limit and 0 < amount(limit) < _LEAST_MEMORY:
            message = (
                f"Container {container['name']} cannot start with a memory limit of {limit}, "
                "which is less than 1Mi."
            )
            at = (*path, "resources", "limits", "memory")
            yield Problem(ChangeCheck.MEMORY_LIMIT_TOO_SMALL, message, [at])


def deadline_added(pods: Pods) -> Iterator[Problem]:
    seconds = pods.spec.get("activeDeadlineSeconds")
    is_new = "activeDeadlineSeconds" not in pods.submitted["spec"]
    if seconds and is_new and pods.spec.get("restartPolicy") == "Always":
        message = f"The pod is meant to keep running, and the kubelet ends it after {seconds} s."
        yield Problem(ChangeCheck.DEADLINE_ADDED, message, [("spec", "activeDeadlineSeconds")])
