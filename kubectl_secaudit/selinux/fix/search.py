"""Works out, on the model alone, the sets of changes that would leave no conflict."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from kubectl_secaudit.selinux.conflicts import Clash, find_clashes
from kubectl_secaudit.selinux.consumers import Owner, Setting, User
from kubectl_secaudit.selinux.labels import (
    CATEGORY_COUNT,
    NO_LABEL,
    Clearance,
    clearance,
    is_private,
)
from kubectl_secaudit.selinux.usage import Usage

_MOST_LEVELS = 4


@dataclass(frozen=True, slots=True)
class Change:
    """What to set on an owner's pods. None leaves a setting as it is."""

    level: str | None = None
    recursive: bool | None = None

    def __or__(self, later: "Change") -> "Change":
        recursive = self.recursive if later.recursive is None else later.recursive
        return Change(later.level or self.level, recursive)

    def applied_to(self, usage: Usage) -> Usage:
        mounts = usage.mounts
        if self.level:
            mounts = frozenset(
                mount._replace(label=(mount.label or NO_LABEL)._replace(level=self.level))
                for mount in mounts
            )
        return Usage(mounts, usage.recursive if self.recursive is None else self.recursive)


Changes = Mapping[Owner, Change]


@dataclass(frozen=True, slots=True)
class Plan:
    changes: Changes
    # Every volume that a changed owner mounts. None of them has a conflict afterwards.
    volumes: frozenset[str]


