"""Gathers what the rules need from a cluster and the input files, a namespace at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json, annotations_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.selinux.nodes import Nodes, judge_nodes
from kubectl_secaudit.selinux.owners import Lineage, Tenant, key_of_subject, sort_tenants
from kubectl_secaudit.selinux.pods import PodRecord, Recorder
from kubectl_secaudit.selinux.storage import Source, Storage
from kubectl_secaudit.selinux.volumes import Volume
from kubectl_secaudit.workloads.exported import has_finished
from kubectl_secaudit.workloads.live import FEW_NAMESPACES, list_workloads
from kubectl_secaudit.workloads.owners import Key, key_of, owner_key
from kubectl_secaudit.workloads.workload import Targets, Workload

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_GO_BETWEENS = {("apps", "ReplicaSet"), ("batch", "Job")}
_HIDE_NO_USER = ("nodes", "csidrivers", "storageclasses")
_OPENSHIFT_LEVEL = "openshift.io/sa.scc.mcs"

_WITHOUT = {
    "PersistentVolume": (
        "PersistentVolumes may not be read, so each claim counts as a volume of its own, no "
        "conflict on one is certain, and pods in other namespaces that share it are not seen."
    ),
    "PersistentVolumeClaim": "Claims may not be read, so their drivers are unknown.",
    "CSIDriver": "CSIDrivers may not be read, so any driver may mount with a context.",
    "StorageClass": "StorageClasses may not be read, so unbound claims' drivers are unknown.",
}


class Survey:
    """Nothing here raises for the cluster's sake: what was not seen goes into `coverage`."""

    def __init__(self, cluster: Cluster | None, targets: Targets, *, every_pod: bool) -> None:
        """`every_pod` says that the targets are whole namespaces, listed without their pods."""
        self.coverage = Coverage()
        # The gaps behind which a volume may have another user.
        self.blind_spots = list(targets.coverage.gaps) if every_pod else []
        self._cluster, self._targets, self._every_pod = cluster, targets, every_pod
        self._recorder = Recorder()
        self._visited: set[str] = set()
        self._visited_all = self._tried_all = False

    def nodes(self, *, enforcing: bool) -> Nodes:
        def read() -> Iterator[Json]:
            yield from self._list("Node", None)
            yield from self._in_files("Node")

        try:
            return judge_nodes(read(), enforcing=enforcing)
        except ClusterError as error:
            if error.reason_code != ReasonCode.FORBIDDEN:
                self._missed("nodes", None, error.reason_code, str(error), own=True)
        return judge_nodes((), enforcing=enforcing)

    @cached_property
    def storage(self) -> Storage:
        drivers: list[Json] = []
        classes: list[Json] = []
        all_drivers_seen = self._each("CSIDriver", None, drivers.append)
        self._each("StorageClass", None, classes.append)
        storage = Storage(
            [*drivers, *self._in_files("CSIDriver")],
            [*classes, *self._in_files("StorageClass")],
            all_drivers_seen=all_drivers_seen,
        )
        self._each("PersistentVolume", None, storage.add_volume)
        for volume in self._in_files("PersistentVolume"):
            storage.add_volume(volume)
        # A live claim, added later, wins: applying a file changes neither class nor binding.
        for claim in self._in_files("PersistentVolumeClaim"):
            storage.add_claim(claim)
        return storage

    def resolve(self, source: Source) -> Volume | None:
        """Reads the cluster's storage only once some pod turns out to use it."""
        return self.storage.resolve(source)

    def own_tenants(
        self, namespaces: Collection[str] | None, injected: Collection[Subject]
    ) -> list[Tenant]:
        """Everything that mounts storage in the targets' namespaces; None is all."""
        if namespaces is None or (len(namespaces) > FEW_NAMESPACES and self._may_list_all()):
            return self._visit(None, injected, own=True)
        return [
            tenant
            for name in sorted(namespaces)
            for tenant in self._visit(name, injected, own=True)
        ]

    def other_tenants(self, namespaces: Collection[str] | None) -> list[Tenant]:
        """The same for namespaces that have not been visited yet."""
        if self._visited_all or not self._cluster or (namespaces is None and self._tried_all):
            return []
        if namespaces is None:
            self._tried_all = True
            return self._visit(None, own=False)
        unvisited = sorted(set(namespaces) - self._visited)
        return [tenant for name in unvisited for tenant in self._visit(name, own=False)]

    def namespace_level(self, name: str) -> str | None:
        """The level that OpenShift gives a namespace's pods."""
        for namespace in self._in_files("Namespace"):
            if namespace["metadata"].get("name") == name:
                return annotations_of(namespace).get(_OPENSHIFT_LEVEL)
        try:
            found = self._cluster.get(builtin("Namespace"), name) if self._cluster else {}
        except ClusterError:
            # Only a hint. The dry-run of a fix decides.
            return None
        return annotations_of(found).get(_OPENSHIFT_LEVEL)

    def _may_list_all(self) -> bool:
        try:
            return self._cluster is None or self._cluster.allowed("list", builtin("Pod"))
        except ClusterError:
            return False

    def _visit(
        self, scope: str | None, injected: Collection[Subject] = (), *, own: bool
    ) -> list[Tenant]:
        def is_new(namespace: str) -> bool:
            return scope in (None, namespace) and namespace not in self._visited

        records: list[PodRecord] = []

        def keep(pod: Json) -> None:
            if is_new(pod["metadata"]["namespace"]) and (record := self._recorder.record(pod)):
                records.append(record)

        seen = self._each("Pod", scope, keep, own=own)
        if not (seen or own):
            self._visited.update([scope] if scope else ())
            return []
        targets = [each for each in self._targets.workloads if is_new(each.subject.namespace)]
        live = [each for each in self._workloads(scope, own) if is_new(each.subject.namespace)]
        lineage = self._lineage(scope, records, [*live, *targets], own)
        tenants = sort_tenants(
            targets, live, records, lineage, every_pod=self._every_pod and own, injected=injected
        )
        if tenants:
            self._each("PersistentVolumeClaim", scope, self.storage.add_claim)
        self._visited.update([scope] if scope else ())
        self._visited_all |= scope is None
        return tenants

    def _workloads(self, scope: str | None, own: bool) -> tuple[Workload, ...]:
        if self._cluster is None or (own and self._every_pod):
            return ()
        try:
            listed = list_workloads(self._cluster, scope)
        except ClusterError as error:
            self._missed("workloads", scope, error.reason_code, str(error), own)
            return ()
        for gap in listed.coverage.gaps:
            self._missed("workloads", scope, gap.reason_code, gap.reason, own)
        return listed.workloads

    def _lineage(
        self, scope: str | None, records: list[PodRecord], workloads: list[Workload], own: bool
    ) -> Lineage:
        keys = {key_of_subject(workload.subject) for workload in workloads if workload.live}
        keys.update(record.controller for record in records if record.controller)
        parents: dict[Key, Key] = {}
        finished: set[Key] = set()

        def keep(obj: Json) -> None:
            if parent := owner_key(obj):
                parents[key_of(obj)] = parent
            if has_finished(obj):
                finished.add(key_of(obj))

        for _, kind in sorted({key[1:3] for key in keys} & _GO_BETWEENS):
            self._each(kind, scope, keep, own=own)
        return Lineage(parents, frozenset(finished))

    def _in_files(self, kind: str) -> list[Json]:
        return self._files_by_kind[builtin(kind).api_version, kind]

    @cached_property
    def _files_by_kind(self) -> dict[tuple[str, str], list[Json]]:
        found = defaultdict(list)
        for manifest in self._targets.others:
            found[manifest.subject.api_version, manifest.subject.kind].append(manifest.object)
        return found

    def _list(self, kind: str, scope: str | None) -> Iterator[Json]:
        if self._cluster:
            yield from self._cluster.list(
                builtin(kind),
                scope,
                field_selector=_UNFINISHED if kind == "Pod" else None,
                metadata_only=kind == "ReplicaSet",
            )

    def _each(
        self, kind: str, scope: str | None, keep: Callable[[Json], None], *, own: bool = True
    ) -> bool:
        """Stream a list through `keep`, and say whether all of it was seen."""
        try:
            for obj in self._list(kind, scope):
                keep(obj)
        except ClusterError as error:
            if error.reason_code == ReasonCode.FORBIDDEN and kind in _WITHOUT:
                self.coverage += Coverage((_WITHOUT[kind],))
            else:
                self._missed(builtin(kind).plural, scope, error.reason_code, str(error), own)
            return False
        return self._cluster is not None

    def _missed(
        self, what: str, scope: str | None, code: ReasonCode, reason: str, own: bool
    ) -> None:
        if code == ReasonCode.FORBIDDEN and not own:
            where = f"the namespace {scope}" if scope else "other namespaces"
            note = f"Not checked: {what} in {where} may share a volume, but may not be listed."
            self.coverage += Coverage((note,))
        else:
            sentence = f"Could not list {what} to check shared volumes. {reason}"
            gap = Gap(sentence, code, scope)
            self.coverage += Coverage(gaps=(gap,))
            if what not in _HIDE_NO_USER:
                self.blind_spots.append(gap)
