"""The rules that the restricted level adds, which ask for hardening to be turned on."""

from collections.abc import Iterator

from kubectl_secaudit.apiserver.podsecurity import baseline
from kubectl_secaudit.apiserver.podsecurity.pod import (
    FailedField,
    PodParts,
    forbidden,
    quote,
    settings,
)
from kubectl_secaudit.model.objects import dig

_VOLUME_TYPES = frozenset(
    {
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    }
)


def allow_privilege_escalation(pod: PodParts) -> Iterator[FailedField]:
    for container in pod.containers:
        if container.security.get("allowPrivilegeEscalation") is not False:
            message = f"{container.title} must set allowPrivilegeEscalation to false"
            yield FailedField(container.security_path("allowPrivilegeEscalation"), message)


def capabilities(pod: PodParts) -> Iterator[FailedField]:
    for container in pod.containers:
        if "ALL" not in (dig(container.security, "capabilities", "drop") or ()):
            message = f'{container.title} must drop the capability "ALL"'
            yield FailedField(container.security_path("capabilities", "drop"), message)
    yield from baseline.added_capabilities(pod, allowed=("NET_BIND_SERVICE",))


def volume_types(pod: PodParts) -> Iterator[FailedField]:
    # A volume with no source passes: the server makes it an emptyDir.
    for path, volume in pod.volumes:
        for kind, source in volume.items():
            if kind != "name" and kind not in _VOLUME_TYPES and source is not None:
                message = f"volume {quote(volume.get('name'))} must not be of type {kind}"
                yield FailedField((*path, kind), message)


def run_as_non_root(pod: PodParts) -> Iterator[FailedField]:
    for scope, value in settings(pod.scopes, "runAsNonRoot"):
        if not value:
            yield forbidden(scope, value, "runAsNonRoot")
    yield from _unset(pod, ("runAsNonRoot",), "true")


def run_as_user(pod: PodParts) -> Iterator[FailedField]:
    for scope, value in settings(pod.scopes, "runAsUser"):
        if value == 0:
            yield forbidden(scope, value, "runAsUser")


def seccomp_profile(pod: PodParts) -> Iterator[FailedField]:
    yield from baseline.seccomp_profile(pod)
    yield from _unset(pod, ("seccompProfile", "type"), '"RuntimeDefault" or "Localhost"')


def _unset(pod: PodParts, keys: tuple[str, ...], wanted: str) -> Iterator[FailedField]:
    """Report the containers that neither set a field nor inherit it from the pod."""
    if pod.own.security.get(keys[0]) is not None:
        return
    for container in pod.containers:
        if container.security.get(keys[0]) is None:
            message = f"{container.title} or the pod must set {'.'.join(keys)} to {wanted}"
            yield FailedField(
                container.security_path(*keys), message, (pod.own.security_path(*keys),)
            )
