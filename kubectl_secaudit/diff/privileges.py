"""The privileges that a value grants. Reports and exceptions files use their short names."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kubectl_secaudit.model.field_path import ABSENT, Item, Path, descendants
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json, dig, pack, unpack
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION


class Privilege(NamedTuple):
    name: str
    # How a sentence refers to it.
    phrase: str


HOST_NAMESPACES = {
    "hostIPC": "the node's IPC namespace",
    "hostNetwork": "the node's network",
    "hostPID": "the node's processes",
}
_NO_APPARMOR = Privilege("unconfined-apparmor", "freedom from AppArmor")
# By a securityContext's field and its value.
_GRANTS: dict[tuple[str, Any], Privilege] = {
    ("appArmorProfile.type", "Unconfined"): _NO_APPARMOR,
    ("privileged", True): Privilege("privileged", "privileged mode"),
    ("procMount", "Unmasked"): Privilege("unmasked-proc", "an unmasked /proc"),
    ("runAsUser", 0): Privilege("root", "the root user"),
    ("seLinuxOptions.type", "spc_t"): Privilege("spc_t", "the SELinux type spc_t"),
    ("seccompProfile.type", "Unconfined"): Privilege("unconfined-seccomp", "freedom from seccomp"),
    ("windowsOptions.hostProcess", True): Privilege("hostProcess", "a Windows host process"),
}


def privileges_in(path: Path, value: Any) -> list[Privilege]:
    """What a new value at this path grants through a security setting."""
    if value is ABSENT:
        return []
    if len(path) == 2 and path[1] in HOST_NAMESPACES and value:
        return [Privilege(path[1], HOST_NAMESPACES[path[1]])]
    if path[-1].startswith(APPARMOR_ANNOTATION) and value == "unconfined":
        return [_NO_APPARMOR]
    may_hold_context = len(path) < 2 or (path[1] in CONTAINER_LISTS and len(path) <= 3)
    if not (may_hold_context or "securityContext" in path):
        return []
    return list(_from_security_contexts(path, value))


def _from_security_contexts(path: Path, value: Any) -> Iterator[Privilege]:
    for at, leaf in [(path, value), *descendants(value, path)]:
        if isinstance(leaf, dict | list) or "securityContext" not in at:
            continue
        steps = at[at.index("securityContext") + 1 :]
        field = ".".join(step for step in steps if not isinstance(step, Item))
        if field == "capabilities.add":
            yield Privilege(str(leaf), f"the capability {leaf}")
        elif (field, leaf) in _GRANTS:
            yield _GRANTS[field, leaf]


def container_privileges(container: Json) -> list[Privilege]:
    return list(_of_context(pack(container.get("securityContext", {}))))


@lru_cache(maxsize=256)
def _of_context(packed: bytes) -> list[Privilege]:
    """A sidecar has the same securityContext in every pod."""
    return privileges_in(("securityContext",), unpack(packed))


def host_ports(ports: list[Json], spec: Json) -> list[Privilege]:
    """The node's ports that these take. On the node's network, every port is one."""
    key = "containerPort" if spec.get("hostNetwork") else "hostPort"
    numbers = dict.fromkeys(port[key] for port in ports if port.get(key))
    return [Privilege(f"hostPort:{number}", f"the node's port {number}") for number in numbers]


def host_paths(mounts: list[Json], spec: Json) -> list[str]:
    """The node's paths that these volume mounts reach."""
    by_volume = {
        each.get("name"): dig(each, "hostPath", "path") for each in spec.get("volumes", ())
    }
    return [path for mount in mounts if (path := by_volume.get(mount.get("name")))]
