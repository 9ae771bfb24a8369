"""The values that an exception pins because their opposite would be unsafe, as `NAME=VALUE`."""

from collections.abc import Iterator
from typing import Any

from kubectl_secaudit.diff.images import image_repository
from kubectl_secaudit.model.field_path import Path, descendants, is_container
from kubectl_secaudit.model.objects import HANDLERS, PROBES

_OF_POD = ("automountServiceAccountToken", "hostUsers", "runtimeClassName", "shareProcessNamespace")
# Ids and SELinux levels are not among them, since they differ by namespace.
_OF_SECURITY_CONTEXT = (
    *("appArmorProfile.localhostProfile", "appArmorProfile.type", "capabilities.drop"),
    *("readOnlyRootFilesystem", "seccompProfile.localhostProfile", "seccompProfile.type"),
    "supplementalGroupsPolicy",
)


def settings_in(path: Path, value: Any) -> tuple[str, ...]:
    """The settings that a new value at this path holds."""
    if path[0] != "spec" or len(path) < 2:
        return ()
    if path[1] in _OF_POD:
        return (f"{path[1]}={_text(value)}",)
    if path[1] == "volumes" and len(path) == 3:
        return tuple(_volume_types(path[2], value))
    if is_container(path[:3]) and len(path) > 3 and path[3] in PROBES:
        return tuple(f"probe={each}" for each in path[4:5] or value if each in HANDLERS)
    return tuple(_security_settings(path, value)) if "securityContext" in path else ()


def _volume_types(name: str, volume: dict[str, Any]) -> Iterator[str]:
    for kind, fields in volume.items():
        if kind == "image" and fields:
            yield f"volume:{name}=image:{image_repository(fields.get('reference', ''))}"
        elif kind != "name" and fields is not None:
            yield f"volume:{name}={kind}"


def _security_settings(path: Path, value: Any) -> Iterator[str]:
    start = path.index("securityContext") + 1
    for at, part in [(path, value), *descendants(value, path)]:
        if (field := ".".join(at[start:])) in _OF_SECURITY_CONTEXT:
            yield f"{field}={_text(part)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(sorted(value))
    return str(value).lower() if isinstance(value, bool) else str(value)
