"""Turns a workload's pods into volume consumers.

Equal pods are one consumer, which keeps the work linear in the number of pods.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from kubectl_secaudit.apiserver.nodes import Term
from kubectl_secaudit.selinux.labels import NO_LABEL, Label
from kubectl_secaudit.selinux.owners import WorkloadPods
from kubectl_secaudit.selinux.placement import Nodes, Placement
from kubectl_secaudit.selinux.pods import Mounts, PodSummary, PodVolumes
from kubectl_secaudit.selinux.storage import Storage
from kubectl_secaudit.selinux.volumes import Volume


@dataclass(frozen=True, slots=True)
class VolumeConsumer:
    """One workload's pods, existing and future, that mount one volume in one way."""

    owner: WorkloadPods
    volume: Volume
    mounts: Mounts
    # Their seLinuxChangePolicy is Recursive.
    recursive: bool
    placements: frozenset[Placement]
    # The pods that exist, as `namespace/name`.
    pods: tuple[str, ...]
    # The nodes that they are on, with "" for a pod that is not scheduled yet.
    nodes: frozenset[str]
    # The owner's next pod mounts the volume in this way.
    is_next: bool
    # That pod was judged as submitted, since admission did not return it.
    not_admitted: bool
    # The owner has a next pod, and it does not mount the volume in this way.
    outdated: bool
    # Applying the input files will replace these pods.
    retiring: bool
    # Two of these pods run at the same time. None if they only may.
    several: bool | None
    # The volume belongs to one replica of a StatefulSet, so one pod has it at a time.
    one_at_a_time: bool

    @property
    def labels(self) -> frozenset[Label]:
        """The labels that the kubelet sees. It skips containers that have no seLinuxOptions."""
        return _labels_of(self.mounts)

    @property
    def is_mixed(self) -> bool:
        """Whether the containers' labels differ, so that the kubelet cannot choose a context."""
        return len(self.labels) > 1

    @property
    def label(self) -> Label:
        return max(self.labels, default=NO_LABEL)

    @property
    def mount_label(self) -> Label:
        """The context that the pods ask for, if the volume can be mounted with one."""
        return NO_LABEL if self.recursive else self.label

    @property
    def change_policy(self) -> str:
        return "Recursive" if self.recursive else "MountOption"

    @property
    def meets_successor(self) -> bool | None:
        """Whether applying the files starts a new pod while one of these still runs."""
        return self.owner.concurrency.overlaps if self.owner.is_update and self.pods else False


@lru_cache(maxsize=4096)
def _labels_of(mounts: Mounts) -> frozenset[Label]:
    return frozenset(mount.label for mount in mounts if mount.label is not None)


def by_volume(consumers: Iterable[VolumeConsumer]) -> dict[str, list[VolumeConsumer]]:
    grouped = defaultdict(list)
    for consumer in consumers:
        grouped[consumer.volume.id].append(consumer)
    return dict(grouped)


def resolve_volumes(
    owner: WorkloadPods, volumes: PodVolumes, storage: Storage
) -> dict[Volume, Mounts]:
    """Find the volumes of one pod. A volume that it lists under two names is one entry."""
    found: dict[Volume, Mounts] = {}
    for ref, mounts in volumes:
        if ref.per_pod:
            subject = owner.subject
            parts = (subject.kind, subject.name, subject.template, ref.name)
            ref = ref._replace(name="/".join(filter(None, parts)))
        if volume := storage.resolve(ref):
            found[volume] = found[volume] | mounts if volume in found else mounts
    return found


# What the pods of one consumer have in common: the volume, the mounts and `recursive`.
_ConsumerKey = tuple[Volume, Mounts, bool]


