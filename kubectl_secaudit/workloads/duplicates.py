"""Leaves out a nested template if an object that its operator made from it is checked too.

That object is nearer to the pod: it has what the operator adds, and its controller may be known.
"""

from collections import defaultdict
from collections.abc import Sequence

from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.model.objects import Json, annotations_of, labels_of
from kubectl_secaudit.model.results import Coverage
from kubectl_secaudit.workloads.owners import ObjectKey, Ownership, ancestors
from kubectl_secaudit.workloads.workload import Workload

# Operators fill these in where the template leaves them out.
_FILLED_IN = ("restartPolicy", "subdomain", "hostname")


def without_duplicates(
    listed: Sequence[tuple[Ownership, Workload]],
) -> tuple[list[Workload], Coverage]:
    """The workloads to check, and a note if some templates are checked through another object."""
    holders = {ownership.key for ownership, workload in listed if workload.is_nested}
    parents = {ownership.key: ownership.owner for ownership, _ in listed}
    made: dict[ObjectKey, list[Workload]] = defaultdict(list)
    for ownership, workload in listed:
        if not holders or ownership.is_finished or workload.is_running_pod:
            continue
        for key in holders & ancestors(ownership.key, parents):
            # Objects that own each other must not stand for each other.
            if ownership.key not in ancestors(key, parents):
                made[key].append(workload)
    kept = [
        workload
        for ownership, workload in listed
        if not workload.is_nested
        or not any(_is_copy(each, workload) for each in made[ownership.key])
    ]
    if len(kept) == len(listed):
        return kept, Coverage()
    kinds = sorted({each.subject.kind for each in {w for _, w in listed}.difference(kept)})
    note = (
        f"Some templates of {' and '.join(kinds)} objects are reported under the workloads that "
        "their operator made from them."
    )
    return kept, Coverage((note,))


def _is_copy(made: Workload, original: Workload) -> bool:
    """Whether both would submit the same pod. A Job from before an edit is not a copy."""
    copy, written = made.template(), original.template()
    for field in _FILLED_IN:
        if field not in written["spec"]:
            copy["spec"].pop(field, None)
    set_template_defaults(copy)
    set_template_defaults(written)
    return copy["spec"] == written["spec"] and _has_metadata(copy, written)


def _has_metadata(copy: Json, written: Json) -> bool:
    return all(read(written).items() <= read(copy).items() for read in (labels_of, annotations_of))
