"""Chooses, for each volume, the smallest candidate fix that is safe and passes its dry-run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.results import Outcome
from kubectl_secaudit.selinux.consumers import VolumeConsumer, by_volume
from kubectl_secaudit.selinux.dry_runs import OUTAGES, DryRuns
from kubectl_secaudit.selinux.fix.search import NO_EDIT, CandidateFix, Edits, FixSearch, SELinuxEdit
from kubectl_secaudit.selinux.gather import Gathered, NamespaceReader
from kubectl_secaudit.selinux.owners import WorkloadPods
from kubectl_secaudit.selinux.pods import summarize_next_pod
from kubectl_secaudit.selinux.rules import ClusterTraits
from kubectl_secaudit.workloads.files import make_as_written
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.workload import Workload


@dataclass(frozen=True, slots=True)
class NoFix:
    """Why a fix does not work, or why a conflict has none."""

    reason: str


class EditVerifier:
    """Dry-runs edited workloads, each edit once."""

    def __init__(self, cluster: Cluster | None, dry_runs: DryRuns, gathered: Gathered) -> None:
        self._cluster, self._dry_runs, self._gathered = cluster, dry_runs, gathered
        self._results: dict[
            tuple[WorkloadPods, SELinuxEdit], list[VolumeConsumer] | NoFix | None
        ] = {}

    def verify(self, edits: Edits) -> dict[WorkloadPods, list[VolumeConsumer] | NoFix]:
        """Each edited workload's consumers as admitted. One that cannot be tried is left out."""
        cluster = self._cluster
        if cluster is None or not self._dry_runs.reach_the_server:
            return {}
        new = [item for item in edits.items() if item not in self._results]
        results = cluster.map(lambda item: self._dry_run(cluster, *item), new)
        self._results.update(zip(new, results, strict=True))
        known = {owner: self._results[owner, edit] for owner, edit in edits.items()}
        return {owner: result for owner, result in known.items() if result is not None}

    def _dry_run(
        self, cluster: Cluster, owner: WorkloadPods, edit: SELinuxEdit
    ) -> list[VolumeConsumer] | NoFix | None:
        outcome = self._gathered.outcomes[owner]
        if outcome.reason_code in OUTAGES:
            # Without this, each candidate would wait for the same timeout again.
            return _not_admitted(owner, edit, outcome)
        original = _as_if_new(cluster, owner)
        if original is None:
            return None
        workload = edit.edited_workload(original)
        outcome, pod = self._dry_runs.admit(workload)
        if pod is not None:
            return self._gathered.builder.build(owner, (), summarize_next_pod(workload, pod))
        # A pod that was admitted once may be denied a second time, even without the edit.
        if owner.workload is None and self._dry_runs.admit(original)[1] is None:
            return None
        return _not_admitted(owner, edit, outcome)


def _not_admitted(owner: WorkloadPods, edit: SELinuxEdit, outcome: Outcome) -> NoFix:
    result = "is denied" if outcome.status == "denied" else "could not be tried"
    return NoFix(f"With {edit}, {owner.subject} {result}: {outcome.reason}")


def _as_if_new(cluster: Cluster, owner: WorkloadPods) -> Workload | None:
    """The workload as it would be in a file, so that policies on its own kind see the edit too."""
    if owner.workload and not owner.can_be_patched:
        return owner.workload
    if owner.workload:
        obj = owner.workload.object()
    else:
        try:
            obj = cluster.get(builtin(POD.name), owner.subject.name, owner.subject.namespace)
        except ClusterError:
            return None
        obj["spec"].pop("nodeName", None)
    make_as_written(obj)
    return Workload.of(owner.subject, obj, live=False)


class FixChooser:
    """Chooses fixes one volume at a time, so that all of them can be applied together."""

    def __init__(
        self,
        consumers: Sequence[VolumeConsumer],
        traits: ClusterTraits,
        verifier: EditVerifier,
        reader: NamespaceReader,
    ) -> None:
        self._search, self._consumers = FixSearch(consumers, traits), by_volume(consumers)
        self._verifier, self._reader = verifier, reader
        self._allow_recursive = traits.change_policy
        self._fixes: dict[str, CandidateFix] = {}
        self._edits: Edits = {}

    def choose(self, volumes: Iterable[str]) -> dict[str, CandidateFix | NoFix]:
        chosen = {volume: self._fixes.get(volume) or self._choose(volume) for volume in volumes}
        # A later volume's fix may have taken in an earlier one, or cleared a volume that had none.
        return {volume: self._fixes.get(volume, fix) for volume, fix in chosen.items()}

    def _choose(self, volume: str) -> CandidateFix | NoFix:
        namespaces = self._namespaces([volume])
        level = self._reader.openshift_level(namespaces[0]) if len(namespaces) == 1 else None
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
        verified = self._verifier.verify(edits)
        after = {}
        for owner, edit in edits.items():
            result = verified[owner] if owner in verified else self._search.predict(owner, edit)
            if isinstance(result, NoFix):
                return result
            after[owner] = result
        if self._search.conflicts(candidate.volumes, after):
            return _still_conflicting(edits, after)

        for owner, consumers in after.items():
            self._search.set_consumers(owner, consumers)
        self._edits.update(edits)
        return self._keep(
            CandidateFix(edits, candidate.volumes, frozenset(edits.keys() - verified))
        )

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


def _still_conflicting(edits: Edits, after: Mapping[WorkloadPods, list[VolumeConsumer]]) -> NoFix:
    for owner, edit in edits.items():
        if any(edit.edited_consumer(consumer) != consumer for consumer in after[owner]):
            return NoFix(
                f"Admission undoes {edit} on the pods of {owner.subject}; "
                "`kubectl secaudit diff` can name who does."
            )
    return NoFix("The pods still conflict as admitted.")
