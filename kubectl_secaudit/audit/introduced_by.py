"""Finds who turned a passing template into a failing pod."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from kubectl_secaudit.audit.audited import JudgedPod
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import Source

# Whether a pod has the violation in question. True as well where the policy cannot say.
Fails = Callable[[Json], bool]


def introduced_by(judged: JudgedPod, fails: Fails, fields: Sequence[Path] = ()) -> Source | None:
    """The source of a pod's violation, or None if its template is at fault or may be.

    `fields` are the paths that decide the violation, where the policy says which.
    """
    observation = judged.observation
    if observation is None:
        return None
    unmutated = observation.unmutated_pod()
    if fails(unmutated):
        return None
    inner = observation.explanation.inner_changes
    at_fields = {
        change.source
        for change in (*observation.all_changes(), *inner)
        if any(field_path.overlap(change.path, path) for path in fields)
        # A default only follows from a change, as a host port does from hostNetwork.
        and (change.source.type, change.source.name) != ("builtin", "defaults")
    }
    if len(at_fields) == 1:
        return at_fields.pop()
    # The fields do not tell, so undo each source's changes and ask the policy again.
    changes = [change for change in observation.all_changes() if _can_be_undone(change, unmutated)]
    sources = list(dict.fromkeys(change.source for change in changes))
    needed = [
        each for each in sources if not fails(_undone(judged.pod, unmutated, changes, [each]))
    ]
    if len(needed) == 1:
        return _one_of(_needed_inner_sources(judged.pod, inner, fails) or needed)
    if not needed and fails(_undone(judged.pod, unmutated, changes, sources)):
        # Admission did not cause it: a running pod may come from an older template.
        return None
    return _one_of(needed or sources)


def _can_be_undone(change: RatedChange, unmutated: Json) -> bool:
    """What the controller and the defaults did is in the unmutated pod already."""
    if change.op in ("moved", "removed"):
        return change.op == "removed"
    return bool(field_path.value_at(unmutated, change.path) != change.after)


def _needed_inner_sources(
    admitted: Json, inner: Sequence[RatedChange], fails: Fails
) -> list[Source]:
    """The sources without whose later changes an injected container would have passed."""
    needed = []
    for source in dict.fromkeys(change.source for change in inner):
        pod = clone(admitted)
        for change in reversed(inner):
            if change.source == source and change.op == "added":
                field_path.remove_at(pod, change.path)
            elif change.source == source and change.op != "moved":
                _put(pod, change.path, change.before)
        if not fails(pod):
            needed.append(source)
    return needed


def _one_of(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    names = {name for source in sources for name in (source.name, *source.candidates) if name}
    reason = "No single webhook or policy accounts for this violation."
    return Source("unknown", candidates=tuple(sorted(names)), reasons=(reason,))


def _undone(
    admitted: Json, unmutated: Json, changes: list[RatedChange], sources: list[Source]
) -> Json:
    """The pod without these sources' changes, and with everyone else's."""
    pod = clone(admitted)
    kept = {change.path for change in changes if change.source not in sources}
    # Last first, so that taking out a list's item does not renumber those still to go.
    for path in [each.path for each in reversed(changes) if each.source in sources]:
        if field_path.value_at(unmutated, path) is field_path.ABSENT:
            _remove(pod, path, kept)
        else:
            _restore(pod, unmutated, path)
    return pod


def _remove(pod: Json, path: Path, kept: Collection[Path]) -> None:
    """Whoever began a list, as the token volume does, does not own the items that others added."""
    value = field_path.value_at(pod, path)
    items = field_path.children(value, path) if isinstance(value, list) else []
    if others := [item for step, item in items if (*path, step) in kept]:
        value[:] = others
    else:
        field_path.remove_at(pod, path)


def _restore(pod: Json, unmutated: Json, path: Path) -> None:
    """Copy the unmutated value back, or the highest of its parents that the pod lacks."""
    highest = path[: len(list(field_path.walk(pod, path))) + 1]
    _put(pod, highest, field_path.value_at(unmutated, highest))


def _put(pod: Json, path: Path, value: Any) -> None:
    parent, found = field_path.value_at(pod, path[:-1]), list(field_path.walk(pod, path))
    if len(found) == len(path):
        parent[found[-1][0]] = clone(value)
    elif isinstance(parent, list):
        parent.append(clone(value))
    elif isinstance(parent, dict):
        parent[path[-1]] = clone(value)
