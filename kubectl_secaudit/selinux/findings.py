"""Describes a conflict for the report: its groups of pods, its severity and its message."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import combinations

from kubectl_secaudit.model.conflicts import Conflict, Fix, PodGroup, SharedVolume
from kubectl_secaudit.model.results import Severity
from kubectl_secaudit.selinux.conflicts import ConsumerConflict
from kubectl_secaudit.selinux.consumers import VolumeConsumer
from kubectl_secaudit.selinux.fix.verify import NoFix
from kubectl_secaudit.selinux.labels import NO_LABEL, same_level
from kubectl_secaudit.selinux.rules import ClusterTraits

# A label and a change policy.
_GroupKey = tuple[str, str]
_Pairs = tuple[tuple[int, int], ...]


def describe_conflict(
    conflict: ConsumerConflict, traits: ClusterTraits, fix: Fix | NoFix
) -> Conflict:
    consumers = list(conflict.consumers())
    assumed = traits.nodes.selinux == "assumed"
    certain = conflict.certain and not assumed
    severity: Severity = "high" if certain else "medium"
    if assumed:
        severity = "low"
    is_within_pod = conflict.type == "within-pod"
    groups, pairs = _container_groups(consumers) if is_within_pod else _groups(conflict)
    apart = conflict.type == "mount" and not _together_now(conflict)
    claims = sorted({each.volume.claim for each in consumers if each.volume.claim})
    sentences = [_effect(conflict, consumers, apart)]
    if _is_during_update(conflict):
        sentences.append("In the planned update, new pods start while the old ones still run.")
    if not certain:
        sentences.append(f"Not certain: {'; '.join(_doubts(conflict, consumers, assumed))}.")
    return Conflict(
        type=conflict.type,
        severity=severity,
        confidence="certain" if certain else "possible",
        when="now" if conflict.now else "after-upgrade",
        needs_same_node=apart,
        volume=SharedVolume(consumers[0].volume.id, tuple(claims)),
        groups=groups,
        pairs=pairs,
        message=" ".join(sentences),
        fix=fix if isinstance(fix, Fix) else None,
        no_fix_reason=fix.reason if isinstance(fix, NoFix) else None,
    )


def _groups(conflict: ConsumerConflict) -> tuple[tuple[PodGroup, ...], _Pairs]:
    """Merge the cohorts that have the same label and policy, and conflict with the same others."""
    keys = {
        index: _group_key(conflict, conflict.cohorts[index][0])
        for pair in conflict.pairs
        for index in pair
    }
    opponents: dict[int, set[int]] = defaultdict(set)
    for i, j in conflict.pairs:
        if keys[i] != keys[j]:
            opponents[i].add(j)
            opponents[j].add(i)
    merged: dict[Hashable, list[int]] = defaultdict(list)
    for index, key in keys.items():
        merged[key, frozenset(opponents[index])].append(index)
    described = [
        (_group(*keys[indexes[0]], [u for i in indexes for u in conflict.cohorts[i]]), indexes)
        for indexes in merged.values()
    ]
    described.sort(key=lambda item: _order(item[0]))
    position = {index: at for at, (_, indexes) in enumerate(described) for index in indexes}
    pairs = {
        (min(position[i], position[j]), max(position[i], position[j])) for i, j in conflict.pairs
    }
    return tuple(group for group, _ in described), tuple(sorted(pairs))


def _group_key(conflict: ConsumerConflict, consumer: VolumeConsumer) -> _GroupKey:
    label = consumer.mount_label if conflict.type == "mount" else consumer.label
    return str(label), consumer.change_policy


def _container_groups(consumers: list[VolumeConsumer]) -> tuple[tuple[PodGroup, ...], _Pairs]:
    """Make a group for each label among the containers. One pod is in several groups."""
    holders: dict[_GroupKey, list[VolumeConsumer]] = defaultdict(list)
    opponents: set[tuple[_GroupKey, _GroupKey]] = set()
    for consumer in consumers:
        labels = {str(mount.label or NO_LABEL) for mount in consumer.mounts}
        keys = sorted((label, consumer.change_policy) for label in labels)
        opponents.update(combinations(keys, 2))
        for key in keys:
            holders[key].append(consumer)
    position = {key: at for at, key in enumerate(sorted(holders))}
    pairs = sorted((position[one], position[other]) for one, other in opponents)
    return tuple(_group(*key, holders[key]) for key in position), tuple(pairs)


def _group(label: str, change_policy: str, consumers: list[VolumeConsumer]) -> PodGroup:
    pods = sorted({pod for consumer in consumers for pod in consumer.pods})
    owners = {each.owner for each in consumers}
    workloads = sorted({owner.subject for owner in owners if owner.workload})
    bare = sorted(pod for owner in owners if not owner.workload for pod in owner.subjects)
    return PodGroup(label, change_policy, tuple(pods), tuple(workloads), tuple(bare))


def _order(group: PodGroup) -> tuple[object, ...]:
    return not group.label, group.label, group.change_policy, group.workloads, group.pods


def _together_now(conflict: ConsumerConflict) -> bool:
    nodes = [
        {node for consumer in cohort for node in consumer.nodes if node}
        for cohort in conflict.cohorts
    ]
    return any(not nodes[i].isdisjoint(nodes[j]) for i, j in conflict.pairs)


def _is_during_update(conflict: ConsumerConflict) -> bool:
    """Whether old pods take part only because their successors will meet them."""
    return any(
        consumer.meets_successor and (consumer.retiring or (i == j and not consumer.several))
        for i, j in conflict.pairs
        if conflict.type != "within-pod"
        for consumer in (*conflict.cohorts[i], *conflict.cohorts[j])
    )


def _effect(conflict: ConsumerConflict, consumers: list[VolumeConsumer], apart: bool) -> str:
    when = "" if conflict.now else "Once SELinuxMount is on, as it is by default from 1.37, "
    if conflict.type == "relabel":
        cause = "Their levels differ"
        if any(not m.level and not m.privileged for consumer in consumers for m in consumer.mounts):
            cause = "A pod with no level gets a random one"
        return (
            f"{cause}, and each pod relabels the files to its own level when it starts. "
            "The others, on any node, then get Permission denied."
        )
    if conflict.type == "within-pod":
        effect = "the pod stays in ContainerCreating"
        if conflict.now:
            effect = "the pod stays in ContainerCreating, or one container gets Permission denied"
        return "Containers of one pod mount the volume with different labels. " + _sentence(
            when + effect
        )
    rule = "A node mounts a volume with one context only"
    rule += "." if apart else ", and they already share a node."
    effect = "the later pod stays in ContainerCreating"
    if apart:
        effect = f"if two of them land on one node, {effect}"
    return f"{_mount_cause(consumers)} {rule} {_sentence(when + effect)}"


def _mount_cause(consumers: list[VolumeConsumer]) -> str:
    levels = sorted({each.mount_label.level for each in consumers})
    if len(levels) > 1 and all(same_level(levels[0], level) for level in levels):
        return "These pods spell one level differently, and the kubelet compares it as text."
    if all(any(each.mount_label) for each in consumers):
        return "These pods ask for different SELinux contexts."
    return "Some of these pods ask for an SELinux context, and some for none."


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _doubts(
    conflict: ConsumerConflict, consumers: list[VolumeConsumer], assumed: bool
) -> list[str]:
    doubts = []
    if not conflict.certain:
        volumes = {each.volume for each in consumers}
        doubts += sorted({volume.doubt for volume in volumes if volume.doubt})
        if conflict.type == "mount" and any(volume.context_mount is None for volume in volumes):
            doubts.append("the driver's CSIDriver object was not seen")
        if conflict.type != "mount" and any(volume.relabelled is None for volume in volumes):
            doubts.append("the API does not show whether this filesystem keeps labels")
        if any(each.not_admitted for each in consumers):
            doubts.append("a pod was judged as written, not as admitted")
        if conflict.only_if_slow:
            doubts.append("the pods meet only if one run lasts until the next")
        doubts = doubts or ["it depends on a subPathExpr's value or on the container runtime"]
    return [*doubts, "SELinux on the nodes is only assumed"] if assumed else doubts
