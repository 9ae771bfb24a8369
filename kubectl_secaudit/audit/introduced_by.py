"""Finds the source of a violation that the admitted pod has and its template does not."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from kubectl_secaudit.audit.audited import AuditedPod
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import Source

# Whether a pod has the violation. It is also true if the policy cannot be evaluated.
ViolationTest = Callable[[Json], bool]


def introduced_by(
    pod: AuditedPod, fails: ViolationTest, fields: Sequence[Path] = ()
) -> Source | None:
    """Return the source of a pod's violation, or None if its template may be the cause.

    `fields` are the paths that decide the violation, if the policy says which they are.
    """
    observation = pod.observation
    if observation is None:
        return None
    admitted, defaulted = pod.pod, observation.defaulted_pod()
    if fails(defaulted):
        return None
    inner = observation.explanation.inner_changes
    at_fields = {
        change.source
        for change in (*observation.all_changes(), *inner)
        if any(field_path.overlap(change.path, path) for path in fields)
        # A default is only the effect of another change, as a host port is of hostNetwork.
        and (change.source.type, change.source.name) != ("builtin", "defaults")
    }
    if len(at_fields) == 1:
        return at_fields.pop()
    # The fields do not show one source, so undo each source's changes and run the policy again.
    changes = [change for change in observation.all_changes() if _can_be_undone(change, defaulted)]
    sources = list(dict.fromkeys(change.source for change in changes))
    needed = [
        each
        for each in sources
        if not fails(_without_changes(admitted, defaulted, changes, [each]))
    ]
    if len(needed) == 1:
        return _source_or_candidates(_needed_inner_sources(admitted, inner, fails) or needed)
    if not needed and fails(_without_changes(admitted, defaulted, changes, sources)):
        # Admission did not cause it: a running pod may come from an older template.
        return None
    return _source_or_candidates(needed or sources)


def with_changes_undone(admitted: Json, defaulted: Json, changes: Sequence[RatedChange]) -> Json:
    """Return the pod with these changes undone, whoever made them."""
    sources = [change.source for change in changes]
    return _without_changes(admitted, defaulted, list(changes), sources)


def _can_be_undone(change: RatedChange, defaulted: Json) -> bool:
    """Leave out what the controller and the defaults did: the defaulted pod has that too."""
    if change.op == "moved":
        return False
    if change.op == "removed":
        return True
    return bool(field_path.value_at(defaulted, change.path) != change.after)


def _needed_inner_sources(
    admitted: Json, inner: Sequence[RatedChange], fails: ViolationTest
) -> list[Source]:
    """Find the later mutators without whose changes an injected container would pass."""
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


def _source_or_candidates(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    names = {name for source in sources for name in source.candidates}
    for source in sources:
        parents = {each.parent for each in sources if each.name == source.name}
        if name := source.qualified_name if len(parents) > 1 else source.name:
            names.add(name)
    reason = "No single webhook or policy accounts for this violation."
    return Source("unknown", candidates=tuple(sorted(names)), reasons=(reason,))


def _without_changes(
    admitted: Json, defaulted: Json, changes: list[RatedChange], sources: list[Source]
) -> Json:
    """Return the pod with these sources' changes undone, and all other changes kept."""
    pod = clone(admitted)
    kept = {change.path for change in changes if change.source not in sources}
    # In reverse, so that removing a list item does not renumber the ones still to be removed.
    for path in [each.path for each in reversed(changes) if each.source in sources]:
        if field_path.value_at(defaulted, path) is field_path.ABSENT:
            _remove(pod, path, kept)
        else:
            _restore(pod, defaulted, path)
    return pod


def _remove(pod: Json, path: Path, kept: Collection[Path]) -> None:
    """Remove an added value. In an added list, keep the items that other sources added."""
    value = field_path.value_at(pod, path)
    items = field_path.children(value, path) if isinstance(value, list) else []
    if others := [item for step, item in items if (*path, step) in kept]:
        value[:] = others
    else:
        field_path.remove_at(pod, path)


def _restore(pod: Json, defaulted: Json, path: Path) -> None:
    """Copy the defaulted pod's value back, or its highest parent that the pod lacks."""
    highest = path[: len(list(field_path.walk(pod, path))) + 1]
    _put(pod, highest, field_path.value_at(defaulted, highest))


def _put(pod: Json, path: Path, value: Any) -> None:
    parent, found = field_path.value_at(pod, path[:-1]), list(field_path.walk(pod, path))
    if len(found) == len(path):
        parent[found[-1][0]] = clone(value)
    elif isinstance(parent, list):
        parent.append(clone(value))
    elif isinstance(parent, dict):
        parent[path[-1]] = clone(value)
