"""The rules of KEP-1710 and of relabelling, for two users of a volume or for one pod.

Each rule answers True, False, or None where the answer rests on what the API does not show.
"""

from collections.abc import Iterable
from itertools import permutations, product

from kubectl_secaudit.selinux.consumers import Setting, User
from kubectl_secaudit.selinux.labels import labels_conflict, reaches
from kubectl_secaudit.selinux.placement import Placement, can_share_node
from kubectl_secaudit.selinux.subpaths import paths_overlap
from kubectl_secaudit.selinux.usage import Mount
from kubectl_secaudit.selinux.volumes import Volume

Answer = bool | None


def all_of(*answers: Answer) -> Answer:
    return False if False in answers else None if None in answers else True


def any_of(answers: Iterable[Answer]) -> Answer:
    best: Answer = False
    for answer in answers:
        if answer:
            return True
        if answer is None:
            best = None
    return best


def context_applies_now(volume: Volume, setting: Setting) -> bool:
    return setting.selinux_mount or volume.single_pod


def contexts_differ(one: User, other: User) -> Answer:
    """Whether a node could not mount the volume for both."""
    if one.usage.is_mixed or other.usage.is_mixed:
        return False
    mine, theirs = one.usage.mount_label, other.usage.mount_label
    # A label with no level passes for any other, but not for a refusal to have one.
    one_opts_out = one.usage.recursive != other.usage.recursive and (any(mine) or any(theirs))
    if not (one_opts_out or labels_conflict(mine, theirs)):
        return False
    return all_of(one.volume.context_mount, other.volume.context_mount)


def levels_clash(one: User, other: User, setting: Setting) -> Answer:
    """Whether either pod's start would relabel files out of the other's reach."""
    if _has_context(one, setting) or _has_context(other, setting):
        return False
    relabelled = all_of(one.volume.relabelled, other.volume.relabelled)
    if relabelled is False:
        return False
    lockouts = (
        _locks_out(first, second, user.volume, setting)
        for user, victim in ((one, other), (other, one))
        for first, second in product(user.usage.mounts, victim.usage.mounts)
    )
    return all_of(relabelled, any_of(lockouts))


def containers_locked_out(user: User, setting: Setting) -> Answer:
    """Whether one container's label keeps another of the same pod from the files."""
    mounts, volume = user.usage.mounts, user.volume
    if _has_context(user, setting):
        level = user.usage.label.level
        return any(_is_confined(mount) and not reaches(mount.level, level) for mount in mounts)
    lockouts = (
        _locks_out(first, second, volume, setting, same_pod=True)
        for first, second in permutations(mounts, 2)
        # Containers with no level share their pod's random one.
        if first.level != second.level
    )
    return all_of(volume.relabelled, any_of(lockouts))


def _has_context(user: User, setting: Setting) -> bool:
    """Such a pod relabels nothing, and sees every file under its own label."""
    return (
        user.volume.context_mount is True
        and context_applies_now(user.volume, setting)
        and bool(user.usage.mount_label.level)
    )


def _is_confined(mount: Mount) -> bool:
    return not (mount.privileged or mount.is_spc)


def _locks_out(
    first: Mount, second: Mount, volume: Volume, setting: Setting, *, same_pod: bool = False
) -> Answer:
    if first.privileged or first.read_only or volume.read_only or not _is_confined(second):
        return False
    if reaches(second.level, first.level) or (first.is_spc and not setting.nodes.other_runtimes):
        return False
    overlap = paths_overlap(first.sub_path, second.sub_path, same_pod=same_pod)
    return all_of(overlap, None if first.is_spc else True)


def run_together(one: User, other: User) -> Answer:
    """Whether a pod of each, or two pods of one user, may hold the volume at the same time."""
    if one.volume.per_pod:
        return False
    if one.owner is not other.owner:
        are_copies = one.owner.identity is not None and one.owner.identity == other.owner.identity
        return not (one.retiring or other.retiring or are_copies)
    if one.one_at_a_time or other.one_at_a_time or one.volume.single_pod:
        return False
    if one is other:
        return False if one.retiring else any_of((one.several, one.meets_successor))
    if one.retiring or other.retiring:
        return one.owner.rollout.overlaps if one.upcoming or other.upcoming else False
    if one.pods and other.pods:
        return True
    # With no change to the template, a lost replica comes back beside the others.
    return any_of((one.owner.rollout.several, one.owner.rollout.overlaps))


def write_together(one: User, other: User) -> Answer:
    """As `run_together`, less what the access mode rules out."""
    volume, rollout = one.volume, one.owner.rollout
    if volume.single_pod and volume.claim == other.volume.claim:
        return False
    if volume.single_node and one.owner is other.owner and rollout.one_per_node:
        return rollout.surges and (one is not other or (one.upcoming and one.meets_successor))
    return run_together(one, other)


def share_a_node_now(one: User, other: User) -> bool:
    return any(one.nodes & other.nodes)


def meet_on_a_node(one: User, other: User, setting: Setting) -> Answer:
    together = run_together(one, other)
    if together is False or share_a_node_now(one, other):
        return together
    rollout = one.owner.rollout
    if one.owner is other.owner and rollout.one_per_node and not rollout.surges:
        return False
    mine, theirs = _placements(one, other), _placements(other, one)
    nodes = setting.nodes.labels
    return together if any(can_share_node(a, b, nodes) for a, b in product(mine, theirs)) else False


def _placements(user: User, other: User) -> Iterable[Placement]:
    """A pod that nothing replaces is only ever met, by a pod to come, on its own node."""
    stays = not (user.owner.workload or user.owner.operator or "" in user.nodes)
    if not (stays and other.upcoming):
        return user.placements
    return [
        placement.pinned_to(node)._replace(repulsions=placement.repulsions)
        for placement, node in product(user.placements, user.nodes)
    ]
