"""The privileges that a field or a container gives, in words."""

from typing import Any

from kubectl_secaudit.model.field_path import ABSENT, Item, Path, descendants
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION

HOST_NAMESPACES = {
    "hostIPC": "the node's IPC namespace",
    "hostNetwork": "the node's network",
    "hostPID": "the node's processes",
}
# By a securityContext's field and its value.
_GRANTS: dict[tuple[str, Any], str] = {
    ("appArmorProfile.type", "Unconfined"): "freedom from AppArmor",
    ("privileged", True): "privileged mode",
    ("procMount", "Unmasked"): "an unmasked /proc",
    ("runAsUser", 0): "the root user",
    ("seLinuxOptions.type", "spc_t"): "the SELinux type spc_t",
    ("seccompProfile.type", "Unconfined"): "freedom from seccomp",
    ("windowsOptions.hostProcess", True): "a Windows host process",
}


def _granted(path: Path, value: Any) -> list[str]:
    found = []
    for at, leaf in [(path, value), *descendants(value, path)]:
        if isinstance(leaf, dict | list) or "securityContext" not in at:
            continue
        steps = at[at.index("securityContext") + 1 :]
        field = ".".join(step for step in steps if not isinstance(step, Item))
        if field == "capabilities.add":
            found.append(f"the capability {leaf}")
        elif (field, leaf) in _GRANTS:
            found.append(_GRANTS[field, leaf])
    return found


def privilege_in(path: Path, value: Any) -> str | None:
    """What a new value at this path grants."""
    if value is ABSENT:
        return None
    if len(path) == 2 and path[1] in HOST_NAMESPACES and value:
        return HOST_NAMESPACES[path[1]]
    if path[-1].startswith(APPARMOR_ANNOTATION) and value == "unconfined":
        return _GRANTS["appArmorProfile.type", "Unconfined"]
    return ", ".join(_granted(path, value)) or None


def privileges_of(container: Json, spec: Json) -> list[str]:
    host_paths = {
        volume.get("name"): dig(volume, "hostPath", "path") for volume in spec.get("volumes", ())
    }
    mounted = (host_paths.get(mount.get("name")) for mount in container.get("volumeMounts", ()))
    return [
        *_granted(("securityContext",), container.get("securityContext", {})),
        *(f"the node's {path}" for path in mounted if path),
    ]
