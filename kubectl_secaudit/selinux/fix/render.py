"""Puts a solution into words: its patches and edits, what it costs, and what must happen first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from kubectl_secaudit.model.conflicts import Edit, Fix
from kubectl_secaudit.model.objects import annotations_of, dig, labels_of
from kubectl_secaudit.selinux.conflicts import Clash, find_clashes
from kubectl_secaudit.selinux.consumers import Owner, Setting, User, names_of
from kubectl_secaudit.selinux.fix.search import Change
from kubectl_secaudit.selinux.fix.verify import Solution, describe
from kubectl_secaudit.selinux.labels import same_level
from kubectl_secaudit.selinux.patches import edits_for, patch_for

_MANAGER_LABELS = ("helm.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/name")
_MANAGER_ANNOTATIONS = ("meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id")


def fix_of(
    solution: Solution, users: Sequence[User], clashes: Iterable[Clash], setting: Setting
) -> Fix:
    """`users` and `clashes` are those of the solution's volumes."""
    changes = dict(sorted(solution.changes.items(), key=lambda item: item[0].subject))
    stale = _stale_owners(clashes, changes)
    patches, edits = [], []
    for owner, change in changes.items():
        if owner.can_be_patched and owner.workload:
            patches.append(patch_for(owner.workload, change))
        else:
            edits += edits_for(owner, change)
    edits += [Edit(owner.subject, _replacement(owner)) for owner in stale]
    cautions = [*_costs(changes, users), *_steps(changes, users, setting)]
    if solution.untried:
        untried = names_of(sorted(solution.untried, key=lambda owner: owner.subject))
        cautions.append(f"The change to {untried} was not tried in a dry-run.")
    return Fix(_summary(changes, stale), tuple(patches), tuple(edits), tuple(cautions))


def _stale_owners(clashes: Iterable[Clash], changes: Mapping[Owner, Change]) -> list[Owner]:
    """Those whose next pods are right already, while their old ones conflict."""
    stale = {user.owner for clash in clashes for user in clash.users() if user.outdated}
    return sorted(stale - changes.keys(), key=lambda owner: owner.subject)


def _replacement(owner: Owner) -> str:
    if not owner.is_planned:
        return "Its new pods are admitted with other settings. Stop all its old pods together."
    recreate = "set spec.strategy.type to Recreate, or " * (owner.subject.kind == "Deployment")
    return f"Keep its old and new pods apart: {recreate}stop the old pods before applying it."


def _summary(changes: Mapping[Owner, Change], stale: list[Owner]) -> str:
    owners: dict[Change, list[Owner]] = defaultdict(list)
    for owner, change in changes.items():
        owners[change].append(owner)
    sentences = [
        f"Set {describe(change)} on {names_of(alike)}." for change, alike in owners.items()
    ]
    if stale:
        sentences.append(f"Stop the old pods of {names_of(stale)} before new ones start.")
    return " ".join(sentences)


def _costs(changes: Mapping[Owner, Change], users: Sequence[User]) -> Iterator[str]:
    relevelled = [
        (user, level)
        for user in users
        if (level := changes.get(user.owner, Change()).level)
        and not all(same_level(mount.level, level) for mount in user.usage.mounts)
    ]
    if relevelled:
        yield "Pods with one level are no longer isolated from each other by SELinux."
    replaced = sorted(
        {
            label.level
            for user, level in relevelled
            for label in user.usage.labels
            if label.level and not same_level(label.level, level)
        }
    )
    if replaced:
        yield f"This replaces a level that is in use: {', '.join(replaced[:5])}."
    if any(change.recursive for change in changes.values()):
        yield "With Recursive, every file is relabelled at each pod start: slow on a large volume."


def _steps(
    changes: Mapping[Owner, Change], users: Sequence[User], setting: Setting
) -> Iterator[str]:
    running = [user for user in users if user.pods and user.owner in changes]
    if blocking := _in_the_way(running, changes, setting):
        yield (
            f"Stop the old pods of {names_of(blocking)} first (scale to zero, or delete them): "
            "in a rolling update they would conflict with the new ones."
        )
    patched = [owner for owner in changes if owner.can_be_patched]
    has_pods = {user.owner for user in running}
    if idle := [owner for owner in patched if owner in has_pods and not _rolls_itself(owner)]:
        yield f"A patch does not replace the existing pods of {names_of(idle)}. Delete them."
    if managed := [owner for owner in patched if _is_managed(owner)]:
        yield f"Change the source of {names_of(managed)} too, or its next release undoes the patch."


def _in_the_way(
    running: list[User], changes: Mapping[Owner, Change], setting: Setting
) -> list[Owner]:
    """Owners whose old pods would conflict today with their own successors."""
    blocking = set()
    for old in running:
        usage = changes[old.owner].applied_to(old.usage)
        new = replace(old, usage=usage, pods=(), nodes=frozenset(), upcoming=True, retiring=False)
        meeting = [replace(old, upcoming=False, retiring=True), new]
        if any(clash.now for clash in find_clashes(meeting, setting)):
            blocking.add(old.owner)
    return sorted(blocking, key=lambda owner: owner.subject)


def _rolls_itself(owner: Owner) -> bool:
    spec = owner.workload.object()["spec"] if owner.workload else {}
    return not (
        owner.subject.kind in ("CronJob", "ReplicaSet", "ReplicationController")
        or spec.get("paused")
        or dig(spec, "updateStrategy", "type") == "OnDelete"
        or dig(spec, "updateStrategy", "rollingUpdate", "partition")
    )


def _is_managed(owner: Owner) -> bool:
    obj = owner.workload.object() if owner.workload else {}
    return any(key in labels_of(obj) for key in _MANAGER_LABELS) or any(
        key in annotations_of(obj) for key in _MANAGER_ANNOTATIONS
    )
