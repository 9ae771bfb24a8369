"""Finds the conflicts on one volume, by grouping equal consumers and comparing the groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

from kubectl_secaudit.model.conflicts import ConflictType
from kubectl_secaudit.selinux import rules
from kubectl_secaudit.selinux.consumers import VolumeConsumer
from kubectl_secaudit.selinux.placement import pinned_nodes
from kubectl_secaudit.selinux.pods import known_part
from kubectl_secaudit.selinux.rules import ClusterTraits, all_of, any_of

# Consumers that a rule treats the same, so that only one of them needs comparing.
Cohort = list[VolumeConsumer]
Pair = tuple[int, int]
_Comparison = Callable[[VolumeConsumer, VolumeConsumer], bool | None]


@dataclass(frozen=True, slots=True)
class ConsumerConflict:
    """Consumers of one volume whose SELinux labels are incompatible."""

    type: ConflictType
    cohorts: Sequence[Cohort]
    # The indexes of the cohorts that conflict with each other.
    pairs: Sequence[Pair]
    certain: bool
    # False if it takes effect only once SELinuxMount is on.
    now: bool = True
    # The pods are a CronJob's, which meet only when its runs overlap.
    only_if_slow: bool = False

    def consumers(self) -> Iterator[VolumeConsumer]:
        for index in sorted({index for pair in self.pairs for index in pair}):
            yield from self.cohorts[index]


def find_conflicts(
    consumers: Sequence[VolumeConsumer], traits: ClusterTraits
) -> list[ConsumerConflict]:
    """Find the conflicts among the consumers of one volume. There is at most one of each type."""
    if len(consumers) == 1 and _is_alone(consumers[0]):
        return []
    cohorts = _cohorts(consumers, lambda consumer: (consumer.mounts, consumer.recursive))
    found = (_mount(consumers, traits), _relabel(cohorts, traits), _within_pod(cohorts, traits))
    return [conflict for conflict in found if conflict]


def _is_alone(consumer: VolumeConsumer) -> bool:
    """Whether it is one pod with one mount. Most are, and need no comparison."""
    is_one_pod = consumer.several is False and consumer.meets_successor is False
    return is_one_pod and len(consumer.mounts) == 1


def _cohorts(
    consumers: Sequence[VolumeConsumer], key: Callable[[VolumeConsumer], Hashable]
) -> list[Cohort]:
    """Group the consumers that are the same to a rule that looks only at `key`."""
    per_owner = Counter(each.owner for each in consumers)
    cohorts: dict[Hashable, Cohort] = defaultdict(list)
    for consumer in consumers:
        # Between an owner's old and new pods, its update strategy decides.
        owner = consumer.owner if per_owner[consumer.owner] > 1 else None
        volume = consumer.volume
        handling = (volume.context_mount, volume.relabelled, volume.read_only, volume.single_pod)
        cohorts[key(consumer), handling, _seen(consumer), consumer.retiring, owner].append(consumer)
    return list(cohorts.values())


def _mount(consumers: Sequence[VolumeConsumer], traits: ClusterTraits) -> ConsumerConflict | None:
    def key(consumer: VolumeConsumer) -> Hashable:
        return consumer.mount_label, consumer.recursive, consumer.is_mixed, consumer.placements

    if not any(any(each.mount_label) for each in consumers):
        return None
    cohorts = _cohorts(consumers, key)
    nodes = pinned_nodes([cohort[0].placements for cohort in cohorts])
    pairs = _overlapping([[node] for node in nodes])
    meet = partial(rules.meet_on_a_node, traits=traits)
    conflict = _compare("mount", cohorts, pairs, rules.contexts_differ, meet)
    if conflict is None:
        return None
    now = any(rules.context_applies_now(each.volume, traits) for each in conflict.consumers())
    return replace(conflict, now=now)


def _relabel(cohorts: list[Cohort], traits: ClusterTraits) -> ConsumerConflict | None:
    paths = [{known_part(mount.sub_path) for mount in each[0].mounts} for each in cohorts]
    differ = partial(rules.relabels_conflict, traits=traits)
    return _compare("relabel", cohorts, _overlapping(paths), differ, rules.write_together)


def _overlapping(places: Sequence[Iterable[tuple[str, ...]]]) -> list[Pair]:
    """Find the pairs of cohorts in which one has a place at or below a place of the other.

    A place is a directory or a node. This avoids comparing every pair when a thousand pods each
    have their own subPath or node.
    """
    at: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, paths in enumerate(places):
        for path in paths:
            at[path].append(index)
    return sorted(
        {
            (min(i, j), max(i, j))
            for path, indexes in at.items()
            for depth in range(len(path) + 1)
            for i, j in product(indexes, at.get(path[:depth], ()))
        }
    )


def _compare(
    kind: ConflictType,
    cohorts: list[Cohort],
    pairs: list[Pair],
    differ: _Comparison,
    meet: _Comparison,
) -> ConsumerConflict | None:
    meeting, perhaps_meeting = {}, []
    for i, j in pairs:
        one, other = cohorts[i], cohorts[j]
        differs = differ(one[0], other[0])
        met = differs is not False and any_of(meet(a, b) for a, b in _consumer_pairs(one, other))
        if met:
            meeting[i, j] = all_of(differs, _seen(one[0]), _seen(other[0]))
        elif met is None:
            perhaps_meeting.append((i, j))
    # Runs that might overlap are reported only if no pods surely meet.
    if meeting:
        return ConsumerConflict(kind, cohorts, list(meeting), certain=any(meeting.values()))
    if perhaps_meeting:
        return ConsumerConflict(kind, cohorts, perhaps_meeting, certain=False, only_if_slow=True)
    return None


def _consumer_pairs(one: Cohort, other: Cohort) -> Iterator[tuple[VolumeConsumer, VolumeConsumer]]:
    if one is other:
        yield from ((each, each) for each in one)
        yield from combinations(one, 2)
    else:
        yield from product(one, other)


def _seen(consumer: VolumeConsumer) -> bool | None:
    """True if both the admitted pod and the volume were seen, and otherwise None."""
    return None if consumer.not_admitted or consumer.volume.doubt else True


def _within_pod(cohorts: list[Cohort], traits: ClusterTraits) -> ConsumerConflict | None:
    # For each cohort with a conflict: whether it is certain, and whether it takes effect now.
    found = {}
    for index, (consumer, *_) in enumerate(cohorts):
        locked_out = False if consumer.retiring else rules.containers_locked_out(consumer, traits)
        if consumer.is_mixed and not (consumer.retiring or locked_out):
            found[index] = (_seen(consumer), rules.context_applies_now(consumer.volume, traits))
        elif locked_out is not False:
            found[index] = (all_of(locked_out, _seen(consumer)), True)
    if not found:
        return None
    certain, now = max((bool(answer), now) for answer, now in found.values())
    return ConsumerConflict("within-pod", cohorts, [(i, i) for i in found], certain, now)