class Planner:
    """Holds the users as they will be once every old pod has been replaced."""

    def __init__(self, users: Iterable[User], setting: Setting) -> None:
        self._setting = setting
        self._users: dict[str, dict[Owner, list[User]]] = defaultdict(dict)
        self._volumes: dict[Owner, set[str]] = {}
        self._running: set[Owner] = set()
        self._homes: dict[Clearance | None, set[str]] = defaultdict(set)
        by_owner: dict[Owner, list[User]] = defaultdict(list)
        for user in users:
            by_owner[user.owner].append(user)
            self._running.update([user.owner] if user.pods else ())
            for label in user.usage.labels:
                self._homes[clearance(label.level)].add(user.owner.subject.namespace)
        for owner, own in by_owner.items():
            self.settle(owner, [user for user in own if not user.outdated])

    def settle(self, owner: Owner, users: Sequence[User]) -> None:
        """From now on, these are the owner's users."""
        for volume in self._volumes.get(owner, ()):
            del self._users[volume][owner]
        self._volumes[owner] = {user.volume.id for user in users}
        for user in users:
            self._users[user.volume.id].setdefault(owner, []).append(user)

    def changed(self, owner: Owner, change: Change) -> list[User]:
        return [
            replace(user, usage=change.applied_to(user.usage))
            for volume in sorted(self._volumes[owner])
            for user in self._users[volume][owner]
        ]

    def clashes(self, volumes: Iterable[str], instead: Mapping[Owner, list[User]]) -> list[Clash]:
        """The conflicts on these volumes, with some owners' users swapped for others."""
        swapped: dict[str, list[User]] = defaultdict(list)
        for users in instead.values():
            for user in users:
                swapped[user.volume.id].append(user)
        found = []
        for volume in sorted(volumes):
            kept = (own for owner, own in self._users[volume].items() if owner not in instead)
            users = [*(user for own in kept for user in own), *swapped[volume]]
            found += find_clashes(users, self._setting)
        return found

    def plans(self, volume: str, namespace_level: str | None, *, opt_out: bool) -> list[Plan]:
        """The least disruptive first. They may still join namespaces; see `joins_namespaces`."""
        clashes, levels = self.clashes([volume], {}), self._levels(volume, namespace_level)
        found = [
            plan
            for recursive in ((False, True) if opt_out else (False,))
            for level in levels
            if (plan := self._plan(volume, clashes, level, recursive))
        ]
        distinct = [plan for index, plan in enumerate(found) if plan not in found[:index]]
        return sorted(distinct, key=self._cost)

    def joins_namespaces(self, plan: Plan) -> bool:
        """Whether it would give a namespace the level of another, and so a way into its files."""
        given = {(c.level, o.subject.namespace) for o, c in plan.changes.items() if c.level}
        return any(
            namespace not in (self._homes.get(clearance(level)) or {min(given)[1]})
            for level, namespace in given
        )

    def _cost(self, plan: Plan) -> tuple[int, ...]:
        def total(owners: Iterable[Owner]) -> int:
            return sum(len(owner.subjects) for owner in owners)

        changes = plan.changes
        return (
            total(changes),
            # An author who opted out had a reason.
            total(owner for owner in changes if changes[owner].recursive is False),
            total(owner for owner in changes if not owner.is_planned),
            total(owner for owner in changes if owner in self._running),
            total(owner for owner in changes if not owner.can_be_patched),
            total(owner for owner in changes if changes[owner].recursive),
        )

    def _levels(self, volume: str, namespace_level: str | None) -> list[str]:
        """Levels worth sharing: the commonest here or on the users' other volumes, or a new one."""
        nearby = {other for owner in self._users[volume] for other in self._volumes[owner]}
        here, around = self._popularity([volume]), self._popularity(nearby)
        ranked = sorted(around, key=lambda level: (-here[level], -around[level], level))
        own = [namespace_level] if namespace_level and is_private(namespace_level) else []
        return list(dict.fromkeys([*own, *ranked[:_MOST_LEVELS], self._new_level(volume)]))

    def _popularity(self, volumes: Iterable[str]) -> Counter[str]:
        levels: Counter[str] = Counter()
        for volume in volumes:
            for owner, users in self._users[volume].items():
                for level in {label.level for user in users for label in user.usage.labels}:
                    levels[level] += len(owner.subjects)
        return Counter({level: n for level, n in levels.items() if is_private(level)})

    def _new_level(self, volume: str) -> str:
        """One that no known pod has, and the same on every run."""
        levels = (_level_from(f"{volume}#{attempt}") for attempt in count())
        return next(level for level in levels if level and clearance(level) not in self._homes)

    def _plan(self, volume: str, clashes: list[Clash], level: str, recursive: bool) -> Plan | None:
        """Change whoever still conflicts, until nobody does or nothing more can be changed."""
        changes: dict[Owner, Change] = {}
        volumes = {volume}
        while clashes:
            before = dict(changes)
            for owner, change in _next_changes(clashes, level, recursive):
                changes[owner] = changes.get(owner, Change()) | change
                volumes |= self._volumes[owner]
            if changes == before:
                return None
            instead = {owner: self.changed(owner, change) for owner, change in changes.items()}
            clashes = self.clashes(volumes, instead)
        return Plan(changes, frozenset(volumes))


def _next_changes(
    clashes: list[Clash], level: str, recursive: bool
) -> Iterator[tuple[Owner, Change]]:
    # Only a level ends these, and it may end the mount conflicts on the way.
    need_a_level = [clash for clash in clashes if clash.type != "mount"]
    for clash in need_a_level:
        for user in clash.users():
            if any(mount.level != level for mount in user.usage.mounts):
                yield user.owner, Change(level=level)
    for user in (user for clash in clashes if not need_a_level for user in clash.users()):
        usage = user.usage
        if recursive and any(usage.mount_label):
            yield user.owner, Change(recursive=True)
        if not recursive and usage.label.level != level:
            yield user.owner, Change(level=level)
        if not recursive and usage.recursive:
            yield user.owner, Change(recursive=False)


def _level_from(seed: str) -> str | None:
    number = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:8], "big")
    low, high = sorted((number % CATEGORY_COUNT, number // CATEGORY_COUNT % CATEGORY_COUNT))
    return f"s0:c{low},c{high}" if low != high else None
