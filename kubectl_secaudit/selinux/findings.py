"""Turns a clash into a finding: its groups of pods, how sure it is, and what will happen."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import combinations

from kubectl_secaudit.model.conflicts import Conflict, Fix, PodGroup, SharedVolume
from kubectl_secaudit.model.results import Severity
from kubectl_secaudit.selinux.conflicts import Clash
from kubectl_secaudit.selinux.consumers import Setting, User
from kubectl_secaudit.selinux.labels import NO_LABEL, same_level

# A label and a change policy.
Look = tuple[str, str]
Pairs = tuple[tuple[int, int], ...]


def conflict_of(clash: Clash, setting: Setting, fix: Fix | str) -> Conflict:
    """`fix` may be the reason why there is none."""
    users = list(clash.users())
    assumed = setting.nodes.selinux == "assumed"
    certain = clash.certain and not assumed
    severity: Severity = "high" if certain else "low" if assumed else "medium"
    groups, pairs = _containers(users) if clash.type == "within-pod" else _groups(clash)
    apart = clash.type == "mount" and not _together_now(clash)
    claims = sorted({user.volume.claim for user in users if user.volume.claim})
    sentences = [_effect(clash, users, apart)]
    if _is_during_update(clash):
        sentences.append("In the planned update, new pods start while the old ones still run.")
    if not certain:
        sentences.append(f"Not certain: {'; '.join(_doubts(clash, users, assumed))}.")
    return Conflict(
        type=clash.type,
        severity=severity,
        confidence="certain" if certain else "possible",
        when="now" if clash.now else "after-upgrade",
        needs_same_node=apart,
        volume=SharedVolume(users[0].volume.id, tuple(claims)),
        groups=groups,
        pairs=pairs,
        message=" ".join(sentences),
        fix=None if isinstance(fix, str) else fix,
        no_fix_reason=fix if isinstance(fix, str) else None,
    )


def _groups(clash: Clash) -> tuple[tuple[PodGroup, ...], Pairs]:
    """Cohorts that look alike are one group, unless they conflict with different others."""
    looks = {index: _look(clash, clash.cohorts[index][0]) for pair in clash.pairs for index in pair}
    rivals: dict[int, set[int]] = defaultdict(set)
    for i, j in clash.pairs:
        if looks[i] != looks[j]:
            rivals[i].add(j)
            rivals[j].add(i)
    merged: dict[Hashable, list[int]] = defaultdict(list)
    for index, look in looks.items():
        merged[look, frozenset(rivals[index])].append(index)
    described = [
        (_group(*looks[indexes[0]], [u for i in indexes for u in clash.cohorts[i]]), indexes)
        for indexes in merged.values()
    ]
    described.sort(key=lambda item: _order(item[0]))
    position = {index: at for at, (_, indexes) in enumerate(described) for index in indexes}
    pairs = {(min(position[i], position[j]), max(position[i], position[j])) for i, j in clash.pairs}
    return tuple(group for group, _ in described), tuple(sorted(pairs))


def _look(clash: Clash, user: User) -> Look:
    usage = user.usage
    return str(usage.mount_label if clash.type == "mount" else usage.label), usage.change_policy


def _containers(users: list[User]) -> tuple[tuple[PodGroup, ...], Pairs]:
    """A group for each label within the pods, so that a pod is in several."""
    holders: dict[Look, list[User]] = defaultdict(list)
    rivals: set[tuple[Look, Look]] = set()
    for user in users:
        usage = user.usage
        labels = {str(mount.label or NO_LABEL) for mount in usage.mounts}
        looks = sorted((label, usage.change_policy) for label in labels)
        rivals.update(combinations(looks, 2))
        for look in looks:
            holders[look].append(user)
    position = {look: at for at, look in enumerate(sorted(holders))}
    pairs = sorted((position[one], position[other]) for one, other in rivals)
    return tuple(_group(*look, holders[look]) for look in position), tuple(pairs)


def _group(label: str, change_policy: str, users: list[User]) -> PodGroup:
    pods = sorted({pod for user in users for pod in user.pods})
    owners = {user.owner for user in users}
    workloads = sorted({owner.subject for owner in owners if owner.workload})
    bare = sorted(pod for owner in owners if not owner.workload for pod in owner.subjects)
    return PodGroup(label, change_policy, tuple(pods), tuple(workloads), tuple(bare))


def _order(group: PodGroup) -> tuple[object, ...]:
    return not group.label, group.label, group.change_policy, group.workloads, group.pods


def _together_now(clash: Clash) -> bool:
    nodes = [{node for user in cohort for node in user.nodes if node} for cohort in clash.cohorts]
    return any(not nodes[i].isdisjoint(nodes[j]) for i, j in clash.pairs)


def _is_during_update(clash: Clash) -> bool:
    """Whether old pods take part only because their successors will meet them."""
    return any(
        user.meets_successor and (user.retiring or (i == j and not user.several))
        for i, j in clash.pairs
        if clash.type != "within-pod"
        for user in (*clash.cohorts[i], *clash.cohorts[j])
    )


def _effect(clash: Clash, users: list[User], apart: bool) -> str:
    when = "" if clash.now else "Once SELinuxMount is on, as it is by default from 1.37, "
    if clash.type == "relabel":
        cause = "Their levels differ"
        if any(not m.level and not m.privileged for user in users for m in user.usage.mounts):
            cause = "A pod with no level gets a random one"
        return (
            f"{cause}, and each pod relabels the files to its own level when it starts. "
            "The others, on any node, then get Permission denied."
        )
    if clash.type == "within-pod":
        effect = "the pod stays in ContainerCreating"
        if clash.now:
            effect = "the pod stays in ContainerCreating, or one container gets Permission denied"
        return "Containers of one pod mount the volume with different labels. " + _sentence(
            when + effect
        )
    rule = "A node mounts a volume with one context only"
    rule += "." if apart else ", and they already share a node."
    effect = "the later pod stays in ContainerCreating"
    if apart:
        effect = f"if two of them land on one node, {effect}"
    return f"{_mount_cause(users)} {rule} {_sentence(when + effect)}"


def _mount_cause(users: list[User]) -> str:
    levels = sorted({user.usage.mount_label.level for user in users})
    if len(levels) > 1 and all(same_level(levels[0], level) for level in levels):
        return "These pods spell one level differently, and the kubelet compares it as text."
    if all(any(user.usage.mount_label) for user in users):
        return "These pods ask for different SELinux contexts."
    return "Some of these pods ask for an SELinux context, and some for none."


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _doubts(clash: Clash, users: list[User], assumed: bool) -> Iterable[str]:
    doubts = []
    if not clash.certain:
        volumes = {user.volume for user in users}
        doubts += sorted({volume.doubt for volume in volumes if volume.doubt})
        if clash.type == "mount" and any(volume.context_mount is None for volume in volumes):
            doubts.append("the driver's CSIDriver object was not seen")
        if clash.type != "mount" and any(volume.relabelled is None for volume in volumes):
            doubts.append("the API does not show whether this filesystem keeps labels")
        if any(user.unadmitted for user in users):
            doubts.append("a pod was judged as written, not as admitted")
        if clash.only_if_slow:
            doubts.append("the pods meet only if one run lasts until the next")
        doubts = doubts or ["it depends on a subPathExpr's value or on the container runtime"]
    return [*doubts, "SELinux on the nodes is only assumed"] if assumed else doubts
