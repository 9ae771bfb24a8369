"""Finds the conflicts on one volume: group its users first, then compare the groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

from kubectl_secaudit.model.conflicts import ConflictType
from kubectl_secaudit.selinux import rules
from kubectl_secaudit.selinux.consumers import Setting, User
from kubectl_secaudit.selinux.placement import pins
from kubectl_secaudit.selinux.rules import Answer, all_of, any_of
from kubectl_secaudit.selinux.subpaths import known_part

Cohort = list[User]
Pair = tuple[int, int]
Rule = Callable[[User, User], Answer]


@dataclass(frozen=True, slots=True)
class Clash:
    """A conflict before it is put into words."""

    type: ConflictType
    cohorts: Sequence[Cohort]
    # Indexes of cohorts.
    pairs: Sequence[Pair]
    certain: bool
    now: bool = True
    # The pods are a CronJob's, which meet only when its runs overlap.
    only_if_slow: bool = False

    def users(self) -> Iterator[User]:
        for index in sorted({index for pair in self.pairs for index in pair}):
            yield from self.cohorts[index]


def find_clashes(users: Sequence[User], setting: Setting) -> list[Clash]:
    """At most one of each type, for the users of one volume."""
    if len(users) == 1 and _is_alone(users[0]):
        return []
    by_usage = _cohorts(users, lambda user: user.usage)
    found = (_mount(users, setting), _relabel(by_usage, setting), _within_pod(by_usage, setting))
    return [clash for clash in found if clash]


def _is_alone(user: User) -> bool:
    """Most volumes have one pod, which mounts them once."""
    return user.several is False and user.meets_successor is False and len(user.usage.mounts) == 1


def _cohorts(users: Sequence[User], traits: Callable[[User], Hashable]) -> list[Cohort]:
    """Users that a rule, which looks at `traits`, cannot tell apart."""
    ways = Counter(user.owner for user in users)
    cohorts: dict[Hashable, Cohort] = defaultdict(list)
    for user in users:
        # Between an owner's old and new pods, its update strategy decides.
        owner = user.owner if ways[user.owner] > 1 else None
        volume = user.volume
        handling = (volume.context_mount, volume.relabelled, volume.read_only, volume.single_pod)
        cohorts[traits(user), handling, _seen(user), user.retiring, owner].append(user)
    return list(cohorts.values())


def _mount(users: Sequence[User], setting: Setting) -> Clash | None:
    def traits(user: User) -> Hashable:
        return user.usage.mount_label, user.usage.recursive, user.usage.is_mixed, user.placements

    if not any(any(user.usage.mount_label) for user in users):
        return None
    cohorts = _cohorts(users, traits)
    pairs = _overlapping([[pin] for pin in pins([cohort[0].placements for cohort in cohorts])])
    meet = partial(rules.meet_on_a_node, setting=setting)
    clash = _compare("mount", cohorts, pairs, rules.contexts_differ, meet)
    if clash is None:
        return None
    now = any(rules.context_applies_now(user.volume, setting) for user in clash.users())
    return replace(clash, now=now)


def _relabel(cohorts: list[Cohort], setting: Setting) -> Clash | None:
    paths = [{known_part(mount.sub_path) for mount in each[0].usage.mounts} for each in cohorts]
    differ = partial(rules.levels_clash, setting=setting)
    return _compare("relabel", cohorts, _overlapping(paths), differ, rules.write_together)


def _overlapping(places: Sequence[Iterable[tuple[str, ...]]]) -> list[Pair]:
    """The cohorts with a place, a directory or a node, at or below one of the other's.

    This spares a thousand pods with a subPath or a node each from being compared in pairs.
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
    kind: ConflictType, cohorts: list[Cohort], pairs: list[Pair], differ: Rule, meet: Rule
) -> Clash | None:
    meeting, perhaps_meeting = {}, []
    for i, j in pairs:
        one, other = cohorts[i], cohorts[j]
        differs = differ(one[0], other[0])
        met = differs is not False and any_of(meet(a, b) for a, b in _couples(one, other))
        if met:
            meeting[i, j] = all_of(differs, _seen(one[0]), _seen(other[0]))
        elif met is None:
            perhaps_meeting.append((i, j))
    # That runs might overlap is not worth a word beside pods that surely do.
    if meeting:
        return Clash(kind, cohorts, list(meeting), certain=any(meeting.values()))
    if perhaps_meeting:
        return Clash(kind, cohorts, perhaps_meeting, certain=False, only_if_slow=True)
    return None


def _couples(one: Cohort, other: Cohort) -> Iterator[tuple[User, User]]:
    if one is other:
        yield from ((user, user) for user in one)
        yield from combinations(one, 2)
    else:
        yield from product(one, other)


def _seen(user: User) -> Answer:
    return None if user.unadmitted or user.volume.doubt else True


def _within_pod(cohorts: list[Cohort], setting: Setting) -> Clash | None:
    verdicts = {}
    for index, (user, *_) in enumerate(cohorts):
        locked_out = False if user.retiring else rules.containers_locked_out(user, setting)
        if user.usage.is_mixed and not (user.retiring or locked_out):
            verdicts[index] = (_seen(user), rules.context_applies_now(user.volume, setting))
        elif locked_out is not False:
            verdicts[index] = (all_of(locked_out, _seen(user)), True)
    if not verdicts:
        return None
    certain, now = max((bool(answer), now) for answer, now in verdicts.values())
    return Clash("within-pod", cohorts, [(index, index) for index in verdicts], certain, now)
