"""Finds the conflicts on one volume: group its users first, then compare the groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, combinations_with_replacement, product

from kubectl_secaudit.model.conflicts import ConflictType
from kubectl_secaudit.selinux import rules
from kubectl_secaudit.selinux.rules import Answer, all_of, any_of
from kubectl_secaudit.selinux.users import Owner, Setting, User

Cohort = list[User]
Rule = Callable[[User, User], Answer]


@dataclass(frozen=True, slots=True)
class Clash:
    """A conflict before it is put into words."""

    type: ConflictType
    cohorts: Sequence[Cohort]
    # Indexes of cohorts.
    pairs: Sequence[tuple[int, int]]
    certain: bool
    now: bool = True
    # The pods are a CronJob's, which meet only when its runs overlap.
    only_if_slow: bool = False

    def users(self) -> Iterator[User]:
        for index in sorted({index for pair in self.pairs for index in pair}):
            yield from self.cohorts[index]


def find_clashes(users: Sequence[User], setting: Setting) -> list[Clash]:
    """At most one of each type, for the users of one volume."""
    cohorts = _cohorts(users)
    found = (_mount(cohorts, setting), _relabel(cohorts, setting), _within_pod(cohorts, setting))
    return [clash for clash in found if clash]


def _cohorts(users: Sequence[User]) -> list[Cohort]:
    """Users that no rule can tell apart."""
    ways: dict[Owner, int] = defaultdict(int)
    for user in users:
        ways[user.owner] += 1
    cohorts: dict[Hashable, Cohort] = defaultdict(list)
    for user in users:
        # Between an owner's old and new pods, its update strategy decides.
        owner = user.owner if ways[user.owner] > 1 else None
        key = (user.volume, user.usage, user.placements, user.unadmitted, user.retiring, owner)
        cohorts[key].append(user)
    return list(cohorts.values())


def _mount(cohorts: list[Cohort], setting: Setting) -> Clash | None:
    meet = partial(rules.meet_on_a_node, setting=setting)
    clash = _compare("mount", cohorts, rules.contexts_differ, meet)
    if clash is None:
        return None
    now = any(rules.context_applies_now(user.volume, setting) for user in clash.users())
    return replace(clash, now=now)


def _relabel(cohorts: list[Cohort], setting: Setting) -> Clash | None:
    differ = partial(rules.levels_clash, setting=setting)
    return _compare("relabel", cohorts, differ, rules.write_together)


def _compare(kind: ConflictType, cohorts: list[Cohort], differ: Rule, meet: Rule) -> Clash | None:
    meeting, perhaps_meeting = {}, []
    for (i, one), (j, other) in combinations_with_replacement(enumerate(cohorts), 2):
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
