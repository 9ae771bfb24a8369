"""What packs may ask about the run, beside the object that they are judging."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.options import AdmissionOptions, Listener
from kubectl_secaudit.admission.sources import PodSource, SharedSource, pod_source
from kubectl_secaudit.audit.config import Config
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.results import Coverage
from kubectl_secaudit.workloads.targets import TargetSpec
from kubectl_secaudit.workloads.workload import Targets


@dataclass(frozen=True, slots=True)
class PackChoice:
    """A --policy-pack, with its --policy-pack-config if it has one."""

    reference: str
    config: Config | None = None


@dataclass(frozen=True, slots=True)
class AuditOptions:
    connection: ConnectionOptions
    targets: TargetSpec
    admission: AdmissionOptions
    packs: Sequence[PackChoice] = ()
    policy_timeout: float = 10.0
    offline: bool = False
    # For objects that name no namespace. None is the context's.
    default_namespace: str | None = None
    selinux_mount: str = "auto"
    node_selinux: str = "auto"


@dataclass(slots=True)
class Context:
    view: ClusterView
    targets: Targets
    options: AuditOptions
    listener: Listener
    # What the packs assumed or failed to see.
    coverage: Coverage = field(default_factory=Coverage)

    def source(self, *, running: bool) -> PodSource:
        """The run's one source of running pods, or of dry-runs. No workload is tried twice."""

        def build() -> PodSource:
            source = pod_source(self.view, replace(self.options.admission, running=running))
            return source if self.view.is_offline else SharedSource(source)

        return self.view.once(("pod source", running), build)

    def note(self, text: str) -> None:
        self.coverage += Coverage((text,))
