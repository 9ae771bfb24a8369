"""A few entries for each source, which accept what it does today in any workload.

None has a `source`, since a caller who cannot replay has no proof of one. The reason names it.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import takewhile

from kubectl_secaudit.diff.images import MOVED_IMAGE, OTHER_IMAGE, SAME_IMAGE, image_repository
from kubectl_secaudit.exception_files.containers import container_entries, container_of, is_rare
from kubectl_secaudit.exception_files.entry_text import message_glob, one_or_list, stock_reason
from kubectl_secaudit.exception_files.facts import change_of, needs_own_entry
from kubectl_secaudit.exception_files.match import Part
from kubectl_secaudit.exception_files.narrow import workload_globs
from kubectl_secaudit.exception_files.path_globs import is_probe, path_glob
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.exceptions import Entry, Facts
from kubectl_secaudit.model.field_path import Path, is_container, render
from kubectl_secaudit.model.objects import PROBES
from kubectl_secaudit.model.results import Subject

_RESIZED = (ChangeCheck.RESOURCES_LOWERED, ChangeCheck.RESOURCES_RAISED)
_REROUTED = (ChangeCheck.FIELD_ADDED, ChangeCheck.VALUE_REPLACED)
_ADDED = (ChangeCheck.CONTAINER_INJECTED, ChangeCheck.FIELD_ADDED)
_REPLACED = (ChangeCheck.VALUE_REPLACED, ChangeCheck.VARIABLES_REORDERED, *_RESIZED)
# The fields of a container and of a pod that meshes, agents and autoscalers rewrite as their job.
_REWRITTEN_IN_CONTAINER = (
    *("args", "command", "env", "image", "imagePullPolicy", "lifecycle", "resources"),
    *PROBES,
)
_REWRITTEN_IN_POD = ("annotations", "labels", "resources", "tolerations")
# One entry lists these facts of all its parts.
_POOLED = ("imageRepository", "settings")


def is_routine(part: Part) -> bool:
    """Whether it is an injector's ordinary work, which is accepted for all workloads at once."""
    finding, subject, addition, _ = part
    path = addition.path if addition else finding.path
    # A `*` in a name cannot be escaped.
    if not path or "*" in render(path) or subject.kind == "Namespace" or needs_own_entry(finding):
        return False
    if addition:
        return finding.change_check is None or finding.change_check in _ADDED
    if finding.change_check not in _REPLACED or len(path) < 2:
        return False
    if OTHER_IMAGE in (part.facts() or {}).get("settings", ()):
        return False
    if is_container(path[:3]):
        return len(path) > 3 and path[3] in _REWRITTEN_IN_CONTAINER
    return path[1] in _REWRITTEN_IN_POD


def broad_entries(uncovered: Sequence[Part], everything: Sequence[Part]) -> list[Entry]:
    """Return entries for the uncovered parts. `everything` shows what is usual in the cluster."""
    rare = _rare_access(everything)
    fields: dict[tuple[Hashable, Subject | None], list[Part]] = defaultdict(list)
    for part in uncovered:
        if not container_of(part):
            only_for = part.subject if _access(part) in rare else None
            fields[_field_group(part), only_for].append(part)
    entries = container_entries(uncovered, everything)
    entries += (_fields_entry(parts, only_for) for (_, only_for), parts in fields.items())
    # Each source's entries stand together, and the file does not depend on the workloads' order.
    return sorted(entries, key=lambda entry: (entry.reason.partition(" ")[2], _order(entry)))


def _access(part: Part) -> tuple[str, ...]:
    """The privileges and the node's paths that it gives, if it is no container."""
    pins = {} if container_of(part) else _pins(part)
    return *pins.get("privileges", ()), *pins.get("hostPath", ())


def _rare_access(everything: Sequence[Part]) -> set[tuple[str, ...]]:
    """Otherwise one workload that gets a runtime's socket would excuse that everywhere."""
    workloads = defaultdict(set)
    for part in everything:
        if access := _access(part):
            workloads[access].add(part.subject)
    total = len({part.subject for part in everything})
    return {access for access, given in workloads.items() if is_rare(len(given), total)}


def _order(entry: Entry) -> tuple[bool, str]:
    return "container" not in entry.globs, str(entry.matchers())


def _field_group(part: Part) -> Hashable:
    """Parts with the same key share an entry, which lists their paths."""
    source = part.finding.source
    pins = _pins(part)
    pinned = tuple((fact, fact in _POOLED or names) for fact, names in pins.items())
    return source and source.name and source.identity, _checks(part), not part.finding.path, pinned


def _checks(part: Part) -> tuple[str, ...]:
    """Add the other checks that the same work falls under in another workload."""
    if _is_rerouted_probe(part):
        return tuple(each.id for each in _REROUTED)
    if part.finding.change_check in _RESIZED:
        return tuple(each.id for each in _RESIZED)
    return (part.finding.check_id,)


def _is_rerouted_probe(part: Part) -> bool:
    """A mesh replaces a probe's fields, or removes one handler and adds another."""
    return part.finding.change_check in _REROUTED and is_probe(part.finding.path or ())


def _pins(part: Part) -> Facts:
    facts = part.facts() or {}
    settings = facts.get("settings", ())
    if _is_rerouted_probe(part):
        return {"privileges": facts.get("privileges", ()), "settings": settings}
    if part.addition:
        return facts
    if MOVED_IMAGE in settings:
        return {"imageRepository": (_mirror_glob(part),), "settings": settings}
    return {"settings": settings} if SAME_IMAGE in settings else {}


def _fields_entry(parts: Sequence[Part], only_for: Subject | None) -> Entry:
    first = parts[0]
    globs = workload_globs(only_for) if only_for else {}
    globs["check"] = one_or_list(_checks(first))
    globs["path"] = one_or_list(sorted(set(map(_path_of, parts))))
    if not first.finding.path:
        globs["message"] = one_or_list(sorted(set(map(message_glob, parts))))
    value = _pins(first)
    for fact in value.keys() & _POOLED:
        value[fact] = tuple(sorted({name for part in parts for name in _pins(part)[fact]}))
    is_added = first.addition is not None and not _is_rerouted_probe(first)
    reason = stock_reason("Added" if is_added else "Changed", parts)
    return Entry(globs, reason, added_by_admission=is_added, value=value)


def _path_of(part: Part) -> str:
    """A violation goes by its own path, which says more: a volume's type, for one."""
    finding = part.finding
    path: Path = finding.path or ()
    if part.addition and (finding.change_check or not path):
        path = part.addition.path
    return path_glob(path)


def _mirror_glob(part: Part) -> str:
    """Where a moved image comes from, such as `mirror.example.com/*`."""
    change = change_of(part.finding)
    assert change
    before, after = (
        image_repository(str(each)).split("/") for each in (change.before, change.after)
    )
    from_the_end = zip(reversed(before), reversed(after), strict=False)
    kept = len(list(takewhile(lambda pair: pair[0] == pair[1], from_the_end)))
    return "/".join([*after[:-kept], "*"] if 0 < kept < len(after) else after)
