"""Sends the next pods of workloads through admission."""

from collections.abc import Sequence

from kubectl_secaudit.admission.admitter import Admitter
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import FAULT_CODES
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Outcome
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import Targets, Workload

OUTAGES = FAULT_CODES | {ReasonCode.WEBHOOK_DOWN}
_OFFLINE = "Offline: admission, and the pods that a cluster already runs, were not seen."


class DryRuns:
    def __init__(
        self,
        cluster: Cluster | None,
        targets: Targets,
        options: AdmissionOptions,
        progress: Progress | None,
    ) -> None:
        self._cluster, self._options, self._progress = cluster, options, progress
        self._admitter = Admitter(cluster, targets, options) if cluster else None

    @property
    def reach_the_server(self) -> bool:
        return self._cluster is not None and not self._options.running

    def coverage(self) -> Coverage:
        return self._admitter.coverage() if self._admitter else Coverage((_OFFLINE,))

    def admit_all(self, workloads: Sequence[Workload]) -> list[tuple[Outcome, Json | None]]:
        if self._cluster is None:
            return [(Outcome("offline"), with_defaults(controller_pod(w))) for w in workloads]
        if self._options.running or not workloads:
            return [(Outcome("admitted"), None) for _ in workloads]
        return self._cluster.map(self.admit, workloads, self._progress)

    def admit(self, workload: Workload) -> tuple[Outcome, Json | None]:
        """How far the workload's next pod got, and that pod if the server returned it."""
        assert self._admitter
        admission = self._admitter.admit(workload)
        return admission.outcome, admission.pod
