"""Finds what admission added that breaks a policy, so that an exception can pin it."""

from collections.abc import Callable, Sequence
from functools import partial

from kubectl_secaudit.audit.audited import AuditedPod, Observation
from kubectl_secaudit.audit.introduced_by import ViolationTest, with_changes_undone
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.model.additions import Addition
from kubectl_secaudit.model.field_path import Path, is_container, overlap, remove_at, value_at, walk
from kubectl_secaudit.model.objects import Json, clone

# Whether the pod still has the violation once these additions are taken out.
_FailsWithout = Callable[[Sequence[Addition]], bool]


def additions_behind(
    pod: AuditedPod, fails: ViolationTest, fields: Sequence[Path] = ()
) -> tuple[Addition, ...]:
    """Return the additions that cause a violation which the pod's template does not have.

    There are none if a removed or replaced value has a part in it. `fields` are the paths that
    decide the violation, if the policy says which they are. The one that fails comes first.
    """
    if pod.observation is None:
        return ()
    changes = _changes_to(pod.pod, pod.observation)
    additions = [each for change in changes for each in change.additions]
    others = [change for change in changes if change.op in ("removed", "changed")]
    fails_without = partial(_fails_without, pod.pod, fails)
    if fields:
        if any(overlap(change.path, path) for change in others for path in fields):
            return ()
        causes = [each for each in additions if overlap(each.path, fields[0])]
        is_injected = all(is_container(each.path) for each in causes)
        return tuple(causes) if is_injected or not fails_without(causes) else ()
    if not additions:
        return ()
    if others and not fails(with_changes_undone(pod.pod, pod.observation.defaulted_pod(), others)):
        return ()
    return tuple(_causes(additions, fails_without))


def _changes_to(pod: Json, observation: Observation) -> list[RatedChange]:
    """Leave out what Kubernetes itself did, and what only the workload's other pods got."""
    name = pod["metadata"].get("name")
    return [
        change
        for change in observation.explanation.changes
        if change.severity != "info" and (not change.pods or name in change.pods)
    ]


def _causes(additions: list[Addition], fails_without: _FailsWithout) -> list[Addition]:
    """Find the additions by running the policy again. Containers are the usual cause."""
    containers = [each for each in additions if is_container(each.path)]
    rest = [each for each in additions if not is_container(each.path)]
    causes = []
    if not containers or fails_without(containers):
        if fails_without(additions):
            return []
        causes = _sufficient(rest, lambda some: fails_without([*containers, *some]))
        if not containers or not fails_without(causes):
            return causes
    return causes + _sufficient(containers, lambda some: fails_without([*causes, *some]))


def _sufficient(additions: list[Addition], fails_without: _FailsWithout) -> list[Addition]:
    """Of additions that fail together, return those that fail alone, or else all of them."""

    def search(kept: list[Addition]) -> list[Addition]:
        if len(kept) == 1:
            return kept
        found = []
        for half in (kept[: len(kept) // 2], kept[len(kept) // 2 :]):
            paths = {each.path for each in half}
            if fails_without([each for each in additions if each.path not in paths]):
                found += search(half)
        return found or kept

    causes = search(additions)
    # The others may still fail together.
    return additions if len(causes) < len(additions) and fails_without(causes) else causes


def _fails_without(pod: Json, fails: ViolationTest, additions: Sequence[Addition]) -> bool:
    pod = clone(pod)
    places = []
    for path in dict.fromkeys(each.path for each in additions):
        found = list(walk(pod, path))
        if len(found) == len(path):
            key = found[-1][0]
            places.append((key if isinstance(key, int) else 0, path))
    # Last items first, so that removing one does not renumber those still to be removed.
    for _, path in sorted(places, reverse=True):
        remove_at(pod, path)
        if value_at(pod, path[:-1]) in ([], {}):
            remove_at(pod, path[:-1])
    return fails(pod)
