"""The security settings of an addition that are no privilege, but that `audit` judges.

An exception pins them, so an injected container that is loosened becomes a new finding.
"""

from collections.abc import Callable, Iterator
from typing import Any

from kubectl_secaudit.diff.privileges import host_paths
from kubectl_secaudit.model.field_path import Path, descendants, is_container, shape
from kubectl_secaudit.model.objects import PROBES, Json, containers_of, dig

# Each is a test of a container's own securityContext. What it inherits differs by workload.
HARDENING: dict[str, Callable[[Json], bool]] = {
    "drop-all": lambda own: "ALL" in (dig(own, "capabilities", "drop") or ()),
    "no-escalation": lambda own: own.get("allowPrivilegeEscalation") is False,
    "non-root": lambda own: own.get("runAsNonRoot") is True,
    "non-root-user": lambda own: bool(own.get("runAsUser")),
    "read-only-root": lambda own: own.get("readOnlyRootFilesystem") is True,
    "seccomp": lambda own: dig(own, "seccompProfile", "type") in ("RuntimeDefault", "Localhost"),
}
# By the end of a field's path.
_SWITCHES = {
    "securityContext.allowPrivilegeEscalation": (True, "allowPrivilegeEscalation"),
    "securityContext.runAsNonRoot": (False, "may-run-as-root"),
}
_NAMED_BY_VALUE = {
    "securityContext.seLinuxOptions.role": "seLinuxRole",
    "securityContext.seLinuxOptions.type": "seLinuxType",
    "securityContext.seLinuxOptions.user": "seLinuxUser",
    "securityContext.sysctls[].name": "sysctl",
    "httpGet.host": "probeHost",
    "tcpSocket.host": "probeHost",
}
_LAST_STEPS = frozenset(end.rpartition(".")[2] for end in (*_SWITCHES, *_NAMED_BY_VALUE))
# A sidecar's variables are most of its size, and hold none of these settings.
_CONTAINER_PARTS = ("securityContext", *PROBES, "lifecycle")


def hardening_of(container: Json) -> tuple[str, ...]:
    own = container.get("securityContext") or {}
    return tuple(name for name, is_set in HARDENING.items() if is_set(own))


def relaxations_in(path: Path, value: Any) -> tuple[str, ...]:
    """Name what a new value at this path allows, beyond the privileges that rate a change."""
    if is_container(path):
        value = {part: value[part] for part in _CONTAINER_PARTS if part in value}
    fields = [(path, value), *descendants(value, path)]
    return tuple(dict.fromkeys(name for at, leaf in fields for name in _relaxations(at, leaf)))


def _relaxations(path: Path, leaf: Any) -> Iterator[str]:
    if path[-1] not in _LAST_STEPS or path[0] != "spec" or not isinstance(leaf, str | bool):
        return
    field = shape(path)
    for end, (loose, name) in _SWITCHES.items():
        if leaf is loose and field.endswith(end):
            yield name
    for end, name in _NAMED_BY_VALUE.items():
        # `spc_t` is a privilege already.
        if leaf and leaf != "spc_t" and field.endswith(end):
            yield f"{name}:{leaf}"


def read_only_host_paths(path: Path, value: Json, spec: Json) -> tuple[str, ...]:
    """The node's paths that a container, a mount or a volume gives no write access to."""
    if is_container(path):
        mounts = value.get("volumeMounts") or []
    elif path[-2] == "volumeMounts":
        mounts = [value]
    else:
        used = (m for _, each in containers_of(spec) for m in each.get("volumeMounts") or ())
        # A volume that nothing mounts counts as read-only.
        mounts = [{"name": value.get("name"), "readOnly": True}]
        mounts += (mount for mount in used if mount.get("name") == value.get("name"))
    writable = host_paths([mount for mount in mounts if not mount.get("readOnly")], spec)
    return tuple(each for each in dict.fromkeys(host_paths(mounts, spec)) if each not in writable)
