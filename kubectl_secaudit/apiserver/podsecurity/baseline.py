"""The rules of the baseline level, which forbids known ways to gain privileges."""

from collections.abc import Collection, Iterator

from kubectl_secaudit.apiserver.podsecurity.pod import (
    FailedField,
    PodParts,
    forbidden,
    items,
    quote,
    settings,
)
from kubectl_secaudit.model.objects import HANDLER_PATHS, dig
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION

_CONFINING_PROFILES = ("RuntimeDefault", "Localhost")
_SECCOMP_POD = "seccomp.security.alpha.kubernetes.io/pod"
_SECCOMP_PREFIX = "container.seccomp.security.alpha.kubernetes.io/"


def app_armor_profile(pod: PodParts) -> Iterator[FailedField]:
    yield from _unconfined(pod, "appArmorProfile")
    keys = [key for key in pod.annotations if key.startswith(APPARMOR_ANNOTATION)]
    yield from _unconfined_annotations(pod, keys, allowed=("", "runtime/default"))


def added_capabilities(pod: PodParts, allowed: Collection[str]) -> Iterator[FailedField]:
    for container, added in settings(pod.containers, "capabilities", "add"):
        if extra := sorted({quote(name) for name in added if name not in allowed}):
            message = f"{container.title} must not add the capability {' or '.join(extra)}"
            yield FailedField(container.security_path("capabilities", "add"), message)


def host_namespaces(pod: PodParts) -> Iterator[FailedField]:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if pod.spec.get(field):
            yield FailedField(("spec", field), f"pod must not set {field} to true")


def host_path_volumes(pod: PodParts) -> Iterator[FailedField]:
    for path, volume in pod.volumes:
        if volume.get("hostPath") is not None:
            message = f"volume {quote(volume.get('name'))} must not be of type hostPath"
            yield FailedField((*path, "hostPath"), message)


def host_ports(pod: PodParts) -> Iterator[FailedField]:
    on_host = pod.spec.get("hostNetwork")
    related = (("spec", "hostNetwork"),) if on_host else ()
    for container in pod.containers:
        for path, port in items(container.value, container.path, "ports"):
            # On the host's network the server copies containerPort, to pods but not to templates.
            if number := port.get("hostPort") or (on_host and port.get("containerPort")):
                message = f"{container.title} must not use host port {number}"
                yield FailedField((*path, "hostPort"), message, related)


def probe_hosts(pod: PodParts) -> Iterator[FailedField]:
    for container in pod.containers:
        for handler in (h for h in HANDLER_PATHS if h[0] in container.value):
            for keys in ((*handler, "httpGet", "host"), (*handler, "tcpSocket", "host")):
                if host := dig(container.value, *keys):
                    message = f"{container.title} must not set {'.'.join(keys)} to {quote(host)}"
                    yield FailedField((*container.path, *keys), message)


def privileged(pod: PodParts) -> Iterator[FailedField]:
    for container, value in settings(pod.containers, "privileged"):
        if value:
            yield forbidden(container, value, "privileged")


def proc_mount(pod: PodParts) -> Iterator[FailedField]:
    for container, value in settings(pod.containers, "procMount"):
        if value != "Default":
            yield forbidden(container, value, "procMount")


def selinux_options(pod: PodParts, allowed: Collection[str]) -> Iterator[FailedField]:
    for scope, options in settings(pod.scopes, "seLinuxOptions"):
        for field, values in (("type", allowed), ("user", ()), ("role", ())):
            if (value := options.get(field)) and value not in values:
                yield forbidden(scope, value, "seLinuxOptions", field)


def seccomp_annotations(pod: PodParts) -> Iterator[FailedField]:
    keys = [_SECCOMP_POD, *(f"{_SECCOMP_PREFIX}{c.value.get('name')}" for c in pod.containers)]
    present = [key for key in keys if key in pod.annotations]
    return _unconfined_annotations(pod, present, allowed=("runtime/default", "docker/default"))


def seccomp_profile(pod: PodParts) -> Iterator[FailedField]:
    return _unconfined(pod, "seccompProfile")


def sysctls(pod: PodParts, allowed: Collection[str]) -> Iterator[FailedField]:
    for path, sysctl in items(pod.own.security, pod.own.security_path(), "sysctls"):
        if (name := sysctl.get("name")) not in allowed:
            yield FailedField(path, f"pod must not set the sysctl {quote(name)}")


def windows_host_process(pod: PodParts) -> Iterator[FailedField]:
    for scope, value in settings(pod.scopes, "windowsOptions", "hostProcess"):
        if value:
            yield forbidden(scope, value, "windowsOptions", "hostProcess")


def _unconfined(pod: PodParts, field: str) -> Iterator[FailedField]:
    for scope, profile in settings(pod.scopes, field):
        if (kind := profile.get("type") or "") not in _CONFINING_PROFILES:
            yield forbidden(scope, kind, field, "type")


def _unconfined_annotations(
    pod: PodParts, keys: list[str], allowed: Collection[str]
) -> Iterator[FailedField]:
    for key in keys:
        value = pod.annotations[key] or ""
        if value not in allowed and not value.startswith("localhost/"):
            message = f"pod must not set the annotation {key} to {quote(value)}"
            yield FailedField(("metadata", "annotations", key), message)
