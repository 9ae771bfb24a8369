"""How a pod uses each of its volumes: the little that is kept of a pod."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubectl_secaudit.model.objects import Json, containers_of, dig
from kubectl_secaudit.selinux.labels import NO_LABEL, Label
from kubectl_secaudit.selinux.subpaths import SubPath, sub_path_of


class Mount(NamedTuple):
    """One container's mount."""

    # None when neither the container nor the pod has seLinuxOptions.
    label: Label | None
    privileged: bool = False
    sub_path: SubPath = ()
    # Set on the volume's source. On the mount alone it would not prevent a relabel.
    read_only: bool = False

    @property
    def level(self) -> str:
        return self.label.level if self.label else ""

    @property
    def is_spc(self) -> bool:
        return self.label is not None and self.label.type == "spc_t"


@dataclass(frozen=True, slots=True)
class Usage:
    mounts: frozenset[Mount]
    recursive: bool = False
    # What the kubelet sees: it passes over containers that have no options.
    labels: frozenset[Label] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        labels = frozenset(mount.label for mount in self.mounts if mount.label is not None)
        object.__setattr__(self, "labels", labels)

    @property
    def is_mixed(self) -> bool:
        """The kubelet cannot choose a context for the pod."""
        return len(self.labels) > 1

    @property
    def label(self) -> Label:
        return max(self.labels, default=NO_LABEL)

    @property
    def mount_label(self) -> Label:
        """The context that it asks for, on a volume that can be mounted with one."""
        return NO_LABEL if self.recursive else self.label

    @property
    def change_policy(self) -> str:
        return "Recursive" if self.recursive else "MountOption"


def is_windows(spec: Json) -> bool:
    return "windows" in (dig(spec, "os", "name"), dig(spec, "nodeSelector", "kubernetes.io/os"))


def own_options(holder: Json) -> Json | None:
    """The seLinuxOptions written on a pod spec or a container."""
    options = dig(holder, "securityContext", "seLinuxOptions")
    return options if isinstance(options, dict) else None


def usage_of(pod: Json, volume_name: str, *, read_only: bool) -> Usage | None:
    """None where no container mounts the volume, as with a raw block device."""
    mounts = frozenset(_mounts(pod, volume_name, read_only))
    recursive = dig(pod, "spec", "securityContext", "seLinuxChangePolicy") == "Recursive"
    return Usage(mounts, recursive) if mounts else None


def _mounts(pod: Json, volume_name: str, read_only: bool) -> Iterator[Mount]:
    for _, container in containers_of(pod["spec"]):
        for mount in container.get("volumeMounts") or ():
            if mount.get("name") != volume_name:
                continue
            # A container's options replace the pod's whole, even when they are empty.
            options = own_options(container)
            if options is None:
                options = own_options(pod["spec"])
            yield Mount(
                label=None if options is None else Label.of(options),
                privileged=dig(container, "securityContext", "privileged") is True,
                sub_path=sub_path_of(mount, container, pod),
                read_only=read_only,
            )
