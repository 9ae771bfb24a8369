"""Gets a workload's admitted pod. Every command asks its own question of that pod."""

from dataclasses import dataclass, replace

from kubectl_secaudit.admission import caveats, openshift
from kubectl_secaudit.admission.chain import Mutators
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.dry_run import DryRun, dry_run
from kubectl_secaudit.admission.names import stable_text
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.admission.stand_ins import StandIns, restored, swapped, without_stand_in
from kubectl_secaudit.admission.storing import (
    store,
    stored_template,
    storing_notes,
    storing_refusal,
)
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Outcome, StandIn
from kubectl_secaudit.workloads.controllers import controller_account, controller_pod
from kubectl_secaudit.workloads.workload import Targets, Workload


@dataclass(frozen=True, slots=True)
class Admission:
    workload: Workload
    outcome: Outcome
    # The admitted pod, under the real names of whatever had a stand-in.
    pod: Json | None = None
    # The pod's dry-run, and that of the workload itself where it comes from a file.
    attempt: DryRun | None = None
    stored: DryRun | None = None


class Admitter:
    def __init__(self, cluster: Cluster, targets: Targets, options: AdmissionOptions) -> None:
        self.facts = ClusterFacts(cluster)
        self.mutators = Mutators(self.facts)
        self._cluster = cluster
        self._options = options
        self._stand_ins = StandIns(self.facts, self.mutators, targets, options)

    def coverage(self) -> Coverage:
        return Coverage(notes=self.facts.notes())

    def admit(self, workload: Workload) -> Admission:
        """Dry-run the pod that the workload's controller would submit. Thread-safe."""
        if workload.is_running_pod:
            return Admission(workload, Outcome("admitted"), workload.object())
        stand_ins: list[StandIn] = []
        stored, attempt = self._submit(workload, workload.subject.namespace)
        # What a live workload lacks is really missing: nothing is about to create it.
        while not workload.live and (
            needed := self._stand_ins.needed(attempt, workload.subject.namespace)
        ):
            if not self._options.stand_ins:
                return Admission(workload, without_stand_in(needed))
            stand_ins.append(needed)
            if needed.kind == "Namespace":
                stored, attempt = self._submit(workload, str(needed.replacement))
            else:
                attempt = self._submit_pod(
                    workload, swapped(attempt.sent, needed), attempt.namespace
                )
        refusal = self._refusal(workload, stored, attempt)
        notes = (
            *storing_notes(workload, stored),
            *self._notes(workload, attempt, stand_ins),
            *caveats.update_notes(self.facts, self.mutators, workload, stored or attempt),
        )
        outcome = Outcome("admitted", stand_ins=tuple(stand_ins), notes=notes)
        if refusal:
            reason = Secrets(attempt.sent).scrub(refusal.reason)
            reason = stable_text(reason, dig(attempt.sent, "metadata", "generateName"))
            outcome = replace(
                outcome, status=refusal.status, reason=reason, reason_code=refusal.code
            )
        pod = restored(attempt.reply, stand_ins) if attempt.reply and not refusal else None
        return Admission(workload, outcome, pod, attempt, stored)

    def _submit(self, workload: Workload, namespace: str) -> tuple[DryRun | None, DryRun]:
        stored = store(self._cluster, workload, namespace)
        if stored and stored.reply:
            workload = workload.with_template(stored_template(workload, stored.reply))
        pod = controller_pod(workload, node_name=self._node_for(workload))
        return stored, self._submit_pod(workload, pod, namespace)

    def _submit_pod(self, workload: Workload, pod: Json, namespace: str) -> DryRun:
        user = controller_account(workload) if self._options.as_controller else None
        return dry_run(self._cluster, builtin("Pod"), namespace, pod, user, _spare_names(workload))

    def _node_for(self, workload: Workload) -> str | None:
        if workload.subject.kind != "DaemonSet":
            return None
        wanted = (dig(workload.template(), "spec", "nodeSelector") or {}).items()
        nodes = self.facts.node_labels()
        return min(nodes, key=lambda name: (not wanted <= nodes[name].items(), name), default=None)

    def _refusal(
        self, workload: Workload, stored: DryRun | None, attempt: DryRun
    ) -> Refusal | None:
        refusal = attempt.refusal or storing_refusal(workload, stored)
        if not refusal and attempt.reply and not attempt.as_user and workload.subject.kind != "Pod":
            doubt = openshift.borrowed_constraint(self.facts, attempt.reply, attempt.namespace)
            return Refusal("unchecked", ReasonCode.SCC_UNUSABLE, doubt) if doubt else None
        if refusal and attempt.namespace != workload.subject.namespace:
            return self._stand_ins.verdict(refusal, attempt, workload.subject.namespace)
        return refusal

    def _notes(self, workload: Workload, attempt: DryRun, stand_ins: list[StandIn]) -> list[str]:
        if attempt.refusal and attempt.code in (
            ReasonCode.FORBIDDEN,
            ReasonCode.UNAUTHORIZED,
            ReasonCode.UNREACHABLE,
        ):
            return []
        namespace = workload.subject.namespace
        selecting = caveats.selecting(self.mutators, attempt)
        as_real_user = attempt.as_user is not None or workload.subject.kind == "Pod"
        if selecting and not as_real_user and not self._options.as_controller:
            self.facts.note(caveats.AS_CALLER)
        notes = [
            note
            for mutator in selecting
            for note in caveats.mutator_notes(mutator, as_controller=as_real_user)
        ]
        if self._options.as_controller and not as_real_user:
            notes.append(
                f"A {workload.subject.kind}'s controller is not known, so you sent its pod."
            )
        if attempt.namespace != namespace:
            labels = self._stand_ins.planned_labels(namespace)
            notes += caveats.namespace_notes(
                self.facts, self.mutators, attempt, workload.subject, labels
            )
        notes += [
            f"The input does not create the {stand_in.kind} {stand_in.name}; real pods need it."
            for stand_in in stand_ins
            if stand_in.kind != "Namespace"
            and not self._stand_ins.planned(stand_in.kind, stand_in.name, namespace)
        ]
        return list(dict.fromkeys(notes))


def _spare_names(workload: Workload) -> list[str]:
    """Webhooks read a StatefulSet pod's ordinal from its name, so it needs one that is free."""
    if workload.subject.kind != "StatefulSet":
        return []
    spec = workload.object()["spec"]
    after_last = (dig(spec, "ordinals", "start") or 0) + spec.get("replicas", 1)
    return [f"{workload.subject.name}-{after_last + skip}" for skip in (0, 1000)]
