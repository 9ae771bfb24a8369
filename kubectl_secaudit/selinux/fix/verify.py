"""Chooses, for each volume, the smallest candidate fix that is safe and passes its dry-run."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.kube.errors import FAULT_CODES, ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import annotations_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.selinux.consumers import VolumeConsumer, by_volume
from kubectl_secaudit.selinux.fix.search import NO_EDIT, CandidateFix, Edits, FixSearch, SELinuxEdit
from kubectl_secaudit.selinux.gather import Gathered
from kubectl_secaudit.selinux.owners import WorkloadPods
from kubectl_secaudit.selinux.pods import summarize_next_pod
from kubectl_secaudit.selinux.rules import ClusterTraits
from kubectl_secaudit.workloads.as_written import make_as_written
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.workload import Workload

SERVER_FAULTS = FAULT_CODES | {ReasonCode.WEBHOOK_DOWN}


@dataclass(frozen=True, slots=True)
class NoFix:
    """Why a fix does not work, or why a conflict has none."""

    reason: str


# The consumers of an edited workload as admitted. None if the edit could not be tried.
_EditResult = list[VolumeConsumer] | NoFix | None


class FixChooser:
    """Chooses fixes one volume at a time, so that all of them can be applied together."""

    def __init__(self, source: PodSource, gathered: Gathered, traits: ClusterTraits) -> None:
        self._source, self._gathered = source, gathered
        self._search = FixSearch(gathered.consumers, traits)
        self._consumers = by_volume(gathered.consumers)
        self._allow_recursive = traits.change_policy
        self._fixes: dict[str, CandidateFix] = {}
        self._edits: Edits = {}
        self._dry_runs: dict[tuple[WorkloadPods, SELinuxEdit], _EditResult] = {}

    def choose(self, volumes: Iterable[str]) -> dict[str, CandidateFix | NoFix]:
        chosen = {volume: self._fixes.get(volume) or self._choose(volume) for volume in volumes}
        # A later volume's fix may have taken in an earlier one, or cleared a volume that had none.
        return {volume: self._fixes.get(volume, fix) for volume, fix in chosen.items()}

    def _choose(self, volume: str) -> CandidateFix | NoFix:
        namespaces = self._namespaces([volume])
        level = _openshift_level(self._source.view, namespaces[0]) if len(namespaces) == 1 else None
        candidates = self._search.candidates(volume, level, allow_recursive=self._allow_recursive)
        failures = []
        for candidate in filter(self._search.is_safe, candidates):
            result = self._try(candidate)
            if isinstance(result, CandidateFix):
                return result
            failures.append(result)
        if failures:
            return NoFix(f"No fix passed its dry-run. {failures[0].reason}")
        if candidates:
            names = ", ".join(self._namespaces(candidates[0].volumes))
            return NoFix(
                f"Only a level shared across the namespaces {names} would end this, and it would "
                "open each one's files to the others' pods. Give each namespace a volume of its "
                "own, or move these workloads into one."
            )
        dropped = "" if self._allow_recursive else ", and admission drops Recursive on this cluster"
        return NoFix(
            "The labels differ in user, role or type, which cannot be changed without changing "
            f"what a container may do{dropped}. Make them alike, or stop sharing the volume."
        )

    def _try(self, candidate: CandidateFix) -> CandidateFix | NoFix:
        """Verify a candidate on top of the fixes chosen so far, and keep it if it works."""
        edits = {o: self._edits.get(o, NO_EDIT) | edit for o, edit in candidate.edits.items()}
        after, untried = {}, set()
        for owner, result in self._dry_run_all(edits).items():
            if isinstance(result, NoFix):
                return result
            if result is None:
                untried.add(owner)
                result = self._search.predict(owner, edits[owner])
            after[owner] = result
        if self._search.conflicts(candidate.volumes, after):
            return _still_conflicting(edits, after)

        for owner, consumers in after.items():
            self._search.set_consumers(owner, consumers)
        self._edits.update(edits)
        return self._keep(CandidateFix(edits, candidate.volumes, frozenset(untried)))

    def _keep(self, fix: CandidateFix) -> CandidateFix:
        """Merge a fix with the earlier fixes that share a volume with it."""
        for volume in sorted(fix.volumes):
            earlier = self._fixes.get(volume)
            if earlier is None:
                continue
            fix = CandidateFix(
                earlier.edits | fix.edits,
                earlier.volumes | fix.volumes,
                earlier.untried | fix.untried,
            )
            for merged in earlier.volumes:
                del self._fixes[merged]
        self._fixes.update(dict.fromkeys(fix.volumes, fix))
        return fix

    def _namespaces(self, volumes: Iterable[str]) -> list[str]:
        consumers = (consumer for volume in volumes for consumer in self._consumers[volume])
        return sorted({consumer.owner.subject.namespace for consumer in consumers})

    def _dry_run_all(self, edits: Edits) -> dict[WorkloadPods, _EditResult]:
        if self._source.basis != "dry-run":
            return dict.fromkeys(edits)
        new = [item for item in edits.items() if item not in self._dry_runs]
        results = self._source.view.cluster.map(lambda item: self._dry_run(*item), new)
        self._dry_runs.update(zip(new, results, strict=True))
        return {owner: self._dry_runs[owner, edit] for owner, edit in edits.items()}

    def _dry_run(self, owner: WorkloadPods, edit: SELinuxEdit) -> _EditResult:
        outcome = self._gathered.outcomes[owner]
        # After a server fault, each candidate would wait for the same timeout again.
        if outcome.reason_code not in SERVER_FAULTS:
            original = _as_if_new(self._source.view, owner)
            if original is None:
                return None
            is_recreated = not original.kind.has_mutable_template
            original = replace(original, is_recreated=is_recreated)
            result = self._source.result(edit.edited_workload(original))
            if result.pods:
                next_pod = summarize_next_pod(result.workload, result.pods[0])
                return self._gathered.builder.build(owner, (), next_pod)
            # A pod that was admitted once may be denied a second time, even without the edit.
            if owner.workload is None and not self._source.result(original).pods:
                return None
            outcome = result.outcome
        what = "is denied" if outcome.status == "denied" else "could not be tried"
        return NoFix(f"With {edit}, {owner.subject} {what}: {outcome.reason}")


def _openshift_level(view: ClusterView, name: str) -> str | None:
    """The level that OpenShift gives to the pods of a namespace."""
    try:
        namespace = view.planned("Namespace", name) or view.get(builtin("Namespace"), name)
    except ClusterError:
        # The level is only a hint. The dry-run of a fix decides.
        return None
    return annotations_of(namespace or {}).get("openshift.io/sa.scc.mcs")


def _as_if_new(view: ClusterView, owner: WorkloadPods) -> Workload | None:
    """The workload as it would be in a file, so that policies on its own kind see the edit too."""
    if owner.workload and not owner.can_be_patched:
        return owner.workload
    if owner.workload:
        obj = owner.workload.object()
        make_as_written(obj)
        return owner.workload.with_object(obj, live=False)
    subject = owner.subject
    with suppress(ClusterError):
        if pod := view.get(builtin(POD.name), subject.name, subject.namespace, keep=False):
            pod["spec"].pop("nodeName", None)
            make_as_written(pod)
            return Workload.of(subject, pod, live=False)
    return None


def _still_conflicting(edits: Edits, after: Mapping[WorkloadPods, list[VolumeConsumer]]) -> NoFix:
    for owner, edit in edits.items():
        if any(edit.edited_consumer(consumer) != consumer for consumer in after[owner]):
            return NoFix(
                f"Admission undoes {edit} on the pods of {owner.subject}; "
                "`kubectl secaudit diff` can name who does."
            )
    return NoFix("The pods still conflict as admitted.")
