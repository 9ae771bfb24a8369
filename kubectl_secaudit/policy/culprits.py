"""Finds who turned a passing template into a failing pod."""

from collections.abc import Callable, Iterable
from typing import Any

from kubectl_secaudit.model import paths
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.policy.cases import CasePod, with_steady_names

# Whether a pod has the violation in question. True as well where the policy cannot say.
Fails = Callable[[Json], bool]


def introduced_by(judged: CasePod, fails: Fails, path: str | None = None) -> Source | None:
    """The source of a pod's violation, or None if its template is at fault or may be."""
    examined = judged.examined
    if examined is None:
        return None
    written = with_steady_names(examined.written())
    if fails(written):
        return None
    if path is not None and (source := examined.source_of(path)):
        return source

    # A CEL or Pulumi policy names no field, so undo each source's changes and ask it again.
    changes = [change for change in examined.diff.changes if _can_be_undone(change, written)]
    sources = list(dict.fromkeys(change.source for change in changes))
    curing = [
        source
        for source in sources
        if not fails(_undone(judged.pod, written, [c for c in changes if c.source == source]))
    ]
    if len(curing) == 1:
        return curing[0]
    if not curing and fails(_undone(judged.pod, written, changes)):
        # Not admission's doing: a running pod may come from an older template.
        return None
    return _one_of(curing or sources)


def _can_be_undone(change: Change, written: Json) -> bool:
    """What the controller and the defaults did is in the written pod already."""
    return (
        change.op != "moved" and paths.value_at(written, paths.parse(change.path)) != change.after
    )


def _one_of(sources: Iterable[Source]) -> Source:
    names = {name for source in sources for name in (source.name, *source.candidates) if name}
    reason = "The violation does not hang on the changes of one source alone."
    return Source("unknown", candidates=tuple(sorted(names)), reasons=(reason,))


def _undone(admitted: Json, written: Json, changes: list[Change]) -> Json:
    pod = clone(admitted)
    # Last first, so that taking out a list's item does not renumber those still to go.
    for change in reversed(changes):
        path = paths.parse(change.path)
        if paths.value_at(written, path) is paths.ABSENT:
            paths.remove_at(pod, path)
        else:
            _restore(pod, written, path)
    return pod


def _restore(pod: Json, written: Json, path: paths.Path) -> None:
    """Copy the written value back, or the highest of its parents that the pod lacks."""
    trail = list(paths.walk(pod, path))
    depth = min(len(trail), len(path) - 1)
    parent: Any = trail[depth - 1][1] if depth else pod
    value = clone(paths.value_at(written, path[: depth + 1]))
    if len(trail) == len(path):
        parent[trail[-1][0]] = value
    elif isinstance(parent, list):
        parent.append(value)
    elif isinstance(parent, dict):
        parent[path[depth]] = value
