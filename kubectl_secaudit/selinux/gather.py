"""Gathers every consumer of the targets' volumes from the cluster and the input files."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.diff.doubts import with_doubts_settled
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Outcome, Subject
from kubectl_secaudit.selinux.consumers import ConsumerBuilder, VolumeConsumer, resolve_volumes
from kubectl_secaudit.selinux.owners import Lineage, WorkloadPods, by_subject, group_pods
from kubectl_secaudit.selinux.placement import Nodes, summarize_nodes
from kubectl_secaudit.selinux.pods import PodSummary, summarize_existing_pods, summarize_next_pod
from kubectl_secaudit.selinux.storage import Storage
from kubectl_secaudit.selinux.volumes import Volume
from kubectl_secaudit.workloads.kinds import JOB, POD, REPLICA_SET
from kubectl_secaudit.workloads.live import FEW_NAMESPACES, list_workloads
from kubectl_secaudit.workloads.owners import key_of, key_of_subject, owner_key
from kubectl_secaudit.workloads.workload import Targets, Workload, has_finished

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# If one of these lists fails, every consumer is still found.
_HIDE_NO_CONSUMER = ("nodes", "csidrivers", "storageclasses")

_IF_FORBIDDEN = {
    "PersistentVolume": (
        "You are not allowed to list PersistentVolumes, so each claim counts as a separate "
        "volume. No conflict on a bound claim is certain, and pods in other namespaces that "
        "share its volume are not seen."
    ),
    "PersistentVolumeClaim": (
        "You are not allowed to list PersistentVolumeClaims, so their drivers are unknown."
    ),
    "CSIDriver": (
        "You are not allowed to list CSIDrivers, so every driver is assumed to support SELinux "
        "mounts."
    ),
    "StorageClass": (
        "You are not allowed to list StorageClasses, so the drivers of unbound claims are unknown."
    ),
}


@dataclass(frozen=True, slots=True)
class Gathered:
    """The workloads that share volumes with the targets, directly or through each other."""

    # How far the next pod of each got in admission.
    outcomes: dict[WorkloadPods, Outcome]
    consumers: list[VolumeConsumer]
    # Makes the consumers of an edited workload in the same way.
    builder: ConsumerBuilder


def gather(
    reader: "NamespaceReader",
    source: PodSource,
    nodes: Nodes,
    namespaces: Collection[str] | None,
    injected: Collection[Subject],
    progress: Progress | None,
) -> Gathered:
    """Follow shared volumes outward from the targets, as far as a fix could have an effect.

    `namespaces` are those of the targets, or None for all. `injected` are the targets that mount
    storage only because admission adds it.
    """
    owners = reader.read_target_namespaces(namespaces, injected)
    # The cluster's storage objects are read only if some pod mounts storage.
    storage = reader.storage if owners else Storage((), (), all_drivers_seen=False)
    index = _VolumeIndex(storage)
    for owner in owners:
        index.add(owner, owner.all_pods())

    outcomes: dict[WorkloadPods, Outcome] = {}
    admitted: dict[WorkloadPods, PodSummary] = {}
    followed: set[Volume] = set()
    pending = [o for o in owners if o.is_target and (index.volumes[o] or o.subject in injected)]
    while pending:
        # Admit their next pods, since admission may change a label or add a volume.
        outcomes.update(dict.fromkeys(pending, outcome_of(Trace("running"))))
        if source.basis != "running":
            active = {o: o.workload for o in pending if o.workload and o.submitted}
            results = source.each(list(active.values()), partial(_next_pod, source), progress)
            for owner, (outcome, pod) in zip(active, results, strict=True):
                outcomes[owner] = outcome
                if pod is not None:
                    admitted[owner] = pod
                    index.add(owner, [pod])

        # Then find the other workloads on their volumes, in any namespace.
        volumes = {volume for owner in pending for volume in index.volumes[owner]} - followed
        followed |= volumes
        for owner in reader.read_namespaces_sharing(volumes):
            index.add(owner, owner.all_pods())
        sharing = {owner for volume in volumes for owner in index.owners[volume.id]}
        pending = by_subject(sharing - outcomes.keys())

    all_pods = chain(admitted.values(), *(owner.all_pods() for owner in outcomes))
    builder = ConsumerBuilder(storage, nodes, all_pods)
    consumers = []
    for owner in outcomes:
        if owner in admitted:
            consumers += builder.build(owner, owner.pods, admitted[owner])
        elif owner.pods and not owner.is_planned:
            # Existing pods have been through admission, so they say more than the template.
            consumers += builder.build(owner, owner.pods, None)
        else:
            consumers += builder.build(owner, owner.pods, owner.submitted, admitted=False)
    return Gathered(outcomes, consumers, builder)


def _next_pod(source: PodSource, result: AdmissionResult) -> tuple[Outcome, PodSummary | None]:
    result = with_doubts_settled(source, result)
    pod = next(iter(result.pods), None)
    if result.trace.basis == "template":
        pod = with_defaults(result.submitted_pod())
    return result.outcome, summarize_next_pod(result.workload, pod) if pod else None


class _VolumeIndex:
    """The volumes of each workload, and the workloads on each volume."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.volumes: dict[WorkloadPods, list[Volume]] = defaultdict(list)
        self.owners: dict[str, list[WorkloadPods]] = defaultdict(list)

    def add(self, owner: WorkloadPods, pods: Iterable[PodSummary]) -> None:
        for pod_volumes in {pod.volumes for pod in pods}:
            for volume in resolve_volumes(owner, pod_volumes, self._storage):
                self.volumes[owner].append(volume)
                self.owners[volume.id].append(owner)


