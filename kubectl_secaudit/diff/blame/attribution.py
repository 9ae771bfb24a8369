"""Reads a trail: which step, if any, reproduces a change that the server made."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from kubectl_secaudit.admission.chain import Mutator
from kubectl_secaudit.diff.blame.trail import Trail
from kubectl_secaudit.diff.compare import Difference, compare
from kubectl_secaudit.model.field_path import ABSENT, Item, Path, children, is_indexed, value_at
from kubectl_secaudit.model.objects import Json

# Whoever creates one of these is its source, even if others then add to it.
_WHOLE_ITEMS = ("containers", "initContainers", "volumes")


def _pods(trail: Trail) -> list[Json]:
    return [trail.submission.expected, *(step.pod for step in trail.steps)]


def _turning(trail: Trail, observe: Callable[[Json], Any]) -> list[Mutator]:
    """The mutators after whose steps the observed value was another."""
    values = pairwise(map(observe, _pods(trail)))
    return [
        step.mutator for step, (was, now) in zip(trail.steps, values, strict=True) if was != now
    ]


def _scope(difference: Difference) -> Path:
    """The path, or the whole list where the path alone cannot follow an item through the steps."""
    path = difference.path
    if difference.op == "moved":
        return path[:-1]
    return next((path[:at] for at, step in enumerate(path) if is_indexed(step)), path)


def _shows(trail: Trail, difference: Difference) -> Callable[[Json], bool]:
    """A test of whether a pod has this very difference."""
    scope = _scope(difference)
    if scope == difference.path:
        return lambda pod: bool(value_at(pod, scope) == difference.after)

    def items(pod: Json) -> list[Any]:
        return [] if (value := value_at(pod, scope)) is ABSENT else value

    def essence(found: Difference) -> Difference:
        # Where an item lands depends on what others add around it.
        if found.op == "moved":
            return replace(found, after=None)
        return (
            replace(found, path=scope)
            if found.op == "added" and is_indexed(found.path[-1])
            else found
        )

    start = items(trail.submission.expected)
    return lambda pod: essence(difference) in map(essence, compare(start, items(pod), scope))


def touching(trail: Trail, difference: Difference) -> list[Mutator]:
    """Every mutator that changed something at the difference's place."""
    scope = _scope(difference)
    return list(dict.fromkeys(_turning(trail, lambda pod: value_at(pod, scope))))


def _author(trail: Trail, difference: Difference) -> Mutator | None:
    """The mutator whose step made the difference that the trail ends with."""
    shows = _shows(trail, difference)
    if not trail.steps or not shows(trail.last_pod):
        return None
    path = difference.path
    if difference.op == "added" and len(path) == 3 and path[1] in _WHOLE_ITEMS:
        turning = _turning(trail, lambda pod: value_at(pod, path) is ABSENT)
    else:
        turning = _turning(trail, shows)
    if not turning:
        return None
    # Policies run in no fixed order, so of two that write one field either may have won.
    policies = {m.name for m in touching(trail, difference) if m.type == "admission-policy"}
    return None if turning[-1].name in policies and len(policies) > 1 else turning[-1]


def _parts(difference: Difference) -> list[Difference]:
    """The entries of a new list or map, which several mutators may have filled between them."""
    path = difference.path
    if difference.op != "added" or isinstance(path[-1], Item):
        return []
    entries = children(difference.after, path)
    return [Difference((*path, step), "added", after=child) for step, child in entries]


def by_author(trail: Trail, difference: Difference) -> list[tuple[Difference, Mutator | None]]:
    """The difference with its author, split up only where its parts have different ones."""
    found = [pair for part in _parts(difference) for pair in by_author(trail, part)]
    authors = {author for _, author in found} or {_author(trail, difference)}
    return found if len(authors) > 1 else [(difference, authors.pop())]


def undone_additions(trail: Trail, admitted: Json) -> Iterator[tuple[Difference, Mutator, Mutator]]:
    """What one mutator added and a later one removed: (the removal, its adder, its remover)."""
    pods = _pods(trail)
    for index, step in enumerate(trail.steps[1:], start=1):
        for removal in compare(pods[index], step.pod):
            path = removal.path
            if removal.op != "removed" or any(map(is_indexed, path)):
                continue
            at_neither_end = all(value_at(pod, path) is ABSENT for pod in (pods[0], admitted))
            # The server's own pod must bear out the trail around that place.
            if at_neither_end and value_at(trail.last_pod, path[:-1]) == value_at(
                admitted, path[:-1]
            ):
                first = next(s for s in trail.steps if value_at(s.pod, path) is not ABSENT)
                yield removal, first.mutator, step.mutator


def inner_edits(trail: Trail, admitted: Json) -> Iterator[tuple[Difference, Mutator]]:
    """What later mutators did inside a container or volume that another had added."""
    pods = _pods(trail)
    for index, step in enumerate(trail.steps[1:], start=1):
        for edit in compare(pods[index], step.pod):
            item = edit.path[:3]
            is_inside = len(edit.path) > 3 and item[1] in _WHOLE_ITEMS
            if not is_inside or value_at(pods[0], item) is not ABSENT:
                continue
            borne_out = value_at(trail.last_pod, item) == value_at(admitted, item)
            if borne_out and value_at(step.pod, edit.path) == value_at(admitted, edit.path):
                yield edit, step.mutator
