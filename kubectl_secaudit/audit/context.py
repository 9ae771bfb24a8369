"""What packs may ask about the run, beyond the object before them. Each answer is fetched once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.model.results import Coverage
from kubectl_secaudit.workloads.workload import Targets

if TYPE_CHECKING:
    from kubectl_secaudit.kube.cluster import Cluster
    from kubectl_secaudit.kube.parallel import Progress


@dataclass(frozen=True, slots=True)
class AuditOptions:
    admission: AdmissionOptions = field(default_factory=AdmissionOptions)
    selinux_mount: str = "auto"
    node_selinux: str = "auto"


@dataclass(frozen=True, slots=True)
class Context:
    # None with --offline.
    cluster: Cluster | None
    targets: Targets
    options: AuditOptions
    # Takes what a pack assumed or failed to see, for the report.
    cover: Callable[[Coverage], None]
    progress: Progress | None = None
    once: Once = field(default_factory=Once)

    def note(self, text: str) -> None:
        self.cover(Coverage(notes=(text,)))
