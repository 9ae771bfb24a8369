"""Finds who turned a passing template into a failing pod."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from kubectl_secaudit.audit.cases import CasePod, with_steady_names
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import Source

# Whether a pod has the violation in question. True as well where the policy cannot say.
Fails = Callable[[Json], bool]


def introduced_by(judged: CasePod, fails: Fails, fields: Sequence[str] = ()) -> Source | None:
    """The source of a pod's violation, or None if its template is at fault or may be.

    `fields` are the paths that decide the violation, where the policy says which.
    """
    examined = judged.examined
    if examined is None:
        return None
    written = with_steady_names(examined.written())
    if fails(written):
        return None
    authors = {source for path in fields for source in examined.sources_of(path)}
    # A default only follows from a change, as a host port does from hostNetwork.
    authors = {each for each in authors if (each.type, each.name) != ("builtin", "defaults")}
    if len(authors) == 1:
        return authors.pop()

    # The fields do not tell, so undo each source's changes and ask the policy again.
    changes = [change for change in examined.diff.changes if _can_be_undone(change, written)]
    sources = list(dict.fromkeys(change.source for change in changes))
    curing = [each for each in sources if not fails(_undone(judged.pod, written, changes, [each]))]
    if len(curing) == 1:
        editors = _curing_editors(judged.pod, examined.inner_changes, fails)
        return _one_of(editors or curing)
    if not curing and fails(_undone(judged.pod, written, changes, sources)):
        # Not admission's doing: a running pod may come from an older template.
        return None
    return _one_of(curing or sources)


def _can_be_undone(change: Change, written: Json) -> bool:
    """What the controller and the defaults did is in the written pod already."""
    return (
        change.op != "moved"
        and field_path.value_at(written, field_path.parse(change.path)) != change.after
    )


def _curing_editors(admitted: Json, edits: Sequence[Change], fails: Fails) -> list[Source]:
    """Those without whose later edits an injected container would have passed."""
    curing = []
    for source in dict.fromkeys(edit.source for edit in edits):
        pod = clone(admitted)
        for edit in reversed(edits):
            if edit.source == source and edit.op == "added":
                field_path.remove_at(pod, field_path.parse(edit.path))
            elif edit.source == source and edit.op != "moved":
                _put(pod, field_path.parse(edit.path), edit.before)
        if not fails(pod):
            curing.append(source)
    return curing


def _one_of(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    names = {name for source in sources for name in (source.name, *source.candidates) if name}
    reason = "The violation does not hang on the changes of one source alone."
    return Source("unknown", candidates=tuple(sorted(names)), reasons=(reason,))


def _undone(admitted: Json, written: Json, changes: list[Change], sources: list[Source]) -> Json:
    """The pod without these sources' changes, and with everyone else's."""
    pod = clone(admitted)
    kept = {field_path.parse(change.path) for change in changes if change.source not in sources}
    # Last first, so that taking out a list's item does not renumber those still to go.
    for path in [
        field_path.parse(each.path) for each in reversed(changes) if each.source in sources
    ]:
        if field_path.value_at(written, path) is field_path.ABSENT:
            _remove(pod, path, kept)
        else:
            _restore(pod, written, path)
    return pod


def _remove(pod: Json, path: field_path.Path, kept: Collection[field_path.Path]) -> None:
    """Whoever began a list, as the token volume does, does not own the items that others added."""
    value = field_path.value_at(pod, path)
    items = field_path.children(value, path) if isinstance(value, list) else []
    if others := [item for step, item in items if (*path, step) in kept]:
        value[:] = others
    else:
        field_path.remove_at(pod, path)


def _restore(pod: Json, written: Json, path: field_path.Path) -> None:
    """Copy the written value back, or the highest of its parents that the pod lacks."""
    highest = path[: len(list(field_path.walk(pod, path))) + 1]
    _put(pod, highest, field_path.value_at(written, highest))


def _put(pod: Json, path: field_path.Path, value: Any) -> None:
    parent, trail = field_path.value_at(pod, path[:-1]), list(field_path.walk(pod, path))
    if len(trail) == len(path):
        parent[trail[-1][0]] = clone(value)
    elif isinstance(parent, list):
        parent.append(clone(value))
    elif isinstance(parent, dict):
        parent[path[-1]] = clone(value)
