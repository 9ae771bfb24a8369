"""What Node objects reveal of SELinux: the OS image and node-feature-discovery's labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.selinux.placement import NODE_NAME, NodeLabels, Placement

_SELINUX_IMAGES = re.compile(
    r"red hat|rhcos|rhel|fedora|centos|rocky|alma|bottlerocket|oracle linux|microos"
    r"|(?:sle|suse linux(?: enterprise)?) micro",
    re.IGNORECASE,
)
_FEATURE_LABELS = (
    "feature.node.kubernetes.io/kernel-selinux.enabled",
    "feature.node.kubernetes.io/selinux.enabled",
)


@dataclass(frozen=True, slots=True)
class Nodes:
    selinux: Literal["on", "off", "assumed"] = "on"
    labels: NodeLabels = field(default_factory=dict)
    # The nodes that show no sign of SELinux.
    plain: frozenset[str] = frozenset()
    # Only CRI-O is known to skip the relabel for spc_t.
    other_runtimes: bool = False

    def only_plain(self, placement: Placement) -> bool:
        """Whether every node that would take the pod lacks SELinux."""
        if not self.plain or not any(placement.terms):
            return False
        fitting = {name for name, labels in self.labels.items() if placement.allows(labels)}
        return bool(fitting) and fitting <= self.plain


def judge_nodes(nodes: Iterable[Json], *, enforcing: bool = False) -> Nodes:
    """With `enforcing`, the user has said that every node has SELinux."""
    labels, plain, other_runtimes = {}, set(), False
    for node in nodes:
        name = str(dig(node, "metadata", "name"))
        labels[name] = {**labels_of(node), NODE_NAME: name}
        if enforcing or _shows_selinux(node):
            runtime = str(dig(node, "status", "nodeInfo", "containerRuntimeVersion") or "cri-o")
            other_runtimes |= not runtime.startswith("cri-o")
        else:
            plain.add(name)
    if not labels and not enforcing:
        return Nodes("assumed")
    has_selinux = enforcing or len(plain) < len(labels)
    return Nodes("on" if has_selinux else "off", labels, frozenset(plain), other_runtimes)


def _shows_selinux(node: Json) -> bool:
    labels = labels_of(node)
    for key in _FEATURE_LABELS:
        if key in labels:
            return labels[key] == "true"
    return bool(_SELINUX_IMAGES.search(str(dig(node, "status", "nodeInfo", "osImage"))))