class ConsumerBuilder:
    """Makes consumers, and leaves out the pods that run only on nodes without SELinux."""

    def __init__(self, storage: Storage, nodes: Nodes, all_pods: Iterable[PodSummary]) -> None:
        self._storage, self._nodes = storage, nodes
        # Other labels are dropped, so that pods that differ only in those stay equal.
        self._selected_labels = {
            requirement.key
            for pod in all_pods
            for term in pod.placement.anti_affinity
            for requirement in term.selector
        }
        self._lacks_selinux: dict[tuple[Term, ...], bool] = {}

    def build(
        self,
        owner: WorkloadPods,
        existing: Iterable[PodSummary],
        next_pod: PodSummary | None,
        *,
        admitted: bool = True,
    ) -> list[VolumeConsumer]:
        """Make one consumer for each way in which these pods of `owner` mount each volume."""
        pods_by_key = self._group(owner, existing)
        next_placements = {}
        if next_pod and self._may_have_selinux(next_pod.placement):
            keys = self._keys(owner, next_pod)
            next_placements = dict.fromkeys(keys, self._with_selected_labels(next_pod.placement))
        # The next pod will have another ephemeral volume, but may mount it in the same way.
        kept_per_pod = {key[1:] for key in next_placements if key[0].per_pod}
        ordinal_claims = _ordinal_claims(owner)
        consumers = []
        for key in pods_by_key | next_placements:
            volume, mounts, recursive = key
            pods, is_next = pods_by_key.get(key, []), key in next_placements
            # A file sets the number of pods again. If it changes the template, their nodes too.
            staying = [] if owner.is_planned and is_next else pods
            placements = {self._existing(owner, each) for each in {p.placement for p in staying}}
            if is_next:
                placements.add(next_placements[key])
            several = owner.concurrency.several if is_next else False
            if sum(not pod.terminating for pod in staying) > 1:
                several = True
            consumer = VolumeConsumer(
                owner,
                volume,
                mounts,
                recursive,
                frozenset(placements),
                pods=tuple(f"{owner.subject.namespace}/{pod.name}" for pod in pods),
                nodes=frozenset(pod.node for pod in (staying if owner.is_update else pods)),
                is_next=is_next,
                not_admitted=not admitted and not pods,
                outdated=next_pod is not None and not is_next and key[1:] not in kept_per_pod,
                retiring=owner.is_planned and not is_next,
                several=several,
                one_at_a_time=volume.claim in ordinal_claims,
            )
            consumers.append(consumer)
        return consumers

    def _group(
        self, owner: WorkloadPods, pods: Iterable[PodSummary]
    ) -> dict[_ConsumerKey, list[PodSummary]]:
        # Equal pods are grouped first, so that their volumes are resolved once.
        equal: dict[Hashable, list[PodSummary]] = defaultdict(list)
        for pod in pods:
            if pod.node not in self._nodes.without_selinux:
                equal[pod.volumes, pod.recursive].append(pod)
        grouped: dict[_ConsumerKey, list[PodSummary]] = defaultdict(list)
        for alike in equal.values():
            if kept := [pod for pod in alike if pod.node or self._may_have_selinux(pod.placement)]:
                for key in self._keys(owner, kept[0]):
                    grouped[key] += kept
        return grouped

    def _keys(self, owner: WorkloadPods, pod: PodSummary) -> list[_ConsumerKey]:
        volumes = resolve_volumes(owner, pod.volumes, self._storage)
        return [(volume, mounts, pod.recursive) for volume, mounts in volumes.items()]

    def _existing(self, owner: WorkloadPods, placement: Placement) -> Placement:
        """Add what an existing pod does not show: its template's nodeName or node affinity."""
        placement, submitted = self._with_selected_labels(placement), owner.submitted
        if submitted is None or owner.is_planned:
            return placement
        if owner.concurrency.one_per_node or submitted.placement.is_one_node:
            return placement._replace(terms=submitted.placement.terms)
        return placement

    def _with_selected_labels(self, placement: Placement) -> Placement:
        labels = tuple(label for label in placement.labels if label[0] in self._selected_labels)
        return placement._replace(labels=labels)

    def _may_have_selinux(self, placement: Placement) -> bool:
        if placement.terms not in self._lacks_selinux:
            self._lacks_selinux[placement.terms] = self._nodes.lack_selinux_for(placement)
        return not self._lacks_selinux[placement.terms]


def _ordinal_claims(owner: WorkloadPods) -> set[str]:
    volumes = owner.submitted.volumes if owner.submitted else ()
    return {f"{ref.namespace}/{ref.name}" for ref, _ in volumes if ref.per_ordinal}
