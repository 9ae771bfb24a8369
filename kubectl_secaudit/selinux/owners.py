"""Sorts a namespace's pods under the top-most workloads."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubectl_secaudit.model.objects import dig
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.selinux.consumers import Owner
from kubectl_secaudit.selinux.pods import (
    Footprint,
    PodRecord,
    upcoming_footprint,
)
from kubectl_secaudit.selinux.rollout import Rollout, rollout_of, starts_a_rollout
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.owners import Key, owner_key
from kubectl_secaudit.workloads.workload import Workload


@dataclass(slots=True, eq=False)
class Tenant:
    """An owner, with its existing pods and its next pod as written."""

    owner: Owner
    records: list[PodRecord] = field(default_factory=list)
    # None where no more pods will come.
    written: Footprint | None = None

    def footprints(self) -> set[Footprint]:
        existing = {record.footprint for record in self.records}
        return existing | {self.written} if self.written else existing


@dataclass(frozen=True, slots=True)
class Lineage:
    """Who controls each ReplicaSet and Job, and which Jobs are over."""

    parents: Mapping[Key, Key] = field(default_factory=dict)
    finished: frozenset[Key] = frozenset()


def key_of_subject(subject: Subject) -> Key:
    return subject.namespace, subject.api_version.rpartition("/")[0], subject.kind, subject.name


def written_footprint(workload: Workload) -> Footprint:
    return upcoming_footprint(workload.object(), controller_pod(workload))


def sort_tenants(
    targets: Sequence[Workload],
    neighbours: Iterable[Workload],
    records: Iterable[PodRecord],
    lineage: Lineage,
    *,
    every_pod: bool,
    injected: Collection[Subject],
) -> list[Tenant]:
    """With `every_pod`, pods with no template above them are targets too.

    `injected` are the targets that mount storage only once admission has added it.
    """
    live = {key_of_subject(workload.subject): workload for workload in neighbours}
    copies = _by_key(each for each in targets if not each.is_running_pod)
    known = live | {key: alike[-1] for key, alike in copies.items()}
    families = _Families(known, lineage)
    pods: dict[Key, list[PodRecord]] = defaultdict(list)
    bare: dict[tuple[Hashable, bool], list[PodRecord]] = defaultdict(list)
    named = {key_of_subject(workload.subject) for workload in targets}
    chosen = {families.top(key) for key in named}
    # A file's copy of one of these says nothing that its owner does not.
    existing = set(lineage.parents)
    for record in records:
        key = (record.footprint.placement.namespace, "", "Pod", record.name)
        existing.update([key] if key in known else ())
        top = families.top(key if key in known else record.controller)
        if top is None:
            likeness = record.footprint.uses, record.footprint.placement._replace(labels=())
            bare[(likeness, record.controller), every_pod or key in named].append(record)
        else:
            pods[top].append(record)
            chosen.update([top] if key in named else ())
    tenants = [_bare_tenant(alike, is_target=target) for (_, target), alike in bare.items()]
    for key, last in known.items():
        if (last.live or key in existing) and families.top(key) != key:
            continue
        for workload in copies.get(key, [last]):
            written, is_over = written_footprint(workload), _is_over(workload, lineage)
            # Existing pods may have a volume that admission gave them.
            if key in pods or (not is_over and (written.uses or workload.subject in injected)):
                is_target = key in chosen or not workload.live
                owner = _owner(key, workload, live.get(key), written, is_target=is_target)
                tenants.append(Tenant(owner, pods.get(key, []), None if is_over else written))
    return sorted(tenants, key=lambda tenant: tenant.owner.subject)


def _is_over(workload: Workload, lineage: Lineage) -> bool:
    """Whether no more of its pods will come."""
    if not workload.live:
        return workload.saved_finished
    is_being_deleted = "deletionTimestamp" in workload.object()["metadata"]
    return is_being_deleted or key_of_subject(workload.subject) in lineage.finished


def _by_key(workloads: Iterable[Workload]) -> dict[Key, list[Workload]]:
    """Files may hold several differing copies of one object."""
    copies = defaultdict(list)
    for index, workload in enumerate(workloads):
        namespace, group, kind, name = key_of_subject(workload.subject)
        # Objects that share a generateName are still different objects.
        is_named = workload.live or workload.object()["metadata"].get("name")
        copies[namespace, group, kind, name if is_named else f"{name}#{index}"].append(workload)
    return dict(copies)


class _Families:
    def __init__(self, known: Mapping[Key, Workload], lineage: Lineage) -> None:
        self._known, self._parents = known, lineage.parents
        self._tops: dict[Key | None, Key | None] = {}

    def top(self, key: Key | None) -> Key | None:
        """The highest workload at or above a key."""
        if key not in self._tops:
            top, above, seen = None, key, set()
            while above is not None and above not in seen:
                seen.add(above)
                workload = self._known.get(above)
                top = above if workload else top
                above = owner_key(workload.object()) if workload else self._parents.get(above)
            # Objects that own each other in a circle have nothing above them.
            self._tops[key] = key if above is not None and key in self._known else top
        return self._tops[key]


def _operator(controller: Key | None) -> str | None:
    return f"{controller[2]} {controller[3]}" if controller else None


def _bare_tenant(records: list[PodRecord], *, is_target: bool) -> Tenant:
    namespace = records[0].footprint.placement.namespace
    subjects = tuple(sorted(Subject(namespace, "Pod", record.name, "v1") for record in records))
    owner = Owner(
        subjects, None, Rollout(len(records) > 1), _operator(records[0].controller), is_target
    )
    return Tenant(owner, records)


def _owner(
    key: Key, workload: Workload, live_self: Workload | None, written: Footprint, *, is_target: bool
) -> Owner:
    obj = workload.object()
    is_update = False
    if live_self and not workload.live:
        is_update = starts_a_rollout(workload.template(), live_self.template())
        if obj["spec"].get("replicas") is None:
            # A file leaves the count out when an autoscaler sets it.
            obj["spec"]["replicas"] = dig(live_self.object(), "spec", "replicas")
    rollout = rollout_of(obj)
    if rollout.one_per_node and written.placement.is_one_node:
        rollout = replace(rollout, several=False, overlaps=rollout.surges)
    operator = _operator(owner_key(obj))
    return Owner((workload.subject,), workload, rollout, operator, is_target, is_update, key)
