"""Writes out a chosen fix: its summary, its patches and instructions, and its cautions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kubectl_secaudit.model.conflicts import Edit, Fix, Patch
from kubectl_secaudit.model.objects import Json, Position, annotations_of, dig, labels_of
from kubectl_secaudit.model.phrases import all_of, first_of
from kubectl_secaudit.selinux.conflicts import ConsumerConflict, find_conflicts
from kubectl_secaudit.selinux.consumers import VolumeConsumer
from kubectl_secaudit.selinux.fix.search import (
    CHANGE_POLICY,
    NO_EDIT,
    CandidateFix,
    Edits,
    SELinuxEdit,
)
from kubectl_secaudit.selinux.labels import same_level
from kubectl_secaudit.selinux.owners import WorkloadPods, by_subject
from kubectl_secaudit.selinux.pods import own_options
from kubectl_secaudit.selinux.rules import ClusterTraits
from kubectl_secaudit.workloads.kinds import DEPLOYMENT, builtin_named
from kubectl_secaudit.workloads.templates import item_name_keys
from kubectl_secaudit.workloads.workload import Workload

_MANAGER_LABELS = ("helm.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/name")
_MANAGER_ANNOTATIONS = ("meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id")
_MOST_NAMES = 3


def render_fix(
    fix: CandidateFix,
    consumers: Sequence[VolumeConsumer],
    conflicts: Iterable[ConsumerConflict],
    traits: ClusterTraits,
) -> Fix:
    """`consumers` and `conflicts` are those on the volumes of the fix."""
    edits = {owner: fix.edits[owner] for owner in by_subject(fix.edits)}
    patches, instructions = [], []
    for owner, edit in edits.items():
        if owner.can_be_patched and owner.workload:
            patches.append(_patch(owner.workload, edit))
        else:
            instruction = _instruction(owner, edit)
            instructions += [Edit(subject, instruction) for subject in owner.subjects]
    # The next pods of these workloads are already right. Only their old pods conflict.
    outdated = {c.owner for conflict in conflicts for c in conflict.consumers() if c.outdated}
    to_restart = by_subject(outdated - edits.keys())
    instructions += [Edit(owner.subject, _restart_instruction(owner)) for owner in to_restart]
    cautions = [*_costs(edits, consumers), *_steps(edits, consumers, traits)]
    if fix.untried:
        untried = _names(by_subject(fix.untried))
        cautions.append(f"The change to {untried} was not tried in a dry-run.")
    return Fix(_summary(edits, to_restart), tuple(patches), tuple(instructions), tuple(cautions))


def _summary(edits: Edits, to_restart: list[WorkloadPods]) -> str:
    owners: dict[SELinuxEdit, list[WorkloadPods]] = defaultdict(list)
    for owner, edit in edits.items():
        owners[edit].append(owner)
    sentences = [f"Set {edit} on {_names(alike)}." for edit, alike in owners.items()]
    if to_restart:
        sentences.append(f"Stop the old pods of {_names(to_restart)} before new ones start.")
    return " ".join(sentences)


def _names(owners: Iterable[WorkloadPods]) -> str:
    """Name the first few, and count the rest."""
    subjects = list(dict.fromkeys(subject for owner in owners for subject in owner.subjects))
    return first_of(subjects, _MOST_NAMES) if len(subjects) > _MOST_NAMES else all_of(subjects)


def _patch(workload: Workload, edit: SELinuxEdit) -> Patch:
    spec, keys = workload.template()["spec"], (*workload.kind.template_keys, "spec")
    containers = list(edit.containers_to_edit(spec))
    is_builtin = workload.kind.is_builtin
    if (containers and not is_builtin) or any(isinstance(key, Position) for key in keys):
        # A custom resource takes no strategic patch, and a merge patch would replace a list.
        operations = [*_item_tests(workload), *_json_patch(workload, edit, _pointer(keys))]
        return Patch(workload.subject, "json", operations)
    context: Json = {}
    if edit.level and dig(own_options(spec), "level") != edit.level:
        context["seLinuxOptions"] = {"level": edit.level}
    if edit.recursive is not None:
        context[CHANGE_POLICY] = "Recursive" if edit.recursive else None
    body: Json = {"securityContext": context} if context else {}
    for list_name, _, container in containers:
        options = {"seLinuxOptions": {"level": edit.level}}
        body.setdefault(list_name, []).append(
            {"name": container["name"], "securityContext": options}
        )
    for key in reversed(keys):
        body = {key: body}
    return Patch(workload.subject, "strategic" if is_builtin else "merge", body)


def _pointer(keys: Iterable[str]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def _item_tests(workload: Workload) -> Iterator[Json]:
    """Make a patch fail if the list that holds the template has been reordered."""
    obj, keys = workload.object(), workload.kind.template_keys
    for depth, key in enumerate(keys, start=1):
        at = keys[:depth]
        if isinstance(key, Position) and (name_keys := item_name_keys(dig(obj, *at))):
            path = (*at, *name_keys)
            yield {"op": "test", "path": _pointer(path), "value": dig(obj, *path)}


def _json_patch(workload: Workload, edit: SELinuxEdit, root: str) -> list[Json]:
    context = edit.edited_workload(workload).template()["spec"]["securityContext"]
    operations = [{"op": "add", "path": f"{root}/securityContext", "value": context}]
    for list_name, index, container in edit.containers_to_edit(workload.template()["spec"]):
        path = f"{root}/{list_name}/{index}"
        level_path = f"{path}/securityContext/seLinuxOptions/level"
        operations.append({"op": "test", "path": f"{path}/name", "value": container["name"]})
        operations.append({"op": "add", "path": level_path, "value": edit.level})
    return operations


def _instruction(owner: WorkloadPods, edit: SELinuxEdit) -> str:
    """Say how to edit a workload that cannot be patched."""
    fields = " and ".join(_fields_to_set(owner, edit))
    if owner.is_planned:
        origin = owner.subject.origin
        place = f"{origin.file}:{origin.line()}" if origin else "its manifest"
        return f"In {place}, {fields}."
    if owner.operator:
        return f"Through {owner.operator}, which would undo a patch, {fields}."
    return f"It cannot be changed in place. Create it again, and {fields}."


def _fields_to_set(owner: WorkloadPods, edit: SELinuxEdit) -> Iterator[str]:
    keys = (owner.subject.template,) if owner.holder else owner.kind.template_keys
    root = ".".join((*keys, "spec", ""))
    if owner.operator and not owner.is_planned:
        # Each operator has its own place for a pod's settings.
        root = ""
    if edit.level:
        where = ", on any container that has seLinuxOptions of its own too"
        if owner.workload:
            spec = owner.workload.template()["spec"]
            names = [container["name"] for _, _, container in edit.containers_to_edit(spec)]
            where = f", in the securityContext of {', '.join(names)} too" if names else ""
        yield f'set {root}securityContext.seLinuxOptions.level to "{edit.level}"{where}'
    if edit.recursive:
        yield f"set {root}securityContext.{CHANGE_POLICY} to Recursive"
    elif edit.recursive is False:
        yield f"remove {root}securityContext.{CHANGE_POLICY}"


def _restart_instruction(owner: WorkloadPods) -> str:
    if not owner.is_planned:
        return "Its new pods are admitted with other settings. Stop all its old pods together."
    recreate = ""
    if owner.kind is DEPLOYMENT:
        recreate = "set spec.strategy.type to Recreate, or "
    return f"Keep its old and new pods apart: {recreate}stop the old pods before applying it."


def _costs(edits: Edits, consumers: Sequence[VolumeConsumer]) -> Iterator[str]:
    shares_a_level = False
    replaced: set[str] = set()
    for consumer in consumers:
        level = edits.get(consumer.owner, NO_EDIT).level
        if level and not all(same_level(mount.level, level) for mount in consumer.mounts):
            shares_a_level = True
            old_levels = (label.level for label in consumer.labels if label.level)
            replaced.update(old for old in old_levels if not same_level(old, level))
    if shares_a_level:
        yield "Pods with one level are no longer isolated from each other by SELinux."
    if replaced:
        yield f"This replaces a level that is in use: {', '.join(sorted(replaced)[:5])}."
    if any(edit.recursive for edit in edits.values()):
        yield "With Recursive, every file is relabelled at each pod start: slow on a large volume."


def _steps(
    edits: Edits, consumers: Sequence[VolumeConsumer], traits: ClusterTraits
) -> Iterator[str]:
    running = [consumer for consumer in consumers if consumer.pods and consumer.owner in edits]
    if blocking := {old.owner for old in running if _blocks_rollout(old, edits[old.owner], traits)}:
        yield (
            f"Stop the old pods of {_names(by_subject(blocking))} first (scale to zero, or delete "
            "them): in a rolling update they would conflict with the new ones."
        )
    patched = [owner for owner in edits if owner.can_be_patched]
    has_pods = {consumer.owner for consumer in running}
    if idle := [owner for owner in patched if owner in has_pods and not _replaces_pods(owner)]:
        yield f"A patch does not replace the existing pods of {_names(idle)}. Delete them."
    if managed := [owner for owner in patched if _is_managed(owner)]:
        yield f"Change the source of {_names(managed)} too, or its next release undoes the patch."


def _blocks_rollout(old: VolumeConsumer, edit: SELinuxEdit, traits: ClusterTraits) -> bool:
    """Whether old pods would conflict today with the edited pods that replace them."""
    new = replace(
        edit.edited_consumer(old), pods=(), nodes=frozenset(), is_next=True, retiring=False
    )
    both = [replace(old, is_next=False, retiring=True), new]
    return any(conflict.now for conflict in find_conflicts(both, traits))


def _replaces_pods(owner: WorkloadPods) -> bool:
    """Whether its controller replaces the existing pods when the template changes."""
    if owner.holder:
        return owner.kind.replaces_pods
    spec = owner.workload.object()["spec"] if owner.workload else {}
    # Another project's CronJob is assumed to behave like the built-in one.
    kind = builtin_named(owner.kind.name) or owner.kind
    return kind.replaces_pods and not (
        spec.get("paused")
        or dig(spec, "updateStrategy", "type") == "OnDelete"
        or dig(spec, "updateStrategy", "rollingUpdate", "partition")
    )


def _is_managed(owner: WorkloadPods) -> bool:
    """Whether Helm, Flux or Argo CD deploys it."""
    obj = owner.workload.object() if owner.workload else {}
    return any(key in labels_of(obj) for key in _MANAGER_LABELS) or any(
        key in annotations_of(obj) for key in _MANAGER_ANNOTATIONS
    )
