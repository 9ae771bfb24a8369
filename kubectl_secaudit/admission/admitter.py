"""The dry-run source as `selinux` still calls it."""

from typing import NamedTuple

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.sources import DryRunSource
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Coverage, Outcome
from kubectl_secaudit.workloads.workload import Targets, Workload


class Admission(NamedTuple):
    outcome: Outcome
    pod: Json | None


class Admitter:
    def __init__(self, cluster: Cluster, targets: Targets, options: AdmissionOptions) -> None:
        self._source = DryRunSource(ClusterView(cluster, targets.others), options)

    def coverage(self) -> Coverage:
        return self._source.view.coverage()

    def admit(self, workload: Workload) -> Admission:
        result = self._source.result(workload)
        return Admission(result.outcome, next(iter(result.pods), None))
