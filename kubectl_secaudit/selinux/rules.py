"""The rules of KEP-1710 and of relabelling, for two consumers of a volume or for one pod.

Each rule answers True, False, or None if the answer depends on what the API does not show.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations, product

from kubectl_secaudit.selinux.consumers import VolumeConsumer
from kubectl_secaudit.selinux.labels import labels_conflict, reaches
from kubectl_secaudit.selinux.placement import Nodes, Placement, can_share_node
from kubectl_secaudit.selinux.pods import Mount, paths_overlap
from kubectl_secaudit.selinux.volumes import Volume


@dataclass(frozen=True, slots=True)
class ClusterTraits:
    """What the rules need to know about the cluster."""

    selinux_mount: bool
    # New pods keep their seLinuxChangePolicy, so that a fix can set it to Recursive.
    change_policy: bool
    nodes: Nodes


def all_of(*answers: bool | None) -> bool | None:
    if False in answers:
        return False
    return None if None in answers else True


def any_of(answers: Iterable[bool | None]) -> bool | None:
    best: bool | None = False
    for answer in answers:
        if answer:
            return True
        if answer is None:
            best = None
    return best


def context_applies_now(volume: Volume, traits: ClusterTraits) -> bool:
    return traits.selinux_mount or volume.single_pod


def contexts_differ(one: VolumeConsumer, other: VolumeConsumer) -> bool | None:
    """Whether a node could not mount the volume for both."""
    if one.is_mixed or other.is_mixed:
        return False
    mine, theirs = one.mount_label, other.mount_label
    # A label with no level matches a pod with no label, but not a pod that sets Recursive.
    one_opts_out = one.recursive != other.recursive and (any(mine) or any(theirs))
    if not (one_opts_out or labels_conflict(mine, theirs)):
        return False
    return all_of(one.volume.context_mount, other.volume.context_mount)


def relabels_conflict(
    one: VolumeConsumer, other: VolumeConsumer, traits: ClusterTraits
) -> bool | None:
    """Whether either pod's start would relabel files out of the other's reach."""
    if _has_context(one, traits) or _has_context(other, traits):
        return False
    relabelled = all_of(one.volume.relabelled, other.volume.relabelled)
    if relabelled is False:
        return False
    lockouts = (
        _locks_out(first, second, consumer.volume, traits)
        for consumer, affected in ((one, other), (other, one))
        for first, second in product(consumer.mounts, affected.mounts)
    )
    return all_of(relabelled, any_of(lockouts))


def containers_locked_out(consumer: VolumeConsumer, traits: ClusterTraits) -> bool | None:
    """Whether one container's label keeps another of the same pod from the files."""
    mounts, volume = consumer.mounts, consumer.volume
    if _has_context(consumer, traits):
        level = consumer.label.level
        return any(_is_confined(mount) and not reaches(mount.level, level) for mount in mounts)
    lockouts = (
        _locks_out(first, second, volume, traits, same_pod=True)
        for first, second in permutations(mounts, 2)
        # Containers with no level share their pod's random one.
        if first.level != second.level
    )
    return all_of(volume.relabelled, any_of(lockouts))


def _has_context(consumer: VolumeConsumer, traits: ClusterTraits) -> bool:
    """Whether the volume is mounted with a context. The pod then relabels no files."""
    return (
        consumer.volume.context_mount is True
        and context_applies_now(consumer.volume, traits)
        and bool(consumer.mount_label.level)
    )


def _is_confined(mount: Mount) -> bool:
    return not (mount.privileged or mount.is_spc)


def _locks_out(
    first: Mount, second: Mount, volume: Volume, traits: ClusterTraits, *, same_pod: bool = False
) -> bool | None:
    if first.privileged or first.read_only or volume.read_only or not _is_confined(second):
        return False
    if reaches(second.level, first.level) or (first.is_spc and not traits.nodes.other_runtimes):
        return False
    overlap = paths_overlap(first.sub_path, second.sub_path, same_pod=same_pod)
    return all_of(overlap, None if first.is_spc else True)


def run_together(one: VolumeConsumer, other: VolumeConsumer) -> bool | None:
    """Whether a pod of each, or two pods of one consumer, may hold the volume at the same time."""
    if one.volume.per_pod:
        return False
    if one.owner is not other.owner:
        are_copies = one.owner.is_copy_of(other.owner)
        return not (one.retiring or other.retiring or are_copies)
    if one.one_at_a_time or other.one_at_a_time or one.volume.single_pod:
        return False
    if one is other:
        return False if one.retiring else any_of((one.several, one.meets_successor))
    if one.retiring or other.retiring:
        return one.owner.concurrency.overlaps if one.is_next or other.is_next else False
    if one.pods and other.pods:
        return True
    # With no change to the template, a lost replica comes back beside the others.
    return any_of((one.owner.concurrency.several, one.owner.concurrency.overlaps))


def write_together(one: VolumeConsumer, other: VolumeConsumer) -> bool | None:
    """Whether the pods run together, and the access mode lets both of them mount the volume."""
    volume, concurrency = one.volume, one.owner.concurrency
    if volume.single_pod and volume.claim == other.volume.claim:
        return False
    if volume.single_node and one.owner is other.owner and concurrency.one_per_node:
        return concurrency.surges and (one is not other or (one.is_next and one.meets_successor))
    return run_together(one, other)


def meet_on_a_node(
    one: VolumeConsumer, other: VolumeConsumer, traits: ClusterTraits
) -> bool | None:
    """Whether the pods may run at the same time on the same node."""
    together = run_together(one, other)
    if together is False or any(one.nodes & other.nodes):
        return together
    concurrency = one.owner.concurrency
    if one.owner is other.owner and concurrency.one_per_node and not concurrency.surges:
        return False
    mine, theirs = _placements(one, other), _placements(other, one)
    nodes = traits.nodes.labels
    return together if any(can_share_node(a, b, nodes) for a, b in product(mine, theirs)) else False


def _placements(consumer: VolumeConsumer, other: VolumeConsumer) -> Iterable[Placement]:
    """Where the pods may be. A new pod meets a pod with no controller only on that pod's node."""
    stays = not (consumer.owner.workload or consumer.owner.operator or "" in consumer.nodes)
    if not (stays and other.is_next):
        return consumer.placements
    return [
        placement.pinned_to(node)._replace(anti_affinity=placement.anti_affinity)
        for placement, node in product(consumer.placements, consumer.nodes)
    ]
