"""Finds the changes that get a pod denied, by undoing them and asking again."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from kubectl_secaudit.diff.compare import Change
from kubectl_secaudit.model.field_path import ABSENT, remove_at, value_at, walk
from kubectl_secaudit.model.objects import Json, clone

C = TypeVar("C", bound=Change)

# Each rule that a pod breaks, with how far it breaks it. None where that cannot be found out.
Complaints = dict[str, str] | None
Judge = Callable[[Json], Complaints]

# Each change costs a question, and that may be a call to a webhook.
_MOST_CHANGES = 40


def undone(pod: Json, changes: Iterable[Change]) -> Json:
    """A copy of the pod without these changes. A list keeps its new order."""
    pod = clone(pod)
    # Additions go first and from the end, so that the positions of other items hold.
    for change in sorted(changes, key=lambda each: _position(pod, each), reverse=True):
        path, parent = change.path, value_at(pod, change.path[:-1])
        if change.op == "added":
            remove_at(pod, path)
            _prune(pod, change)
        elif change.op == "changed" and value_at(pod, path) is not ABSENT:
            *_, (key, _) = walk(pod, path)
            parent[key] = clone(change.before)
        elif change.op == "removed" and isinstance(parent, list):
            parent.append(clone(change.before))
        elif change.op == "removed":
            if parent is ABSENT and isinstance(holder := value_at(pod, path[:-2]), dict):
                parent = holder[path[-2]] = {}
            if isinstance(parent, dict):
                parent[path[-1]] = clone(change.before)
    return pod


def _position(pod: Json, change: Change) -> tuple[bool, list[int]]:
    indexes = [key for key, _ in walk(pod, change.path) if isinstance(key, int)]
    return change.op == "added", indexes


def _prune(pod: Json, change: Change) -> None:
    """The server leaves out a map that is empty, and a policy can tell."""
    parent = change.path[:-1]
    maps = ("annotations", "labels", "limits", "nodeSelector", "overhead", "requests")
    if parent and parent[-1] in maps and value_at(pod, parent) == {}:
        remove_at(pod, parent)


def causes_among(changes: Sequence[C], pod: Json, judge: Judge) -> list[C]:
    """The changes that have a part in a complaint that the pod would not get without them all."""
    if not changes or len(changes) > _MOST_CHANGES:
        return []
    made, without = judge(pod), judge(undone(pod, changes))
    if made is None or without is None or not (rules := made.keys() - without.keys()):
        return []

    def is_needed(change: C) -> bool:
        left = judge(undone(pod, [change]))
        return left is not None and any(left.get(rule) != made[rule] for rule in rules)

    def is_enough(change: C) -> bool:
        left = judge(undone(pod, [other for other in changes if other is not change]))
        return left is not None and not rules.isdisjoint(left)

    # No change is needed where each of two would get the pod denied by itself.
    found = list(filter(is_needed, changes)) or list(filter(is_enough, changes))
    if not found:
        return []
    # One complaint can hide the next, as a limit over the maximum hides a request over it.
    others = [change for change in changes if change not in found]
    return [*found, *causes_among(others, undone(pod, found), judge)]