class NamespaceReader:
    """Reads each namespace's pods, workloads and claims once. Failures go into `coverage`."""

    def __init__(self, view: ClusterView, targets: Targets, *, every_pod: bool) -> None:
        """`every_pod` says that the targets are whole namespaces, listed without their pods."""
        self.coverage = Coverage()
        # The gaps that may hide a consumer.
        self.hiding_gaps = list(targets.coverage.gaps) if every_pod else []
        self._view, self._targets, self._every_pod = view, targets, every_pod
        self._failed: set[tuple[str, str | None]] = set()
        # The namespaces that have been read. None stands for all of them.
        self._done: set[str | None] = set()

    def nodes(self, *, enforcing: bool) -> Nodes:
        try:
            nodes = chain(self._view.stream(builtin("Node")), self._view.all_planned("Node"))
            return summarize_nodes(nodes, enforcing=enforcing)
        except ClusterError as error:
            if error.reason_code != ReasonCode.FORBIDDEN:
                self._record_failure("nodes", None, error.reason_code, str(error), required=True)
            return summarize_nodes((), enforcing=enforcing)

    @cached_property
    def storage(self) -> Storage:
        def live_then_planned(kind: str) -> Iterator[Json]:
            return chain(self._list(kind), self._view.all_planned(kind))

        drivers = list(live_then_planned("CSIDriver"))
        all_seen = not self._view.is_offline and ("CSIDriver", None) not in self._failed
        storage = Storage(drivers, live_then_planned("StorageClass"), all_drivers_seen=all_seen)
        for volume in live_then_planned("PersistentVolume"):
            storage.add_volume(volume)
        # A live claim, added later, wins: applying a file changes neither class nor binding.
        for claim in self._view.all_planned("PersistentVolumeClaim"):
            storage.add_claim(claim)
        return storage

    def read_target_namespaces(
        self, namespaces: Collection[str] | None, injected: Collection[Subject]
    ) -> list[WorkloadPods]:
        """Find everything that mounts storage in these namespaces. None is all of them."""
        if namespaces is None or (len(namespaces) > FEW_NAMESPACES and self._may_list_all()):
            return self._read(None, injected, required=True)
        owners = []
        for name in sorted(namespaces):
            owners += self._read(name, injected, required=True)
        return owners

    def read_namespaces_sharing(self, volumes: Collection[Volume]) -> list[WorkloadPods]:
        """Do the same for the unread namespaces in which a pod may mount one of these volumes."""
        if self._view.is_offline or None in self._done:
            return []
        owners = []
        if any(volume.in_tree for volume in volumes) and (POD.name, None) not in self._failed:
            owners = self._read(None, (), required=False)
        if None not in self._done:
            claiming = (self.storage.namespaces_claiming(volume.id) for volume in volumes)
            for name in sorted({name for names in claiming for name in names} - self._done):
                owners += self._read(name, (), required=False)
        return owners

    def _may_list_all(self) -> bool:
        view, pods = self._view, builtin(POD.name)
        return view.is_offline or bool(
            view.optional("may list all pods", lambda: view.cluster.allowed("list", pods))
        )

    def _read(
        self, scope: str | None, injected: Collection[Subject], *, required: bool
    ) -> list[WorkloadPods]:
        """Read one namespace or all. Unless it is `required`, a forbidden list is only a note."""

        def is_new(namespace: str) -> bool:
            return scope in (None, namespace) and namespace not in self._done

        listed = self._list(POD.name, scope, required=required)
        pods = list(
            summarize_existing_pods(p for p in listed if is_new(p["metadata"]["namespace"]))
        )
        if (POD.name, scope) in self._failed and not required:
            if scope:
                self._done.add(scope)
            return []
        targets = [each for each in self._targets.workloads if is_new(each.subject.namespace)]
        live = [each for each in self._workloads(scope, required) if is_new(each.subject.namespace)]
        lineage = self._lineage(scope, pods, [*live, *targets], required)
        every_pod = self._every_pod and required
        owners = group_pods(targets, live, pods, lineage, every_pod=every_pod, injected=injected)
        if owners:
            storage = self.storage
            for claim in self._list("PersistentVolumeClaim", scope):
                storage.add_claim(claim)
        self._done.add(scope)
        return owners

    def _workloads(self, scope: str | None, required: bool) -> tuple[Workload, ...]:
        if self._view.is_offline or (required and self._every_pod):
            return ()
        try:
            listed = list_workloads(
                self._view.cluster, scope, places=self._targets.places, operators=True
            )
        except ClusterError as error:
            self._record_failure("workloads", scope, error.reason_code, str(error), required)
            return ()
        for gap in listed.coverage.gaps:
            self._record_failure("workloads", scope, gap.reason_code, gap.reason, required)
        self.coverage += Coverage(left_out=listed.coverage.left_out if required else ())
        return listed.workloads

    def _lineage(
        self, scope: str | None, pods: list[PodSummary], workloads: list[Workload], required: bool
    ) -> Lineage:
        keys = {key_of_subject(workload.subject) for workload in workloads if workload.live}
        keys.update(pod.controller for pod in pods if pod.controller)
        parents, finished = {}, set()
        for kind in (REPLICA_SET, JOB):
            if not any(key.is_a(kind) for key in keys):
                continue
            for obj in self._list(kind.name, scope, required=required):
                if parent := owner_key(obj):
                    parents[key_of(obj)] = parent
                if has_finished(obj):
                    finished.add(key_of(obj))
        return Lineage(parents, finished)

    def _list(
        self, kind: str, scope: str | None = None, *, required: bool = True
    ) -> Iterator[Json]:
        """Stream the live objects of a kind. If that fails, record it and end the stream."""
        try:
            yield from self._view.stream(
                builtin(kind),
                scope,
                field_selector=_UNFINISHED if kind == POD.name else None,
                metadata_only=kind == REPLICA_SET.name,
            )
        except ClusterError as error:
            self._failed.add((kind, scope))
            if error.reason_code == ReasonCode.FORBIDDEN and kind in _IF_FORBIDDEN:
                self.coverage += Coverage((_IF_FORBIDDEN[kind],))
            else:
                plural = builtin(kind).plural
                self._record_failure(plural, scope, error.reason_code, str(error), required)

    def _record_failure(
        self, what: str, scope: str | None, code: ReasonCode, reason: str, required: bool
    ) -> None:
        if code == ReasonCode.FORBIDDEN and not required:
            where = f"the namespace {scope}" if scope else "other namespaces"
            note = (
                f"You are not allowed to list {what} in {where}, so they were not checked. "
                "They may share a volume with the targets."
            )
            self.coverage += Coverage((note,))
            return
        gap = Gap(f"Could not list {what} to check shared volumes. {reason}", code, scope)
        self.coverage += Coverage(gaps=(gap,))
        if what not in _HIDE_NO_CONSUMER:
            self.hiding_gaps.append(gap)
