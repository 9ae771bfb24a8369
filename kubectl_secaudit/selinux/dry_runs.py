"""Sends pods through admission: each workload's next pod, and the same with a fix applied."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import FAULT_CODES, ClusterError
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Outcome, Subject
from kubectl_secaudit.selinux.census import Census
from kubectl_secaudit.selinux.consumers import Owner, User
from kubectl_secaudit.selinux.fix.search import Change
from kubectl_secaudit.selinux.patches import changed_workload
from kubectl_secaudit.selinux.pods import mounts_storage
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.exported import make_as_written
from kubectl_secaudit.workloads.workload import Targets, Workload

if TYPE_CHECKING:
    from kubectl_secaudit.admission.admitter import Admitter

_OUTAGES = FAULT_CODES | {ReasonCode.WEBHOOK_DOWN}
_OFFLINE = "Offline: admission, and the pods that a cluster already runs, were not seen."
_UNSEEN = (
    "Some targets name no volume that can be shared and could not be dry-run, "
    "so any that admission adds to them was not seen."
)


class Trials:
    def __init__(
        self,
        cluster: Cluster | None,
        targets: Targets,
        options: AdmissionOptions,
        progress: Progress | None,
    ) -> None:
        self._cluster, self._targets, self._options = cluster, targets, options
        self._progress = progress
        self._admitter: Admitter | None = None
        self._unseen = Coverage()
        self._outages: dict[Subject, Outcome] = {}
        self._tried: dict[tuple[Owner, Change], list[User] | str | None] = {}

    def coverage(self) -> Coverage:
        if self._cluster is None:
            return Coverage((_OFFLINE,))
        return self._admitter.coverage() + self._unseen if self._admitter else Coverage()

    def admit(self, workloads: Sequence[Workload]) -> list[tuple[Outcome, Json | None]]:
        if self._cluster is None:
            return [(Outcome("offline"), with_defaults(controller_pod(w))) for w in workloads]
        if self._options.running:
            return [(Outcome("admitted"), None) for _ in workloads]
        if not workloads:
            return []
        admitter = self._admitter_for(self._cluster)

        def admit(workload: Workload) -> tuple[Outcome, Json | None]:
            admission = admitter.admit(workload)
            if admission.outcome.reason_code in _OUTAGES:
                self._outages[workload.subject] = admission.outcome
            return admission.outcome, admission.pod

        return self._cluster.map(admit, workloads, self._progress)

    def given_storage(self) -> set[Subject]:
        """The targets whose templates name no storage, and whose admitted pods do."""
        workloads = [
            each
            for each in self._targets.workloads
            if self._cluster and not mounts_storage(each.template()["spec"])
        ]
        found = set()
        for workload, (outcome, pod) in zip(workloads, self.admit(workloads), strict=True):
            if outcome.status == "unchecked":
                self._unseen += _unseen(outcome)
            if pod and mounts_storage(pod["spec"]):
                found.add(workload.subject)
        return found

    def try_changes(
        self, census: Census, changes: Mapping[Owner, Change]
    ) -> dict[Owner, list[User] | str]:
        """See `fixes.Trial`."""
        cluster = self._cluster
        if cluster is None or self._options.running:
            return {}
        admitter = self._admitter_for(cluster)
        for owner, change in changes.items():
            # Each plan would wait out the same outage again.
            if outage := self._outages.get(owner.subject):
                self._tried[owner, change] = _why_not(outage)
        new = [key for key in changes.items() if key not in self._tried]
        for key, result in zip(
            new, cluster.map(lambda key: _try(cluster, admitter, *key), new), strict=True
        ):
            self._tried[key] = (
                census.users_if(key[0], *result) if isinstance(result, tuple) else result
            )
        results = ((owner, self._tried[owner, change]) for owner, change in changes.items())
        return {owner: result for owner, result in results if result is not None}

    def _admitter_for(self, cluster: Cluster) -> "Admitter":
        if self._admitter is None:
            from kubectl_secaudit.admission.admitter import Admitter

            self._admitter = Admitter(cluster, self._targets, self._options)
        return self._admitter


def _unseen(outcome: Outcome) -> Coverage:
    """A missing right or a full quota is how things are. An outage must not pass for that."""
    code = outcome.reason_code
    if code in _OUTAGES:
        return Coverage(gaps=(Gap(f"{_UNSEEN} {outcome.reason}", code),))
    return Coverage((_UNSEEN,))


def _try(
    cluster: Cluster, admitter: "Admitter", owner: Owner, change: Change
) -> tuple[Workload, Json] | str | None:
    """The changed workload and its admitted pod, or why there is none. None if untried."""
    original = _as_if_new(cluster, owner)
    if original is None:
        return None
    workload = changed_workload(original, change)
    admission = admitter.admit(workload)
    if admission.pod is not None:
        return workload, admission.pod
    # A pod that was admitted once may not pass twice, whatever is changed in it.
    if owner.workload is None and admitter.admit(original).pod is None:
        return None
    return _why_not(admission.outcome)


def _why_not(outcome: Outcome) -> str:
    verdict = "is denied" if outcome.status == "denied" else "could not be tried"
    return f"{verdict}: {outcome.reason}"


def _as_if_new(cluster: Cluster, owner: Owner) -> Workload | None:
    """Sent as a file would be, a workload meets the policies on its own kind too."""
    if owner.workload and not owner.can_be_patched:
        return owner.workload
    if owner.workload:
        obj = owner.workload.object()
    else:
        try:
            obj = cluster.get(builtin("Pod"), owner.subject.name, owner.subject.namespace)
        except ClusterError:
            return None
        obj["spec"].pop("nodeName", None)
    make_as_written(obj)
    return Workload.of(owner.subject, obj, live=False)
