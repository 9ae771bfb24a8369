"""Finds the top-most holder of each pod template, so that no pod is checked twice."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kubectl_secaudit.model.objects import Json, controller_of, dig
from kubectl_secaudit.workloads.kinds import builtin_kind, group_of

# Namespace, group, kind and name. Files have no uids to go by.
Key = tuple[str, str, str, str]

# The kinds of which an owner keeps one for each past revision.
_REVISION_KINDS = ("ReplicaSet", "ReplicationController")


def key_of(obj: Json) -> Key:
    metadata = obj["metadata"]
    return metadata.get("namespace", ""), group_of(obj), obj["kind"], metadata.get("name", "")


def owner_key(obj: Json) -> Key | None:
    """The key of the object's controller."""
    owner = controller_of(obj)
    if owner is None:
        return None
    return obj["metadata"].get("namespace", ""), group_of(owner), owner["kind"], owner["name"]


@dataclass(frozen=True, slots=True)
class Member:
    """What decides whether a workload is listed in its own right."""

    key: Key
    owner: Key | None
    # A revision that is scaled to zero.
    is_idle: bool
    created: str

    @classmethod
    def of(cls, obj: Json) -> "Member":
        is_idle = builtin_kind(obj) in _REVISION_KINDS and dig(obj, "spec", "replicas") == 0
        return cls(
            key_of(obj), owner_key(obj), is_idle, obj["metadata"].get("creationTimestamp", "")
        )


def covered(members: Collection[Member]) -> set[Key]:
    """The members that another stands for: those with an owner here, and past revisions."""
    owners = {member.key: member.owner for member in members}
    owned = {key for key in owners if _has_owner_in(owners, key)}
    return owned | _past_revisions(member for member in members if member.key not in owned)


def _has_owner_in(owners: dict[Key, Key | None], key: Key) -> bool:
    """Objects that own each other in a circle have nothing above them, and must not vanish."""
    seen = {key}
    above = owners[key]
    while above is not None and above in owners:
        if above in seen:
            return above != key
        seen.add(above)
        above = owners[above]
    return len(seen) > 1


def _past_revisions(members: Iterable[Member]) -> set[Key]:
    by_owner: dict[Key, list[Member]] = {}
    for member in members:
        if member.owner:
            by_owner.setdefault(member.owner, []).append(member)
    past: set[Key] = set()
    for siblings in by_owner.values():
        idle = sorted((m for m in siblings if m.is_idle), key=lambda m: (m.created, m.key))
        # An owner that is scaled to zero keeps its newest revision in the report.
        past.update(member.key for member in (idle[:-1] if len(idle) == len(siblings) else idle))
    return past
