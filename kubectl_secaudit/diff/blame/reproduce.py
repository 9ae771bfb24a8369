"""Finds which recorded mutation, if any, reproduces a change that the server made."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.diff.blame.mutations import Mutations
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.model.field_path import ABSENT, Item, Path, children, is_indexed, value_at
from kubectl_secaudit.model.objects import Json

# Whoever creates one of these is its source, even if others then add to it.
_WHOLE_ITEMS = ("containers", "initContainers", "volumes")


def _pods(mutations: Mutations) -> list[Json]:
    return [mutations.submission.expected, *(step.pod for step in mutations.steps)]


def _changers(mutations: Mutations, observe: Callable[[Json], Any]) -> list[Hook]:
    """The mutators after whose steps the observed value was another."""
    values = pairwise(map(observe, _pods(mutations)))
    return [
        step.mutator for step, (was, now) in zip(mutations.steps, values, strict=True) if was != now
    ]


def _scope(change: Change) -> Path:
    """The path, or the whole list where the path alone cannot follow an item through the steps."""
    path = change.path
    if change.op == "moved":
        return path[:-1]
    return next((path[:at] for at, step in enumerate(path) if is_indexed(step)), path)


def _shows(mutations: Mutations, change: Change) -> Callable[[Json], bool]:
    """A test of whether a pod has this very change."""
    scope = _scope(change)
    if scope == change.path:
        return lambda pod: bool(value_at(pod, scope) == change.after)

    def items(pod: Json) -> list[Any]:
        return [] if (value := value_at(pod, scope)) is ABSENT else value

    def essence(found: Change) -> Change:
        # Where an item lands depends on what others add around it.
        if found.op == "moved":
            return replace(found, after=None)
        return (
            replace(found, path=scope)
            if found.op == "added" and is_indexed(found.path[-1])
            else found
        )

    start = items(mutations.submission.expected)
    return lambda pod: essence(change) in map(essence, compare(start, items(pod), scope))


def touching(mutations: Mutations, change: Change) -> list[Hook]:
    """Every mutator that changed something at the change's place."""
    scope = _scope(change)
    return list(dict.fromkeys(_changers(mutations, lambda pod: value_at(pod, scope))))


def _maker(mutations: Mutations, change: Change) -> Hook | None:
    """The mutator whose step made the change that the record ends with."""
    shows = _shows(mutations, change)
    if not mutations.steps or not shows(mutations.final_pod):
        return None
    path = change.path
    if change.op == "added" and len(path) == 3 and path[1] in _WHOLE_ITEMS:
        changers = _changers(mutations, lambda pod: value_at(pod, path) is ABSENT)
    else:
        changers = _changers(mutations, shows)
    if not changers:
        return None
    # Policies run in no fixed order, so of two that write one field either may have won.
    policies = {m.name for m in touching(mutations, change) if m.type == "admission-policy"}
    return None if changers[-1].name in policies and len(policies) > 1 else changers[-1]


def _parts(change: Change) -> list[Change]:
    """The entries of a new list or map, which several mutators may have filled between them."""
    path = change.path
    if change.op != "added" or isinstance(path[-1], Item):
        return []
    entries = children(change.after, path)
    return [Change((*path, step), "added", after=child) for step, child in entries]


def by_mutator(mutations: Mutations, change: Change) -> list[tuple[Change, Hook | None]]:
    """The change with the mutator that made it. It is split only if several made its parts."""
    found = [pair for part in _parts(change) for pair in by_mutator(mutations, part)]
    makers = {maker for _, maker in found} or {_maker(mutations, change)}
    return found if len(makers) > 1 else [(change, makers.pop())]


def undone_additions(mutations: Mutations, admitted: Json) -> Iterator[tuple[Change, Hook, Hook]]:
    """What one mutator added and a later one removed: (the removal, its adder, its remover)."""
    pods = _pods(mutations)
    for index, step in enumerate(mutations.steps[1:], start=1):
        for removal in compare(pods[index], step.pod):
            path = removal.path
            if removal.op != "removed" or any(map(is_indexed, path)):
                continue
            at_neither_end = all(value_at(pod, path) is ABSENT for pod in (pods[0], admitted))
            # The server's own pod must agree with the record around that place.
            if at_neither_end and value_at(mutations.final_pod, path[:-1]) == value_at(
                admitted, path[:-1]
            ):
                first = next(s for s in mutations.steps if value_at(s.pod, path) is not ABSENT)
                yield removal, first.mutator, step.mutator


def inner_changes(mutations: Mutations, admitted: Json) -> Iterator[tuple[Change, Hook]]:
    """What later mutators did inside a container or volume that another had added."""
    pods = _pods(mutations)
    for index, step in enumerate(mutations.steps[1:], start=1):
        for change in compare(pods[index], step.pod):
            item = change.path[:3]
            is_inside = len(change.path) > 3 and item[1] in _WHOLE_ITEMS
            if not is_inside or value_at(pods[0], item) is not ABSENT:
                continue
            is_confirmed = value_at(mutations.final_pod, item) == value_at(admitted, item)
            if is_confirmed and value_at(step.pod, change.path) == value_at(admitted, change.path):
                yield change, step.mutator
